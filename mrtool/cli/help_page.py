"""A command's help, with the few options that matter first and the rest under titles."""

from typing import Any

from typer.core import TyperGroup

from mrtool.cli.paths import PathCommand


class MainGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """Typer lists groups last, but a new user starts with `convert`."""
        return sorted(self.commands, key=lambda name: name != "convert")


class GroupedCommand(PathCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Typer draws groups only through rich, which is slow to import."""
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or "Options"
            if record := parameter.get_help_record(ctx):
                groups.setdefault(
                    "Arguments" if parameter.param_type_name == "argument" else title, []
                ).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)
