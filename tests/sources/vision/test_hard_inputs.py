"""Small inputs in forms that real tools write, each with its right result."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from tests.support.images import metadata_of, pixels_of, rows_in, write_files, write_images
from tests.support.needs import need_module

INPUTS = Path(__file__).with_name("inputs")
MIDDLE = [40, 15, 60, 35]


@pytest.fixture
def given(tmp_path):
    """Copies an input here, and gives the command for it."""

    def command(name, arguments):
        shutil.copytree(INPUTS / name, tmp_path, dirs_exist_ok=True)
        return "convert", *arguments.split(), "-o", "out/a.mr", "--workers", 1

    return command


def parts(cli, command):
    return {own["split"]: rows_in(own["paths"][0]) for own in cli(*command, "--json").json["sets"]}


def values(png):
    return np.asarray(Image.open(io.BytesIO(png)))


@pytest.mark.parametrize(
    ("name", "arguments", "field", "expected"),
    [
        ("caption-coco-advice", "captions_val.json --root val --keep all", "text", ["A dog", "Two cats"]),
        ("caption-gt-txt", "d --keep all", "gt", ["first line", "007"]),
        ("caption-no-quotes-advice", "gt.txt --keep all", "text", ["OPEN", '"Hi"']),
        (
            "caption-numbered-paths",
            "photos.token.txt --root Images --keep all",
            "text",
            ["A dog runs .", "A brown dog .", "Two cats ."],
        ),
        ("labelme-flags-loop", "in", "label", [0, 1]),
        ("wds-dotted-names", "s.tar", "text", ["first day", "second day"]),
        ("wds-named-members", "s.tar", "outputs", ["red moth", "green frog"]),
        ("wds-parquet-beside", "d", "text", ["a red door", "a red wall"]),
        ("webdataset-gz", "s.tar", "text", ["cap", "cap"]),
    ],
)
def test_the_text_or_class_of_each_image(cli, given, name, arguments, field, expected):
    assert [row[field] for row in parts(cli, given(name, f"images {arguments}"))[None]] == expected


@pytest.mark.parametrize(
    ("name", "arguments", "classes", "expected"),
    [
        ("labelme-group", "labelme d", ["cat"], {None: [[[10, 10, 45, 35, 0]]]}),
        ("labelme-quadrilateral", "labelme d", ["plate"], {None: [[[9, 10, 31, 22, 0]]]}),
        ("yolo-darknet-lists", "yolo d", ["car"], {"train": [[[*MIDDLE, 0]]] * 2, "valid": [[[*MIDDLE, 0]]]}),
        (
            "yolo-darknet-lists",
            "yolo d/obj.data",
            ["car"],
            {"train": [[[*MIDDLE, 0]]] * 2, "valid": [[[*MIDDLE, 0]]]},
        ),
        ("yolo-extra-columns", "yolo d", ["car", "bus"], {None: [[[*MIDDLE, 0], [10, 5, 30, 15, 1]]]}),
        ("yolo-labels-unmatched", "yolo d/data.yaml", ["a"], {"train": [[[16, 12, 24, 18, 0]]] * 10}),
        (
            "yolo-list-in-subfolder",
            "yolo d/d.yaml",
            ["cat"],
            {part: [[[40, 24, 60, 36, 0]]] for part in ["train", "val"]},
        ),
        (
            "yolo-mindyolo-yaml",
            "yolo site.yaml",
            ["worker", "helmet"],
            {"train": [[[*MIDDLE, 0]], [[*MIDDLE, 1]]], "val": [[[*MIDDLE, 0]]]},
        ),
        (
            "yolo-part-lost",
            "yolo d/dataset.yaml",
            ["owl", "fox"],
            {part: [[[*MIDDLE, 1]]] for part in ["train", "validation"]},
        ),
    ],
)
def test_the_boxes_of_each_part(cli, given, name, arguments, classes, expected):
    found = parts(cli, given(name, arguments))
    assert {part: [row["annotation"] for row in rows] for part, rows in found.items()} == expected
    assert metadata_of(min(Path("out").glob("*.mr")))["classes"] == classes


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("labelme-image-path", "labelme ann", ["imgs/day1/a.jpg", "imgs/day2/b.jpg"]),
        (
            "yolo-sibling-path",
            "yolo main/d.yaml",
            ["main/images/train/atrain.jpg", "extra/images/train/xtrain.jpg", "bench/images/val/xval.jpg"],
        ),
    ],
)
def test_a_path_is_taken_as_it_is_written(cli, given, name, arguments, expected):
    images = [row["image"] for rows in parts(cli, given(name, arguments)).values() for row in rows]
    assert images == [Path(path).read_bytes() for path in expected]


def test_dark_images_of_16_bits_are_scaled_or_stored_by_choice(follow, given):
    scaled, stored = follow(*given("16bit-black", "images in"), seen="nearly black")
    original = Path("in/b.tif").read_bytes()
    assert np.array_equal(values(scaled[1]["image"]), np.rint(values(original) * (255 / 4095)))
    assert stored[1]["image"] == original


def test_keypoints_are_counted(cli, given):
    counts = cli(*given("coco-keypoints", "coco person_keypoints.json"), "--json").json["counts"]
    assert counts["boxes stored without their keypoints"] == 1


def test_photos_are_turned_unless_it_is_unclear_how_boxes_lie_on_them(cli, follow, given):
    assert follow(*given("exif", "voc v"), seen="a.jpg")
    for row in parts(cli, given("exif", "images p"))[None]:
        assert Image.open(io.BytesIO(row["image"])).getexif().get(0x0112, 1) == 1
    # The box of b reaches below the stored pixels, so it was drawn on the upright photo.
    (row,) = parts(cli, [*given("exif", "voc v --exclude [ac].*"), "--overwrite"])[None]
    assert pixels_of(row["image"]).shape == (40, 30, 3)


def test_flags_lead_from_labelme_to_images(follow, given):
    (rows,) = follow(*given("labelme-flags-loop", "labelme in"))
    assert [row["label"] for row in rows] == [0, 1]


def test_a_mask_and_a_rectangle_of_labelme_are_outlines(cli, given):
    need_module("pycocotools")
    (row,) = parts(cli, given("labelme-mask-shapes", "labelme d --schema mask-rcnn"))[None]
    leaf, pot = np.frombuffer(row["mask"], np.uint8).reshape(row["mask_shape"])
    assert (leaf.sum(), leaf[10:21, 10:31].sum(), pot.sum(), pot[10:30, 50:70].sum()) == (181, 181, 400, 400)


@pytest.mark.parametrize("options", ["", "--on-error skip"])
def test_a_second_mask_is_named(follow, given, options):
    assert follow(*given("masks-second-mask", f"masks d --ids 255=1 {options}"), seen="s2_mask_1.png")


def test_the_user_chooses_between_two_folders_of_masks(follow, given):
    found = follow(*given("masks-wrong-folder", "masks d"), seen="1st_manual")
    assert [[values(row["label"]).sum() for row in rows] for rows in found] == [[16, 16], [80, 80]]


def test_a_list_for_finding_text_is_never_cut_into_classes(follow, given):
    assert not any("label" in rows[0] for rows in follow(*given("ocr-det-advice", "images gt.txt")))
    assert follow(*given("ocr-det-advice", "images gt.txt --keep all --resize 8"), seen="coordinates")


def test_coordinates_are_never_parted_from_a_resized_image(follow, given):
    scaled, _ = follow(*given("resize-keeps-coordinates", "images boxes.csv --keep all --resize 32x32"))
    assert [row["annotation"] for row in scaled] == [[[19, 13, 30, 29, 0]], [[2, 6, 24, 26, 1]]]


def test_a_repeated_key_is_named(follow, given):
    assert follow(*given("wds-repeated-keys", "images s.tar"), seen="0.jpg")


def test_boxes_with_keypoints_are_not_taken_for_polygons(follow, given):
    boxes, _ = follow(*given("yolo-box-as-polygon", "yolo d/data.yaml"))
    assert [row["annotation"] for row in boxes] == [[[*MIDDLE, 0]], [[75, 25, 85, 35, 0]]]


@pytest.mark.parametrize("source", [mrtool.Images, mrtool.Masks])
def test_files_that_are_not_read_get_a_pointer_to_rows(tmp_path, source):
    (tmp_path / "in/yes").mkdir(parents=True)
    (tmp_path / "in/yes/a.wav").write_bytes(b"RIFF")
    with pytest.raises(mrtool.DataError, match=r"\.wav.*mrtool\.Rows"):
        mrtool.convert(source("in"), "a.mr")


def test_two_columns_of_a_plain_list_are_not_one_class(follow, tmp_path):
    write_files(
        write_images(tmp_path, "a.jpg", "b.jpg"), {"a.csv": "a.jpg  1.0     mono\nb.jpg  0.5     poly\n"}
    )
    classes = follow(
        "convert", "images", "a.csv", "-o", "a.mr", look=lambda: metadata_of("a.mr").get("classes")
    )
    assert classes[0] == ["mono", "poly"]


def test_a_list_of_bare_names_may_repeat_the_class_folders(cli, tmp_path):
    write_images(tmp_path / "in", "x/a.jpg", "x/b.jpg", "y/c.jpg")
    write_files(tmp_path / "in", {"labels.csv": "filename,class\na.jpg,x\nb.jpg,x\nc.jpg,y\n"})
    assert [row["label"] for row in parts(cli, ["convert", "images", "in", "-o", "a.mr"])[None]] == [0, 0, 1]
