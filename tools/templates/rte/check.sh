#!/bin/sh
# Runs moor's conformance suite on the plug-in in this folder, as a job of three ranks. Arguments
# go to moor.
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT

start_rank() {
    "${MOOR:-moor}" check-component --mca component_path . --mca rte_THE_NAME_folder "$folder" \
        --mca rte_THE_NAME_ranks 3 rte THE_NAME --mca rte_THE_NAME_rank "$@"
}

start_rank 1 "$@" >"$folder/report.1" &
second=$!
start_rank 2 "$@" >"$folder/report.2" &
third=$!
start_rank 0 "$@"
status=$?
wait "$second" || { status=$? && sed 's/^/rank 1: /' "$folder/report.1"; }
wait "$third" || { status=$? && sed 's/^/rank 2: /' "$folder/report.2"; }
exit "$status"
