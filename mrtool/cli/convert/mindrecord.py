"""`mrtool convert mindrecord`."""

from mrtool.cli.convert.shared import converter
from mrtool.cli.options import argument, names

command = converter(
    "MindRecord",
    """Merge, reshard, compact, shuffle or split existing sets.

    --map NEW=OLD renames a field, and --schema gives fields other types.

    \b
    Example:
      mrtool convert mindrecord 2024.mr0 2025.mr0 -o all.mr --shards 8 --shuffle
    """,
    paths=argument("INPUT...", "Sets, or folders of sets."),
    fields=names("Keep only these fields, by their old names."),
)
