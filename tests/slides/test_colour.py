import cv2
import numpy as np
import pytest

from tests.slides.samples import write_ome_tiff
from wsipipe.errors import UsageError
from wsipipe.settings import validated
from wsipipe.slides.colour.glass import balanced, find_glass, slide_glass
from wsipipe.slides.colour.kind import stain_named
from wsipipe.slides.colour.profile import Colour, ColourSettings, measure_colour
from wsipipe.slides.colour.stains import DAB, HAEMATOXYLIN, OPTICAL_DENSITY
from wsipipe.slides.overview import CloseView, read_overview
from wsipipe.slides.slide import Slide
from wsipipe.slides.synthetic import draw_tissue

LAMPS = [(1, 0.92, 0.97), (1, 0.93, 0.78), (0.82, 0.9, 1), (0.7, 0.7, 0.7)]
CYAN = np.array([0.81, 0.5, 0.31])
LABELS = draw_tissue((256, 256), 1, seed=4)[1]


def lit(rgb, lamp):
    return (rgb * np.array(lamp)).round().astype(np.uint8)


def stained(nuclei, between, every_third=None):
    """A field with these optical densities, and a few gaps that show glass of 240."""
    density = np.where(LABELS[..., None] > 0, nuclei, between)
    if every_third is not None:
        density[(LABELS > 0) & (LABELS % 3 == 0)] = every_third
    density[::64, :] = density[1::64, :] = density[2::64, :] = 0
    return (240 * 10**-density).round().astype(np.uint8)


def colour_of(rgb, **given):
    view = CloseView(rgb, np.ones(rgb.shape[:2], bool))
    return measure_colour([view], find_glass(rgb, 1), ColourSettings(**given))


@pytest.mark.parametrize("lamp", [*LAMPS, (1, 0.8, 1)])
def test_wide_glass_of_any_tint(lamp):
    rgb = np.pad(draw_tissue((256, 256), 2)[0], ((0, 200), (0, 200), (0, 0)), constant_values=243)
    glass = find_glass(lit(rgb, lamp), 2)
    assert glass == pytest.approx(243 * np.array(lamp), abs=1)
    assert (balanced(lit(rgb, lamp), glass)[-1] == 255).all()


@pytest.mark.parametrize("lamp", LAMPS)
def test_a_field_with_only_gaps_between_its_cells(lamp):
    rgb = stained(0.6 * HAEMATOXYLIN, 0.1 * HAEMATOXYLIN, DAB)
    assert find_glass(lit(rgb, lamp), 1) == pytest.approx(240 * np.array(lamp), abs=1)


@pytest.mark.parametrize("dimming", [1, 0.6])
def test_stroma_without_a_gap_is_not_taken_for_glass(dimming):
    rgb = lit(draw_tissue((256, 256), 0.5)[0], (dimming,) * 3)
    red, green, _ = np.median(balanced(rgb, find_glass(rgb, 0.5)), axis=(0, 1))
    assert red > 200 and red - green > 45


def test_unscanned_white_is_not_the_glass():
    rgb = np.full((900, 900, 3), 255, np.uint8)
    rgb[:300, :400] = 225, 220, 200
    rgb[:128, :128] = draw_tissue((128, 128), 2)[0] // 1.2
    assert find_glass(rgb, 2) == (225, 220, 200)


@pytest.mark.parametrize("margin_px", [200, 0])
def test_the_white_between_scan_regions_is_not_the_glass(tmp_path, margin_px):
    lamp, field = LAMPS[1], stained(0.6 * HAEMATOXYLIN, 0.1 * HAEMATOXYLIN, DAB)
    rgb = lit(np.pad(field, ((0, margin_px), (0, margin_px), (0, 0)), constant_values=240), lamp)
    regions = [(each, {"mpp": 1}) for each in (rgb, rgb[::-1])]
    slide = Slide.open(write_ome_tiff(tmp_path / "a.ome.tif", *regions))
    overview = read_overview(slide, 1)
    assert (overview.rgb == 255).all(axis=2).mean() > 0.2
    assert slide_glass(slide, overview) == pytest.approx(240 * np.array(lamp), abs=1)


