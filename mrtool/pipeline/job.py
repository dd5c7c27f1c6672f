"""What a real run and a dry run share: the source's plan, checked against the options and the output."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

from mrtool._util.display import MIB, listed
from mrtool.checks.gate import Gate
from mrtool.checks.rules import Rules
from mrtool.checks.tokens import Vocabulary
from mrtool.checks.trainers import Trainer
from mrtool.dataset.classes import files_of
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import Advice, UsageError
from mrtool.inputs.exclusion import Exclusion
from mrtool.model.chunks import Engine
from mrtool.model.metadata import Metadata
from mrtool.model.roles import SURE_LABELS
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import contract_of
from mrtool.pipeline.account import Account
from mrtool.pipeline.appending import check_plan, numbers_classes_itself, with_classes_of
from mrtool.pipeline.contract import GROUP, WHOLE, Plan, Request, Source
from mrtool.pipeline.documents import DocumentStore
from mrtool.pipeline.encoder import Encoder
from mrtool.pipeline.options import Options
from mrtool.pipeline.outputs import Outputs
from mrtool.pipeline.summary import Notes
from mrtool.pipeline.work import Work

T = TypeVar("T")

# Below this, starting workers takes longer than the work.
_WORTH_WORKERS = 16 * MIB


@dataclass(frozen=True)
class Job:
    options: Options
    engine: Engine
    staging: Staging
    work: Work
    plan: Plan
    schema: Schema
    """The schema of the sets."""
    samples: Schema
    """The same, before any folding. That of the encoder may also have the field `GROUP`."""
    encoder: Encoder
    outputs: Outputs
    trainer: Trainer
    account: Account
    group: str | None
    """The field with the value of `--split-by`."""
    notes: Notes
    documents: DocumentStore | None
    """It is set if documents are arranged before they are packed. Otherwise the plan's tasks give rows."""

    def run(self, calls: Iterable[Callable[[], T]], size: int) -> Iterator[T]:
        """The results of calls that go through `size` bytes together. Workers get them only if that pays."""
        return self.engine.run(calls) if size >= _WORTH_WORKERS else (call() for call in calls)

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The source's own, with the shared choices that decide which rows there are added to its settings."""
        options, own = self.options, self.plan.metadata
        # A Writer may have put a value of its own under that name.
        if not isinstance(own.to_json().get("settings", {}), dict):
            return own.to_json()
        chosen: dict[str, Any] = {
            "limit": options.limit,
            "shuffle": options.shuffle,
            "document_split" if self.documents else "split": dict(options.split),
            "split_by": options.split_by,
        }
        settings = replace(own.settings, **{name: value for name, value in chosen.items() if value})
        if options.shuffle or options.split:
            settings = replace(settings, seed=options.seed)
        has_gaps = self.plan.changes_rows or (options.drop_duplicates and not self.plan.packing)
        if has_gaps and (stored := contract_of(own)) and stored.end_token:
            # Documents span these rows, and the rows on both sides of a gap must not be joined.
            settings = replace(settings, source=None)
        return replace(own, settings=settings).to_json()


def prepare(source: Source, options: Options, engine: Engine, staging: Staging, *, is_dry: bool) -> Job:
    """Plan a conversion. This raises if it cannot succeed for a reason that is known before it starts."""
    model = OldSet.find_any_part(options.naming, list(options.split)) if options.append else None
    source = with_classes_of(model, source) if model else source
    if model and options.split and not options.split_by:
        options = replace(options, split_by=model.metadata.settings.split_by)
    work, account, notes = Work(staging), Account(Exclusion(options.exclude)), Notes()
    request = Request(
        engine=engine,
        scratch_file=work.scratch_file,
        progress=options.progress,
        watch=work.inputs.add,
        exclusion=account.exclusion,
        schema=options.schema,
        columns=options.columns,
        skip_errors=options.skip_errors,
        seed=options.seed,
        account=account,
        limit=options.limit,
        is_dry=is_dry,
        merges_parts=options.merge_parts,
        wants_parts=options.naming.has_split and not options.split,
        split_by=options.split_by,
        earlier_schema=model.header.schema if model else None,
        earlier=model.metadata if model else Metadata(),
    )
    with work.inputs.reading():
        request.watch(files_of(getattr(source, "classes", None)))
        plan = source.plan(request)
    plan = _merged(plan) if options.merge_parts else plan
    trainer = Trainer(options.schema.contract if options.schema else None, plan.layout, plan.metadata)
    options = _for_plan(options, plan, trainer)
    outputs = Outputs(options, plan, trainer, work.inputs)
    schema = plan.folding.schema if plan.folding else plan.schema
    if outputs.appender:
        check_plan(outputs.appender, model, source, plan)
        schema = outputs.appender.settle(schema, options.sharding)
    else:
        schema = options.sharding.settle(schema)
    samples = replace(plan.schema, index_fields=schema.index_fields) if plan.folding else schema
    options.sharding.check_meanings(plan.metadata)
    own_options = frozenset(getattr(source, "__dataclass_fields__", ()))
    group = _group_field(options, plan, own_options, bool(outputs.old))
    documents = None if is_dry else _document_store(options, plan, outputs.old.values())
    if (packing := plan.packing) and not documents:
        parts = enumerate(plan.parts.items())
        plan = replace(plan, parts={name: packing.rows(str(place), tasks) for place, (name, tasks) in parts})
    has_groups = group == GROUP and not packing
    spooled = replace(samples, fields=(*samples.fields, Field(GROUP, "string"))) if has_groups else samples
    gate = Gate(_rules(options, plan, samples, trainer), trainer.named, own_options)
    encoder = Encoder(spooled, options.columns, options.sharding, gate, options.skip_errors, options.verify)

    work.inputs.complete(account.reading(plan.inputs), outputs.may_be_named, outputs.side_files)
    account.settle_files([*outputs.side_files, *filter(None, [options.schema_file, plan.save_schema])])
    work.identify(source, plan, schema, options)
    on_output = outputs.check_sets(plan.metadata)
    outputs.check_side_files()
    if plan.metadata.classes and numbers_classes_itself(source):
        outputs.check_classes(schema, list(map(str, plan.metadata.classes)))
    if plan.save_schema:
        outputs.save_schema(plan.schema, plan.save_schema)
    notes.extend([*plan.notes, *on_output])
    return Job(
        options,
        engine,
        staging,
        work,
        plan,
        schema,
        samples,
        encoder,
        outputs,
        trainer,
        account,
        group,
        notes,
        documents,
    )


