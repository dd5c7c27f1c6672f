"""What a run lends to whoever looks at its input."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.inputs.exclusion import Exclusion
from mrtool.model.chunks import Engine


@dataclass(frozen=True)
class Workspace:
    engine: Engine
    """The engine runs a pass over the input ahead of the tasks, such as inferring types or counting tokens."""
    scratch_file: Callable[[str], Path]
    """This gives the path of a named work file that all workers can reach.

    A resumed run finds the files of the run before, except those that are asked for during `plan` itself.
    """
    progress: bool
    """Whether a pass ahead of the tasks should draw a bar."""
    watch: Callable[[Iterable[PathLike]], None]
    """This is given files before `plan` reads them, so that the run fails if they change from then on."""
    exclusion: Exclusion
