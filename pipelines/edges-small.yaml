# A small edge detector that two cores train in minutes. edges-prepare.sh sets the two variables.
#   ANNOTATIONS=corrected IMAGES=images wsipipe train pipelines/edges-small.yaml -o runs/edges
task: edges
annotations: ${ANNOTATIONS}
images: ${IMAGES}

architecture: {kind: unet++, widths: [8, 16, 32], downsample: 1}
batches: {size: 8, crop_px: 64}
rate: 0.004
least_rate: 0.0004
betas: [0.9, 0.99]
augmented: {epochs: 24, review_epochs: 6, memory: 3}
plain: {epochs: 21, review_epochs: 3, memory: 3}
