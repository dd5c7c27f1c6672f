"""`mrtool convert labelme`."""

from mrtool.cli.convert.shared import BOXES, EVALUATION, converter
from mrtool.cli.options import argument

command = converter(
    "Labelme",
    """Images with shapes in LabelMe's JSON files.

    The schemas and columns are those of convert coco. A polygon becomes its bounding box, or a mask.

    \b
    Example:
      mrtool convert labelme photos -o "{split}.mindrecord" --schema faster-rcnn --split train=0.9,val=0.1
    """,
    paths=argument("INPUT...", "The folder of the JSON files, or an archive of it."),
    **BOXES,
    evaluation=EVALUATION,
)
