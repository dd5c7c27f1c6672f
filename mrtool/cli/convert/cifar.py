"""`mrtool convert cifar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrtool.cli.convert.shared import converts

if TYPE_CHECKING:
    from mrtool.sources.cifar import Cifar


@converts
def command(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="The archive, its folder, or one batch file.")
    ],
) -> "Cifar":
    """CIFAR-10 and CIFAR-100, binary or Python edition, without loss.

    The schemas are cifar10 and cifar100 (defaults), cifar10-png and cifar100-png. The columns are image and
    label, and for CIFAR-100 also fine_label and coarse_label.

    \b
    Example:
      mrtool convert cifar cifar-10-python.tar.gz -o 'cifar10_{split}.mindrecord'
    """
    from mrtool.sources.cifar import Cifar

    return Cifar(path)
