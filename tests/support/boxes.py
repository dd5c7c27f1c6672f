"""The same boxes in each format of annotations. An image is a list of (class, xmin, ymin, xmax, ymax)."""

import json

from tests.support.images import rows_in, voc_xml, write_files, write_images
from tests.support.judge import mindspore_rows

WIDTH, HEIGHT = 64, 48
NAMES = ["cat", "dog", "猫"]


def boxes_in(path):
    return [row["annotation"] for row in rows_in(path)]


def boxes_by_mindspore(path):
    return [row["annotation"].tolist() for row in mindspore_rows(path)]


def labelme_json(*shapes, **others):
    """Each shape is a label, a kind, its points, and perhaps a group."""
    keys = ("label", "shape_type", "points", "group_id")
    document = {
        "shapes": [dict(zip(keys, shape)) for shape in shapes],
        "imageWidth": WIDTH,
        "imageHeight": HEIGHT,
    }
    return json.dumps({**document, "imageData": None, **others}, ensure_ascii=False)


def manifest_line(source, *annotations, **others):
    """An annotation is the name of a class, or of an XML file."""
    items = [
        {"type": "modelarts/object_detection", "annotation-loc": item}
        if item.endswith(".xml")
        else {"type": "modelarts/image_classification", "name": item}
        for item in annotations
    ]
    return json.dumps({"source": source, "annotation": items, **others}, ensure_ascii=False) + "\n"


# Each gives the files of a format, and the input among them.
def _coco(images):
    boxes = [(n, *box) for n, boxes in enumerate(images) for box in boxes]
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(len(images))],
        "annotations": [
            {"image_id": n, "category_id": 5 + kind, "bbox": [a, b, c - a, d - b]}
            for n, kind, a, b, c, d in boxes
        ],
        "categories": [{"id": 5 + kind, "name": name} for kind, name in enumerate(NAMES)],
    }
    return {"a.json": json.dumps(document)}, "a.json"


def _voc(images):
    objects = ([(NAMES[kind], corners, 0) for kind, *corners in boxes] for boxes in images)
    return {f"{n}.xml": voc_xml(f"{n}.jpg", *some) for n, some in enumerate(objects)}, "."


def _yolo(images):
    def line(kind, a, b, c, d):
        shares = (a + c) / 2 / WIDTH, (b + d) / 2 / HEIGHT, (c - a) / WIDTH, (d - b) / HEIGHT
        return f"{kind} {' '.join(f'{share:.6f}' for share in shares)}\n"

    files = {f"{n}.txt": "".join(line(*box) for box in boxes) for n, boxes in enumerate(images)}
    return {**files, "classes.txt": "\n".join(NAMES)}, "."


def _labelme(images):
    shapes = (
        [(NAMES[kind], "rectangle", [[c, b], [a, d]]) for kind, a, b, c, d in boxes] for boxes in images
    )
    return {f"{n}.json": labelme_json(*some) for n, some in enumerate(shapes)}, "."


def _boxes(images):
    lines = (
        [f"{n}.jpg", *(f"{a},{b},{c},{d},{kind}" for kind, a, b, c, d in boxes)]
        for n, boxes in enumerate(images)
    )
    return {"a.txt": "\n".join(map(" ".join, lines))}, "a.txt"


def _manifest(images):
    lines = (manifest_line(f"obs://bucket/{n}.jpg", f"obs://bucket/{n}.xml") for n in range(len(images)))
    return {**_voc(images)[0], "a.manifest": "".join(lines)}, "a.manifest"


FORMATS = {
    "Coco": _coco,
    "Voc": _voc,
    "Yolo": _yolo,
    "Labelme": _labelme,
    "Boxes": _boxes,
    "Manifest": _manifest,
}


def write_boxes(folder, source, images):
    """Returns the input for the class named `source`."""
    files, name = FORMATS[source](images)
    write_images(folder, *(f"{n}.jpg" for n in range(len(images))))
    return write_files(folder, files) / name
