"""Whether tissue, counts and DAB indices hold under any lamp and on paler slides.

    WSIPIPE_DATA=DATA python benchmarks/colour.py stains | fields | glass
    WSIPIPE_DATA=DATA python benchmarks/colour.py slides SLIDE... [--share 0.2]

stains  how often `stain` is right on the single images of the data
fields  the DAB fields under each lamp
glass   the cost of a section on much dusty glass, over its cost alone
slides  whole slides, as they are, paler and under each lamp. Colour and tissue are measured on
        all of each, and nuclei are counted in an evenly spread --share of its squares
"""

import argparse
import csv
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import pyarrow.parquet as pq
import tifffile
from scipy.spatial import KDTree

from wsipipe import Compute, Slide, segment
from wsipipe.engine.memory import keep_freed_memory
from wsipipe.geometry import Box
from wsipipe.jobs.segment.find import find_in_block
from wsipipe.jobs.segment.survey import Searched, Survey, survey_slide
from wsipipe.jobs.segment.work import SegmentSettings
from wsipipe.models.choice import choose_model
from wsipipe.nuclei.grid import Block
from wsipipe.slides.colour.glass import Glass
from wsipipe.slides.sampling.resampling import shrunk
from wsipipe.slides.slide import Pixels

DATA = Path(os.environ["WSIPIPE_DATA"])
LAMPS = ((1, 0.92, 0.97), (1, 0.93, 0.78), (0.82, 0.9, 1), (0.7, 0.7, 0.7))
LEVELS = np.arange(256.0)[:, None]
MODEL = choose_model("default", "cpu", "auto")
DAB_THRESHOLD = 0.2
SAMPLED_BLOCK_PX, GOLDEN_RATIO = 1024, 0.618034
DUST_UM = 50
"""A missed object with fewer than two others this near is taken for dust."""


def lamp_table(lamp: tuple[float, float, float]) -> np.ndarray:
    return (LEVELS * lamp).round().astype(np.uint8)[None]


def pale_table(glass: Glass) -> np.ndarray:
    """Cuts optical density to a third."""
    return (glass * (LEVELS / glass) ** (1 / 3)).round().clip(max=255).astype(np.uint8)[None]


class Recoloured(Slide):
    table: np.ndarray

    def read(self, box: Box, downsample: float = 1) -> Pixels:
        rgb, lost = super().read(box, downsample)
        return Pixels(cv2.LUT(rgb, self.table), lost)


def recoloured(path: Path, table: np.ndarray | None = None) -> Slide:
    if table is None:
        return Slide.open(path)
    slide = Recoloured.open(path)
    slide.table = table
    return slide


def segmented(rgb: np.ndarray, mpp: float) -> dict[str, Any]:
    """The row of `segment` on a pyramidal TIFF, with its CPU time and DAB index."""
    with TemporaryDirectory() as folder:
        with tifffile.TiffWriter(path := Path(folder, "a.tif")) as tiff:
            for by in (1, 4, 16):
                tiff.write(shrunk(rgb, by), tile=(256, 256), subfiletype=int(by > 1), metadata=None)
        started_s, out = time.process_time(), Path(folder, "out")
        (row,) = segment(path, out, force_mpp=mpp, compute=Compute(workers=0))
        row["cpu_s"] = time.process_time() - started_s
        table = pq.read_table(out / "a/nuclei.parquet", columns=["dab_od"])
    row["index"] = 100 * np.sum(table["dab_od"].to_numpy() >= DAB_THRESHOLD) / max(1, len(table))
    return row


def lamp_shifts(rgb: np.ndarray, mpp: float, plain: dict[str, Any]) -> np.ndarray:
    """For each lamp: the change of area and of count in percent, and of the index in points."""
    rows = [segmented(cv2.LUT(rgb, lamp_table(lamp)), mpp) for lamp in LAMPS]
    ratios = [[row[key] / plain[key] - 1 for key in ("tissue_mm2", "nuclei")] for row in rows]
    return np.column_stack(
        [100 * np.array(ratios), [row["index"] - plain["index"] for row in rows]]
    )


def images(folder: str) -> Iterator[tuple[Path, dict[str, str]]]:
    for row in csv.DictReader((DATA / folder / "index.csv").read_text().splitlines()):
        if row.get("set") != "dsb2018":
            yield DATA / folder / row["image"], row


def stains() -> None:
    wrong: Counter[str] = Counter()
    listed = [
        (folder, *each) for folder in ("nuclei", "ihc", "unlabelled") for each in images(folder)
    ]
    for folder, path, row in listed:
        name = row.get("stain", "DAB" if folder == "ihc" else "H&E")
        true = "he" if "H&E" in name else "other" if name in ("PAS", "silver") else "dab"
        slide = Slide.open(path, force_mpp=float(row["mpp"]))
        if (found := survey_slide(slide, MODEL, SegmentSettings()).colour.stain) != true:
            wrong[f"{row.get('set', row['group'])} as {found}"] += 1
    print(f"right for {1 - wrong.total() / len(listed):.1%} of {len(listed)}; wrong: {dict(wrong)}")


def fields() -> None:
    shifts, weights = defaultdict(list), defaultdict(list)
    for path, row in images("ihc"):
        rgb, mpp = np.ascontiguousarray(cv2.imread(str(path))[..., ::-1]), float(row["mpp"])
        plain = segmented(rgb, mpp)
        shifts[row["set"]].append(lamp_shifts(rgb, mpp, plain))
        weights[row["set"]].append(plain["nuclei"])
    print("Area (%), count (%) and index (points), under the worst lamp")
    for name, values in shifts.items():
        pooled = np.abs(np.average(values, 0, weights[name])).max(axis=0)
        print(
            f"{name}: pooled {pooled.round(1)}, worst field {np.abs(values).max((0, 1)).round(1)}"
        )


