"""`mrtool convert tfrecord`."""

from mrtool.cli.convert.shared import COLUMNS, FILES, LABELS, converter
from mrtool.cli.options import group

command = converter(
    "TFRecord",
    """TFRecord files of Example records, without TensorFlow.

    Each feature is a column. Checksums are verified, and compression is detected.

    \b
    Example:
      mrtool convert tfrecord "train-*" -o train.mindrecord --map image=image/encoded
    """,
    paths=FILES,
    **COLUMNS,
    **group("Labels", **LABELS),
)
