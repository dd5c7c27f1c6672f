import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrtool
from mrtool.tokens.long_texts import encode_long, pieces
from mrtool.tokens.tokenizer import Tokenizer
from tests.support.needs import PROJECT, need_module
from tests.support.text import (
    BERT,
    CHAT,
    GPT2,
    T5,
    chat,
    convert,
    fortunes,
    judged,
    marked,
    model,
    stored,
    unpadded,
    write,
    write_jsonl,
)  # fmt: skip

AWKWARD = st.lists(
    st.sampled_from([*"ab 1\n\t'.中é\u0301<|>", "<|endoftext|>", "[PAD]", "<pad>"]), max_size=8
)


def copy_of(name, *files):
    Path("model").mkdir()
    for file in files:
        shutil.copy(model(name) / file, "model")
    return "model"


def edit_json(path, **changes):
    old = json.loads(Path(path).read_bytes()) if Path(path).exists() else {}
    write(path, json.dumps({**old, **changes}))


def test_a_hub_name_is_recorded_with_its_revision(cli):
    folder = model(GPT2)
    result = convert(cli, write("a.txt", "U.S.\n"), "--schema", "gpt2", "--seq-len", 6, tokenizer=GPT2)
    assert judged() == {
        "target_sos_ids": [[50256, 52, 13, 50, 13, 50256]],
        "target_sos_mask": [[1, 1, 1, 1, 1, 0]],
    }
    assert "padded with the end token, 50256" in result.err
    assert mrtool.open("o.mr").metadata["tokenizer"] == {
        "name": GPT2,
        "format": "tokenizers",
        "revision": folder.name,
        "sha256": hashlib.sha256((folder / "tokenizer.json").read_bytes()).hexdigest(),
        "vocab_size": 50257,
        **dict.fromkeys(("bos_id", "eos_id", "pad_id"), 50256),
    }
    assert marked() == ["«<|endoftext|>U.S.»"]


def test_a_local_tokenizer_leaves_only_its_base_name_in_the_header(cli, tmp_path):
    convert(cli, write("a.txt", "a"), tokenizer=tmp_path / copy_of(GPT2, "tokenizer.json", "config.json"))
    assert mrtool.open("o.mr").metadata["tokenizer"]["name"] == "model"
    assert tmp_path.name.encode() not in Path("o.mr").read_bytes()


def test_an_end_token_is_never_guessed(cli):
    bare = copy_of(GPT2, "tokenizer.json")
    options = [write("a.txt", "U.S\n"), "--schema", "pretrain", "--seq-len", 3]
    assert (
        "--eos-id. Its special tokens are <|endoftext|> (50256)"
        in convert(cli, *options, tokenizer=bare, code=2).err
    )
    for given_as, id_ in [("<|endoftext|>", 50256), ("7", 7)]:
        convert(cli, *options, "--eos-id", given_as, tokenizer=bare)
        assert stored()["input_ids"] == [[52, 13, 50, id_]]
    assert "--pad-id" in convert(cli, "a.txt", tokenizer=bare, code=2).err
    edit_json("model/config.json", eos_token_id=[13, 50256])
    assert "--eos-id" in convert(cli, *options, tokenizer=bare, code=2).err


def test_the_tokenizers_config_outranks_the_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_of(GPT2, "tokenizer.json", "config.json")
    added = {"50257": {"content": "<pad>", "special": True}}
    edit_json(
        "model/tokenizer_config.json",
        eos_token={"content": "."},
        pad_token="<pad>",
        added_tokens_decoder=added,
    )
    assert Tokenizer.open("model").ids == {"bos": 50256, "eos": 13, "pad": 50257}


def test_a_config_beside_a_file_of_another_name_is_not_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_of(GPT2, "tokenizer.json", "config.json")
    assert Tokenizer.open("model/tokenizer.json").ids["eos"] == 50256
    assert Tokenizer.open(Path("model/tokenizer.json").rename("model/other.json")).ids == {}


