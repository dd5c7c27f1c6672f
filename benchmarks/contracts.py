"""How often `inspect --schema` passes a sound set and catches a wrong one: `python -m benchmarks.contracts`.

The rows are built here from the trainers' rules, with no code of mrtool's sources.
"""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

import mrtool

Row = dict[str, Any]
IGNORED, END = -100, 2
_SETS = 100
_IMAGE_SIZES = [(500, 375), (375, 500), (640, 480), (640, 427), (500, 333), (416, 416), (1280, 720)]


def text_rows(rng: Generator, schema: str, count: int) -> list[Row]:
    """Some vocabularies are tiny, so that tokens repeat, and padding is often the end token."""
    width, vocabulary = int(rng.integers(24, 200)), int(rng.choice([8, 300, 150_000]))
    pad, names = int(rng.choice([0, END])), mrtool.schemas()[schema]["schema"]
    is_packed = schema in ("mcore-pretrain", "mcore-sft-packed")
    rows = []
    for _ in range(count):
        ids, labels, positions, ends = [], [], [], []
        while width - len(ids) >= 6 and (is_packed or not ids):
            record = [*rng.integers(3, vocabulary, rng.integers(5, width - len(ids))).tolist(), END]
            prompt = 0 if schema == "mcore-pretrain" else int(rng.integers(1, len(record) - 2))
            ids += record
            labels += [IGNORED] * prompt + record[prompt:]
            positions += range(len(record))
            ends.append(len(ids))
        padding = width - len(ids)
        mask = [1] * len(ids) + [0] * padding
        ids, labels = ids + [pad] * padding, labels + [IGNORED] * padding
        if schema.startswith("mcore") or schema == "sft-glm4":
            labels = [*labels[1:], IGNORED]
        row = {
            "input_ids": ids,
            "labels": labels,
            "target_ids": labels,
            "attention_mask": mask,
            "loss_mask": [int(label != IGNORED) for label in labels],
            "position_ids": [*positions, *range(padding)],
            "actual_seq_len": ends + [width] * (128 - len(ends)),
        }
        rows.append({name: np.array(row[name], np.int32) for name in names})
    return rows


def box_rows(rng: Generator, schema: str, count: int) -> list[Row]:
    """Boxes often touch the edge, and one in a hundred reaches far past it, as in real annotations."""
    document, rows = mrtool.schemas()[schema], []
    columns, first = document["contract"]["box_columns"], int(schema != "yolov3")
    for number in range(count):
        size = _IMAGE_SIZES[rng.integers(len(_IMAGE_SIZES))]
        boxes = []
        for _ in range(rng.integers(1, 8)):
            centre, half = rng.random(2) * size, (0.02 + rng.random(2) ** 2 * 0.5) * size
            low, high = np.maximum(centre - half, 0), np.minimum(centre + half, np.add(size, 1))
            high += 0.2 * high * (rng.random() < 0.01)
            box = {"xmin": low[0], "ymin": low[1], "xmax": high[0], "ymax": high[1], "iscrowd": 0}
            boxes.append([{**box, "class": first + rng.integers(3)}[name] for name in columns])
        annotation = np.array(boxes).astype(document["schema"]["annotation"]["type"])
        row = {"image": _image(size), "annotation": annotation, "img_id": np.array([number], np.int32)}
        rows.append({name: row[name] for name in document["schema"]})
    return rows


@cache
def _image(size: tuple[int, int]) -> bytes:
    buffer = io.BytesIO()
    Image.new("1", size).save(buffer, "PNG")
    return buffer.getvalue()


def _shifted(row: Row, steps: int) -> Row:
    labels = np.roll(row["labels"], -steps)
    changed = {"labels": labels, "loss_mask": (labels != IGNORED).astype(np.int32)}
    return {name: changed[name] for name in changed if name in row}


def _with_extents(row: Row) -> Row:
    boxes = row["annotation"].copy()
    boxes[:, 2:4] -= boxes[:, :2]
    return {"annotation": boxes}


