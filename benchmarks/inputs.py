"""The benchmarks' inputs. All are seeded, and files are made once.

Token rows have Zipf ids, labels with -100 and a mask. The text is Debian's `fortunes` in random order. The JPEGs are
generated pictures of 500 by 375 pixels and about 100 KB.
"""

import io
import json
import random
from pathlib import Path

import numpy as np

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
FORTUNES = Path("/usr/share/games/fortunes")
TOKEN_FIELD = {"type": "int32", "shape": [1025]}
SCHEMAS = {
    "tokens": {"input_ids": TOKEN_FIELD, "labels": TOKEN_FIELD, "attention_mask": TOKEN_FIELD},
    "small": {"data": {"type": "bytes"}, "label": {"type": "int32"}},
    "large": {"data": {"type": "bytes"}, "label": {"type": "int32"}},
}


def columns(kind, rows, seed=0):
    generator = np.random.default_rng(seed)
    if kind == "small":
        data = generator.bytes(32 * rows)
        return {
            "data": [data[n : n + 32] for n in range(0, len(data), 32)],
            "label": generator.integers(0, 1000, rows),
        }
    if kind == "large":
        sizes = generator.integers(90_000, 110_000, rows).tolist()
        return {"data": list(map(generator.bytes, sizes)), "label": generator.integers(0, 1000, rows)}
    ids = ((generator.zipf(1.1, (rows, 1025)) - 1) % 50257).astype(np.int32)
    places = np.arange(1025)
    is_text = places < generator.integers(512, 1026, (rows, 1))
    is_answer = is_text & (places >= generator.integers(1, 256, (rows, 1)))
    return {
        "input_ids": np.where(is_text, ids, np.int32(50256)),
        "labels": np.where(is_answer, ids, np.int32(-100)),
        "attention_mask": is_text.astype(np.int32),
    }


def as_rows(table):
    values = [column.tolist() if getattr(column, "ndim", 0) == 1 else column for column in table.values()]
    return [dict(zip(table, row)) for row in zip(*values)]


def english_documents():
    """Debian's `fortunes`, each on one line."""
    files = [path for path in sorted(FORTUNES.iterdir()) if not path.suffix and path.is_file()]
    texts = (
        " ".join(text.split()) for path in files for text in path.read_text("utf-8", "ignore").split("\n%\n")
    )
    return [text for text in texts if text and text.isascii() and text.isprintable()]


def make_text(path, size):
    """Documents of about 2 KB, each of fortunes drawn at random."""
    documents, chance = english_documents(), random.Random(0)
    with Path(path).open("w") as file:
        while size > 0:
            size -= file.write(" ".join(chance.choices(documents, k=12)) + "\n")


def make_conversations(path, count):
    """One to four rounds each, with answers of very different lengths."""
    documents, chance = english_documents(), random.Random(0)
    with Path(path).open("w") as file:
        for _ in range(count):
            messages = []
            for _ in range(chance.choice((1, 1, 2, 4))):
                for role, most in (("user", 2), ("assistant", 8)):
                    content = " ".join(chance.choices(documents, k=chance.randint(1, most)))
                    messages.append({"role": role, "content": content})
            file.write(json.dumps({"messages": messages}) + "\n")


def make_huge_rows(path, size):
    """A folder of tables that each have one row of `size` bytes."""
    import pyarrow as pa
    from pyarrow import parquet

    folder, generator = Path(path), np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    np.save(folder / "tokens.npy", generator.integers(0, 50257, (1, size // 4), np.int32))
    parquet.write_table(pa.table({"data": [generator.bytes(size)]}), folder / "bytes.parquet")
    letters = generator.integers(ord("a"), ord("z"), size, np.uint8).tobytes()
    (folder / "text.jsonl").write_bytes(b'{"text": "%s"}\n' % letters)


def make_keyed_rows(path, count):
    """One JSON object that has all rows under one key."""
    documents, chance = english_documents(), random.Random(0)
    rows = (json.dumps({"text": chance.choice(documents), "label": n % 10}) for n in range(count))
    Path(path).write_text(f'{{"version": 1, "data": [{", ".join(rows)}]}}')


def make_jpegs(path, count):
    """Class folders of 500 x 375 JPEGs of about 100 KB, like ImageNet's, and the map that ImageNetToMR needs."""
    from PIL import Image

    generator, pictures = np.random.default_rng(0), []
    for _ in range(50):
        coarse = Image.fromarray(generator.integers(0, 256, (24, 32, 3), np.uint8)).resize((500, 375))
        noisy = np.clip(np.asarray(coarse) + generator.normal(0, 14, (375, 500, 3)), 0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
        pictures.append(file.getvalue())
    for number in range(count):
        folder = Path(path) / "images" / f"n{number % 100:03d}"
        folder.mkdir(parents=True, exist_ok=True)
        picture, comment = pictures[number % 50], b"\xff\xfe\x00\x0a%08d" % number
        (folder / f"{number}.JPEG").write_bytes(picture[:20] + comment + picture[20:])
    (Path(path) / "map.txt").write_text("".join(f"n{label:03d} {label}\n" for label in range(100)))
