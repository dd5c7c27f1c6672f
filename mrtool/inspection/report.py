"""What an inspection returns."""

from __future__ import annotations

from dataclasses import dataclass

from mrtool.inspection.findings import Finding


@dataclass(frozen=True)
class Report:
    """One set."""

    rows: int
    findings: tuple[Finding, ...]
