"""Generated samples go through every format into every schema that fits, and must equal a plain calculation."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mrtool
from tests.support.boxes import FORMATS, HEIGHT, NAMES, WIDTH, labelme_json, write_boxes
from tests.support.files import write_set
from tests.support.images import jpeg, metadata_of, pack, pixels_of, rows_in, saved, write_files, write_images
from tests.support.judge import mindspore_rows
from tests.support.needs import need_module

DETECTORS = ("yolov3", "ssd", "faster-rcnn")
# Each has the options, the scale, and the corner and size of the crop.
CHANGES = [
    ({}, (1, 1), (0, 0), (WIDTH, HEIGHT)),
    ({"resize": 24}, (0.5, 0.5), (0, 0), (32, 24)),
    ({"resize": "128x24"}, (2, 0.5), (0, 0), (128, 24)),
    ({"resize": 96, "crop": "64x32"}, (2, 2), (32, 32), (64, 32)),
]


@st.composite
def boxes(draw):
    """Even corners stay whole at half the size."""
    (a, c), (b, d) = (
        sorted(draw(st.lists(st.integers(0, side // 2), min_size=2, max_size=2, unique=True)))
        for side in (WIDTH, HEIGHT)
    )
    return draw(st.integers(0, len(NAMES) - 1)), 2 * a, 2 * b, 2 * c, 2 * d


# The first box outlasts any crop, so that no set is empty.
IMAGES = st.lists(st.lists(boxes(), min_size=1, max_size=3), max_size=2).map(
    lambda images: [[(0, 20, 20, 40, 28)], *images]
)
FEW = settings(max_examples=4, deadline=None)


def corners(a, b, c, d):
    return [a, b, c, b, c, d, a, d]


def write_table(folder, images):
    lines = [
        f"{n}.jpg,{NAMES[k]},{a},{b},{c},{d}\n" for n, some in enumerate(images) for k, a, b, c, d in some
    ]
    write_files(folder, {"a.csv": "filename,class,xmin,ymin,xmax,ymax\n" + "".join(lines)})
    return write_images(folder, *(f"{n}.jpg" for n in range(len(images)))) / "a.csv"


def write_polygons(folder, source, images):
    path = write_boxes(folder, source, images)
    if source == "Coco":
        document = json.loads(path.read_bytes())
        for item, (_, *box) in zip(document["annotations"], (box for some in images for box in some)):
            item["segmentation"] = [corners(*box)]
        path.write_text(json.dumps(document), "ascii")
    for n, some in enumerate(images):
        points = [(kind, np.reshape(corners(*box), (4, 2))) for kind, *box in some]
        if source == "Yolo":
            lines = (" ".join(map(str, [kind, *(own / (WIDTH, HEIGHT)).ravel()])) for kind, own in points)
            write_files(folder, {f"{n}.txt": "\n".join(lines)})
        if source == "Labelme":
            shapes = ((NAMES[kind], "polygon", own.tolist()) for kind, own in points)
            write_files(folder, {f"{n}.json": labelme_json(*shapes)})
    return path


def moved(some, change):
    _, scale, corner, size = change
    found = []
    for kind, *box in some:
        a, b, c, d = (min(max(v * scale[n % 2] - corner[n % 2], 0), size[n % 2]) for n, v in enumerate(box))
        found += [(kind, int(a), int(b), int(c), int(d))] if a < c and b < d else []
    return found


def annotations(images, schema):
    def laid_out(kind, a, b, c, d):
        return {"yolov3": [a, b, c, d, kind], "ssd": [b, a, d, c, kind + 1]}.get(
            schema, [a, b, c, d, kind + 1, 0]
        )

    nothing = [[0, 0, 0, 0, 0, 1]] if schema.endswith("rcnn") else None
    return list(filter(None, ([laid_out(*box) for box in some] or nothing for some in images)))


def painted(some, size):
    ids = np.zeros(size[::-1], np.uint8)
    for kind, a, b, c, d in some:
        ids[b:d, a:c] = kind + 1
    return ids


def converted(source, folder, schema):
    path = folder / f"{schema}.mr"
    mrtool.convert(source, path, schema=schema, workers=1, overwrite=True)
    return rows_in(path)


def values(png):
    return np.asarray(Image.open(io.BytesIO(png)))


@pytest.mark.parametrize("kind", [*FORMATS, "table"])
@FEW
@given(images=IMAGES, change=st.sampled_from(CHANGES))
def test_boxes_reach_every_detector(kind, images, change):
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), {"order": "xyxy", "first_class": 0} if kind == "Boxes" else {}
        path = (
            write_table(folder / "in", images)
            if kind == "table"
            else write_boxes(folder / "in", kind, images)
        )
        source = getattr(mrtool, kind, mrtool.Boxes)(
            path, classes=NAMES, keep="file_name", **options, **change[0]
        )
        expected = [moved(some, change) for some in images]
        for schema in DETECTORS:
            rows = converted(source, folder, schema)
            assert [row["annotation"] for row in rows] == annotations(expected, schema)
            assert {pixels_of(row["image"]).shape[1::-1] for row in rows} == {change[3]}
        assert [row["file_name"] for row in rows] == [f"{n}.jpg" for n in range(len(images))]


@pytest.mark.parametrize("kind", ["Coco", "Yolo", "Labelme"])
@FEW
@given(images=IMAGES, change=st.sampled_from(CHANGES))
def test_polygons_become_masks_of_instances_and_of_classes(kind, images, change):
    need_module("pycocotools")
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), {"lines": "polygons"} if kind == "Yolo" else {}
        source = getattr(mrtool, kind)(
            write_polygons(folder / "in", kind, images), classes=NAMES, **options, **change[0]
        )
        expected, size = [moved(some, change) for some in images], change[3]
        rows = converted(source, folder, "mask-rcnn")
        assert [row["annotation"] for row in rows] == annotations(expected, "mask-rcnn")
        for row, some in zip(rows, expected):
            masks = np.frombuffer(row["mask"], np.uint8).reshape(row["mask_shape"])
            assert np.array_equal(masks, [painted([box], size) > 0 for box in some] or [painted([], size)])
        # LabelMe's later shapes lie on top, and in the other formats the smaller ones do.
        for row, some in zip(converted(source, folder, "deeplab"), images):
            if kind != "Labelme":
                some = sorted(some, key=lambda box: -(box[3] - box[1]) * (box[4] - box[2]))
            assert np.array_equal(values(row["label"]), painted(moved(some, change), size))
        assert metadata_of(folder / "deeplab.mr")["classes"] == ["background", *NAMES]


@pytest.mark.parametrize("is_listed", [False, True])
@FEW
@given(images=IMAGES, change=st.sampled_from(CHANGES))
def test_masks_go_with_their_images(is_listed, images, change):
    with tempfile.TemporaryDirectory() as name:
        folder = write_images(Path(name), *(f"in/images/{n}.jpg" for n in range(len(images))))
        for n, some in enumerate(images):
            write_files(
                folder, {f"in/masks/{n}.png": saved(Image.fromarray(painted(some, (WIDTH, HEIGHT))), "PNG")}
            )
        write_files(
            folder, {"a.txt": "".join(f"in/images/{n}.jpg in/masks/{n}.png\n" for n in range(len(images)))}
        )
        rows = converted(
            mrtool.Masks(folder / ("a.txt" if is_listed else "in"), **change[0]), folder, "deeplab"
        )
        assert len(rows) == len(images)
        for row, some in zip(rows, images):
            assert np.array_equal(values(row["label"]), painted(moved(some, change), change[3]))
            assert pixels_of(row["data"]).shape[1::-1] == change[3]


@pytest.mark.parametrize("form", ["folders", "list", "metadata", "tar"])
@FEW
@given(kinds=st.lists(st.integers(0, 2), max_size=3).map(lambda kinds: sorted([0, 1, 2, *kinds])))
def test_classes_reach_every_schema_of_images(form, kinds):
    with tempfile.TemporaryDirectory() as name:
        folder = path = Path(name) / "in"
        names = [
            f"{NAMES[kind]}/{n}.jpg" if form == "folders" else f"{n}.jpg" for n, kind in enumerate(kinds)
        ]
        write_images(folder, *names)
        table = "file_name,label\n" + "".join(f"{n}.jpg,{NAMES[kind]}\n" for n, kind in enumerate(kinds))
        if form == "tar":
            write_files(folder, {f"{n}.cls": NAMES[kind] for n, kind in enumerate(kinds)})
            path = pack(folder, Path(name) / "a.tar")
        elif form != "folders":
            path = write_files(folder, {f"{form}.csv": table}) / ("list.csv" if form == "list" else "")
        step = -1 if form == "tar" else 1
        rows = converted(mrtool.Images(path), Path(name), "images")[::step]
        assert [(row["image"], row["label"]) for row in rows] == [
            (jpeg(n), kind) for n, kind in enumerate(kinds)
        ]
        rows = converted(mrtool.Images(path), Path(name), "images-pixels")[::step]
        assert [(row["image"], row["label"]) for row in rows] == [
            (pixels_of(jpeg(n)).tolist(), kind) for n, kind in enumerate(kinds)
        ]


@pytest.mark.parametrize("first", [*DETECTORS, "mask-rcnn"])
@FEW
@given(images=IMAGES)
def test_a_box_set_becomes_that_of_another_detector(first, images):
    need_module("pycocotools")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        converted(mrtool.Coco(write_polygons(folder / "in", "Coco", images)), folder, first)
        source = mrtool.MindRecord(folder / f"{first}.mr")
        for schema in DETECTORS:
            rows = converted(source, folder / "out", schema)
            assert [row["annotation"] for row in rows] == annotations(images, schema)
            assert [row["image"] for row in rows] == [jpeg(n) for n in range(len(images))]
            assert metadata_of(folder / f"out/{schema}.mr")["classes"][-3:] == NAMES
        if first == "mask-rcnn":
            row = converted(source, folder / "out", "deeplab")[0]
            assert np.array_equal(values(row["label"]), painted(images[0], (WIDTH, HEIGHT)))


def test_a_set_of_the_zoo_s_own_script_becomes_another_detector_s(cli):
    schema = {"image": {"type": "bytes"}, "annotation": {"type": "int64", "shape": [-1, 5]}}
    write_set(Path("a.mr"), [{"image": jpeg(), "annotation": [[1, 2, 30, 40, 2]]}], schema)
    cli("convert", "mindrecord", "a.mr", "--schema", "ssd", "-o", "coco0")
    assert [row["annotation"].tolist() for row in mindspore_rows("coco0")] == [[[2, 1, 40, 30, 3]]]
    # MindCV's SSD opens a set of that name.
    assert "file-name" not in cli("inspect", "coco0", "--schema", "ssd", "--json").out


def test_a_schema_that_the_input_has_no_facts_for_is_refused(cli, follow, tmp_path):
    write_boxes(tmp_path / "in", "Voc", [[(0, 1, 2, 3, 4)]])
    assert follow("convert", "voc", "in", "--schema", "deeplab", "-o", "a.mr", seen="no masks")
    assert follow("convert", "voc", "in", "--schema", "images", "-o", "a.mr", seen="cannot fill")
    cli("convert", "voc", "in", "-o", "b.mr")
    assert follow("convert", "mindrecord", "b.mr", "--schema", "deeplab", "-o", "c.mr", seen="no masks")


def test_a_coco_file_without_polygons_gives_no_masks(cli, tmp_path):
    need_module("pycocotools")
    write_boxes(tmp_path / "coco", "Coco", [[(0, 1, 2, 3, 4)]])
    assert (
        "no segmentation" in cli("convert", "coco", "coco", "--schema", "deeplab", "-o", "d.mr", code=1).err
    )


def test_a_stated_size_that_is_not_the_image_s_stops_the_run(follow, tmp_path):
    shape = "cat", "rectangle", [[10, 10], [20, 40]]
    write_files(write_images(tmp_path / "in", "a.jpg"), {"a.json": labelme_json(shape, imageWidth=128)})
    found = follow("convert", "labelme", "in", "-o", "a.mr", seen="128 x 48")
    assert [rows[0]["annotation"] for rows in found] == [[[10, 10, 20, 40, 0]], [[5, 10, 10, 40, 0]]]


def test_regions_to_ignore_and_holes_are_painted_as_labelme_paints_them(tmp_path):
    need_module("pycocotools")
    shapes = [("cat", (0, 0, 30, 30)), ("_background_", (10, 10, 20, 20)), ("__ignore__", (40, 0, 50, 10))]
    text = labelme_json(*((name, "rectangle", [box[:2], box[2:]]) for name, box in shapes))
    folder = write_files(write_images(tmp_path / "in", "a.jpg"), {"a.json": text})
    (row,) = converted(mrtool.Labelme(folder), tmp_path, "deeplab")
    assert np.bincount(values(row["label"]).ravel())[[1, 255]].tolist() == [800, 100]
    assert metadata_of("deeplab.mr")["classes"] == ["_background_", "cat"]
    converted(
        mrtool.Labelme(folder, classes=["__ignore__", "_background_", "dog", "cat"]), tmp_path, "deeplab"
    )
    assert metadata_of("deeplab.mr")["classes"] == ["_background_", "dog", "cat"]


def test_a_table_may_leave_the_order_of_its_numbers_open(follow, tmp_path):
    table = 'image_id,bbox,cell_type\na,"[1, 2, 30, 40]",cat\nb,,\n'
    write_files(write_images(tmp_path, "a.jpg", "b.jpg"), {"a.csv": table})
    found = follow("convert", "boxes", "a.csv", "--schema", "faster-rcnn", "-o", "a.mr", seen="two ways")
    assert [[row["annotation"] for row in rows] for rows in found] == [
        [[[1, 2, *corner, 1, 0]], [[0, 0, 0, 0, 0, 1]]] for corner in ([31, 42], [30, 40])
    ]


def test_a_set_of_placeholders_gives_no_other_set(cli, tmp_path):
    need_module("pycocotools")
    path = write_polygons(tmp_path / "in", "Coco", [[(0, 2, 2, 30, 40)]])
    cli("convert", "coco", path, "--schema", "mask-rcnn", "--evaluation", "-o", "a.mr")
    assert (
        "for scoring"
        in cli("convert", "mindrecord", "a.mr", "--schema", "faster-rcnn", "-o", "b.mr", code=1).err
    )
