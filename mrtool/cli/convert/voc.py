"""`mrtool convert voc`."""

from mrtool.cli.convert.shared import BOXES, converter
from mrtool.cli.options import argument, switch, value

command = converter(
    "Voc",
    """Images with boxes in Pascal VOC's format.

    The schemas and columns are those of convert coco.

    \b
    Example:
      mrtool convert voc VOCdevkit/VOC2007 -o "voc_{split}.mindrecord" --image-sets trainval,test
    """,
    path=argument("INPUT", "The dataset's folder, or an archive of it."),
    image_sets=value("A,B|all", "Lists in ImageSets/Main. Default: train, val and test."),
    **BOXES,
    skip_difficult=switch("Leave out boxes marked difficult."),
    zero_based=switch("Subtract 1 from each coordinate, since VOC counts from 1."),
)
