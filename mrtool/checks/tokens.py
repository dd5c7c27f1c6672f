"""Whether rows of tokens teach a language model what their ids say."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrtool.checks.faults import CheckedRows, Fault, Sightings
from mrtool.checks.findings import ERROR, Finding, finding
from mrtool.checks.token_piece import TokenPiece
from mrtool.model.contracts import EXAMPLES, Contract
from mrtool.model.metadata import TokenizerIdentity
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS, LOSS_MASK, MASK, POSITIONS

_PER_TOKEN = (LABELS, MASK, LOSS_MASK, POSITIONS)
_SHOWN = 6
# The index is how far each label lies ahead of the token at its place.
_SHIFTS = ("are not shifted", "are already shifted", "are shifted twice")
_UNKNOWN, _REAL = "unknown tokens", "tokens of text"
_RIGHT_TOKENIZER = "Give --tokenizer that of the model that you train, which must suit the input."


class Vocabulary(NamedTuple):
    name: str
    size: int
    unknown_id: int | None
    pad_id: int | None

    @classmethod
    def of(cls, tokenizer: TokenizerIdentity, unknown_id: int | None) -> Vocabulary | None:
        if not tokenizer.vocab_size:
            return None
        return cls(tokenizer.name or "its tokenizer", tokenizer.vocab_size, unknown_id, tokenizer.pad_id)


@dataclass(frozen=True)
class TokenCheck:
    fields: Mapping[str, str]
    """The name of the field of each role."""
    contract: Contract | None
    vocabulary: Vocabulary | None
    only_errors: bool
    """Whether the costly search for what is merely doubtful is left out."""

    def look_at(self, rows: CheckedRows) -> None:
        columns = {role: rows.flat(name) for role, name in self.fields.items()}
        # A model that translates has labels of their own length, and no contract is for such a model.
        if not self.contract and (columns.get(LABELS, columns[IDS]).lengths != columns[IDS].lengths).any():
            del columns[LABELS]
        if not self._have_one_length(rows, columns):
            return
        tokens = TokenPiece(rows, columns)
        self._check_vocabulary(tokens)
        self._check_masks(tokens)
        if LABELS in columns:
            self._check_labels(tokens)
        if ENDS in columns:
            self._check_ends(tokens)
        if POSITIONS in columns:
            self._check_positions(tokens)

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]:
        for found in seen.findings(self.fields.values(), all_rows):
            teaches_nothing = found.code == "no-labels" and found.rows == all_rows
            yield replace(found, severity=ERROR) if teaches_nothing else found
        unknown, real = seen.amounts[_UNKNOWN], seen.amounts[_REAL]
        if self.vocabulary and 2 * unknown > real > 0:
            message = (
                f"{self.vocabulary.name} does not know {min(unknown / real, 1):.0%} of the tokens of "
                f"{self.fields[IDS]}, so most of the text is lost."
            )
            yield finding("unknown-tokens", message, _RIGHT_TOKENIZER, field=self.fields[IDS])

    def _have_one_length(self, rows: CheckedRows, columns: Mapping[str, Ragged]) -> bool:
        lengths = columns[IDS].lengths
        role = next((r for r in _PER_TOKEN if r in columns and (columns[r].lengths != lengths).any()), None)
        if role:
            others = columns[role].lengths
            fault = self._fault("length-mismatch", role, f"has another length than {self.fields[IDS]}.")
            rows.note(
                fault,
                others != lengths,
                lambda row: f"has {others[row]:,} values for {lengths[row]:,} tokens",
            )
        return role is None

    def _check_vocabulary(self, tokens: TokenPiece) -> None:
        known = self.vocabulary
        origin = f"{known.name}, which has {known.size:,} ids" if known else "any tokenizer"
        for role in (IDS, LABELS):
            if role in tokens.columns and not _all_below(tokens[role], known.size if known else None):
                values = tokens[role]
                is_bad = (values < 0) if role == IDS else (values < 0) & (values != IGNORED)
                if known:
                    is_bad |= values >= known.size
                seen = f"holds an id that is not in the vocabulary of {origin}."
                self._note(tokens, self._fault("id-out-of-range", role, seen, _RIGHT_TOKENIZER), is_bad, role)
        if known and known.unknown_id not in (None, known.pad_id):
            ids = tokens[IDS]
            # An example stands between two special tokens, which are always known.
            frames = 2 * tokens.rows.count if self.contract and self.contract.records == EXAMPLES else 0
            tokens.rows.seen.amounts[_UNKNOWN] += int(np.count_nonzero(ids == known.unknown_id))
            padding = 0 if known.pad_id is None else int(np.count_nonzero(ids == known.pad_id))
            tokens.rows.seen.amounts[_REAL] += len(ids) - padding - frames

    def _check_masks(self, tokens: TokenPiece) -> None:
        masks = {}
        for role in (MASK, LOSS_MASK):
            if role in tokens.columns:
                is_one = tokens[role] == 1
                is_other = ~is_one & (tokens[role] != 0)
                fault = self._fault("bad-mask", role, "holds values other than 0 and 1.")
                self._note(tokens, fault, is_other, role)
                if not is_other.any():
                    masks[role] = is_one
        if LOSS_MASK in masks and LABELS in tokens.columns:
            seen = f"is 1 where {self.fields[LABELS]} is {IGNORED}, which is no token."
            is_bad = masks[LOSS_MASK] & (tokens[LABELS] == IGNORED)
            self._note(tokens, self._fault("bad-mask", LOSS_MASK, seen), is_bad, LABELS, LOSS_MASK)
        if not self.only_errors:
            self._doubt_masks(tokens, masks)

    def _doubt_masks(self, tokens: TokenPiece, masks: Mapping[str, Array]) -> None:
        def note(role: str, seen: str, is_bad: Array, *shown: str) -> None:
            self._note(tokens, self._fault("doubtful-mask", role, seen), is_bad, *shown)

        if MASK in masks:
            seen = "hides several different ids, where padding is one id."
            note(MASK, seen, tokens.differs_from_last(~masks[MASK]), IDS, MASK)
        if LABELS not in tokens.columns:
            return
        if MASK in masks:
            seen = f"has a label where {self.fields[MASK]} marks padding."
            note(LABELS, seen, ~masks[MASK] & tokens.is_learned, LABELS, MASK)
        # In running text, trainers keep the label of a masked end token.
        if LOSS_MASK in masks and not (self.contract and self.contract.is_running_text):
            labels = self.fields[LABELS]
            seen = f"is 0 where {labels} has a label, so what is learned depends on which the trainer reads."
            note(LOSS_MASK, seen, ~masks[LOSS_MASK] & (tokens[LABELS] != IGNORED), LABELS, LOSS_MASK)

    def _check_labels(self, tokens: TokenPiece) -> None:
        fault = self._fault(
            "no-labels",
            LABELS,
            "teaches nothing, because every label is masked. A prompt may fill the whole row.",
            "A larger --seq-len keeps more of each answer.",
        )
        tokens.rows.note(fault, ~tokens.has_any(tokens.is_learned), lambda _row: "has no label")
        if not self.contract:
            return
        wanted = int(self.contract.shifted)
        is_missed = tokens.is_learned & ~tokens.labels_match(wanted)
        # The token that the last label of a row predicts stands in the next row, or nowhere.
        if (is_missed & ~np.roll(tokens.is_first, -1) if wanted else is_missed).any():
            self._explain_labels(tokens, self.contract)

    def _explain_labels(self, tokens: TokenPiece, contract: Contract) -> None:
        learned = tokens.count(tokens.is_learned)
        wanted = int(contract.shifted)
        matches = [tokens.labels_match(shift) for shift in range(len(_SHIFTS))]
        counts = np.array(list(map(tokens.count, matches)))
        best = counts.argmax(axis=0)
        is_other = (counts.max(axis=0) > counts[wanted]) & (2 * counts.max(axis=0) > learned)
        who = f"{contract.name} {'does not shift them' if wanted else 'shifts them itself'}"
        is_missed = tokens.is_learned & ~matches[wanted]
        for shift, state in enumerate(_SHIFTS):
            if (rows := is_other & (best == shift)).any():
                result = "copy its input" if shift < wanted else "skip a token"
                seen = f"holds labels that {state}. A trainer of {who}, so the model would learn to {result}."
                fault = self._fault("label-shift", LABELS, seen)
                self._note(tokens, fault, is_missed & tokens.spread(rows), IDS, LABELS)
        if wanted:
            # The token that the last label of an answer predicts may have been left out of the row.
            is_missed &= tokens.ahead(tokens.is_learned, 1, False)
            if POSITIONS in tokens.columns:
                is_missed &= tokens.ahead(tokens[POSITIONS], 1, 0) != 0
        is_missed &= ~tokens.spread(is_other)
        is_unrelated = tokens.spread(tokens.count(is_missed) > counts[wanted])
        target = f"the {'next' if wanted else 'same'} token of {self.fields[IDS]}"
        fault = self._fault("label-shift", LABELS, f"mostly holds labels that are not {target}.")
        self._note(tokens, fault, is_missed & is_unrelated, IDS, LABELS)
        fault = self._fault(
            "doubtful-labels", LABELS, f"holds a label that is neither {IGNORED} nor {target}."
        )
        self._note(tokens, fault, is_missed & ~is_unrelated, IDS, LABELS)

    def _check_ends(self, tokens: TokenPiece) -> None:
        seen = "does not hold the rising ends of the records, followed by the length of the row."
        ends = tokens.columns[ENDS]
        tokens.rows.note(
            self._fault("bad-positions", ENDS, seen),
            ~tokens.has_sound_ends,
            lambda row: f"has {tokens.lengths[row]:,} tokens and {_start_and_end(ends.row(row))}",
        )

    def _check_positions(self, tokens: TokenPiece) -> None:
        def note(seen: str, is_wrong: Array) -> None:
            if is_wrong.any():
                # What stands in the padding after the last label has no effect.
                matters = tokens.places <= tokens.spread(tokens.last_place(tokens.is_learned))
                self._note(
                    tokens, self._fault("bad-positions", POSITIONS, seen), is_wrong & matters, POSITIONS
                )

        positions, is_first = tokens[POSITIONS], tokens.is_first
        is_zero, goes_on = positions == 0, np.append(False, positions[1:] == positions[:-1] + 1)
        is_restart = is_zero & ~is_first
        note("does not count up from 0.", ~is_zero & (is_first | ~goes_on))
        is_running_text = self.contract is None or self.contract.is_running_text
        if ENDS in tokens.columns:
            is_wrong = is_restart != tokens.is_start
            if is_wrong.any():
                # Running text may be trained without any restart.
                may_go_on = is_running_text & (tokens.count(is_restart) == 0)
                is_wrong &= tokens.spread(tokens.has_sound_ends & ~may_go_on)
            seen = f"does not start again at 0 exactly where {self.fields[ENDS]} says that a record ends."
        elif self.contract and is_running_text:
            is_wrong = tokens.differs_from_last(tokens.ahead(is_restart, 1, False))
            seen = "starts again at 0 after different tokens, and not only after the end token."
        elif self.contract and not self.contract.packed:
            is_wrong = is_restart
            seen = f"starts again at 0, but without {ENDS} the trainer takes a row for one conversation."
        else:
            return
        note(seen, is_wrong)

    def _fault(self, code: str, role: str, seen: str, fix: str = "") -> Fault:
        name = self.fields[role]
        return Fault(code, name, f"{name} {seen}", fix)

    def _note(self, tokens: TokenPiece, fault: Fault, is_bad: Array, *shown: str) -> None:
        """The example shows the fields of the roles `shown` from the first bad token on."""

        def describe(first: int) -> str:
            row = np.searchsorted(tokens.offsets, first, "right") - 1
            stop = min(first + _SHOWN, tokens.offsets[row + 1])
            values = (f"{self.fields[role]} {tokens[role][first:stop].tolist()}" for role in shown)
            return f"has, from token {first - tokens.offsets[row]:,} on, {' and '.join(values)}"

        tokens.rows.note_values(fault, Ragged(is_bad, tokens.offsets), describe)


def _all_below(values: Array, size: int | None) -> bool:
    """Whether all values are ids of a vocabulary. As unsigned numbers, the negative ones are the largest."""
    limit = np.iinfo(values.dtype).max if size is None else size
    return bool(values.view(f"u{values.itemsize}").max(initial=0) < limit)


def _start_and_end(values: Array) -> str:
    shown = values.tolist()
    return str(shown) if len(shown) <= _SHOWN else f"{str(shown[:_SHOWN])[:-1]}, ..., {shown[-1]}]"
