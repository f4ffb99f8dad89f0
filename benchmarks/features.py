"""Every feature on one image and on one ten times as large, from the command line and Python.

    [WSIPIPE_DATA=DATA] python benchmarks/features.py [--side-px 2000] [--only NAME...]

Times are CPU seconds with no workers. Python's follow a first call, so they leave out start-up.
The images are mosaics of MoNuSeg's or, without DATA, generated tissue. Their annotations are the
shipped model's results. `--only` runs the rows whose names contain any NAME, such as "export".
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import cv2
import dask
import dask.array
import numpy as np
import tifffile
import yaml
from reading import JPEG, JPEG_2000, cpu_s, mosaic, write, write_for_openslide

import wsipipe
from wsipipe.slides.sampling.resampling import shrunk

sys.path.append(str(Path(__file__).parents[1]))  # the tests have writers of vendors' formats
from tests.slides.vendor_samples import write_czi, write_dicom

HERE, MPP, TILE = wsipipe.Compute(workers=0), 0.25, (256, 256)
WSIPIPE = [sys.executable, "-m", "wsipipe"]
SCORES = {"dab_threshold": "0.02,0.05,0.1", "force_index": True}
"""The images are H&E, in which only thresholds this low find cells of every grade."""


class Inputs:
    """The files of one size. Each is made when a feature first needs it, and is not timed."""

    def __init__(self, folder: Path, side_px: int, training_steps: int) -> None:
        self.folder, self.rgb, self.training_steps = folder, mosaic(side_px), training_steps
        self._numbers = itertools.count()

    def new_path(self, suffix: str = "") -> Path:
        """In a folder of its own, so that no run takes over another's results."""
        (parent := self.folder / str(next(self._numbers))).mkdir()
        return parent / f"slide{suffix}"

    def tiled(self, rgb: np.ndarray, codec: dict = JPEG) -> Path:
        return write(self.new_path(".tif"), rgb, tile=TILE, **codec)

    @cached_property
    def slide(self) -> Path:
        return self.tiled(self.rgb)

    @cached_property
    def results(self) -> Path:
        wsipipe.segment(self.slide, out := self.new_path(), force_mpp=MPP, compute=HERE)
        return out

    def exported(self, to: str) -> Path:
        if not (out := self.folder / to).exists():
            wsipipe.export(self.results, out, to=to, compute=HERE)
        return out

    @property
    def drawn(self) -> Path:
        return self.exported("qupath") / "slide.geojson"


class Case(NamedTuple):
    """The same work both ways. A feature that only Python offers has no `command`."""

    command: Callable[[], object] | None
    python: Callable[[], object]


