# What the scripts that install another Python under .tools share. They run from the top of the checkout.

# Usage: skip REASON. It ends the script, with a failure in CI, where nothing may be left out.
skip() {
    echo "$1, so they are skipped." >&2
    [ "${CI:-}" != true ]
    exit
}

# Usage: need_programs TESTS PROGRAM...
need_programs() {
    tests=$1
    shift
    for program; do
        command -v "$program" >/dev/null || skip "$tests need the program $program"
    done
}

# Usage: begin_install FOLDER [WORD...]. It ends the script if FOLDER is up to date, and else empties FOLDER.
begin_install() {
    folder=$1
    shift
    recipe="$(sed '/^\[project.scripts\]/q' pyproject.toml | cat - "$0" | cksum) $*"
    [ "$recipe" != "$(cat "$folder/installed" 2>/dev/null)" ] || exit 0
    rm -rf "$folder"
    mkdir -p "$folder"
}

finish_install() {
    echo "$recipe" >"$folder/installed"
}

# Usage: create_python FOLDER ARGUMENT...
create_python() {
    micromamba create -qy --override-channels -c conda-forge -p "$@"
}

# Usage: install_dependencies PYTHON SITE_PACKAGES EXTRAS ARGUMENT...
# It installs what mrtool needs for another platform's Python 3.11. mrtool itself is found through PYTHONPATH.
install_dependencies() {
    host=$1 packages=$2 extras=$3
    shift 3
    "$host" -m pip install -q --upgrade --target "$packages" --python-version 3.11 --only-binary :all: \
        ".[$extras]" "$@"
    rm -r "$packages/mrtool"
}
