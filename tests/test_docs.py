"""The docs' examples run and print what is shown, their links lead somewhere, and the command reference is current."""

import importlib
import re
import shlex

import pytest

from scripts import command_reference
from tests.support.needs import IS_LOWEST_RUN, PROJECT, need, need_module

PAGES = sorted([*PROJECT.glob("README*.md"), *PROJECT.glob("docs/*.md")])
TRANSLATIONS = [page for page in PAGES if ".zh-CN" in page.name]
RECIPES = PROJECT / "docs/recipes.md"
SHELL = ("sh", "sh fails")
OUTPUT = re.compile(r"^```sh.*\n([^`]*)```\n\n```(?:text|yaml)\n([^`]*)```", re.MULTILINE)


def blocks(page, *languages):
    """A block marked `sh fails` holds commands that end with exit code 1."""
    found = re.findall(r"^```([\w ]+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def mrtool_lines(text, prompt=""):
    return [line[len(prompt) :] for line in text.splitlines() if line.startswith(f"{prompt}mrtool ")]


def runs_something(page):
    """A translation has the examples of its original, so they need not run twice."""
    return page not in TRANSLATIONS and any(
        language == "python" or mrtool_lines(text) for language, text in blocks(page, *SHELL, "python")
    )


def comparable(text):
    """Times, sizes and shares depend on the machine, and line breaks on the terminal."""
    return " ".join(re.sub(r"<?[\d.,]+(%| (s|B|[KMG]iB)\b)", "#", re.sub(r"\\+", "/", text)).split())


def run_commands(text, cli, folder, code):
    """What the commands print, as if they ran in the folder that the docs use."""
    printed = ""
    for line in mrtool_lines(text):
        words = shlex.split(line)[1:]
        target = words[-1] if words[-2:-1] == [">"] else None
        result = cli(*(words[:-2] if target else words), code=code)
        if target:
            (folder / target).write_text(result.out, "utf-8")
        printed += result.err + result.out
    return printed.replace(folder.as_posix(), "/cache/data").replace(str(folder), "/cache/data")


@pytest.mark.parametrize("page", list(filter(runs_something, PAGES)), ids=lambda page: page.name)
def test_commands_and_python_run_in_page_order(page, cli, tmp_path):
    """Blocks marked `console` or `py` need a network or the reader's own data, and are only parsed.

    Each line of a `text` or `yaml` block right after commands must be among what they print.
    """
    importlib.import_module(f"tests.doc_inputs.{page.name.partition('.')[0].lower()}").prepare(tmp_path)
    names, outputs = {}, dict(OUTPUT.findall(page.read_text("utf-8")))
    for language, text in blocks(page, *SHELL, "python"):
        if "mindspore" in text:
            need_module("mindspore")
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
            continue
        printed = run_commands(text, cli, tmp_path, int(language == "sh fails"))
        shown = [line for line in outputs.get(text, "").splitlines() if line != "..."]
        assert [line for line in shown if comparable(line) not in comparable(printed)] == [], printed
        if page == RECIPES:
            assert not re.search(r"^(warning|error)\b", printed, re.MULTILINE), printed


@pytest.mark.parametrize("page", TRANSLATIONS, ids=lambda page: page.name)
def test_a_translation_has_the_examples_of_its_original(page):
    every = (*SHELL, "python", "console", "py", "text", "yaml")
    assert blocks(page, *every) == blocks(page.with_name(page.name.replace(".zh-CN", "")), *every)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_cannot_run_here_at_least_parses(page):
    commands = dict(command_reference.commands())
    for language, text in blocks(page, "console", "py"):
        if language == "py":
            compile(text, str(page), "exec")
        for line in mrtool_lines(text, "$ "):
            # What follows a script's name belongs to that script.
            words = shlex.split(re.split(r" [>|] |(?<=\.py) ", line)[0])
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
        names = {page.name.partition(".")[0] for page in PROJECT.glob("docs/*.md")}
        assert {name for name in names if f"docs/{name}." not in text} == set()


def test_the_command_reference_is_current():
    need(not IS_LOWEST_RUN, "the typer that wrote it")
    assert command_reference.PAGE.read_text("utf-8") == command_reference.render(), "run make docs"
