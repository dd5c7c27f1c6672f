"""From the user's choices and the start of the input to the tasks of a conversion."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mrtool._util.display import MIB, counted, listed
from mrtool.dataset.classes import files_of
from mrtool.errors import UsageError
from mrtool.inputs.formats.csv_header import HeaderError
from mrtool.inputs.nested_columns import is_within, outer_column
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import TASK_BYTES, Reader
from mrtool.model.chunks import Task
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS, EXAMPLES
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.roles import CLASS, IDS, LABELS, SEGMENTS, USUAL_NAMES
from mrtool.pipeline.account import ColumnAudit
from mrtool.pipeline.contract import Packing, Plan, Request
from mrtool.sources.record_parts import labelled_parts, parts_of
from mrtool.sources.table.choices import names_in
from mrtool.sources.text.chat.chats import Chats
from mrtool.sources.text.chat.conversations import COMPLETION_COLUMNS, RECORD_FORMS, ConversationForms
from mrtool.sources.text.classification import Examples
from mrtool.sources.text.column_advice import ColumnAdviser
from mrtool.sources.text.columns import (
    LABEL_COLUMNS,
    PAIR_COLUMNS,
    TEXT_COLUMNS,
    find_column,
    required_column,
)
from mrtool.sources.text.conversation_packer import ConversationPacker
from mrtool.sources.text.cutter import RowCutter
from mrtool.sources.text.document_packer import DocumentPacker
from mrtool.sources.text.documents import Documents, FinalTokens, ReadyIds, whole_documents
from mrtool.sources.text.labels import Labels, LabelSurvey
from mrtool.sources.text.layouts import TokenLayout
from mrtool.sources.text.options import TextOptions, check_options
from mrtool.sources.text.rows import RowFormat
from mrtool.sources.text.sequences import Sequencer
from mrtool.sources.text.summary import summarize
from mrtool.tokens.backends import Frame
from mrtool.tokens.files import TOKENIZER_FORMS
from mrtool.tokens.tokenizer import Tokenizer

MAX_RECORD_BYTES = 16 * MIB
# A byte of conversation takes several times as long as one of a document, so workers get less at a time.
_CHAT_TASK_BYTES = TASK_BYTES // 4


class TextPlanner:
    """Cheap checks come first, so that a wrong option or path is told before a tokenizer is fetched."""

    def __init__(self, text: TextOptions, request: Request) -> None:
        self._text, self._request = text, request
        fields = TokenLayout.choose(request, text.trainer, text.seq_len).fields
        reads_twice = CLASS in fields and (text.classes is None or bool(files_of(text.classes)))
        named = frozenset(
            filter(None, (text.text_column, text.ids_column, text.label_column, text.answer_column))
        )
        options = ReadOptions.of(
            text, document=text.document, max_record_bytes=MAX_RECORD_BYTES, named_columns=named
        )
        self._adviser = ColumnAdviser(text, options, has_labels=CLASS in fields)
        self._dropped = names_in(text.drop)
        try:
            self._all = request.open(text.paths, options, "text", keeps=reads_twice)
            # Whoever names a column of labels has a table, whatever its files are called.
            if (
                text.label_column
                and self._all.format == "text"
                and not text.format
                and self._all.can_be_reread
            ):
                kind = "tsv" if "\t" in "".join(self._all.sample.values("text")[:1]) else "csv"
                self._all = Reader(self._all.paths, replace(options, format=kind))
        except HeaderError as error:
            raise self._adviser.completed(error) from None
        self._parts = parts_of(self._all, request, besides=[*named, *TEXT_COLUMNS])
        # A test part may lack columns, so those of the first part count.
        self._reader = next(iter(self._parts.values())).without(set(self._dropped) - {request.split_by})
        self._layout = TokenLayout.choose(request, text.trainer, text.seq_len, self._has_conversations())
        self._contract = self._layout.contract
        self._is_chat = self._contract.records == CONVERSATIONS
        self._overflow = check_options(text, self._contract)
        if CLASS in fields:
            self._adviser.require_labels(self._reader)
        self._side_files = [*files_of(text.classes), *([text.chat_template] if text.chat_template else [])]
        request.watch(self._side_files)
        self._ids_column = self._find_ids_column()
        if text.tokenizer is None and not self._ids_column:
            raise UsageError(
                f"Text needs --tokenizer: {TOKENIZER_FORMS}. For ready-made ids, give --ids-column."
            )
        needs_workers = (self._all.total or 0) > TASK_BYTES and not self._is_chat
        self._tokenizer = Tokenizer.open(
            text.tokenizer,
            lowercase=text.lowercase,
            engine=request.engine if needs_workers else None,
            watch=request.watch,
        ).with_ids({"bos": text.bos_id, "eos": text.eos_id, "pad": text.pad_id})
        self._notes = [*self._all.notes, *self._layout.notes, *self._tokenizer.notes]
        self._metadata = Metadata()
        self._class_counts: Mapping[str, Mapping[int, int]] = {}
        self._settings: dict[str, Any] = {}

    def plan(self) -> Plan:
        layout, reader, tokenizer = self._layout, self._reader, self._tokenizer
        make: dict[str, Callable[[], Sequencer]] = {
            DOCUMENTS: self._documents,
            CONVERSATIONS: self._chats,
            EXAMPLES: self._examples,
        }
        sequencer = self._ready_ids(self._ids_column) if self._ids_column else make[self._contract.records]()
        audit = self._audit(sequencer)
        if self._text.document != "line" and reader.format != "text":
            self._notes.append("--document applies to plain text only; here each record is a document.")
        row_format = RowFormat(layout, self._pad_id(), None if self._ids_column else tokenizer.unknown_id)
        identity = replace(tokenizer.identity, pad_id=row_format.pad_id)
        return Plan(
            layout.schema,
            {part: self._tasks(part, sequencer, audit, row_format) for part in self._parts},
            inputs=[*self._all.paths, *tokenizer.paths, *self._side_files],
            total=None if self._all.total is None else sum(part.total or 0 for part in self._parts.values()),
            metadata=replace(self._metadata, tokenizer=identity, settings=self._all_settings()),
            label_field=layout.fields[CLASS].name if CLASS in layout.fields else None,
            notes=self._notes,
            summarize=partial(summarize, self._contract),
            origins=self._origins(sequencer),
            class_counts=self._class_counts,
            layout=self._contract,
            unknown_id=row_format.unknown_id,
            has_raw_labels=True,
            trusts_labels=self._text.trust_labels or self._text.unlabelled == "keep",
            gives_groups=self._request.split_by is not None,
            packing=self._packing(row_format),
        )

    def _audit(self, sequencer: Sequencer) -> ColumnAudit:
        """Whoever names the column of a document, or both of a pair, has set the others aside."""
        text, request, present = self._text, self._request, self._reader.columns
        used = [name for name in sequencer.columns if name not in self._dropped]
        if isinstance(sequencer, Chats):
            unread = sequencer.forms.unread(self._reader.sample)
            used = [name for name in used if name not in unread]
        if request.split_by:
            used.append(required_column(request.split_by, (), self._reader, "--split-by"))
        uses = {}
        if isinstance(sequencer, Examples) and len(sequencer.texts) == 1:
            uses = {"pair_column": "If the second text of each example is"}
        is_chosen = text.pair_column or (text.text_column and self._contract.records == DOCUMENTS)
        others = [name for name in present if is_chosen and not any(is_within(own, name) for own in used)]
        # The ids are all that there is to learn from, and a text beside them is what they were made of.
        others += [name for name in present if self._ids_column and name in TEXT_COLUMNS]
        request.account.set_aside(others)
        deciding = [chosen.column for chosen in self._reader.filters]
        audit = ColumnAudit(
            used,
            self._dropped,
            self._contract.records,
            uses,
            frozenset([*(present if is_chosen else others), *deciding]),
        )
        return replace(audit, has_parts=not request.merges_parts).after(self._all.samples(), request.account)

    def _origins(self, sequencer: Sequencer) -> dict[str, str]:
        """The columns that the tokens and the class come from. Plain text has none."""
        present, fields = self._reader.columns, self._layout.fields
        columns = {
            IDS: [name for name in dict.fromkeys(sequencer.columns) if outer_column(name, present) in present]
        }
        if isinstance(sequencer, Examples) and sequencer.labels:
            columns = {IDS: list(sequencer.texts), CLASS: [sequencer.labels.column]}
        return {
            fields[role].name: f"column{'s' * (len(names) > 1)} {listed(names)}"
            for role, names in columns.items()
            if role in fields and names and self._reader.format != "text"
        }

    def _has_conversations(self) -> bool:
        text, present = self._text, self._reader.columns
        if text.answer_column or text.chat_template or text.system:
            return True
        if text.text_column:
            return ConversationForms().fit([text.text_column])
        has_ids, has_labels = (not set(USUAL_NAMES[role]).isdisjoint(present) for role in (IDS, LABELS))
        return ConversationForms().fit(present) or (has_labels and (has_ids or bool(text.ids_column)))

    def _find_ids_column(self) -> str | None:
        """Where there is both text and ids, a tokenizer means the text."""
        text, present = self._text, self._reader.columns
        if self._contract.records == EXAMPLES:
            return None
        names_ids = text.text_column in USUAL_NAMES[IDS] and (
            text.text_column != "tokens" or not text.tokenizer
        )
        if text.ids_column or names_ids:
            return find_column(text.ids_column or text.text_column, (), self._reader, "--ids-column")
        has_text = find_column(text.text_column, TEXT_COLUMNS, self._reader, "--text-column")
        if text.text_column or (text.tokenizer and (has_text or ConversationForms().fit(present))):
            return None
        return find_column(None, USUAL_NAMES[IDS], self._reader, "--ids-column")

    def _text_column(self) -> str:
        present = self._reader.columns
        if len(present) == 1 and not self._text.text_column and not ConversationForms().fit(present):
            return present[0]
        if (
            not self._text.text_column
            and ConversationForms().fit(present)
            and not set(TEXT_COLUMNS) & set(present)
        ):
            raise UsageError(
                f"The input has the columns {listed(present, 20)}. For conversations, add --schema sft for "
                "MindFormers' legacy models, or --schema mcore-sft-packed for its current ones. Or choose the text "
                "with --text-column."
            )
        return required_column(self._text.text_column, TEXT_COLUMNS, self._reader, "--text-column")

    def _frame(self, pair: bool = False) -> Frame:
        if not self._text.special_tokens:
            return Frame()
        frame = self._tokenizer.frame(pair)
        return frame if self._text.bos_id is None else replace(frame, before=(self._tokenizer.ids["bos"],))

    def _fitting(self, frame: Frame, texts: int = 1) -> Frame:
        if len(frame) + texts > self._layout.width:
            raise UsageError(
                f"A row of {self._layout.width} has no room for text beside "
                f"{counted(len(frame), 'special token')}. Raise --seq-len."
            )
        return frame

    def _end_id(self, side: str) -> int | None:
        """The end token, if it stands on this side of each document."""
        if self._contract.end_token != side or not self._text.special_tokens:
            return None
        return self._tokenizer.required_id("eos", "set documents apart")

    def _documents(self) -> Documents:
        documents = Documents(self._text_column(), self._tokenizer)
        if (end := self._end_id("after")) is not None:
            return replace(documents, before=self._frame().before, after=(end,))
        return documents if (end := self._end_id("before")) is None else replace(documents, before=(end,))

    def _ready_ids(self, column: str) -> ReadyIds:
        labels = None
        if self._is_chat:
            present = self._reader.columns
            labels = find_column(None, USUAL_NAMES[LABELS], self._reader, "") if present else LABELS
            if labels is None:
                raise UsageError(
                    f"Beside the ids in {column}, {self._contract.name} needs a column named labels."
                )
        has_start = self._text.bos_id is not None and not self._is_chat
        first = self._tokenizer.ids["bos"] if has_start else self._end_id("before")
        return ReadyIds(column, labels, first, self._end_id("after"))

    def _chats(self) -> Chats:
        text, present = self._text, self._reader.columns
        forms = ConversationForms(system=text.system, dropped=self._dropped)
        if text.answer_column:
            asked = required_column(
                text.text_column, ("prompt", "instruction", "question"), self._reader, "--text-column"
            )
            answered = required_column(text.answer_column, (), self._reader, "--answer-column")
            forms = replace(forms, turns=(), pairs=[(asked, answered)])
        elif text.text_column:
            forms = replace(forms, turns=[text.text_column], pairs=())
        if present and not forms.fit(
            [name for name in forms.columns if outer_column(name, present) in present]
        ):
            raise UsageError(
                f"Conversations are records with {RECORD_FORMS}, but the input's columns are {listed(present, 20)}. "
                "Name the prompt with --text-column and the answer with --answer-column."
            )
        is_completion = set(COMPLETION_COLUMNS) <= set(present) & set(forms.columns)
        chats = Chats.open(forms, self._tokenizer, text.chat_template, text.allow_dropped, is_completion)
        self._settings.update(chats.settings)
        self._notes += chats.notes
        return chats if text.eos_id is None else replace(chats, end_id=self._tokenizer.ids["eos"])

    def _examples(self) -> Examples:
        first = self._text_column()
        second = find_column(self._text.pair_column, PAIR_COLUMNS, self._reader, "--pair-column")
        texts = (first, second) if second and (self._text.pair_column or second != first) else (first,)
        frame = self._fitting(self._frame(pair=len(texts) == 2), len(texts))
        if self._text.special_tokens and not frame.before:
            self._notes.append(f"{self._tokenizer.name} puts no token like [CLS] first. --bos-id adds one.")
        return Examples(texts, self._labels(), self._tokenizer, frame, self._layout.width)

    def _labels(self) -> Labels | None:
        text, reader, field = self._text, self._reader, self._layout.fields.get(CLASS)
        if field is None:
            return None
        column = required_column(text.label_column, LABEL_COLUMNS, reader, "--label-column")
        others = partial(self._adviser.choices, reader, besides=column)
        survey = LabelSurvey(
            self._parts, column, text.unlabelled, text.trust_labels, self._request.engine, others
        )
        labels, classes = survey.labels(text.classes, self._all.class_names().get(column, ()), field)
        if text.unlabelled == "skip":
            self._parts = labelled_parts(self._parts, column, self._notes, labels.classes)
        self._metadata, self._class_counts = (
            classes.metadata,
            {part: survey.counts[part] for part in self._parts if part in survey.counts},
        )
        return labels

    def _pad_id(self) -> int | None:
        layout, tokenizer = self._layout, self._tokenizer
        if not layout.is_padded or (self._contract.is_running_text and not self._text.keep_remainder):
            return None
        if "pad" in tokenizer.ids or "eos" not in tokenizer.ids:
            return tokenizer.required_id("pad", "fill short rows")
        self._notes.append(
            f"No padding token is named, so rows are padded with the end token, {tokenizer.ids['eos']}. "
            "--pad-id sets another."
        )
        return tokenizer.ids["eos"]

    def _tasks(
        self, part: str, sequencer: Sequencer, audit: ColumnAudit, row_format: RowFormat
    ) -> Iterator[Task]:
        is_slow = self._is_chat and not self._ids_column
        reader, size = self._parts[part], _CHAT_TASK_BYTES if is_slow else TASK_BYTES
        # Any record of JSON may bring a new key, and the columns of a pipe have not been seen yet.
        wanted = None if reader.format in ("json", "jsonl") or not reader.can_be_reread else audit.used
        tasks = (task.then(audit.passed) for task in reader.tasks(wanted, size, inner=audit.used))
        if isinstance(sequencer, Examples) and (labels := sequencer.labels):
            sequencer = replace(sequencer, labels=labels.of_part(part, reader))
        group = self._request.split_by
        if self._spans_rows:
            return (task.then(partial(whole_documents, sequencer, group)) for task in tasks)
        cutter = RowCutter(sequencer, self._layout, self._overflow, self._row_frame(), group)
        tasks = (task.then(cutter.read) for task in tasks)
        return tasks if self._contract.packed else (task.then(row_format.fill) for task in tasks)

    @property
    def _spans_rows(self) -> bool:
        return self._overflow == "continue"

    def _row_frame(self) -> Frame:
        contract = self._contract
        is_framed = contract.records == DOCUMENTS and not (contract.end_token or self._ids_column)
        return self._fitting(self._frame() if is_framed else Frame())

    def _packing(self, row_format: RowFormat) -> Packing | None:
        if not (self._spans_rows or self._contract.packed):
            return None
        frame = self._row_frame()
        rows = partial(self._rows, row_format, frame)
        return Packing(self._contract, rows, (len(frame.before), len(frame.after)))

    def _rows(self, row_format: RowFormat, frame: Frame, name: str, tasks: Iterable[Task]) -> Iterator[Task]:
        scratch_file = self._request.scratch_file
        request = replace(self._request, scratch_file=lambda own: scratch_file(f"{name}-{own}"))
        if self._contract.is_running_text:
            end_id, keep = self._tokenizer.ids.get("eos"), self._text.keep_remainder
            return DocumentPacker(row_format, keep, end_id).tasks(tasks, request)
        if self._contract.packed:
            return ConversationPacker(row_format, request.skip_errors).tasks(tasks, request)
        cutter = RowCutter(FinalTokens(), self._layout, self._overflow, frame)
        return (task.then(cutter.read).then(row_format.fill) for task in tasks)

    def _all_settings(self) -> Settings:
        layout = self._layout
        return Settings(
            source="text",
            layout=self._contract.name,
            token_fields={role: f.name for role, f in layout.fields.items() if role not in (SEGMENTS, CLASS)},
            overflow=None if self._contract.is_running_text else self._overflow,
            shifted_labels=self._contract.shifted if self._is_chat or self._contract.shifted else None,
            **self._settings,
        )
