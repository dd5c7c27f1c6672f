"""`mrtool convert coco`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli.convert import image_options as shared
from mrtool.cli.convert.shared import converts


@converts
def command(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="JSON files of annotations, or the dataset's folder."),
    ],
    images: shared.ImagesPlace = None,
    classes: shared.Classes = None,
    trainer: shared.Trainer = None,
    max_boxes: shared.MaxBoxes = None,
    overflow: shared.Overflow = "fail",
    skip_crowds: Annotated[
        bool, typer.Option("--skip-crowds", help="Leave out boxes marked iscrowd.")
    ] = False,
    check: shared.Check = "decode",
    exif: shared.Exif = "report",
    max_pixels: shared.MaxPixels = shared.MAX_PIXELS,
    encoding: Annotated[
        Optional[str], typer.Option(metavar="NAME", help="The encoding of the JSON, such as gbk.")
    ] = None,
) -> "mrtool.Coco":
    """Images with boxes in COCO's format, as a detector expects them.

    The schemas are yolov3 (default), ssd and faster-rcnn. The columns are image, annotation, img_id,
    box_count, file_name, width and height.

    \b
    Example:
      mrtool convert coco coco/annotations/instances_train2017.json -o ssd.mindrecord --schema ssd --shards 8
    """
    return mrtool.Coco(
        paths, images=images, classes=classes, trainer=trainer, max_boxes=max_boxes, overflow=overflow,
        skip_crowds=skip_crowds, check=check, exif=exif, max_pixels=max_pixels, encoding=encoding,
    )  # fmt: skip
