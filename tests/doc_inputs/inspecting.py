import mrtool
from tests.support.corpus import copy_case


def prepare(folder):
    old, cut = copy_case("interleaved-fixed-shape", folder / "old"), copy_case("truncated", folder / "cut")
    mrtool.relocate(old.path, folder / "old/f.mindrecord", move=True)
    # relocate refuses a file that is cut short, and repair does not mind its stored name.
    for suffix in ("", ".db"):
        cut.path.with_name(cut.path.name + suffix).rename(folder / f"cut/x.mindrecord{suffix}")
