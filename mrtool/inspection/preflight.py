"""`inspect --schema`: holding the values and the names of a set against the trainer that is to read it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mrtool._util.display import listed
from mrtool._util.shell import command
from mrtool.checks import detectors, mindformers
from mrtool.checks.faults import CheckedRows, Sightings
from mrtool.checks.findings import Finding, finding
from mrtool.checks.masks import FULL_MASKS
from mrtool.checks.rules import Rules
from mrtool.checks.tokens import TokenCheck, Vocabulary
from mrtool.dataset.names import MINDFORMERS_SUFFIX
from mrtool.inspection.dtypes.stored import Stored, flat_values
from mrtool.inspection.dtypes.verdicts import POSSIBLE
from mrtool.inspection.measurements import Facts
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.contracts import MINDFORMERS, Contract
from mrtool.model.parts import is_held_out
from mrtool.model.schema_files import SchemaTemplate

if TYPE_CHECKING:
    from mrtool.tokens.tokenizer import Tokenizer

# The fix of these is in the data or in the trainer, and no new conversion helps.
_NOT_REMADE = ("doubtful-labels", "box-outside", "unused-boxes")


class Preflight:
    """A meter, which must see every row before `findings` is asked."""

    def __init__(self, facts: Facts, template: SchemaTemplate, tokenizer: Tokenizer | None) -> None:
        self._facts, self._template, self._given = facts, template, tokenizer.identity if tokenizer else None
        self._contract = template.contract
        self._vocabulary = Vocabulary.of(
            self._given or facts.metadata.tokenizer, tokenizer.unknown_id if tokenizer else None
        )
        self._rules, self._seen = Rules(()), Sightings()
        if facts.schema:
            self._rules = Rules.of(
                facts.schema, facts.metadata, template.fields, self._contract, self._vocabulary
            )

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        rows = CheckedRows(
            len(piece), partial(flat_values, piece, arrays), piece.where, piece.shard, piece.first_row
        )
        self._seen.update(self._rules.look_at(rows).seen)

    @property
    def could_judge_values(self) -> bool:
        """Values that were stored in a wrong dtype are not those that were meant."""
        return bool(self._facts.fields) and all(v.confidence == POSSIBLE for v in self._facts.verdicts)

    @property
    def coverage(self) -> dict[str, bool]:
        """Whether each check that applies was made."""
        checks = self._rules.checks
        made = {"what the values mean to the trainer": self.could_judge_values} if checks else {}
        if any(isinstance(check, TokenCheck) for check in checks):
            name = "the vocabulary" if self._vocabulary else "the vocabulary (give --tokenizer)"
            made[name] = self._vocabulary is not None and self.could_judge_values
        return made

    def allows(self, found: Finding) -> bool:
        """Whether a general finding holds for this trainer, which may itself ask for rows of any length."""
        entry = self._template.resolve().to_json().get(found.field or "", {}) if self._contract else {}
        return found.code != "variable-shape" or -1 not in entry.get("shape", ())

    def findings(self) -> Iterator[Finding]:
        facts = self._facts
        if self.could_judge_values:
            yield from map(self._with_fix, self._rules.findings(self._seen, facts.rows))
        if self._contract:
            yield from _name_findings(facts, self._contract)
            yield from self._scoring_findings(self._contract)
        given, recorded = self._given, facts.metadata.tokenizer
        if (
            given
            and recorded.name
            and (given.sha256, given.vocab_size) != (recorded.sha256, recorded.vocab_size)
        ):
            yield finding(
                "other-tokenizer",
                f"The set was made with the tokenizer {recorded.name}, whose files differ from those of {given.name}.",
                "Unless the two give the same ids, make the set again with this --tokenizer.",
            )

    def _with_fix(self, found: Finding) -> Finding:
        if found.fix and found.code in _NOT_REMADE:
            return found
        chosen = f"--schema {self._template.builtin}" if self._template.builtin else "this --schema"
        remake = f"Make the set again from its source, by mrtool convert with {chosen}."
        return replace(found, fix=f"{remake} {found.fix}".rstrip())

    def _scoring_findings(self, contract: Contract) -> Iterator[Finding]:
        facts, shard = self._facts, self._facts.found.path
        if not (contract.is_scored and detectors.is_for_scoring(shard.name)):
            return
        settings, coco_file = (
            facts.metadata.settings,
            detectors.coco_path(shard.with_name(f"{facts.remedies.stem}._")),
        )
        if self._seen.amounts[FULL_MASKS]:
            message = f"{contract.name} cannot batch masks when it scores, and this set has them."
            output = f"scored/{shard.name}"
            fix = command(
                "mrtool",
                "convert",
                "mindrecord",
                facts.remedies.path,
                "-o",
                output,
                "--schema",
                contract.name,
            )
        elif (
            contract.scored_by_position
            and (settings.shuffle or settings.split)
            and not any(shard.parent.glob("*.coco.json"))
        ):
            message = f"{contract.name} pairs row i with the i-th image of a COCO file, but the rows were reordered."
            fix = command("mrtool", "export", facts.remedies.path, "-o", str(coco_file), "--format", "coco")
        else:
            return
        yield finding("cannot-score", message, fix, shard=shard.name)


def _name_findings(facts: Facts, contract: Contract) -> Iterator[Finding]:
    """Whether the trainer would find all shards of a set, and no others with them."""
    paths = [shard.path for shard in facts.found.shards]
    first, is_sharded = paths[0].name, len(paths) > 1
    if contract.loader == MINDFORMERS:
        name = facts.remedies.stem + ("-{shard}" if is_sharded else "") + MINDFORMERS_SUFFIX
        if missed := mindformers.missed_name(paths):
            yield finding("file-name", missed, facts.remedies.rename(name), shard=first)
        if not is_held_out(first) and (mixed := mindformers.mixed_folder(paths)):
            fix = facts.remedies.rename(f"{facts.remedies.stem}/")
            yield finding(
                "mixed-sets", f"{mixed} Give the trainer a folder with this set alone.", fix, shard=first
            )
    elif unread := contract.unread_shards(len(paths)):
        fix = facts.remedies.as_one_shard(f"{facts.remedies.stem}.mindrecord")
        yield finding("file-name", unread, fix, shard=first)
    elif contract.file_names and first not in (*contract.file_names, *(contract.other_file_names or ())):
        name = contract.file_names[-1 if is_held_out(first) else 0]
        message = (
            f"{contract.name} opens only a set whose first shard is named {listed(contract.file_names)}."
        )
        new = detectors.set_name(name, len(paths))
        fix = facts.remedies.rename(new) if new else facts.remedies.as_one_shard(name)
        yield finding("file-name", message, fix, shard=first)
