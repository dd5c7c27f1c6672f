"""`mrtool convert table`."""

from mrtool.cli.convert.shared import COLUMNS, FILES, LABELS, SAVED_AS, converter
from mrtool.cli.options import group, names, number, on_or_off, pairs, value

command = converter(
    "Table",
    """CSV, TSV, xlsx, JSONL, JSON, Parquet, Arrow, npy and npz.

    Without --schema, each column gets the type that holds all its values unchanged.

    \b
    Example:
      mrtool convert table reviews.csv -o reviews.mindrecord --fill 0
    """,
    paths=FILES,
    **COLUMNS,
    **group("Labels", **LABELS),
    load=names("Store the files that this column names, as bytes.", "COLUMN"),
    root=value("FOLDER", "Where those paths start. Default: beside the table."),
    **group(
        "Faster training",
        stack=pairs("FIELD=COLUMNS", "Join columns of numbers into one array, like x=f* or x=a,b."),
        group=number("Put N samples in each row."),
        remainder=value("drop|keep", "What becomes of the samples that do not fill the last row."),
    ),
    **group(
        "NumPy files",
        per_file=on_or_off("Take each NumPy file as one sample, or as rows along its first axis."),
        folders=value("classes|fields", "With --per-file, what the folders are. Default: detected."),
    ),
    **SAVED_AS,
    **group("How the files were saved", decimal=value(".|,", "The decimal mark in CSV. Default: detected.")),
)
