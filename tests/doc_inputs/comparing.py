from tests.support.files import sample_rows, write_set


def prepare(folder):
    rows = sample_rows(12)
    write_set(folder / "old/train.mindrecord", rows)
    rows[7]["ids"][2] = 0
    write_set(folder / "changed/train.mindrecord", rows)
