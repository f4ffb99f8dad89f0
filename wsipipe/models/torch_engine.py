"""Runs any of the networks with torch."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from wsipipe.errors import ModelError
from wsipipe.models.devices import Precision


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """A copy for inference, with each batch norm that follows a convolution merged into it."""
    network = copy.deepcopy(network).eval()
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index in range(len(layers) - 1):
            layer, following = layers[index], layers[index + 1]
            if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
                layers[index] = fuse_conv_bn_eval(layer, following)
                layers[index + 1] = nn.Identity()
    return network


def _fastest(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "float16"
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bfloat16" if native else "float32"


class TorchEngine:
    """uint8 (H, W, 3) RGB to the network's float32 (C, H, W) maps."""

    def __init__(self, network: nn.Module, device: str | torch.device, precision: Precision):
        if precision == "int8":
            raise ModelError("This model or device has no int8 form. Choose another precision.")
        self.device = torch.device(device)
        self.precision: str = _fastest(self.device) if precision == "auto" else precision
        self.dtype = getattr(torch, self.precision)
        self.network = fold_batch_norms(network).to(self.device, self.dtype)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        batch = torch.tensor(rgb)[None].to(self.device).permute(0, 3, 1, 2)
        return self.network(batch.to(self.dtype))[0].float().cpu().numpy()
