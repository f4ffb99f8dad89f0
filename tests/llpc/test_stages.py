import json

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tests.llpc.cells import clicked, separation, smear
from wsipipe.geometry import Box
from wsipipe.llpc import paper
from wsipipe.llpc.joint import DOUBTFUL
from wsipipe.llpc.settings import Correction
from wsipipe.llpc.smoothing import smooth_locally, smooth_piecewise
from wsipipe.llpc.stages import correct_rings
from wsipipe.llpc.windows import LazyImage, windows

RGB, TRUTH = smear(seed=1)
SQUARE = np.array([[20.0, 20], [60, 20], [60, 60], [20, 60]])


def corrected(rings, rgb=RGB, **settings):
    """In the generator's frame, with pixel centres on integers."""
    outcomes = correct_rings(
        [ring + 0.5 for ring in rings], LazyImage.of(rgb), Correction(**settings)
    )
    return [r if isinstance(o, str) else o - 0.5 for r, o in zip(rings, outcomes, strict=True)]


def error(rings, truth=TRUTH):
    return np.mean([separation(*pair)[0] for pair in zip(rings, truth, strict=True)])


def hasty(shake=1.0):
    rng = np.random.default_rng(0)
    return [clicked(outline, rng, shake) for outline in TRUTH]


def circle(radius, count=200):
    angles = np.arange(count) * 2 * np.pi / count
    return radius * np.c_[np.cos(angles), np.sin(angles)]


def test_separation_of_concentric_circles_is_their_gap():
    assert separation(circle(20), circle(23)) == pytest.approx((3, 3), abs=0.01)


@pytest.mark.parametrize("rgb", [RGB, 255 - RGB], ids=["dark cells", "bright cells"])
def test_overlapping_cells_come_close_to_their_true_edges(rgb):
    assert error(corrected(hasty(), rgb)) < 0.25 * error(hasty())


def test_the_default_beats_the_paper_which_beats_the_drawing():
    assert error(corrected(hasty())) < error(corrected(hasty(), method="paper")) < error(hasty())


def test_the_direction_of_drawing_does_not_matter():
    assert error(corrected([ring[::-1] for ring in hasty()]), corrected(hasty())) < 0.1


def test_outlines_that_are_all_off_to_one_side_come_back():
    assert error(corrected([ring + np.array([4, 3]) for ring in hasty(0.3)])) < 0.5


def test_exact_outlines_stay_exact():
    assert error(corrected(TRUTH)) < 0.12


def test_an_edge_of_colour_alone_is_found():
    rgb = cv2.circle(
        np.full((80, 80, 3), (100, 150, 128), np.uint8), (40, 40), 20, (150, 124, 128), -1
    )
    assert error(corrected([circle(23, 20) + 40], rgb), [circle(20) + 40]) < 0.4


def test_an_outline_comes_out_much_the_same_alone_as_among_others():
    assert error([corrected([ring])[0] for ring in hasty()], corrected(hasty())) < 0.15


def grainy_nuclei(seed=0):
    """Discs whose visible edges wander a pixel or two from their outlines, as in H&E."""
    rng = np.random.default_rng(seed)
    centres = 20 + 40 * np.indices((6, 6)).reshape(2, -1).T
    rows, columns = np.indices((240, 240)) % 40 - 20

    def grain(size_px):
        blurred = cv2.GaussianBlur(rng.normal(size=rows.shape), (0, 0), size_px)
        return blurred / blurred.std()

    darkness = 1 / (1 + np.exp(np.hypot(rows, columns) - 10 + 1.2 * grain(4)))
    grey = (200 - 90 * darkness + 10 * grain(1)).clip(0, 255).astype(np.uint8)
    return np.dstack([grey] * 3), [circle(10, 60) + centre for centre in centres]


def test_careful_outlines_of_unsure_edges_stay_while_shaky_ones_improve():
    rgb, truth = grainy_nuclei()
    assert error(corrected(truth, rgb), truth) < 0.2
    shaky = [np.random.default_rng(at).normal(ring[::5], 1.5) for at, ring in enumerate(truth)]
    assert error(corrected(shaky, rgb), truth) < 0.8 * error(shaky, truth)


def test_one_far_move_to_a_faint_edge_among_careful_outlines_is_doubted():
    rgb, rings = grainy_nuclei()
    rings[0] = circle(17, 60) + 20
    outcomes = correct_rings([ring + 0.5 for ring in rings], LazyImage.of(rgb), Correction())
    assert [outcome for outcome in outcomes if isinstance(outcome, str)] == [DOUBTFUL]


@pytest.mark.parametrize("noise", [0, 2, 12])
def test_nothing_moves_on_a_flat_image(noise):
    flat = np.random.default_rng(0).normal(128, noise, RGB.shape).astype(np.uint8)
    assert set(correct_rings(hasty(), LazyImage.of(flat), Correction())) == {"no edge in reach"}


