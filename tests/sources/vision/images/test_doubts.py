"""Images get the labels that their user meant, or the run stops with a working command for each reading."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.support.images import (
    labels_in,
    metadata_of,
    pack,
    rows_in,
    saved,
    voc_xml,
    write_coco,
    write_files,
    write_images,
)

CONVERT = "convert", "images", "d", "-o", "a.mr"
FLAT = ["a.jpg", "b.jpg", "c.jpg"]
MASK = saved(Image.new("L", (64, 48), 1), "PNG")


def dataset(images, files=None):
    return write_files(write_images(Path("d"), *images), files or {})


def classes():
    """The class of each row of each set, by its name if the header has one, or None without labels."""
    found = {}
    for path in sorted(Path().glob("a*.mr")):
        names = {str(label): name for label, name in enumerate(metadata_of(path).get("classes", ()))}
        found[path.stem[2:]] = [names.get(str(row.get("label")), row.get("label")) for row in rows_in(path)]
    return found


def source():
    return metadata_of(min(Path().glob("a*.mr")))["settings"]["source"]


def each(*levels):
    return (
        [f"{name}/{rest}" for name in levels[0].split() for rest in each(*levels[1:])]
        if levels
        else ["1.jpg"]
    )


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("images", "files", "expected"),
    [
        (each("训练集 测试集", "桃 梨"), {}, {"测试集": ["桃", "梨"], "训练集": ["桃", "梨"]}),
        ([*each("train", "x y", "images"), *each("val", "images")], {}, {"train": ["x", "y"], "val": [-1]}),
        ([*each("train/train", "x y"), *each("test/test1")], {}, {"test": [-1], "train": ["x", "y"]}),
        (
            [*each("seg_train/seg_train", "x y"), *each("seg_val/seg_val/y")],
            {},
            {"seg_train": ["x", "y"], "seg_val": ["y"]},
        ),
        ([*each("train", "x y"), *each("test/unknown")], {}, {"test": [-1], "train": ["x", "y"]}),
        (
            [*each("train", "unknown x"), *each("val/unknown")],
            {},
            {"train": ["unknown", "x"], "val": ["unknown"]},
        ),
        (each("train val", "x y"), {"docs/a.pdf": "%PDF"}, {"train": ["x", "y"], "val": ["x", "y"]}),
        (each("images", "x y"), {"meta/train.txt": "x/1\ny/1\n"}, {"": ["x", "y"]}),
        (each("images"), {}, {"": [None]}),
        (each("x y"), {"list.txt": "x/1.jpg 0\ny/1.jpg 1\n"}, {"": ["x", "y"]}),
        (each("images", "mask no_mask"), {}, {"": ["mask", "no_mask"]}),
        (each("x y"), {"x/1.txt": "x", "y/1.txt": "y"}, {"": ["x", "y"]}),
        (each("x y"), {f"{n}/1.xml": voc_xml("1.jpg", (n, (1, 1, 5, 5), 0)) for n in "xy"}, {"": ["x", "y"]}),
        (FLAT, {"files.txt": "a.jpg\nb.jpg\n", "sample_submission.csv": "id,label\na,0\n"}, {"": [None] * 3}),
    ],
)
def test_folders_that_leave_no_doubt(cli, images, files, expected, packed):
    folder = dataset(images, files)
    cli("convert", "images", pack(folder, Path("d.zip"), "top/") if packed else folder, "-o", "a.mr")
    assert classes() == expected


def test_a_wrapper_is_a_class_on_request(cli):
    dataset([*each("train", "x y"), *each("val/images")])
    cli("convert", "images", "d/train", "d/val", "-o", "a.mr", "--layout", "classes")
    assert classes() == {"train": ["x", "y"], "val": ["images"]}


@pytest.mark.parametrize(
    ("images", "seen", "readings"),
    [
        (
            each("Lernen Prüfen", "x y"),
            "hold the same folders, 'x', 'y'",
            [
                {"Lernen": ["x", "y"], "Prüfen": ["x", "y"]},
                {"": list("xyxy")},
                {"": ["Lernen"] * 2 + ["Prüfen"] * 2},
            ],
        ),
        (
            each("x y", "train test"),
            "hold the same folders",
            [{"test": ["x", "y"], "train": ["x", "y"]}, {"": list("xxyy")}],
        ),
        (["train/1.jpg", "train/2.jpg"], "the same one, 'train'", [{"": ["train"] * 2}, {"": [None] * 2}]),
        (each("batch_1 batch_2"), "not named like classes", [{"": [None] * 2}, {"": ["batch_1", "batch_2"]}]),
        (
            each("trainA testA"),
            "parts or classes",
            [{"testA": [None], "trainA": [None]}, {"": ["testA", "trainA"]}],
        ),
        (
            [*each("train", "x y"), *each("val/0")],
            "share no class",
            [{"train": ["x", "y"], "val": ["0"]}, {"train": ["x", "y"], "val": [-1]}],
        ),
        (
            each("train val", "raw"),
            "the same one",
            [{"train": ["raw"], "val": ["raw"]}, {"train": [None], "val": [None]}],
        ),
        (
            [*each("train", "X y"), *each("val", "x y")],
            "two classes",
            [{"train": ["X", "y"], "val": ["x", "y"]}],
        ),
        (
            [*each("top/train", "x y"), *each("top/guess/guess")],
            "parts or classes",
            [{"guess": [-1], "train": ["x", "y"]}, {"": ["guess", "train", "train"]}],
        ),
        (
            each(" ".join("abcdefghijklmnopqrst")),
            "a class of its own",
            [{"": list("abcdefghijklmnopqrst")}, {"": [None] * 20}],
        ),
    ],
)
def test_folders_with_two_readings(follow, images, seen, readings):
    dataset(images)
    assert follow(*CONVERT, seen=seen, look=classes) == readings


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("images", "files", "expected"),
    [
        (FLAT[:2], {"labels.csv": "file,label\nb.jpg,x\na.jpg,y\n"}, {"": ["x", "y"]}),
        (FLAT[:2], {"标签.txt": "b.jpg 猫\r\na.jpg 狗\r\n".encode("utf-16")}, {"": ["猫", "狗"]}),
        (["train/a.jpg", "train/b.jpg"], {"train/gt.csv": "name,kind\na.jpg,y\nb.jpg,x\n"}, {"": ["y", "x"]}),
        (
            [*each("train", "x y", "images"), "val/images/v.jpg", "test/images/t.jpg"],
            {
                "val/val_annotations.txt": "v.jpg\ty\t0\t1\t9\t9\n",
                "train/x/x_boxes.txt": "1.jpg\t0\t1\t9\t9\n",
            },
            {"test": [-1], "train": ["x", "y"], "val": ["y"]},
        ),
        (
            ["train/a.jpg", "train/b.jpg", "valid/c.jpg"],
            {
                "train/_classes.csv": "filename, x, y\na.jpg, 0, 1\nb.jpg, 1, 0\n",
                "valid/_classes.csv": "filename, x, y\nc.jpg, 0, 1\n",
            },
            {"train": ["y", "x"], "valid": ["y"]},
        ),
        (
            ["train/1.jpg", "train/2.jpg", "test/1.jpg", "test/2.jpg"],
            {"trainLabels.csv": "id,label\n1,y\n2,x\n", "sampleSubmission.csv": "id,label\n1,x\n2,x\n"},
            {"test": [-1, -1], "train": ["y", "x"]},
        ),
        (
            [f"images/{name}" for name in FLAT],
            {"train.txt": "a.jpg 1\nb.jpg 0\n", "val.txt": "c.jpg 1\n"},
            {"train": [1, 0], "val": [1]},
        ),
        (
            [*each("train", "x y"), "val/v.jpg"],
            {"train.txt": "x/1.jpg 0\ny/1.jpg 1\n", "val.txt": "v.jpg 1\n"},
            {"train": [0, 1], "val": [1]},
        ),
        (
            ["train/a.jpg", "train/b.jpg", "test/c.jpg"],
            {"all.csv": "path,label\ntrain/a.jpg,y\ntest/c.jpg,y\ntrain/b.jpg,x\n"},
            {"test": ["y"], "train": ["y", "x"]},
        ),
        (
            ["images_part_1/a.jpg", "images_part_2/b.jpg"],
            {"about.csv": "image_id,label\nb,x\na,y\n"},
            {"": ["x", "y"]},
        ),
        (
            ["north/a.jpg", "north/b.jpg", "south/c.jpg"],
            {"labels.csv": "path,label\nnorth/a.jpg,x\nnorth/b.jpg,y\nsouth/c.jpg,x\n"},
            {"": ["x", "y", "x"]},
        ),
    ],
)
def test_labels_that_lie_beside_the_images(follow, images, files, expected, packed):
    folder = dataset(images, files)
    given = pack(folder, Path("d.tar.gz"), "top/") if packed else folder
    readings = follow("convert", "images", given, "-o", "a.mr", seen="would not be read", look=classes)
    assert readings[0] == expected != readings[-1]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"p/a.txt": "狗\r\n".encode("gbk"), "q/b.txt": "猫\r\n".encode("gbk")}, ["狗", "猫"]),
        ({"p/a.txt": "sea lion".encode("utf-16"), "q/b.txt": "\ufeff猫"}, ["sea lion", "猫"]),
        ({"p/a.txt": "a.jpg, 12", "q/b.txt": "b.jpg, 7"}, [12, 7]),
        ({"p/a.cls": "1", "q/b.cls": "0"}, [1, 0]),
    ],
)
def test_a_label_beside_each_image(follow, files, expected, packed):
    folder = dataset(["p/a.jpg", "q/b.jpg"], files)
    given = pack(folder, Path("d.zip")) if packed else folder
    assert follow("convert", "images", given, "-o", "a.mr", look=classes) == [
        {"": expected},
        *[{"": [None, None]}] * ("p/a.txt" in files),
        {"": ["p", "q"]},
    ]


def test_a_map_of_labels_is_named(follow):
    dataset(FLAT, {"truth.json": json.dumps(dict.fromkeys(FLAT, "x"))})
    assert follow(*CONVERT, seen="truth.json", look=classes) == [{"": [None] * 3}]


def test_numbers_that_match_files_by_chance_are_no_paths(cli):
    files = {"a.csv": "kind,photo\n1,0\n1,1\n0,2\n", "b.json": json.dumps({"0.jpg": 1, "1.jpg": 0})}
    dataset(["0.jpg", "1.jpg", "2.jpg"], files)
    assert "a key for each image" in cli("convert", "images", "d/b.json", "-o", "a.mr", code=1).err
    cli("convert", "images", "d/a.csv", "-o", "a.mr")
    assert labels_in("a.mr") == [("0.jpg", 1), ("1.jpg", 1), ("2.jpg", 0)]


def test_labels_in_a_form_that_is_not_read_stop_the_run(follow):
    dataset(FLAT, {"imagelabels.mat": "MATLAB"})
    assert list(map(len, follow(*CONVERT, seen="imagelabels.mat"))) == [3]


def test_lists_of_paths_divide_class_folders_into_parts(follow):
    dataset(
        ["images/x/1.jpg", "images/x/2.jpg", "images/y/1.jpg", "images/y/2.jpg"],
        {"meta/train.txt": "x/1\ny/1\ny/2\n", "meta/test.txt": "x/2\n"},
    )
    assert follow(*CONVERT, seen="test.txt", look=classes) == [
        {"train": ["x", "y", "y"], "test": ["x"]},
        {"": ["x", "x", "y", "y"]},
    ]


def test_images_that_no_list_names_stop_the_run(cli, follow):
    dataset(FLAT, {"a,b.txt": "a.jpg 1\n", "notes.md": "-"})
    assert list(map(len, follow(*CONVERT, "--label-files", "a,b.txt", seen="2 files"))) == [1]
    done = cli(*CONVERT, "--label-files", "a,b.txt", "--exclude", "[bc].jpg")
    assert "from the text after each path of a,b.txt" in done.out
    assert "Not read: files .md (1); 2 excluded files" in done.out
    assert "no file inside the input" in cli(*CONVERT, "--label-files", "x.txt", code=2).err


@pytest.mark.parametrize(
    ("images", "files", "expected"),
    [
        (
            each("images", "train val"),
            {
                **{f"labels/{part}/1.txt": "0 0.5 0.5 0.2 0.2\n" for part in ("train", "val")},
                "data.yaml": "names: [x]",
            },
            "yolo",
        ),
        (each("train/images"), {"train/labels/1.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "x"}, "yolo"),
        (
            each("monday friday"),
            {
                f"{day}/1.json": json.dumps(
                    {
                        "shapes": [{"label": "x", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}],
                        "imagePath": "1.jpg",
                    }
                )
                for day in ("monday", "friday")
            },
            "labelme",
        ),
        (each("JPEGImages"), {"Annotations/1.xml": voc_xml("1.jpg", ("x", (1, 1, 5, 5), 0))}, "voc"),
        (each("images"), {"masks/1.png": MASK}, "masks"),
        (each("train val", "images"), {"train/masks/1.png": MASK, "val/masks/1.png": MASK}, "masks"),
        (["1.jpg"], {"1_mask.png": MASK}, "masks"),
        (["1.jpg"], {"1.png": MASK}, "masks"),
        (each("before after"), {"label/1.png": MASK}, "masks"),
    ],
)
def test_a_folder_of_another_format_gives_its_command(follow, images, files, expected):
    dataset(images, files)
    assert follow(*CONVERT, "--schema", "images", look=source) == [expected, "images"]


def test_a_manifest_that_lies_away_from_its_images_gives_a_command_with_their_root(follow):
    line = {
        "source": "s3://bucket/d/a.jpg",
        "annotation": [{"type": "modelarts/image_classification", "name": "x"}],
    }
    dataset(FLAT, {"annotation/V1/V1.manifest": json.dumps(line)})
    assert follow(*CONVERT, look=source) == ["manifest", "images"]


def test_a_coco_folder_gives_its_command(follow):
    write_coco(Path("d"))
    assert follow(*CONVERT, look=source) == ["coco", "images"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("seg.txt", "a.jpg a_mask.png\n", "masks"),
        ("seg.csv", "image,mask\na.jpg,a_mask.png\n", "masks"),
        ("boxes.txt", "a.jpg 1,2,30,40,0\nb.jpg 5,5,20,20,1 8,8,50,40,0\n", "boxes"),
        (
            "x.manifest",
            json.dumps(
                {"source": "a.jpg", "annotation": [{"type": "modelarts/image_classification", "name": "x"}]}
            ),
            "manifest",
        ),
    ],
)
def test_a_list_of_another_format_gives_its_command(follow, name, content, expected):
    dataset(FLAT, {name: content, "a_mask.png": MASK})
    assert follow("convert", "images", f"d/{name}", "-o", "a.mr", look=source)[0] == expected


@pytest.mark.parametrize(
    ("content", "seen", "first"),
    [
        ("a.jpg 5 1\nb.jpg 3 0\n", "several values per row", [5, 3]),
        ("a.jpg y 0 1 9 9\nb.jpg x 2 2 8 8\n", "look like boxes", ["y", "x"]),
        ("a.jpg\ty\t0\t1\t9\t9\nb.jpg\tx\t2\t2\t8\t8\n", "--label-column", ["y", "x"]),
        ("path,label\na.jpg,10\nb.jpg,?\nc.jpg,2\n", "may mean that a row has none", [10, 2]),
    ],
)
def test_a_list_whose_class_must_be_pointed_out(follow, content, seen, first):
    dataset(FLAT, {"list.txt": content})
    assert follow("convert", "images", "d/list.txt", "-o", "a.mr", seen=seen, look=classes)[0] == {"": first}


@pytest.mark.parametrize(
    ("content", "seen", "trusted"),
    [
        ("a.jpg 0,1,0\nb.jpg 1,0,1\n", "several values per row", ["0,1,0", "1,0,1"]),
        ("path,score\na.jpg,0.5\nb.jpg,3.25\n", "measurements", ["0.5", "3.25"]),
        ("path,caption\na.jpg,a cat\nb.jpg,a dog\n", "named like text", ["a cat", "a dog"]),
        ("path,label\na.jpg,train\nb.jpg,test\n", "look like parts", ["train", "test"]),
        ("path,label\na.jpg,x\na.jpg,y\n", "a.jpg has two labels", ["x", "y"]),
        ("file,class,xmin,ymin,xmax,ymax\na.jpg,x,1,1,5,5\n", "hold boxes", ["x"]),
    ],
)
def test_a_list_whose_labels_are_no_classes(follow, content, seen, trusted):
    dataset(FLAT, {"list.txt": content})
    *_, as_classes, flat = follow("convert", "images", "d/list.txt", "-o", "a.mr", seen=seen, look=classes)
    assert (as_classes, flat) == ({"": trusted}, {"": [None] * len(trusted)})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",path\n0,a.jpg\n1,b.jpg\n", [None, None]),
        ("Unnamed: 0,path,kind\n7,a.jpg,y\n3,b.jpg,x\n", ["y", "x"]),
        ("path,label\na.jpg,10\npath,label\nb.jpg,2\n", [10, 2]),
        ("a,y\nb,x\nc,y\n", ["y", "x", "y"]),
        ("a 1\nb 0\n", [1, 0]),
        ("photo_id,x,y\na,0.0,1.0\nb,1.0,0.0\n", ["y", "x"]),
    ],
)
def test_lists_that_leave_no_doubt(cli, content, expected):
    dataset(FLAT, {"list.csv": content})
    cli("convert", "images", "d/list.csv", "-o", "a.mr")
    assert classes() == {"": expected}


def test_naming_every_class_settles_the_doubt(cli):
    dataset(each("x y", "2023 2024"))
    cli(*CONVERT, "--classes", "y,x")
    assert [label for _, label in labels_in("a.mr")] == [1, 1, 0, 0]


def test_a_list_that_fits_two_folders_stops(follow):
    dataset(each("left right"), {"list.txt": "1.jpg 3\n"})
    first, second = follow("convert", "images", "d/list.txt", "-o", "a.mr", seen="Both")
    assert first[0]["image"] != second[0]["image"]


def test_a_dry_run_counts_the_classes_of_the_whole_input(cli):
    dataset([*each("train", "x y"), "train/y/2.jpg", *each("test")], {"train/x/1.md": "-"})
    assert (
        "Parts: train, test\nFields\n  image      bytes\n  label      int32   from the class folders\n"
        "  file_name  string\nClasses in label, counted in the input\n  label  train  test  name\n"
        "  -1     0      1     (no class)\n  0      1      0     x\n  1      2      0     y\n"
        "Not read: files .md (1).\n"
    ) in cli(*CONVERT, "--dry-run", "--limit", 1).out


@pytest.mark.parametrize(("images", "name"), [("photos_2024/", "list.txt"), ("", "meta/list.txt")])
def test_the_root_of_a_list_is_suggested(follow, images, name):
    dataset([images + file for file in FLAT], {name: "a.jpg 3\nb.jpg 1\n"})
    assert follow("convert", "images", f"d/{name}", "-o", "a.mr", look=classes) == [{"": [3, 1]}]


@pytest.mark.parametrize("line", ["{}\t{},{},1,0,0", "{} {},{},1,0,0", "{} {} {} 1 0 0"])
def test_a_0_or_1_for_each_class_becomes_an_array(follow, line):
    dataset(FLAT, {"list.txt": f"{line.format('a.jpg', 0, 1)}\n{line.format('b.jpg', 1, 0)}\n"})
    rows = follow("convert", "images", "d/list.txt", "-o", "a.mr")[0]
    assert [row["label"] for row in rows] == [[0, 1, 1, 0, 0], [1, 0, 1, 0, 0]]
