"""The inputs of the jobs. A maker fills an empty folder from a seed, and returns the path that a job reads.

The text is Debian's `fortunes` in random order, and the idx files are the start of Debian's Fashion-MNIST.
"""

from __future__ import annotations

import gzip
import io
import json
import random
import shutil
import struct
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import csv, parquet

import mrtool
from benchmarks import calls, stock
from benchmarks.damage import write_uncast
from benchmarks.scripts import example_class
from scripts.chat_tokenizer import write_chat_tokenizer

Maker = Callable[[Path, int], Path]

_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_FORTUNES = Path("/usr/share/games/fortunes")
_WORDS = ["the", "a", "good", "bad", "film", "plot", "actor", "scene", "story", "music", "very"]
_CLASSES = [f"class{label}" for label in range(10)]
_BOXES_IN_AN_IMAGE = 7
_SIDE = 96


class Inputs:
    """Files are made once, in `kept`. Our own sets depend on the code, so each run makes them anew, in `work`."""

    def __init__(self, kept: Path, work: Path) -> None:
        self._kept, self._work = kept, work

    def get(self, maker: Maker, size: int) -> Path:
        home = self._work if maker in SETS else self._kept
        folder, mark = home / f"{maker.__name__}-{size}", home / f"{maker.__name__}-{size}.made"
        if not (mark.exists() and folder.exists()):
            mark.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            made = maker(folder, self.get(SETS[maker], size)) if maker in SETS else maker(folder, size)
            mark.write_text(made.name)
        return folder / mark.read_text()


def _save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def _json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


# Tables


def _sentences(generator, count, words):
    return [" ".join(row) for row in generator.choice(_WORDS, (count, words)).tolist()]


def _mixed(count):
    generator = np.random.default_rng(0)
    columns = {
        "id": np.arange(count),
        **{f"count_{n}": generator.integers(10 ** (2 * n + 1), size=count) for n in range(3)},
        **{f"measure_{n}": generator.normal(size=count).round(4) for n in range(4)},
        "colour": generator.choice(["red", "green", "blue"], count),
        "remark": _sentences(generator, count, 3),
        "label": generator.integers(10, size=count),
    }
    return pa.table(columns)


def mixed_csv(folder, count):
    csv.write_csv(_mixed(count), path := folder / "table.csv")
    return path


def mixed_parquet(folder, count):
    parquet.write_table(_mixed(count), path := folder / "table.parquet")
    return path


def mixed_jsonl(folder, count):
    return _save(folder / "table.jsonl", _json_lines(_mixed(count).to_pylist()))


def mixed_excel(folder, count):
    from openpyxl import Workbook

    table, book = _mixed(count), Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(table.column_names)
    for row in table.to_pylist():
        sheet.append(list(row.values()))
    book.save(path := folder / "table.xlsx")
    return path


def short_texts(folder, count):
    generator = np.random.default_rng(0)
    columns = {"text": _sentences(generator, count, 40), "label": generator.integers(2, size=count)}
    csv.write_csv(pa.table(columns), path := folder / "texts.csv")
    return path


def wide_csv(folder, width):
    numbers = np.random.default_rng(0).normal(size=(width, 100)).round(3)
    table = pa.table({f"c{place}": column for place, column in enumerate(numbers)})
    csv.write_csv(table, path := folder / "wide.csv")
    return path


def vectors(folder, count):
    np.save(path := folder / "vectors.npy", np.random.default_rng(0).random((count, 128), np.float32))
    return path


def huge_row(folder, values):
    np.save(path := folder / "row.npy", np.random.default_rng(0).integers(0, 50257, (1, values), np.int32))
    return path


