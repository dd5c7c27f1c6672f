"""Image files that are read a second time instead of being spooled."""

import math

import pytest

import mrtool
from mrtool.dataset import builder
from mrtool.sources.images import rows
from tests.support.files import snapshot
from tests.support.images import jpeg, picture, saved, write_files
from tests.support.judge import mindspore_rows

FILES = {f"in/{'ab'[n % 2]}/{n:02d}.jpg": jpeg(n) for n in range(30)}
SEVERAL_BLOBS = {"image": {"type": "bytes"}, "label": {"type": "int64", "shape": [1]}}


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Converts the folder, reading files of at least `again_from` bytes again, and calls `midway` before writing."""
    write_files(tmp_path, FILES)
    monkeypatch.setattr(rows, "_QUICK_READ", 0)
    monkeypatch.setattr(rows, "_CHUNK_BYTES", 5000)
    monkeypatch.setattr(rows, "_TASK_BYTES", 60_000)
    lay_out = builder.lay_out

    def run(output, again_from=0, midway=lambda: None, **options):
        monkeypatch.setattr(rows, "_WORTH_READING_AGAIN", again_from)
        monkeypatch.setattr(builder, "lay_out", lambda *given: (midway(), lay_out(*given))[1])
        return mrtool.convert(
            mrtool.Images(tmp_path / "in"), tmp_path / output / "a.mr", workers=1, **options
        )

    return run


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shards": 7},
        {"limit": 11},
        {"shuffle": True},
        {"split": "x=0.7,y=0.3"},
        {"schema": SEVERAL_BLOBS},
    ],
    ids=str,
)
def test_the_set_is_the_same_whichever_files_are_read_again(convert, tmp_path, options):
    write_files(tmp_path, {"in/a/03.webp": saved(picture(), "GIF"), "in/a/07.jpg": jpeg()[:200]})
    middle = sorted(map(len, FILES.values()))[len(FILES) // 2]
    for name, again_from in [("none", math.inf), ("some", middle), ("all", 0)]:
        convert(name, again_from, on_error="skip", verify=True, **options)
    assert snapshot(tmp_path / "none") == snapshot(tmp_path / "some") == snapshot(tmp_path / "all")


def test_the_work_files_hold_no_copy_and_mindspore_reads_the_images(convert, tmp_path):
    work = {}
    convert("out", midway=lambda: work.update(snapshot(tmp_path / "out")), shards=2)
    assert work
    assert not any(image in data for data in work.values() for image in FILES.values())
    assert [row["image"] for row in mindspore_rows(tmp_path / "out/a.mr0")] == list(
        map(FILES.get, sorted(FILES))
    )


@pytest.mark.parametrize("change", [None, lambda d: d[:-1], lambda d: d + b"\0", lambda d: d[::-1]])
def test_a_file_that_changes_before_its_second_reading_is_an_error(convert, tmp_path, change):
    file = tmp_path / "in/b/05.jpg"
    with pytest.raises(mrtool.DataError, match=r"05\.jpg (changed during the run|was read once)"):
        convert(
            "out", midway=lambda: file.write_bytes(change(file.read_bytes())) if change else file.unlink()
        )
    assert not (tmp_path / "out").exists()


def test_an_interrupted_run_goes_on(convert, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    convert("whole")
    with pytest.raises(KeyboardInterrupt):
        convert("out", midway=interrupt)
    assert "had read all rows" in convert("out").warnings[0]
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "whole")
