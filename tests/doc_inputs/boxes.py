from tests.support.boxes import labelme_json, manifest_line, write_boxes
from tests.support.images import mask_png, write_coco, write_files, write_images, write_masks, write_voc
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
    palette = [0, 0, 0, 128, 0, 0, 0, 128, 0, *[0] * 756, 224, 224, 192]
    write_masks(folder / "streets", a=mask_png([[0, 1]], palette), b=mask_png([[0, 0, 2, 255]], palette))
    write_images(folder / "photos", "a.jpg")
    drawing = mask_png([[(0, 0, 0), (128, 64, 128)]])
    write_files(folder, {"drawings/a.png": drawing, "colors.txt": "background 0 0 0\nroad 128 64 128\n"})
