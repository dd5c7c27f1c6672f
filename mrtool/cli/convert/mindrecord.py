"""`mrtool convert mindrecord`."""

from mrtool.cli.convert.shared import converter
from mrtool.cli.options import argument, names, value

command = converter(
    "MindRecord",
    """Merge, reshard, compact, shuffle, split or mix existing sets.

    --map NEW=OLD renames a field, and --schema gives fields other types.

    \b
    Examples:
      mrtool convert mindrecord 2024/ 2025/ -o all.mindrecord --shards 8 --shuffle
      mrtool convert mindrecord web/ code/ -o mix.mindrecord --weights 0.7,0.3
    """,
    paths=argument("INPUT...", "Sets, or folders of sets."),
    fields=names("Keep only these fields, by their old names."),
    drop=names("Leave out these fields."),
    weights=value("W,W,...", "Mix the inputs in these shares of the rows. --limit sets the total."),
)
