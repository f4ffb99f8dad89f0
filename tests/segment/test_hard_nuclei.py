"""The shipped model on what looks like a nucleus and is none, and on nuclei that look unusual."""

import cv2
import numpy as np
import pytest
import skimage.data

import wsipipe
from wsipipe.slides.synthetic import draw_tissue

MPP, SIDE_PX = 0.5, 480
GLASS = 243
CENTRES = np.mgrid[60:SIDE_PX:120, 60:SIDE_PX:120].reshape(2, -1).T


def segmented(rgb, mpp=MPP):
    return wsipipe.segment_array(rgb, mpp, find_tissue=False)


def with_discs(background, colour, radius_um):
    """Sixteen discs on a grainy ground, with a strip of glass."""
    rgb = np.full((SIDE_PX, SIDE_PX + 120, 3), GLASS, np.uint8)
    rgb[:, :SIDE_PX] = background
    for centre in CENTRES.tolist():
        cv2.circle(rgb, centre, round(radius_um / MPP), colour, cv2.FILLED, cv2.LINE_AA)
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 0.25, rgb.shape[:2]), (0, 0), 1.2)
    light = GLASS * (rgb / GLASS) ** np.exp(grain)[..., None]
    return cv2.GaussianBlur(light, (0, 0), 0.7).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("background", [(150, 105, 65), (205, 175, 140), (225, 150, 195)])
def test_vacuoles_are_no_nuclei(background):
    assert not len(segmented(with_discs(background, (GLASS,) * 3, 4)).table)


@pytest.mark.parametrize(
    ("background", "colour", "radius_um"),
    [
        pytest.param((228, 228, 234), (28, 14, 8), 6, id="near-black brown"),
        pytest.param((228, 235, 238), (120, 185, 220), 3.5, id="cyan"),
        pytest.param((225, 165, 205), (110, 65, 150), 14.5, id="29 µm wide"),
    ],
)
def test_unusual_nuclei_are_found_whole(background, colour, radius_um):
    areas_um2 = segmented(with_discs(background, colour, radius_um)).table["area_um2"].to_numpy()
    assert len(areas_um2) == len(CENTRES)
    assert np.median(areas_um2) == pytest.approx(np.pi * radius_um**2, rel=0.25)


def test_carbon_adds_no_nuclei():
    rgb, truth = draw_tissue((SIDE_PX, SIDE_PX), MPP)
    sooty, rng = rgb.copy(), np.random.default_rng(0)
    room_px = cv2.distanceTransform((truth == 0).view(np.uint8), cv2.DIST_L2, 5)
    for y, x in rng.permutation(np.argwhere(room_px[10:-10, 10:-10] > 14) + 10)[:12]:
        for grain in rng.normal((x, y), 3, (25, 2)).astype(int).tolist():
            cv2.circle(sooty, grain, 1, (20, 20, 20), cv2.FILLED)
    counts = [len(segmented(cv2.GaussianBlur(each, (0, 0), 0.5)).table) for each in (rgb, sooty)]
    assert abs(counts[1] - counts[0]) <= 1


def test_brown_cytoplasm_is_not_outlined_and_gives_no_nuclear_index(tmp_path):
    cv2.imwrite(path := tmp_path / "ihc.png", skimage.data.immunohistochemistry()[..., ::-1])
    here = wsipipe.Compute(workers=0)
    wsipipe.segment(path, out := tmp_path / "out", mpp=MPP, compute=here)
    own, around = wsipipe.open_result(out / "ihc").arrays("dab_od", "cytoplasm_dab_od")
    assert len(own) > 200 and np.mean((own >= 0.2) & (own > around)) < 0.03
    row = wsipipe.count(out, dab_threshold=0.2, compute=here).rows[0]
    assert row["positive_percent"] is None


def counts_of(folder, out):
    rows = wsipipe.segment(folder, out, compute=wsipipe.Compute(workers=0))
    return {row["slide"]: row["nuclei"] for row in rows}


def test_holes_in_brown_and_pink_are_not_counted(real_data, tmp_path):
    counts = counts_of(real_data / "cases/white-holes-counted-in-brown", tmp_path)
    assert counts == {"dab": 0, "pink": 0, "tan": 0}


def test_solid_clots_of_carbon_are_not_counted(real_data, tmp_path):
    counts = counts_of(real_data / "cases/carbon-counts-as-dab", tmp_path)
    assert counts["carbon"] == counts["control"] == 36


@pytest.mark.parametrize(
    ("field", "cell_type"),
    [("he/anthracosis_04", "immune"), ("he/spindle-cells_04", "stromal")],
)
def test_plain_tissue_gets_its_type(real_data, field, cell_type):
    rgb = cv2.imread(real_data / f"unlabelled/{field}.jpg", cv2.IMREAD_COLOR_RGB)
    assert np.mean(np.array(segmented(rgb).table["cell_type"].to_pylist()) == cell_type) > 0.5
