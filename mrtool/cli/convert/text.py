"""`mrtool convert text`."""

from typing import Annotated, Any, Optional

import typer

import mrtool
from mrtool.cli.convert import columns, saved
from mrtool.cli.convert.image_options import Classes
from mrtool.cli.convert.shared import converts


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@converts
def command(
    paths: columns.Inputs,
    tokenizer: Annotated[
        Optional[str],
        _option(
            "NAME|PATH", "A Hugging Face name, model folder, tokenizer.json, .model, vocab.txt, or bytes."
        ),
    ] = None,
    seq_len: Annotated[Optional[int], _option("N", "Tokens in a row. Default: the schema's.")] = None,
    overflow: Annotated[
        Optional[str],
        _option("continue|truncate|fail", "For a long record. Documents continue; others are cut."),
    ] = None,
    keep_remainder: Annotated[
        bool, typer.Option("--keep-remainder", help="In pretrain, pad and keep the last part-row.")
    ] = False,
    trainer: Annotated[Optional[str], _option("NAME", "Fill your own schema like this built-in one.")] = None,
    text_column: Annotated[Optional[str], _option("NAME", "The column of the text, prompt or turns.")] = None,
    ids_column: Annotated[Optional[str], _option("NAME", "A column of ready-made token ids.")] = None,
    pair_column: Annotated[Optional[str], _option("NAME", "In bert-classify, the second text.")] = None,
    label_column: Annotated[Optional[str], _option("NAME", "In bert-classify, the label.")] = None,
    classes: Classes = None,
    answer_column: Annotated[Optional[str], _option("NAME", "In sft, the answer to --text-column.")] = None,
    chat_template: Annotated[
        Optional[str], _option("FILE|chatml", "A Jinja template, in place of the tokenizer's.")
    ] = None,
    system: Annotated[Optional[str], _option("TEXT", "A system prompt for records that have none.")] = None,
    bos_id: Annotated[Optional[str], _option("ID|TOKEN", "Start documents with this token.")] = None,
    eos_id: Annotated[Optional[str], _option("ID|TOKEN", "The end token. Default: the tokenizer's.")] = None,
    pad_id: Annotated[Optional[str], _option("ID|TOKEN", "The padding. Default: the tokenizer's.")] = None,
    no_special_tokens: Annotated[
        bool, typer.Option("--no-special-tokens", help="Add no start, end or separator token.")
    ] = False,
    lowercase: Annotated[
        Optional[bool],
        typer.Option(
            "--lowercase/--no-lowercase", help="For a vocab.txt with no config.", show_default=False
        ),
    ] = None,
    file_format: Annotated[
        Optional[str],
        typer.Option(
            "--format", metavar="NAME", help="text, jsonl, json, csv, tsv or parquet, if the name misleads."
        ),
    ] = None,
    document: Annotated[
        str, _option("line|paragraph|file", "One document of plain text. Default: line.")
    ] = "line",
    encoding: saved.Encoding = None,
    delimiter: saved.Delimiter = None,
    header_line: saved.HeaderLine = None,
    no_header: saved.NoHeader = False,
    no_quotes: saved.NoQuotes = False,
) -> "mrtool.Text":
    """Text, conversations or token ids, as rows for a language model.

    It reads plain text, JSONL, JSON, CSV, TSV and Parquet, compressed or not. The schemas are text (default),
    gpt2, pretrain, sft, sft-qwen2, sft-glm4 and bert-classify.

    \b
    Examples:
      mrtool convert text corpus/ -o wiki.mindrecord --schema pretrain --tokenizer openai-community/gpt2
      mrtool convert text alpaca.json -o sft.mindrecord --schema sft --tokenizer my-model/ --seq-len 4096
    """
    return mrtool.Text(
        tuple(paths), tokenizer=tokenizer, seq_len=seq_len, overflow=overflow, keep_remainder=keep_remainder,
        trainer=trainer, text_column=text_column, ids_column=ids_column, pair_column=pair_column,
        label_column=label_column, answer_column=answer_column,
        classes=classes, chat_template=chat_template,
        system=system, bos_id=bos_id, eos_id=eos_id, pad_id=pad_id, special_tokens=not no_special_tokens,
        lowercase=lowercase, format=file_format, document=document, encoding=encoding, delimiter=delimiter,
        header=not no_header, header_line=header_line, quotes=not no_quotes,
    )  # fmt: skip
