#!/bin/sh
# Runs moor's conformance suite on the plug-in in this folder. Arguments go to moor.
exec "${MOOR:-moor}" check-component --mca component_path . THE_FRAMEWORK THE_NAME "$@"
