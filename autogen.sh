#!/bin/sh
# Finds the components, then generates configure.
set -eu
cd "$(dirname "$0")"

for need in autoreconf:autoconf automake:automake libtoolize:libtool pkg-config:pkg-config; do
    command -v "${need%:*}" >/dev/null ||
        { echo "autogen.sh: ${need%:*} is missing; on Debian, install ${need#*:}" >&2 && exit 1; }
done

for folder in $(find components -name local.am | LC_ALL=C sort | sed 's|/local.am$||'); do
    name=${folder##*/} framework=${folder#*/} && framework=${framework%/*}
    checks=
    [ ! -f "$folder/configure.m4" ] || checks="m4_include([$folder/configure.m4])"
    echo "MOOR_CHOOSE_COMPONENT([$framework], [$name], [$checks])" >&3
    sed "/^#/d; s/@FRAMEWORK@/$framework/g; s/@NAME@/$name/g" components/rules.am.in
done >components/all.am 3>components/all.m4
autoreconf --install
