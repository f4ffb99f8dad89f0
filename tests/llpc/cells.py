"""Generated overlapping cells whose edges are known exactly."""

import json

import cv2
import numpy as np
import shapely

from wsipipe.llpc.contours import separations

STAIN = np.array([0.9, 1.0, 0.6])


def separation(first, second):
    """The mean and the largest distance between two contours."""
    return tuple(separations([first], [second])[0])


def blob(rng, centre, radius):
    angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
    waves = sum(rng.uniform(0, 0.2 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 3, 5))
    return centre + (radius * (1 + waves))[:, None] * np.c_[np.cos(angles), np.sin(angles)]


def smear(seed, side=256, cells=4, noise=2):
    """RGB, and the outlines of each cytoplasm and its nucleus, with pixel centres on integers."""
    rng = np.random.default_rng(seed)
    fine = (np.arange(2 * side) + 0.5) / 2 - 0.5
    density, outlines = np.zeros((2 * side, 2 * side)), []
    for _ in range(cells):
        centre = rng.uniform(60, side - 60, 2)
        for radius, stain in (rng.uniform(30, 45), 0.15), (rng.uniform(8, 12), 0.5):
            outlines.append(blob(rng, centre, radius))
            density += stain * shapely.contains_xy(
                shapely.Polygon(outlines[-1]), fine, fine[:, None]
            )
    light = cv2.resize(235 * np.exp(-density[..., None] * STAIN), None, None, 0.5, 0.5)
    light = cv2.GaussianBlur(light, (0, 0), 0.8) + rng.normal(0, noise, light.shape)
    return light.clip(0, 255).round().astype(np.uint8), outlines


def clicked(outline, rng, shake=1.0):
    """The outline as a hasty hand draws it: 3 px off on cytoplasm and 1.5 px on nuclei."""
    large = np.ptp(outline[:, 0]) > 40
    points = outline[:: 8 if large else 24]
    return points + rng.normal(0, shake * (3 if large else 1.5), points.shape)


def write_smear(folder, name, seed=1, **options):
    """NAME.png and its hastily drawn NAME.json."""
    rgb, outlines = smear(seed, **options)
    rng = np.random.default_rng(seed)
    shapes = [{"label": "cell", "points": clicked(ring, rng).tolist()} for ring in outlines]
    folder.mkdir(exist_ok=True)
    cv2.imwrite(str(folder / f"{name}.png"), rgb[..., ::-1])
    image = {"imagePath": f"{name}.png", "imageHeight": len(rgb), "imageWidth": len(rgb)}
    (folder / f"{name}.json").write_text(json.dumps({"shapes": shapes} | image))
