"""`mrtool convert mindrecord`."""

from mrtool.cli.convert.shared import converter
from mrtool.cli.options import argument, names, repeated, value

command = converter(
    "MindRecord",
    """Merge, reshard, compact, shuffle, split, mix or edit sets.

    --map NEW=OLD renames a field, and --schema gives fields other types.

    \b
    Examples:
      mrtool convert mindrecord 2024/ 2025/ -o all.mindrecord --shards 8 --shuffle
      mrtool convert mindrecord web/ code/ -o mix.mindrecord --weights 0.7,0.3
      mrtool convert mindrecord pets.mindrecord -o clean.mindrecord --where "width>=64" --relabel puppy=dog
    """,
    paths=argument("INPUT...", "Sets, or folders of sets."),
    fields=names("Keep only these fields, by their old names."),
    drop=names("Leave out these fields."),
    where=repeated("TEST", "Keep the rows that pass, like label=dog or width>=64; repeat it for each test."),
    drop_rows=value("FILE", "Leave out the rows listed there, one number per line, as view marks them."),
    relabel=repeated("OLD=NEW", "Rename a class, or merge it into another; repeat it for each."),
    weights=value("W,W,...", "Mix the inputs in these shares of the rows. --limit sets the total."),
)
