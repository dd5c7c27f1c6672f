"""Several sets: whether one loader can read them together, and whether a number means the same in each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mrtool._util.display import brief, listed
from mrtool._util.notebook import ShownInNotebooks
from mrtool._util.shell import command
from mrtool.checks.findings import ERROR, Finding, finding, worst_first
from mrtool.dataset.meanings import class_difference, differences
from mrtool.format.header import VERSION, Header
from mrtool.inspection.measurements import Facts
from mrtool.inspection.report import Report
from mrtool.model.metadata import CLASS_NAMES, TOKENIZERS


@dataclass(frozen=True)
class Survey(ShownInNotebooks):
    """Every set that some paths stand for."""

    sets: tuple[Report, ...]
    groups: tuple[tuple[str, ...], ...]
    """The paths of the sets whose headers let MindDataset take them in one list."""
    findings: tuple[Finding, ...]
    """The findings that concern several sets. Each report has its own."""

    @property
    def ok(self) -> bool:
        return all(report.ok for report in self.sets) and all(f.severity != ERROR for f in self.findings)

    @property
    def readable_together(self) -> bool:
        return self.ok and len(self.groups) == 1

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "readable_together": self.readable_together,
            "groups": list(map(list, self.groups)),
            "findings": [found.to_json() for found in self.findings],
            "sets": [report.to_json() for report in self.sets],
        }


def survey_of(sets: Sequence[Facts], reports: Sequence[Report], others: Sequence[Finding] = ()) -> Survey:
    groups: dict[str, list[Facts]] = {}
    for facts in sets:
        if facts.schema and facts.found.header:
            groups.setdefault(facts.found.header.loading_key, []).append(facts)
    paths = tuple(tuple(facts.remedies.path for facts in group) for group in groups.values())
    return Survey(tuple(reports), paths, worst_first([*others, *_loading_differences(list(groups.values()))]))


def _loading_differences(groups: Sequence[Sequence[Facts]]) -> Iterator[Finding]:
    """Among sets with the same fields, the others should follow the group that is the best model."""
    models: list[tuple[Header, Facts]] = []
    headers = [facts.found.header for group in groups for facts in group if facts.found.header]
    longest_header = max((len(header.to_bytes()) for header in headers), default=0)
    for group in sorted(groups, key=lambda group: _merit(group, longest_header), reverse=True):
        header = group[0].found.header
        assert header
        same_fields = (m for m in models if m[0].schema.to_json() == header.schema.to_json())
        if model := next(same_fields, None):
            yield from (_mismatch(facts, header, *model) for facts in group)
        else:
            models.append((header, group[0]))
    if len(models) > 1:
        yield finding(
            "different-fields",
            f"These sets have different fields: {listed(facts.remedies.path for _, facts in models)}.",
            "If a trainer reads every file below a folder, give each kind of set its own.",
        )


def _merit(group: Sequence[Facts], longest_header: int) -> tuple[int, ...]:
    """A model must be one that --like can follow. Then a geometry that was asked for wins, and then most rows."""
    header = group[0].found.header
    assert header
    was_chosen = any(facts.is_ours and facts.space.is_padded(len(facts.shards)) for facts in group)
    has_room = header.geometry.header_size >= longest_header
    return header.version == VERSION, has_room, was_chosen, sum(facts.rows for facts in group)


def _mismatch(facts: Facts, header: Header, model_header: Header, model: Facts) -> Finding:
    ours, theirs = _traits(header), _traits(model_header)
    trait = next((name for name in ours if ours[name] != theirs[name]), "schema entry")
    path, other = facts.remedies.path, model.remedies.path
    return finding(
        "geometry-mismatch",
        f"{path} has the same fields as {other}, but not the same {trait}, so MindDataset cannot read the two "
        "in one list.",
        facts.remedies.make_like(other),
        shard=facts.found.path.name,
        rows=facts.rows,
        example=f"{ours[trait]}, against {theirs[trait]}" if trait in ours else None,
    )


def _traits(header: Header) -> dict[str, str]:
    return {
        "geometry": f"header of {header.geometry.header_size:,} and pages of {header.geometry.page_size:,} bytes",
        "format version": header.version,
        "index fields": listed(header.index_fields) or "none",
    }


def disagreements(sets: Sequence[Facts]) -> Iterator[Finding]:
    """Each set is held against the larger ones, and gets at most one finding of each kind."""
    models: list[Facts] = []
    for facts in sorted((facts for facts in sets if facts.schema), key=lambda facts: -facts.rows):
        for compare in (_other_classes, _other_meanings):
            if found := next(filter(None, (compare(facts, model) for model in models)), None):
                yield found
        # Thousands of sets are usually made in a few ways, and one of each stands for the rest.
        if all(_kind(facts) != _kind(model) for model in models):
            models.append(facts)


def _kind(facts: Facts) -> tuple[set[str], dict[str, object]]:
    return set(facts.schema.names if facts.schema else ()), facts.metadata.meanings()


def _other_classes(facts: Facts, model: Facts) -> Finding | None:
    ours, theirs = (list(map(str, one.metadata.classes or ())) for one in (facts, model))
    path, other = facts.remedies.path, model.remedies.path
    example = class_difference((path, ours), (other, theirs), _kind(facts)[0] == _kind(model)[0])
    if not example:
        return None
    return finding(
        "classes-differ",
        f"{path} numbers its classes differently from {other}, so a model that learns from one gets wrong "
        "scores on the other.",
        f"Convert the input of {path} again, and add {command('--classes', other)}.",
        shard=facts.found.path.name,
        example=example,
    )


def _other_meanings(facts: Facts, model: Facts) -> Finding | None:
    """A shift or an order of coordinates may rightly differ between sets for different trainers."""
    found = differences({one.remedies.path: one.metadata.meanings() for one in (model, facts)})
    found.pop(CLASS_NAMES, None)
    if TOKENIZERS in found:
        names = [brief(one.metadata.tokenizer.name) for one in (model, facts)]
        code, message, example = "tokenizers-differ", found[TOKENIZERS], " and ".join(names)
    elif found and _kind(facts)[0] == _kind(model)[0]:
        code, message, example = "layouts-differ", next(iter(found.values())), None
    else:
        return None
    fix = f"If one model reads both, make {facts.remedies.path} again with the options of the other."
    return finding(code, message, fix, shard=facts.found.path.name, example=example)
