import numpy as np
import pytest

import mrtool
from mrtool.model.schema_files import load_schema
from mrtool.tokens.decoded_rows import TextSpan, row_decoder
from tests.support.needs import need_module
from tests.support.text import BERT, CHAT, END, GPT2, chat, convert, marked, model, write, write_jsonl

SFT = load_schema("sft", seq_len=3)


@pytest.mark.parametrize("schema", ["sft", "sft-qwen2", "sft-glm4"])
def test_head_shows_the_same_spans_for_every_variant(cli, schema):
    need_module("jinja2")
    write_jsonl("c.jsonl", [{"system": "S", "messages": chat("你好", "您好！")}])
    convert(cli, "c.jsonl", "--schema", schema, "--seq-len", 40, tokenizer=model(CHAT))
    prompt = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n你好<|im_end|>\n<|im_start|>assistant\n"
    assert cli("head", "o.mr", "--decode", "--tokenizer", model(CHAT)).json["spans"] == [
        {"text": prompt, "masked": True},
        {"text": "您好！<|im_end|>\n", "masked": False},
    ]


@pytest.mark.parametrize("labels", [[-100, -100, 99, END], [-100, 99, END, -100]])
def test_a_shift_in_another_tools_set_is_told_from_the_values(labels):
    row = {"input_ids": np.array([97, 98, 99, END]), "labels": np.array(labels)}
    assert row_decoder({}, SFT, "bytes")(row) == [TextSpan("ab", True), TextSpan("c<|endoftext|>", False)]


def test_an_end_token_that_is_learned_is_not_taken_for_padding():
    row = {"input_ids": np.array([97, END, END, END]), "labels": np.array([-100, END, -100, -100])}
    decode = row_decoder({"tokenizer": {"format": "bytes", "pad_id": END}}, SFT)
    assert decode(row) == [TextSpan("a", True), TextSpan("<|endoftext|>", False)]


def test_a_span_keeps_its_space_and_ids_outside_the_vocabulary_are_shown():
    row = {"input_ids": np.array([7592, 2045, 99999, -5]), "labels": np.array([-100, 2045, -100, -100])}
    assert [span.text for span in row_decoder({}, SFT, model(BERT))(row)] == [
        "hello",
        " there",
        "<id 99999><id -5>",
    ]


def test_renamed_fields_are_found_through_the_header(cli):
    schema = '{"x": {"type": "int32", "shape": [4]}, "m": {"type": "int32", "shape": [4]}}'
    path = write("a.jsonl", '{"text": "a\\u0000"}')
    convert(cli, path, "--schema", schema, "--map", "x=input_ids", "--map", "m=attention_mask")
    assert marked() == ["«a\0»"]


def test_a_local_tokenizer_must_be_given_and_another_one_is_noticed(cli, caplog):
    convert(cli, write("a.txt", "hello"), tokenizer=model(GPT2))
    with pytest.raises(mrtool.DataError, match="Give its path with --tokenizer"):
        marked()
    assert marked(model(GPT2)) == ["«hello»"]
    assert "another tokenizer" not in caplog.text
    marked(model(BERT))
    assert "another tokenizer" in caplog.text


@pytest.mark.parametrize("recorded", [None, "x", {}, {"name": 5}, {"name": "../model", "revision": "0" * 40}])
def test_a_header_that_names_no_model_of_the_hub_opens_nothing(recorded):
    with pytest.raises(mrtool.DataError, match="--tokenizer"):
        row_decoder({"tokenizer": recorded}, SFT)


def test_without_download_only_the_cache_is_used():
    decode = row_decoder({"tokenizer": {"name": GPT2, "revision": model(GPT2).name}}, SFT, download=False)
    assert decode({"input_ids": np.array([52]), "labels": np.array([52])}) == [TextSpan("U", False)]
    with pytest.raises(mrtool.DataError):
        row_decoder({"tokenizer": {"name": GPT2, "revision": "0" * 40}}, SFT, download=False)


def test_a_set_without_tokens_cannot_be_decoded():
    with pytest.raises(mrtool.DataError, match="no field of token ids"):
        row_decoder({}, load_schema("mnist"), "bytes")
