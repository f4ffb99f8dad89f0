#!/bin/sh
# Train one detector each on noisy, paper-corrected and default-corrected outlines, and score
# each against the true outlines of images that it never saw.
#   WSIPIPE_DATA=DIR pipelines/edges-experiment.sh OUT
set -eu
out=${1:?usage: $0 OUT} data=${WSIPIPE_DATA:?}/cervical
export IMAGES="$data/images"

for labels in noisy paper joint; do
    export ANNOTATIONS="$data/noisy"
    if [ $labels != noisy ]; then
        ANNOTATIONS="$out/$labels/corrected"
        wsipipe correct "$data/noisy" --method $labels -o "$ANNOTATIONS"
    fi
    run="$out/$labels"
    wsipipe train "$(dirname "$0")/edges-small.yaml" -o "$run/detector" --workers 1
    mkdir -p "$out/test/images" "$out/test/truth"
    for name in $(awk -F, '$2 ~ /^test/ {print $1}' "$run/detector/split.csv"); do
        cp -fp "$IMAGES/$name.png" "$out/test/images"
        cp -fp "$data/traced/$name.json" "$out/test/truth"
    done
    wsipipe edges "$out/test/images" --model "$run/detector/model.safetensors" -o "$run/edges"
    for tolerance in 0 2; do
        echo "$labels, within $tolerance px:"
        wsipipe evaluate "$out/test/truth" "$run/edges" --edges --tolerance $tolerance
    done
done
