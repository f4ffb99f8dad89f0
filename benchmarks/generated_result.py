"""Stored results of any size without inference, and the cost of a command that reads them."""

import math
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pyarrow as pa
from upath import UPath

from wsipipe import __version__
from wsipipe.files.storage import write_json
from wsipipe.geometry import Box
from wsipipe.nuclei.grid import Grid, Tiling
from wsipipe.nuclei.masks import Masks
from wsipipe.results import layout
from wsipipe.results.nuclei_table import finished_rows, measured_rows, nuclei_writer
from wsipipe.results.summary import summarise
from wsipipe.results.tissue_map import SHARP, TissueMap
from wsipipe.slides import ngff
from wsipipe.slides.synthetic import draw_tissue

LABEL_MPP, BLOCK_PX, TISSUE_CELL_PX = 0.25, 4096, 32
CELL_TYPES = ["epithelial", "immune", "stromal"]


def write_result(folder: UPath, nuclei: int, mpp: float, *, with_labels: bool = False) -> dict:
    """A square of copies of one generated block, with at least `nuclei`. Returns its run.json."""
    masks, _ = Masks.from_labels(draw_tissue((1024, 1024), LABEL_MPP)[1])
    patch = masks.to_labels(Box(0, 0, 1024, 1024))
    block = np.block(
        [[(patch + (4 * r + c) * len(masks)) * (patch > 0) for c in range(4)] for r in range(4)]
    )
    masks, _ = Masks.from_labels(block)
    labels_px = math.ceil(math.sqrt(nuclei / len(masks))) * BLOCK_PX
    side_px, random = int(labels_px * LABEL_MPP / mpp), np.random.default_rng(0)
    tiling = Tiling(mpp=2 * LABEL_MPP, period_px=8, halo_px=48, block_px=BLOCK_PX // 2, upscale=2)
    grid = Grid.over((side_px, side_px), mpp, tiling)
    if with_labels:
        store = ngff.create_multiscale(
            folder / layout.LABELS, shape=(labels_px,) * 2, mpp=LABEL_MPP, kind="labels", name=""
        )[0]
    kept: dict[str, list] = {name: [] for name in ("x", "y", "area_um2", "truncated")}

    def rows_of(index: int, box: Box) -> pa.Table:
        names = "haematoxylin_od", "dab_od", "confidence", "cell_type_probability"
        columns = {name: random.random(len(masks), np.float32) for name in names}
        columns["dab_od"] **= 3
        columns["cytoplasm_dab_od"] = columns["dab_od"] / 4
        columns["cell_type"] = random.choice(CELL_TYPES, len(masks), p=[0.6, 0.2, 0.2])
        columns["features"] = random.random((len(masks), 32), np.float32)
        ids = index * len(masks) + 1 + np.arange(len(masks), dtype=np.uint32)
        rows = measured_rows(columns)
        return finished_rows(rows, masks.moved(box.top, box.left), ids, ids == 0, grid)

    boxes = Box(0, 0, labels_px, labels_px).tiles(BLOCK_PX)
    with nuclei_writer(folder / layout.NUCLEI, rows_of(0, boxes[0]).schema) as writer:
        for index, box in enumerate(boxes):
            writer.write_table(rows := rows_of(index, box))
            for name, values in kept.items():
                values.append(rows[name].to_numpy())
            if with_labels:
                store[box.slices] = (block + index * len(masks)) * (block > 0)
    codes = np.full((math.ceil(side_px / TISSUE_CELL_PX),) * 2, SHARP, np.uint8)
    tissue = TissueMap(codes, TISSUE_CELL_PX, (side_px, side_px), mpp)
    tissue.write(folder)
    run = {
        "format_version": layout.FORMAT_VERSION,
        "slide": {"width": side_px, "height": side_px, "mpp": mpp, "bounds_offset_px": [0, 0]}
        | {"path": str(folder.with_name("no-slide.tif"))},
        "model": {"cell_types": CELL_TYPES},
        "versions": {"wsipipe": __version__},
        "settings": {"roi": None},
        "label_downsample": grid.label_downsample,
        "tissue_downsample": TISSUE_CELL_PX,
        "summary": summarise({n: np.concatenate(v) for n, v in kept.items()}, tissue, grid, 0)[0],
    }
    run["summary"]["stain"] = "dab"
    write_json(folder / layout.RUN, run)
    return run


def measure(*arguments: object) -> str:
    """Run `wsipipe` in one process, and describe its time and peak memory."""
    command = [sys.executable, "-m", "wsipipe", *map(str, arguments), "--workers", "0"]
    started_s, before_s = time.perf_counter(), sum(os.times()[2:4])
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=None)
    peak_bytes = 0
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{command} failed.")
    cpu_s, wall_s = sum(os.times()[2:4]) - before_s, time.perf_counter() - started_s
    return f"{cpu_s:.1f} CPU s, {wall_s:.1f} s wall, {peak_bytes >> 20} MiB"
