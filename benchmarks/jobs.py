"""Every job, under the table of docs/performance.md that shows it."""

from __future__ import annotations

import json

import mrtool
from benchmarks import calls, inputs, peers, scripts, stock
from benchmarks.measuring import PEERS_PYTHON, Command, Job, Python, call

_TOKENS = "rows of three int32 [1025]"
_SMALL = "rows of 32 bytes and a label"


def _both(line, expression, rows=None):
    return {"command": Command(line, rows), "Python": Python(expression)}


def _convert(kind):
    source = {"tfrecord": "TFRecord"}.get(kind, kind.title())
    return _both(
        f"convert {kind} {{source}} -o {{output}}/a.mr",
        f"mrtool.convert(mrtool.{source}(source), output / 'a.mr').rows",
    )


def _convert_text(schema, seq_len):
    return _both(
        f"convert text {{source}} -o {{output}}/a.mr --tokenizer {{source.parent}}/tokenizer "
        f"--schema {schema} --seq-len {seq_len}",
        f"mrtool.convert(mrtool.Text(source, tokenizer=source.with_name('tokenizer'), seq_len={seq_len}), "
        f"output / 'a.mr', schema='{schema}').rows",
    )


def _inspect(flag="", argument=""):
    return _both(
        f"inspect {{source}}/a.mr {flag} --json",
        f"mrtool.inspect(source, {argument}).rows",
        _json_key("rows"),
    )


def _export(name):
    return _both(f"export {{source}} -o {{output}}/{name}", f"mrtool.export(source, output / '{name}').rows")


def _head(flags, arguments):
    def count(printed):
        return len(printed.splitlines())

    return _both(f"head {{source}} {flags}", f"len(mrtool.head(source, {arguments}).rows)", count)


def _json_key(key):
    return lambda printed: json.loads(printed)[key]


def _conversations_in(output):
    """Each starts at position 0 with the same token, and padding starts with another."""
    if not any(output.glob("*.db")):
        return None
    with mrtool.open(output) as data:
        first = data[0]["input_ids"][0]
        batches = data.batches(64, fields=["input_ids", "position_ids"])
        return sum(int(((b["input_ids"] == first) & (b["position_ids"] == 0)).sum()) for b in batches)


def _job(name, work, maker, size, ours, script, **checks):
    return Job(name, work, maker, size, ours, {"script": call(script)}, **checks)


def _converting(name, kind, what, maker, size, script, **checks):
    return _job(name, f"`convert {kind}`, {what}", maker, size, _convert(kind), script, **checks)


def _on_a_table(name, work, ours, script=scripts.twin, size=1_000_000, **checks):
    return _job(name, f"{work}, {{size}} rows", inputs.table_set, size, ours, script, **checks)


def _python(function):
    return {"Python": call(function)}


_SHUFFLE = _both(
    "convert mindrecord {source} -o {output}/a.mr --shuffle --split train=0.9,val=0.1",
    "mrtool.convert(mrtool.MindRecord(source), output / 'a.mr', shuffle=True, "
    "split={'train': 0.9, 'val': 0.1}).rows",
)
_DIFF = _both(
    "diff {source} {source.parent}/shuffled --any-order --json",
    "mrtool.diff(source, source.with_name('shuffled'), any_order=True).rows_a",
    _json_key("rows_a"),
)
_RELOCATE = _both("relocate {source} {output}/", "len(mrtool.relocate(source, f'{output}/').sets)")
_REPAIR = _both("repair {source} -o {output}/a.mr", "mrtool.repair(source, output / 'a.mr').after.rows")
_TEXT, _CHATS = _convert_text("pretrain", 1024), _convert_text("mcore-sft-packed", 8192)
_TEXT_WORK = "`convert text`, {size} documents of 2 KB, `pretrain`"
_CHATS_WORK = "`convert text`, {size} conversations, `mcore-sft-packed`"
_PHOTOS = "{size} photos in folders"

