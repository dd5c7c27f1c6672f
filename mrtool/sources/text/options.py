"""The choices of `convert text`, and which schemas each of them suits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import UsageError
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS, EXAMPLES, TEXTS, Contract
from mrtool.model.schema_files import contracts
from mrtool.sources.record_parts import checked_unlabelled

_OVERFLOWS = ("continue", "truncate", "skip", "fail")
# These options go only with some contracts.
_OPTIONS_FOR: dict[tuple[str, ...], Callable[[Contract], bool]] = {
    ("overflow",): lambda c: not c.is_running_text,
    ("keep_remainder",): lambda c: c.is_running_text,
    ("bos_id",): lambda c: c.end_token != "before",
    ("ids_column",): lambda c: c.records != EXAMPLES,
    ("pair_column", "label_column", "classes", "unlabelled", "trust_labels"): lambda c: c.records == EXAMPLES,
    ("answer_column", "chat_template", "system", "allow_dropped"): lambda c: c.records == CONVERSATIONS,
    ("system_column", "context_column", "reasoning_column"): lambda c: c.records == CONVERSATIONS,
}


@dataclass(frozen=True)
class TextOptions:
    paths: PathLike | Sequence[PathLike]
    tokenizer: PathLike | None = None
    """A file, a model's folder, a name on Hugging Face, or `bytes`. Ready-made ids need none."""
    seq_len: int | None = None
    overflow: str | None = None
    """What becomes of a record that is longer than a row: `continue`, `truncate`, `skip` or `fail`."""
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
    """Whether text is lower-cased, for a vocab.txt that has no config beside it."""

    format: str | None = None
    document: str = "line"
    """What one record of plain text is: `line`, `paragraph` or `file`."""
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
    drop: str | Sequence[str] = ()
    """Columns, and keys of turns, that are not to be read."""
    system_column: str | None = None
    context_column: str | None = None
    """Its text joins the prompt."""
    reasoning_column: str | None = None
    """Its text is the reasoning of the last answer."""


def check_options(text: TextOptions, contract: Contract) -> str:
    """Refuse the options that do not suit the schema, and return what becomes of a long record."""
    name = contract.name
    for options, fits in _OPTIONS_FOR.items():
        given = [option for option in options if getattr(text, option) is not getattr(type(text), option)]
        if given and not fits(contract):
            others = [other.name for other in contracts(*TEXTS).values() if fits(other)]
            raise UsageError(
                f"--{given[0].replace('_', '-')} does not go with the schema {name}, but with {listed(others, 20)}."
            )
    checked_unlabelled(text.unlabelled)
    if text.text_column and text.ids_column:
        raise UsageError("Give --text-column or --ids-column, not both.")
    if contract.records == CONVERSATIONS and not text.special_tokens:
        raise UsageError(
            f"In {name} the chat template places the special tokens, so they cannot be left out."
        )
    allowed = _OVERFLOWS if contract.records == DOCUMENTS else _OVERFLOWS[1:]
    if text.overflow not in (None, *allowed):
        raise UsageError(f"For {name}, --overflow is one of {listed(allowed)}; not {text.overflow!r}.")
    return text.overflow or allowed[0]
