"""Reading the commands that mrtool suggests, as this system's shell would."""

import shlex

from tests.support.needs import IS_WINDOWS


def shell_words(line):
    """In cmd, a backslash is an ordinary character."""
    return shlex.split(line.replace("\\", "\\\\") if IS_WINDOWS else line)
