"""`mrtool convert coco`."""

from mrtool.cli.convert.shared import BOXES, ENCODING, EVALUATION, converter
from mrtool.cli.options import argument, switch

command = converter(
    "Coco",
    """Images with boxes in COCO's format.

    The schemas are yolov3 (default), ssd, faster-rcnn, mask-rcnn and deeplab. The columns are image,
    annotation, img_id, box_count, file_name, width, height, mask and mask_shape.

    \b
    Example:
      mrtool convert coco coco/annotations/instances_train2017.json -o ssd.mindrecord --schema ssd --shards 8
    """,
    paths=argument("INPUT...", "JSON files of annotations, or the dataset's folder."),
    **BOXES,
    skip_crowds=switch("Leave out boxes marked iscrowd."),
    evaluation=EVALUATION,
    encoding=ENCODING,
)
