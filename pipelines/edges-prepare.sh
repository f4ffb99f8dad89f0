#!/bin/sh
# Check drawn outlines, correct them, train an edge detector on them, and run it.
#   pipelines/edges-prepare.sh ANNOTATIONS IMAGES OUT [RECIPE]
# Run it again after an interruption: finished work is kept.
set -eu
usage="usage: $0 ANNOTATIONS IMAGES OUT [RECIPE]"
drawn=${1:?$usage} out=${3:?$usage} recipe=${4:-$(dirname "$0")/edges-small.yaml}
export IMAGES="$2" ANNOTATIONS="$out/corrected"

# Faults are listed but stop nothing, since correction mends small self-crossings.
wsipipe annotations check "$drawn" --images "$IMAGES" || [ $? -eq 1 ]
wsipipe correct "$drawn" --images "$IMAGES" -o "$ANNOTATIONS"
wsipipe train "$recipe" -o "$out/detector"
wsipipe edges "$IMAGES" --model "$out/detector/model.safetensors" -o "$out/edges"
echo "Scores on the test images:"
cat "$out/detector/test.json"
