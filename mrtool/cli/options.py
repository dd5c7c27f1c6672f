"""Declaring a command's options. Each is named after the library's argument, to which it is forwarded.

An option that was not given is not forwarded, so defaults stand in the library alone.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Optional

import typer

from mrtool.errors import UsageError


@dataclass(frozen=True)
class Option:
    metavar: Optional[str]
    text: str
    kind: Any = str
    flags: tuple[str, ...] = ()
    """By default the flag is the argument's name with dashes. An `is_positional` one has none."""
    parse: Optional[Callable[[str, Any], Any]] = None
    """This function turns the flag and what was typed into the argument's value."""
    default: Any = None
    is_positional: bool = False
    group: str = "Options"

    def flags_for(self, name: str) -> tuple[str, ...]:
        return tuple(flag.format(name.replace("_", "-")) for flag in self.flags or ["--{}"])

    def words_for(self, name: str, given: Any) -> list[str]:
        """What a user types to give the argument this value."""
        flag = self.flags_for(name)[-1]
        if self.kind is bool:
            on, _, off = flag.partition("/")
            if off:
                return [on if given else off]
            value_of_flag = not on.startswith("--no-")
            return [on] if given == value_of_flag else []
        if isinstance(given, Mapping):
            given = [f"{key}={item}".removeprefix("*=") for key, item in given.items()]
        items = map(str, given if isinstance(given, (list, tuple)) else [given])
        return [word for item in items for word in ([item] if self.is_positional else [flag, item])]


REQUIRED = inspect.Parameter.empty


def argument(metavar: str, text: str, *, default: Any = REQUIRED) -> Option:
    """A value without a flag. A metavar that ends in dots takes several."""
    return Option(
        metavar, text, list[str] if metavar.endswith("...") else str, default=default, is_positional=True
    )


def value(metavar: str, text: str, *flags: str, default: Any = None) -> Option:
    return Option(metavar, text, str, flags, default=default)


def number(text: str, *flags: str, metavar: str = "N") -> Option:
    return Option(metavar, text, int, flags)


def switch(text: str, *flags: str) -> Option:
    return Option(None, text, bool, flags, default=False)


def switch_off(text: str) -> Option:
    """`--no-NAME`, for an argument that is true by default."""
    return Option(None, text, bool, ("--no-{}",), lambda _flag, _is_given: False, default=False)


def on_or_off(text: str) -> Option:
    return Option(None, text, bool, ("--{0}/--no-{0}",))


def repeated(metavar: str, text: str) -> Option:
    """A list of values that may hold commas, given by repeating the flag."""
    return Option(metavar, text, list[str])


def names(text: str, metavar: str = "A,B") -> Option:
    """A list, given with commas or by repeating the flag."""

    def parse(_flag: str, items: list[str]) -> list[str]:
        return [name.strip() for item in items for name in item.split(",") if name.strip()]

    return Option(metavar, text, list[str], parse=parse)


def pairs(metavar: str, text: str, *flags: str, bare_key: Optional[str] = None) -> Option:
    """A dict, given by repeating `KEY=VALUE`. A value alone gets `bare_key`, if there is one."""

    def parse(flag: str, items: list[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for item in items:
            pair = f"{bare_key}={item}" if bare_key and "=" not in item else item
            key, equals, given = pair.partition("=")
            if not (key and equals):
                raise UsageError(f"{flag} takes {metavar}, not {item!r}.")
            if key in found:
                raise UsageError(f"{flag} names {key} twice. Remove one.")
            found[key] = given
        return found

    return Option(metavar, text, list[str], flags, parse)


def group(title: str, **options: Option) -> dict[str, Option]:
    """Options that the help shows under a title of their own, after the main ones."""
    return {name: replace(option, group=title) for name, option in options.items()}


def takes(**options: Option) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a command of a function, which gets the given options as keyword arguments."""

    def decorate(run: Callable[..., None]) -> Callable[..., None]:
        def command(**typed: Any) -> None:
            run(**_given(options, typed))

        parameters = [_parameter(name, option) for name, option in options.items()]
        command.__doc__ = run.__doc__
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _given(options: Mapping[str, Option], typed: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: option.parse(option.flags_for(name)[0], typed[name]) if option.parse else typed[name]
        for name, option in options.items()
        if typed[name] not in (option.default, [])
    }


def _parameter(name: str, option: Option) -> inspect.Parameter:
    declare, flags = (typer.Argument, ()) if option.is_positional else (typer.Option, option.flags_for(name))
    shown = declare(
        *flags, metavar=option.metavar, help=option.text, show_default=False, rich_help_panel=option.group
    )
    kind = Optional[option.kind] if option.default is None else option.kind
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=Annotated[kind, shown]
    )
