"""The options that the conversions of images and of boxes share."""

from pathlib import Path
from typing import Annotated, Optional

import typer

# The library's own constant would be a heavy import.
MAX_PIXELS = 128_000_000

Classes = Annotated[
    Optional[str],
    typer.Option(metavar="FILE|SET|A,B", help="Number the classes by a list, a label map or an earlier set."),
]
Check = Annotated[
    str, typer.Option(metavar="decode|header|none", help="How thoroughly each image is checked.")
]
Exif = Annotated[
    str,
    typer.Option(metavar="report|apply", help="Count photos with an EXIF rotation, or turn them upright."),
]
MaxPixels = Annotated[int, typer.Option(metavar="N", help="Refuse images of more pixels.")]
ImagesPlace = Annotated[
    Optional[Path],
    typer.Option(metavar="FOLDER|ARCHIVE", help="Where the images are, if not in a usual place."),
]
Trainer = Annotated[
    Optional[str],
    typer.Option(
        metavar="yolov3|ssd|faster-rcnn", help="Whose order of coordinates a schema of your own takes."
    ),
]
MaxBoxes = Annotated[
    Optional[int], typer.Option(metavar="N", help="Pad each image to N boxes, for a fixed shape.")
]
Overflow = Annotated[
    str, typer.Option(metavar="fail|truncate", help="What becomes of an image with more boxes than that.")
]
