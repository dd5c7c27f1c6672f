"""Each annotation gets its own image, and the files beside them stop a run only if they hold more."""

import json
from pathlib import Path

import pytest

from tests.support.boxes import FORMATS, write_boxes
from tests.support.images import jpeg, mask_png, pixels_of, rows_in, write_files
from tests.support.needs import need_module

BOXES = [[(0, 1, 2, 30, 40)], [(0, 3, 4, 20, 30)]]
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
OUT = "-o", "a.mr", "--workers", 1
each_tool = pytest.mark.parametrize("source", ["Voc", "Yolo", "Labelme"])


def annotations(source, folder, boxes=BOXES):
    files = {Path(name).name: text for name, text in FORMATS[source](boxes)[0].items()}
    write_files(Path(folder), {name: text for name, text in files.items() if name[0].isdigit()})


def photos(folder, first):
    write_files(Path(folder), {f"{n}.jpg": jpeg(first + n) for n in range(2)})
    return [jpeg(first), jpeg(first + 1)]


def images(rows):
    return [row["image"] for row in rows]


@each_tool
@pytest.mark.parametrize("name", ["{}", "{}_images", "{}2017/photos"])
def test_each_part_gets_its_own_among_the_given_images(cli, source, name):
    train, val = photos(f"photos/{name.format('train')}", 0), photos(f"photos/{name.format('val')}", 2)
    annotations(source, "in/train")
    annotations(source, "in/val")
    cli("convert", source.lower(), "in", "--images", "photos", *OUT)
    assert (images(rows_in("a_train.mr")), images(rows_in("a_val.mr"))) == (train, val)
    cli("convert", source.lower(), "in/val", "--images", "photos", "-o", "b.mr", "--workers", 1)
    assert images(rows_in("b.mr")) == val


@each_tool
@pytest.mark.parametrize("given", ["photos", "photos/train"])
def test_a_part_does_not_take_the_images_of_another(cli, source, given):
    photos("photos/train", 0)
    annotations(source, "in/train")
    annotations(source, "in/val", BOXES[::-1])
    assert "part" in cli("convert", source.lower(), "in", "--images", given, *OUT, code=1).err


@pytest.mark.parametrize(("kind", "values"), [("images", ["0", "1"]), ("boxes", ["1,2,3,4,0", "5,6,7,8,0"])])
def test_a_list_does_not_take_the_images_of_another_part(cli, kind, values):
    photos("photos", 0)
    lines = "0.jpg {}\n1.jpg {}\n".format
    write_files(Path(), {"train.txt": lines(*values), "val.txt": lines(*values[::-1])})
    assert "same images" in cli("convert", kind, "train.txt", "val.txt", "--root", "photos", *OUT, code=1).err


def test_lists_that_start_alike_do_not_share_their_images(cli):
    write_files(Path("photos"), {f"{n}.jpg": jpeg(0) for n in range(300)})
    for name, of_each_class in (("train", 150), ("val", 110)):
        lines = (f"{n}.jpg {n // of_each_class}\n" for n in range(2 * of_each_class))
        write_files(Path(), {f"{name}.txt": "".join(lines)})
    assert (
        "same images"
        in cli("convert", "images", "train.txt", "val.txt", "--root", "photos", *OUT, code=1).err
    )


@each_tool
def test_the_user_may_give_a_part_the_folder_of_another(follow, source):
    wanted = photos("photos/train", 0)
    annotations(source, "val")
    assert list(map(images, follow("convert", source.lower(), "val", "--images", "photos", *OUT))) == [wanted]


def test_parts_of_yolo_may_share_a_folder_of_images(cli):
    train, val = photos("photos", 0)
    write_files(Path("in"), dict.fromkeys(["train/0.txt", "val/1.txt"], "0 0.5 0.5 0.2 0.2"))
    cli("convert", "yolo", "in", "--images", "photos", "--schema", "faster-rcnn", *OUT)
    assert (images(rows_in("a_train.mr")), images(rows_in("a_val.mr"))) == ([train], [val])


def test_the_user_chooses_between_two_columns_of_masks(follow):
    write_files(
        Path(), {"a.png": mask_png([[7, 9]]), "b.png": mask_png([[0, 1]]), "c.png": mask_png([[2, 0]])}
    )
    write_files(Path(), {"a.csv": "image,mask,label\na.png,b.png,c.png\n"})
    found = follow("convert", "masks", "a.csv", *OUT)
    assert [pixels_of(row["label"]).max() for (row,) in found] == [2, 1]


def test_masks_that_are_arrays_get_a_pointer_to_rows(cli):
    write_files(Path("in"), {"images/0.jpg": jpeg(0), "truth/0.mat": b"MATLAB"})
    assert "mrtool.Rows" in cli("convert", "masks", "in", *OUT, code=1).err


