"""The work folder as a source and a later run see it: scratch files, and what tells one run from another."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import xxhash

from mrtool._util.files import PathLike
from mrtool._util.input_watch import InputWatch, status_of, version_of
from mrtool.dataset.writing.staging import Staging
from mrtool.model.schema import Schema
from mrtool.pipeline.contract import Plan, Source
from mrtool.pipeline.options import Options
from mrtool.version import __version__

_FILES_A_LINE = 1000


class InputSurvey(InputWatch):
    """The files that a source reads while it plans are added first. The rest may be millions, and go to `log`."""

    def __init__(self, log: Path) -> None:
        super().__init__()
        self.log = log
        self._is_complete = False
        self._hash = xxhash.xxh3_128()
        self._is_repeatable = True
        self.at_risk: set[Path] = set()
        """The resolved paths of those inputs whose names an output might take."""
        self.side_outputs: set[Path] = set()
        """Those of the other files that the run would write which are inputs, under whatever name."""

    def complete(
        self, inputs: Iterable[PathLike], may_be_output: Callable[[str], bool], side_outputs: Iterable[Path]
    ) -> None:
        """Look at all inputs of a plan."""
        existing = {path: status for path in side_outputs if (status := status_of(str(path)))}

        def look(path: str) -> tuple[str, str]:
            status = status_of(path, follows_links=False)
            if is_link := bool(status and stat.S_ISLNK(status.st_mode)):
                status = status_of(path)
            version = version_of(status)
            self._hash.update(f"{path!a} {version}".encode())
            # The source reports a file that is not there, at its place among the rows.
            self._is_repeatable &= stat.S_ISREG(status.st_mode) if status else path != "-"
            if status and existing:
                self.side_outputs.update(
                    p for p, other in existing.items() if os.path.samestat(status, other)
                )
            if status and (is_link or may_be_output(os.path.basename(path))):  # noqa: PTH119
                self.at_risk.add(Path(path).resolve())
            return path, version

        every = (look(os.fspath(path)) for path in inputs)
        looks = (seen for seen in every if seen not in self._versions.items())
        with self.log.open("w", encoding="ascii") as log:
            while some := list(islice(looks, _FILES_A_LINE)):
                print(json.dumps(some), file=log)
        self._is_complete = True

    def fingerprint(self, *settings: object) -> str | None:
        """Equal for runs that give the same bytes. None if an input, such as a pipe, cannot be read twice."""
        digest = self._hash.copy()
        digest.update(ascii((__version__, settings)).encode())
        return digest.hexdigest() if self._is_repeatable else None

    def _seen(self) -> Iterator[tuple[str, str]]:
        yield from super()._seen()
        if self._is_complete:
            with self.log.open(encoding="ascii") as log:
                for line in log:
                    yield from json.loads(line)


class Work:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._scratch_files: dict[str, Path] = {}
        self._has_started = False
        self.inputs = InputSurvey(staging.path("inputs"))
        self.fingerprint: str | None = None
        """It is None if the run cannot be resumed."""
        self._forerunner: str | None = None

    def scratch_file(self, name: str) -> Path:
        # Until the fingerprint is known, the work folder may belong to a run on other input.
        if not self._has_started and name not in self._scratch_files:
            self._scratch_files[name] = self._staging.path(f"source-plan-{name}")
            self._scratch_files[name].unlink(missing_ok=True)
        return self._scratch_files.get(name) or self._staging.path(f"source-{name}")

    def identify(self, source: Source, plan: Plan, schema: Schema, options: Options) -> None:
        if plan.identity is None:
            return
        settings = source, plan.identity, schema, plan.metadata
        self.fingerprint = self.inputs.fingerprint(*settings, options.recipe)
        if plan.outlives_errors:
            # The tasks that a strict run finished had nothing to skip.
            strict = replace(options, skip_errors=False, rejects=None)
            self._forerunner = self.inputs.fingerprint(*settings, strict.recipe)

    def start(self, *, afresh: bool) -> bool:
        """Take over the work folder, and say whether it holds the work of an interrupted run like this one."""
        self._has_started = True
        spare = [*self._scratch_files.values(), self.inputs.log]
        if afresh:
            self._staging.resume(None, spare)
        return self._staging.resume(self.fingerprint, spare, self._forerunner)

    def remove_scratch_files(self) -> None:
        for path in self._staging.folder.glob("source-*"):
            # On Windows, a worker that ran ahead of the limit may hold it open. It then goes with the folder.
            with suppress(PermissionError):
                path.unlink(missing_ok=True)
