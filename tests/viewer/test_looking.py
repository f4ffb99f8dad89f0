"""Looking at slides in Chromium: moving about, colours, layers, and slides with something amiss."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import wsipipe
from tests.results.cohort import BLUE, BROWN, HERE
from tests.slides.samples import write_tiff
from tests.stored.archive import unpack
from tests.viewer.study import CENTRES, IS_BROWN, IS_LARGE, MPP, scene, segment
from wsipipe.results.report.colours import density_colours, grade_colours, type_colour
from wsipipe.results.report.drawing import GREEN
from wsipipe.viewer.pictures import TISSUE_LAYERS
from wsipipe.viewer.server import view

EPITHELIAL, IMMUNE = type_colour("epithelial"), type_colour("immune")
NEGATIVE, POSITIVE = grade_colours(1).values()
CLOSE = {"x": 825, "y": 325, "downsample": 0.5}
"""Here all four kinds of nucleus meet."""


def test_outlines_lie_on_their_nuclei_and_go_off_with_one_key(tab):
    tab.open(**CLOSE)
    assert tab.pixels(BROWN, (800, 300), 10) == tab.pixels(BLUE, (800, 350), 10) == 400
    assert tab.pixels(EPITHELIAL, (800, 300), 13) == 0
    assert tab.pixels(EPITHELIAL, (800, 300), 30) > 100
    assert tab.pixels(IMMUNE, (850, 300)) > 50
    assert tab.pixels(IMMUNE, (800, 300), 30) == 0
    expect(tab["#legend button:has-text('immune')"]).to_contain_text(str((~IS_LARGE).sum()))
    tab["#legend button:has-text('immune')"].click()
    assert (tab.pixels(IMMUNE), tab.pixels(EPITHELIAL) > 0) == (0, True)
    assert tab.press("o").pixels(EPITHELIAL) == 0
    assert tab.press("o").pixels(EPITHELIAL) > 0


def test_mouse_keys_and_overview_move_the_view_and_the_url_keeps_it(tab, viewer, new_tab):
    tab.open(x=800, y=600, downsample=1)
    expect(tab["#scale-length"]).to_have_text("50 µm")
    assert tab["#scale-bar"].bounding_box()["width"] == 50 / MPP
    tab.drag((800, 600), (700, 650))
    assert tab.camera() == pytest.approx({"x": 900, "y": 550, "downsample": 1}, abs=1)
    anchor = tab.on_screen(800, 600)
    tab.page.mouse.wheel(0, -240)
    expect(tab["#magnification"]).to_have_text("40×")
    assert tab.on_screen(800, 600) == pytest.approx(anchor, abs=2)
    before = tab.camera()
    assert tab.press("ArrowRight", "-").camera()["x"] > before["x"]
    assert tab.camera()["downsample"] == 1
    size = tab["#overview"].bounding_box()
    tab["#overview"].click(position={"x": size["width"] / 4, "y": size["height"] / 2})
    place = tab.camera()
    assert (place["x"], place["y"]) == pytest.approx((512, 640), abs=15)
    tab.page.wait_for_url(f"**x={round(place['x'])}&*")
    assert new_tab(viewer).open(**tab.address()).camera() == pytest.approx(place, abs=0.51)
    tab.press("j").page.wait_for_url("**slide=b&*")
    tab.page.go_back()
    expect(tab["#slide-name"]).to_have_text("a")
    assert tab.camera() == pytest.approx(place, abs=0.51)


def test_a_nucleus_shows_its_measurements_and_any_column_colours_them(tab, out):
    tab.open(**CLOSE).click((852, 348))
    table = wsipipe.open_result(out / "a").table().to_pydict()
    row = np.hypot(np.subtract(table["x"], 850), np.subtract(table["y"], 350)).argmin()
    expect(tab["#nucleus h2"]).to_contain_text(f"Nucleus {table['id'][row]}")
    expect(tab.value_of("#nucleus", "Cell type")).to_have_text("immune")
    expect(tab.value_of("#nucleus", "Area, µm²")).to_have_text("28.3")
    tab.press("Escape")["#colour-by"].select_option("area_um2")
    expect(tab["#legend .ticks"]).to_contain_text("28.3")
    ramp = tab["#legend .ramp"].evaluate("bar => bar.style.background.match(/\\d+/g).map(Number)")
    assert tab.pixels(ramp[:3], (850, 300)) > 50 and tab.pixels(ramp[-3:], (800, 350), 30) > 100


def test_the_slider_recolours_without_a_request_and_shows_counts_index(tab, out):
    tab.open(**CLOSE, colour="positivity")
    row, *_ = wsipipe.count(out, dab_threshold=0.2, compute=HERE).rows
    assert row["positive"] == IS_BROWN.sum()
    expect(tab["#index"]).to_have_text(f"{row['positive_percent']:.1f}%")
    expect(tab.value_of("#figures", "Hot spot")).to_contain_text(
        f"{row['hotspot_positive_percent']:.1f}%"
    )
    assert tab.pixels(POSITIVE, (850, 300)) > 50 and tab.pixels(NEGATIVE, (850, 350)) > 50
    asked = []
    tab.page.on("request", lambda request: asked.append(request.url))
    tab["#threshold"].click(position={"x": 2, "y": 8})
    expect(tab["#positives"]).to_have_text(f"{len(CENTRES)} of {len(CENTRES)}")
    assert tab.pixels(NEGATIVE) == 0
    assert not [url for url in asked if "/api/nuclei" in url]
    expect(tab.press("]", "]")["#threshold-value"]).to_have_text("0.02 OD")


def test_far_out_is_a_density_map_on_one_scale_with_layers_over_it(tab):
    tab.open(x=800, y=600, downsample=5.8)
    expect(tab["#legend"]).to_contain_text("Nuclei per mm²")
    ((colour,),) = density_colours(np.array([[(1000 / (50 * MPP)) ** 2]]))
    over_stroma = 0.843 * colour + 0.157 * np.array([205, 205, 225])
    assert tab.pixels(over_stroma.tolist(), (1200, 800)) > 800
    green = TISSUE_LAYERS["tissue"].colour
    assert tab.pixels(green) == 0
    tab.page.get_by_label("Tissue", exact=True).check()
    assert tab.pixels(green, (1600, 600)) > 30
    expect(tab.page.get_by_label("Pen", exact=True)).to_be_disabled()
    expect(tab["#to-hot-spot"]).to_be_enabled()
    assert tab.press("h").camera()["y"] < 600
    assert tab.pixels((255, 210, 63)) > 200


def test_a_failed_slide_says_why_and_can_be_rejected(tab):
    tab.open("c")
    expect(tab["#notices"]).to_contain_text("Segmenting it failed")
    tab.press("o", "c", "d", "1", "h", "+", "ArrowUp", "Home", "]", "r")
    expect(tab["#slides [data-slide=c] .rejected"]).to_be_visible()


def test_a_moved_slide_keeps_its_outlines_and_is_found_again(tmp_path, new_tab):
    (tmp_path / "scans").mkdir()
    write_tiff(slide := tmp_path / "scans/a.tif", scene()[:640, :1100].copy(), MPP)
    segment(slide, out := tmp_path / "out")
    shutil.move(slide.parent, tmp_path / "archive")
    with view(out, browser=False) as viewer:
        tab = new_tab(viewer).open(**CLOSE)
        expect(tab["#notices"]).to_contain_text("The slide is no longer at")
        assert tab.pixels(EPITHELIAL) > 100 and tab.pixels(BROWN) == 0
    with view(out, browser=False, slides=tmp_path / "archive") as viewer:
        tab = new_tab(viewer).open(**CLOSE)
        assert tab.pixels(BROWN) > 1000
        expect(tab["#notices"]).not_to_contain_text("The slide is")
    slide.parent.mkdir()
    write_tiff(slide, scene()[640:, :1100].copy(), MPP)
    with view(out, browser=False) as viewer:
        expect(new_tab(viewer).open()["#notices"]).to_contain_text(
            "not the file that was segmented"
        )


def test_results_of_release_0_1_0_show_what_they_have_and_explain_the_rest(tmp_path, new_tab):
    project = unpack(tmp_path)
    with view(project / "segment", browser=False, slides=project / "slides") as viewer:
        tab = new_tab(viewer).open()
        expect(tab["#notices p"]).to_contain_text(["These results are from wsipipe 0.1.0"])
        expect(tab["#notices p"]).to_have_count(1)
        expect(tab.value_of("#figures", "Nuclei")).to_have_text("5")
        assert tab.pixels(GREEN) > 100
        x, y = wsipipe.open_result(project / "segment/a").arrays("x", "y")
        expect(tab.click((x[0], y[0])).value_of("#nucleus", "Area, µm²")).to_be_visible()
        expect(tab["#no-index"]).to_contain_text("The stain was not recorded")
        tab["#colour-by"].select_option("positivity")
        expect(tab["#no-index"]).to_have_text("No DAB index: the slide's stain is H&E.")
        expect(tab.press("Escape", "t")["#teach-hint"]).to_contain_text("Segment it again")
        expect(tab["#learn"]).to_be_disabled()
        expect(tab.open("lost")["#notices"]).to_contain_text("Segmenting it failed")
