"""The JSON header at the start of a data file, with the `mrtool` key that we add to it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import IO, Any

from mrtool._util.display import brief
from mrtool.errors import FormatError, SchemaError
from mrtool.format import checksums
from mrtool.format.geometry import MAX_HEADER_SIZE, MAX_PAGE_SIZE, MAX_SHARDS, Geometry
from mrtool.format.pages import Page, RowGroup, member, row_groups
from mrtool.format.records import LENGTH_BYTES
from mrtool.model.schema import Schema

VERSION = "3.0"
READABLE_VERSIONS = ("2.0", VERSION)
STAMP_KEY = "mrtool"
STAMP_VERSION = 1
_PARSED_KEYS = {
    "version", "header_size", "page_size", "schema", "index_fields", "page", "shard_addresses", "shard_id",
    STAMP_KEY,
}  # fmt: skip


@dataclass(frozen=True)
class Stamp:
    """What mrtool adds to a header. MindSpore ignores it, and drops it when it appends."""

    set_id: str
    """The same in all shards of one set. It is a digest of their data, so it survives a rename."""
    page_digests: tuple[str, ...]
    """For each page, the joined digests of its blocks."""
    metadata: Mapping[str, Any]
    """Class names (`classes`), the settings that made the set (`settings`) and the like."""
    header_digest: str = ""
    version: int = STAMP_VERSION

    @classmethod
    def blank(cls, metadata: Mapping[str, Any]) -> Stamp:
        """A stamp whose digests are not known yet, but already take their room."""
        return cls(checksums.NO_DIGEST, (), metadata, checksums.NO_DIGEST)

    @property
    def data_digest(self) -> str:
        """One digest of all the data of this shard."""
        return checksums.digest_json(self.page_digests)

    @classmethod
    def from_json(cls, entry: object) -> Stamp:
        version = member(entry, "version", int)
        if version > STAMP_VERSION:
            raise FormatError(f"it was written by a newer mrtool (header version {version}); upgrade mrtool")
        digests = member(entry, "page_digests", list)
        if not all(isinstance(item, str) for item in digests):
            raise FormatError(f"its header has {brief(digests)} as page_digests")
        metadata = member(entry, "metadata", dict)
        return cls(
            member(entry, "set_id", str),
            tuple(digests),
            metadata,
            member(entry, "header_digest", str),
            version,
        )


@dataclass(frozen=True)
class Header:
    """One shard's header. Keys that we don't use are kept in `other`, so that rewriting loses none."""

    geometry: Geometry
    schema_entry: Mapping[str, Any]
    index_fields: tuple[str, ...]
    pages: tuple[Page, ...]
    shard_addresses: tuple[str, ...]
    shard_id: int
    version: str = VERSION
    stamp: Stamp | None = None
    other: Mapping[str, Any] = field(default_factory=lambda: {"statistics": None})

    @cached_property
    def schema(self) -> Schema:
        """Parsed on demand, so that a set with an unsupported schema can still be listed and moved."""
        entry = self.schema_entry
        try:
            schema = Schema.from_json(member(entry, "schema", dict), str(entry.get("desc") or ""))
            schema = replace(schema, index_fields=self.index_fields)
        except SchemaError as error:
            raise FormatError(f"MindSpore cannot open its schema. {error}", "unsupported-schema") from None
        if member(entry, "blob_fields", list, default=[]) != [blob.name for blob in schema.blob_fields]:
            raise FormatError("its blob_fields do not match its schema", "unsupported-schema")
        return schema

    @cached_property
    def row_groups(self) -> tuple[RowGroup, ...]:
        return row_groups(self.pages, self.geometry.page_size)

    @property
    def rows(self) -> int:
        return self.row_groups[-1].end_row if self.row_groups else 0

    @property
    def packed(self) -> bool:
        """Whether integer arrays are packed."""
        return self.version != "2.0"

    @property
    def data_end(self) -> int:
        """The length of a whole file: where the used part of its last page ends."""
        ends = (
            self.geometry.page_offset(page.page_id) + page.page_size for page in self.pages if page.page_size
        )
        return max(ends, default=0)

    @property
    def shard_names(self) -> tuple[str, ...]:
        """The listed shards without any folder, which old releases stored on Windows."""
        return _base_names(self.shard_addresses)

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.stamp.metadata if self.stamp else {}

    @property
    def layout_key(self) -> str:
        """Equal for the shards of one set."""
        return checksums.digest_json([self.loading_key, self.schema_entry.get("desc")])

    @property
    def loading_key(self) -> str:
        """Equal for shards that MindSpore can read in one list, whose descriptions it does not compare."""
        entry = {**self.schema_entry, "desc": ""}
        return checksums.digest_json([vars(self.geometry), self.version, entry, self.index_fields])

    @cached_property
    def is_intact(self) -> bool:
        """False if the header has a checksum and does not match it."""
        return self.stamp is None or self.stamp.header_digest == self._digest()

    def sealed(self) -> Header:
        """This header with its own checksum renewed. The checksum leaves out shard names."""
        return replace(self, stamp=self.stamp and replace(self.stamp, header_digest=self._digest()))

    def with_set_id(self, set_id: str) -> Header:
        """This header, sealed, as one of the set with that id. One without a stamp stays as it is."""
        return replace(self, stamp=self.stamp and replace(self.stamp, set_id=set_id)).sealed()

    def _digest(self) -> str:
        document = self.to_json()
        document["shard_addresses"] = len(self.shard_addresses)
        if self.stamp:
            document[STAMP_KEY]["header_digest"] = ""
        return checksums.digest_json(document)

    def to_json(self) -> dict[str, Any]:
        document = {
            "version": self.version,
            **vars(self.geometry),
            "schema": [self.schema_entry],
            "index_fields": [{"index_field": name, "schema_id": 0} for name in self.index_fields] or None,
            "shard_addresses": self.shard_addresses,
            "shard_id": self.shard_id,
            "page": [page.to_json(self.shard_id) for page in self.pages] or None,
            **self.other,
        }
        return {**document, STAMP_KEY: dict(vars(self.stamp))} if self.stamp else document

    def to_bytes(self) -> bytes:
        """The length and the JSON. The caller checks that they fit in `geometry.header_size`."""
        text = json.dumps(self.to_json(), ensure_ascii=False, separators=(",", ":")).encode()
        return len(text).to_bytes(LENGTH_BYTES, "little") + text


def schema_entry(schema: Schema) -> dict[str, Any]:
    """A schema as the header holds it."""
    blob_fields = [blob.name for blob in schema.blob_fields]
    return {"blob_fields": blob_fields, "desc": schema.description, "schema": schema.to_json()}


def header_length(start: bytes) -> int | None:
    """The length of the JSON, if a file that starts with these bytes (nine or more) may be MindRecord."""
    length = int.from_bytes(start[:LENGTH_BYTES], "little")
    return length if start[LENGTH_BYTES:][:1] == b"{" and 2 <= length <= MAX_HEADER_SIZE else None


def read_header(file: IO[bytes]) -> Header:
    """Read the header from the start of a data file."""
    start = file.read(LENGTH_BYTES + 1)
    length = header_length(start)
    if length is None:
        if len(start) <= LENGTH_BYTES:
            raise FormatError("it is too short to hold a header", "truncated")
        raise FormatError("it does not start with a MindRecord header")
    text = start[LENGTH_BYTES:] + file.read(length - 1)
    if len(text) < length:
        raise FormatError("it ends inside its header", "truncated")
    return parse_header(text)


def parse_header(text: bytes) -> Header:
    """A header from its JSON, with its sizes and its page list checked."""
    try:
        document = json.loads(text.decode())
        # Escapes can spell a lone surrogate, which could be neither printed nor written back.
        if b"\\u" in text:
            json.dumps(document, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its header is not valid JSON ({error})") from None
    header = _from_json(document)
    geometry = header.geometry
    if header.version not in READABLE_VERSIONS:
        raise FormatError(f"it has the format version {brief(header.version)}, not 2.0 or 3.0")
    if not LENGTH_BYTES + len(text) <= geometry.header_size <= MAX_HEADER_SIZE:
        raise FormatError(f"its header has {geometry.header_size} as header_size")
    if not 0 < geometry.page_size <= MAX_PAGE_SIZE:
        raise FormatError(f"its header has {geometry.page_size} as page_size")
    if not header.shard_id < len(header.shard_addresses) <= MAX_SHARDS:
        raise FormatError(f"its header calls it shard {header.shard_id} of {len(header.shard_addresses)}")
    if any(page.get("shard_id") != header.shard_id for page in document.get("page") or ()):
        raise FormatError("its page list belongs to another shard")
    if header.stamp and len(header.stamp.page_digests) != len(header.pages):
        raise FormatError("its checksums do not match its page list", "checksum-mismatch")
    _ = header.row_groups
    return header


@lru_cache(maxsize=4)
def _shared(addresses: tuple[str, ...]) -> tuple[str, ...]:
    """Each of up to a thousand shards lists all of them, and one copy of that list does for all."""
    return addresses


@lru_cache(maxsize=4)
def _base_names(addresses: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(address.replace("\\", "/").rpartition("/")[2] for address in addresses)


def _from_json(document: Any) -> Header:
    schemas = member(document, "schema", list)
    addresses = member(document, "shard_addresses", list)
    if len(schemas) != 1 or not isinstance(schemas[0], dict):
        raise FormatError("its header does not hold exactly one schema", "unsupported-schema")
    if set(map(type, addresses)) - {str}:
        raise FormatError(f"its header has {brief(addresses)} as shard_addresses")
    index_fields = member(document, "index_fields", list, default=[])
    return Header(
        geometry=Geometry(member(document, "header_size", int), member(document, "page_size", int)),
        schema_entry=schemas[0],
        index_fields=tuple(member(entry, "index_field", str) for entry in index_fields),
        pages=tuple(Page.from_json(entry) for entry in member(document, "page", list, default=[])),
        shard_addresses=_shared(tuple(addresses)),
        shard_id=member(document, "shard_id", int),
        version=member(document, "version", str),
        stamp=Stamp.from_json(document[STAMP_KEY]) if STAMP_KEY in document else None,
        other={key: value for key, value in document.items() if key not in _PARSED_KEYS},
    )
