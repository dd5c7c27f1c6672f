"""Every source, schema and way of writing still gives the sets that digests.json records.

After a change that is meant to alter them, renew that file with `python -m tests.test_digests`.
"""

import base64
import hashlib
import io
import json
import sqlite3
import struct
import tempfile
import zlib
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, write_idx, write_set
from tests.support.images import coco_document, pack, write_cifar, write_files, write_voc
from tests.support.needs import need_module
from tests.support.tables import jsonl, tfrecord

RECORD = Path(__file__).with_name("digests.json")

# The images are spelled out, because an encoder's bytes change with its version. This one is 64 by 48.
JPEG = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABALDA4MChAODQ4SERATGCgaGBYWGDEjJR0oOjM9PDkzODdASFxOQERXRTc4UG1RV19i"
    "Z2hnPk1xeXBkeFxlZ2P/2wBDARESEhgVGC8aGi9jQjhCY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2Nj"
    "Y2NjY2NjY2P/wAARCAAwAEADASIAAhEBAxEB/8QAFQABAQAAAAAAAAAAAAAAAAAAAAX/xAAUEAEAAAAAAAAAAAAAAAAAAAAA/8QA"
    "FgEBAQEAAAAAAAAAAAAAAAAAAAEG/8QAFBEBAAAAAAAAAAAAAAAAAAAAAP/aAAwDAQACEQMRAD8AnAI0gAAAAAAAAAAAAAAAAAAA"
    "AAD/2Q=="
)


def png(seed, channels=3):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    lines = b"".join(
        b"\0" + bytes((seed * 31 + y * 7 + x) % 256 for x in range(64 * channels)) for y in range(48)
    )
    stored = b"\x78\x01\x01" + struct.pack("<HH", len(lines), len(lines) ^ 0xFFFF) + lines
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 48, 8, channels - 1, 0, 0, 0))
        + chunk(b"IDAT", stored + struct.pack(">I", zlib.adler32(lines)))
        + chunk(b"IEND", b"")
    )


# Each of these writes an input into a folder, and returns its source.
def mnist(folder):
    for part, count in (("train", 12), ("t10k", 5)):
        pixels = np.arange(count * 28 * 28).reshape(count, 28, 28) * 7 % 251
        write_idx(folder / f"{part}-images-idx3-ubyte", pixels.astype(np.uint8))
        write_idx(folder / f"{part}-labels-idx1-ubyte", np.arange(count, dtype=np.uint8) % 3)
    return mrtool.Mnist(folder)


def cifar(folder, **options):
    write_cifar(folder, **options)
    return mrtool.Cifar(folder)


def images(folder, form="folder", jpegs=True):
    files = {f"{('cat', 'Dog', '鸟')[n % 3]}/{n}.png": png(n) for n in range(12)}
    if jpegs:
        files["cat/photo.jpg"] = JPEG
    if form == "flat":
        files = {name.partition("/")[2]: data for name, data in files.items()}
    top = write_files(folder / "pets", files)
    if form == "list":
        write_files(top, {"list.txt": "".join(f"{name} {n % 2}\n" for n, name in enumerate(files))})
        return mrtool.Images(top / "list.txt")
    return mrtool.Images(pack(top, folder / f"pets.{form}") if form in ("zip", "tar") else top)


def coco(folder):
    write_files(
        folder, {"val.json": json.dumps(coco_document()), **{f"val/{n}.jpg": JPEG for n in (3, 5, 7)}}
    )
    return mrtool.Coco(folder / "val.json", images=folder / "val")


def instances(folder):
    need_module("pycocotools")
    source, document = coco(folder), coco_document()
    for annotation in document["annotations"]:
        annotation["segmentation"] = [[2, 3, 10, 3, 10, 20]]
    write_files(folder, {"val.json": json.dumps(document)})
    return source


def voc(folder):
    for path in write_voc(folder).glob("JPEGImages/*"):
        path.write_bytes(JPEG)
    return mrtool.Voc(folder)


def masks(folder):
    files = {"images/a.jpg": JPEG, "images/b.png": png(0), "masks/a.png": png(0, 1), "masks/b.png": png(1, 1)}
    return mrtool.Masks(write_files(folder, files))


