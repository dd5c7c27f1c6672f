"""`mrtool convert mnist`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli.convert.shared import converts


@converts
def command(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="An idx file of images, or a folder of them.")
    ],
    labels: Annotated[
        Optional[Path], typer.Option(metavar="FILE", help="The labels, if they are not beside the images.")
    ] = None,
) -> "mrtool.Mnist":
    """MNIST, Fashion-MNIST and other idx files, without loss.

    The schemas are mnist (default) and mnist-png. The columns are image and label.

    \b
    Example:
      mrtool convert mnist fashion-mnist/ -o 'fashion_{split}.mindrecord'
    """
    return mrtool.Mnist(path, labels)
