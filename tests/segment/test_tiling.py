import numpy as np
import pytest
import shapely
import zarr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tests.segment.scenes import decode, encode, instances, run, scatter, unsteady
from wsipipe.geometry import Box
from wsipipe.nuclei.grid import Grid, Tiling


def grid_of(shape, block_px, halo_px):
    tiling = Tiling(mpp=None, period_px=4, halo_px=halo_px, block_px=block_px)
    return Grid.over(shape, 0.5, tiling)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 200), st.integers(1, 30))
def test_cores_cover_each_pixel_once(height, width, block_px, halo_px):
    grid, covered = grid_of((height, width), block_px, halo_px), np.zeros((height, width), int)
    for block in grid.blocks(np.ones((height, width), bool), 1):
        covered[block.core.slices] += 1
        assert not any(side % grid.period_px for side in block.window)
    assert (covered == 1).all()


@settings(max_examples=25)
@given(st.integers(8, 170), st.integers(8, 170), st.integers(32, 80), st.integers(0, 99))
@example(65, 129, 64, 0)
@example(97, 131, 32, 1)
def test_tiled_equals_untiled(tmp_path_factory, height, width, block_px, seed):
    truth = scatter((height, width), seed)
    row, table, labels = run(tmp_path_factory.mktemp("tiled"), truth, block_size_px=block_px)
    assert instances(labels) == instances(truth)
    assert table["id"].to_pylist() == list(range(1, row["nuclei"] + 1))
    assert np.array_equal(table["area_um2"], np.bincount(labels.ravel())[1:] * 0.25)
    assert row["truncated_nuclei"] == 0


def block_versions(truth, grid):
    rgb = np.pad(encode(truth), ((0, 8), (0, 8), (0, 0)), constant_values=255)
    for block in grid.blocks(np.ones(truth.shape, bool), 1):
        labels = np.zeros(rgb.shape[:2], int)
        labels[block.window.slices] = unsteady(np.ascontiguousarray(rgb[block.window.slices]))
        yield instances(labels[: truth.shape[0], : truth.shape[1]])


@pytest.mark.parametrize("seed", range(4))
def test_each_disputed_group_is_one_blocks_version(tmp_path, seed):
    truth = scatter((190, 203), seed, count=130, radius_px=(2, 4))
    for label, (y, x) in enumerate([(64, 64), (64, 128), (128, 64), (128, 128)], 1000):
        truth[y - 3 : y + 3, x - 3 : x + 3] = label
    _, table, labels = run(tmp_path, truth, unsteady, halo_px=32, block_size_px=64)

    assert (labels[truth > 0] > 0).all()
    assert np.array_equal(table["area_um2"], np.bincount(labels.ravel())[1:] * 0.25)
    versions, kept = list(block_versions(truth, grid_of(truth.shape, 64, 32))), instances(labels)
    everyone = list(set().union(*versions))
    assert kept <= set(everyone)
    rows = np.repeat(np.arange(len(everyone)), [len(pixels) for pixels in everyone])
    membership = coo_array((np.ones(len(rows)), (rows, np.concatenate(everyone)))).tocsr()
    count, groups = connected_components(membership @ membership.T)
    for group in range(count):
        members = {everyone[at] for at in np.flatnonzero(groups == group)}
        assert any(members & kept == members & version for version in versions)


def test_a_sheet_of_disputed_nuclei_longer_than_any_block_is_still_covered(tmp_path):
    def shifted(rgb):
        labels, step = decode(rgb), int(rgb[0, 0, 0]) % 3
        return np.pad(labels, ((step, 0), (step, 0)), "edge")[: len(labels), : labels.shape[1]]

    rows, columns = np.indices((200, 200)) // 10
    truth = rows * 20 + columns + 1
    row, table, labels = run(tmp_path, truth, shifted, halo_px=24, block_size_px=52)
    assert row["nuclei"] == 400
    assert len(np.unique(labels[6::10, 6::10])) == 400
    assert np.array_equal(table["area_um2"], np.bincount(labels.ravel())[1:] * 0.25)


def test_an_object_larger_than_the_halo_is_flagged_and_counted_once(tmp_path):
    truth = np.zeros((60, 128), int)
    truth[20:30, 10:120], truth[40:45, 60:68] = 1, 2
    row, table, _ = run(tmp_path, truth, block_size_px=64)
    assert (row["nuclei"], row["truncated_nuclei"]) == (2, 1)
    assert sorted(table["truncated"].to_pylist()) == [False, True]
    assert "larger than the halo" in row["message"]


def test_a_uint16_model_gives_more_than_65535_ids(tmp_path):
    def renumbered(rgb):
        return np.unique(decode(rgb), return_inverse=True)[1].astype(np.uint16)

    truth = np.zeros((840, 750), int)
    truth[::3, ::3] = np.arange(1, 70_001).reshape(280, 250)
    row, _, labels = run(tmp_path, truth, renumbered, block_size_px=400)
    assert row["nuclei"] == len(np.unique(labels)) - 1 == labels.max() == 70_000


def test_every_level_and_shard_shows_the_same_nuclei(tmp_path):
    truth = scatter((90, 4500), 0)
    _, table, labels = run(tmp_path, truth, block_size_px=700)
    assert instances(labels) == instances(truth)
    for level in range(1, 4):
        coarse = zarr.open(tmp_path / f"out/scene/labels.ome.zarr/{level}")[:]
        expected = labels[2**level // 2 :: 2**level, 2**level // 2 :: 2**level]
        assert np.array_equal(coarse[Box(0, 0, *expected.shape).slices], expected)
    outlines = shapely.from_wkb(table["geometry"].to_pylist())
    rows, columns = np.nonzero(labels)
    assert shapely.contains_xy(outlines[labels[rows, columns] - 1], columns + 0.5, rows + 0.5).all()