def tfrecord(folder, count):
    from google_crc32c import value as crc32c

    def masked(data):
        crc = crc32c(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    new_example, generator = example_class(), np.random.default_rng(0)
    with (path := folder / "train.tfrecord").open("wb") as file:
        for number in range(count):
            example = new_example()
            features = {"ids": generator.integers(50257, size=64).tolist(), "label": [number % 10]}
            for name, values in features.items():
                example.features.feature.add(key=name).value.int64_list.value.extend(values)
            data = example.SerializeToString()
            length = struct.pack("<Q", len(data))
            file.write(length + masked(length) + data + masked(data))
    return path


# Rows for `Writer`, as `calls.load` reads them


def _archived(folder, **columns):
    np.savez(path := folder / "rows.npz", **columns)
    return path


def token_rows(folder, count):
    """Ids by Zipf's law, labels with -100, and a mask."""
    generator, places = np.random.default_rng(0), np.arange(1025)
    ids = ((generator.zipf(1.1, (count, 1025)) - 1) % 50257).astype(np.int32)
    is_text = places < generator.integers(512, 1026, (count, 1))
    is_answer = is_text & (places >= generator.integers(1, 256, (count, 1)))
    return _archived(
        folder,
        input_ids=np.where(is_text, ids, np.int32(50256)),
        labels=np.where(is_answer, ids, np.int32(-100)),
        attention_mask=is_text.astype(np.int32),
    )


def _byte_rows(folder, count, length):
    generator = np.random.default_rng(0)
    data = generator.integers(1, 256, (count, length), np.uint8)
    return _archived(folder, data=data, label=generator.integers(0, 1000, count, np.int32))


def small_rows(folder, count):
    return _byte_rows(folder, count, 32)


def large_rows(folder, count):
    return _byte_rows(folder, count, 100_000)


def _scalars(folder, count, width):
    numbers = np.random.default_rng(0).integers(0, 1000, (width - 1, count), np.int32)
    columns = {f"f{place}": column for place, column in enumerate(numbers)}
    return _archived(folder, **columns, label=np.arange(count, dtype=np.int32) % 2)


def four_scalars(folder, count):
    return _scalars(folder, count, 4)


def ten_scalars(folder, count):
    return _scalars(folder, count, 10)


def stock_set(folder, count):
    """MindSpore's FileWriter writes the rows of `ten_scalars`."""
    (folder / "set").mkdir()
    stock.file_writer(ten_scalars(folder, count), folder / "set", 100_000)
    return folder / "set"


def forty_scalars(folder, count):
    return _scalars(folder, count, 40)


def long_texts(folder, count):
    rows = ({"text": f"text {number:02000}", "label": number % 2} for number in range(count))
    return _save(folder / "texts.jsonl", _json_lines(rows))


def short_tokens(folder, count):
    return _archived(folder, input_ids=np.random.default_rng(0).integers(0, 50257, (count, 16), np.int32))


# Text, each with a folder `tokenizer` beside it


def _fortunes():
    files = [path for path in sorted(_FORTUNES.iterdir()) if not path.suffix and path.is_file()]
    texts = (
        " ".join(text.split()) for path in files for text in path.read_text("utf-8", "ignore").split("\n%\n")
    )
    return [text for text in texts if text and text.isascii() and text.isprintable()]


def _gpt2(folder):
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "config.json"):
        _save(folder / name, Path(hf_hub_download("openai-community/gpt2", name)).read_bytes())
    return folder


def documents(folder, count):
    """Each takes about 2 KB."""
    _gpt2(folder / "tokenizer")
    fortunes, chance = _fortunes(), random.Random(0)
    lines = (" ".join(chance.choices(fortunes, k=12)) + "\n" for _ in range(count))
    return _save(folder / "documents.txt", "".join(lines))


def conversations(folder, count):
    """Each has one to four rounds, with answers of very different lengths."""
    (folder / "tokenizer").mkdir()
    write_chat_tokenizer(_gpt2(folder / "gpt2"), folder / "tokenizer")
    fortunes, chance = _fortunes(), random.Random(0)

    def turn(role, most):
        return {"role": role, "content": " ".join(chance.choices(fortunes, k=chance.randint(1, most)))}

    def messages():
        for _ in range(chance.choice((1, 1, 2, 4))):
            yield turn("user", 2)
            yield turn("assistant", 8)

    return _save(folder / "chats.jsonl", _json_lines({"messages": list(messages())} for _ in range(count)))


# Images


def _jpegs(count, size=(_SIDE, _SIDE), noise=0):
    """A hundred pictures are used in turn, and a comment makes each file unique."""
    generator, pictures = np.random.default_rng(0), []
    for _ in range(min(count, 100)):
        smooth = np.asarray(Image.fromarray(generator.integers(0, 256, (12, 12, 3), np.uint8)).resize(size))
        pixels = np.clip(smooth + generator.normal(0, noise, smooth.shape), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=92 if noise else 85)
        pictures.append(file.getvalue())
    for number in range(count):
        picture = pictures[number % len(pictures)]
        yield picture[:20] + b"\xff\xfe\x00\x0a%08d" % number + picture[20:]


