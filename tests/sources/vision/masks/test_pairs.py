"""Each image gets its own mask, in every layout."""

import pytest

import mrtool
from tests.support.images import jpeg, mask_png, pack, rows_in, write_files, write_masks

CONVERT = "convert", "masks", "in", "-o", "a.mr"


def write_pairs(folder, *pairs):
    """The mask of the n-th pair has the id n + 1."""
    for number, (image, mask) in enumerate(pairs):
        write_files(folder, {image: jpeg(number), mask: mask_png([[0, number + 1]])})
    return folder


def numbers_in(rows):
    """Which pair each row is. Its image and its mask must agree."""
    numbers = [[jpeg(n) for n in range(4)].index(row["data"]) for row in rows]
    assert [row["label"] for row in rows] == [mask_png([[0, number + 1]]) for number in numbers]
    return numbers


def parts_of(*paths, **options):
    result = mrtool.convert(mrtool.Masks(paths, **options), "a.mr", workers=1, overwrite=True)
    return {written.paths[0].stem[2:]: numbers_in(rows_in(written.paths[0])) for written in result.sets}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("data/train/{}.jpg", "data/train_masks/{}_mask.png"),
        ("图片/{}.JPG", "标签/{}.png"),
        ("photos of 2024/{}.jpg", "labels/{}_L.png"),
        ("imgs/img_{}.jpg", "gt/mask_{}.png"),
        ("{}.jpg", "{}_mask.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("{}.jpg", "masks/{}.png"),
        ("images/city {}/a.jpg", "masks/city {}/a.png"),
    ],
)
def test_masks_are_found_by_name(tmp_path, image, mask):
    folder = write_pairs(tmp_path / "in", *((image.format(n), mask.format(n)) for n in ("1", "1_2", "2")))
    write_files(folder, {"Thumbs.db": "", "__MACOSX/._1.png": "", "README.txt": "Hello"})
    assert sorted(parts_of("in")[""]) == [0, 1, 2]
    assert parts_of(pack(folder, tmp_path / "in.zip", "masks/")) == parts_of("in")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}/a.jpg", "annotations/{}/a.png"),
        ("{}/images/a.jpg", "{}/masks/a.png"),
        ("{}/a.jpg", "{}annot/a.png"),
        ("img_dir/{}/a.jpg", "ann_dir/{}/a.png"),
        ("{}/a.jpg", "{}/a_mask.png"),
    ],
)
def test_folders_like_train_and_val_are_parts(follow, tmp_path, image, mask):
    write_pairs(tmp_path / "in", *((image.format(part), mask.format(part)) for part in ("val", "train")))
    write_files(tmp_path / "in", {image.format("test"): jpeg()})
    assert follow(*CONVERT, seen="test")
    (tmp_path / "in" / image.format("test")).unlink()
    assert parts_of("in") == {"train": [1], "val": [0]}


def test_two_folders_of_any_name(cli, tmp_path):
    write_pairs(tmp_path, ("in/a.jpg", "in/drawn/a.png"), ("in/b.jpg", "in/drawn/b.png"))
    assert "--masks" in cli(*CONVERT, code=1).err
    assert parts_of("in", "in/drawn") == parts_of("in", masks="in/drawn") == {"": [0, 1]}
    assert parts_of("in", masks="drawn") == parts_of(
        "in", masks=pack(tmp_path / "in/drawn", tmp_path / "m.tar")
    )


def test_the_lists_of_voc_are_parts(follow, tmp_path):
    folder = write_pairs(
        tmp_path / "in/VOC2012", *((f"JPEGImages/{n}.jpg", f"SegmentationClass/{n}.png") for n in "abcd")
    )
    lists = {"train": "\ufeffc\r\na\r\n\r\n", "val": "b\n", "trainval": "a\nb\nc\n", "test": "e\n"}
    write_files(folder / "ImageSets/Segmentation", {f"{name}.txt": text for name, text in lists.items()})
    write_files(folder, {"JPEGImages/e.jpg": jpeg(), "SegmentationObject/a.png": mask_png([[9]])})
    assert list(map(len, follow(*CONVERT, seen="1 mask"))) == [2, 4]
    assert parts_of("in", image_sets="train,val") == {"train": [2, 0], "val": [1]}
    assert parts_of("in", image_sets="all") == {"": [0, 1, 2, 3]}
    with pytest.raises(mrtool.DataError, match="e: an image set lists it"):
        parts_of("in", image_sets="val,test")