def table(folder, form="csv"):
    rows = [{"label": n % 3, "id": 2**40 + n, "score": n / 7, "name": f"猫 {n}"} for n in range(30)]
    nested = [{**row, "ids": list(range(n % 4 + 1)), "pair": [n / 2, -1.5]} for n, row in enumerate(rows)]
    path = folder / f"a.{form}"
    if form in ("csv", "tsv"):
        lines = [rows[0], *(map(str, row.values()) for row in rows)]
        write_files(folder, {path.name: "".join(",\t"[form == "tsv"].join(line) + "\n" for line in lines)})
    elif form in ("json", "jsonl"):
        write_files(folder, {path.name: json.dumps(nested) if form == "json" else jsonl(*nested)})
    elif form == "npy":
        np.save(path, np.arange(60, dtype=np.int16).reshape(10, 2, 3))
    elif form == "npz":
        np.savez(
            path, x=np.arange(20, dtype=np.float32).reshape(10, 2) / 4, label=np.arange(10, dtype=np.int64)
        )
    else:
        arrow = need_module("pyarrow")
        columns = arrow.table({name: [row[name] for row in nested] for name in nested[0]})
        if form == "parquet":
            need_module("pyarrow.parquet").write_table(columns, path)
        else:
            with arrow.ipc.new_file(str(path), columns.schema) as file:
                file.write_table(columns)
    return mrtool.Table(path)


def tf_record(folder):
    records = ({"label": [n], "ids": [n, 2**40], "x": [n / 4], "data": [b"\xff" * (n + 1)]} for n in range(9))
    return mrtool.TFRecord(write_files(folder, {"a.tfrecord": tfrecord(*records)}) / "a.tfrecord")


def mindrecord(folder, case="healthy-2-10"):
    return mrtool.MindRecord(copy_case(case, folder).path)


def text(folder, **options):
    records = ({"text": f"Line {n}, 第{n}行" + "!" * n, "label": "ab"[n % 2]} for n in range(20))
    write_files(folder, {"a.jsonl": jsonl(*records)})
    return mrtool.Text(folder / "a.jsonl", tokenizer="bytes", seq_len=48, **options)


