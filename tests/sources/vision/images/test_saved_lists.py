"""Lists and archives as people really save them, for every source of images."""

import json
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import mrtool


def write(files, encoding="utf-8"):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("L", (40, 30), 1).save(name)
        else:
            Path(name).write_bytes(text.encode(encoding))


def converted(source, field="file_name"):
    """The class names, and the values of one field in each set."""
    result = mrtool.convert(source, "out.mr", workers=1, overwrite=True).to_json()
    values = []
    for written in result["sets"]:
        with mrtool.open(written["paths"][0]) as data:
            classes = data.metadata.get("classes")
            values.append([row[field] for row in data])
    return classes, values


def manifest_line(path, name):
    return json.dumps({"source": f"s3://b/{path}", "annotation": [{"name": name}]}, ensure_ascii=False)


# In GBK, 猫 and 图 are valid UTF-8 too.
COCO = {
    "images": [{"id": 1, "file_name": "猫.jpg"}, {"id": 2, "file_name": "狗.jpg"}],
    "annotations": [{"image_id": n, "category_id": n, "bbox": [1, 2, 3, 4]} for n in (1, 2)],
    "categories": [{"id": 1, "name": "狗"}, {"id": 2, "name": "猫"}],
}


@pytest.mark.parametrize(
    ("source", "name", "text"),
    [
        (mrtool.Images, "a.txt", "猫.jpg 猫\r\n狗.jpg 狗\r\n"),
        (mrtool.Images, "a.csv", "路径,标签\r\n猫.jpg,猫\r\n狗.jpg,狗\r\n"),
        (mrtool.Manifest, "a.manifest", "\n".join(manifest_line(f"{n}.jpg", n) for n in "猫狗")),
        (mrtool.Coco, "a.json", json.dumps(COCO, ensure_ascii=False)),
    ],
    ids=["text", "csv", "manifest", "coco"],
)
def test_a_list_in_gbk_reads_like_one_in_utf8(source, name, text, caplog):
    write({"猫.jpg": None, "狗.jpg": None, name: text}, "gbk")
    classes, (images,) = converted(source(name), "image")
    assert (classes, len(images)) == (["狗", "猫"], 2)
    assert caplog.text.count("as GBK") == 1


@pytest.mark.parametrize(
    "data", ["a.jpg crème\na.jpg pâté".encode("cp1252"), "a.jpg 猫\na.jpg 狗\na.jpg ".encode() + b"\xb9\xb7"]
)
def test_another_encoding_or_one_damaged_line_is_not_taken_for_gbk(data):
    write({"a.jpg": None})
    Path("a.txt").write_bytes(data)
    with pytest.raises(mrtool.MrtoolError, match="UTF-8"):
        converted(mrtool.Images("a.txt", trust_labels=True))


@pytest.mark.parametrize("start", ["D:\\数据\\", "/home/someone/data/"])
def test_paths_of_another_machine_are_found_beside_their_list(start, caplog):
    write({"p/a.jpg": None, "q/a.jpg": None, "a.txt": f"{start}p/a.jpg cat\n{start}q/a.jpg dog\n"})
    assert converted(mrtool.Images("a.txt")) == (["cat", "dog"], [["p/a.jpg", "q/a.jpg"]])
    assert "which is taken to be" in caplog.text


def test_lists_of_masks_in_the_folders_of_parts_stay_apart():
    for part in ("train", "val"):
        write({f"{part}/{part}.jpg": None, f"{part}/m.png": None, f"{part}/list.txt": f"{part}.jpg m.png"})
    assert converted(mrtool.Masks(["val/list.txt", "train/list.txt"]))[1] == [["train.jpg"], ["val.jpg"]]


@pytest.mark.parametrize("name", ["{kind}.{n}.jpg", "{kind}_jpg.rf.f{n}{kind}.jpg"])
def test_dots_in_the_names_of_a_tar_make_no_webdataset(name):
    write({f"in/{kind}/{name.format(kind=kind, n=n)}": None for kind in ("cat", "dog") for n in range(3)})
    with tarfile.open("in.tar", "w") as tar:
        tar.add("in")
    assert converted(mrtool.Images("in.tar"), "label") == (["cat", "dog"], [[0, 0, 0, 1, 1, 1]])


def test_credits_and_a_photo_named_like_a_mask_leave_class_folders_alone():
    write(dict.fromkeys(["in/beer/a.jpg", "in/wine/a.jpg", "in/wine/a_label.jpg", "in/wine/b.jpg"]))
    write({"in/credits.txt": "wine/a.jpg CC-BY\nwine/b.jpg CC0\n"})
    assert converted(mrtool.Images("in"), "label") == (["beer", "wine"], [[0, 1, 1, 1]])


SUITS = ("spades", "hearts", "clubs", "diamonds")


@pytest.mark.parametrize(
    "names",
    [
        ["Apple___healthy", "Pepper,_bell___Bacterial_spot", "Pepper,_bell___healthy"],
        ["AM General Hummer SUV 2000", "Acura RL Sedan 2012", "BMW 1 Series Coupe 2012"],
        ["goldfish, Carassius auratus", "tench, Tinca tinca"],
        [
            "joker",
            *(
                f"{rank} of {suit}"
                for rank in ("ace", "two", "ten", "jack", "king", "queen")
                for suit in SUITS
            ),
        ]
        * 2,
    ],
    ids=["plants", "cars", "imagenet", "cards"],
)
def test_the_class_names_of_known_datasets_are_not_in_doubt(names):
    write({f"{n}.jpg": None for n in range(len(names))})
    write({"a.csv": "path,label\n" + "".join(f'{n}.jpg,"{name}"\n' for n, name in enumerate(names))})
    classes, (labels,) = converted(mrtool.Images("a.csv"), "label")
    assert [classes[label] for label in labels] == names


def test_the_first_lines_of_a_list_with_a_thousand_classes_keep_their_numbers():
    labels = [n * 37 for n in range(25)]
    write({f"{n}.jpg": None for n in labels} | {"a.txt": "".join(f"{n}.jpg {n}\n" for n in labels)})
    assert converted(mrtool.Images("a.txt"), "label")[1] == [labels]


def test_class_names_that_end_in_numbers_name_the_classes_of_a_list():
    write({"a.jpg": None, "a.txt": "a.jpg 1,2,9,9,0 1,2,9,9,1", "names.txt": "Boeing 737\nBoeing 747\n"})
    assert converted(mrtool.Boxes("a.txt", "names.txt"), "image")[0] == ["Boeing 737", "Boeing 747"]