def test_padding_and_truncation_saved_in_a_tokenizer_are_not_applied(cli):
    copy_of(BERT, "tokenizer.json")
    padding = {
        "strategy": {"Fixed": 9},
        "direction": "Left",
        "pad_id": 1,
        "pad_type_id": 0,
        "pad_token": "[unused0]",
    }
    truncation = {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    edit_json("model/tokenizer.json", padding={**padding, "pad_to_multiple_of": None}, truncation=truncation)
    convert(cli, write("a.txt", "a b c d"), "--seq-len", 7, tokenizer="model")
    assert stored()["input_ids"] == [[101, 1037, 1038, 1039, 1040, 102, 1]]


@pytest.mark.parametrize(
    ("extra", "options", "ids", "note"),
    [
        ("", [], [2, 4, 3], "no capitals"),
        ("", ["--no-lowercase"], [2, 1, 3], ""),
        ("Cat\r\n", [], [2, 5, 3], "has capitals"),
    ],
)
def test_the_case_of_a_bare_vocab_txt(cli, extra, options, ids, note):
    need_module("tokenizers")
    write("vocab.txt", f"\ufeff[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\ncat\r\n{extra}")
    result = convert(cli, write("a.txt", "Cat"), "--seq-len", 4, *options, tokenizer="vocab.txt")
    assert stored()["input_ids"] == [[*ids, 0]]
    assert note in result.err
    assert ("does not know 1 token" in result.out) == (1 in ids)


def test_sentencepiece_gives_the_librarys_ids(cli):
    path = shutil.copy(model(T5) / "spiece.model", "own.model")
    expected = need_module("sentencepiece").SentencePieceProcessor(str(path)).encode(list(fortunes()))
    write_jsonl("f.jsonl", ({"text": text} for text in fortunes()))
    convert(cli, "f.jsonl", "--seq-len", 64, "--overflow", "truncate", tokenizer=path)
    assert unpadded(judged()) == [ids[:64] for ids in expected if ids]


def test_sentencepiece_follows_its_config_and_reads_special_tokens_in_chats(cli):
    need_module("sentencepiece")
    Path(copy_of(T5, "spiece.model"), "spiece.model").rename("model/tokenizer.model")
    template = "{% for m in messages %}{{ '<pad>' + m.content + eos_token }}{% endfor %}"
    edit_json("model/tokenizer_config.json", add_eos_token=True, chat_template=template)
    convert(cli, write("a.txt", "hello"), tokenizer="model")
    assert unpadded(stored()) == [[21820, 1]]
    write_jsonl("c.jsonl", [{"messages": chat("hello", "there")}])
    convert(cli, "c.jsonl", "--schema", "sft", "--seq-len", 6, tokenizer="model")
    assert stored() == {
        "input_ids": [[0, 21820, 1, 0, 132, 1, 0]],
        "labels": [[-100] * 4 + [132, 1, -100]],
    }
    assert marked("model") == ["<pad>hello</s><pad>«there</s>»"]


@pytest.mark.parametrize("name", [GPT2, BERT, T5, CHAT])
def test_texts_in_a_batch_get_the_ids_that_they_get_alone(name):
    tokenizer = Tokenizer.open(model(name))

    @given(st.lists(AWKWARD.map("".join), min_size=2, max_size=5))
    def check(texts):
        assert tokenizer.encode(texts).to_bytes() == [tokenizer.encode([t]).to_bytes()[0] for t in texts]

    check()


def test_a_tokenizer_that_marks_only_the_first_word_is_not_given_joined_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_of(T5, "tokenizer.json")
    first_only = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    edit_json("model/tokenizer.json", pre_tokenizer=first_only)
    assert [row.tolist() for row in Tokenizer.open("model").encode(["hello", "hello"])] == [[21820]] * 2


@pytest.mark.parametrize(
    ("name", "file"), [(GPT2, ""), (BERT, ""), (CHAT, ""), (T5, ""), (T5, "spiece.model")]
)
def test_a_long_text_in_pieces_gets_the_ids_of_the_whole(name, file, tmp_path):
    path = shutil.copy(model(name) / file, tmp_path / "own.model") if file else model(name)
    backend = Tokenizer.open(path).backend
    text = "\n".join(fortunes()[::8])
    assert len(list(pieces(backend, text, 500))) > len(text) // 1000
    assert encode_long(backend, text, 500).tolist() == backend.encode([text]).values.tolist()


def test_a_text_with_no_break_between_words_is_refused_past_the_limit(cli):
    write("a.txt", f"a\n{'ab' * 1_100_000}\nb")
    result = convert(cli, "a.txt", "--on-error", "skip", tokenizer=model(GPT2))
    assert "line 2: it runs for over 2,097,152 characters" in result.err
    assert unpadded(stored()) == [[64], [65]]


def test_long_texts_keep_their_place_among_short_ones():
    tokenizer = Tokenizer.open(model(GPT2))
    texts = ["word " * 60_000, "a", "", "other " * 50_000, "more " * 60_000, "b"]
    assert tokenizer.encode(texts).to_bytes() == [tokenizer.backend.encode([t]).to_bytes()[0] for t in texts]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", "{", "is not a tokenizer.json"),
        ("tokenizer.json", '{"a": 0}', "is not a tokenizer.json"),
        ("tokenizer.model", "IQ== 0\nIg== 1\n", "is not a SentencePiece model"),
        ("tokenizer.model", "", "is not a SentencePiece model"),
        ("vocab.txt", "just\nwords\n", "no line of it is [UNK]"),
        ("vocab.json", "", "Add the model's tokenizer.json"),
        ("weights.bin", "", "holds none of tokenizer.json"),
    ],
)
def test_a_folder_without_a_sound_tokenizer_is_explained(cli, file, content, message):
    need_module("tokenizers")
    need_module("sentencepiece")
    Path("model").mkdir()
    write(f"model/{file}", content)
    assert message in convert(cli, write("a.txt", "a"), tokenizer="model", code=1).err


