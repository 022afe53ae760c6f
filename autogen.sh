#!/bin/sh
# Finds the components, then generates configure.
set -eu
cd "$(dirname "$0")"

for need in autoreconf:autoconf automake:automake libtoolize:libtool pkg-config:pkg-config; do
    command -v "${need%:*}" >/dev/null ||
        { echo "autogen.sh: ${need%:*} is missing; on Debian, install ${need#*:}" >&2 && exit 1; }
done

find components -name local.am | LC_ALL=C sort | sed 's|^|include |' >components/all.am
find components -name configure.m4 | LC_ALL=C sort | sed 's|.*|m4_include([&])|' >components/all.m4
autoreconf --install
