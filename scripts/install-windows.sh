#!/bin/sh
# Usage: install-windows.sh PYTHON [REQUIREMENT...], where PYTHON has pip.
# Makes .tools/windows, in which scripts/windows-python runs this checkout on Windows CPython under Wine.
set -eu
. scripts/environments.sh
python=$1
shift
home=$PWD/.tools/windows

need_programs "The tests on Windows" wine micromamba ld flock
[ "$(uname -m)" = x86_64 ] || skip "The tests on Windows need an x86-64 machine"
begin_install "$home" "$@"

create_python "$home/python" --platform win-64 python=3.11
# This folder holds packages laid out for Linux, and Wine would take it for Lib.
rm -rf "$home/python/lib"
# pip judges markers by the host, so it must be told of the packages that only Windows needs.
install_dependencies "$python" "$home/python/Lib/site-packages" text,tables,tfrecord,obs,test \
    --no-compile --platform win_amd64 colorama tzdata "$@"

# Extensions written in Rust take their random numbers from a library that Wine 8 lacks.
cat >"$home/random.def" <<END
LIBRARY bcryptprimitives.dll
EXPORTS
ProcessPrng = advapi32.SystemFunction036
END
ld -m i386pep --shared -e 0 "$home/random.def" -o "$home/python/bcryptprimitives.dll"

mkdir "$home/locales"
localedef -i zh_CN -f UTF-8 "$home/locales/zh_CN.UTF-8"
scripts/windows-python -c 'import mrtool, numpy'
finish_install