def _document_store(options: Options, plan: Plan, old: Collection[OldSet]) -> DocumentStore | None:
    if not plan.packing:
        return None
    store = DocumentStore(plan.packing, plan.metadata, plan.gives_groups)
    # A plain append only looks whether most of its input is in the set already.
    is_compared = old and plan.packing.layout.packed and not (options.append_again or options.limit)
    is_needed = options.split or options.drop_duplicates or (is_compared and all(map(store.can_read, old)))
    return store if is_needed else None


def _merged(plan: Plan) -> Plan:
    return replace(plan, parts={WHOLE: chain.from_iterable(plan.parts.values())}, largest_share=1)


def _for_plan(options: Options, plan: Plan, trainer: Trainer) -> Options:
    if unknown := [name for name in options.columns if name not in plan.schema]:
        raise UsageError(f"--map names {unknown[0]}, but the fields are {listed(plan.schema.names, 20)}.")
    if plan.repeats_rows and options.split:
        raise UsageError(
            "These --weights repeat rows, so --split would put the same row in several parts. "
            "Split each set first, and mix the training parts."
        )
    stored = contract_of(plan.metadata)
    if options.split and stored and stored.packed and not plan.packing:
        is_in_pieces = stored.is_running_text and not plan.metadata.settings.keeps_order
        raise UsageError(
            f"The rows are packed as {stored.name}, so a split of them could put one document in several parts."
            + (" Split the input that they were made of." if is_in_pieces else ""),
            *([] if is_in_pieces else [Advice("To split the documents", "Text")]),
        )
    count = trainer.shard_count(options.sharding.count, options.sharding.size is not None)
    sharding = replace(options.sharding, count=count)
    return replace(options, shuffle=options.shuffle or plan.is_mixture, sharding=sharding)


def _rules(options: Options, plan: Plan, schema: Schema, trainer: Trainer) -> Rules:
    """In a schema that was inferred, the name of a column tells nothing of what a trainer does with it."""
    metadata = plan.metadata
    is_declared = options.schema or plan.layout or metadata.tokenizer.vocab_size
    expected = schema.names if is_declared else SURE_LABELS
    vocabulary = Vocabulary.of(metadata.tokenizer, plan.unknown_id)
    return Rules.of(schema, metadata, expected, trainer.contract, vocabulary, only_errors=True)


def _group_field(options: Options, plan: Plan, own_options: Collection[str], has_old: bool) -> str | None:
    name, schema = options.split_by, plan.schema
    if name is None:
        return None
    if plan.gives_groups and has_old:
        raise UsageError(
            f"The sets do not store {name}, so an append cannot tell which part a group is in. "
            "Convert the old and the new input in one run."
        )
    if plan.gives_groups:
        return GROUP
    columns = {**(plan.metadata.columns or {}), **options.columns}
    if field := next((field for field in schema.names if name in (field, columns.get(field))), None):
        return field
    ways = [Advice("If it is a column of the input", keep=[name])] if "keep" in own_options else []
    raise UsageError(f"--split-by names {name}, but the fields are {listed(schema.names, 20)}.", *ways)
