"""Python callers are told of arguments, and users of the command line of flags."""

import inspect

import pytest

import mrtool
from mrtool.flags import SWITCHES, argument_name, for_caller
from scripts.command_reference import commands
from tests.support.files import write_set
from tests.support.sources import Numbers

OPTIONS = [
    (name, parameter)
    for name, command in commands()
    for parameter in command.params
    if parameter.param_type_name == "option" and parameter.name != "as_json"
]


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("To leave them out, add --on-error skip.", 'To leave them out, add on_error="skip".'),
        (
            "Give --rejects another name, or use --overwrite.",
            "Give `rejects` another name, or use overwrite=True.",
        ),
        (
            "Add --no-header if it is data, or --header-line 2 if not.",
            "Add header=False if it is data, or header_line=2 if not.",
        ),
        ("--type gives a the type 'x'.", "`types` gives a the type 'x'."),
        (
            "Add --type a.b=json to keep them, or --drop labels.",
            'Add types={"a.b": "json"} to keep them, or drop="labels".',
        ),
        ("rotated (--exif apply turns them)", 'rotated (exif="apply" turns them)'),
        (
            "Add --decimal , for one, or --decimal . for two.",
            'Add decimal="," for one, or decimal="." for two.',
        ),
        ("Leave out --trainer or --schema.", "Leave out `trainer` or `schema`."),
    ],
)
def test_flags_become_arguments(message, reworded):
    assert for_caller(message) == reworded


@pytest.mark.parametrize(
    "message",
    [
        "Give it a new name, like: mrtool relocate SRC a.mindrecord --move",
        "Start one with ray start --head, and wait.",
        "The value 'run it with --seed 3' is no number.",
        "data/--old and --new.csv are empty.",
    ],
)
def test_commands_and_users_text_stay_as_they_are(message):
    assert for_caller(message) == message


def test_every_flag_is_reworded_to_its_own_argument():
    assert [p.opts for _, p in OPTIONS if argument_name(max(p.opts, key=len)) != p.name] == []
    with_value = {p.name for _, p in OPTIONS if not p.is_flag}
    switches = {p.name for _, p in OPTIONS if p.is_flag and not p.opts[0].startswith("--no-")}
    assert switches - with_value == SWITCHES


def test_every_option_is_an_argument_of_the_library():
    public = {name.lower(): getattr(mrtool, name) for name in mrtool.__all__}
    for name, option in OPTIONS:
        takers = [inspect.signature(public[word]).parameters for word in name.split()[1:]]
        assert any(option.name in parameters for parameters in takers), f"{name} {option.opts}"


@pytest.mark.parametrize("workers", [1, 2])
def test_each_caller_is_told_in_its_own_terms(cli, tmp_path, caplog, workers):
    source = Numbers(40, trouble=((25, "reject"),))
    with pytest.raises(mrtool.DataError, match='add on_error="skip"'):
        mrtool.convert(source, "a.mr", workers=workers)
    result = mrtool.convert(source, "a.mr", workers=workers, on_error="skip")
    assert 'rejects="FILE"' in result.warnings[0]
    assert 'rejects="FILE"' in caplog.text
    write_set(tmp_path / "b.mr")
    assert "with --overwrite" in cli("convert", "mindrecord", "b.mr", "-o", "a.mr", code=1).err
