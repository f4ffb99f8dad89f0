"""What the peers' scripts share. Each runs in its own environment, on one thread."""

import sys
import time

import numpy as np

SIDE_PX, MPP = 960, 0.25


def patches():
    """Pairs of an image and its masks, from the file that the command names."""
    arrays = list(np.load(sys.argv[1]).values())
    return zip(arrays[::2], arrays[1::2], strict=True)


def cpu_seconds(function, *arguments):
    started_s = time.process_time()
    function(*arguments)
    return time.process_time() - started_s


def report(seconds):
    """Print CPU s/mm². The first patch warms the caches and is left out."""
    print(np.mean(seconds[1:]) / (SIDE_PX * MPP / 1000) ** 2)
