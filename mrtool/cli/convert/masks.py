"""`mrtool convert masks`."""

from mrtool.cli.convert.shared import ENCODING, IMAGES, KEEP, converter
from mrtool.cli.options import argument, group, value

command = converter(
    "Masks",
    """Images with segmentation masks, as DeepLabV3 reads them.

    The schema is deeplab. The columns are image, mask, file_name, width and height.

    \b
    Examples:
      mrtool convert masks VOCdevkit/VOC2012 -o "voc_{split}.mindrecord"
      mrtool convert masks photos/ --masks drawings/ -o roads.mindrecord --colors colors.txt
    """,
    paths=argument("INPUT...", "A dataset's folder or archive, a folder of images, or lists of pairs."),
    masks=value("FOLDER|ARCHIVE", "Where the masks are, if not in a usual place."),
    colors=value("FILE|voc|NAME=RRGGBB,...", "The colour of each class, for colour masks."),
    ids=value("OLD=NEW,...|FILE|cityscapes", "Give values other ids, like 255=1. The id 255 is ignored."),
    classes=value("FILE|SET|A,B", "The name of each id, from 0. Any other id is a bad record."),
    keep=KEEP,
    **group(
        "Folders and lists",
        mask_suffix=value("TEXT", "What a mask's name adds to its image's, like _mask. Default: detected."),
        image_sets=value("A,B|all", "Lists in ImageSets/Segmentation. Default: train and val."),
        root=value("FOLDER|ARCHIVE", "Where a list's paths start. Default: beside the list."),
        drop=value("A,B", "Columns of a table to leave out, such as a second mask."),
        encoding=ENCODING,
    ),
    **IMAGES,
)
