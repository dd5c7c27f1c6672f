"""Each comparison. Where both sides write a set, the two are checked to hold the same rows."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from benchmarks.everyday_cases import small_images, tables
from benchmarks.measuring import (
    PEERS_PYTHON,
    WORK,
    Memory,
    Speed,
    command,
    fastest,
    first_shard,
    fresh,
    in_turns,
    job,
    made_input,
    mrtool,
)

MB = 10**6
_ROW_SIDES = ("rows_on_workers", "rows_in_a_loop")
_ROW_KINDS = {"tokens": "three int32 [1025]", "small": "32 bytes and a label", "large": "100 KB and a label"}
_ROW_COUNTS = {"tokens": 20_000, "small": 1_000_000}
_FASHION_MNIST = "/usr/share/datasets/fashion-mnist"


@cache
def _tokenizer() -> str:
    """Both sides load it from this folder."""
    return job("tokenizer_folder").value


def _pretrain() -> tuple[object, ...]:
    return "--tokenizer", _tokenizer(), "--schema", "pretrain", "--seq-len", 1024


@cache
def _chat_tokenizer() -> str:
    return job("chats.make_tokenizer", _tokenizer(), fresh("chat-tokenizer").parent).value


def _packed() -> tuple[object, ...]:
    return "--tokenizer", _chat_tokenizer(), "--schema", "mcore-sft-packed", "--seq-len", 8192


def _convert(kind: str, source: object, *options: object) -> float:
    return mrtool("convert", kind, source, "-o", fresh(kind), *options).seconds


def _check_same_rows(ours: str, theirs: str, fields: list[str] | None = None) -> None:
    found = [job("fingerprint", WORK / name, fields).value for name in (ours, theirs)]
    if found[0] != found[1]:
        raise SystemExit(f"{ours} and {theirs} hold different rows: {found}")


def _file_writer(setting: tuple[object, ...]) -> str:
    batch, shards, parallel = setting
    return f"FileWriter (batches of {batch:,}, {shards} shard{'s' * (shards != 1)}{', parallel' * bool(parallel)})"


def _file_writer_seconds(kind: str, *setting: object) -> float:
    return job("file_writer", fresh(f"their-{kind}"), kind, _ROW_COUNTS[kind], *setting).value


def _writer_seconds(kind: str, method: str) -> float:
    return job("writer", fresh(f"{kind}-{method}"), kind, _ROW_COUNTS[kind], method == "write_batch").value


def _rows_of(kind: str) -> str:
    return f"{_ROW_COUNTS[kind]:,} rows of {_ROW_KINDS[kind]}"


def _writing(kind: str, batches: tuple[int, int], targets: dict[str, float]) -> Iterator[Speed]:
    file_writer = partial(_file_writer_seconds, kind)
    ways = [(1, False), (2, False), (2, True)]
    setting = fastest(file_writer, [(batch, *way) for batch in batches for way in ways])
    theirs, *ours = in_turns(
        [partial(file_writer, *setting), *(partial(_writer_seconds, kind, method) for method in targets)]
    )
    for (method, target), seconds in zip(targets.items(), ours):
        _check_same_rows(f"{kind}-{method}", f"their-{kind}")
        yield Speed(f"`Writer.{method}`, {_rows_of(kind)}", seconds, _file_writer(setting), theirs, target)


def tokens() -> Iterator[Speed]:
    return _writing("tokens", (200, 2000), {"write": 8, "write_batch": 12})


def small() -> Iterator[Speed]:
    return _writing("small", (10_000, 100_000), {"write": 20, "write_batch": 20})


def loading() -> Iterator[Speed]:
    def mind_dataset(name: str) -> float:
        return job("mind_dataset", first_shard(name)).value

    for kind, batch, repeats in [("tokens", 200, 15), ("small", 10_000, 5)]:
        _writer_seconds(kind, "write")
        _file_writer_seconds(kind, batch, 1, False)
        ours, theirs = in_turns(
            [partial(mind_dataset, n) for n in (f"{kind}-write", f"their-{kind}")], repeats
        )
        yield Speed(
            f"MindDataset, shuffled, on our {_rows_of(kind)}", ours, "reading FileWriter's", theirs, 1
        )


def inspecting() -> Iterator[Speed]:
    _writer_seconds("tokens", "write")
    shard = first_shard("tokens-write")

    def file_reader(consumers: int) -> float:
        return job("file_reader", shard, consumers).value

    setting = fastest(file_reader, [(1,), (2,)])
    ours, theirs = in_turns([lambda: job("inspect", shard).value, partial(file_reader, *setting)])
    yield Speed(f"full `inspect`, {_rows_of('tokens')}", ours, "one pass of FileReader", theirs, 3)


def scripts() -> Iterator[Speed]:
    def one_row_a_call(package: str, kind: str, count: int) -> float:
        return job("scripts.one_row_a_call", fresh(f"calls-{package}"), package, kind, count).value

    for kind, count, target in [("small", 200_000, 20), ("tokens", 20_000, 20), ("large", 5000, 1)]:
        ours, theirs = in_turns(
            [partial(one_row_a_call, side, kind, count) for side in ("mrtool", "mindspore")], 3
        )
        _check_same_rows("calls-mrtool", "calls-mindspore")
        work = f"Our FileWriter, a row a call, {count:,} rows of {_ROW_KINDS[kind]}"
        yield Speed(work, ours, "MindSpore's FileWriter", theirs, target)

    sizes = {"calls-mrtool": None, "calls-mindspore": 32 << 20}
    for name, page_size in sizes.items():
        job("scripts.one_large_shard", fresh(name), page_size, 100_000)
    ours, theirs = in_turns(
        [lambda name=name: job("mind_dataset", first_shard(name)).value for name in sizes], 3
    )
    yield Speed(
        "MindDataset, shuffled, on a 1 GB shard of our FileWriter", ours, "pages of 32 MiB", theirs, 0.95
    )
    fresh("calls-mrtool"), fresh("calls-mindspore")


def mnist() -> Iterator[Speed]:
    def mnist_to_mr(shards: int) -> float:
        return job("mnist_to_mr", fresh("their-mnist"), shards).seconds

    setting = fastest(mnist_to_mr, [(2,), (1,)])
    ours, theirs = in_turns([partial(_convert, "mnist", _FASHION_MNIST), partial(mnist_to_mr, *setting)])
    if job("mnist_difference", WORK / "mnist", WORK / "their-mnist").value > 8:
        raise SystemExit("The mean image of some class differs by more than JPEG explains.")
    yield Speed("`convert mnist`, Fashion-MNIST", ours, "MnistToMR", theirs, 5)


def text() -> Iterator[Speed]:
    source, tokenizer = made_input("text", 200 * MB), f"{_tokenizer()}/tokenizer.json"

    def script(*setting: object) -> float:
        return job("text_script", fresh("their-text"), source, tokenizer, *setting).seconds

    settings = [(1000, 1, False), (10_000, 1, False), (10_000, 2, False), (1000, 2, True), (10_000, 2, True)]
    setting = fastest(script, settings)
    ours, theirs = in_turns([partial(_convert, "text", source, *_pretrain()), partial(script, *setting)])
    _check_same_rows("text", "their-text")
    yield Speed(
        "`convert text`, 200 MB, GPT-2, `pretrain`", ours, f"a script with {_file_writer(setting)}", theirs, 4
    )


def conversations() -> Iterator[Speed]:
    source, tokenizer = made_input("conversations", 50_000), _chat_tokenizer()
    digests = set()

    def script(batched: bool) -> float:
        cache = fresh("their-chats").parent
        seconds, digest = job(
            "chats.datasets_map", cache, source, tokenizer, batched, python=PEERS_PYTHON
        ).value
        digests.add(digest)
        return seconds

    setting = fastest(script, [(True,), (False,)])
    ours, theirs = in_turns([partial(_convert, "text", source, *_packed()), partial(script, *setting)], 3)
    if digests != {job("chats.packed", first_shard("text")).value}:
        raise SystemExit("The packed rows do not hold the ids that apply_chat_template gives.")
    work = "`convert text`, 50,000 conversations, GPT-2 with ChatML, `mcore-sft-packed`"
    yield Speed(work, ours, "`apply_chat_template` under `datasets.map` (two processes)", theirs, 3)
    fresh("their-chats")


def images() -> Iterator[Speed]:
    source = made_input("jpegs", 20_000)

    def imagenet_to_mr(shards: int) -> float:
        return job("imagenet_to_mr", fresh("their-images"), source, shards).seconds

    def copy() -> float:
        folder, target = shlex.quote(str(source / "images")), shlex.quote(str(fresh("copy")))
        return command(
            "sh", "-c", f"find {folder} -type f -exec cat {{}} + > {target} && sync {target}"
        ).seconds

    setting = fastest(imagenet_to_mr, [(1,), (2,), (8,)])
    convert = partial(_convert, "images", source / "images", "--check", "header")
    ours, theirs, copied = in_turns([convert, partial(imagenet_to_mr, *setting), copy], 3)
    _check_same_rows("images", "their-images", ["image", "label"])
    work = "`convert images --check header`, 20,000 JPEGs"
    yield Speed(work, ours, "ImageNetToMR", theirs, 2)
    yield Speed(work, ours, "`cat` of the files, then `sync`", copied, 1 / 1.15)
    fresh("copy"), fresh("their-images")


def masks(count: int = 3000) -> Iterator[Speed]:
    """Both sides are whole processes."""
    source = fresh("masks-input").parent
    job("masks.make", source, count)
    ours, theirs = in_turns(
        [
            partial(_convert, "masks", source),
            lambda: job("masks.with_file_writer", fresh("their-masks"), source).seconds,
        ]
    )
    _check_same_rows("masks", "their-masks", ["file_name", "data"])
    if not job("masks.have_same_ids", first_shard("masks"), first_shard("their-masks")).value:
        raise SystemExit("The masks of the two sets differ.")
    yield Speed(
        f"`convert masks`, {count:,} JPEGs with palette masks", ours, "Pillow and FileWriter", theirs, 1
    )
    fresh("masks-input"), fresh("masks"), fresh("their-masks")


def rows() -> Iterator[Speed]:
    """Both sides are whole processes."""
    ours, theirs = in_turns([lambda side=side: job(side, fresh(side), 20_000).seconds for side in _ROW_SIDES])
    _check_same_rows(*_ROW_SIDES)
    yield Speed(
        "`Rows` on two workers, 20,000 items of 1 ms", ours, "a loop over `Writer.write`", theirs, 1.7
    )


def peers() -> Iterator[Speed]:
    sizes = {"tokens": 5000, "small": 100_000, "large": 3000}
    found = job("peers.compare", fresh("peers").parent, sizes, python=PEERS_PYTHON).value
    for place, way in enumerate(["`data[i]` at random", "Iteration"]):
        for kind, results in found.items():
            times = results[place]
            print("   ", way, kind, {name: f"{seconds * 1e6:.1f} µs" for name, seconds in times.items()})
            ours, best = times.pop("mrtool"), min(times, key=times.get)
            target = 0.7 if (way, kind) == ("Iteration", "large") else 1
            yield Speed(f"{way}, a row of {_ROW_KINDS[kind]}", ours, best, times[best], target)
    fresh("peers")


def syncing() -> Iterator[Speed]:
    for count in (3000, 10_000):
        times = job("peers.write_and_sync", fresh("peers").parent, "large", count, python=PEERS_PYTHON).value
        print("   ", count, {name: round(seconds, 2) for name, seconds in times.items()})
        ours, best = times.pop("mrtool"), min(times, key=times.get)
        work = f"`Writer.write` and a sync, {count:,} rows of {_ROW_KINDS['large']}"
        yield Speed(work, ours, best, times[best], 1)
    fresh("peers")


def batches() -> Iterator[Speed]:
    for kind, count, target in [("tokens", 20_000, 3), ("small", 100_000, 20)]:
        ours, theirs = job("reading.shuffled_batches", fresh("batches"), kind, count).value
        work = f"Shuffled `batches(256)`, {count:,} rows of {_ROW_KINDS[kind]}"
        yield Speed(work, ours, "MindDataset with `batch`", theirs, target)


def appending() -> Iterator[Speed]:
    source, target = made_input("jpegs", 2000) / "images", fresh("appending")
    whole = "images", made_input("jpegs", 20_000) / "images", "--check", "header", "--shards", 16

    def append() -> float:
        options = "--check", "header", "--limit", 100, "--append-again"
        return mrtool("convert", "images", source, "-o", target, *options).seconds

    mrtool("convert", *whole, "-o", target)
    ours, theirs = in_turns([append, partial(_convert, *whole)], 3)
    yield Speed("`--append` of 100 JPEGs to 20,000 in 16 shards", ours, "converting the 20,000", theirs, 2)
    fresh("appending"), fresh("images")


def growth() -> Iterator[Speed]:
    converting, inspecting = job("reading.small_table", fresh("growth").parent, 2_000_000).value
    work = f"full `inspect`, 2,000,000 rows of {_ROW_KINDS['small']}"
    yield Speed(work, inspecting, "`convert table` of them", converting, 0.5)
    times = job("reading.wide_tables", fresh("growth").parent, 2000, 20_000).value
    for name, (few, many) in zip(("convert table", "inspect", "export"), times):
        yield Speed(
            f"`{name}`, 120 rows of 20,000 columns", many, "ten times that of 2,000 columns", 10 * few, 0.9
        )


def starting() -> Iterator[Speed]:
    _convert("images", made_input("jpegs", 20_000) / "images", "--check", "none", "--shards", 1)

    def relocate() -> float:
        old = first_shard("images")
        for suffix in ("", ".db"):
            Path(f"{old}{suffix}").rename(f"{old}x{suffix}")
        return mrtool("relocate", f"{old}x").seconds

    commands = {
        "`--help`": lambda: mrtool("--help").seconds,
        "`inspect --quick`, 2 GB": lambda: mrtool("inspect", "--quick", first_shard("images")).seconds,
        "`relocate` in place, 2 GB": relocate,
    }
    theirs, *ours = in_turns(
        [lambda: command(sys.executable, "-c", "import mindspore.mindrecord").seconds, *commands.values()]
    )
    for work, seconds in zip(commands, ours):
        yield Speed(work, seconds, "`import mindspore.mindrecord`", theirs, 5)
    fresh("images")


def memory() -> Iterator[Memory]:
    peaks: dict[tuple[str, str, str], list[int]] = {}
    for scale in (1, 10):
        jpegs, source = made_input("jpegs", 2000 * scale) / "images", made_input("text", 200 * MB * scale)
        tokens, from_text = fresh("memory").parent, ("from 200 MB of text", "from 2 GB")
        runs = {
            ("`convert text`, GPT-2 included", "200 MB", "2 GB"): mrtool(
                "convert", "text", source, "-o", tokens / "a", *_pretrain()
            ),
            ("full `inspect`", *from_text): mrtool("inspect", tokens),
            ("`inspect --duplicates`", *from_text): mrtool("inspect", tokens, "--duplicates"),
            ("`convert mindrecord --shuffle`", *from_text): mrtool(
                "convert", "mindrecord", tokens, "-o", fresh("other"), "--shuffle"
            ),
            ("`diff --any-order` with that shuffled copy", *from_text): mrtool(
                "diff", tokens, WORK / "other", "--any-order"
            ),
            ("`convert text`, `mcore-sft-packed`", "20,000 conversations", "200,000"): mrtool(
                "convert",
                "text",
                made_input("conversations", 20_000 * scale),
                "-o",
                fresh("other"),
                *_packed(),
            ),
            ("`convert table`, rows under a JSON key", "100,000 rows", "1,000,000"): mrtool(
                "convert", "table", made_input("keyed_rows", 100_000 * scale), "-o", fresh("other")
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


def huge() -> Iterator[Memory]:
    """The tables have one row each."""
    sizes = (20 * MB, 200 * MB)
    for file, kind in {"tokens.npy": "int32", "bytes.parquet": "bytes", "text.jsonl": "text"}.items():
        peaks: dict[str, list[int]] = {}
        for size in sizes:
            output = fresh("huge")
            convert = ("convert", "table", made_input("huge_rows", size) / file, "-o", output)
            commands = {
                "`convert table --dry-run`": (*convert, "--dry-run"),
                "`convert table`": convert,
                "`export` to JSONL": ("export", output, "-o", output.with_name("a.jsonl")),
                "`export` to Parquet": ("export", output, "-o", output.with_name("a.parquet")),
            }
            for work, arguments in commands.items():
                peaks.setdefault(work, []).append(mrtool(*arguments).peak_bytes)
        for work, (one, ten) in peaks.items():
            label = f"{work}, one row of {kind} from `{Path(file).suffix}`"
            yield Memory(label, ("20 MB", "200 MB"), (one, ten), 4 * sizes[1])
    fresh("huge")


CASES = {
    case.__name__: case
    for case in (
        peers,
        batches,
        syncing,
        appending,
        tokens,
        small,
        loading,
        inspecting,
        growth,
        scripts,
        mnist,
        text,
        conversations,
        tables,
        images,
        small_images,
        masks,
        rows,
        starting,
        memory,
        huge,
    )
}