def glass() -> None:
    with Slide.open(DATA / "slides/CMU-1-Small-Region.svs") as slide:
        section = slide.read_intact(Box(0, 0, slide.height, slide.width))
    rng, side_px = np.random.default_rng(0), 12_288
    wide = np.tile(rng.normal((245, 244, 244), 1.5, (512, 512, 3)).astype(np.uint8), (24, 24, 1))
    for x, y in rng.integers(side_px, size=(300, 2)).tolist():
        cv2.circle(wide, (x, y), int(rng.integers(2, 9)), [int(rng.integers(80, 220))] * 3, -1)
    for copies in (1, 2):
        tissue = np.tile(section, (copies, copies, 1))
        wide[3000 : 3000 + len(tissue), 3000 : 3000 + tissue.shape[1]] = tissue
        alone, on_glass = (
            min((segmented(rgb, 0.5) for _ in range(3)), key=lambda row: row["cpu_s"])
            for rgb in (tissue, wide)
        )
        print(
            f"{alone['tissue_mm2']:.2f} mm²: {alone['cpu_s']:.2f} s alone, and "
            f"{on_glass['cpu_s'] / alone['cpu_s']:.2f} × on {(side_px / 2000) ** 2:.0f} mm²"
        )


def sampled_nuclei(slide: Slide, survey: Survey, blocks: list[Block]) -> np.ndarray:
    """Rows of x, y and dab_od for all that the model finds in the blocks' cores."""
    grid, rows = survey.grid, [np.empty((0, 3))]
    everywhere = Searched(np.ones_like(survey.searched.cells), survey.searched.downsample, None)
    for block in blocks:
        found = find_in_block(slide, block, grid, everywhere, survey.colour, MODEL.load())
        xy = found.masks.centres_px() / grid.upscale
        in_core = ((xy >= block.core[1::-1]) & (xy < block.core[:1:-1])).all(axis=1)
        rows.append(np.column_stack([xy * grid.downsample, found.rows["dab_od"]])[in_core])
    return np.concatenate(rows)


def lacking(survey: Survey, nuclei: np.ndarray) -> str:
    """The share of the nuclei that lie where the default doesn't search."""
    places_um = nuclei[~survey.searched.holds(nuclei[:, :2]), :2] * survey.grid.slide_mpp
    near = KDTree(places_um).query_ball_point(places_um, DUST_UM, return_length=True)
    return (
        f"lacks {len(places_um) / len(nuclei):.1%} ({np.sum(near >= 3) / len(nuclei):.1%} not dust)"
    )


def whole_slide(path: Path, share: float) -> None:
    slide = recoloured(path)
    plain = survey_slide(slide, MODEL, SegmentSettings())
    grid = replace(plain.grid, block_px=SAMPLED_BLOCK_PX)
    every = grid.blocks(np.ones_like(plain.searched.cells), plain.searched.downsample)
    blocks = [block for block in every if block.number * GOLDEN_RATIO % 1 < share]

    def figures(survey: Survey, nuclei: np.ndarray) -> np.ndarray:
        dab_od = nuclei[survey.searched.holds(nuclei[:, :2]), 2]
        return np.array([survey.tissue_mm2, len(dab_od), 100 * np.mean(dab_od >= DAB_THRESHOLD)])

    nuclei = sampled_nuclei(slide, plain, blocks)
    usual, kinds, shifts = figures(plain, nuclei), {plain.colour.stain}, []
    text = f"{usual[0]:.1f} mm², {usual[1]:.0f} nuclei sampled, {lacking(plain, nuclei)}"
    for table in map(lamp_table, LAMPS):
        lit = survey_slide(slide := recoloured(path, table), MODEL, SegmentSettings())
        searched = {b[1:3] for b in grid.blocks(lit.searched.cells, lit.searched.downsample)}
        own = figures(lit, sampled_nuclei(slide, lit, [b for b in blocks if b[1:3] in searched]))
        shifts.append([*100 * (own[:2] / usual[:2] - 1), own[2] - usual[2]])
        kinds.add(lit.colour.stain)
    slide = recoloured(path, pale_table(plain.colour.glass))
    pale = survey_slide(slide, MODEL, SegmentSettings())
    text += (
        f"; pale {pale.tissue_mm2:.1f} mm², {lacking(pale, sampled_nuclei(slide, pale, blocks))}"
    )
    area, count, index = np.abs(shifts).max(axis=0)
    text += f"; lamps move area {area:.1f}%, count {count:.1f}%, index {index:.1f} points"
    print(f"{path.stem}: {'/'.join(sorted(kinds | {pale.colour.stain}))}, {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("measure", choices=["stains", "fields", "glass", "slides"])
    parser.add_argument("slides", nargs="*", type=Path)
    parser.add_argument("--share", type=float, default=0.2)
    arguments = parser.parse_intermixed_args()
    keep_freed_memory()
    if arguments.measure == "slides":
        for path in arguments.slides:
            whole_slide(path, arguments.share)
    else:
        {"stains": stains, "fields": fields, "glass": glass}[arguments.measure]()


if __name__ == "__main__":
    main()
