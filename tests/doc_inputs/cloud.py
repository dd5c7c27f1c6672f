from tests.support.files import write_set


def prepare(folder):
    write_set(folder / "train.mindrecord", shards=2)
    write_set(folder / "old.mindrecord")
    for suffix in ("", ".db"):
        (folder / f"old.mindrecord{suffix}").rename(folder / f"renamed.mindrecord{suffix}")
