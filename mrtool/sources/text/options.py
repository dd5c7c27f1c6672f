"""The choices of `convert text`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mrtool._util.files import PathLike
from mrtool.dataset.classes import ClassesLike


@dataclass(frozen=True)
class TextOptions:
    paths: PathLike | Sequence[PathLike]
    tokenizer: PathLike | None = None
    """A file, a model's folder, a name on Hugging Face, or `bytes`. Ready-made ids need none."""
    seq_len: int | None = None
    overflow: str | None = None
    """What becomes of a record that is longer than a row: `continue`, `truncate` or `fail`."""
    keep_remainder: bool = False
    """Whether `pretrain` pads and keeps the tokens that do not fill a last row."""
    trainer: str | None = None
    """For a schema of the user's own, the built-in one that it is filled like."""

    text_column: str | None = None
    ids_column: str | None = None
    pair_column: str | None = None
    label_column: str | None = None
    answer_column: str | None = None
    classes: ClassesLike | None = None
    """Names in order, a map from name to label, a file of either, or an earlier set."""

    chat_template: PathLike | None = None
    """A Jinja file, a tokenizer_config.json, a template's text, a template's name, `chatml`, or `none`."""
    system: str | None = None
    """The system prompt of conversations that have none."""

    bos_id: int | str | None = None
    eos_id: int | str | None = None
    pad_id: int | str | None = None
    """Each of these three is an id or a token, in place of the tokenizer's own."""
    special_tokens: bool = True
    lowercase: bool | None = None
    """For a vocab.txt that has no config beside it."""

    format: str | None = None
    document: str = "line"
    """In plain text: `line`, `paragraph` or `file`."""
    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True
    header_line: int | None = None
    quotes: bool = True

    allow_dropped: str | Sequence[str] | None = None
    """What the chat template may leave out of a learned turn: some of `text`, `reasoning` and `tool-calls`."""
    unlabelled: str | None = None
    """Whether to `skip` or `keep` the rows whose label is a mark for none, such as `-` or -1."""
    trust_labels: bool = False
    """Whether labels are classes even if they look like something else."""
    sheet: str | None = None
    json_key: str | None = None
    """The key of the rows in a file that is one JSON object."""
    json_form: str | None = None
    """`records`, or pandas' `columns`, `index` or `split`."""
