"""Megatron's files, in both directions. tests/trainers compares them with MindFormers' reader and builder."""

import struct
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrtool
from tests.support.files import write_set
from tests.support.text import END, convert, judged, stored, write, write_jsonl


def pair(sequences, dtype="<u2", firsts=None):
    """The bytes of the .bin and the .idx. `firsts` groups the sequences into documents."""
    count, lengths = len(sequences), list(map(len, sequences))
    firsts = firsts or range(count + 1)
    offsets = [start * np.dtype(dtype).itemsize for start in accumulate([0, *lengths[:-1]])]
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, {"<u2": 8, "<i4": 4}[dtype], count, len(firsts))
    index = head + struct.pack(f"<{count}i{count + len(firsts)}q", *lengths, *offsets, *firsts)
    return np.concatenate(sequences).astype(dtype).tobytes(), index


def save(data, index):
    Path("m.bin").write_bytes(data)
    Path("m.idx").write_bytes(index)


def saved():
    return Path("m.bin").read_bytes(), Path("m.idx").read_bytes()


@pytest.mark.parametrize("schema", ["pretrain", "mcore-pretrain"])
@pytest.mark.parametrize("pad_id", [0, END])
def test_documents_are_joined_again_across_rows(schema, pad_id):
    @settings(max_examples=15)
    @given(st.lists(st.text("ab", min_size=1, max_size=9), min_size=1, max_size=5), st.integers(1, 7))
    def check(texts, seq_len):
        path = write("a.txt", "\n".join(texts))
        source = mrtool.Text(path, "bytes", seq_len=seq_len, keep_remainder=True, pad_id=pad_id)
        mrtool.convert(source, "o.mr", schema=schema, overwrite=True, workers=1)
        assert not mrtool.export("o.mr", "m.idx", overwrite=True).warnings
        assert saved() == pair([[*text.encode(), END] for text in texts])

    check()


def test_packed_conversations_part_again_and_lose_their_masks_with_a_note(cli):
    ids = [[70_000, 2], [3, 4, 5]]
    path = write_jsonl("c.jsonl", [{"input_ids": own, "labels": [-100, *own[1:]]} for own in ids])
    convert(cli, path, "--schema", "mcore-sft-packed", "--seq-len", 8, "--pad-id", 0, tokenizer=None)
    result = cli("export", "o.mr", "-o", "m", "--format", "megatron")
    assert saved() == pair(ids, "<i4")
    assert "2 tokens that the set masks" in result.err
    assert "data_path: " in result.out


def test_shuffled_rows_are_not_joined(cli):
    convert(cli, write("a.txt", "abcde"), "--schema", "pretrain", "--seq-len", 2, "--shuffle")
    assert "became several sequences" in cli("export", "o.mr", "-o", "m.idx").err
    assert saved() == pair(stored()["input_ids"])


def test_rows_of_unknown_making_are_written_as_they_are_with_a_note(cli):
    write_set(Path("a.mr"), [{"input_ids": [5, 0, 0]}], {"input_ids": {"type": "int32", "shape": [3]}})
    assert "any padding in them is kept" in cli("export", "a.mr", "-o", "m.idx").err
    assert saved() == pair([[5, 0, 0]], "<i4")


def test_neither_file_is_replaced_unasked_or_by_a_failed_export(cli):
    write_set(Path("bad.mr"), [{"input_ids": [1, -1]}], {"input_ids": {"type": "int32", "shape": [2]}})
    write("m.bin", "mine")
    assert "m.bin exists" in cli("export", "bad.mr", "-o", "m.idx", code=1).err
    assert "Row 0, field input_ids: -1" in cli("export", "bad.mr", "-o", "m.idx", "--overwrite", code=1).err
    assert Path("m.bin").read_bytes() == b"mine"
    assert not Path("m.idx").exists()


@pytest.mark.parametrize("name", ["m.idx", "m.bin", "m", "m.*", "."])
def test_the_files_are_read_as_ready_made_ids_under_any_of_their_names(cli, name):
    save(*pair([[5, 6], [7], [60_000, 2]], firsts=[0, 2, 3]))
    convert(cli, name, "--schema", "pretrain", "--seq-len", 2, "--eos-id", 2, tokenizer=None)
    assert judged() == {"input_ids": [[5, 6, 7], [2, 60_000, 2]]}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data, index: (data[:-2], index), "m.bin has 4 bytes, but m.idx describes 6"),
        (lambda data, index: (data, index + b"\0\1"), "is multimodal"),
        (lambda data, index: (data, index[:-8]), "shorter than its header says"),
        (lambda data, index: (data, index[:17] + b"\7" + index[18:]), "holds no token ids"),
        (lambda data, index: (data, index[:34] + b"\1" + index[35:]), "do not lie end to end"),
        (lambda data, index: (data, index[:-8] + bytes(8)), "do not cover its sequences"),
    ],
)
def test_a_damaged_pair_is_refused_even_when_bad_records_are_skipped(cli, damage, message):
    save(*damage(*pair([[1, 2], [3]])))
    assert message in convert(cli, "m.idx", "--on-error", "skip", code=1).err
