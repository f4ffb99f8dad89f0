"""What the peers' scripts share. Each runs in its own environment, on one thread."""

import os
import time
from pathlib import Path

import numpy as np
from skimage.io import imread

SIDE_PX, MPP = 960, 0.25


def patches():
    """Some of the patches that the benchmark slides are paved with, and their masks."""
    folder = Path(os.environ["WSIPIPE_DATA"], "nuclei/monuseg/train")
    images = [path for path in sorted((folder / "images").iterdir()) if "-HE-71" not in path.name]
    for path in images[::3]:
        labels = imread(folder / "labels" / f"{path.stem}.png")[:SIDE_PX, :SIDE_PX]
        yield imread(path)[:SIDE_PX, :SIDE_PX, :3], np.ascontiguousarray(labels)


def cpu_seconds(function, *arguments):
    started_s = time.process_time()
    function(*arguments)
    return time.process_time() - started_s


def report(seconds):
    """Print CPU s/mm². The first patch warms the caches and is left out."""
    print(np.mean(seconds[1:]) / (SIDE_PX * MPP / 1000) ** 2)