def flags(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = name.replace("_", "-")
        yield {"True": f"--{flag}", "False": f"--no-{flag}"}.get(str(value), f"--{flag}={value}")


def job(
    inputs: Inputs,
    command: str,
    function: Callable[..., object],
    *paths: Path,
    out_suffix: str | None = "",
    **options: Any,
) -> Case:
    """A command whose options are named as in Python. It has no `-o` if `out_suffix` is None."""

    def all_options() -> dict[str, Any]:
        return options | ({} if out_suffix is None else {"out": inputs.new_path(out_suffix)})

    def run_command() -> None:
        line = [*WSIPIPE, *command.split(), *paths, *flags(all_options()), "--workers=0"]
        subprocess.run(line, check=True, capture_output=True)

    return Case(run_command, lambda: function(*paths, **all_options(), compute=HERE))


def as_zarr(inputs: Inputs) -> Path:
    wsipipe.convert(inputs.slide, out := inputs.new_path(), force_mpp=MPP, compute=HERE)
    return out / "slide.ome.zarr"


def as_png(inputs: Inputs) -> Path:
    cv2.imwrite(path := inputs.new_path(".png"), inputs.rgb[..., ::-1])
    return path


def as_two_regions(inputs: Inputs) -> Path:
    with tifffile.TiffWriter(path := inputs.new_path(".ome.tif"), ome=True) as tiff:
        for half in np.array_split(inputs.rgb, 2):
            tiff.write(half, photometric="rgb", tile=TILE, **JPEG)
    return path


def as_focal_stack(inputs: Inputs) -> Path:
    blurred, path = cv2.blur(inputs.rgb, (5, 5)), inputs.new_path(".ome.tif")
    planes = np.stack([blurred, inputs.rgb, blurred])
    tifffile.imwrite(path, planes, photometric="rgb", tile=TILE, metadata={"axes": "ZYXS"}, **JPEG)
    return path


SLIDES: dict[str, Callable[[Inputs], Path]] = {
    "JPEG tiles": lambda i: i.slide,
    "JPEG 2000 tiles": lambda i: i.tiled(i.rgb, JPEG_2000),
    "OME-Zarr": as_zarr,
    "through OpenSlide": lambda i: write_for_openslide(i.new_path(".tif"), i.rgb),
    "stripped TIFF": lambda i: write(i.new_path(".tif"), i.rgb, rowsperstrip=16, **JPEG),
    "PNG": as_png,
    # OpenSlide reads no DICOM that is tagged YBR_FULL.
    "DICOM through pydicom": lambda i: write_dicom(
        i.new_path(".dcm"), i.rgb, PhotometricInterpretation="YBR_FULL"
    ),
    "CZI in lossless JPEG XR": lambda i: write_czi(i.new_path(".czi"), i.rgb, side=1024),
    "two scan regions": as_two_regions,
    "three focal planes": as_focal_stack,
    # At half their size, nuclei are four times as many to the mm².
    "very dense": lambda i: i.tiled(np.tile(shrunk(i.rgb, 2), (2, 2, 1))),
}


def segmenting(
    slide: Callable[[Inputs], Path], inputs: Inputs, force_mpp: float = MPP, **options: Any
) -> Case:
    return job(inputs, "segment", wsipipe.segment, slide(inputs), force_mpp=force_mpp, **options)


def segmenting_lazily(inputs: Inputs) -> Case:
    def run() -> None:
        array = dask.array.from_array(inputs.rgb, (2048, 2048, 3), name=False)
        dask.compute(*wsipipe.segment_dask(array, MPP), scheduler="synchronous")

    return Case(None, run)


def counting(inputs: Inputs, **options: Any) -> Case:
    return job(inputs, "count", wsipipe.count, inputs.results, out_suffix=".csv", **options)


def exporting(inputs: Inputs, to: str) -> Case:
    return job(inputs, "export", wsipipe.export, inputs.results, to=to)


def classifying(inputs: Inputs) -> Case:
    """From clicks on the 30 smallest nuclei and the 30 largest."""
    results, clicks = shutil.copytree(inputs.results, inputs.new_path()), inputs.new_path(".csv")
    x, y, area_um2 = wsipipe.open_result(results).arrays("x", "y", "area_um2")
    classes = {"small": area_um2.argsort()[:30], "large": area_um2.argsort()[-30:]}
    lines = (f"{x[row]},{y[row]},{name}" for name, rows in classes.items() for row in rows)
    clicks.write_text("\n".join(["x,y,class", *lines]))
    return job(inputs, "classify", wsipipe.classify, results, out_suffix=None, clicks=clicks)


def ask_for_first_view(url: str) -> None:
    """What the page asks of the server: the slide, its figures and density map, and one tile."""
    api = url.strip().replace("?token=", "") + "/api"
    colours = {"colour_by": "cell_type", "compartment": "nucleus"}
    tile = {"level": 0, "column": 0, "row": 0}
    for name, arguments in {
        "slide": {},
        "figures": {"threshold": None, "compartment": "nucleus"},
        "density": colours | {"hidden": []},
        "image": tile,
        "nuclei": colours | tile | {"outlines": True},
    }.items():
        query = quote(json.dumps({"slide": "slide"} | arguments))
        with build_opener(ProxyHandler({})).open(f"{api}/{name}?q={query}") as answer:
            answer.read()


def viewing(inputs: Inputs) -> Case:
    results = inputs.results

    def run_command() -> None:
        line = [*WSIPIPE, "view", results, "--no-browser"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(line, text=True, **pipes) as server:
            try:
                ask_for_first_view(server.stdout.readline())
            finally:
                server.terminate()

    def run() -> None:
        with wsipipe.view(results, browser=False) as viewer:
            ask_for_first_view(viewer.url)

    return Case(run_command, run)


def training(inputs: Inputs) -> Case:
    source = {"images": str(inputs.slide.parent), "labels": str(inputs.exported("labels"))}
    recipe = {
        "task": "masks",
        "data": [source | {"mpp": MPP}],
        "schedule": {"steps": inputs.training_steps},
        "thresholds": {"min_confidence": 0.6},
    }
    (file := inputs.new_path(".yaml")).write_text(yaml.safe_dump(recipe))
    return job(inputs, "train", wsipipe.train, file)


FEATURES: dict[str, Callable[[Inputs], Case]] = {
    **{f"segment, {name}": partial(segmenting, slide) for name, slide in SLIDES.items()},
    "segment, 20x": partial(segmenting, lambda i: i.tiled(shrunk(i.rgb, 2)), force_mpp=2 * MPP),
    "segment --model accurate": partial(segmenting, lambda i: i.slide, model="accurate"),
    "segment_dask": segmenting_lazily,
    "count --no-report": partial(counting, report=False),
    "count with scores, --no-report": partial(counting, report=False, **SCORES),
    "count with scores, pieces and report": partial(counting, pieces=True, **SCORES),
    **{
        f"export --to {to}": partial(exporting, to=to)
        for to in ("qupath", "csv", "parquet", "labels", "anndata", "spatialdata")
    },
    "classify": classifying,
    "view, the first answers": viewing,
    "convert": lambda i: job(i, "convert", wsipipe.convert, i.slide, force_mpp=MPP),
    "annotations convert": lambda i: job(
        i, "annotations convert", wsipipe.convert_annotations, i.drawn, to="labelme"
    ),
    "pseudolabel": lambda i: job(
        i, "pseudolabel", wsipipe.pseudolabel, i.slide, i.exported("csv"), force_mpp=MPP
    ),
    "correct": lambda i: job(i, "correct", wsipipe.correct_annotations, i.drawn, images=i.slide),
    "evaluate": lambda i: job(
        i, "evaluate", wsipipe.evaluate, i.exported("labels"), i.exported("labels"), out_suffix=None
    ),
    "train, 10 and 100 steps": training,
}
NEEDS = {
    "segment, CZI in lossless JPEG XR": "pylibCZIrw",
    "export --to anndata": "anndata",
    "export --to spatialdata": "spatialdata",
    "train, 10 and 100 steps": "torch",
}


def children_cpu_s(work: Callable[[], object]) -> float:
    before_s = sum(os.times()[2:4])
    work()
    return sum(os.times()[2:4]) - before_s


def timings(name: str, small: Inputs, large: Inputs) -> list[str]:
    """The command's times for both sizes, then Python's."""
    if name in NEEDS and not find_spec(NEEDS[name]):
        return [f"needs {NEEDS[name]}", "", "", ""]
    cases = FEATURES[name](small), FEATURES[name](large)
    cases[0].python()
    commands = [f"{children_cpu_s(case.command):.2f}" if case.command else "" for case in cases]
    return [*commands, *(f"{cpu_s(case.python):.2f}" for case in cases)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--side-px", type=int, default=2000)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME")
    given = parser.parse_args()
    if unknown := [part for part in given.only if not any(part in name for name in FEATURES)]:
        parser.error(f"no row's name contains {unknown[0]!r}. They are: {'; '.join(FEATURES)}.")
    cv2.setNumThreads(1)
    print("| Feature | Command, small | Command, large | Python, small | Python, large |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small = Inputs(Path(one), given.side_px, training_steps=10)
        large = Inputs(Path(other), 2 * round(given.side_px * 10**0.5 / 2), training_steps=100)
        for name in FEATURES:
            if any(part in name for part in given.only):
                print(f"| {' | '.join([name, *timings(name, small, large)])} |", flush=True)


if __name__ == "__main__":
    main()
