"""`mrtool convert voc`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli.convert import image_options as shared
from mrtool.cli.convert.shared import converts


@converts
def command(
    path: Annotated[Path, typer.Argument(metavar="INPUT", help="The dataset's folder, or an archive of it.")],
    image_sets: Annotated[
        Optional[str],
        typer.Option(metavar="A,B|all", help="Lists in ImageSets/Main. Default: train, val and test."),
    ] = None,
    images: shared.ImagesPlace = None,
    classes: shared.Classes = None,
    trainer: shared.Trainer = None,
    max_boxes: shared.MaxBoxes = None,
    overflow: shared.Overflow = "fail",
    skip_difficult: Annotated[
        bool, typer.Option("--skip-difficult", help="Leave out boxes marked difficult.")
    ] = False,
    zero_based: Annotated[
        bool, typer.Option("--zero-based", help="Take 1 from each coordinate, as VOC counts from 1.")
    ] = False,
    check: shared.Check = "decode",
    exif: shared.Exif = "report",
    max_pixels: shared.MaxPixels = shared.MAX_PIXELS,
) -> "mrtool.Voc":
    """Images with boxes in Pascal VOC's format, as a detector expects them.

    The schemas and columns are those of convert coco.

    \b
    Example:
      mrtool convert voc VOCdevkit/VOC2007 -o 'voc_{split}.mindrecord' --image-sets trainval,test
    """
    return mrtool.Voc(
        path, image_sets=image_sets, images=images, classes=classes, trainer=trainer, max_boxes=max_boxes,
        overflow=overflow, skip_difficult=skip_difficult, zero_based=zero_based, check=check, exif=exif,
        max_pixels=max_pixels,
    )  # fmt: skip
