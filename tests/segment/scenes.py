"""Images whose pixels spell out their own truth, and models that read it back."""

import zlib

import cv2
import numpy as np
import pyarrow.parquet as pq
import zarr
from PIL import Image

from wsipipe import Compute, FunctionModel, segment

HERE = Compute(workers=0)


def scatter(shape, seed, *, count=None, radius_px=(2, 6)):
    """Ellipses that may touch and cover each other."""
    rng, labels = np.random.default_rng(seed), np.zeros(shape, np.int32)
    for label in range(1, 1 + (count or shape[0] * shape[1] // 130 + 1)):
        centre = int(rng.integers(shape[1])), int(rng.integers(shape[0]))
        axes = [int(a) for a in rng.integers(*radius_px, 2, endpoint=True)]
        cv2.ellipse(labels, centre, axes, float(rng.uniform(0, 180)), 0, 360, label, -1)
    return labels


def encode(labels):
    """Seven bits a channel keep the picture bright enough to pass for brightfield."""
    return (255 - np.dstack([labels & 127, labels >> 7 & 127, labels >> 14])).astype(np.uint8)


def decode(rgb):
    red, green, blue = np.moveaxis(255 - rgb.astype(np.int32), -1, 0)
    return red + (green << 7) + (blue << 14)


def unsteady(rgb):
    """The truth, but each block jitters, splits and merges it in a way of its own."""
    labels, rng = decode(rgb), np.random.default_rng(zlib.crc32(rgb.tobytes()))
    result, columns = labels.copy(), np.indices(labels.shape)[1]
    for label in np.unique(labels[labels > 0]):
        mask, chance = labels == label, rng.random()
        around = cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        if chance < 0.3:
            result[around & (result == 0)] = label
        elif chance < 0.5:
            result[mask & (columns > columns[mask].mean())] = label + 1_000_000
        elif chance < 0.65:
            result[mask] = labels[around].max()
    return result


def run(folder, labels, function=decode, *, halo_px=16, **options):
    """Segment a scene, and return its row, its table and its finest labels."""
    Image.fromarray(encode(labels)).save(folder / "scene.png", compress_level=1)
    model = FunctionModel(function, halo_px=halo_px, period_px=4)
    options = {"mpp": 0.5, "find_tissue": False, "compute": HERE} | options
    (row,) = segment(folder / "scene.png", folder / "out", model=model, **options)
    assert row["status"] == "ok", row
    return row, *stored(folder / "out/scene")


def stored(folder):
    return pq.read_table(folder / "nuclei.parquet"), zarr.open(folder / "labels.ome.zarr/0")[:]


def instances(labels):
    """A label image whatever its numbering: the set of its instances' pixel sets."""
    order = np.argsort(labels, axis=None, kind="stable")
    ids, starts = np.unique(labels.ravel()[order], return_index=True)
    parts = np.split(order, starts[1:])
    return {tuple(part.tolist()) for label, part in zip(ids, parts, strict=True) if label}
