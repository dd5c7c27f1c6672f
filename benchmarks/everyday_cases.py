"""Everyday commands with their default options, each beside a script of `everyday`. A time is a median of three."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import WORK, Speed, fresh, in_turns, job, made_input, mrtool


def _beside_script(work: str, script: str, source: Path, most: float, *arguments: object) -> Speed:
    """Both are timed as whole processes. mrtool may take `most` times as long as the script."""

    def ours() -> float:
        fresh("everyday")
        return mrtool(*arguments).seconds

    def theirs() -> float:
        return job(f"everyday.{script}_script", source, fresh("everyday")).seconds

    against = {"table": "pyarrow to Parquet", "image": "Pillow's draft decoding"}[script]
    our_time, their_time = in_turns([ours, theirs], 3)
    return Speed(work, our_time, against, their_time, 1 / most)


def tables() -> Iterator[Speed]:
    output = WORK / "everyday" / "out.mr"
    for name, maker, count, suffix, most in (
        ("CSV", "mixed", 1_000_000, ".csv", 2.5),
        ("CSV", "mixed", 10_000, ".csv", 2.5),
        ("Parquet", "mixed", 1_000_000, ".parquet", 2.5),
        ("JSONL", "mixed", 500_000, ".jsonl", 3),
        ("short texts in CSV", "short_texts", 300_000, ".csv", 2.5),
    ):
        source = made_input(f"everyday.{maker}", count, suffix)
        work = f"`convert table`, {count:,} rows of {name}"
        yield _beside_script(work, "table", source, most, "convert", "table", source, "-o", output)
    source = made_input("everyday.mixed", 1_000_000, ".parquet")
    plain, shuffled = fresh("table"), fresh("shuffled")
    mrtool("convert", "table", source, "-o", plain)
    mrtool("convert", "mindrecord", plain, "-o", shuffled, "--shuffle")
    split = "--shuffle", "--split", "train=0.9,val=0.1"
    for work, most, arguments in (
        ("`convert mindrecord --shuffle --split`", 4, ("convert", "mindrecord", plain, "-o", output, *split)),
        ("`inspect`", 4, ("inspect", plain)),
        ("`inspect --duplicates`", 2.5, ("inspect", plain, "--duplicates")),
        ("`diff --any-order`", 2.5, ("diff", plain, shuffled, "--any-order")),
        ("`export` to Parquet", 2.5, ("export", plain, "-o", output.with_suffix(".parquet"))),
    ):
        yield _beside_script(f"{work}, 1,000,000 rows", "table", source, most, *arguments)


def small_images() -> Iterator[Speed]:
    output = WORK / "everyday" / "out.mr"
    for name, kind, maker, count, suffix, most in (
        ("class folders", "images", "class_folders", 60_000, "", 0.8),
        ("WebDataset", "images", "webdataset", 60_000, ".tar", 1),
        ("COCO with polygons", "coco", "coco", 20_000, "", 1),
        ("YOLO", "yolo", "yolo", 20_000, "", 1.2),
    ):
        source = made_input(f"everyday.{maker}", count, suffix)
        work = f"`convert {kind}`, {count:,} small JPEGs, {name}"
        yield _beside_script(work, "image", source, most, "convert", kind, source, "-o", output)
