"""Names from a set's data as names of files, which stay inside their folder on every system."""

from __future__ import annotations

import re
import unicodedata

from mrtool._util.files import is_litter

# What Windows forbids, so that the tree can be copied anywhere.
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|[. ]\Z')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME_BYTES = 240
_LONGEST_PATH_BYTES = 512


def safe_name(name: str) -> str:
    """One step of a path, which no loader takes for litter."""
    safe = _FORBIDDEN.sub("_", name.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore"))
    return f"_{safe}" if not safe or is_litter(safe) or _DEVICE.fullmatch(safe) else safe


def path_in_class(file_name: str, class_name: str | None) -> str:
    """Where a row's file goes below the folder of its class. Empty if `file_name` does not say."""
    steps = [step for step in re.split(r"[/\\]", file_name) if step not in ("", ".")]
    is_foreign = re.match(r"[/\\]|[A-Za-z]:", file_name) or ".." in steps
    if is_foreign or len(file_name.encode()) > _LONGEST_PATH_BYTES:
        steps = steps[-1:]
    elif class_name is not None:
        steps = steps[1:] if len(steps) > 1 and steps[0] == class_name else steps[-1:]
    return "/".join(map(safe_name, steps))


def unlike(name: str, taken: set[str]) -> str:
    """`name`, numbered if it is taken, and now added. Some disks tell neither case nor composed accents apart."""
    free, copy = name, 1
    while (key := unicodedata.normalize("NFC", free).casefold()) in taken:
        copy += 1
        free = f"{name}_{copy}"
    taken.add(key)
    return free
