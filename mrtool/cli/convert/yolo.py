"""`mrtool convert yolo`."""

from mrtool.cli.convert.shared import BOXES, EVALUATION, converter
from mrtool.cli.options import argument, value

command = converter(
    "Yolo",
    """Images with boxes in YOLO's text files.

    The schemas and columns are those of convert coco. A polygon becomes its bounding box, or a mask.

    \b
    Example:
      mrtool convert yolo dataset/data.yaml -o "ssd_{split}.mindrecord" --schema ssd
    """,
    paths=argument("INPUT...", "The dataset's YAML or .data file, its folder, or an archive of it."),
    **BOXES,
    lines=value("boxes|polygons", "What longer lines are, if they could be either."),
    evaluation=EVALUATION,
)
