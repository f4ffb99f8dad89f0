"""Generated tissue with its clicks, in memory and on disk."""

import json

import cv2
import numpy as np
import shapely

from wsipipe.nuclei.masks import Masks
from wsipipe.slides.synthetic import draw_tissue


def tissue(side_px=256, mpp=0.25, seed=0):
    rgb, truth = draw_tissue((side_px, side_px), mpp, seed)
    return rgb, truth, Masks.from_labels(truth)[0].centres_px()


def write_pair(folder, name, rgb, points):
    for kind in ("images", "points"):
        (folder / kind).mkdir(exist_ok=True, parents=True)
    cv2.imwrite(str(folder / "images" / f"{name}.png"), rgb[..., ::-1])
    rows = (f"{x},{y}\n" for x, y in np.floor(points).astype(int))
    (folder / "points" / f"{name}.csv").write_text("x,y\n" + "".join(rows))


def write_qupath(path, points, regions):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"objectType": "annotation"},
        }
        for shape in (shapely.MultiPoint(points), *regions)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
