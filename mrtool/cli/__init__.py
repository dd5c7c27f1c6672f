"""The command line: options and rendering, a file a command. Commands import their work only when they run."""

from mrtool.cli.app import main

__all__ = ["main"]