@each_tool
def test_two_given_folders_with_the_same_names_stop_the_run(follow, source):
    wanted = [photos("photos/day", 0), photos("photos/night", 2)]
    annotations(source, "in")
    assert list(map(images, follow("convert", source.lower(), "in", "--images", "photos", *OUT))) == wanted


@pytest.mark.parametrize("source", ["Voc", "Labelme"])
def test_the_folders_of_images_may_mirror_those_of_annotations(cli, source):
    train, val = photos("in/images/train", 0), photos("in/images/val", 2)
    annotations(source, "in/annotations/train")
    annotations(source, "in/annotations/val")
    cli("convert", source.lower(), "in", *OUT)
    assert (images(rows_in("a_train.mr")), images(rows_in("a_val.mr"))) == (train, val)


@pytest.mark.parametrize(("source", "kind"), [("Voc", "xml"), ("Labelme", "json")])
def test_a_copied_annotation_does_not_take_the_image_of_its_original(cli, source, kind):
    photos("in", 0)
    annotations(source, "in")
    text = Path(f"in/0.{kind}").read_text("utf-8")
    copy = text.replace("<annotation>", "<annotation><filename>0.jpg</filename>")
    write_files(
        Path("in"),
        {f"2.{kind}": json.dumps({**json.loads(text), "imagePath": "0.jpg"}) if kind == "json" else copy},
    )
    assert "2.jpg" in cli("convert", source.lower(), "in", *OUT, code=1).err


def test_the_masks_of_one_part_do_not_go_with_the_images_of_another(cli):
    write_files(Path("in"), {"images/train/0.png": mask_png([[7, 9]]), "masks/val/0.png": mask_png([[0, 1]])})
    assert "--masks" in cli("convert", "masks", "in", *OUT, code=1).err


@pytest.mark.parametrize(("source", "other"), [("Voc", "Yolo"), ("Yolo", "Voc"), ("Labelme", "Voc")])
def test_copies_in_another_format_stop_nothing(cli, source, other):
    write_boxes(Path("in"), source, BOXES)
    annotations(other, "in/copies")
    write_files(Path("in"), {"boxes.csv": f"{HEADER}0.jpg,cat,1,2,30,40\n1.jpg,cat,3,4,20,30\n"})
    cli("convert", source.lower(), "in", *OUT)
    assert [row["annotation"][0][:4] for row in rows_in("a.mr")] == [[1, 2, 30, 40], [3, 4, 20, 30]]


@pytest.mark.parametrize(
    ("name", "text"),
    [("test.csv", f"{HEADER}1.jpg,cat,3,4,20,30\n"), ("0.txt", "A cat."), ("7.txt", "0 0.5 0.5 0.1 0.1\n")],
)
def test_a_file_that_tells_more_is_no_copy(follow, name, text):
    write_boxes(Path("in"), "Voc", BOXES)
    write_files(Path("in"), {name: text})
    assert list(map(len, follow("convert", "voc", "in", *OUT, seen=name))) == [2]


TRIANGLE = [2, 2, 30, 2, 30, 30]
COCO = {
    "images": [{"id": 1, "file_name": "0.jpg"}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [2, 2, 28, 28], "segmentation": [TRIANGLE]}],
}
SHAPES = {"shapes": [{"label": "cat", "shape_type": "polygon", "points": [[2, 2], [30, 2], [30, 30]]}]}


@pytest.mark.parametrize(
    ("given", "name", "text"),
    [
        ("in", "0.json", json.dumps(SHAPES)),
        ("in", "0.txt", "0 0.1 0.1 0.6 0.1 0.6 0.7\n"),
        ("in", "all.json", json.dumps(COCO)),
        ("in/all.json", "all.json", json.dumps(COCO)),
    ],
    ids=["labelme", "yolo", "coco", "coco file"],
)
def test_polygons_in_place_of_masks_lead_to_the_command_that_draws_them(follow, given, name, text):
    need_module("pycocotools")
    write_files(Path("in"), {"0.jpg": jpeg(0), name: text})
    ((row,),) = follow("convert", "masks", given, *OUT)
    assert set(pixels_of(row["label"]).ravel().tolist()) == {0, 1}


def test_two_paths_of_coco_never_become_one_file(cli):
    images = [{"id": 1, "file_name": "/day/0.jpg"}, {"id": 2, "file_name": "/night/0.jpg"}]
    write_files(Path(), {"0.jpg": jpeg(0), "a.json": json.dumps({**COCO, "images": images})})
    assert "/night/0.jpg" in cli("convert", "coco", "a.json", *OUT, code=1).err


