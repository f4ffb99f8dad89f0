"""InstanSeg's default network at 0.5 µm/px, with random weights: the forward pass alone."""

import torch
from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet
from patches import cpu_seconds, patches, report

torch.set_num_threads(1)
torch.set_grad_enabled(False)
network = InstanSeg_UNet(3, [[2, 2, 1]], layers=[256, 128, 64, 32], norm="BATCH").eval()
halved = (torch.tensor(rgb[::2, ::2]).permute(2, 0, 1)[None] / 255 for rgb, _ in patches())
report([cpu_seconds(network, batch) for batch in halved])
