#!/bin/sh
# Segment only the drawn regions of a cohort, and count them into OUT/regions.csv and, by class,
# OUT/regions-classes.csv.
#   pipelines/count-regions.sh SLIDES REGIONS OUT [options of `wsipipe count`]
#   pipelines/count-regions.sh ki67/ tumour/ results --dab-threshold 0.2 --min-area 10
# REGIONS is an annotation file, or a folder of them named like the slides. Running it again with
# other options repeats no inference. A slide that fails stops no other, and makes the exit status 1.
set -eu
usage="usage: $0 SLIDES REGIONS OUT [OPTION...]"
slides=${1:?$usage} regions=${2:?$usage} out=${3:?$usage}
shift 3

status=0
wsipipe segment "$slides" --roi "$regions" -o "$out" || status=$?
[ "$status" -le 1 ] || exit "$status"
wsipipe count "$out" --regions "$regions" -o "$out/regions.csv" "$@"
exit "$status"
