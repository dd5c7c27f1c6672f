#!/bin/sh
# Usage: install-lowest.sh PYTHON FOLDER, where PYTHON has mrtool installed.
# Makes FOLDER a Python 3.9 with the lowest version of each dependency.
set -eu
pins=$("$1" -m scripts.lowest_versions)
if [ "$pins" = "$(cat "$2/installed" 2>/dev/null)" ]; then
    exit 0
fi
rm -rf "$2"
if python3.9 -c '' 2>/dev/null; then
    python3.9 -m venv "$2"
elif command -v micromamba >/dev/null; then
    micromamba create -qy -p "$PWD/$2" -c conda-forge python=3.9 pip
else
    echo "The tests on Python 3.9 need python3.9 or micromamba, so they are skipped." >&2
    [ "${CI:-}" != true ]
    exit
fi
"$2/bin/python" -m pip install -q $pins filelock pytest pytest-timeout pytest-xdist hypothesis
echo "$pins" > "$2/installed"
