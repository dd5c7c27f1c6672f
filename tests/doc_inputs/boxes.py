from tests.support.boxes import labelme_json, manifest_line, write_boxes
from tests.support.images import write_coco, write_files, write_images, write_voc
from tests.support.needs import need_module

IMAGES = [[(n % 2, 10, 5, 30 + n, 40)] for n in range(10)]


def prepare(folder):
    need_module("pycocotools")
    write_coco(folder / "coco")
    write_voc(folder / "VOCdevkit" / "VOC2007")
    write_boxes(folder / "helmets", "Yolo", IMAGES)
    write_boxes(folder / "faces", "Boxes", IMAGES).rename(folder / "train.txt")
    triangle = labelme_json(("crack", "polygon", [[2, 3], [40, 3], [20, 30]]))
    write_files(write_images(folder / "cracks", "a.jpg"), {"a.json": triangle})
    write_images(folder / "my-bucket", "pets/a.jpg", "pets/b.jpg")
    lines = (
        manifest_line(f"s3://my-bucket/pets/{n}.jpg", "cat", usage=u) for n, u in zip("ab", ("TRAIN", "EVAL"))
    )
    write_files(folder, {"V001.manifest": "".join(lines)})
