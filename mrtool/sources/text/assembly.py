"""From records to rows, whether the records are text in files or the documents of another set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from mrtool._util.display import counted
from mrtool._util.files import PathLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.model.chunks import Task
from mrtool.model.contracts import CONVERSATIONS
from mrtool.model.lengths import Lengths
from mrtool.model.metadata import Metadata
from mrtool.model.roles import CLASS, SEGMENTS
from mrtool.pipeline.contract import Packing, Plan, Request
from mrtool.sources.text import summary
from mrtool.sources.text.conversation_packer import ConversationPacker
from mrtool.sources.text.cutter import RowCutter
from mrtool.sources.text.document_packer import DocumentPacker
from mrtool.sources.text.documents import FinalTokens, whole_documents
from mrtool.sources.text.layouts import MAX_SEQ_LEN, TokenLayout
from mrtool.sources.text.options import TextOptions, check_options
from mrtool.sources.text.rows import RowFormat
from mrtool.sources.text.sequences import Sequencer
from mrtool.tokens.backends import Frame
from mrtool.tokens.tokenizer import Tokenizer


def fitting(frame: Frame, layout: TokenLayout, texts: int = 1) -> Frame:
    if len(frame) + texts > layout.width:
        raise UsageError(
            f"A row of {layout.width} has no room for text beside {counted(len(frame), 'special token')}. "
            "Raise --seq-len."
        )
    return frame


class Assembly:
    """`frame` stands round the text of each row, and `unknown_id` is counted in the rows."""

    def __init__(
        self,
        text: TextOptions,
        request: Request,
        layout: TokenLayout,
        tokenizer: Tokenizer,
        frame: Frame,
        unknown_id: int | None,
    ) -> None:
        self._text, self._request, self._layout, self._tokenizer = text, request, layout, tokenizer
        self._contract, self._frame = layout.contract, fitting(frame, layout)
        self._overflow = check_options(text, layout.contract)
        self._notes = list(layout.notes)
        self._format = RowFormat(layout, self._pad_id(), unknown_id)

    def tasks(self, sequencer: Sequencer, records: Iterable[Task]) -> Iterator[Task]:
        """The tasks of a plan: of documents where these are packed, and else of rows."""
        group = self._request.split_by
        if self._overflow == "continue":
            read = partial(whole_documents, sequencer, group, len(self._frame))
            return (task.then(read) for task in records)
        spares_answers = self._contract.records == CONVERSATIONS and self._text.overflow is None
        cutter = RowCutter(
            sequencer,
            self._layout,
            self._overflow,
            self._frame,
            group,
            spares_answers,
            self._request.skip_errors,
        )
        tasks = (task.then(cutter.read) for task in records)
        return tasks if self._contract.packed else (task.then(self._format.fill) for task in tasks)

    def plan(
        self,
        parts: Mapping[str, Iterable[Task]],
        inputs: Iterable[PathLike],
        total: int | None,
        metadata: Metadata,
        *,
        end_id: int | None,
        is_sample: bool,
    ) -> Plan:
        """`metadata` lacks what the layout decides, and `end_id` ends or starts each record."""
        layout, contract, frame = self._layout, self._contract, self._frame
        has_labels = contract.records == CONVERSATIONS or contract.shifted
        settings = replace(
            metadata.settings,
            source="text",
            layout=contract.name,
            token_fields={role: f.name for role, f in layout.fields.items() if role not in (SEGMENTS, CLASS)},
            overflow=None if contract.is_running_text else self._overflow,
            shifted_labels=contract.shifted if has_labels else None,
        )
        identity = replace(metadata.tokenizer, pad_id=self._format.pad_id)
        packing = Packing(contract, self._rows, (len(frame.before), len(frame.after)))
        return Plan(
            layout.schema,
            parts,
            inputs=inputs,
            total=total,
            metadata=replace(metadata, tokenizer=identity, settings=settings),
            notes=self._notes,
            summarize=partial(summary.summarize, contract, self._spelled(end_id), is_sample),
            judge=self._judge,
            layout=contract,
            unknown_id=self._format.unknown_id,
            gives_groups=self._request.split_by is not None,
            packing=packing if contract.packed or self._overflow == "continue" else None,
        )

    def _rows(self, name: str, tasks: Iterable[Task]) -> Iterator[Task]:
        scratch_file = self._request.scratch_file
        request = replace(self._request, scratch_file=lambda own: scratch_file(f"{name}-{own}"))
        if self._contract.is_running_text:
            end_id, keep = self._tokenizer.ids.get("eos"), self._text.keep_remainder
            return DocumentPacker(self._format, keep, end_id).tasks(tasks, request)
        if self._contract.packed:
            return ConversationPacker(self._format, request.skip_errors).tasks(tasks, request)
        cutter = RowCutter(FinalTokens(), self._layout, self._overflow, self._frame)
        return (task.then(cutter.read).then(self._format.fill) for task in tasks)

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

    def _spelled(self, id_: int | None) -> str | None:
        tokenizer = self._tokenizer
        if id_ is None:
            return None
        is_known = tokenizer.name and id_ < (tokenizer.size or 0)
        return f"{tokenizer.backend.decode([id_])} ({id_})" if is_known else str(id_)

    def _judge(self, counts: Mapping[str, int]) -> None:
        """The stop waits until all is read, since only then is it known what length would do."""
        unanswered = counts.get(summary.ANSWERS_PAST_THE_ROW, 0)
        cut, lengths = counts.get(summary.ANSWERS_TO_CUT, 0) + unanswered, Lengths.among(counts)
        if not (cut and lengths):
            return
        enough, schema = 1 << (lengths.longest - 1).bit_length(), self._request.schema
        ways = []
        if enough <= MAX_SEQ_LEN and (schema is None or schema.sizes):
            ways.append(Advice("For rows that hold all of them", seq_len=enough))
        if cut < lengths.documents:
            ways.append(Advice("To leave out the long ones", overflow="skip"))
        if unanswered < lengths.documents:
            ways.append(
                Advice("To cut them, so that the model does not learn how they end", overflow="truncate")
            )
        raise DataError(
            f"A row of {self._layout.width:,} tokens would cut an answer in {cut:,} of "
            f"{counted(lengths.documents, 'conversation')}. Their lengths: {lengths}"
            + ("" if cut < lengths.documents else " --overflow skip would leave none."),
            *ways,
        )
