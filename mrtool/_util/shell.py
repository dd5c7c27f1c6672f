"""Commands that a user can paste."""

import os
import re
import shlex


def command(*words: str) -> str:
    """Join words into one line that cmd and sh read alike, or else as this system's shell reads it."""
    return " ".join(map(quoted_for_windows if os.name == "nt" else _quoted_for_sh, words))


def quoted_for_windows(word: str) -> str:
    """`subprocess.list2cmdline` would leave `&` and braces bare."""
    if re.fullmatch(r"[\w./\\:=-]+", word):
        return word
    # Backslashes are ordinary characters, except before a quotation mark.
    escaped = re.sub(r'(\\*)("|\Z)', lambda match: 2 * match[1] + 2 * match[2], word)
    return f'"{escaped}"'


def _quoted_for_sh(word: str) -> str:
    return shlex.quote(word) if re.search(r'[$`"\\!]', word) else quoted_for_windows(word)
