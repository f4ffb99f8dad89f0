# Nuclei from MoNuSeg's clicks alone. WSIPIPE_DATA is the folder that holds nuclei/monuseg/.
#   wsipipe train pipelines/points-monuseg.yaml -o runs/monuseg
task: points
description: Nuclei in H&E, learnt from MoNuSeg's training points. Non-commercial use only.

images: ${WSIPIPE_DATA}/nuclei/monuseg/train/images
points: ${WSIPIPE_DATA}/nuclei/monuseg/train/points
mpp: 0.25
mpp_of: # These three were scanned at 20x.
  TCGA-HE-7128-01Z-00-DX1: 0.5
  TCGA-HE-7129-01Z-00-DX1: 0.5
  TCGA-HE-7130-01Z-00-DX1: 0.5

rounds: 2
schedule: {steps: 200, review_every: 50}
outlines:
  schedule: {steps: 2400, review_every: 600}
