"""Display in Jupyter."""

from __future__ import annotations

import importlib


class ShownInNotebooks:
    """A notebook shows such an object as pictures."""

    def _repr_html_(self) -> str:
        # Jupyter asks the object itself, while the pictures are drawn far above it, so this import is by name.
        return str(importlib.import_module("mrtool.inspection.page.notebook").html_of(self))
