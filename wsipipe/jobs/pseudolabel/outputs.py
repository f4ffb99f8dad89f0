"""One image's pseudo-labels: making them on a worker, and the files that hold them."""

import io
import json
from collections.abc import Iterator
from typing import NamedTuple, cast

import cv2
import numpy as np
import tifffile
from upath import UPath

from wsipipe.annotations.files import read_label_image
from wsipipe.files.outputs import Outputs
from wsipipe.files.storage import PRIVATE_FOLDER, write_json
from wsipipe.geometry import Box
from wsipipe.models.choice import ModelChoice
from wsipipe.models.segmenter import NetworkSegmenter, nucleus_probability
from wsipipe.pseudolabels.labels import Labels, Method, make_labels
from wsipipe.pseudolabels.voronoi import BACKGROUND, IGNORED, NUCLEUS
from wsipipe.results.report.drawing import BLACK, GREEN, draw_scale_bar, save_picture
from wsipipe.results.rows import Row
from wsipipe.slides.colour.glass import Glass, balanced
from wsipipe.training.points.examples import glass_of
from wsipipe.training.points.patches import Clicked, ClickedFiles, Patch

OWNER = "pseudolabel"
PICTURES = {
    "clicks": "Clicks and the edges of their Voronoi cells",
    "cluster": "Cluster label: nuclei outlined in green, ignored pixels in yellow",
}

_PICTURE_UM, _PICTURE_PX = 160, 640
_YELLOW = (255, 230, 0)


class Labelling(NamedTuple):
    """Where labels are written, and how they are made."""

    out: UPath
    method: Method
    model: ModelChoice | None

    def listing(self, name: str) -> UPath:
        return self.out / PRIVATE_FOLDER / "written" / f"{name}.json"

    def written(self, name: str) -> list[UPath]:
        """What the last run wrote for this image. A slide's patches aren't known beforehand."""
        listing = self.listing(name)
        files = json.loads(listing.read_bytes()) if listing.exists() else []
        return [self.out / file for file in files]


def _label_files(name: str) -> list[str]:
    return [f"voronoi/{name}.png", f"cluster/{name}.png", f"instances/{name}.tif"]


def _encoded(name: str, labels: Labels, method: Method) -> Iterator[tuple[str, bytes]]:
    voronoi, cluster, instances = _label_files(name)
    yield voronoi, cv2.imencode(".png", labels.voronoi)[1].tobytes()
    yield cluster, cv2.imencode(".png", labels.cluster)[1].tobytes()
    if method == "ellipses":
        ids = labels.instances.astype(np.uint32)
        tifffile.imwrite(file := io.BytesIO(), ids, compression="zlib", maxworkers=1)
        yield instances, file.getvalue()


def read_labels(labelling: Labelling, clicked: Clicked, patch: Patch) -> Labels:
    """A patch's labels, as `label_image` wrote them."""
    labels = Labels.unknown(patch.box.shape)
    files = _label_files(clicked.label_name(patch.box))
    for plane, file in zip(labels, files[: 2 + (labelling.method == "ellipses")], strict=False):
        stored = read_label_image(labelling.out / file)
        stored = stored if clicked.is_cut else stored[patch.box.slices]
        np.copyto(plane, stored, where=patch.known, casting="unsafe")
    return labels


def _label_patch(patch: Patch, mpp: float, labelling: Labelling, glass: Glass | None) -> Labels:
    probability = None
    if (model := labelling.model) and glass:
        network = cast(NetworkSegmenter, model.load())
        probability = nucleus_probability(network, model.tiling, balanced(patch.rgb, glass), mpp)
    labels = make_labels(
        patch.rgb,
        patch.points_px,
        mpp,
        method=labelling.method,
        known=patch.known,
        probability=probability,
    )
    return labels._replace(instances=np.append(0, patch.clicks + 1)[labels.instances])


def _pictures(patch: Patch, labels: Labels, mpp: float) -> Iterator[np.ndarray]:
    """The PICTURES, of the tissue around the most central click."""
    points = patch.points_px
    x, y = points[np.abs(points - points.mean(axis=0)).sum(axis=1).argmin()].astype(int)
    box = Box(y, x, y, x).grown(round(_PICTURE_UM / mpp / 2)).clipped(Box(0, 0, *patch.box.shape))
    zoom = _PICTURE_PX * mpp / _PICTURE_UM
    size = [max(round(side * zoom), 1) for side in box.shape[::-1]]
    rgb = cv2.resize(patch.rgb[box.slices], size, interpolation=cv2.INTER_AREA)
    voronoi, cluster = (
        cv2.resize(label[box.slices], size, interpolation=cv2.INTER_NEAREST_EXACT)
        for label in labels[:2]
    )
    clicks = rgb.copy()
    clicks[voronoi == BACKGROUND], clicks[voronoi == NUCLEUS] = BLACK, GREEN
    rgb[cluster == IGNORED] = 0.65 * rgb[cluster == IGNORED] + 0.35 * np.array(_YELLOW)
    rings = cv2.findContours((cluster == NUCLEUS).view(np.uint8), cv2.RETR_LIST, 1)[0]
    for picture in (clicks, cv2.drawContours(rgb, rings, -1, GREEN)):
        yield draw_scale_bar(picture, mpp / zoom)


def label_image(files: ClickedFiles, labelling: Labelling) -> Row:
    """Write one label of the image's size or, for a slide, labels and pixels patch by patch."""
    clicked, out = Clicked.open(files), labelling.out
    outputs = Outputs(out, OWNER, inputs=(files.image, files.points))
    glass = glass_of(clicked.slide) if labelling.model else None
    whole = None if clicked.is_cut else Labels.unknown(clicked.frame.shape)
    written, pixels, patches = [], np.zeros(3, int), 0

    def write(name: str, labels: Labels) -> None:
        for file, content in _encoded(name, labels, labelling.method):
            outputs.write(out / file, content)
            written.append(file)

    def draw(file: str, rgb: np.ndarray) -> None:
        with outputs.draft(out / file) as draft:
            save_picture(draft, rgb)
        written.append(file)

    for patches, patch in enumerate(clicked.patches(), 1):
        labels = _label_patch(patch, clicked.mpp, labelling, glass)
        core = patch.core.relative_to(patch.box).slices
        pixels += np.bincount(labels.cluster[core][patch.known[core]], minlength=3)
        if patches == 1:
            for kind, picture in zip(PICTURES, _pictures(patch, labels, clicked.mpp), strict=True):
                draw(f"pictures/{files.name}.{kind}.jpg", picture)
        if whole is None:
            write(name := clicked.label_name(patch.box), labels)
            draw(f"patches/{name}.png", patch.rgb)
        else:
            for canvas, plane in zip(whole, labels, strict=True):
                np.copyto(canvas[patch.core.slices], plane[core], where=patch.known[core])
    if whole is not None:
        write(files.name, whole)
    for stale in set(labelling.written(files.name)) - {out / file for file in written}:
        outputs.remove(stale)
    write_json(labelling.listing(files.name), written)
    shares = (pixels / pixels.sum()).round(4).tolist() if pixels.any() else [0, 0, 1]
    return {
        "points": len(clicked.points_px),
        "mpp": clicked.mpp,
        "patches": patches,
        "nucleus_share": shares[NUCLEUS],
        "ignored_share": shares[IGNORED],
        "message": " ".join(clicked.notes),
    }