# fmt: off
BESIDE_SCRIPTS = [
    _converting("csv", "table", "{size} rows of CSV", inputs.mixed_csv, 1_000_000, scripts.table),
    _converting("parquet", "table", "{size} rows of Parquet", inputs.mixed_parquet, 1_000_000, scripts.table),
    _converting("jsonl", "table", "{size} rows of JSONL", inputs.mixed_jsonl, 500_000, scripts.table),
    _converting("short-texts", "table", "{size} short texts in CSV", inputs.short_texts, 300_000, scripts.table),
    _converting("excel", "table", "{size} rows of Excel", inputs.mixed_excel, 20_000, scripts.excel),
    _converting("npy", "table", "{size} vectors in npy", inputs.vectors, 200_000, scripts.array),
    _converting("wide", "table", "100 rows of {size} columns", inputs.wide_csv, 5000, scripts.table,
                rows=lambda _: 100),
    _converting("huge-row", "table", "one row of {size} integers", inputs.huge_row, 25_000_000, scripts.array,
                rows=lambda _: 1),
    _converting("tfrecord", "tfrecord", "{size} examples", inputs.tfrecord, 100_000, scripts.tfrecord),
    _job("text", _TEXT_WORK, inputs.documents, 100_000, _TEXT, scripts.text, rows=lambda _: None),
    _job("conversations", _CHATS_WORK, inputs.conversations, 10_000, _CHATS, scripts.conversations,
         count=_conversations_in),
    _converting("folders", "images", "{size} in folders", inputs.class_folders, 60_000, scripts.image_files),
    _converting("webdataset", "images", "{size} in WebDataset", inputs.webdataset, 60_000, scripts.image_tar),
    _converting("image-list", "images", "{size} in a list", inputs.image_list, 20_000, scripts.image_files),
    _converting("image-zip", "images", "{size} in a zip", inputs.image_zip, 20_000, scripts.image_zip),
    _converting("image-parquet", "images", "{size} in Parquet", inputs.image_parquet, 20_000,
                scripts.image_parquet),
    _converting("photos", "images", _PHOTOS, inputs.photo_folders, 5000, scripts.image_files),
    _converting("coco", "coco", "{size} images with polygons", inputs.coco, 20_000, scripts.image_files),
    _converting("yolo", "yolo", "{size} images", inputs.yolo, 20_000, scripts.image_files),
    _converting("voc", "voc", "{size} images", inputs.voc, 10_000, scripts.image_files),
    _converting("labelme", "labelme", "{size} images", inputs.labelme, 10_000, scripts.image_files),
    _converting("manifest", "manifest", "{size} images", inputs.manifest, 10_000, scripts.image_files),
    _converting("boxes", "boxes", "{size} images", inputs.box_table, 10_000, scripts.image_files),
    _converting("masks", "masks", "{size} photos", inputs.masks, 1000, scripts.masks),
    _converting("mnist", "mnist", "{size} images", inputs.mnist, 70_000, scripts.mnist),
    _converting("cifar", "cifar", "{size} images", inputs.cifar, 30_000, scripts.cifar),
    _on_a_table("shuffle", "`convert mindrecord --shuffle --split`", _SHUFFLE),
    _on_a_table("inspect", "`inspect`", _inspect()),
    _on_a_table("duplicates", "`inspect --duplicates`", _inspect("--duplicates", "duplicates=True")),
    _on_a_table("diff", "`diff --any-order`", _DIFF),
    _on_a_table("export", "`export` to Parquet", _export("a.parquet")),
    _on_a_table("export-jsonl", "`export` to JSONL", _export("a.jsonl"), scripts.twin_to_jsonl, 200_000),
    _on_a_table("head", "`head`", _head("-n 5", "5"), scripts.twin_head, rows=lambda _: 5),
    _on_a_table("search", "`head --where`", _head("-n 5 --where id<3", "5, where='id<3'"), scripts.twin_search,
                rows=lambda _: 3),
    _on_a_table("relocate", "`relocate` to a folder", _RELOCATE, scripts.copy),
    _job("repair", "`repair`, {size} rows of tokens", inputs.damaged_set, 20_000, _REPAIR, scripts.twin),
    _job("write", f"`Writer.write`, {{size}} {_SMALL}", inputs.small_rows, 300_000,
         _python(calls.write), calls.arrow_write),
    _job("write-batch", f"`Writer.write_batch`, {{size}} {_TOKENS}", inputs.token_rows, 20_000,
         _python(calls.write_batch), calls.arrow_write_batch),
    _job("rows", "`Rows`, {size} items", inputs.small_rows, 300_000, _python(calls.rows), calls.arrow_rows),
    _job("iterate", f"Iteration, {{size}} {_SMALL}", inputs.row_set, 300_000,
         _python(calls.iterate), calls.arrow_iterate),
    _job("batches", f"Shuffled `batches`, {{size}} {_TOKENS}", inputs.token_set, 20_000,
         _python(calls.batches), calls.arrow_batches),
]
"""These also run on a hundredth of their size."""


def _with_one_and_two(name, unit, function):
    return {f"{name}, 1 {unit}": call(function, 1), f"{name}, 2 {unit}s": call(function, 2)}


def _command(sides):
    return {"command": sides["command"]}


