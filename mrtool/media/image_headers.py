"""What the structure of a JPEG or PNG file tells, read much faster than Pillow opens it."""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from mrtool.errors import Advice

JPEG_MARK = b"\xff\xd8\xff"
JPEG_END = b"\xff\xd9"
PNG_MARK = b"\x89PNG\r\n\x1a\n"
UPRIGHT = 1

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_DECODABLE_FRAMES = (*_SEQUENTIAL_FRAMES, 0xC2, 0xC9, 0xCA)
_MARKERS_WITHOUT_LENGTH = frozenset((0x00, 0x01, *range(0xD0, 0xDA)))
_SCAN_MARKER = 0xDA
_EXIF_MARKER = 0xE1
_ORIENTATION_TAG = 0x0112
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_STARTS = {
    "jpg": re.compile(rb"\xff\xd8\xff"),
    "png": re.compile(rb"\x89PNG"),
    "bmp": re.compile(rb"BM"),
    "gif": re.compile(rb"GIF8"),
    "tiff": re.compile(rb"II\*\0|MM\0\*"),
    "webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "avif": re.compile(rb".{4}ftypavi[fs]", re.DOTALL),
    "ppm": re.compile(rb"P[1-6]\s"),
}


class BadImageError(Exception):
    """An image cannot be used. The message is a clause with no full stop."""


class NotAnImageError(BadImageError):
    """A file has the mark of no image format."""


class UnclearImageError(BadImageError):
    """An image can be taken in several ways, of which the user must choose one."""

    def __init__(self, clause: str, *ways: Advice) -> None:
        super().__init__(clause)
        self.ways = ways


class ImageHeader(NamedTuple):
    """What is known of an image without decoding it."""

    format: str
    """The name is the one that Pillow uses."""
    width: int
    height: int
    orientation: int = UPRIGHT
    """The EXIF rotation that viewers apply and MindSpore does not."""
    obstacle: str | None = None
    """What kind of file this is, if it is sound but MindSpore cannot decode it."""
    scan_start: int = 0
    """Where the pixels of a JPEG begin."""
    is_one_scan: bool = False
    """Whether a JPEG has all its pixels in one scan, as a progressive one has not."""

    is_deep: bool = False
    """Whether it is grey with 16 bits a pixel, of which MindSpore keeps the high 8."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.is_sideways else self.size

    @property
    def is_sideways(self) -> bool:
        """Whether turning it upright swaps its width and height."""
        return self.orientation > 4


def jpeg_header(data: bytes) -> ImageHeader:
    frame, orientation, at = None, UPRIGHT, 2
    try:
        while True:
            # Decoders pass over stray bytes and padding between segments.
            if data[at] != 0xFF or (marker := data[at + 1]) == 0xFF or marker in _MARKERS_WITHOUT_LENGTH:
                at = data.index(b"\xff", at + 1)
                continue
            end = at + 2 + (data[at + 2] << 8 | data[at + 3])
            if marker == _SCAN_MARKER:
                scanned = data[at + 4]
                break
            if marker in _FRAME_MARKERS:
                frame = (marker, *struct.unpack_from(">BHHB", data, at + 4))
            elif marker == _EXIF_MARKER and data.startswith(b"Exif\0\0", at + 4):
                orientation = exif_orientation(data[at + 10 : end])
            at = end
    except (IndexError, ValueError, struct.error):
        raise BadImageError("the JPEG is cut short before its pixels") from None
    if frame is None:
        raise BadImageError("the JPEG is damaged: it does not state its size")
    kind, bits, height, width, components = frame
    if kind not in _DECODABLE_FRAMES or bits != 8:
        raise BadImageError("it is a lossless or 12-bit JPEG, which MindSpore cannot decode")
    is_one_scan = kind in _SEQUENTIAL_FRAMES and scanned == components
    return ImageHeader("JPEG", width, height, orientation, None, end, is_one_scan)


def png_header(data: bytes) -> ImageHeader:
    exif = [data[start + 8 : end - 4] for kind, start, end in _png_chunks(data) if kind == b"eXIf"]
    if data[12:16] != b"IHDR":
        raise BadImageError("the PNG is damaged: it does not state its size")
    width, height = struct.unpack_from(">II", data, 16)
    orientation = exif_orientation(exif[0]) if exif else UPRIGHT
    return ImageHeader("PNG", width, height, orientation, is_deep=data[24:26] == b"\x10\x00")


def bare_png(data: bytes) -> bytes:
    """The chunks that decide the pixels, with their checksums verified.

    MindSpore insists on these checksums and forgives faults in other chunks. Pillow does the opposite.
    """
    view = memoryview(data)
    chunks = [view[start:end] for kind, start, end in _png_chunks(data) if kind in _PNG_PIXEL_CHUNKS]
    if any(zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big") for chunk in chunks):
        raise BadImageError("the PNG is damaged: a checksum is wrong")
    return b"".join([PNG_MARK, *chunks])


def without_rotation(data: bytes) -> bytes:
    """A JPEG or PNG with the same stored pixels, which no decoder turns."""
    if data.startswith(PNG_MARK):
        return bare_png(data)
    if data.startswith(JPEG_MARK):
        header = jpeg_header(data)
        # Decoders pass over a segment that is not marked as EXIF.
        start = re.sub(rb"(?s)(\xff\xe1..)Exif\0\0", rb"\1None\0\0", data[: header.scan_start])
        return start + data[header.scan_start :]
    raise BadImageError("its EXIF rotation cannot be removed; save it as JPEG or PNG")


def exif_orientation(exif: bytes) -> int:
    """The orientation, from 1 to 8. Damaged EXIF counts as upright, as it does for viewers."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (table,) = struct.unpack_from(f"{order}I", exif, 4)
        (entries,) = struct.unpack_from(f"{order}H", exif, table)
        for entry in range(entries):
            tag, kind, _, short = struct.unpack_from(f"{order}HHIH", exif, table + 2 + 12 * entry)
            if tag == _ORIENTATION_TAG:
                return int(short) if kind in (3, 4) and 1 <= short <= 8 else UPRIGHT
    except struct.error:
        pass
    return UPRIGHT


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The type, start and end of each chunk."""
    start, kind = len(PNG_MARK), b""
    while kind != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4], "big")
        if end > len(data):
            raise BadImageError("the PNG is cut short")
        kind = data[start + 4 : start + 8]
        if not kind.isalpha():
            raise BadImageError("the PNG is damaged or cut short")
        yield kind, start, end
        start = end


def image_suffix(data: bytes) -> str | None:
    return next((suffix for suffix, mark in _STARTS.items() if mark.match(data)), None)