def _photos(count):
    """They are like ImageNet's, of about 100 KB."""
    return _jpegs(count, (500, 375), noise=14)


def _by_class(images):
    return ((f"{_CLASSES[number % 10]}/{number}.jpg", data) for number, data in enumerate(images))


def class_folders(folder, count):
    for name, data in _by_class(_jpegs(count)):
        _save(folder / "images" / name, data)
    return folder / "images"


def photo_folders(folder, count):
    """`map.txt` is for ImageNetToMR."""
    for name, data in _by_class(_photos(count)):
        _save(folder / "images" / name, data)
    _save(folder / "map.txt", "".join(f"{name} {label}\n" for label, name in enumerate(_CLASSES)))
    return folder / "images"


def image_list(folder, count):
    for number, data in enumerate(_jpegs(count)):
        _save(folder / "images" / f"{number}.jpg", data)
    return _save(folder / "train.txt", "".join(f"images/{n}.jpg {n % 10}\n" for n in range(count)))


def image_zip(folder, count):
    with zipfile.ZipFile(path := folder / "images.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in _by_class(_jpegs(count)):
            archive.writestr(name, data)
    return path


def _tar(path, files):
    with tarfile.open(path, "w") as archive:
        for name, data in files:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def webdataset(folder, count):
    def files():
        for number, data in enumerate(_jpegs(count)):
            yield f"{number:07d}.jpg", data
            yield f"{number:07d}.cls", b"%d" % (number % 10)

    return _tar(folder / "train.tar", files())


def image_parquet(folder, count):
    """The layout is Hugging Face's."""
    images = [{"bytes": data, "path": f"{number}.jpg"} for number, data in enumerate(_jpegs(count))]
    table = pa.table({"image": images, "label": np.arange(count) % 10})
    parquet.write_table(table, path := folder / "images.parquet", row_group_size=1000)
    return path


def mnist(folder, count):
    for part, rows in (("train", count - count // 7), ("t10k", count // 7)):
        for kind, start, length in (("images-idx3", 16, 784), ("labels-idx1", 8, 1)):
            name = f"{part}-{kind}-ubyte.gz"
            data = gzip.decompress((_FASHION_MNIST / name).read_bytes())
            shortened = data[:4] + struct.pack(">I", rows) + data[8 : start + rows * length]
            _save(folder / "mnist" / name, gzip.compress(shortened, 6))
    return folder / "mnist"


def cifar(folder, count):
    records = np.random.default_rng(0).integers(0, 256, (count, 3073), np.uint8)
    records[:, 0] %= 10
    names = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
    for name, batch in zip(names, np.array_split(records, 6)):
        _save(folder / "cifar-10-batches-bin" / name, batch.tobytes())
    _save(folder / "cifar-10-batches-bin" / "batches.meta.txt", "\n".join(_CLASSES))
    return folder / "cifar-10-batches-bin"


# Boxes and masks


def _boxed_images(folder, count):
    """Saves the images, and yields each one's number and boxes: a label, x, y, a width and a height."""
    low, high = (0, 0, 0, 8, 8), (10, 48, 48, 48, 48)
    boxes = np.random.default_rng(0).integers(low, high, (count, _BOXES_IN_AN_IMAGE, 5)).tolist()
    for number, data in enumerate(_jpegs(count)):
        _save(folder / f"{number}.jpg", data)
        yield number, boxes[number]


def coco(folder, count):
    images, annotations = [], []
    for number, boxes in _boxed_images(folder / "coco", count):
        images.append({"id": number, "file_name": f"{number}.jpg", "width": _SIDE, "height": _SIDE})
        for label, x, y, w, h in boxes:
            outline = [x, y, x + w, y, x + w, y + h, x + w / 2, y + h / 2, x, y + h]
            own = {"category_id": label + 1, "bbox": [x, y, w, h], "segmentation": [outline], "iscrowd": 0}
            annotations.append({"id": len(annotations), "image_id": number, **own})
    classes = [{"id": label + 1, "name": name} for label, name in enumerate(_CLASSES)]
    whole = {"images": images, "annotations": annotations, "categories": classes}
    return _save(folder / "coco" / "annotations.json", json.dumps(whole)).parent


def yolo(folder, count):
    top = folder / "yolo"
    for number, boxes in _boxed_images(top / "images", count):
        lines = (
            f"{label} {(x + w / 2) / _SIDE:.6f} {(y + h / 2) / _SIDE:.6f} {w / _SIDE:.6f} {h / _SIDE:.6f}\n"
            for label, x, y, w, h in boxes
        )
        _save(top / "labels" / f"{number}.txt", "".join(lines))
    _save(top / "classes.txt", "\n".join(_CLASSES))
    return top


def voc(folder, count):
    top = folder / "voc"
    size = f"<size><width>{_SIDE}</width><height>{_SIDE}</height><depth>3</depth></size>"
    for number, boxes in _boxed_images(top / "JPEGImages", count):
        objects = "".join(
            f"<object><name>{_CLASSES[label]}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin>"
            f"<ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for label, x, y, w, h in boxes
        )
        text = f"<annotation><filename>{number}.jpg</filename>{size}{objects}</annotation>"
        _save(top / "Annotations" / f"{number}.xml", text)
    return top


def manifest(folder, count):
    voc(folder, count)

    def line(number):
        boxes = f"obs://bucket/voc/Annotations/{number}.xml"
        annotation = {"type": "modelarts/object_detection", "annotation-loc": boxes}
        return {"source": f"obs://bucket/voc/JPEGImages/{number}.jpg", "annotation": [annotation]}

    return _save(folder / "V001.manifest", _json_lines(map(line, range(count))))


def labelme(folder, count):
    top = folder / "labelme"
    for number, boxes in _boxed_images(top, count):
        shapes = [
            {"label": _CLASSES[label], "points": [[x, y], [x + w, y + h]], "shape_type": "rectangle"}
            for label, x, y, w, h in boxes
        ]
        image = {"imagePath": f"{number}.jpg", "imageData": None, "imageWidth": _SIDE, "imageHeight": _SIDE}
        _save(top / f"{number}.json", json.dumps({"shapes": shapes, **image}))
    return top


def box_table(folder, count):
    lines = (
        f"images/{number}.jpg,{x},{y},{x + w},{y + h},{_CLASSES[label]}\n"
        for number, boxes in _boxed_images(folder / "images", count)
        for label, x, y, w, h in boxes
    )
    return _save(folder / "boxes.csv", "path,xmin,ymin,xmax,ymax,class\n" + "".join(lines))


def masks(folder, count):
    """The layout is VOC's, and each photo has a palette mask of a few regions."""
    top, generator = folder / "voc", np.random.default_rng(0)
    for number, data in enumerate(_photos(count)):
        field = Image.fromarray(generator.integers(0, 256, (3, 4), np.uint8)).resize((500, 375))
        mask = Image.fromarray(np.asarray(field) // 64)
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        mask.save(file := io.BytesIO(), "PNG")
        _save(top / "SegmentationClass" / f"{number}.png", file.getvalue())
        _save(top / "JPEGImages" / f"{number}.jpg", data)
    return top


# Sets. Each is made from another input, and has `twin.parquet` beside it with the same rows.


def table_set(folder, table):
    """A shuffled copy is beside it too."""
    mrtool.convert(mrtool.Table(table), folder / "set" / "a.mr")
    mrtool.convert(mrtool.MindRecord(folder / "set"), folder / "shuffled" / "a.mr", shuffle=True)
    shutil.copy(table, folder / "twin.parquet")
    return folder / "set"


def row_set(folder, rows):
    calls.write_batch(rows, folder / "set")
    mrtool.export(folder / "set", folder / "twin.parquet")
    return folder / "set"


def token_set(folder, rows):
    return row_set(folder, rows)


def damaged_set(folder, rows):
    """Its int32 field holds int64 values, as old writers stored them."""
    ids = np.load(rows)["input_ids"]
    schema = {"input_ids": {"type": "int32", "shape": [ids.shape[1]]}}
    write_uncast(folder / "set" / "a.mr", schema, {"input_ids": ids.astype(np.int64)})
    parquet.write_table(pa.table({"input_ids": list(ids)}), folder / "twin.parquet")
    return folder / "set"


SETS = {table_set: mixed_parquet, row_set: small_rows, token_set: token_rows, damaged_set: token_rows}
"""The maker of each set, and the maker of the input that it gets in place of a size."""