@pytest.mark.parametrize("path", ["tokenizer.json", "./gpt2", "models/a/b"])
def test_a_path_that_is_not_there_is_not_sought_on_the_hub(cli, path):
    assert "does not exist" in convert(cli, write("a.txt", "a"), tokenizer=path, code=1).err


def test_a_hub_that_cannot_be_reached_is_explained(cli, monkeypatch):
    def refuse(*_arguments, **_options):
        raise ConnectionError("No route. More words")

    monkeypatch.setattr(need_module("huggingface_hub"), "snapshot_download", refuse)
    error = convert(cli, write("a.txt", "a"), tokenizer="someone/model", code=1).err
    assert "(No route)" in error
    assert "HF_ENDPOINT" in error


def test_bytes_needs_no_extra_and_the_others_name_theirs(tmp_path):
    write(tmp_path / "a.txt", "a")
    write(tmp_path / "tokenizer.json", "{}")
    extras = ["tokenizers", "jinja2", "sentencepiece", "huggingface_hub", "zstandard", "pyarrow"]
    code = f"import sys; sys.path.insert(0, {str(PROJECT)!r}); sys.modules.update(dict.fromkeys({extras}))"
    command = [
        sys.executable,
        "-c",
        f"{code}; from mrtool.cli import main; exit(main())",
        "convert",
        "text",
        "a.txt",
    ]
    subprocess.run([*command, "-o", "o.mr", "--tokenizer", "bytes"], cwd=tmp_path, check=True)
    assert unpadded(stored(tmp_path / "o.mr")) == [[97]]
    failed = subprocess.run([*command, "-o", "p.mr", "--tokenizer", "."], cwd=tmp_path, capture_output=True)
    assert failed.returncode == 1
    assert b"[text]" in failed.stderr
