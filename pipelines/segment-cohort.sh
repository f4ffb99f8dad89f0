#!/bin/sh
# Segment a cohort, and export its nuclei for QuPath into OUT/qupath.
#   pipelines/segment-cohort.sh SLIDES OUT [options of `wsipipe segment`]
# SLIDES is a slide, a folder or a manifest. Run it again after an interruption: finished work is
# kept. A slide that fails stops no other, and makes the exit status 1.
set -eu
usage="usage: $0 SLIDES OUT [OPTION...]"
slides=${1:?$usage} out=${2:?$usage}
shift 2

status=0
wsipipe segment "$slides" -o "$out" "$@" || status=$?
[ "$status" -le 1 ] || exit "$status"
wsipipe export "$out" --to qupath --gzip -o "$out/qupath"
exit "$status"
