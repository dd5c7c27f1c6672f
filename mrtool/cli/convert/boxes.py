"""`mrtool convert boxes`."""

from mrtool.cli.convert.shared import ENCODING, LISTED_BOXES, converter
from mrtool.cli.options import argument, number, switch, value

command = converter(
    "Boxes",
    """Images with boxes in a table or the model zoo's lists.

    A table has a box on each line, in columns like filename, class, xmin, ymin, xmax and ymax.
    In a list, a line is a path and its boxes, like a.jpg 10,20,110,220,0 5,5,60,60,1.
    The schemas are yolov3 (default), ssd and faster-rcnn. The columns are those of convert coco.

    \b
    Example:
      mrtool convert boxes train.txt --root images -o yolo.mindrecord --shards 8
    """,
    paths=argument("INPUT...", "Tables or lists, each of which becomes a set."),
    order=value(
        "xyxy|yxyx|xywh|cxcywh", "The four numbers of a box. Default: xyxy, but ssd needs it stated."
    ),
    first_class=number("The list's number for its first class, if not the trainer's.", metavar="0|1"),
    **LISTED_BOXES,
    skip_crowds=switch("Leave out boxes marked iscrowd."),
    encoding=ENCODING,
)
