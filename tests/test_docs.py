"""The docs' commands and Python run, their links lead somewhere, and the command reference is current."""

import importlib
import re
import shlex

import pytest

from scripts import command_reference
from tests.support.needs import IS_LOWEST_RUN, PROJECT, need, need_module

PAGES = sorted([*PROJECT.glob("README*.md"), *PROJECT.glob("docs/*.md")])
SHELL = ("sh", "sh fails")


def blocks(page, *languages):
    """A block marked `sh fails` holds commands that end with exit code 1."""
    found = re.findall(r"^```([\w ]+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def mrtool_lines(text, prompt=""):
    return [line[len(prompt) :] for line in text.splitlines() if line.startswith(f"{prompt}mrtool ")]


def runs_something(page):
    return any(
        language == "python" or mrtool_lines(text) for language, text in blocks(page, *SHELL, "python")
    )


@pytest.mark.parametrize("page", list(filter(runs_something, PAGES)), ids=lambda page: page.name)
def test_commands_and_python_run_in_page_order(page, cli, tmp_path):
    """Blocks marked `console` or `py` need a network or the reader's own data, and are only parsed."""
    importlib.import_module(f"tests.doc_inputs.{page.name.partition('.')[0].lower()}").prepare(tmp_path)
    names = {}
    for language, text in blocks(page, *SHELL, "python"):
        if "mindspore" in text:
            need_module("mindspore")
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        for line in mrtool_lines(text) if language in SHELL else ():
            words = shlex.split(line)[1:]
            target = words[-1] if words[-2:-1] == [">"] else None
            result = cli(*(words[:-2] if target else words), code=int(language == "sh fails"))
            if target:
                (tmp_path / target).write_text(result.out, "utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_cannot_run_here_at_least_parses(page):
    commands = dict(command_reference.commands())
    for language, text in blocks(page, "console", "py"):
        if language == "py":
            compile(text, str(page), "exec")
        for line in mrtool_lines(text, "$ "):
            words = shlex.split(re.split(r" [>|] ", line)[0])
            length = 3 if words[1] == "convert" else 2
            command = commands[" ".join(words[:length])]
            known = {
                name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)
            }
            assert {
                word.partition("=")[0] for word in words[length:] if re.match(r"--?[a-z]", word)
            } <= known, line


def is_the_same_in_cmd(line):
    """cmd has no single quotes, comments, continuations or `$`, and takes `%` and `^` for its own."""
    bare = re.sub(r'"(\\.|[^"])*"', "", line)
    return not re.search(r"[$`%]", line) and not re.search(r"['#;^\\]|^(export |\w+=)", bare)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_can_be_pasted_into_cmd(page):
    """The examples of `--help` are in the command reference."""
    lines = re.findall(r"`((?:mrtool |pip |--?[a-z])[^`\n]*'[^`\n]*)`", page.read_text("utf-8"))
    for language, text in blocks(page, *SHELL, "console"):
        lines += re.findall(r"^\$ (.*)", text, re.MULTILINE) if language == "console" else text.splitlines()
    assert [line for line in lines if not is_the_same_in_cmd(line)] == []


@pytest.mark.parametrize(
    "line", ["mrtool head 'a'", "mrtool head a  # b", "mrtool head \\", 'mrtool head "$A"', "export A=b"]
)
def test_what_only_a_posix_shell_takes_is_noticed(line):
    assert not is_the_same_in_cmd(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_both_readmes_list_every_page():
    for readme in ("README.md", "README.zh-CN.md"):
        text = (PROJECT / readme).read_text("utf-8")
        assert [page.name for page in PROJECT.glob("docs/*.md") if f"docs/{page.name}" not in text] == []


def test_the_command_reference_is_current():
    need(not IS_LOWEST_RUN, "the typer that wrote it")
    assert command_reference.PAGE.read_text("utf-8") == command_reference.render(), "run make docs"
