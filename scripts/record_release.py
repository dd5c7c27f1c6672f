"""Records this version's documented interface and a few sets in tests/released: `python -m scripts.record_release`."""

import json
import os
import tempfile
from pathlib import Path

import mrtool
from mrtool.model.json_rows import row_to_json
from tests.compat.run import ROWS, SCHEMA
from tests.support.files import write_set
from tests.support.images import write_coco, write_images
from tests.support.interface import documented_facts
from tests.support.needs import PROJECT
from tests.support.text import chat, write_jsonl


def main() -> None:
    release = PROJECT / "tests" / "released" / mrtool.__version__
    if release.exists():
        raise SystemExit(f"{release} exists, and a release is never recorded twice. Raise the version.")
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        interface = documented_facts(Path(name), PROJECT)
        write_set(release / "every-type/a.mindrecord", ROWS[14:30], SCHEMA, shards=2)
        write_images(Path("photos"), "猫/1.jpg", "猫/2.jpg", "dog/3.jpg")
        mrtool.convert(mrtool.Images("photos"), release / "images/a.mindrecord")
        Path("a.txt").write_text("Hello.\n你好，世界。\n", "utf-8")
        mrtool.convert(mrtool.Text("a.txt", tokenizer="bytes", seq_len=12), release / "text/a.mindrecord")
        write_jsonl("chat.jsonl", [{"messages": chat("你好", answer)} for answer in ("Hi!", "Hello.", "嗨")])
        chats = mrtool.Text("chat.jsonl", tokenizer="bytes", chat_template="chatml", seq_len=160)
        mrtool.convert(chats, release / "packed/a.mindrecord", schema="mcore-sft-packed")
        mrtool.convert(mrtool.Coco(write_coco(Path("coco"))), release / "boxes/ssd.mindrecord0", schema="ssd")
        Path("t.csv").write_text("f1,f2,label\n" + "".join(f"{n},{n}.5,{n % 2}\n" for n in range(6)), "utf-8")
        mrtool.convert(mrtool.Table("t.csv", stack={"x": "f*"}, group=2), release / "grouped/a.mindrecord")
        for rows in (ROWS[14:18], ROWS[18:22]):
            with mrtool.Writer(release / "appended/a.mindrecord", SCHEMA, append=True) as writer:
                for row in rows:
                    writer.write(row)
        os.chdir(PROJECT)
    for folder in list(release.iterdir()):
        data = mrtool.open(folder)
        content = {"schema": data.schema, "metadata": data.metadata, "rows": list(map(row_to_json, data))}
        (release / f"{folder.name}.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")
    pinned = release.parent / "interface.txt"
    interface.update(pinned.read_text("utf-8").splitlines())
    pinned.write_text("\n".join(sorted(interface)) + "\n", "utf-8")


if __name__ == "__main__":
    main()
