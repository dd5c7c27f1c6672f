"""The work folder as a source and a later run see it: scratch files, and what tells one run from another."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mrtool.dataset.writing.staging import Staging
from mrtool.model.schema import Schema
from mrtool.pipeline.contract import Plan, Source
from mrtool.pipeline.input_survey import InputSurvey
from mrtool.pipeline.options import Options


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
