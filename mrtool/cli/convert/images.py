"""`mrtool convert images`."""

from mrtool.cli.convert.shared import CLASSES, COLUMNS, ENCODING, IMAGES, converter
from mrtool.cli.options import argument, group, names, repeated, switch, value

command = converter(
    "Images",
    """Images with classes or captions, each checked for damage.

    It reads class folders, archives and lists.
    The schemas are images (default), images-unlabelled and images-pixels. The columns are image, label,
    class_name, file_name, width and height. Hugging Face datasets and WebDataset tars keep their other columns.

    \b
    Example:
      mrtool convert images flowers/ -o flowers.mindrecord --split train=0.9,val=0.1
    """,
    paths=argument("INPUT...", "Folders, zip or tar archives, lists, or Parquet files."),
    layout=value(
        "auto|classes|splits|class-splits|flat", "What the top folders are. With flat there are no labels."
    ),
    classes=CLASSES,
    numeric_labels=switch("Give the class named 10 the label 10."),
    trust_labels=switch("Take the labels as classes even where they look like something else."),
    **group(
        "Captions and other columns",
        keep=names("Also store these columns, such as file_name, with text as it is written.", "A,B|all"),
        multi_label=switch("Read several classes per image, and store a 1 for each."),
        **{name: COLUMNS[name] for name in ("drop", "types", "fill")},
    ),
    **IMAGES,
    **group(
        "Lists",
        label_files=repeated(
            "FILE",
            "A list of labels inside the input; repeatable. Or .txt or .cls, for one file per image.",
        ),
        root=value("FOLDER|ARCHIVE", "Where a list's paths start. Default: beside the list."),
        path_column=value("NAME", "The column of a list that has the paths."),
        label_column=value("NAME", "The column of a list that has the labels."),
        encoding=ENCODING,
    ),
)
