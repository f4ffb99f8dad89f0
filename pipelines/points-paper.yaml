# The published network and training (Mo et al., 2025) on MoNuSeg's clicks. It needs a GPU.
#   pip install huggingface_hub
#   wsipipe train pipelines/points-paper.yaml -o runs/paper
# From `model_mpp` on, these are the preset's defaults, written out.
task: points
description: The published point-supervised network, from MoNuSeg. Non-commercial use only.

images: ${WSIPIPE_DATA}/nuclei/monuseg/train/images
points: ${WSIPIPE_DATA}/nuclei/monuseg/train/points
mpp: 0.25 # For every image, as in the paper.

preset: paper
model_mpp: 0.25
encoder_weights: timm/resnet34.a1_in1k
radii_um: [1.75, 2.25, 2.75, 3.25] # 7, 9, 11 and 13 px
method: paper
rounds: 2
restart: true
batches: {size: 8, side_px: 224, augmentation: paper}
loss: {lambda1: 1, lambda2: 1}
schedule: # 120 epochs of 60 steps
  steps: 7200
  review_every: 60
  optimiser: adam
  rate: 0.0001
  weight_decay: 0.0001
  decay_share: 0
  frozen_norm_share: 0
# The labels are averaged at each review, so every epoch. The paper's every tenth epoch
# (review_every: 600) gives too few updates to change any label.
averaging: {alpha: 0.1, start_share: 0.5}
