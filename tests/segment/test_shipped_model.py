"""The shipped model on real slides, train images and ink. No test here reads a test split."""

import cv2
import numpy as np
import pytest

import wsipipe
from tests.segment.scenes import HERE, stored
from wsipipe.slides.synthetic import draw_tissue
from wsipipe.training.augment.debris import inked_glass


def test_each_slide_has_its_outcome(real_data, tmp_path):
    rows = {r["slide"]: r for r in wsipipe.segment(real_data / "slides", tmp_path, compute=HERE)}
    refusals = {
        "CMU-1-Small-Region.jpeg": "implausible",
        "tcga-cr-7395-01a-01-ts1": "no µm/px",
        "camelyon-overview": "too coarse",
        "fluorescence-dapi": "not brightfield",
    }
    for name, row in rows.items():
        assert row["status"] == ("failed" if name in refusals else "ok")
        assert refusals[name] in row["message"] if name in refusals else row["nuclei"] > 200
    assert rows["aperio-j2k-33003"]["tissue_mm2"] == pytest.approx(0.3, rel=0.3)
    dab = stored(tmp_path / "OS-2-ndpi")[0]["dab_od"].to_numpy()
    assert (dab > 0.4).sum() > 100 and (dab < 0.2).sum() > 100


@pytest.mark.xfail(reason="A known weakness of the default model: see the model card.")
def test_coarser_colour_changes_a_slides_count_by_under_three_percent(real_data, tmp_path):
    slides = [real_data / f"slides/CMU-1-Small-Region.{ending}" for ending in ("svs", "jpeg.tiff")]
    full, coarse = wsipipe.segment(slides, tmp_path, mpp=0.499, compute=HERE)
    assert coarse["nuclei"] == pytest.approx(full["nuclei"], rel=0.03)


@pytest.fixture(scope="module")
def scene(real_data):
    """Nine patients' images at 0.25 µm/px."""
    paths = sorted((real_data / "nuclei/monuseg/train/images").iterdir())[:24:3]
    paths.append(min((real_data / "nuclei/consep/train/images").iterdir()))
    images = [cv2.imread(path, cv2.IMREAD_COLOR_RGB) for path in paths]
    return np.vstack([np.hstack(images[row : row + 3]) for row in (0, 3, 6)])


@pytest.mark.parametrize("tissue", ["generated", "real"])
def test_the_block_size_changes_under_one_nucleus_or_type_in_a_thousand(tissue, request, tmp_path):
    rgb = request.getfixturevalue("scene") if tissue == "real" else draw_tissue((2400, 2400))[0]
    cv2.imwrite(path := tmp_path / "scene.bmp", rgb[..., ::-1])
    found = []
    for block_px in (768, 2048):
        wsipipe.segment(path, tmp_path / "out", mpp=0.25, block_size_px=block_px, compute=HERE)
        table = stored(tmp_path / "out/scene")[0].select(["geometry", "cell_type"])
        found.append({tuple(row.values()) for row in table.to_pylist()})
    assert len(found[0]) > 1000
    assert len(found[0] & found[1]) >= 0.999 * max(map(len, found))


def rescaled(rgb, mpp):
    return cv2.resize(rgb, None, fx=0.25 / mpp, fy=0.25 / mpp, interpolation=cv2.INTER_AREA), mpp


def compressed(rgb):
    packed = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB), 0.25


def stained(rgb, strength):
    return np.rint(255 * (np.arange(256) / 255) ** strength).astype(np.uint8)[rgb], 0.25


CHANGES = {
    "0.263 µm/px": (lambda rgb: rescaled(rgb, 0.263), 0.03),
    "0.5 µm/px": (lambda rgb: rescaled(rgb, 0.5), 0.03),
    "JPEG 70": (compressed, 0.03),
    "flipped": (lambda rgb: (rgb[::-1], 0.25), 0.03),
    "turned": (lambda rgb: (np.rot90(rgb), 0.25), 0.03),
    "paler": (lambda rgb: stained(rgb, 0.7), 0.06),
    "darker": (lambda rgb: stained(rgb, 1.3), 0.06),
    "a third as dense": (lambda rgb: stained(rgb, 1 / 3), 0.1),
    "three times as dense": (lambda rgb: stained(rgb, 3), 0.1),
    "grey": (lambda rgb: (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 0.25), 0.1),
}


@pytest.fixture(scope="module")
def plain_count(scene):
    return len(wsipipe.segment_array(scene, 0.25).table)


@pytest.mark.parametrize("name", CHANGES)
def test_one_scene_keeps_its_count(scene, plain_count, name):
    change, tolerance = CHANGES[name]
    difference = len(wsipipe.segment_array(*change(scene)).table) / plain_count - 1
    print(f"{name}: {difference:+.1%}")
    assert abs(difference) <= tolerance


@pytest.mark.parametrize("pen", [(25, 25, 30), (20, 110, 70), (30, 50, 170), (190, 30, 40)])
def test_glass_and_pen_give_no_nuclei_even_where_they_are_searched(pen):
    glass = np.random.default_rng(0).normal(240, 1.5, (600, 600, 3)).astype(np.uint8)
    cv2.ellipse(glass, (300, 300), (220, 150), 20, 0, 300, pen, 70)
    cv2.circle(glass, (300, 300), 40, pen, cv2.FILLED)
    marked = cv2.GaussianBlur(glass, (0, 0), 1.5)
    assert not len(wsipipe.segment_array(marked, 0.5, find_tissue=False).table)


@pytest.mark.xfail(reason="A known weakness of the default model: see the model card.")
def test_under_one_speck_of_ink_in_a_hundred_is_taken_for_a_nucleus():
    specks = nuclei = 0
    for seed in range(1000, 1040):
        rgb = inked_glass(256, np.random.default_rng(seed))
        rgb = np.pad(rgb, ((200, 200), (200, 200), (0, 0)), constant_values=245)
        specks += cv2.connectedComponents((rgb.min(axis=2) < 128).view(np.uint8))[0] - 1
        nuclei += len(wsipipe.segment_array(rgb, 0.5, find_tissue=False).table)
    print(f"{nuclei} nuclei among {specks} specks")
    assert nuclei < specks / 100
