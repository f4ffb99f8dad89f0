"""Stand-in models, which a test can count, hold up and crash through files in $STUB_CONTROL."""

import os
import signal
import time
from pathlib import Path

import cv2
import numpy as np

from wsipipe.models.function_model import FunctionModel

POISON = (0, 255, 0)


def _obey(control):
    with (control / "calls").open("ab", buffering=0) as calls:
        calls.write(b".")
        number = calls.tell()
    try:
        free_calls = int((control / "hold").read_text())
    except FileNotFoundError:
        return
    while number > free_calls and (control / "hold").exists():
        (control / f"held-{os.getpid()}").touch()
        time.sleep(0.05)


def _dark_spots(rgb):
    if "STUB_CONTROL" in os.environ:
        _obey(Path(os.environ["STUB_CONTROL"]))
    if (rgb == POISON).all(axis=2).any():
        os.kill(os.getpid(), signal.SIGKILL)
    return cv2.connectedComponents((rgb[..., 1] < 95).astype(np.uint8))[1]


dark = FunctionModel(_dark_spots, halo_px=32)
retrained = FunctionModel(_dark_spots, halo_px=32, version="2")
