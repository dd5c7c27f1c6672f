from tests.support.corpus import copy_case


def prepare(folder):
    copy_case("interleaved-fixed-shape", folder / "old")
    copy_case("truncated", folder / "cut")
    (folder / "notes.txt").write_text("Hello\nworld\n")
