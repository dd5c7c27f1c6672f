#!/bin/sh
# Usage: install-base.sh
# Makes .tools/base the newest Python of conda-forge, with what mrtool needs and none of its extras.
set -eu
. scripts/environments.sh
home=$PWD/.tools/base

need_programs "The tests on the newest Python" micromamba
# The month is part of the recipe, so that an old checkout meets each new Python too.
begin_install "$home" "$(date +%Y-%m)"
create_python "$home/python" python pip
"$home/python/bin/python" -m pip install -q --root-user-action=ignore '.[test]'
# The tests import the checkout, and must not find an older copy of it.
"$home/python/bin/python" -m pip uninstall -qy --root-user-action=ignore mrtool
finish_install
