"""`mrtool convert cifar`."""

from pathlib import Path
from typing import Annotated

import typer

import mrtool
from mrtool.cli.convert.shared import converts


@converts
def command(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="The archive, its folder, or one batch file.")
    ],
) -> "mrtool.Cifar":
    """CIFAR-10 and CIFAR-100, binary or Python edition, without loss.

    The schemas are cifar10 and cifar100 (defaults), cifar10-png and cifar100-png. The columns are image and
    label, and for CIFAR-100 also fine_label and coarse_label.

    \b
    Example:
      mrtool convert cifar cifar-10-python.tar.gz -o 'cifar10_{split}.mindrecord'
    """
    return mrtool.Cifar(path)
