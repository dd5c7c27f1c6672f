"""Jinja's sandbox, with the settings, filters and functions that templates on the Hugging Face Hub count on."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any, NoReturn

from mrtool._util.display import brief
from mrtool.errors import DataError, require

# Unicode keeps these code points for a program's own use, so no text should hold them.
OPEN, CLOSE = "\ufdd0", "\ufdd1"
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")

_DICT_ATTRIBUTES = frozenset(dir(dict))


@lru_cache(maxsize=4)
def compiled(source: str) -> Any:
    """The Jinja template, which writes `OPEN` and `CLOSE` for its generation tags."""
    as_filters = GENERATION_TAG.sub(
        lambda m: f"{m[1]}{'endfilter' if m[2] else 'filter generation'}{m[3]}", source
    )
    try:
        template = _environment().from_string(as_filters)
    except require("jinja2", "text").TemplateSyntaxError as error:
        raise DataError(
            f"The chat template {brief(source)} is not valid Jinja, at line {error.lineno}: {error.message}"
        ) from None
    # Every rendering copies these, which takes long from a ChainMap.
    template.globals = dict(template.globals)
    return template


def untagged(text: str) -> str:
    return text.replace(OPEN, "").replace(CLOSE, "")


def _environment() -> Any:
    # Jinja judges an attribute by its name and its owner's type. It wraps `str.format` and never judges it.
    safe: set[tuple[type, str]] = set()

    class Sandbox(require("jinja2.sandbox", "text").ImmutableSandboxedEnvironment):  # type: ignore[misc]
        """It allows just what its base allows, but looking up attributes was most of a rendering's time."""

        def getattr(self, obj: Any, attribute: str) -> Any:
            if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
                return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
            if (type(obj), attribute) in safe and (value := getattr(obj, attribute, None)) is not None:
                return value
            return super().getattr(obj, attribute)

        def is_safe_attribute(self, obj: Any, attribute: str, value: Any) -> bool:
            if super().is_safe_attribute(obj, attribute, value):
                safe.add((type(obj), attribute))
            return (type(obj), attribute) in safe

    environment = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    environment.filters.update(tojson=_to_json, generation=lambda text: f"{OPEN}{text}{CLOSE}")
    environment.globals["raise_exception"] = _refuse
    return environment


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML and sorts keys."""
    allowed = {key: options[key] for key in ("indent", "separators", "sort_keys") if key in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, **allowed)


def _refuse(message: str) -> NoReturn:
    raise DataError(message)
