from tests.support.images import write_coco, write_voc


def prepare(folder):
    write_coco(folder / "coco")
    write_voc(folder / "VOCdevkit" / "VOC2007")
