"""Whether MindSpore's `vision.Decode` will give the right pixels of an image."""

from __future__ import annotations

from mrtool.media.image_headers import (
    JPEG_END,
    JPEG_MARK,
    PNG_MARK,
    BadImageError,
    ImageHeader,
    bare_png,
    jpeg_header,
    png_header,
)

MAX_PIXELS = 128_000_000
"""No larger image is decoded unasked, since a small file can claim more pixels than memory holds."""
_LONGEST_SIDE = 1_000_000
# More than the decoder reads ahead, and less than it needs for the blocks of a missing row.
_READ_AHEAD = bytes(16)
_OTHER_READ_AHEAD = b"\xaa" * 16


def decode_problem(data: bytes) -> str | None:
    """A clause that says why `vision.Decode` would fail on these bytes or give wrong pixels, if it would.

    An image of more than `MAX_PIXELS` is judged by its header alone.
    """
    try:
        header = read_header(data)
        if header.obstacle:
            return f"MindSpore cannot decode its format, {header.obstacle}"
        if header.width * header.height <= MAX_PIXELS:
            check_pixels(data, header)
    except BadImageError as error:
        return str(error)
    return None


def read_header(data: bytes) -> ImageHeader:
    """Tell the format by content, and raise for what shows without decoding."""
    if data.startswith(JPEG_MARK):
        header = jpeg_header(data)
        # MindSpore waits for ever for the end marker of a progressive JPEG.
        if not header.is_one_scan and may_be_cut(data, header):
            raise BadImageError("the JPEG is cut short")
    elif data.startswith(PNG_MARK):
        header = png_header(data)
    else:
        from mrtool.media.image_decoder import other_header

        header = other_header(data)
    if not (0 < header.width <= _LONGEST_SIDE and 0 < header.height <= _LONGEST_SIDE):
        raise BadImageError(f"it claims {header.width:,} x {header.height:,} pixels, which MindSpore refuses")
    return header


def may_be_cut(data: bytes, header: ImageHeader) -> bool:
    """Whether this is a JPEG without an end marker. Some are whole, which only decoding shows."""
    # Other data may follow the marker, and a thumbnail in the header has one of its own.
    return header.format == "JPEG" and data.rfind(JPEG_END, header.scan_start) < 0


def check_pixels(data: bytes, header: ImageHeader) -> None:
    """Decode the image, as cheaply as still reads every byte."""
    from mrtool.media.image_decoder import decodes_as_jpeg, opened

    if may_be_cut(data, header):
        # It is whole if its pixels do not depend on what follows it.
        body = data.removesuffix(JPEG_END[:1])
        with opened(body + _READ_AHEAD) as one, opened(body + _OTHER_READ_AHEAD) as other:
            if one.tobytes() != other.tobytes():
                raise BadImageError("the JPEG is cut short")
        return
    strict = for_strict_decoding(data, header)
    if header.format == "JPEG" and decodes_as_jpeg(strict, header):
        return
    with opened(strict) as image:
        image.draft("L", (1, 1))
        image.load()


def for_strict_decoding(data: bytes, header: ImageHeader) -> bytes:
    """The same image, in a form of which Pillow notices the faults that MindSpore would meet."""
    if header.format == "PNG":
        return bare_png(data)
    if not header.is_one_scan:
        return data
    # At an end marker that comes too early the decoder paints the rest grey. Without one, it complains.
    end = data.rfind(JPEG_END, header.scan_start)
    return (data.removesuffix(JPEG_END[:1]) if end < 0 else data[:end]) + _READ_AHEAD