def _reordered(*order: int) -> Callable[[Row], Row]:
    return lambda row: {"annotation": row["annotation"][:, order]}


SOUND = ["sft", "sft-qwen2", "sft-glm4", "mcore-pretrain", "mcore-sft", "mcore-sft-packed"]
SOUND += ["yolov3", "ssd", "faster-rcnn"]
FAULTS: dict[str, tuple[str, str, Callable[[Row], Row]]] = {
    "Labels not shifted": ("mcore-sft", "label-shift", lambda row: _shifted(row, -1)),
    "Labels shifted twice": ("mcore-sft-packed", "label-shift", lambda row: _shifted(row, 1)),
    "Labels shifted for a model that shifts": ("sft", "label-shift", lambda row: _shifted(row, 1)),
    "Token ids as the loss mask": ("mcore-sft", "bad-mask", lambda row: {"loss_mask": row["input_ids"]}),
    "A loss mask of ones": ("mcore-sft", "bad-mask", lambda row: {"loss_mask": row["loss_mask"] | 1}),
    "Positions that never restart": (
        "mcore-sft-packed",
        "bad-positions",
        lambda row: {"position_ids": np.arange(len(row["input_ids"]), dtype=np.int32)},
    ),
    "Lengths in place of ends": (
        "mcore-sft-packed",
        "bad-positions",
        lambda row: {"actual_seq_len": np.diff(row["actual_seq_len"], prepend=0)},
    ),
    "x and y exchanged": ("ssd", "box-order", _reordered(1, 0, 3, 2, 4)),
    "Width and height in place of a corner": ("faster-rcnn", "box-order", _with_extents),
    "The class first": ("yolov3", "box-order", _reordered(4, 0, 1, 2, 3)),
    "Classes from 0 where 0 is the background": (
        "ssd",
        "class-out-of-range",
        lambda row: {"annotation": row["annotation"] - [0, 0, 0, 0, 1]},
    ),
}
"""The schema, the code of the error, and the fields that change in a row."""


def sound_rows(seed: int, schema: str) -> list[Row]:
    rng = np.random.default_rng(seed)
    make = box_rows if "annotation" in mrtool.schemas()[schema]["schema"] else text_rows
    return make(rng, schema, int(rng.choice([8, 32, 128])))


def write_rows(path: Path, schema: str, rows: list[Row], **options: Any) -> Path:
    """The header tells nothing of the trainer, and the first size is -1, as in the trainers' own scripts."""
    fields = mrtool.schemas()[schema]["schema"]
    loose = {n: {**f, "shape": [-1, *f["shape"][1:]]} if "shape" in f else f for n, f in fields.items()}
    with mrtool.Writer(path, loose, overwrite=True, **options) as writer:
        for row in rows:
            writer.write(row)
    return path


def errors(folder: Path, seed: int, schema: str, damage: Callable[[Row], Row] = dict) -> set[str]:
    rows = [{**row, **damage(row)} for row in sound_rows(seed, schema)]
    report = mrtool.inspect(write_rows(folder / "a.mindrecord", schema, rows), schema=schema)
    return {found.code for found in report.findings if found.severity == "error"}


def main() -> None:
    lines = ["| Generated sets | Schema | Sets | With an error |", "|---|---|---|---|"]
    with tempfile.TemporaryDirectory() as folder:
        alarms = sum(bool(errors(Path(folder), seed, schema)) for schema in SOUND for seed in range(_SETS))
        lines.append(f"| Sound | {len(SOUND)} for text and boxes | {len(SOUND) * _SETS} | {alarms} |")
        for name, (schema, _, damage) in FAULTS.items():
            caught = sum(bool(errors(Path(folder), seed, schema, damage)) for seed in range(_SETS))
            lines.append(f"| {name} | `{schema}` | {_SETS} | {caught} |")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
