"""What the trainer that the user named needs of a set besides its rows, whichever family it is of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrtool.checks import detectors, mindformers
from mrtool.checks.faults import Sightings
from mrtool.dataset.names import Naming
from mrtool.errors import Advice, UsageError
from mrtool.model.contracts import BOXES, EXAMPLES, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.parts import is_held_out, role_of
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of, contracts


@dataclass(frozen=True)
class Trainer:
    named: Contract | None
    """The contract of the schema that the user named. Only that brings limits and lines of a config."""
    layout: Contract | None
    """The contract by which the source has laid out the rows."""
    metadata: Metadata

    @property
    def contract(self) -> Contract | None:
        """What the rows are held against."""
        return self.named or (self.layout and self.layout.without_limits())

    def naming(self, naming: Naming) -> Naming:
        contract = self.named or contract_of(self.metadata)
        return mindformers.naming_for(contract, naming) if contract else naming

    def shard_count(self, given: int | None, has_size: bool) -> int | None:
        if not (self.named and self.named.one_shard):
            return given
        if has_size or (given or 1) > 1:
            ways = [Advice("To write one", shards=None, shard_size=None)]
            if self.layout:
                ways.append(Advice("For another trainer", schema=None, trainer=self.named.name))
            raise UsageError(f"The model zoo's trainer for {self.named.name} reads only one shard.", *ways)
        return 1

    def scoring(
        self, part: str, naming: Naming, *, is_only_part: bool, moves_rows: bool
    ) -> detectors.Scoring | None:
        """What a set needs if a detector scores on it. A plain copy of a set still matches the file of that set."""
        settings = self.metadata.settings
        recorded = contracts(BOXES).get(settings.trainer or "") if moves_rows or self.layout else None
        contract = self.named or recorded
        if not (contract and contract.is_scored):
            return None
        # People train on a lone `val` too, so it loses its masks only if the user has named it for scoring.
        is_meant = detectors.is_for_scoring(naming.stem) if is_only_part else is_held_out(part)
        loses_masks = bool(contract.instance_masks.evaluation_shape)
        is_scored = (is_meant and self.named is not None) if loses_masks else (is_meant or is_held_out(part))
        if settings.evaluation or is_scored:
            return detectors.Scoring(contract, detectors.coco_path(naming.path.with_name(naming.stem)))
        return None

    def config_lines(
        self,
        schema: Schema,
        sets: Mapping[str, Sequence[Path]],
        coco_files: Mapping[str, Path],
        labels: Sequence[int],
        seen: Sightings,
    ) -> tuple[str, ...]:
        """`sets` has the shards of each part, and `labels` the labels that occur."""
        contract = self.named
        if contract and contract.records == BOXES:
            return tuple(detectors.config_lines(contract, self.metadata, sets, coco_files, seen))
        if contract and contract.records == EXAMPLES and max(labels, default=-1) >= 0:
            return f"# The settings of the model zoo's {contract.name}", f"num_class: {max(labels) + 1}"
        if contract and contract.models:
            training = next((part for part in sets if role_of(part) == "train"), next(iter(sets)))
            return tuple(mindformers.config_lines(contract, schema, sets[training]))
        return ()
