# Nuclei from CoNSeP's clicks alone. WSIPIPE_DATA is the folder that holds nuclei/consep/.
#   wsipipe train pipelines/points-consep.yaml -o runs/consep
task: points
description: Nuclei in colorectal H&E, learnt from CoNSeP's training points.

images: ${WSIPIPE_DATA}/nuclei/consep/train/images
points: ${WSIPIPE_DATA}/nuclei/consep/train/points
mpp: 0.25

rounds: 2
outlines:
  schedule: {steps: 2800, review_every: 700}
  batches: {stain_strength: 0.4} # All of the set comes from one laboratory.
