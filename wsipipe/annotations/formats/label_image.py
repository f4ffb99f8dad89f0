"""Instance label images: 0 is background, and each other value is one object."""

import io
from collections.abc import Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from upath import UPath

from wsipipe.annotations.areas import LARGEST_COORDINATE_PX
from wsipipe.annotations.classes import CLASS_IDS, read_classes
from wsipipe.annotations.raster import LARGEST_IMAGE_PIXELS, trace_labels
from wsipipe.annotations.shapes import Annotations, Shape
from wsipipe.errors import AnnotationError
from wsipipe.files.content import read_content, refusal
from wsipipe.files.suffixes import LABEL_SUFFIXES

CLASS_MASKS = "classes"
"""The folder, beside label images, whose images of the same names give each pixel's class id."""


def read(labels: NDArray[np.uint32], classes: Mapping[int, str] | None = None) -> list[Annotations]:
    """`classes` gives the class of each object number."""
    shapes = (
        Shape(index, "mask", parts, (classes or {}).get(value, ""), str(value), is_detection=True)
        for index, (value, parts) in enumerate(trace_labels(labels))
    )
    return [Annotations(tuple(shapes), image_shape=(labels.shape[0], labels.shape[1]))]


def classes_beside(path: UPath, labels: NDArray[np.uint32]) -> dict[int, str]:
    """Each object's class, if the class mask and class table of a conversion lie beside it."""
    for folder in (path.parent, path.parent.parent):  # an image of a COCO file is a folder deeper
        mask = folder / CLASS_MASKS / path.relative_to(folder).with_suffix(".png").as_posix()
        if mask.exists() and (folder / CLASS_IDS).exists():
            names = {id: name for name, id in reversed(read_classes(folder / CLASS_IDS).items())}
            ids = _pixels_or_refusal(read_content(mask), mask)
            if ids.shape != labels.shape:
                raise refusal(mask, f"is not as large as {path.name}. Replace or remove it.")
            is_object = labels > 0
            values, first = np.unique(labels[is_object], return_index=True)
            pairs = zip(values.tolist(), ids[is_object][first].tolist(), strict=True)
            return {value: names.get(id, "") for value, id in pairs}
    return {}


def _pixels_or_refusal(content: bytes, path: UPath) -> NDArray[np.generic]:
    try:
        return np.atleast_2d(_pixels(content, path))
    except AnnotationError:
        raise
    except Exception as error:  # each decoder raises errors of its own kinds
        raise refusal(path, f"can't be read as an image ({error}). Save it again.") from None


def decode(content: bytes, path: UPath) -> NDArray[np.uint32]:
    pixels = _pixels_or_refusal(content, path)
    if pixels.ndim == 3 and pixels.shape[2] <= 4:
        colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
        pixels = pixels[..., 0] if (colours == colours[..., :1]).all() else pixels
    while pixels.ndim > 2 and len(pixels) == 1:
        pixels = pixels[0]
    if pixels.ndim != 2:
        raise refusal(path, "has colours or several planes. Give a one-channel label image.")
    if max(pixels.shape) > LARGEST_COORDINATE_PX:
        raise refusal(path, "is longer than any slide. Save it again.")
    if not pixels.size or pixels.dtype.kind not in "biuf":
        raise refusal(path, "has no pixels that are numbers. Give an image of object numbers.")
    with np.errstate(invalid="ignore"):
        labels = pixels.astype(np.uint32, copy=False)
    if not (np.can_cast(pixels.dtype, np.uint32) or np.array_equal(labels, pixels)):
        raise refusal(path, "has negative or fractional values. Give an image of object numbers.")
    if pixels.itemsize == 1 and ((labels == 0) | (labels == labels.max())).all():
        return _connected(labels > 0)
    return labels


def encode(labels: NDArray[np.integer], path: UPath) -> bytes:
    buffer, suffix = io.BytesIO(), path.suffix.lower()
    if suffix == ".npy":
        np.save(buffer, labels)
    elif suffix != ".png":
        import tifffile

        tifffile.imwrite(buffer, labels, compression="zlib", photometric="minisblack")
    elif labels.max() > np.iinfo(np.uint16).max:
        raise refusal(path, "a PNG can't hold more than 65,535 objects. Write a .tif.")
    else:
        pixels = labels if labels.dtype == np.uint8 else labels.astype(np.uint16)
        Image.fromarray(pixels).save(buffer, "png", compress_level=3)
    return buffer.getvalue()


def _pixels(content: bytes, path: UPath) -> NDArray[np.generic]:
    def require_small(*sides: int) -> None:
        if np.prod(sides, dtype=float) > LARGEST_IMAGE_PIXELS:
            raise refusal(path, f"is past the limit of {LARGEST_IMAGE_PIXELS:,} pixels. Crop it.")

    buffer, suffix = io.BytesIO(content), path.suffix.lower()
    if suffix == ".npy":
        return np.load(buffer, allow_pickle=False)
    if suffix == ".png":
        from PIL.PngImagePlugin import PngImageFile  # Image.open has a lower limit of its own

        with PngImageFile(buffer) as picture:
            require_small(*picture.size)
            return np.asarray(picture)
    if suffix not in LABEL_SUFFIXES:
        raise refusal(path, f"is not a label image. Give one of {', '.join(LABEL_SUFFIXES)}.")
    import tifffile

    with tifffile.TiffFile(buffer) as tiff:
        # `tiff.series` would follow every page, which never ends if a damaged one points back.
        page, *others = islice(tiff.pages, 2)
        if any(other.shape == page.shape for other in others):
            raise refusal(path, "has several planes. Give a one-channel label image.")
        require_small(*page.shape)
        # tifffile would fill in the missing strips with background.
        if len(page.dataoffsets) < np.prod(page.chunked):
            raise ValueError("some of its strips or tiles are missing")
        return page.asarray()


def _connected(mask: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """A black and white mask has no numbers, so each connected patch is one object."""
    import cv2

    return cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1].astype(np.uint32)
