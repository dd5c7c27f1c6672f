"""A model's folder with no tokenizer.json gives the model's ids, or is refused."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mrtool.errors import DataError
from mrtool.tokens.files import find_tokenizer
from mrtool.tokens.tokenizer import Tokenizer
from tests.support import transformers
from tests.support.text import BERT, CHAT, GPT2, T5, XLMR, convert, model, stored, unpadded, write

TEXT = "Hello <extra_id_0> 世界 covid19x"
# The model's own tokenizer.json gives these.
XLMR_IDS = [0, 35378, 4426, 112779, 454, 532, 454, 2389, 2740, 6, 3221, 552, 5518, 2947, 425, 2]
RUN_EACH = """
import sys
from mrtool.cli import main
for name in sys.argv[1:]:
    print(main(["convert", "text", "a.txt", "--tokenizer", name, "-o", f"{name}.mr", "--workers", "1"]))
"""


def raw_copy(name, folder="raw"):
    return shutil.copytree(model(name), folder, ignore=shutil.ignore_patterns("tokenizer.json"))


def folder_of(main, **settings):
    Path("raw").mkdir()
    write(f"raw/{main}", "")
    for name, content in settings.items():
        write(f"raw/{name}.json", json.dumps(content))
    return "raw"


@pytest.mark.usefixtures("cli")
def test_the_advice_to_install_transformers_gives_the_models_ids():
    for name, folder in [(XLMR, "xlmr"), (T5, "t5"), (BERT, "bert"), (T5, "mixed"), (T5, "coded")]:
        raw_copy(name, folder)
    write("bert/added_tokens.json", '{"covid19x": 30522}')
    write("mixed/tokenizer_config.json", '{"tokenizer_class": "BertTokenizer"}')
    own_code = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    write("coded/tokenizer_config.json", json.dumps(own_code))
    write("coded/config.json", '{"model_type": "own"}')
    write("coded/own.py", "open('ran', 'w')")
    write("a.txt", TEXT)
    command = [sys.executable, "-c", RUN_EACH, "xlmr", "t5", "bert", "mixed", "coded"]
    done = subprocess.run(command, env=transformers.environment(), capture_output=True, encoding="utf-8")
    assert unpadded(stored("xlmr.mr")) == [XLMR_IDS]
    assert unpadded(stored("t5.mr")) == [transformers.ask(model(T5), "encode", TEXT)]
    assert unpadded(stored("bert.mr"))[0][-2:] == [30522, 102]
    assert done.stderr.count("transformers cannot load it") == 2
    assert not any(Path(name).exists() for name in ("mixed.mr", "coded.mr", "ran"))


def test_without_transformers_the_other_advice_works(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    raw_copy(T5)
    error = convert(cli, write("a.txt", "hello"), tokenizer="raw", code=1).err
    assert "Add the model's tokenizer.json" in error
    assert "pip install transformers" in error
    assert "named plain.model" in error
    convert(cli, "a.txt", tokenizer=shutil.copy("raw/spiece.model", "raw/plain.model"))
    assert unpadded(stored()) == [[21820]]
    shutil.copy(model(T5) / "tokenizer.json", "raw")
    for given in ("raw", "raw/spiece.model"):
        notes = convert(cli, "a.txt", tokenizer=given).err
        assert unpadded(stored()) == [[21820, 1]]
    assert "the tokenizer.json beside it is used" in notes


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize(
    ("main", "settings", "is_enough"),
    [
        ("tokenizer.model", {}, True),
        ("tokenizer.model", {"tokenizer_config": {"add_bos_token": True}}, True),
        ("tokenizer.model", {"tokenizer_config": {"legacy": False}}, False),
        ("tokenizer.model", {"tokenizer_config": {"tokenizer_class": "LlamaTokenizer"}}, False),
        ("tokenizer.model", {"config": {"model_type": "gemma"}}, False),
        ("tokenizer.model", {"added_tokens": {"<pad>": 32000}}, False),
        ("tokenizer.model", {"special_tokens_map": {"additional_special_tokens": ["<a>"]}}, False),
        ("spiece.model", {}, False),
        ("sentencepiece.bpe.model", {}, False),
        ("vocab.json", {}, False),
        ("vocab.txt", {}, True),
        ("vocab.txt", {"config": {"model_type": "distilbert"}}, True),
        ("vocab.txt", {"tokenizer_config": {"added_tokens_decoder": {"0": {"content": "[PAD]"}}}}, True),
        ("vocab.txt", {"tokenizer_config": {"added_tokens_decoder": {"9": {"content": "new"}}}}, False),
        ("vocab.txt", {"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}}, False),
        ("vocab.txt", {"tokenizer_config": {"do_basic_tokenize": False}}, False),
        ("vocab.txt", {"tokenizer_config": {"never_split": ["a-b"]}}, False),
        ("vocab.txt", {"special_tokens_map": {"cls_token": "<s>"}}, False),
    ],
)
def test_which_raw_files_are_enough(main, settings, is_enough):
    assert (find_tokenizer(folder_of(main, **settings)).format != "transformers") == is_enough


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize(
    ("name", "contrary"),
    [
        (BERT, {"do_lower_case": False, "strip_accents": False, "tokenize_chinese_chars": False}),
        (GPT2, {"add_prefix_space": True, "add_bos_token": True}),
        (T5, {"add_prefix_space": False, "add_eos_token": False}),
        (CHAT, {"do_lower_case": True, "split_special_tokens": True, "additional_special_tokens": ["<g>"]}),
    ],
)
def test_a_config_that_contradicts_tokenizer_json_needs_transformers(name, contrary, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert Tokenizer.open(model(name)).notes == ()
    shutil.copytree(model(name), "copy")
    for key, value in contrary.items():
        write("copy/tokenizer_config.json", json.dumps({key: value}))
        with pytest.raises(DataError, match="pip install transformers"):
            Tokenizer.open("copy")
    assert Tokenizer.open(shutil.copy("copy/tokenizer.json", "alone.json")).notes == ()