@pytest.mark.parametrize("masks", [("labels/a.png", "masks/a.png"), ("masks/a_1.png", "masks/a_2.png")])
def test_of_two_kinds_of_masks_the_user_chooses(follow, tmp_path, masks):
    write_pairs(tmp_path / "in", *(("images/a.jpg", mask) for mask in masks))
    assert [rows[0]["label"] for rows in follow(*CONVERT)] == [mask_png([[0, 1]]), mask_png([[0, 2]])]


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("images/c.jpg", "c.jpg: it has no mask"),
        ("masks/c.png", "c.png: no image has"),
        ("images/b.png", "leave open which belong together"),
    ],
)
def test_a_file_without_one_partner_is_a_bad_record(cli, tmp_path, extra, reason):
    write_files(
        write_pairs(tmp_path / "in", *((f"images/{n}.jpg", f"masks/{n}.png") for n in "ab")),
        {extra: mask_png([[0]])},
    )
    assert reason in cli(*CONVERT, code=1).err


@pytest.mark.parametrize(
    "text",
    [
        "照片/b 1.jpg m/b 1.png\n照片/a.jpg m/a.png\n",
        "照片\\b 1.jpg\tm\\b 1.png\r\n\r\n照片\\a.jpg\tm\\a.png",
        "/照片/b 1.jpg /m/b 1.png\n/照片/a.jpg /m/a.png\n",
        "D:\\set\\照片\\b 1.jpg D:\\set\\m\\b 1.png\nD:/set/照片/a.jpg D:/set/m/a.png\n",
        "id,mask_path,image\n1,m/b 1.png,照片/b 1.jpg\n2,m/a.png,照片/a.jpg\n",
        "image mask\n照片/b 1.jpg m/b 1.png\n照片/a.jpg m/a.png\n",
        "{0}/照片/b 1.jpg {0}/m/b 1.png\n{0}/照片/a.jpg {0}/m/a.png\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_a_list_is_read_as_people_save_it(tmp_path, text, encoding):
    folder = write_pairs(tmp_path / "in", ("照片/a.jpg", "m/a.png"), ("照片/b 1.jpg", "m/b 1.png"))
    write_files(folder, {"list.txt": text.format(folder.as_posix()).encode(encoding)})
    assert parts_of("in/list.txt", encoding="gbk" if encoding == "gbk" else None) == {"": [1, 0]}
    assert [row["file_name"] for row in rows_in("a.mr")] == ["b 1.jpg", "a.jpg"]


def test_lists_named_like_parts_start_at_the_root(cli, tmp_path):
    write_pairs(tmp_path / "in", ("a.jpg", "a.png"), ("b.jpg", "b.png"))
    write_files(tmp_path, {"val.txt": "a.jpg a.png\n", "train.txt": "b.jpg b.png\n", "c.txt": "a.jpg 1\n"})
    assert parts_of("val.txt", "train.txt", root="in") == {"train": [1], "val": [0]}
    assert "--root" in cli("convert", "masks", "val.txt", "-o", "b.mr", code=1).err
    assert "No line of c.txt" in cli("convert", "masks", "c.txt", "-o", "b.mr", code=1).err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("class_names.txt", "sky\nroad"),
        ("_classes.csv", "Pixel Value, Class\n0, sky\n1, road"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nsky:0,0,0::\nroad:128,0,0::\n"),
    ],
)
def test_the_classes_are_those_that_the_labelling_tool_wrote(cli, tmp_path, name, text):
    write_files(write_masks(tmp_path / "in"), {name: text})
    assert "1 road: 1,536 pixels" in cli(*CONVERT).out


def test_a_schema_of_ones_own_on_two_workers(tmp_path):
    schema = {"photo": {"type": "bytes"}, "mask": {"type": "bytes"}, "width": {"type": "int32"}}
    source = mrtool.Masks(write_pairs(tmp_path / "in", ("a.jpg", "a.png")))
    mrtool.convert(source, "a.mr", schema=schema, columns={"photo": "image"}, workers=2)
    assert rows_in("a.mr") == [{"photo": jpeg(), "mask": mask_png([[0, 1]]), "width": 64}]
    assert mrtool.open("a.mr").metadata["masks"] == {"field": "mask", "image_field": "photo"}
