"""What every source of labelled images must do with a piece that is added to a sound input."""

import json
from pathlib import Path

import pytest

from tests.support.boxes import write_boxes
from tests.support.images import jpeg, mask_png, pack, rows_in, write_files

MASK = mask_png([[0, 1]])


def as_folders(folder, numbers):
    write_files(folder, {f"{'ab'[n % 2]}/{n}.jpg": jpeg(n) for n in numbers})


def as_metadata(folder, numbers):
    lines = (json.dumps({"file_name": f"{n}.jpg", "text": f"row {n}"}) + "\n" for n in numbers)
    write_files(folder, {"metadata.jsonl": "".join(lines), **{f"{n}.jpg": jpeg(n) for n in numbers}})


def as_masks(folder, numbers):
    for n in numbers:
        write_files(folder, {f"images/{n}.jpg": jpeg(n), f"masks/{n}.png": MASK})


def as_boxes(source):
    def write(folder, numbers):
        path = write_boxes(folder, source, [[(0, 1, 2, 30, 10 + n)] for n in numbers])
        if source == "Coco":
            path.rename(folder / "_annotations.coco.json")

    return write


SOURCES = {
    "folders": ("images", as_folders),
    "metadata": ("images", as_metadata),
    "masks": ("masks", as_masks),
    **{name: (name.lower(), as_boxes(name)) for name in ("Coco", "Voc", "Yolo", "Labelme")},
}
LISTS = {
    "classes": ("images", "path,label", lambda n: f"{n}.jpg,{'ab'[n % 2]}"),
    "captions": ("images --keep text", "path,text", lambda n: f"{n}.jpg,row {n}"),
    "boxes": ("boxes", "filename,class,xmin,ymin,xmax,ymax", lambda n: f"{n}.jpg,cat,1,2,30,40"),
    "masks": ("masks", "image,mask", lambda n: f"{n}.jpg,mask.png"),
}


def sizes(cli, *command):
    sets = cli(*command, "--overwrite", "--json").json["sets"]
    return {written["split"]: len(rows_in(written["paths"][0])) for written in sets}


@pytest.fixture(params=SOURCES)
def command(request):
    """The command for a dataset with four images in train and two in val."""
    kind, write = SOURCES[request.param]
    write(Path("in/train"), range(4))
    write(Path("in/val"), range(4, 6))
    return "convert", kind, "in", "-o", "out/a.mr", "--workers", 1


def test_each_part_is_a_set_unless_it_is_merged_or_set_aside(cli, command):
    assert sizes(cli, *command) == {"train": 4, "val": 2}
    assert sizes(cli, *command, "--merge-parts") == {None: 6}
    assert list(sizes(cli, *command, "--exclude", "val").values()) == [4]


def test_litter_paperwork_and_a_figure_stop_nothing(cli, command):
    names = ".DS_Store", "README.md", "LICENSE", "prepare.py", "credits.txt"
    write_files(Path("in"), {**dict.fromkeys(names, "text"), "logo.png": jpeg(9)})
    assert sizes(cli, *command) == {"train": 4, "val": 2}


@pytest.mark.parametrize("suffix", ["wav", "npy"])
def test_a_file_beside_each_sample_stops_the_run(follow, command, suffix):
    for path in list(Path("in").rglob("*.jpg")):
        path.with_suffix(f".{suffix}").write_text("data", "ascii")
    assert list(map(len, follow(*command, seen=f".{suffix}"))) == [4]


def test_a_part_without_labels_is_a_set_or_stops_the_run(cli, follow, command):
    write_files(Path("in/test"), {f"{n}.jpg": jpeg(n) for n in (7, 8)})
    if Path("in/train/a").exists():
        assert sizes(cli, *command) == {"train": 4, "val": 2, "test": 2}
    else:
        assert list(map(len, follow(*command, seen="test"))) == [4]


def test_many_loose_images_stop_the_run(follow, command):
    write_files(Path("in"), {f"loose{n}.jpg": jpeg(n) for n in range(10)})
    assert list(map(len, follow(*command, seen="10 files"))) == [4]


@pytest.mark.parametrize("name", ["Voc", "Labelme", "metadata"])
@pytest.mark.parametrize("count", [1, 10])
def test_images_that_nothing_names_stop_the_run_in_an_archive_too(follow, name, count):
    kind, write = SOURCES[name]
    write(Path("in"), range(2))
    write_files(Path("in"), {f"other{n}.jpg": jpeg(n) for n in range(count)})
    archive = pack(Path("in"), Path("in.zip"))
    assert list(map(len, follow("convert", kind, archive, "-o", "a.mr", seen="other0.jpg"))) == [2]


def listed(name, column, of):
    arguments, header, line = LISTS[name]
    text = "".join(f"{line(n)},{of(n)}\n" for n in range(8))
    write_files(Path(), {"a.csv": f"{header},{column}\n{text}", "mask.png": MASK})
    write_files(Path(), {f"{n}.jpg": jpeg(n) for n in range(8)})
    kind, *options = arguments.split()
    return "convert", kind, "a.csv", *options, "-o", "out/a.mr", "--workers", 1


@pytest.mark.parametrize("name", LISTS)
def test_a_column_may_name_the_parts(cli, name):
    command = listed(name, "split", lambda n: "train" if n < 6 else "test")
    assert sizes(cli, *command) == {"train": 6, "test": 2}
    assert sizes(cli, *command, "--merge-parts") == {None: 8}
    assert sizes(cli, *command, "--exclude", "0.jpg") == {"train": 5, "test": 2}


@pytest.mark.parametrize("name", LISTS)
def test_a_split_keeps_the_groups_of_a_column_together(cli, name):
    command = listed(name, "patient", lambda n: f"p{n // 4}")
    cli(*command, "--keep", "file_name", "--split", "train=0.5,val=0.5", "--split-by", "patient")
    parts = [rows_in(f"out/a_{part}.mr") for part in ("train", "val")]
    assert sorted(sorted(int(row["file_name"][0]) for row in rows) for rows in parts) == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
    ]
    assert "patient" not in parts[0][0]


def test_a_column_of_prose_beside_the_classes_stops_the_run(follow):
    command = listed("classes", "remark", lambda n: f"The key of locker {n} lies under the mat.")
    kept, dropped = follow(*command, seen="remark")
    assert (kept[1]["label"], "remark" in kept[1]) == (1, True)
    assert (dropped[1]["label"], "remark" in dropped[1]) == (1, False)
