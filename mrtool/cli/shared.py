"""The options that several commands have."""

from mrtool.cli.options import REQUIRED, Option, argument, group, switch, value

SET = argument("PATH", "A shard, its .db, a name without its number, or a folder.")
JSON = switch("Print the result as JSON.", "--json")
GEOMETRY = {
    "geometry": value("fit|stock", "Fit page sizes to the data (default), or use FileWriter's."),
    "like": value("FILE", "Take this set's geometry, so that both load in one list."),
}
BUCKET = group(
    "Buckets",
    endpoint=value("URL", "The server of obs:// and s3:// paths. Default: $OBS_ENDPOINT."),
    ca_bundle=value("FILE", "Trust this private CA for TLS."),
)


def output_option(text: str) -> Option:
    return value("OUT", text, "--output", "-o", default=REQUIRED)