FIELDS = {
    "H&E": ("he", stained([0.55, 0.75, 0.4], [0.05, 0.25, 0.12])),
    "H&E with carbon": ("he", stained([0.55, 0.75, 0.4], [0.05, 0.25, 0.12], [1, 1, 1])),
    "Ki-67": ("dab", stained(0.6 * HAEMATOXYLIN, 0.1 * HAEMATOXYLIN, DAB)),
    "no brown": ("dab", stained(0.4 * CYAN, 0.05 * CYAN)),
    "double": ("dab", stained(0.6 * CYAN, [0.1, 0.4, 0.25], [0.65, 0.78, 0.78])),
    "silver": ("other", stained([0.7, 0.7, 0.7], [0.1, 0.1, 0.1])),
    "trichrome": ("other", stained([0.2, 0.8, 0.5], [0.45, 0.25, 0.08])),
}


@pytest.mark.parametrize(("stain", "rgb"), FIELDS.values(), ids=FIELDS)
def test_the_kind_of_stain_under_any_lamp(stain, rgb):
    assert {colour_of(lit(rgb, lamp)).stain for lamp in [(1, 1, 1), *LAMPS]} == {stain}


def test_marking_ink_does_not_make_he_a_double_stain():
    rgb = FIELDS["H&E"][1].copy()
    rgb[:, :16] = 60, 130, 160
    assert colour_of(rgb).stain == "he"


@pytest.mark.parametrize("blue", [CYAN, HAEMATOXYLIN, np.array([0.62, 0.66, 0.42])])
def test_dark_blue_nuclei_have_no_dab_whatever_their_shade(blue):
    colour = colour_of(stained(blue, 0.1 * blue, 0.4 * blue + 0.5 * DAB))
    assert colour.haematoxylin == pytest.approx(blue, abs=0.015)
    amounts = colour.unmix(np.array([1.2 * blue, 0.4 * blue + 0.5 * DAB]))
    assert amounts == pytest.approx(np.array([[1.2, 0], [0.4, 0.5]]), abs=0.04)


def test_pure_brown_gives_the_slides_own_dab():
    yellower = np.array([0.29, 0.49, 0.82])
    assert colour_of(stained(CYAN / 2, 0.0, yellower)).dab == pytest.approx(yellower, abs=0.015)


def test_only_neutral_black_is_carbon_and_only_where_nuclei_are_blue():
    density = OPTICAL_DENSITY[np.array([(20, 20, 20), (28, 14, 8), (40, 25, 70), (120, 120, 120)])]
    blue = Colour(stain="he", haematoxylin=(0.6, 0.74, 0.3))
    assert blue.is_carbon(density).tolist() == [True, False, False, False]
    assert not Colour(stain="he").is_carbon(density).any()


def test_carbon_has_no_dab_but_near_black_brown_has():
    carbon, brown = (
        [(26, 26, 28), (70, 70, 70), (12, 12, 12)],
        [(50, 37, 37), (18, 8, 5), (2, 2, 2)],
    )
    assert (Colour().unmix(OPTICAL_DENSITY[np.array(carbon)])[:, 1] == 0).all()
    assert (Colour().unmix(OPTICAL_DENSITY[np.array(brown)])[:, 1] > 0.5).all()


def test_given_colours_replace_measured_ones():
    colour = colour_of(FIELDS["H&E"][1], stain="Ki-67", haematoxylin_colour="[1.62, 1, 0.62]")
    assert (colour.stain, colour.given) == ("dab", ("stain", "haematoxylin_colour"))
    assert colour.haematoxylin == pytest.approx(CYAN, abs=0.005)


@pytest.mark.parametrize(
    "given",
    [
        {"stain": "purple"},
        {"glass": "240,240"},
        {"glass": "0.9 0.9 0.9"},
        {"glass": "240,nan,240"},
        {"dab_colour": "0,0,0"},
        {"dab_colour": "150,100,60"},
        {"dab_colour": "0.65,0.7,0.29"},
    ],
)
def test_unusable_colours_are_refused(given):
    with pytest.raises(UsageError):
        validated(ColourSettings, given, "segment")


def test_names_of_stains():
    names = ["H&E", "h and e", "Hematoxylin and eosin", "H-DAB", "Ki-67", "Other", "HER2", ""]
    assert [stain_named(name) for name in names] == [*["he"] * 3, "dab", "dab", "other", None, None]


def test_real_stains(real_data):
    files = {"he/anthracosis_01": "he", "other/EAS25-CMV_01": "dab", "other/EAS2-JMS_02": "other"}
    for name, stain in files.items():
        rgb = cv2.imread(real_data / f"unlabelled/{name}.jpg")[::2, ::2, ::-1].copy()
        assert colour_of(rgb).stain == stain
