"""`mrtool convert manifest`."""

from mrtool.cli.convert.shared import ENCODING, LABELS, LISTED_BOXES, converter
from mrtool.cli.options import argument, switch

command = converter(
    "Manifest",
    """A manifest of ModelArts, for classification or detection. Each usage becomes a set.

    Classes take the schemas and columns of convert images, and boxes those of convert coco.

    \b
    Example:
      mrtool convert manifest V001.manifest --root my-bucket -o "{split}.mindrecord"
    """,
    paths=argument("INPUT...", "The manifest."),
    **LISTED_BOXES,
    trust_labels=LABELS["trust_labels"],
    skip_difficult=switch("Leave out boxes marked difficult."),
    encoding=ENCODING,
)
