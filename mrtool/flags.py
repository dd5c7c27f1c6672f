"""Messages name options as flags. For a caller in Python, they are reworded to name arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

SWITCHES = {
    "any_order", "append", "append_again", "decode", "drop_duplicates", "dry_run", "duplicates", "evaluation",
    "fix_shapes", "keep_remainder", "lowercase", "mindspore", "move", "multi_label", "numeric_labels",
    "overwrite", "quick", "salvage", "shuffle", "skip_crowds", "skip_difficult", "verify", "verify_with_mindspore",
    "trust_labels", "zero_based",
}  # fmt: skip
"""The arguments whose flag takes no value in any command, besides those that start with `--no-`."""

_RENAMED = {"map": "columns", "type": "types", "rows": "n"}
# A flag that starts a clause is followed by its verb, or else by one of these values.
_CHOICES = {"apply", "classes", "fail", "flat", "ray", "skip", "splits", "stock", "truncate"}
_STARTS_CLAUSE = re.compile(r"(^|[.;:] |\(|\b(and|but|which|that|so|larger) )$")
_NEVER_A_VALUE = re.compile(r"an?|another|the|and|or|to|too|if|is|as|for|in|with|that|than|go|goes|has|lacks")
_COMMAND = r"\b(mrtool (convert|inspect|head|repair|relocate|export|run|diff)|ray start) .*?(?=[.,] |$)"
_QUOTED = r"""(?<!\w)('[^']*'|"[^"]*")"""
_VALUE = r'"[^"]*"|[.,](?=\s|$)|[^-\s]\S*?(?=[.,;)]?(\s|$))'
# Whole commands and quoted text are matched too, so that the flags inside them are left alone.
_FLAG = re.compile(
    rf"{_COMMAND}|{_QUOTED}|(?<![^\s(])--(?P<flag>[a-z][a-z-]*)(?=[.,;:)]?(\s|$))( (?P<word>{_VALUE}))?",
    re.MULTILINE,
)

_is_for_shell = False


@contextmanager
def keeping_flags() -> Iterator[None]:
    """Leave messages as they are: in a command, and in a worker, whose parent rewords them if need be."""
    global _is_for_shell
    before, _is_for_shell = _is_for_shell, True
    try:
        yield
    finally:
        _is_for_shell = before


def for_caller(message: str) -> str:
    """In Python, `add --on-error skip` reads `add on_error="skip"`."""
    return message if _is_for_shell or "--" not in message else _FLAG.sub(_as_argument, message)


def as_arguments(source: str | None, inputs: Sequence[str], options: Mapping[str, object]) -> str:
    """Spell what a caller in Python changes: `layout="flat"`, or `mrtool.Coco("a.json")`."""

    def spelled(value: object) -> str:
        return (
            repr(value) if value is None or isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
        )

    paths = [spelled(inputs[0] if len(inputs) == 1 else inputs)] if inputs else ["..."] * bool(source)
    arguments = ", ".join([*paths, *(f"{name}={spelled(value)}" for name, value in options.items())])
    return f"mrtool.{source}({arguments})" if source else arguments


def argument_name(flag: str) -> str:
    name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
    return _RENAMED.get(name, name)


def _as_argument(match: re.Match[str]) -> str:
    flag, word = match["flag"], match["word"]
    if not flag:
        return match[0]
    name, rest = argument_name(flag), f" {word}" if word else ""
    if flag.startswith("no-") or name in SWITCHES:
        return f"{name}={not flag.startswith('no-')}{rest}"
    is_verb = (
        word and word.isalpha() and word.islower() and _STARTS_CLAUSE.search(match.string[: match.start()])
    )
    if not word or _NEVER_A_VALUE.fullmatch(word) or (is_verb and word not in _CHOICES):
        return f"`{name}`{rest}"
    key, equals, value = word.strip('"').partition("=")
    if equals and name != "split":
        return f'{name}={{"{key}": "{value}"}}'
    return f"{name}={word}" if word.isdigit() or word == "N" or word[0] == '"' else f'{name}="{word}"'
