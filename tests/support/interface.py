"""Everything that a program may rely on, as a flat set of facts."""

import contextlib
import dataclasses
import inspect
import io
import json

import mrtool
import mrtool.mindrecord
from mrtool.cli import main
from scripts.command_reference import commands
from tests.support.corpus import copy_case
from tests.support.files import write_set

# Below these, the keys are the user's own names.
_NAMED_BY_DATA = {"schema", "metadata", "counts", "first_rows"}


def facts(folder):
    """`folder` must be the current one, and empty."""
    return {*_python(), *_options(), *_json_keys(folder), *_schemas()}


def _python():
    for module, prefix in ((mrtool, ""), (mrtool.mindrecord, "mindrecord.")):
        for name in module.__all__:
            yield from _object(prefix + name, getattr(module, name))


def _object(name, value):
    yield f"python {name}"
    if inspect.isfunction(value):
        yield from _parameters(name, value)
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield from (f"python {name} is a {base.__name__}" for base in value.__mro__[1:-3])
    elif inspect.isclass(value):
        yield from _members(name, value)


def _members(name, cls):
    # Users make writers, readers and sources. The other classes are only returned to them.
    if name.endswith(("Writer", "Reader")) or hasattr(cls, "plan"):
        yield from _parameters(name, cls)
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for member in {*fields, *dir(cls)} - {"plan", "of"}:
        if not member.startswith("_"):
            yield f"python {name}.{member}"
            if inspect.isfunction(getattr(cls, member, None)):
                yield from _parameters(f"{name}.{member}", getattr(cls, member))


def _parameters(name, function):
    required = []
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"python {name}({parameter.name}{position}{default})"
        required += [] if default else [parameter.name]
    yield f"python {name} requires {required}"


def _options():
    for name, command in commands():
        for parameter in command.params:
            if parameter.param_type_name == "option":
                kind = "" if parameter.is_flag else " VALUE"
                yield from (f"{name} {flag}{kind}" for flag in (*parameter.opts, *parameter.secondary_opts))


def _json_keys(folder):
    copy_case("interleaved-fixed-shape", folder / "damaged")
    write_set(folder / "sets/a.mr", metadata={"classes": ["x", "y", "z"]})
    write_set(folder / "sets/b.mr")
    for label, line in {
        "convert": "convert mindrecord sets/a.mr -o c.mr",
        "convert --dry-run": "convert mindrecord sets/a.mr -o d.mr --dry-run",
        "inspect": "inspect sets/a.mr",
        "inspect, damaged": "inspect damaged",
        "inspect, several": "inspect sets",
        "repair": "repair damaged -o e.mr",
        "relocate": "relocate c.mr moved/",
        "export": "export c.mr -o c.jsonl",
        "convert --append": "convert mindrecord sets/a.mr -o c.mr --append",
        "diff": "diff sets/a.mr c.mr",
    }.items():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([*line.split(), "--json"])
        yield from (f"json {label}: {key}" for key in _keys(json.loads(printed.getvalue())))


def _keys(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            if key not in _NAMED_BY_DATA:
                yield from _keys(item, f"{prefix}.{key}")


def _schemas():
    for name, document in mrtool.schemas().items():
        yield f"schema {name} {json.dumps([document['schema'], document.get('sizes')], sort_keys=True)}"
