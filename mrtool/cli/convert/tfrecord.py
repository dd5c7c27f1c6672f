"""`mrtool convert tfrecord`."""

import mrtool
from mrtool.cli.convert import columns
from mrtool.cli.convert.shared import converts


@converts
def command(
    paths: columns.Inputs,
    select: columns.Select = None,
    drop: columns.Drop = None,
    types: columns.Types = None,
    fill: columns.Fill = None,
    save_schema: columns.SaveSchema = None,
) -> "mrtool.TFRecord":
    """TFRecord files of Example records, without TensorFlow.

    Each feature is a column. Checksums are verified, and compression is told by content.

    \b
    Example:
      mrtool convert tfrecord 'train-*' -o train.mindrecord --map image=image/encoded
    """
    return mrtool.TFRecord(
        paths,
        columns.names(select),
        columns.names(drop),
        columns.types(types),
        columns.fills(fill),
        save_schema,
    )
