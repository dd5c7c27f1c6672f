"""`mrtool convert cifar`."""

from mrtool.cli.convert.shared import converter
from mrtool.cli.options import argument

command = converter(
    "Cifar",
    """CIFAR-10 and CIFAR-100, binary or Python edition.

    The schemas are cifar10 and cifar100 (defaults), cifar10-png and cifar100-png. The columns are image and
    label, and for CIFAR-100 also fine_label and coarse_label.

    \b
    Example:
      mrtool convert cifar cifar-10-python.tar.gz -o "cifar10_{split}.mindrecord"
    """,
    path=argument("INPUT", "The archive, its folder, or one batch file."),
)
