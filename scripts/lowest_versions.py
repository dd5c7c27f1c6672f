"""Prints a pin to the lowest version of each dependency that users may install beside mrtool."""

import re
from importlib.metadata import requires

# MindSpore and Ray are large, and are tested in their newest releases only.
_LEFT_OUT = {"mindspore", "ray", "test", "dev", "all"}

pins = set()
for requirement in requires("mrtool"):
    extra = re.search(r"extra == ['\"](\w+)", requirement)
    if not extra or extra[1] not in _LEFT_OUT:
        name, lowest = re.match(r"([\w-]+).*?>=([\w.]+)", requirement).groups()
        pins.add(f"{name}=={lowest}")
print(*sorted(pins))
