"""Sets of tokens, and their exports as Parquet, as the input of another length or layout."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mrtool._util.display import listed
from mrtool._util.files import is_litter, is_paperwork, path_list
from mrtool._util.walk import Walker
from mrtool.dataset.discovery import find_sets, read_shard_file
from mrtool.dataset.meanings import differences
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import read_groups
from mrtool.dataset.sets import ShardSet
from mrtool.errors import Advice, DataError, MrtoolError, UsageError
from mrtool.format.index import INDEX_SUFFIX, index_path
from mrtool.inputs.file_parts import files_by_part
from mrtool.inputs.reader import Reader
from mrtool.inputs.saved_schema import SavedSchema
from mrtool.model.batch import Row
from mrtool.model.chunks import Chunk, Item, Task
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS, Contract
from mrtool.model.metadata import TOKENIZERS, Metadata, Settings
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import IDS, IGNORED, LABELS, MASK
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of, load_template
from mrtool.model.token_documents import Document, DocumentReader
from mrtool.model.token_rows import TokenRows
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.pipeline.input_sets import not_excluded
from mrtool.sources.table.choices import names_in
from mrtool.sources.text.assembly import Assembly
from mrtool.sources.text.documents import FinalTokens
from mrtool.sources.text.layouts import TokenLayout
from mrtool.sources.text.options import TextOptions
from mrtool.tokens.backends import Frame
from mrtool.tokens.tokenizer import BYTES, Tokenizer

_TASK_TOKENS = 1 << 19
_FOR_TEXT_ONLY = (
    "text_column", "answer_column", "system_column", "context_column", "reasoning_column", "chat_template", "system",
    "bos_id",
)  # fmt: skip


@dataclass(frozen=True)
class TokenSet:
    paths: Sequence[Path]
    schema: Schema
    metadata: Metadata
    rows: Callable[[], Iterable[Row]]
    count: int | None
    """The number of rows, if it is known before they are read."""


def stored_sets(text: TextOptions, request: Request) -> list[TokenSet]:
    """The sets that the input consists of. An input that has other files is text."""
    paths = path_list(text.paths)
    if text.format or not paths or not all(_is_set(Path(path)) for path in paths):
        return []
    found = {
        own.path.resolve(): own for path in paths for own in not_excluded(find_sets(path), path, request)
    }
    if not found:
        raise UsageError("--exclude leaves nothing of the input.")
    return list(map(_stored, found.values()))


def exported_sets(reader: Reader) -> list[TokenSet]:
    """The files, if each is a set of tokens that was exported with its header."""
    sets = []
    for path, opened in reader.each_file() if SavedSchema.of(reader.first) else ():
        saved = SavedSchema.of(opened)
        if not saved or not contract_of(metadata := Metadata.from_json(saved.metadata)):
            return []
        sets.append(
            TokenSet([path], saved.schema, metadata, partial(_of_table, reader.of_files([path])), None)
        )
    return sets if all(IDS in TokenRows(own.schema, own.metadata).fields for own in sets) else []


class TokenSetPlanner:
    """The documents keep their ids and loss masks. Only the special tokens that a layout adds are exchanged."""

    def __init__(self, text: TextOptions, request: Request, sets: Sequence[TokenSet]) -> None:
        self._text, self._request = text, request
        self._sets = {own.paths[0]: _explained(own, text) for own in sets}
        self._first = first = next(iter(self._sets.values()))
        if given := [name for name in _FOR_TEXT_ONLY if getattr(text, name) is not None]:
            option = given[0].replace("_", "-")
            raise UsageError(f"{first.paths[0]} holds tokens already, so --{option} cannot act on it.")
        if request.split_by:
            raise UsageError(f"A set of tokens has no column {request.split_by}. Split its first input.")
        meanings = {str(path): own.metadata.meanings() for path, own in self._sets.items()}
        if different := differences(meanings).get(TOKENIZERS):
            raise DataError(f"{different} Convert their sources again with the same one.")
        own = _contract(first)
        trainer = text.trainer or (None if request.schema else own.name)
        seq_len = text.seq_len
        if seq_len is None and (request.schema is None or request.schema.builtin):
            seq_len = _seq_len(first)
        self._layout = TokenLayout.choose(request, trainer, seq_len, own.records == CONVERSATIONS)
        for other in self._sets.values():
            self._check_kind(other)
        self._tokenizer = self._opened_tokenizer()

    def plan(self) -> Plan:
        first, contract, request = self._first, self._layout.contract, self._request
        is_framed = contract.records == DOCUMENTS and not contract.end_token
        frame = self._frame(first) if is_framed else Frame()
        assembly = Assembly(self._text, request, self._layout, self._tokenizer, frame, None)
        paths = list(self._sets)
        parts = {WHOLE: paths}
        if not request.merges_parts:
            parts = files_by_part(paths, request.exclusion, are_asked=request.wants_parts)
        counts, old = [own.count for own in self._sets.values()], first.metadata.settings
        end_id = self._tokenizer.ids.get("eos")
        is_large = None in counts or self._tokens > _TASK_TOKENS
        templates = Settings(
            chat_template_sha256=old.chat_template_sha256,
            tool_use_template_sha256=old.tool_use_template_sha256,
            date=old.date,
        )
        plan = assembly.plan(
            {
                name: assembly.tasks(FinalTokens(), (task for path in some for task in self._tasks(path)))
                for name, some in parts.items()
            },
            [*(path for own in self._sets.values() for path in own.paths), *self._tokenizer.paths],
            None if None in counts else sum(filter(None, counts)),
            Metadata(tokenizer=replace(first.metadata.tokenizer, eos_id=end_id), settings=templates),
            end_id=end_id if contract.end_token else None,
            is_sample=request.is_dry and is_large,
        )
        return replace(plan, unit=" rows", is_sample=not is_large)

    @property
    def _tokens(self) -> int:
        return sum((own.count or 0) * max(f.size for f in own.schema.fields) for own in self._sets.values())

    def _check_kind(self, own: TokenSet) -> None:
        have, want = _contract(own).records, self._layout.contract
        if have == CONVERSATIONS and want.records == DOCUMENTS:
            if LABELS not in names_in(self._text.drop):
                raise UsageError(
                    f"{own.paths[0]} holds conversations with loss masks, which {want.name} has no place for.",
                    Advice("To learn the prompts too", drop=[LABELS]),
                )
        elif have != want.records or have not in (DOCUMENTS, CONVERSATIONS):
            raise UsageError(f"{own.paths[0]} holds {have}, from which no rows of {want.name} can be made.")

    def _opened_tokenizer(self) -> Tokenizer:
        """The header has all that is needed, unless each row is to be framed anew."""
        text, recorded = self._text, self._first.metadata.tokenizer
        tokenizer = Tokenizer.open(text.tokenizer or (BYTES if recorded.format == BYTES else None))
        if text.tokenizer and recorded.name and tokenizer.digest != recorded.sha256:
            raise UsageError(
                f"{self._first.paths[0]} was made with the tokenizer {recorded.name}, and its ids cannot be changed.",
                Advice("To keep them", tokenizer=None),
            )
        tokenizer = tokenizer.with_ids({"eos": recorded.eos_id, "pad": recorded.pad_id})
        tokenizer = tokenizer.with_ids({"eos": text.eos_id, "pad": text.pad_id})
        if recorded.eos_id not in (None, tokenizer.ids.get("eos")):
            raise UsageError(
                f"The end token of {self._first.paths[0]} is {recorded.eos_id}. Leave out --eos-id."
            )
        return tokenizer

    def _frame(self, own: TokenSet) -> Frame:
        """What the tokenizer adds to a text. Without it, rows of padded text keep the frames that they have."""
        if self._tokenizer.name:
            return self._tokenizer.frame() if self._text.special_tokens else Frame()
        is_kept = _contract(own).name == self._layout.contract.name and self._layout.width >= _width(own)
        if own.metadata.tokenizer.name and not is_kept:
            raise UsageError(
                f"Only the tokenizer knows which special tokens stand round a row of text. Give --tokenizer the one "
                f"that made {own.paths[0]}, {own.metadata.tokenizer.name}."
            )
        return Frame()

    def _marks(self, own: TokenSet, contract: Contract) -> Frame:
        """What stands round each document in a layout."""
        if contract.records != DOCUMENTS:
            return Frame()
        if not contract.end_token:
            return self._frame(own)
        end = (self._tokenizer.required_id("eos", "set documents apart"),)
        if contract.end_token == "before":
            return Frame(end)
        return Frame(self._tokenizer.frame().before if self._tokenizer.name else (), (), end)

    def _tasks(self, path: Path) -> Iterator[Task]:
        own, contract = self._sets[path], self._layout.contract
        old = new = Frame()
        if _contract(own).end_token != contract.end_token or not contract.end_token:
            old = self._marks(own, _contract(own))
            new = self._marks(own, contract) if contract.end_token else Frame()
        reader, held = DocumentReader(own.schema, own.metadata), list[Document]()
        tokens = first = reported = 0
        for document in reader.documents(own.rows()):
            if not (document.is_whole or reader.joins_rows):
                raise _in_pieces(path, reader)
            held.append(_reframed(document, old, new))
            if (tokens := tokens + len(document.ids)) >= _TASK_TOKENS:
                yield self._task(path, first, held, reader.rows_read - reported)
                held, tokens, first, reported = [], 0, first + len(held), reader.rows_read
        if held:
            yield self._task(path, first, held, reader.rows_read - reported)

    def _task(self, path: Path, first: int, documents: Sequence[Document], rows: int) -> Task:
        ids = Ragged.from_arrays([document.ids for document in documents], np.int32)
        columns = {IDS: ids}
        if self._layout.contract.records == CONVERSATIONS:
            is_learned = np.concatenate([document.is_learned for document in documents])
            columns[LABELS] = Ragged(np.where(is_learned, ids.values, np.int32(IGNORED)), ids.offsets)
        return Task(partial(_chunks, path, first, columns), rows)


def _is_set(path: Path) -> bool:
    try:
        if path.is_dir():
            files = (
                file for file in Walker().files(path) if not (is_litter(file.name) or is_paperwork(file.name))
            )
            are_all_of_sets = all(file.suffix == INDEX_SUFFIX or index_path(file).is_file() for file in files)
            return are_all_of_sets and bool(find_sets(path))
        if os.path.lexists(path):
            return path.is_file() and index_path(path).is_file() and read_shard_file(path) is not None
        return "mindrecord" in path.name and bool(find_sets(path))
    except (MrtoolError, OSError):
        return False


def _stored(found: ShardSet) -> TokenSet:
    headers = found.checked_headers()

    def rows() -> Iterator[Row]:
        for file in map(DataFile, found.paths, headers):
            yield from (row for batch in read_groups(file, file.header.row_groups) for row in batch.rows())

    metadata = Metadata.from_json(headers[0].metadata)
    return TokenSet(found.paths, headers[0].schema, metadata, rows, sum(header.rows for header in headers))


def _of_table(reader: Reader) -> Iterator[Row]:
    for item in (item for task in reader.tasks() for item in task.read()):
        if isinstance(item, Chunk):
            yield from ({name: np.array(value) for name, value in row.items()} for row in item.rows())


def _explained(own: TokenSet, text: TextOptions) -> TokenSet:
    """A set whose header does not say how it was made is judged by its fields, and the user names its special ids."""
    fields = TokenRows(own.schema, own.metadata).fields
    if IDS not in fields:
        raise DataError(
            f"{own.paths[0]} has no token ids, only {listed(own.schema.names)}. For its text, export it as JSONL."
        )
    if contract_of(own.metadata):
        return own
    layout = "sft" if LABELS in fields else "text" if MASK in fields else "pretrain"
    tokenizer = Tokenizer.open(text.tokenizer).with_ids({"eos": text.eos_id, "pad": text.pad_id})
    if layout == "sft":
        tokenizer.required_id("pad", "find the padding")
    elif layout == "pretrain":
        tokenizer.required_id("eos", "find the documents")
    identity = replace(tokenizer.identity, pad_id=tokenizer.ids.get("pad"))
    # FileWriter deals rows out across its shards, so only a lone one is in order.
    settings = Settings(source="text" if len(own.paths) == 1 else None, layout=layout)
    return replace(own, metadata=Metadata(tokenizer=identity, settings=settings))


def _contract(own: TokenSet) -> Contract:
    contract = contract_of(own.metadata)
    assert contract
    return contract


def _width(own: TokenSet) -> int:
    return own.schema[TokenRows(own.schema, own.metadata).fields[IDS]].size


def _seq_len(own: TokenSet) -> int | None:
    """The length that a set was made for. The rows of some layouts have one token more."""
    extra = load_template(_contract(own).name).resolve(seq_len=1).fields[0].size - 1
    return _width(own) - extra if _width(own) > 1 else None


def _in_pieces(path: Path, reader: DocumentReader) -> DataError:
    reason = (
        "a full row does not tell whether its document goes on in the next"
        if reader.is_in_order
        else "its rows are not known to be all there, in their first order"
    )
    return DataError(
        f"The documents of {path} cannot be put together, since {reason}. Convert its input again."
    )


def _reframed(document: Document, old: Frame, new: Frame) -> Document:
    """A document whose end is lost gets no end token, which would teach the model to stop in mid-sentence."""
    if not (len(old) or len(new)):
        return document
    ids: Array = document.ids
    if old.before and tuple(ids[: len(old.before)]) == old.before:
        ids = ids[len(old.before) :]
    if old.after and tuple(ids[-len(old.after) :]) == old.after:
        ids = ids[: -len(old.after)]
    parts = new.before, ids, new.after if document.has_end else ()
    return replace(document, ids=np.concatenate([np.asarray(part, np.int32) for part in parts]))


def _chunks(path: Path, first: int, columns: dict[str, Ragged]) -> list[Item]:
    return [Chunk(columns, lambda row: f"{path}, document {first + row:,}")]
