"""Each comparison. Where both sides write a set, the two are checked to hold the same rows."""

from __future__ import annotations

import shlex
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.measuring import WORK, best, command, first_shard, fresh, job, median, mrtool

MB = 10**6
_FASHION_MNIST = "/usr/share/datasets/fashion-mnist"


@dataclass(frozen=True)
class Speed:
    work: str
    ours: float
    against: str
    theirs: float
    target: float
    """The least `theirs / ours` that is wanted."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass(frozen=True)
class Memory:
    work: str
    sizes: tuple[str, str]
    peaks: tuple[int, int]


def _input(maker: str, size: int) -> Path:
    path = WORK / f"{maker}-{size}{'.txt' if maker == 'text' else ''}"
    if not path.with_name(f"{path.name}.made").exists():
        job(f"make_{maker}", path, size)
        path.with_name(f"{path.name}.made").touch()
    return path


@cache
def _tokenizer() -> str:
    """Both sides load it from this folder."""
    return job("tokenizer_folder").value


def _pretrain() -> tuple[object, ...]:
    return "--tokenizer", _tokenizer(), "--schema", "pretrain", "--seq-len", 1024


def _check_same_rows(ours: str, theirs: str, fields: list[str] | None = None) -> None:
    found = [job("fingerprint", WORK / name, fields).value for name in (ours, theirs)]
    if found[0] != found[1]:
        raise SystemExit(f"{ours} and {theirs} hold different rows: {found}")


def _file_writer(setting: tuple[object, ...]) -> str:
    batch, shards, parallel = setting
    return f"FileWriter (batches of {batch:,}, {shards} shard{'s' * (shards != 1)}{', parallel' * bool(parallel)})"


def _writing(kind: str, rows: int, label: str, target: float, batches: tuple[int, int]) -> Iterator[Speed]:
    settings = [
        (batch, shards, parallel)
        for batch in batches
        for shards, parallel in [(1, False), (2, False), (2, True)]
    ]
    theirs, setting = best(
        lambda *s: job("file_writer", fresh(f"their-{kind}"), kind, rows, *s).value, settings
    )
    for method, batched in [("write", False), ("write_batch", True)]:
        ours = median(lambda batched=batched: job("writer", fresh(kind), kind, rows, batched).value)
        _check_same_rows(kind, f"their-{kind}")
        yield Speed(f"`Writer.{method}`, {label}", ours, _file_writer(setting), theirs, target)

    job("file_writer", fresh(f"their-{kind}"), kind, rows, batches[0], 1, False)
    # In turns, since the two are close and the machine's speed drifts.
    pairs = [
        [job("mind_dataset", first_shard(name)).value for name in (kind, f"their-{kind}")] for _ in range(5)
    ]
    ours, theirs = map(statistics.median, zip(*pairs))
    yield Speed(f"MindDataset, shuffled, on our {label}", ours, "reading FileWriter's", theirs, 1)


def tokens() -> Iterator[Speed]:
    yield from _writing("tokens", 20_000, "20,000 rows of three int32 [1025]", 8, (200, 2000))
    theirs, _ = best(
        lambda consumers: job("file_reader", first_shard("tokens"), consumers).value, [(1,), (2,)]
    )
    ours = median(lambda: job("inspect", first_shard("tokens")).value)
    yield Speed("full `inspect` of those 20,000 rows", ours, "one pass of FileReader", theirs, 3)


def small() -> Iterator[Speed]:
    yield from _writing("small", 1_000_000, "1,000,000 rows of 32 bytes and a label", 20, (10_000, 100_000))


def mnist() -> Iterator[Speed]:
    theirs, _ = best(lambda shards: job("mnist_to_mr", fresh("their-mnist"), shards).seconds, [(2,), (1,)])
    ours = median(lambda: mrtool("convert", "mnist", _FASHION_MNIST, "-o", fresh("mnist")).seconds)
    if job("mnist_difference", WORK / "mnist", WORK / "their-mnist").value > 8:
        raise SystemExit("The mean image of some class differs by more than JPEG explains.")
    yield Speed("`convert mnist`, Fashion-MNIST", ours, "MnistToMR", theirs, 5)


def text() -> Iterator[Speed]:
    source, tokenizer = _input("text", 200 * MB), f"{_tokenizer()}/tokenizer.json"
    settings = [(1000, 1, False), (10_000, 1, False), (10_000, 2, False), (1000, 2, True), (10_000, 2, True)]
    theirs, setting = best(
        lambda *s: job("text_script", fresh("their-text"), source, tokenizer, *s).seconds, settings
    )
    ours = median(lambda: mrtool("convert", "text", source, "-o", fresh("text"), *_pretrain()).seconds)
    _check_same_rows("text", "their-text")
    yield Speed(
        "`convert text`, 200 MB, GPT-2, `pretrain`", ours, f"a script with {_file_writer(setting)}", theirs, 4
    )


def images() -> Iterator[Speed]:
    source = _input("jpegs", 20_000)
    theirs, _ = best(
        lambda shards: job("imagenet_to_mr", fresh("their-images"), source, shards).seconds,
        [(1,), (2,), (8,)],
    )

    def copy() -> float:
        folder, target = shlex.quote(str(source / "images")), shlex.quote(str(fresh("copy")))
        return command(
            "sh", "-c", f"find {folder} -type f -exec cat {{}} + > {target} && sync {target}"
        ).seconds

    copied = median(copy)
    ours = median(
        lambda: (
            mrtool("convert", "images", source / "images", "-o", fresh("images"), "--check", "header").seconds
        )
    )
    _check_same_rows("images", "their-images", ["image", "label"])
    work = "`convert images --check header`, 20,000 JPEGs"
    yield Speed(work, ours, "ImageNetToMR", theirs, 2)
    yield Speed(work, ours, "`cat` of the files, then `sync`", copied, 1 / 1.5)
    fresh("copy"), fresh("their-images")


def starting() -> Iterator[Speed]:
    mrtool(
        "convert",
        "images",
        _input("jpegs", 20_000) / "images",
        "-o",
        fresh("large"),
        "--check",
        "none",
        "--shards",
        1,
    )
    theirs = median(lambda: command(sys.executable, "-c", "import mindspore.mindrecord").seconds, 5)

    def relocate() -> float:
        old = first_shard("large")
        for suffix in ("", ".db"):
            Path(f"{old}{suffix}").rename(f"{old}x{suffix}")
        return mrtool("relocate", f"{old}x").seconds

    for work, measure in [
        ("`--help`", lambda: mrtool("--help").seconds),
        ("`inspect --quick`, 2 GB", lambda: mrtool("inspect", "--quick", first_shard("large")).seconds),
        ("`relocate` in place, 2 GB", relocate),
    ]:
        yield Speed(work, median(measure, 5), "`import mindspore.mindrecord`", theirs, 5)
    fresh("large")


def memory() -> Iterator[Memory]:
    peaks: dict[tuple[str, str, str], list[int]] = {}
    for scale in (1, 10):
        jpegs, source = _input("jpegs", 2000 * scale) / "images", _input("text", 200 * MB * scale)
        tokens, from_text = fresh("memory").parent, ("from 200 MB of text", "from 2 GB")
        runs = {
            ("`convert text`, GPT-2 included", "200 MB", "2 GB"): mrtool(
                "convert", "text", source, "-o", tokens / "a", *_pretrain()
            ),
            ("full `inspect`", *from_text): mrtool("inspect", tokens),
            ("`convert mindrecord --shuffle`", *from_text): mrtool(
                "convert", "mindrecord", tokens, "-o", fresh("other"), "--shuffle"
            ),
            ("`convert images`", "2,000 JPEGs", "20,000"): mrtool(
                "convert", "images", jpegs, "-o", fresh("other")
            ),
            ("`Writer`", "20,000 token rows", "200,000"): job(
                "streaming_writer", fresh("other"), 20_000 * scale
            ),
        }
        for key, run in runs.items():
            peaks.setdefault(key, []).append(run.peak_bytes)
    fresh("memory"), fresh("other")
    return (Memory(work, (one, ten), (both[0], both[1])) for (work, one, ten), both in peaks.items())


CASES = {case.__name__: case for case in (tokens, small, mnist, text, images, starting, memory)}
