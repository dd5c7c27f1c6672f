"""`mrtool convert images`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli.convert.image_options import MAX_PIXELS, Check, Classes, Exif, MaxPixels
from mrtool.cli.convert.shared import converts


@converts
def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Folders, zip or tar archives, or lists.")
    ],
    layout: Annotated[
        str,
        typer.Option(
            metavar="auto|classes|splits|flat",
            help="What the top folders are. With flat there are no labels.",
        ),
    ] = "auto",
    classes: Classes = None,
    numeric_labels: Annotated[
        bool, typer.Option("--numeric-labels", help="Give the class named 10 the label 10.")
    ] = False,
    check: Check = "decode",
    exif: Exif = "report",
    resize: Annotated[
        Optional[str], typer.Option(metavar="N|WxH", help="Scale the shorter side to N, or both sides.")
    ] = None,
    crop: Annotated[
        Optional[str], typer.Option(metavar="N|WxH", help="Keep the centre, after resizing.")
    ] = None,
    quality: Annotated[int, typer.Option(metavar="1-100", help="Of JPEGs that are encoded anew.")] = 95,
    max_pixels: MaxPixels = MAX_PIXELS,
    root: Annotated[
        Optional[Path],
        typer.Option(metavar="FOLDER|ARCHIVE", help="Where a list's paths start. Default: beside the list."),
    ] = None,
    path_column: Annotated[
        Optional[str], typer.Option(metavar="NAME", help="The column of a list that has the paths.")
    ] = None,
    label_column: Annotated[
        Optional[str], typer.Option(metavar="NAME", help="The column of a list that has the labels.")
    ] = None,
    encoding: Annotated[
        Optional[str], typer.Option(metavar="NAME", help="The encoding of a list, such as gbk.")
    ] = None,
) -> "mrtool.Images":
    """Images in class folders, archives or lists, each checked so that MindSpore will decode it.

    The schemas are images (default), images-unlabelled and images-pixels. The columns are image, label,
    class_name, file_name, width and height.

    \b
    Example:
      mrtool convert images flowers/ -o flowers.mindrecord --split train=0.9,val=0.1
    """
    return mrtool.Images(
        paths,
        layout=layout,
        classes=classes,
        numeric_labels=numeric_labels,
        check=check,
        exif=exif,
        resize=resize,
        crop=crop,
        quality=quality,
        max_pixels=max_pixels,
        root=root,
        path_column=path_column,
        label_column=label_column,
        encoding=encoding,
    )
