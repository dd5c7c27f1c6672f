"""Everyday inputs, and for each a short script on the usual library that does no more than move the rows."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np

_WORDS = np.array(["the", "a", "good", "bad", "film", "plot", "actor", "scene", "story", "music", "very"])
_BOXES_IN_AN_IMAGE = 7
_SIDE = 96


def _sentences(random, count, words):
    return [" ".join(row) for row in random.choice(_WORDS, (count, words)).tolist()]


def _write_table(path, columns):
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.table(columns)
    if path.endswith(".jsonl"):
        with Path(path).open("w") as file:
            file.writelines(
                json.dumps(row) + "\n" for part in table.to_batches(10_000) for row in part.to_pylist()
            )
    else:
        (csv.write_csv if path.endswith(".csv") else parquet.write_table)(table, path)


def make_mixed(path, count):
    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(count),
        **{f"count_{n}": random.integers(10 ** (2 * n + 1), size=count) for n in range(3)},
        **{f"measure_{n}": random.normal(size=count).round(4) for n in range(4)},
        "colour": random.choice(["red", "green", "blue"], count),
        "remark": _sentences(random, count, 3),
        "label": random.integers(10, size=count),
    }
    _write_table(path, columns)


def make_short_texts(path, count):
    random = np.random.default_rng(0)
    _write_table(path, {"text": _sentences(random, count, 40), "label": random.integers(2, size=count)})


def _jpegs(count):
    from PIL import Image

    random, kinds = np.random.default_rng(0), []
    for _ in range(100):
        coarse = Image.fromarray(random.integers(256, size=(12, 12, 3), dtype=np.uint8))
        coarse.resize((_SIDE, _SIDE), Image.BICUBIC).save(data := io.BytesIO(), "JPEG", quality=85)
        kinds.append(data.getvalue())
    return (kinds[number % len(kinds)] for number in range(count))


def _save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def make_class_folders(path, count):
    for number, data in enumerate(_jpegs(count)):
        _save(Path(path, f"class{number % 10}", f"{number}.jpg"), data)


def make_webdataset(path, count):
    with tarfile.open(path, "w") as archive:
        for number, data in enumerate(_jpegs(count)):
            for suffix, content in ((".jpg", data), (".cls", str(number % 10).encode())):
                member = tarfile.TarInfo(f"{number:07d}{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _boxes(count):
    random = np.random.default_rng(0)
    return random.integers((0, 0, 0, 8, 8), (10, 48, 48, 48, 48), (count, _BOXES_IN_AN_IMAGE, 5)).tolist()


def make_yolo(path, count):
    for number, (data, boxes) in enumerate(zip(_jpegs(count), _boxes(count))):
        lines = (
            f"{label} {(x + w / 2) / _SIDE:.6f} {(y + h / 2) / _SIDE:.6f} {w / _SIDE:.6f} {h / _SIDE:.6f}\n"
            for label, x, y, w, h in boxes
        )
        _save(Path(path, "images", f"{number}.jpg"), data)
        _save(Path(path, "labels", f"{number}.txt"), "".join(lines).encode())


def make_coco(path, count):
    images, annotations = [], []
    for number, (data, boxes) in enumerate(zip(_jpegs(count), _boxes(count))):
        _save(Path(path, f"{number}.jpg"), data)
        images.append({"id": number, "file_name": f"{number}.jpg", "width": _SIDE, "height": _SIDE})
        for label, x, y, w, h in boxes:
            outline = [x, y, x + w, y, x + w, y + h, x + w / 2, y + h / 2, x, y + h]
            own = {"category_id": label + 1, "bbox": [x, y, w, h], "segmentation": [outline], "iscrowd": 0}
            annotations.append({"id": len(annotations), "image_id": number, **own})
    classes = [{"id": label + 1, "name": f"class{label}"} for label in range(10)]
    whole = {"images": images, "annotations": annotations, "categories": classes}
    Path(path, "annotations.json").write_text(json.dumps(whole))


def table_script(path, output):
    """This reads a table with pyarrow, and writes it as Parquet."""
    from pyarrow import csv, parquet
    from pyarrow import json as arrow_json

    read = {".csv": csv.read_csv, ".jsonl": arrow_json.read_json, ".parquet": parquet.read_table}
    parquet.write_table(read[Path(path).suffix](path), output)


def image_script(path, output):
    """This decodes each JPEG in Pillow's draft mode, and appends its bytes to a file."""
    from PIL import Image

    def files():
        if Path(path).is_dir():
            yield from map(Path.read_bytes, Path(path).rglob("*.jpg"))
            return
        with tarfile.open(path) as archive:
            yield from (
                archive.extractfile(member).read() for member in archive if member.name.endswith(".jpg")
            )

    with Path(output).open("wb") as file:
        for data in files():
            image = Image.open(io.BytesIO(data))
            image.draft("RGB", (1, 1))
            image.load()
            file.write(data)
