import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from wsipipe.nuclei.centres import instances_from_centres, voted_centres

LIMITS = {"min_area_px": 6, "max_hole_px": 10, "min_share": 0.1, "whole_area_px": 40}


def parts(mask):
    labels, count = ndimage.label(mask)
    return [labels == number for number in range(1, count + 1)]


def plain_cut(clump, centres):
    rows, columns = np.indices(clump.shape)
    least = min(LIMITS["min_share"] * clump.sum(), LIMITS["whole_area_px"])
    while True:
        nearest = np.argmin([(rows - r) ** 2 + (columns - c) ** 2 for r, c in centres], axis=0)
        cells = [parts(clump & (nearest == at)) for at in range(len(centres))]
        pieces = [next(p for p in cell if p[c]) for cell, c in zip(cells, centres, strict=True)]
        areas = [piece.sum() for piece in pieces]
        kept = [c for at, c in enumerate(centres) if areas[at] >= least or at == np.argmax(areas)]
        if kept == centres:
            break
        centres = kept
    strays = [p for cell, c in zip(cells, centres, strict=True) for p in cell if not p[c]]
    strays.sort(key=np.argmax)
    while strays:
        stray = strays.pop(0)
        rim = ndimage.binary_dilation(stray)
        if beside := [at for at, piece in enumerate(pieces) if (piece & rim).any()]:
            pieces[max(beside, key=areas.__getitem__)] |= stray
        else:
            strays.append(stray)
    return pieces


def plain_algorithm(foreground, centres):
    solid = foreground.copy()
    for hole in parts(ndimage.binary_fill_holes(foreground) & ~foreground):
        solid |= hole & (hole.sum() <= LIMITS["max_hole_px"])
    nuclei = []
    for clump in parts(solid):
        if clump.sum() >= LIMITS["min_area_px"]:
            own = sorted({tuple(centre) for centre in centres if clump[tuple(centre)]})
            nuclei += plain_cut(clump, own) if own else [clump]
    return nuclei


def as_set(masks):
    return {mask.tobytes() for mask in masks}


def masks_of(labels):
    return [labels == number for number in range(1, labels.max() + 1)]


@given(st.integers(0, 10**6), st.floats(0.6, 2.5), st.floats(-0.7, 0.7), st.integers(0, 60))
def test_it_equals_a_plain_reference(seed, grain_px, level, count):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(37, 45)), grain_px)
    foreground, centres = field > level * field.std(), rng.integers((37, 45), size=(count, 2))
    labels = instances_from_centres(foreground, centres, **LIMITS)
    assert as_set(masks_of(labels)) == as_set(plain_algorithm(foreground, centres))


def test_centres_are_used_added_and_dropped():
    foreground = np.zeros((20, 60), bool)
    foreground[2:8, 2:22] = foreground[12:18, 2:10] = foreground[2:8, 30:50] = True
    touching, on_background, sliver = [[5, 6], [5, 17]], [[15, 40]], [[5, 30], [5, 31]]
    centres = np.array(touching + on_background + sliver)
    labels = instances_from_centres(foreground, centres, **LIMITS)
    assert sorted(np.bincount(labels.ravel())[1:]) == [48, 60, 60, 120]


def test_a_sheet_of_many_nuclei_keeps_them_all():
    centres = np.argwhere(np.ones((6, 6))) * 9 + 4
    assert instances_from_centres(np.ones((54, 54), bool), centres, **LIMITS).max() == 36


def test_a_centre_needs_half_the_branches_and_enough_pixels():
    chosen = np.zeros((4, 30, 30), bool)
    chosen[:2, 2:7, 4:9] = chosen[:1, 20:26, 20:26] = chosen[:, 12:14, 12:14] = True
    assert voted_centres(chosen, 20).tolist() == [[4, 6]]
