"""Small images, folders and datasets of them."""

import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import numpy as np
from PIL import Image

import mrtool
from tests.support.files import snapshot
from tests.support.judge import plain
from tests.support.needs import PROJECT, need_module


def picture(seed=0, size=(64, 48)):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def saved(image, kind="JPEG", orientation=None, **options):
    if orientation:
        exif = Image.Exif()
        exif[0x0112] = orientation
        options["exif"] = exif.tobytes()
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def jpeg(seed=0, **options):
    return saved(picture(seed), **options)


def pixels_of(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_images(folder, *names):
    return write_files(folder, {name: jpeg(seed) for seed, name in enumerate(names)})


def pack(folder, path, prefix=""):
    """A zip or tar archive with the files in reverse order."""
    files = list(snapshot(folder))[::-1]
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in files:
                archive.write(folder / name, prefix + name)
    else:
        with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "")) as archive:
            for name in files:
                archive.add(folder / name, prefix + name)
    return path


def rows_in(path):
    with mrtool.open(path) as data:
        return plain(data)


def labels_in(path):
    return [(row["file_name"], row["label"]) for row in rows_in(path)]


def metadata_of(path):
    return mrtool.open(path).metadata


def decoded_by_mindspore(images):
    """Pixels, or None where `vision.Decode` raises. In a child, since bad images can crash or hang it."""
    need_module("mindspore")
    command = [sys.executable, "-c", f"from {__name__} import decode_stdin; decode_stdin()"]
    done = subprocess.run(
        command, input=pickle.dumps(images), cwd=PROJECT, capture_output=True, check=True, timeout=200
    )
    return pickle.loads(done.stdout)


def decode_stdin():
    from mrtool._util.processes import private_stdout

    answers, results = private_stdout(), []
    decode = need_module("mindspore.dataset.vision").Decode()
    # MindSpore saves what it cannot decode in the current folder.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for data in pickle.load(sys.stdin.buffer):
            try:
                results.append(decode(np.frombuffer(data, np.uint8)))
            except RuntimeError:
                results.append(None)
        os.chdir(PROJECT)
    with answers:
        pickle.dump(results, answers)


def coco_document():
    """Image 7 has two boxes, 3 has a crowd, and 5 has none."""
    boxes = [(7, 18, [1, 2, 10, 20], 0), (3, 18, [0, 0, 64, 48], 1), (7, 2, [30.25, 5.75, 8.5, 9], 0)]
    return {
        "info": {"year": 2024},
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 48} for n in (7, 3, 5)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": kind, "bbox": box, "iscrowd": crowd, "area": 1}
            for n, (image, kind, box, crowd) in enumerate(boxes, 1)
        ],
        "categories": [
            {"id": 18, "name": "dog", "supercategory": "animal"},
            {"id": 2, "name": "bicycle", "supercategory": "vehicle"},
        ],
    }


def write_coco(folder, document=None, part="val2017"):
    write_images(folder / part, "7.jpg", "3.jpg", "5.jpg")
    name = f"annotations/instances_{part}.json"
    return write_files(folder, {name: json.dumps(document or coco_document())}) / name


def voc_xml(file_name, *objects):
    """Each object is a name, four corners and whether it is difficult."""
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    body = "".join(
        f"<object><name>{name}</name><difficult>{difficult}</difficult><truncated>0</truncated>"
        f"<bndbox>{sides.format(*corners)}</bndbox></object>\n"
        for name, corners, difficult in objects
    )
    size = "<size><width>64</width><height>48</height></size>"
    return f"<annotation>\n<filename>{file_name}</filename>\n{size}\n{body}</annotation>\n"


def write_voc(folder):
    write_images(folder / "JPEGImages", "000001.jpg", "000002.jpg", "000005.jpg", "000009.jpg")
    files = {
        "Annotations/000001.xml": voc_xml(
            "000001.jpg", ("dog", (1, 2, 11, 22), 0), ("cat", (5, 6, 30, 40), 1)
        ),
        "Annotations/000002.xml": voc_xml("000002.jpg", ("cat", (3, 4, 64, 48), 0)),
        "Annotations/000005.xml": voc_xml("000005.jpg", ("dog", (7, 8, 9, 10), 0)),
        "Annotations/000009.xml": voc_xml("000009.jpg"),
        "ImageSets/Main/train.txt": "000002\n000001\n",
        "ImageSets/Main/val.txt": "000005\n000009\n",
    }
    return write_files(folder, files)


def mask_png(rows, palette=None, size=(64, 48), kind="PNG", dtype=np.uint8):
    """A mask of equal blocks with these values, which are grey levels, indexes of `palette` or colours."""
    blocks = np.array(rows, dtype)
    image = Image.fromarray(blocks.repeat(size[1] // len(rows), 0).repeat(size[0] // len(rows[0]), 1))
    if palette:
        image.putpalette(palette)
    return saved(image, kind)


def write_masks(folder, **masks):
    """A photo in images/ and a mask in masks/ for each name."""
    masks = masks or {"a": mask_png([[0, 1]], [0, 0, 0, 128, 0, 0])}
    write_images(folder / "images", *(f"{name}.jpg" for name in masks))
    return write_files(folder, {f"masks/{name}.png": data for name, data in masks.items()})


def write_cifar(folder, edition="binary", hundred=False, protocol=2):
    """Returns the planes and the labels, coarse and fine, of six images: four to train on and two to test."""
    rng = np.random.default_rng(0)
    planes, labels = (
        rng.integers(0, 256, (6, 3072), np.uint8),
        rng.integers(0, [20, 100 if hundred else 10], (6, 2)),
    )
    batches = {"train": slice(4), "test": slice(4, 6)}
    if not hundred:
        batches = {"data_batch_1": slice(2), "data_batch_2": slice(2, 4), "test_batch": slice(4, 6)}
    names = [f"class{number}" for number in range(100 if hundred else 10)]
    if edition == "binary":
        records = np.hstack([labels[:, 0 if hundred else 1 :].astype(np.uint8), planes])
        files = {f"{name}.bin": records[rows].tobytes() for name, rows in batches.items()}
        files["fine_label_names.txt" if hundred else "batches.meta.txt"] = "\n".join(names) + "\n\n"
    else:
        keys = {b"coarse_labels": 0, b"fine_labels": 1} if hundred else {b"labels": 1}
        contents = {
            name: {b"data": planes[rows], **{key: labels[rows, at].tolist() for key, at in keys.items()}}
            for name, rows in batches.items()
        }
        contents["meta" if hundred else "batches.meta"] = {
            b"fine_label_names" if hundred else b"label_names": names
        }
        files = {name: pickle.dumps(content, protocol) for name, content in contents.items()}
    write_files(folder, files)
    return planes, labels
