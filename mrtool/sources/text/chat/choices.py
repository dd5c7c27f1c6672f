"""Which columns of an input hold its conversations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.nested_columns import outer_column
from mrtool.inputs.reader import Reader
from mrtool.sources.table.choices import names_in
from mrtool.sources.text.chat.conversations import (
    PAIR_COLUMNS,
    RECORD_FORMS,
    TURN_COLUMNS,
    ConversationForms,
    verdict_of,
)
from mrtool.sources.text.columns import find_column, required_column
from mrtool.sources.text.options import TextOptions

_PROMPT_COLUMNS = ("prompt", "instruction", "question", "query", *TURN_COLUMNS)
_VERDICT_COLUMNS = ("label", "kto_tag")
_CHOSEN = "chosen"


def chosen_forms(text: TextOptions, reader: Reader, skip_errors: bool) -> ConversationForms:
    present, dropped = reader.columns, names_in(text.drop)
    if _CHOSEN in present and not text.answer_column and text.text_column != _CHOSEN:
        raise _preference_pairs(text, reader)
    verdicts = [
        name for name in _VERDICT_COLUMNS if name in present and _are_verdicts(reader.sample.values(name))
    ]
    forms = ConversationForms(system=text.system, dropped=dropped, verdicts=verdicts, skips=skip_errors)
    if text.system_column:
        forms = replace(forms, systems=[required_column(text.system_column, (), reader, "--system-column")])
    if text.context_column:
        forms = replace(forms, context=required_column(text.context_column, (), reader, "--context-column"))
    if text.reasoning_column:
        forms = replace(
            forms, thoughts=[required_column(text.reasoning_column, (), reader, "--reasoning-column")]
        )
    if text.answer_column:
        asked = required_column(text.text_column, _PROMPT_COLUMNS, reader, "--text-column")
        answered = required_column(text.answer_column, (), reader, "--answer-column")
        forms = replace(forms, turns=(), pairs=[(asked, answered)])
    elif text.text_column:
        forms = replace(forms, turns=[text.text_column], pairs=())
    if present and not forms.fit([name for name in forms.columns if outer_column(name, present) in present]):
        raise UsageError(
            f"Conversations are records with {RECORD_FORMS}, but the input's columns are {listed(present, 20)}. "
            "Name the prompt with --text-column and the answer with --answer-column.",
            *_nested_answers(reader),
        )
    return forms


def _are_verdicts(values: Sequence[Any]) -> bool:
    """A column `label` with other values than yes and no is a tag like any other."""
    verdicts = [verdict_of(value) for value in values if value is not None]
    return bool(verdicts) and None not in verdicts


def _nested_answers(reader: Reader) -> Iterator[Advice]:
    """An answer may stand in an object or a list beside its prompt, as in Self-Instruct's `instances`."""
    for asked, answered in PAIR_COLUMNS:
        for column in reader.columns if asked in reader.columns else ():
            value = next(iter(reader.sample.values(column)), None)
            if isinstance(value, list) and value:
                column, value = f"{column}.0", value[0]
            if isinstance(value, dict) and answered in value:
                context = {"context_column": f"{column}.input"} if "input" in value else {}
                answer = f"{column}.{answered}"
                yield Advice(f"If the answer is {answer}", text_column=asked, answer_column=answer, **context)


def _preference_pairs(text: TextOptions, reader: Reader) -> DataError:
    meaning = "To learn the chosen answers alone"
    drop = [*names_in(text.drop), *(name for name in reader.columns if "rejected" in name)]
    ways = []
    if find_column(text.text_column, _PROMPT_COLUMNS, reader, "--text-column"):
        ways = [Advice(meaning, answer_column=_CHOSEN, drop=drop)]
    elif list in map(type, reader.sample.values(_CHOSEN)):
        ways = [Advice(meaning, text_column=_CHOSEN, drop=drop)]
    return DataError(
        "The input holds preference pairs, with a chosen and a rejected answer, and these rows have room for one. "
        "For DPO, make rows of your own with mrtool.tokenize and mrtool.Rows.",
        *ways,
    )
