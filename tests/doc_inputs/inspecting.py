import mrtool
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, write_set
from tests.support.text import chat, write_jsonl


def prepare(folder):
    old, cut = copy_case("interleaved-fixed-shape", folder / "old"), copy_case("truncated", folder / "cut")
    mrtool.relocate(old.path, folder / "old/f.mindrecord", move=True)
    # relocate refuses a file that is cut short, and repair does not mind its stored name.
    for suffix in ("", ".db"):
        cut.path.with_name(cut.path.name + suffix).rename(folder / f"cut/x.mindrecord{suffix}")
    write_jsonl(folder / "chat.jsonl", [{"messages": chat("Hello", "Hi!")}, {"messages": chat("2+2?", "4")}])
    rows = sample_rows(12)
    write_set(folder / "first/train.mindrecord", rows)
    rows[7]["ids"][2] = 0
    write_set(folder / "changed/train.mindrecord", rows)
