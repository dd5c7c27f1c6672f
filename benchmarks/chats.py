"""The jobs of the case `conversations`. Each side gives a digest of its conversations' ids, in any order.

The script is timed without its imports, with the faster of batched and unbatched `map`, and makes only the ids.
`transformers` holds `tokenizers` below 1.0. With that older version the tokenizer takes most of mrtool's time too,
and mrtool is no faster than the script.
"""

import time
import zlib
from pathlib import Path

import numpy as np

from scripts.chat_tokenizer import write_chat_tokenizer


def make_tokenizer(gpt2, folder):
    return str(write_chat_tokenizer(Path(gpt2), Path(folder)))


def datasets_map(cache, source, folder, batched):
    """The usual script, timed without its imports. It makes no labels and packs nothing."""
    from datasets import load_dataset
    from transformers import AutoTokenizer

    started = time.perf_counter()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    data = load_dataset("json", data_files=source, split="train", cache_dir=cache)
    data = data.map(
        lambda records: {"input_ids": tokenizer.apply_chat_template(records["messages"], return_dict=False)},
        batched=batched,
        num_proc=2,
        remove_columns=data.column_names,
    )
    seconds = time.perf_counter() - started
    return seconds, _digest(record["input_ids"] for record in data.with_format("numpy"))


def packed(path):
    import mrtool
    from mrtool.model.metadata import Metadata
    from mrtool.model.schema_files import load_schema
    from mrtool.model.token_rows import TokenRows

    with mrtool.open(path) as data:
        rows = TokenRows(load_schema(data.schema), Metadata.from_json(data.metadata))
        return _digest(ids for row in map(rows.read, data) for ids in np.split(row.ids, row.ends[:-1]))


def _digest(conversations):
    return sum(zlib.crc32(ids.astype(np.int32).tobytes()) for ids in conversations)
