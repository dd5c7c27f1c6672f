"""A second import of Pillow, with settings of its own.

Pillow keeps its settings in its modules, where they belong to the whole process. Training scripts often allow
cut images, which would blind our checks, and to change that even briefly would affect their other threads.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import PIL

__all__ = ["Image", "UnidentifiedImageError"]

_PACKAGE = "_mrtool_pillow"
# Pillow has more, among them EPS, for which it would start another program.
_PLUGINS = ("Jpeg", "Mpo", "Png", "Bmp", "Tiff", "Ppm", "Gif", "WebP", "Avif", "Jpeg2K", "Qoi", "Pcx", "Tga")


def _import_again() -> Any:
    spec = importlib.util.spec_from_file_location(_PACKAGE, PIL.__file__)
    assert spec
    assert spec.loader
    package = sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    for plugin in _PLUGINS:
        # Older versions lack AVIF and QOI.
        with suppress(ModuleNotFoundError):
            importlib.import_module(f"{_PACKAGE}.{plugin}ImagePlugin")
    # The pixel limit is ours to check, and flaws in metadata, of which Pillow warns, do not matter.
    package.Image.MAX_IMAGE_PIXELS = None
    for module in vars(package).values():
        if hasattr(module, "warnings"):
            module.warnings = SimpleNamespace(warn=lambda *_arguments, **_options: None)
    return package


if TYPE_CHECKING:
    from PIL import Image, UnidentifiedImageError
else:
    _pillow = _import_again()
    Image, UnidentifiedImageError = _pillow.Image, _pillow.UnidentifiedImageError
