"""HistomicsTK's classical detector, tuned on MoNuSeg train, on pixels already in memory."""

import histomicstk as htk
import numpy as np
from patches import cpu_seconds, patches, report
from scipy.ndimage import binary_fill_holes

REFERENCE_MEAN, REFERENCE_DEVIATION = (8.632, -0.115, 0.039), (0.575, 0.104, 0.014)
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0, 0, 0]]).T


def detect(rgb):
    colour = htk.preprocessing
    normal = colour.color_normalization.reinhard(rgb, REFERENCE_MEAN, REFERENCE_DEVIATION)
    unmixed = colour.color_deconvolution.color_deconvolution(normal, STAINS)
    haematoxylin = unmixed.Stains[..., 0].astype(float)
    foreground = binary_fill_holes(haematoxylin < 80)
    return htk.segmentation.nuclear.detect_nuclei_kofahi(haematoxylin, foreground, 8, 16, 80, 10)


report([cpu_seconds(detect, rgb) for rgb, _ in patches()])
