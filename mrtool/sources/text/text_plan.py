"""From the user's choices and the start of the input to the tasks of a conversion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from mrtool._util.display import KIB, MIB, listed
from mrtool.dataset.classes import files_of
from mrtool.errors import UsageError
from mrtool.inputs.formats.csv_header import HeaderError
from mrtool.inputs.nested_columns import is_within, outer_column
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import TASK_BYTES, Reader
from mrtool.model.chunks import Task
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS, EXAMPLES
from mrtool.model.metadata import Metadata
from mrtool.model.roles import CLASS, IDS, LABELS, USUAL_NAMES
from mrtool.pipeline.account import ColumnAudit
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.record_parts import labelled_parts, parts_of
from mrtool.sources.table.choices import names_in
from mrtool.sources.text.assembly import Assembly, fitting
from mrtool.sources.text.chat.chats import Chats
from mrtool.sources.text.chat.choices import chosen_forms
from mrtool.sources.text.chat.conversations import COMPLETION_COLUMNS, ConversationForms
from mrtool.sources.text.classification import Examples
from mrtool.sources.text.column_advice import ColumnAdviser
from mrtool.sources.text.columns import (
    LABEL_COLUMNS,
    PAIR_COLUMNS,
    TEXT_COLUMNS,
    find_column,
    required_column,
)
from mrtool.sources.text.documents import Documents, ReadyIds
from mrtool.sources.text.labels import Labels, LabelSurvey
from mrtool.sources.text.layouts import TokenLayout
from mrtool.sources.text.options import TextOptions, check_options
from mrtool.sources.text.sequences import Sequencer
from mrtool.tokens.backends import Frame
from mrtool.tokens.files import TOKENIZER_FORMS
from mrtool.tokens.tokenizer import Tokenizer

MAX_RECORD_BYTES = 16 * MIB
# A byte of conversation takes several times as long as one of a document, so workers get less at a time.
_CHAT_TASK_BYTES = TASK_BYTES // 4
_SAMPLE_BYTES, _LEAST_OF_A_FILE, _MOST_FILES_SAMPLED = 4 * MIB, 16 * KIB, 1000
_MORE_COLUMNS = {
    "system_column": "If the system prompt is",
    "context_column": "If the prompt is to be joined by",
    "reasoning_column": "If the reasoning of the answer is",
}


def open_records(text: TextOptions, request: Request) -> Reader:
    fields, options = TokenLayout.choose(request, text.trainer, text.seq_len).fields, _read_options(text)
    reads_twice = CLASS in fields and (text.classes is None or bool(files_of(text.classes)))
    try:
        reader = request.open(text.paths, options, "text", keeps=reads_twice)
        # Whoever names a column of labels has a table, whatever its files are called.
        if text.label_column and reader.format == "text" and not text.format and reader.can_be_reread:
            kind = "tsv" if "\t" in "".join(reader.sample.values("text")[:1]) else "csv"
            return Reader(reader.paths, replace(options, format=kind))
    except HeaderError as error:
        raise ColumnAdviser(text, options, has_labels=CLASS in fields).completed(error) from None
    return reader


def _read_options(text: TextOptions) -> ReadOptions:
    named = frozenset(
        filter(None, (text.text_column, text.ids_column, text.label_column, text.answer_column))
    )
    return ReadOptions.of(
        text, document=text.document, max_record_bytes=MAX_RECORD_BYTES, named_columns=named
    )


class TextPlanner:
    """Cheap checks come first, so that a wrong option or path is told before a tokenizer is fetched."""

    def __init__(self, text: TextOptions, request: Request, reader: Reader) -> None:
        self._text, self._request, self._all = text, request, reader
        self._dropped, options = names_in(text.drop), _read_options(text)
        self._parts = parts_of(self._all, request, besides=[*options.named_columns, *TEXT_COLUMNS])
        # A test part may lack columns, so those of the first part count.
        self._reader = next(iter(self._parts.values())).without(set(self._dropped) - {request.split_by})
        self._layout = TokenLayout.choose(request, text.trainer, text.seq_len, self._has_conversations())
        self._contract = self._layout.contract
        self._is_chat = self._contract.records == CONVERSATIONS
        check_options(text, self._contract)
        has_labels = CLASS in self._layout.fields
        self._adviser = ColumnAdviser(text, options, has_labels=has_labels)
        if has_labels:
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
        self._notes = [*self._all.notes, *self._tokenizer.notes]
        self._metadata = Metadata()
        self._class_counts: Mapping[str, Mapping[int, int]] = {}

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
        is_framed = self._contract.records == DOCUMENTS and not (self._contract.end_token or self._ids_column)
        frame = self._frame() if is_framed else Frame()
        unknown_id = None if self._ids_column else tokenizer.unknown_id
        assembly = Assembly(self._text, self._request, layout, tokenizer, frame, unknown_id)
        total = None if self._all.total is None else sum(part.total or 0 for part in self._parts.values())
        is_dry = self._request.is_dry
        end_id = sequencer.end_id if isinstance(sequencer, Chats) else self._end_id(self._contract.end_token)
        plan = assembly.plan(
            {part: self._tasks(part, sequencer, audit, assembly) for part in self._parts},
            [*self._all.paths, *tokenizer.paths, *self._side_files],
            total,
            replace(self._metadata, tokenizer=tokenizer.identity),
            end_id=end_id,
            is_sample=is_dry and (total is None or any(map(self._is_sampled, self._parts.values()))),
        )
        return replace(
            plan,
            label_field=layout.fields[CLASS].name if CLASS in layout.fields else None,
            notes=[*self._notes, *plan.notes],
            is_sample=is_dry and total is not None,
            origins=self._origins(sequencer),
            class_counts=self._class_counts,
            has_raw_labels=True,
            trusts_labels=self._text.trust_labels or self._text.unlabelled == "keep",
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
        if isinstance(sequencer, Chats) and not any("rejected" in name for name in present):
            uses = {option: meaning for option, meaning in _MORE_COLUMNS.items() if not getattr(text, option)}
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
        audit = replace(audit, has_parts=not request.merges_parts).after(self._all.samples(), request.account)
        # An option can name only a column that the first records show.
        return replace(audit, uses={})

    def _origins(self, sequencer: Sequencer) -> dict[str, str]:
        """The columns that the tokens and the class come from. Plain text has none."""
        present, fields = self._reader.columns, self._layout.fields
        columns = {
            IDS: [name for name in dict.fromkeys(sequencer.columns) if outer_column(name, present) in present]
        }
        if isinstance(sequencer, Examples) and sequencer.labels:
            columns = {IDS: list(sequencer.texts), CLASS: [sequencer.labels.column]}
        return {
            fields[role].name: f"{'columns' if len(names) > 1 else 'column'} {listed(names)}"
            for role, names in columns.items()
            if role in fields and names and self._reader.format != "text"
        }

    def _has_conversations(self) -> bool:
        text, present = self._text, self._reader.columns
        if any(
            getattr(text, option) for option in ("answer_column", "chat_template", "system", *_MORE_COLUMNS)
        ):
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
        # A column named tokens may hold words.
        are_words = text.text_column == "tokens" and text.tokenizer
        if text.ids_column or (text.text_column in USUAL_NAMES[IDS] and not are_words):
            return find_column(text.ids_column or text.text_column, (), self._reader, "--ids-column")
        has_text = find_column(text.text_column, TEXT_COLUMNS, self._reader, "--text-column")
        if text.text_column or (text.tokenizer and (has_text or ConversationForms().fit(present))):
            return None
        return find_column(None, USUAL_NAMES[IDS], self._reader, "--ids-column")

    def _text_column(self) -> str:
        given, present = self._text.text_column, self._reader.columns
        are_chats = ConversationForms().fit(present)
        if not given and not are_chats and len(present) == 1:
            return present[0]
        if not given and are_chats and set(TEXT_COLUMNS).isdisjoint(present):
            raise UsageError(
                f"The input has the columns {listed(present, 20)}. For conversations, add --schema sft for "
                "MindFormers' legacy models, or --schema mcore-sft-packed for its current ones. Or choose the text "
                "with --text-column."
            )
        return required_column(given, TEXT_COLUMNS, self._reader, "--text-column")

    def _text_columns(self) -> tuple[str, ...]:
        """Files may each have another of the usual names, as long as none has two."""
        first = self._text_column()
        if self._text.text_column or first not in TEXT_COLUMNS:
            return (first,)
        usual = [[name for name in TEXT_COLUMNS if name in sample.columns] for sample in self._all.samples()]
        if any(len(names) > 1 for names in usual):
            return (first,)
        return tuple(dict.fromkeys([first, *(name for names in usual for name in names)]))

    def _frame(self, pair: bool = False) -> Frame:
        if not self._text.special_tokens:
            return Frame()
        frame = self._tokenizer.frame(pair)
        return frame if self._text.bos_id is None else replace(frame, before=(self._tokenizer.ids["bos"],))

    def _end_id(self, side: str | None) -> int | None:
        """The end token, if it stands on this side of each document."""
        if not side or self._contract.end_token != side or not self._text.special_tokens:
            return None
        return self._tokenizer.required_id("eos", "set documents apart")

    def _documents(self) -> Documents:
        documents = Documents(self._text_columns(), self._tokenizer)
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
        return ReadyIds(column, labels, first, self._end_id("after"), self._tokenizer.ids.get("pad"))

    def _chats(self) -> Chats:
        text, present = self._text, self._reader.columns
        forms = chosen_forms(text, self._reader, self._request.skip_errors)
        is_completion = set(COMPLETION_COLUMNS) <= set(present) & set(forms.columns)
        chats = Chats.open(
            forms,
            self._tokenizer,
            text.chat_template,
            text.allow_dropped,
            is_completion,
            text.eos_id is not None,
        )
        self._metadata = Metadata(settings=chats.settings)
        self._notes += chats.notes
        return chats

    def _examples(self) -> Examples:
        first = self._text_column()
        second = find_column(self._text.pair_column, PAIR_COLUMNS, self._reader, "--pair-column")
        texts = (first, second) if second and (self._text.pair_column or second != first) else (first,)
        frame = fitting(self._frame(pair=len(texts) == 2), self._layout, len(texts))
        if self._text.special_tokens and not frame.before:
            self._notes.append(f"{self._tokenizer.name} puts no token like [CLS] first. --bos-id adds one.")
        return Examples(texts, self._labels(), self._tokenizer, frame, self._layout.width)

    def _labels(self) -> Labels | None:
        text, reader, field = self._text, self._reader, self._layout.fields.get(CLASS)
        if field is None:
            return None
        column = required_column(text.label_column, LABEL_COLUMNS, reader, "--label-column")
        others = partial(self._adviser.choices, reader, besides=column)
        survey = LabelSurvey(self._parts, column, text.unlabelled, text.trust_labels, self._request, others)
        labels, classes = survey.labels(text.classes, self._all.class_names().get(column, ()), field)
        if text.unlabelled == "skip":
            self._parts = labelled_parts(self._parts, column, self._notes, labels.classes)
        self._metadata = classes.metadata
        self._class_counts = {part: survey.counts[part] for part in self._parts if part in survey.counts}
        return labels

    def _tasks(
        self, part: str, sequencer: Sequencer, audit: ColumnAudit, assembly: Assembly
    ) -> Iterator[Task]:
        is_slow = self._is_chat and not self._ids_column
        reader, size = self._parts[part], _CHAT_TASK_BYTES if is_slow else TASK_BYTES
        # Any record of JSON may bring a new key, and the columns of a pipe have not been seen yet.
        wanted = None if reader.format in ("json", "jsonl") or not reader.can_be_reread else audit.used
        tasks = reader.tasks(wanted, size, inner=audit.used)
        if self._request.is_dry and self._is_sampled(reader):
            tasks = _start_of_each_file(reader, wanted, audit.used)
        if isinstance(sequencer, Examples) and (labels := sequencer.labels):
            sequencer = replace(sequencer, labels=labels.of_part(part, reader))
        return assembly.tasks(sequencer, (task.then(audit.passed) for task in tasks))

    def _is_sampled(self, reader: Reader) -> bool:
        return (reader.total or 0) > _SAMPLE_BYTES and not self._request.limit


def _start_of_each_file(reader: Reader, wanted: Sequence[str] | None, inner: Sequence[str]) -> Iterator[Task]:
    """Each file gives about its share of the sample. Of very many, every so many are taken."""
    step = -(-len(reader.paths) // _MOST_FILES_SAMPLED)
    for file in (reader.of_files([path]) for path in reader.paths[::step]):
        size = max(_LEAST_OF_A_FILE, _SAMPLE_BYTES * step * (file.total or 0) // (reader.total or 1))
        yield from islice(file.tasks(wanted, size, inner), 1)