def chats(folder):
    need_module("jinja2")
    template = (
        "{% for m in messages %}{{ m.role + ':' + m.content + eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    records = ({"instruction": f"Double {n}.", "output": str(2 * n)} for n in range(8))
    write_files(folder, {"a.jsonl": jsonl(*records), "a.jinja": template})
    return mrtool.Text(folder / "a.jsonl", tokenizer="bytes", seq_len=48, chat_template=folder / "a.jinja")


# Each of these returns a case: a function of an input folder and an output path.
def converted(make, **options):
    return lambda folder, output: mrtool.convert(make(folder), output, **{"workers": 1, **options})


def repaired(case, **options):
    return lambda folder, output: mrtool.repair(copy_case(case, folder).path, output, **options)


def written(**options):
    def case(_, output):
        schema = {
            name: {"type": name} for name in ("int32", "int64", "float32", "float64", "string", "bytes")
        }
        schema |= {"ids": {"type": "int64", "shape": [-1]}, "grid": {"type": "float32", "shape": [2, 2]}}
        rows = [
            {
                "int32": -n,
                "int64": 3**n % 2**63,
                "float32": n / 3,
                "float64": n / 7,
                "string": "字" * n,
                "bytes": bytes([n % 256]) * (n * 97),
                "ids": [(-5) ** k for k in range(n % 20 + 1)],
                "grid": [[n, 0.5], [-0.0, 1e-3]],
            }
            for n in range(40)
        ]
        write_set(output, rows, schema, **options)

    return case


def written_like(folder, output):
    """The model has pages of 32 KiB, so these rows fill several."""
    write_set(folder / "model.mr")
    write_set(output, sample_rows(5000), like=folder / "model.mr")


SOURCE_OF_SCHEMA = {
    **dict.fromkeys(("mnist", "mnist-png"), mnist),
    **dict.fromkeys(("cifar10", "cifar10-png"), cifar),
    **dict.fromkeys(("cifar100", "cifar100-png"), partial(cifar, hundred=True)),
    "deeplab": masks,
    "mask-rcnn": instances,
    "images": images,
    "images-pixels": partial(images, jpegs=False),
    "images-unlabelled": partial(images, form="flat"),
    **dict.fromkeys(("ssd", "yolov3", "faster-rcnn"), coco),
    **dict.fromkeys(("text", "gpt2", "pretrain", "mcore-pretrain"), text),
    "bert-classify": partial(text, label_column="label", classes=["a", "b"]),
    **dict.fromkeys(("sft", "sft-glm4", "sft-qwen2", "mcore-sft", "mcore-sft-packed"), chats),
}
TABLE_FORMATS = ("csv", "tsv", "json", "jsonl", "npy", "npz", "parquet", "arrow")
MIXED = {"shuffle": True, "seed": 3, "split": "train=0.75,val=0.25", "shards": 2}
CASES = {
    **{f"schema-{name}": converted(make, schema=name) for name, make in SOURCE_OF_SCHEMA.items()},
    **{f"images-{form}": converted(partial(images, form=form)) for form in ("list", "zip", "tar")},
    **{f"table-{form}": converted(partial(table, form=form)) for form in TABLE_FORMATS},
    **{f"voc-{name}": converted(voc, schema=name) for name in ("ssd", "yolov3", "faster-rcnn")},
    **{f"mixed-{make.__name__}": converted(make, **MIXED) for make in (images, table, text, mindrecord)},
    "cifar-pickled": converted(partial(cifar, edition="python")),
    "tfrecord": converted(tf_record),
    "mindrecord": converted(mindrecord),
    "mindrecord-of-release-1": converted(partial(mindrecord, case="healthy-1-0")),
    "shuffle": converted(mnist, shuffle=True),
    "shuffle-limit": converted(table, shuffle=True, limit=7),
    "split": converted(table, split="a=0.5,b=0.3,c=0.2"),
    "shards": converted(mnist, shards=3),
    "shard-size": converted(images, shard_size="32KiB"),
    "two-workers": converted(images, workers=2, **MIXED),
    "writer": written(),
    "writer-shards": written(shards=11, index_fields=["string", "int64"], metadata={"classes": ["猫"]}),
    "writer-stock": lambda _, output: write_set(output, geometry="stock"),
    "writer-like": written_like,
    **{
        f"repair-{case}": repaired(case)
        for case in ("interleaved-two-fields", "float64-in-float32", "scalar-overflow", "index-missing")
    },
    "repair-salvage": repaired("truncated", salvage=True),
}


def digest(value):
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def described(value, is_png):
    if isinstance(value, bytes):
        return np.asarray(Image.open(io.BytesIO(value))).tolist() if is_png else value.hex()
    return value if isinstance(value, str) else [value.dtype.name, value.shape, value.tobytes().hex()]


def shard_digests(path, is_png):
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    if is_png:
        # Sizes, offsets and checksums follow from what zlib made of the pixels.
        kept = [header[key] for key in ("version", "schema", "index_fields", "shard_addresses", "shard_id")]
        return {"header": digest([*kept, header["mrtool"]["metadata"]])}
    with closing(sqlite3.connect(f"{path}.db")) as index:
        tables = [index.execute(f"SELECT * FROM {name} ORDER BY 1") for name in ("SHARD_NAME", "INDEXES")]
        entries = [[[column[0] for column in rows.description], rows.fetchall()] for rows in tables]
    return {
        "header": digest(header),
        "pages": digest(data[header["header_size"] :]),
        "index": digest(entries),
    }


def digests_of(name, folder):
    """The files that a case makes, and a digest each of their rows, headers, pages and index entries."""
    (folder / "in").mkdir()
    CASES[name](folder / "in", folder / "out" / "a.mr")
    is_png = name.endswith("-png")
    paths = sorted(
        (path for path in (folder / "out").iterdir() if path.suffix not in (".db", ".json")), key=str
    )
    sets = {data.paths[0].name: data for data in map(mrtool.open, paths)}
    rows = [[{k: described(v, is_png) for k, v in row.items()} for row in data] for data in sets.values()]
    shards = [shard_digests(path, is_png) for path in paths]
    return {
        "files": " ".join(path.name for path in paths),
        "rows": digest(rows),
        **{part: digest([shard[part] for shard in shards]) for part in shards[0]},
    }


@pytest.mark.parametrize("name", CASES)
def test_the_output_is_the_recorded_one(tmp_path, name):
    assert digests_of(name, tmp_path) == json.loads(RECORD.read_bytes())[name]


def test_every_schema_has_a_case_and_every_record_too():
    assert set(SOURCE_OF_SCHEMA) == set(mrtool.schemas())
    assert set(json.loads(RECORD.read_bytes())) == set(CASES)


def record():
    lines = []
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            lines.append(f'  "{name}": {json.dumps(digests_of(name, Path(folder)))}')
    RECORD.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    record()
