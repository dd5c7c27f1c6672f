"""What a conversion of text counts, and how it is told."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from mrtool._util.display import counted
from mrtool.model.contracts import CURRENT, Contract
from mrtool.sources.text.chat.rendering import LOSSES

DOCUMENTS = "documents"
TOKENS = "tokens"
PADDING = "padding"
LABELLED = "labelled tokens"
UNKNOWN = "unknown tokens"
CONTINUED = "continued documents"
CUT_DOCUMENTS = "cut documents"
CUT_TOKENS = "cut tokens"
REMAINDER = "tokens left over"
EMPTY = "empty documents"
CROWDED = "rows with as many conversations as they can have"
TOO_LONG = "left out as longer than a row"
UNANSWERED = "left out since no answer starts within a row"
ANSWERS_TO_CUT = "conversations with an answer that would be cut"
ANSWERS_PAST_THE_ROW = "conversations with no answer that starts within a row"

_TOLD = {
    DOCUMENTS, TOKENS, PADDING, LABELLED, UNKNOWN, CONTINUED, CUT_DOCUMENTS, CUT_TOKENS, REMAINDER, CROWDED,
}  # fmt: skip


def summarize(
    contract: Contract, end_token: str | None, is_sample: bool, amounts: Mapping[str, int]
) -> Iterator[str]:
    counts, noun = Counter(amounts), contract.records.removesuffix("s")
    if is_sample:
        yield "These figures are from a sample of the input."
    if tokens := counts[TOKENS]:
        padding = counts[PADDING] / (tokens + counts[PADDING])
        ending = f" The end token is {end_token}." if end_token else ""
        yield f"{counted(counts[DOCUMENTS], noun)}, {counted(tokens, 'token')}, {padding:.1%} padding.{ending}"
        if contract.models == CURRENT and not contract.packed and counts[PADDING] > tokens:
            yield "--schema mcore-sft-packed fills each row with several conversations."
        yield from _details(noun, counts, tokens, is_sample)
    if counts[REMAINDER] and not is_sample:
        yield (
            f"Left out the last {counted(counts[REMAINDER], 'token')}, too few for a row. "
            "--keep-remainder pads and keeps them."
        )
    if others := [f"{name}: {amount:,}" for name, amount in counts.items() if amount and name not in _TOLD]:
        yield f"Also counted: {'; '.join(others)}."


def _details(noun: str, counts: Counter[str], tokens: int, is_sample: bool) -> Iterator[str]:
    if counts[LABELLED]:
        yield f"Labels are on {counted(counts[LABELLED], 'token')} ({counts[LABELLED] / tokens:.1%})."
    if counts[CROWDED]:
        yield (
            f"{counted(counts[CROWDED], 'row')} reached the most conversations that actual_seq_len has room for. "
            "A smaller --seq-len, or a larger max_sequences in a copy of the schema, leaves less padding."
        )
    if counts[CONTINUED]:
        yield f"{counted(counts[CONTINUED], noun)} went on in further rows."
    if cut := counts[CUT_TOKENS]:
        yield (
            f"Cut {counted(cut, 'token')} ({cut / (tokens + cut):.1%}) from "
            f"{counted(counts[CUT_DOCUMENTS], noun)}. A larger --seq-len keeps more."
        )
    elif not (is_sample or any(counts[name] for name in (REMAINDER, TOO_LONG, UNANSWERED, *LOSSES))):
        yield "Nothing was cut."
    if unknown := counts[UNKNOWN]:
        yield f"The tokenizer does not know {counted(unknown, 'token')} ({unknown / tokens:.1%})."
