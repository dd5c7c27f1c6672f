"""Notes of finished steps, which let a killed conversion go on."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from mrtool.dataset.staging import Staging


class Checkpoints:
    """Small JSON files in the work folder. One that was cut off counts as absent."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging

    def save(self, name: str, value: object) -> None:
        self._path(name).write_text(json.dumps(value), "ascii")

    def load(self, name: str) -> Any:
        try:
            return json.loads(self._path(name).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _path(self, name: str) -> Path:
        return self._staging.path(f"{name}.done")
