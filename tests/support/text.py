"""Real models and texts, and short ways to write inputs and read rows."""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

import mrtool
from mrtool.model.schema_files import load_schema
from mrtool.tokens.decoded_rows import row_decoder
from mrtool.tokens.files import RAW_NAMES, from_hub
from scripts.chat_tokenizer import write_chat_tokenizer
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import debian_data, need, need_module

GPT2 = "openai-community/gpt2"
BERT = "google-bert/bert-base-uncased"
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
T5 = "google-t5/t5-small"
XLMR = "FacebookAI/xlm-roberta-base"
CHAT = "GPT-2 with ChatML"
END = 256


@functools.cache
def model(name):
    """The folder of a model's tokenizer, with its raw files too."""
    if name == CHAT:
        folder = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, folder)
        return write_chat_tokenizer(model(GPT2), folder)
    need_module("tokenizers")
    hub = need_module("huggingface_hub")
    try:
        files = from_hub(name)
        hub.snapshot_download(name, revision=files.revision, allow_patterns=[*RAW_NAMES, "merges.txt"])
        return files.main.parent
    except (mrtool.DataError, OSError) as error:
        return need(False, f"the tokenizer {name}: {error}")


@functools.cache
def fortunes():
    """English and Chinese sayings, with their line breaks, tabs and terminal escapes."""
    sayings = []
    for name, package in [("computers", ""), ("literature", ""), ("tang300", "-zh"), ("chinese", "-zh")]:
        path = debian_data(f"games/fortunes/{name}", f"fortunes{package}")
        whole = path.read_text("utf-8").split("\n%\n")
        sayings += [text for text in whole if text.strip()][:: len(whole) // 250]
    return sayings


def write(name, text):
    Path(name).write_bytes(text.encode())
    return name


def write_jsonl(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def convert(cli, *arguments, tokenizer="bytes", code=0):
    """Runs `convert text` to o.mr."""
    chosen = ["--tokenizer", tokenizer] if tokenizer else []
    return cli("convert", "text", *arguments, *chosen, "-o", "o.mr", "--overwrite", code=code)


def judged(path="o.mr"):
    """Each field's values as MindDataset reads them."""
    return _by_field(mindspore_rows(path))


def stored(path="o.mr"):
    return _by_field(mrtool.open(path))


def _by_field(rows):
    rows = plain(rows)
    return {name: [row[name] for row in rows] for name in rows[0]}


def unpadded(columns, ids="input_ids", mask="attention_mask"):
    return [row[: sum(flags)] for row, flags in zip(columns[ids], columns[mask])]


def texts(path="o.mr"):
    """The rows of the schema text, made with the tokenizer bytes."""
    return [bytes(row).decode() for row in unpadded(stored(path))]


def marked(tokenizer=None, path="o.mr"):
    """Each row as text, with what is learned in «»."""
    data = mrtool.open(path)
    decode = row_decoder(data.metadata, load_schema(data.schema), tokenizer)
    return ["".join(s.text if s.masked else f"«{s.text}»" for s in decode(row)) for row in data]


def chat(*contents):
    """A user and the assistant, in turn."""
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)]
