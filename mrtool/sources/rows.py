"""`mrtool.Rows`: the rows that a function of the user's makes of some items."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mrtool._util.display import MIB, brief, counted, listed
from mrtool.dataset.reading.reader import Dataset
from mrtool.dataset.writing.row_buffer import RowBuffer
from mrtool.errors import Advice, DataError, UsageError
from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, gathered
from mrtool.model.metadata import BoxFormat, MaskFormat, Metadata, Settings, TokenizerIdentity
from mrtool.model.roles import CLASS, IDS, LABELS
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of, load_schema
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.pipeline.shipping import Shared, Slice, is_sequence, seeded, slice_length, slices_of
from mrtool.selection.subjects import Subjects

_Place = Callable[[], str]

_NO_SEQUENCE = "This run cannot be resumed, since its items are not a sequence, such as a list."
_IF_UNCHANGED = "To keep the rows that are done, if they are still right"


@dataclass(frozen=True, eq=False)
class Rows:
    """`function(item)` returns a row, several rows or None. `items` is a sequence or any iterable."""

    function: Callable[[Any], Any] = field(repr=False)
    items: Any = field(repr=False)
    version: str | int | None = None
    """If it is given, a run resumes one of the same version, whatever became of the function and the items."""
    # It is left out of the `repr`, which tells one run from another.
    resume: bool = field(default=False, repr=False)
    """Whether to take up an unfinished run that had no version. Only the user knows what the function reads."""
    keep_metadata: bool = True
    """Whether the numbers mean what they meant in `items`, if that is a `Dataset`: its classes, tokenizer and boxes."""

    def plan(self, request: Request) -> Plan:
        items, total = self.items, len(self.items) if is_sequence(self.items) else None
        is_iterable = total is not None or isinstance(items, Iterable)
        if not callable(self.function) or not is_iterable or isinstance(items, (str, bytes, os.PathLike)):
            given = f"{brief(self.function)} and {brief(items)}"
            raise UsageError(f"Rows takes a function and then its items, such as a list, not {given}.")
        old = load_schema(items.schema) if isinstance(items, Dataset) else None
        schema = request.schema.resolve() if request.schema else old
        if schema is None or request.columns:
            raise UsageError("Rows needs a schema and takes no columns: each row names the schema's fields.")
        function = Shared(self.function, "The function", request.scratch_file("function"))
        caller = _Caller(function, schema, request.seed, request.skip_errors)
        slices = slices_of(items, request.scratch_file("items"))
        metadata = Metadata(settings=Settings(source="rows"))
        if old and self.keep_metadata:
            metadata = _inherited(Subjects(old, Metadata.from_json(items.metadata)), schema)
        may_resume = self.resume or self.version is not None
        return Plan(
            caller.schema,
            {WHOLE: (Task(partial(caller.read, some), len(some.numbers)) for some in slices)},
            inputs=items.paths if isinstance(items, Dataset) else (),
            total=total,
            unit=" items",
            metadata=metadata,
            notes=[_NO_SEQUENCE] if total is None else _kept_notes(metadata),
            identity=None if total is None else f"{total} items, {slice_length(items)} in a task",
            to_resume=None if may_resume else Advice(_IF_UNCHANGED, "Rows", resume=True),
            outlives_errors=True,
        )


def _kept_notes(metadata: Metadata) -> list[str]:
    """A later stop at a label or an id makes sense only to a user who knows this."""
    if kept := listed(metadata.meanings()):
        return [f"The {kept} are those of the items' set. Rows(keep_metadata=False) leaves them out."]
    return []


def _inherited(old: Subjects, schema: Schema) -> Metadata:
    """What a set records of the meaning of its fields, as far as `schema` has them under the same names."""

    def fits(name: str | None) -> bool:
        """Rows may be cut or padded, and numbers widened, without a change of their meaning."""
        if not (name and name in old.schema and name in schema):
            return False
        kinds = {
            (f.is_number or f.type, f.is_array, (f.shape or ())[1:]) for f in (old.schema[name], schema[name])
        }
        return len(kinds) == 1

    known, tokens = old.metadata, old.tokens.fields
    has_tokens, has_boxes = fits(tokens.get(IDS)), fits(known.boxes.field)
    has_layout = has_tokens and all(map(fits, tokens.values()))
    # The function may leave out rows, so a document that spans them cannot be put together again.
    contract = contract_of(known) if has_layout else None
    settings = Settings(
        source=None if contract and contract.end_token else "rows",
        layout=known.settings.layout if has_layout else None,
        token_fields=known.settings.token_fields if has_layout else None,
        shifted_labels=known.settings.shifted_labels if has_tokens and fits(tokens.get(LABELS)) else None,
        trainer=known.settings.trainer if has_boxes and all(map(fits, old.schema.names)) else None,
    )
    masks = replace(
        known.masks, image_field=known.masks.image_field if fits(known.masks.image_field) else None
    )
    return Metadata(
        coarse_classes=known.coarse_classes if fits(f"coarse_{CLASS}") else None,
        classes=known.classes if old.class_field and fits(old.class_field.name) else None,
        tokenizer=known.tokenizer if has_tokens else TokenizerIdentity(),
        boxes=known.boxes if has_boxes else BoxFormat(),
        masks=masks if fits(masks.field) else MaskFormat(),
        settings=settings,
    )


@dataclass(frozen=True)
class _Caller:
    function: Shared
    schema: Schema
    seed: int
    skip_errors: bool

    def read(self, items: Slice) -> Iterator[Item]:
        # The buffer checks and copies each row, as a Writer does, so the function may reuse its arrays.
        buffer = RowBuffer(self.schema)
        with seeded(self.seed, items.numbers.start):
            rows = self._rows(items, buffer)
            yield from gathered(rows, lambda places: Chunk(buffer.take(), lambda row: places[row]()), MIB)

    def _rows(self, items: Slice, buffer: RowBuffer) -> Iterator[tuple[_Place, int] | Reject | Count]:
        function, fetch = self.function.get(), items.open()
        for number in items.numbers:
            where, made = partial(_where, fetch, number), 0
            try:
                result = function(fetch(number))
                is_several = isinstance(result, Iterable) and not hasattr(result, "keys")
                if not is_several:
                    result = [] if result is None else [result]
                for made, row in enumerate(result, 1):
                    yield _add(buffer, row, partial(where, made - 1) if is_several else where)
            except (Exception, SystemExit) as error:
                yield self._reject(where(), error, made, is_first=number == 0)
            else:
                if not made:
                    yield Count("items that gave no row")

    def _reject(self, where: str, error: BaseException, made: int, *, is_first: bool) -> Reject:
        if self.skip_errors and isinstance(error, Exception):
            kept = f", after {counted(made, 'row')} that the set keeps" if made else ""
            raised = f"{type(error).__name__}: {str(error).rstrip('.')}".removesuffix(": ")
            return Reject(where, f"it raised {raised}{kept}")
        # The traceback travels as text, and its first frame is ours.
        frames = error.__traceback__ and error.__traceback__.tb_next
        trace = "".join(traceback.format_exception(type(error), error, frames))
        # A function that has never worked may fail on every item.
        advice = "" if is_first and not made else ' To leave out such items, add on_error="skip".'
        raise DataError(f"The function failed on {where}.{advice}\n\n{trace.rstrip()}") from None


def _add(buffer: RowBuffer, row: Any, where: _Place) -> tuple[_Place, int] | Reject:
    try:
        return where, buffer.add(row)
    except DataError as error:
        name, _, reason = str(error).removeprefix("field ").partition(": ")
        return Reject(where(), reason.removesuffix("."), name)


def _where(fetch: Callable[[int], Any], number: int, row: int | None = None) -> str:
    """The item is fetched again, since only a message needs it."""
    try:
        shown = f" ({brief(fetch(number))})"
    except Exception:
        shown = ""
    return f"item {number}{shown}" + ("" if row is None else f", row {row}")
