"""Messages name options by their flags, so a caller in Python must be able to tell the argument from the flag."""

import inspect

import pytest

import mrtool
from scripts.command_reference import commands
from tests.support.sources import Numbers

OPTIONS = [
    (name, parameter)
    for name, command in commands()
    for parameter in command.params
    if parameter.param_type_name == "option" and parameter.name != "as_json"
]
RENAMED = {"map": "columns", "type": "types", "rows": "n"}


def test_every_argument_is_named_after_its_flag():
    for name, option in OPTIONS:
        word = max(option.opts, key=len).removeprefix("--").removeprefix("no-").replace("-", "_")
        assert option.name == RENAMED.get(word, word), f"{name} {option.opts}"


def test_every_option_is_an_argument_of_the_library():
    public = {name.lower(): getattr(mrtool, name) for name in mrtool.__all__}
    for name, option in OPTIONS:
        takers = [inspect.signature(public[word]).parameters for word in name.split()[1:]]
        assert any(option.name in parameters for parameters in takers), f"{name} {option.opts}"


@pytest.mark.parametrize("workers", [1, 2])
def test_errors_and_notes_name_flags(caplog, workers):
    source = Numbers(40, trouble=((25, "reject"),))
    with pytest.raises(mrtool.DataError, match="--on-error skip"):
        mrtool.convert(source, "a.mr", workers=workers)
    result = mrtool.convert(source, "a.mr", workers=workers, on_error="skip")
    assert "--rejects" in result.warnings[0]
    assert "--rejects" in caplog.text
