"""Whether rows of tokens teach a language model what their ids say."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.findings import ERROR, Finding
from mrtool.inspection.preflight.faults import Fault, RowCheck
from mrtool.inspection.preflight.token_piece import TokenPiece
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.contracts import Contract
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS, LOSS_MASK, MASK, POSITIONS

_PER_TOKEN = (LABELS, MASK, LOSS_MASK, POSITIONS)
_SHOWN = 6
# The index is how far each label lies ahead of the token at its place.
_SHIFTS = ("are not shifted", "are already shifted", "are shifted twice")


class TokenCheck(RowCheck):
    def __init__(
        self,
        fields: Mapping[str, str],
        contract: Contract | None,
        vocabulary: tuple[int, str] | None,
        fix: str,
    ) -> None:
        """`fields` has the name for each role. `vocabulary` is a size, and the words for where it comes from."""
        super().__init__()
        self._fields, self._contract, self._vocabulary, self._fix = fields, contract, vocabulary, fix

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        columns = {role: arrays[name].words for role, name in self._fields.items()}
        if not self._have_one_length(piece, columns):
            return
        tokens = TokenPiece(piece, columns)
        self._check_vocabulary(tokens)
        self._check_masks(tokens)
        if LABELS in columns:
            self._check_labels(tokens)
        if ENDS in columns:
            self._check_ends(tokens)
        if POSITIONS in columns:
            self._check_positions(tokens)

    def findings(self, all_rows: int) -> Iterator[Finding]:
        for found in super().findings(all_rows):
            teaches_nothing = found.code == "no-labels" and found.rows == all_rows
            yield replace(found, severity=ERROR) if teaches_nothing else found

    def _have_one_length(self, piece: Piece, columns: Mapping[str, Ragged]) -> bool:
        lengths = columns[IDS].lengths
        role = next((r for r in _PER_TOKEN if r in columns and (columns[r].lengths != lengths).any()), None)
        if role:
            others = columns[role].lengths
            fault = self._fault("length-mismatch", role, f"has another length than {self._fields[IDS]}.")
            self.note_rows(
                fault,
                piece,
                others != lengths,
                lambda row: f"has {others[row]:,} values for {lengths[row]:,} tokens",
            )
        return role is None

    def _check_vocabulary(self, tokens: TokenPiece) -> None:
        size, origin = self._vocabulary or (None, "any tokenizer")
        for role in (IDS, LABELS):
            if role in tokens.columns:
                values = tokens[role]
                is_outside = (values < 0) if size is None else (values < 0) | (values >= size)
                seen = f"holds an id that is not in the vocabulary of {origin}."
                fix = f"{self._fix} Give the tokenizer of the model that you train."
                is_bad = is_outside if role == IDS else is_outside & (values != IGNORED)
                self._note(tokens, self._fault("id-out-of-range", role, seen, fix), is_bad, role)

    def _check_masks(self, tokens: TokenPiece) -> None:
        masks = {}
        for role in (MASK, LOSS_MASK):
            if role in tokens.columns:
                is_other = (tokens[role] != 0) & (tokens[role] != 1)
                fault = self._fault("bad-mask", role, "holds values other than 0 and 1.")
                self._note(tokens, fault, is_other, role)
                if not is_other.any():
                    masks[role] = tokens[role] == 1
        if MASK in masks:
            fault = self._fault(
                "doubtful-mask", MASK, "hides several different ids, where padding is one id."
            )
            self._note(tokens, fault, tokens.differs_from_last(~masks[MASK]), IDS, MASK)
        if LABELS not in tokens.columns:
            return
        labels, is_label = self._fields[LABELS], tokens[LABELS] != IGNORED
        if MASK in masks:
            fault = self._fault(
                "doubtful-mask", LABELS, f"has a label where {self._fields[MASK]} marks padding."
            )
            self._note(tokens, fault, ~masks[MASK] & tokens.is_learned, LABELS, MASK)
        if LOSS_MASK in masks:
            fault = self._fault(
                "bad-mask", LOSS_MASK, f"is 1 where {labels} is {IGNORED}, which is no token."
            )
            self._note(tokens, fault, masks[LOSS_MASK] & ~is_label, LABELS, LOSS_MASK)
        # In running text, trainers keep the label of a masked end token.
        if LOSS_MASK in masks and not (self._contract and self._contract.is_running_text):
            seen = f"is 0 where {labels} has a label, so what is learned depends on which the trainer reads."
            fault = self._fault("doubtful-mask", LOSS_MASK, seen)
            self._note(tokens, fault, ~masks[LOSS_MASK] & is_label, LABELS, LOSS_MASK)

    def _check_labels(self, tokens: TokenPiece) -> None:
        learned = tokens.count(tokens.is_learned)
        fault = self._fault(
            "no-labels",
            LABELS,
            "teaches nothing, because every label is masked. A prompt may fill the whole row.",
            f"{self._fix} A larger --seq-len keeps more of each answer.",
        )
        self.note_rows(fault, tokens.piece, learned == 0, lambda _row: "has no label")
        if not self._contract:
            return
        wanted = int(self._contract.shifted)
        matches = [tokens.labels_match(shift) for shift in range(len(_SHIFTS))]
        counts = np.array(list(map(tokens.count, matches)))
        best = counts.argmax(axis=0)
        is_other = (counts.max(axis=0) > counts[wanted]) & (2 * counts.max(axis=0) > learned)
        who = f"{self._contract.name} {'does not shift them' if wanted else 'shifts them itself'}"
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
        target = f"the {'next' if wanted else 'same'} token of {self._fields[IDS]}"
        fault = self._fault("label-shift", LABELS, f"mostly holds labels that are not {target}.")
        self._note(tokens, fault, is_missed & is_unrelated, IDS, LABELS)
        fault = self._fault(
            "doubtful-labels", LABELS, f"holds a label that is neither {IGNORED} nor {target}."
        )
        self._note(tokens, fault, is_missed & ~is_unrelated, IDS, LABELS)

    def _check_ends(self, tokens: TokenPiece) -> None:
        seen = "does not hold the rising ends of the records, followed by the length of the row."
        ends = tokens.columns[ENDS]
        self.note_rows(
            self._fault("bad-positions", ENDS, seen),
            tokens.piece,
            ~tokens.has_sound_ends,
            lambda row: f"has {tokens.lengths[row]:,} tokens and {_start_and_end(ends.row(row))}",
        )

    def _check_positions(self, tokens: TokenPiece) -> None:
        positions, is_first = tokens[POSITIONS], tokens.places == 0
        # What stands in the padding after the last label has no effect.
        matters = tokens.places <= tokens.spread(tokens.last_place(tokens.is_learned))
        is_restart = (positions == 0) & ~is_first
        is_wrong = (positions != 0) & (is_first | (positions != np.roll(positions, 1) + 1))
        fault = self._fault("bad-positions", POSITIONS, "does not count up from 0.")
        self._note(tokens, fault, is_wrong & matters, POSITIONS)
        is_running_text = self._contract is None or self._contract.is_running_text
        if ENDS in tokens.columns:
            # Running text may be trained without any restart.
            may_go_on = tokens.spread(is_running_text & (tokens.count(is_restart) == 0))
            is_wrong = (is_restart != tokens.is_start) & tokens.spread(tokens.has_sound_ends) & ~may_go_on
            seen = f"does not start again at 0 exactly where {self._fields[ENDS]} says that a record ends."
        elif self._contract and is_running_text:
            is_wrong = tokens.differs_from_last(tokens.ahead(is_restart, 1, False))
            seen = "starts again at 0 after different tokens, and not only after the end token."
        elif self._contract and not self._contract.packed:
            is_wrong = is_restart
            seen = f"starts again at 0, but without {ENDS} the trainer takes a row for one conversation."
        else:
            return
        self._note(tokens, self._fault("bad-positions", POSITIONS, seen), is_wrong & matters, POSITIONS)

    def _fault(self, code: str, role: str, seen: str, fix: str | None = None) -> Fault:
        name = self._fields[role]
        return Fault(code, name, f"{name} {seen}", fix or self._fix)

    def _note(self, tokens: TokenPiece, fault: Fault, is_bad: Array, *shown: str) -> None:
        """The example shows the fields of the roles `shown` from the first bad token on."""

        def describe(first: int) -> str:
            stop = first + min(_SHOWN, tokens.remaining[first] + 1)
            values = (f"{self._fields[role]} {tokens[role][first:stop].tolist()}" for role in shown)
            return f"has, from token {tokens.places[first]:,} on, {' and '.join(values)}"

        self.note_values(fault, tokens.piece, Ragged(is_bad, tokens.offsets), describe)


def _start_and_end(values: Array) -> str:
    shown = values.tolist()
    return str(shown) if len(shown) <= _SHOWN else f"{str(shown[:_SHOWN])[:-1]}, ..., {shown[-1]}]"
