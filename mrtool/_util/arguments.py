"""Checks of the arguments that several public functions take."""

from __future__ import annotations

from numbers import Integral

from mrtool._util.display import brief
from mrtool.errors import UsageError


def whole_number(value: object, subject: str, least: int, most: int | None = None) -> int:
    """Return the value as a plain int, since a header cannot hold NumPy's. `subject` starts the error."""
    if isinstance(value, Integral) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    limits = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    raise UsageError(f"{subject} is {brief(value)}, but must be a whole number {limits}.")