BESIDE_TOOLS = [
    Job("stock-write-batch", f"`Writer.write_batch`, {{size}} {_TOKENS}", inputs.token_rows, 20_000,
        _python(calls.write_batch), {"FileWriter": call(stock.file_writer, 2000, 2)}, writes_alike=True),
    Job("stock-write", f"`Writer.write`, {{size}} {_SMALL}", inputs.small_rows, 300_000,
        _python(calls.write), {"FileWriter": call(stock.file_writer, 100_000, 2, True)}, writes_alike=True),
    Job("stock-script", f"Our FileWriter, one call for each of {{size}} {_TOKENS}", inputs.token_rows, 5000,
        {"Python": call(stock.file_writer, 1, 1, False, "mrtool")}, {"FileWriter": call(stock.file_writer, 1)},
        writes_alike=True),
    Job("stock-mnist", "`convert mnist`, {size} images", inputs.mnist, 70_000,
        _command(_convert("mnist")), _with_one_and_two("MnistToMR", "shard", stock.mnist)),
    Job("stock-photos", f"`convert images`, {_PHOTOS}", inputs.photo_folders, 5000,
        _command(_convert("images")), _with_one_and_two("ImageNetToMR", "shard", stock.imagenet)),
    Job("stock-text", _TEXT_WORK, inputs.documents, 100_000,
        _command(_TEXT), {"A script with FileWriter": call(stock.text)}, rows=lambda _: None, writes_alike=True),
    Job("stock-inspect", f"`inspect`, {{size}} {_TOKENS}", inputs.token_set, 20_000,
        _python(calls.inspect), _with_one_and_two("FileReader", "consumer", stock.file_reader)),
    Job("stock-batches", f"Shuffled `batches`, {{size}} {_TOKENS}", inputs.token_set, 20_000,
        _python(calls.batches), _with_one_and_two("MindDataset", "worker", stock.batches)),
    Job("chat-template", _CHATS_WORK, inputs.conversations, 10_000, _command(_CHATS),
        {"`apply_chat_template`, on `tokenizers` 0.x": call(peers.chat_template, python=PEERS_PYTHON)},
        count=_conversations_in),
]
# fmt: on


def _formats(name, work, maker, size):
    rivals = {name: call(peers.write_and_read, name, python=PEERS_PYTHON) for name in peers.FORMATS}
    return Job(f"peers-{name}", work, maker, size, {"mrtool": rivals.pop("mrtool")}, rivals)


BESIDE_FORMATS = [
    _formats("tokens", "Three int32 [1025]", inputs.token_rows, 5000),
    _formats("small", "32 bytes and a label", inputs.small_rows, 30_000),
    _formats("large", "100 KB and a label", inputs.large_rows, 3000),
]


def _cost(name, work, flags="", maker=inputs.ten_scalars, size=100_000, rows=int, **options):
    side = call(stock.cost, flags.split(), options)
    return Job(f"cost-{name}", work, maker, size, {"MindDataset": side}, {}, rows)


_ONE_INDEX = {
    "index_fields": ["label"],
    "schema": {name: {"type": "int32"} for name in (*(f"f{n}" for n in range(9)), "label")},
}

COSTS = [
    _cost("table", "{size} rows of 10 scalars"),
    _cost("stack", "With `--stack`", "--stack x=f*"),
    _cost(
        "group",
        "With `--stack` and `--group 1000`",
        "--stack x=f* --group 1000 --remainder drop",
        rows=lambda size: size // 1000,
        batch=1,
    ),
    _cost("index", "With one index field", f"--schema {json.dumps(_ONE_INDEX, separators=(',', ':'))}"),
    _cost("shards", "In 8 shards", "--shards 8"),
    _cost("stock", "As MindSpore's FileWriter writes them", maker=inputs.stock_set),
    _cost("columns", "Read with a `columns_list` of two", columns_list=["f0", "label"]),
    _cost("rank", "Read as one rank of 8", num_shards=8, shard_id=0),
    _cost("partial", "Read with `Shuffle.PARTIAL`", shuffle="PARTIAL"),
    _cost("wide", "{size} rows of 40 scalars", maker=inputs.forty_scalars, size=50_000),
    _cost("text", "{size} texts of 2 KB", maker=inputs.long_texts, size=50_000),
    _cost("tokens", "{size} rows of int32 [16]", maker=inputs.short_tokens),
    _cost("millions", "{size} rows of 4 scalars", maker=inputs.four_scalars, size=5_100_000, whole=False),
]

JOBS = {job.name: job for job in (*BESIDE_SCRIPTS, *BESIDE_TOOLS, *BESIDE_FORMATS, *COSTS)}
