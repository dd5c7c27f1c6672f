"""Whether the same number means the same class or token in every set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mrtool._util.display import brief
from mrtool._util.shell import command
from mrtool.checks.findings import Finding, finding
from mrtool.dataset.meanings import class_difference, differences
from mrtool.inspection.measurements import Facts
from mrtool.model.metadata import CLASS_NAMES, TOKENIZERS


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
