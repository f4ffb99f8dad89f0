# The UNet++ of Liu et al. (2022), with their schedule. These are the defaults. It wants a GPU.
#   ANNOTATIONS=corrected IMAGES=images wsipipe train pipelines/edges-paper.yaml -o runs/edges
task: edges
annotations: ${ANNOTATIONS}
images: ${IMAGES}

architecture: {kind: unet++, widths: [32, 64, 128, 256, 512], downsample: 2}
batches: {size: 4}
rate: 0.0001
least_rate: 0.00001
betas: [0, 0.9]
augmented: {epochs: 50, review_epochs: 1, memory: 3}
plain: {epochs: 50, review_epochs: 0.1, memory: 10}
