"""What a program may rely on, as a flat set of facts. A release pins those that the user docs show."""

import contextlib
import dataclasses
import inspect
import io
import json
import re

import mrtool
import mrtool.mindrecord
from mrtool.cli import main
from scripts.command_reference import commands
from tests.support.corpus import copy_case
from tests.support.files import write_set

# Below these, the keys are the user's own names, or those of a report, which `inspect` pins.
_OPAQUE = {"schema", "metadata", "counts", "first_rows", "before", "after"}
# Besides the required arguments, the docs give these by position.
_BY_POSITION = {("head", "n"), ("relocate", "destination"), ("run", "arguments")}


def facts(folder):
    """Each fact, with the words that docs must have to show it. `folder` must be the current one, and empty."""
    return dict([*_python(), *_options(), *_json_keys(folder), *_schemas()])


def documented_facts(folder, project):
    pages = [project / "README.md", *(project / "docs").glob("*.md")]
    texts = [page.read_text("utf-8") for page in pages if page.name != "architecture.md"]
    code = " ".join(span for text in texts for span in re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    # The flag --seq-len shows the argument seq_len, and --no-header shows header.
    words = set(re.findall(r"\w+", code.replace("--no-", " ").replace("--", " ").replace("-", "_")))
    return {fact for fact, needed in facts(folder).items() if needed is not None and words.issuperset(needed)}


def _python():
    for module, prefix in ((mrtool, ""), (mrtool.mindrecord, "mindrecord.")):
        for name in module.__all__:
            yield from _object(prefix + name, getattr(module, name))


def _object(name, value):
    yield f"python {name}", []
    if inspect.isfunction(value) or hasattr(value, "plan"):
        yield from _parameters(name, value, [])
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield from ((f"python {name} is a {base.__name__}", [base.__name__]) for base in value.__mro__[1:-3])
    elif inspect.isclass(value):
        yield from _members(name, value)


def _members(name, cls):
    # Users make writers, readers and sources. The other classes are only returned to them.
    if name.endswith(("Writer", "Reader")):
        yield from _parameters(name, cls, [])
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for member in {*fields, *dir(cls)} - {"of"}:
        if not member.startswith("_"):
            yield f"python {name}.{member}", [member]
            if inspect.isfunction(getattr(cls, member, None)):
                yield from _parameters(f"{name}.{member}", getattr(cls, member), [member])


def _parameters(name, function, words):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if parameters:
        yield f"python {name} requires {required}", words
    for place, parameter in enumerate(parameters):
        if parameter.name in required:
            continue
        # The docs promise MindSpore's own signatures for that module.
        if name.startswith("mindrecord.") or (name, parameter.name) in _BY_POSITION:
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                yield f"python {name}({parameter.name} at {place})", words
        else:
            yield f"python {name}({parameter.name}=)", [*words, parameter.name]


def _options():
    """The reference shows every option, but those of every `convert` only once."""
    options = {name: set(_flags(command)) for name, command in commands()}
    shared = set.intersection(
        *(flags for name, flags in options.items() if name.startswith("mrtool convert "))
    )
    yield from ((f"mrtool convert {flag}", []) for flag in shared)
    for name, flags in options.items():
        for flag in flags:
            yield f"{name} {flag}", None if name.startswith("mrtool convert ") and flag in shared else []


def _flags(command):
    for parameter in command.params:
        if parameter.param_type_name == "option":
            kind = "" if parameter.is_flag else " VALUE"
            yield from (f"{flag}{kind}" for flag in (*parameter.opts, *parameter.secondary_opts))


def _json_keys(folder):
    copy_case("interleaved-fixed-shape", folder / "damaged")
    write_set(folder / "sets/a.mr", metadata={"classes": ["x", "y", "z"]})
    write_set(folder / "sets/b.mr")
    for label, line in [
        ("convert", "convert mindrecord sets/a.mr -o c.mr"),
        ("convert --dry-run", "convert mindrecord sets/a.mr -o d.mr --dry-run"),
        ("inspect", "inspect sets/a.mr"),
        ("inspect", "inspect damaged"),
        ("inspect, several", "inspect sets"),
        ("repair", "repair damaged -o e.mr"),
        ("relocate", "relocate c.mr moved/"),
        ("export", "export c.mr -o c.jsonl"),
        ("convert", "convert mindrecord sets/a.mr -o c.mr --append-again"),
        ("diff", "diff sets/a.mr c.mr"),
    ]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([*line.split(), "--json"])
        opaque = {*_OPAQUE, "sets"} if label == "inspect, several" else _OPAQUE
        for key in _keys(json.loads(printed.getvalue()), opaque):
            yield f"json {label}: {key}", re.findall(r"\w+", key)


def _keys(value, opaque, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, opaque, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            path = f"{prefix}.*" if prefix == ".fields" else f"{prefix}.{key}"
            yield path
            if key not in opaque:
                yield from _keys(item, opaque, path)


def _schemas():
    for name, document in mrtool.schemas().items():
        yield f"schema {name} {json.dumps([document['schema'], document.get('sizes')], sort_keys=True)}", []