def test_coco_takes_the_folder_that_it_names_before_namesakes_beside_it(cli):
    wanted, _ = photos("in/images", 0), photos("in/annotations/train", 2)
    named = {**COCO, "images": [{"id": 1, "file_name": "images/0.jpg"}]}
    write_files(Path("in"), {"annotations/train.json": json.dumps(named)})
    cli("convert", "coco", "in/annotations/train.json", *OUT)
    assert images(rows_in("a.mr")) == wanted[:1]


@pytest.mark.parametrize(("kind", "values"), [("images", ["0", "1"]), ("boxes", ["1,2,3,4,0", "5,6,7,8,0"])])
def test_a_relative_path_loses_its_last_folder_only_in_a_root(cli, kind, values):
    wanted = photos("train", 0)
    for name, folder in (("other", "../other"), ("val", "val"), ("own", "data/train")):
        write_files(
            Path("train"), {f"{name}.txt": f"{folder}/0.jpg {values[0]}\n{folder}/1.jpg {values[1]}\n"}
        )
    assert "--root" in cli("convert", kind, "train/other.txt", *OUT, code=1).err
    assert "val/0.jpg" in cli("convert", kind, "train/val.txt", "--root", "train", *OUT, code=1).err.replace(
        "\\", "/"
    )
    for arguments in (["train/other.txt", "--root", "train"], ["train/own.txt"]):
        cli("convert", kind, *arguments, *OUT, "--overwrite")
        assert images(rows_in("a.mr")) == wanted


@pytest.mark.parametrize("source", ["Yolo", "Labelme"])
def test_two_folders_of_annotations_do_not_take_the_same_images(cli, source):
    wanted = photos("photos/day", 0)
    annotations(source, "in/day")
    annotations(source, "in/night", BOXES[::-1])
    arguments = "convert", source.lower(), "in", "--images", "photos", *OUT
    assert "--exclude" in cli(*arguments, code=1).err
    cli(*arguments, "--exclude", "night")
    assert images(rows_in("a.mr")) == wanted


@pytest.mark.parametrize("source", ["Voc", "Labelme"])
def test_the_given_images_may_lie_in_numbered_folders(cli, source):
    write_files(Path("photos"), {f"batch{n}/{n}.jpg": jpeg(n) for n in range(2)})
    annotations(source, "in")
    cli("convert", source.lower(), "in", "--images", "photos", *OUT)
    assert images(rows_in("a.mr")) == [jpeg(0), jpeg(1)]


@pytest.mark.parametrize(
    "cell", ["[{'x': 1, 'y': 2, 'width': 3, 'height': 4}]", "[[1, 2, 3, 4], [5, 6, 7, 8]]"]
)
def test_a_list_of_boxes_in_a_cell_gets_a_pointer_to_rows(cli, cell):
    write_files(Path(), {"0.jpg": jpeg(0), "a.csv": f'image,bbox\n0.jpg,"{cell}"\n'})
    assert "mrtool.Rows" in cli("convert", "boxes", "a.csv", *OUT, code=1).err


@pytest.mark.parametrize(("given", "width"), [("in", None), ("plain.csv", None), ("stated.csv", 1000)])
def test_a_kept_size_is_that_of_the_image_unless_a_column_states_it(cli, given, width):
    write_files(Path("in"), {"cat/0.jpg": jpeg(0), "dog/1.jpg": jpeg(1)})
    lines = "path,label{}\nin/cat/0.jpg,cat{more}\nin/dog/1.jpg,dog{more}\n".format
    write_files(Path(), {"plain.csv": lines("", more=""), "stated.csv": lines(",width", more=",1000")})
    cli("convert", "images", given, "--keep", "width,height", *OUT)
    own_height, own_width = pixels_of(jpeg(0)).shape[:2]
    assert [(row["width"], row["height"]) for row in rows_in("a.mr")] == [
        (width or own_width, own_height)
    ] * 2


def test_a_suffix_that_no_mask_has_stops_the_run(cli):
    photos("in", 0)
    assert "--masks" in cli("convert", "masks", "in", "--mask-suffix", "_m", *OUT, code=1).err


def table_with(column, values):
    photos(".", 0)
    lines = "".join(f"{n}.jpg,1,2,30,40,{value}\n" for n, value in enumerate(values))
    write_files(Path(), {"a.csv": f"image,xmin,ymin,xmax,ymax,{column}\n{lines}"})
    return "convert", "boxes", "a.csv", *OUT


def labels(rows):
    return [row["annotation"][0][4] for row in rows]


def test_a_column_of_words_need_not_be_the_classes(follow):
    assert list(map(labels, follow(*table_with("source", ["usask", "ethz"])))) == [[1, 0], [0, 0]]


def test_a_column_of_numbers_that_is_named_for_classes_gives_them(cli):
    cli(*table_with("category_id", [2, 0]))
    assert labels(rows_in("a.mr")) == [2, 0]