def test_where_the_image_cuts_a_cell_off_its_outline_stays_on_the_border():
    rgb = cv2.circle(np.full((80, 80, 3), 230, np.uint8), (0, 40), 25, (90, 90, 90), -1)
    (ring,) = corrected([(circle(27, 40) + np.array([0, 40])).clip(0)], rgb)
    assert ring[:, 0].min() == 0
    assert shapely.LinearRing(ring).distance(shapely.Point(0, 40)) < 0.01
    assert ring[:, 0].max() == pytest.approx(25, abs=0.7)


@given(
    st.lists(st.tuples(st.integers(-40, 300), st.integers(-40, 300)), max_size=8),
    st.sampled_from([0.01, 0.1, 1]),
    st.sampled_from(["joint", "paper"]),
    st.sampled_from(["local", "piecewise", "none"]),
    st.booleans(),
)
def test_any_ring_comes_out_valid_or_untouched(points, scale, method, smoothing, interpolate):
    ring = np.array(points, float).reshape(-1, 2) * scale + (1 - scale) * TRUTH[1][0]
    settings = Correction(method=method, smoothing=smoothing, interpolate=interpolate)
    (outcome,) = correct_rings([ring], LazyImage.of(RGB), settings)
    assert isinstance(outcome, str) or shapely.Polygon(outcome).is_valid


def test_rings_that_cannot_be_corrected_say_why():
    rings = [SQUARE[:2], SQUARE + 1000, SQUARE * 1e6 - 3e7]
    reasons = correct_rings(rings, LazyImage.of(RGB), Correction())
    assert reasons == ["fewer than 3 points", "outside the image", "longer than 500,000 px"]


@pytest.mark.parametrize("method", ["joint", "paper"])
def test_each_stage_can_be_switched_off(method):
    drawn = [ring.round(2) for ring in hasty(0.3)]
    off = {"method": method, "smoothing": "none"}
    untouched = corrected(drawn, **off, snap=False, interpolate=False)
    np.testing.assert_allclose(np.vstack(untouched), np.vstack(drawn))
    denser = corrected(drawn, **off, snap=False)
    assert len(np.vstack(denser)) > 4 * len(np.vstack(drawn))
    assert error(denser, drawn) < 0.01
    snapped = corrected(drawn, **off, interpolate=False)
    assert list(map(len, snapped)) == list(map(len, drawn))
    assert error(snapped, drawn) > 0.2


@pytest.mark.parametrize("smooth", [smooth_locally, smooth_piecewise])
def test_smoothing_removes_jitter(smooth):
    exact = circle(50, 314)
    shaky = exact + np.random.default_rng(0).normal(0, 0.5, exact.shape)
    assert separation(smooth(shaky, 14), exact)[0] < 0.65 * separation(shaky, exact)[0]


def test_a_step_peaks_at_one_and_a_half_times_its_height():
    step = np.zeros((9, 10, 3), np.uint8)
    step[:, 5:] = 40
    assert paper.gradient(step)[4].tolist() == [0, 0, 0, 20, 60, 60, 20, 0, 0, 0]


def test_the_papers_gate_holds_points_in_weak_regions():
    rgb = np.full((80, 80, 3), 100, np.uint8)
    rgb[:, 44:] = 110
    diamond = np.array([[40.2, 40], [20, 60], [5, 40], [20, 20]])
    assert paper.snap([diamond], LazyImage.of(rgb), 15, 4)[0][0].tolist() == [43, 40]
    assert paper.snap([diamond], LazyImage.of(rgb), 15, 20)[0].tolist() == diamond.tolist()


def test_windows_cover_a_long_contour_but_not_its_inside():
    points = circle(20_000, 60_000) + 25_000
    found = list(windows(points, 16, Box(0, 0, 50_000, 50_000)))
    assert np.array_equal(np.vstack([points[run] for run, _ in found]), points)
    assert all((points[run] - 16 >= (box.left, box.top)).all() for run, box in found)
    assert sum(np.prod(box.shape) for _, box in found) < 0.05 * 40_000**2


def real_rings(path):
    return [np.array(shape["points"]) for shape in json.loads(path.read_bytes())["shapes"]]


def test_the_papers_method_agrees_with_its_authors_program(real_data):
    home = real_data / "cervical"
    theirs = np.load(home / "published/EDF011.npz")
    rgb = cv2.imread(str(home / "images/EDF011.png"))
    ours = corrected(real_rings(home / "noisy/EDF011.json"), rgb, method="paper")
    assert error(ours, [theirs[f"{index}_final"] for index in range(len(ours))]) < 0.3


def test_real_outlines_improve_and_good_ones_stay(real_data):
    home = real_data / "cervical"
    rgb = cv2.imread(str(home / "images/EDF011.png"))
    noisy, traced = (real_rings(home / kind / "EDF011.json") for kind in ("noisy", "traced"))
    assert error(corrected(noisy, rgb), traced) < 0.65 * error(noisy, traced)
    assert error(corrected(traced, rgb), traced) < 0.7
