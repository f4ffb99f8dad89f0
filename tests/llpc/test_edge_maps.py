import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label
from skimage.morphology import thin

from wsipipe.geometry import Box
from wsipipe.llpc.edge_maps import edge_map, edge_tiles, thinned

RING = np.array([[10.5, 8.5], [150.5, 20.5], [120.5, 110.5], [30.5, 60.5]])


@given(st.integers(0, 1000), st.floats(0.1, 0.9))
def test_thinning_equals_scikit_images(seed, share):
    mask = np.random.default_rng(seed).random((17, 23)) < share
    assert np.array_equal(thinned(mask), thin(mask))


def test_an_outline_is_closed_and_one_pixel_wide():
    edges = edge_map([RING], (128, 200))
    assert set(np.unique(edges)) == {0, 255}
    assert edges[14, 80] == edges[60, 30] == 255
    assert label(edges == 0, connectivity=1).max() == 2
    assert not (edges[1:, 1:] & edges[:-1, 1:] & edges[1:, :-1] & edges[:-1, :-1]).any()


def test_tiles_join_into_a_closed_outline_and_blank_ones_are_skipped():
    edges = np.zeros((128, 200), np.uint8)
    tiles = list(edge_tiles([RING], edges.shape, 32))
    for box, tile in zip(Box(0, 0, *edges.shape).tiles(32), tiles, strict=True):
        edges[box.slices] = 0 if tile is None else tile
    assert any(tile is None for tile in tiles)
    assert label(edges == 0, connectivity=1).max() == 2
    assert abs(np.count_nonzero(edges) - np.count_nonzero(edge_map([RING], edges.shape))) < 10
