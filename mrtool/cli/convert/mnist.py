"""`mrtool convert mnist`."""

from mrtool.cli.convert.shared import converter
from mrtool.cli.options import argument, value

command = converter(
    "Mnist",
    """MNIST, Fashion-MNIST and other idx files, without loss.

    The schemas are mnist (default) and mnist-png. The columns are image and label.

    \b
    Example:
      mrtool convert mnist fashion-mnist/ -o "fashion_{split}.mindrecord"
    """,
    path=argument("INPUT", "An idx file of images, or a folder of them."),
    labels=value("FILE", "The labels, if they are not beside the images."),
)
