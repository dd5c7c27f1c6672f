#!/bin/sh
# Usage: install-system-packages.sh [PACKAGE...]
# Installs the Debian packages that tests use, and any others named.
# Without root or apt, the tests that need them are skipped.
set -eu
packages="dataset-fashion-mnist fortunes fortunes-zh chromium binutils locales $*"

if ! command -v apt-get >/dev/null || dpkg -s $packages >/dev/null 2>&1; then
    exit 0
fi
if [ "$(id -u)" != 0 ]; then
    echo "Some tests will be skipped. To run them: sudo apt-get install $packages" >&2
    exit 0
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $packages >/dev/null
