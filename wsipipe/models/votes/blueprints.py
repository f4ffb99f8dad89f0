"""The networks of the `votes` family. All give the same maps, so one instance step serves them.

The first output holds 2 × 2 pixels of each of four maps in its 16 channels, at half the input's
size; `nuclei.votes` says what the maps mean. A model with cell types has a second output, of
`FEATURES` channels at a quarter of the size. A nucleus's type is a linear function of their mean.
"""

from typing import Literal

from wsipipe.models.layers import INPUT, Blueprint, Conv, Join, Layer, MaxPool, Output, conv
from wsipipe.models.spec import ModelSpec, Width
from wsipipe.nuclei.votes import MAP_SCALES
from wsipipe.settings import Settings, validated

FEATURES = 32
FEATURE_SCALE = 32
FEATURE_STRIDE_PX = 4
TYPE_HEAD = "types.head"
"""The name of the weights that turn features into a logit for each cell type."""


class VoteArchitecture(Settings):
    """`widths` are the channels of the `fast` network at its three levels."""

    network: Literal["fast", "resnet18"] = "fast"
    widths: tuple[Width, Width, Width] = (32, 48, 96)

    def period_and_halo_px(self, *, has_types: bool) -> tuple[int, int]:
        """The network's total stride, and how far around a nucleus it looks."""
        if self.network == "resnet18":
            return 16, 128
        return (16, 64) if has_types else (8, 48)


def _descend(name: str, source: str, width: int) -> list[Conv]:
    """Halve the size, then a residual block."""
    entry = conv(f"{name}.0", source, width, stride=2)
    first = conv(f"{name}.1.first", entry.name, width)
    return [entry, first, conv(f"{name}.1.second", first.name, width, residual=entry.name)]


def _rise(
    name: str, source: str, skip: Conv, *, size: int = 3, width: int = 0
) -> tuple[Conv, Join, Conv]:
    """Double the size, add an earlier layer of that size, and mix the two."""
    narrow = conv(f"{name}.narrow", source, skip.width, size=1)
    joined = Join(f"{name}.joined", narrow.name, skip.name)
    return narrow, joined, conv(f"{name}.mix", joined.name, width or skip.width, size=size)


def fast_encoder(widths: tuple[int, int, int], prefix: str = "") -> tuple[list[Conv], list[Conv]]:
    """Its layers, and the last of them at 1/2, 1/4 and 1/8 of the input's size."""
    stem = conv(f"{prefix}stem", INPUT, widths[0], size=4, stride=2)
    middle = _descend(f"{prefix}middle", stem.name, widths[1])
    coarse = _descend(f"{prefix}coarse", middle[-1].name, widths[2])
    return [stem, *middle, *coarse], [stem, middle[-1], coarse[-1]]


def resnet_encoder(blocks: tuple[int, ...], prefix: str = "") -> tuple[list[Layer], list[Conv]]:
    """A ResNet with the layer names of its ImageNet weights, and its last layer at each size."""
    stem = Conv(f"{prefix}conv1", INPUT, 64, 7, 2, f"{prefix}bn1")
    layers: list[Layer] = [stem, MaxPool(f"{prefix}maxpool", stem.name)]
    levels = [stem]
    for level, count in enumerate(blocks):
        width = 64 << level
        for block in range(count):
            at, source = f"{prefix}layer{level + 1}.{block}", layers[-1].name
            stride, shortcut = 2 if level and not block else 1, source
            if stride == 2:
                shortcut, norm = f"{at}.downsample.0", f"{at}.downsample.1"
                layers.append(Conv(shortcut, source, width, 1, 2, norm, relu=False))
            first = Conv(f"{at}.conv1", source, width, 3, stride, f"{at}.bn1")
            last = Conv(f"{at}.conv2", first.name, width, 3, 1, f"{at}.bn2", shortcut)
            layers += [first, last]
        levels.append(last)
    return layers, levels


def _fast(widths: tuple[int, int, int]) -> tuple[list[Layer], list[Layer]]:
    """A three-level U-Net of dense convolutions, which CPUs run near their peak.

    Types need a wider view than outlines do, so their branch goes down one more level.
    """
    encoder, (fine, middle, coarse) = fast_encoder(widths, "encoder.")
    to_middle = _rise("to_middle", coarse.name, middle)
    trunk: list[Layer] = [*encoder, *to_middle, *_rise("to_fine", to_middle[-1].name, fine)]
    down = conv("types.down", coarse.name, coarse.width, size=2, stride=2)
    context = conv("types.context", down.name, coarse.width)
    to_coarse = _rise("types.to_coarse", context.name, coarse, size=1)
    types = _rise("types.to_middle", to_coarse[-1].name, to_middle[-1], size=1)
    return trunk, [down, context, *to_coarse, *types]


def _resnet18() -> tuple[list[Layer], list[Layer]]:
    """A U-Net on the first three stages of ResNet-18."""
    encoder, (stem, quarter, eighth, sixteenth) = resnet_encoder((2, 2, 2), "encoder.")
    to_eighth = _rise("to_eighth", sixteenth.name, eighth)
    to_quarter = _rise("to_quarter", to_eighth[-1].name, quarter)
    decoded = conv("to_quarter.refine", to_quarter[-1].name, quarter.width)
    to_half = _rise("to_half", decoded.name, stem, width=32)
    refined = conv("to_half.refine", to_half[-1].name, 32)
    trunk: list[Layer] = [*encoder, *to_eighth, *to_quarter, decoded, *to_half, refined]
    to_coarse = _rise("types.to_coarse", sixteenth.name, eighth, size=1)
    return trunk, [*to_coarse, *_rise("types.to_middle", to_coarse[-1].name, decoded, size=1)]


def architecture_of(spec: ModelSpec) -> VoteArchitecture:
    return validated(VoteArchitecture, spec.architecture, "architecture")


def blueprint(spec: ModelSpec) -> Blueprint:
    architecture = architecture_of(spec)
    trunk, types = _fast(architecture.widths) if architecture.network == "fast" else _resnet18()
    head = Conv("head", trunk[-1].name, 16, size=1, relu=False)
    maps = Output(head, tuple(MAP_SCALES.repeat(4).tolist()))
    if not spec.cell_types:
        return Blueprint(tuple(trunk), (maps,))
    features = conv("types.features", types[-1].name, FEATURES, size=1)
    return Blueprint((*trunk, *types), (maps, Output(features, (FEATURE_SCALE,) * FEATURES)))
