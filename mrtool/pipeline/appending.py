"""What a source takes over from the set that its rows are appended to."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mrtool._util.display import listed
from mrtool.dataset.classes import EarlierClasses
from mrtool.dataset.writing.appending.appender import Appender
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.errors import Advice, UsageError
from mrtool.pipeline.contract import Plan, Source


def with_classes_of(old: OldSet, source: Source) -> Source:
    """The source with the old set's numbers for its classes, unless the user has chosen others."""
    if not (old.metadata.classes and numbers_classes_itself(source)):
        return source
    chosen: Any = source
    numbered: Source = replace(chosen, classes=EarlierClasses(map(str, old.metadata.classes)))
    return numbered


def check_plan(appender: Appender, model: OldSet | None, source: Source, plan: Plan) -> None:
    """Refuse what would need a guess. `model` is the set of this output that was found before planning."""
    if model and not appender.old:
        outputs = listed(naming.path for naming in appender.namings.values())
        raise UsageError(
            f"The new rows would go to {outputs}, but the set that exists is {model.path}. To add them to that, "
            "give it as the output, without --split. To write new sets, leave out --append.",
            *(
                [Advice("To add the rows of all parts to that set", merge_parts=True)]
                if len(plan.parts) > 1
                else []
            ),
        )
    names = plan.metadata.classes or []
    if numbers_classes_itself(source) and names != [str(label) for label in range(len(names))]:
        for old in appender.old.values():
            if not old.metadata.classes:
                raise UsageError(
                    f"{old.path} does not record its classes, so the labels of {listed(names, 4)} are not known. "
                    "Give --classes the list or the label map that numbered that set."
                )


def numbers_classes_itself(source: Source) -> bool:
    return getattr(source, "classes", ()) is None and not getattr(source, "numeric_labels", False)
