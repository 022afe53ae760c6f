#!/bin/sh
# Generates configure.
cd "$(dirname "$0")" && exec autoreconf --install
