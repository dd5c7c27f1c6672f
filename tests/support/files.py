"""Making small sets, and looking at what is in a folder."""

import numpy as np

import mrtool

SCHEMA = {"ids": {"type": "int32", "shape": [4]}, "label": {"type": "int32"}}


def sample_rows(count, first=0):
    return [{"ids": [50256, number, -100, 7], "label": number % 3} for number in range(first, first + count)]


def write_set(path, rows=None, schema=SCHEMA, **options):
    with mrtool.Writer(path, schema, **options) as writer:
        for row in sample_rows(12) if rows is None else rows:
            writer.write(row)
    return writer.close()


def snapshot(folder):
    """The content of every file below a folder, hidden ones too, by relative name."""
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()
    }


def write_idx(path, array):
    code = {"uint8": 0x08, "int16": 0x0B, "int32": 0x0C, "float32": 0x0D}[array.dtype.name]
    sizes = np.array(array.shape, ">u4").tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        bytes([0, 0, code, array.ndim]) + sizes + array.astype(array.dtype.newbyteorder(">")).tobytes()
    )
    return path
