#!/bin/sh
# Usage: install-arm.sh PYTHON [REQUIREMENT...], where PYTHON has pip.
# Makes .tools/arm, in which scripts/arm-python runs this checkout on an aarch64 CPython under qemu.
set -eu
. scripts/environments.sh
python=$1
shift
home=$PWD/.tools/arm

need_programs "The tests on Arm" qemu-aarch64 micromamba
begin_install "$home" "$@"

create_python "$home/python" --platform linux-aarch64 python=3.11
create_python "$home/system" --platform linux-aarch64 sysroot_linux-aarch64=2.34
# MindSpore asks for this library by a name that conda-forge does not give it.
ln -sf libbz2.so.1.0 "$home/python/lib/libbz2.so.1"
install_dependencies "$python" "$home/python/lib/python3.11/site-packages" test \
    --no-compile --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 "$@"

# Python looks for its library beside sys.executable, and workers are started through that too.
ln -s ../../../../scripts/arm-python "$home/python/bin/emulated-python"
scripts/arm-python -c 'import mrtool, numpy'
finish_install
