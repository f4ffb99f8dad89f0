"""wsipipe from file to finished results, beside release 0.1.0 and StarDist. Use a quiet machine.

    python benchmarks/speed.py [SLIDE...] [--only CASE...] [--runs 3] [--folder runs/speed]

Any real slides that are given are timed too. The others are generated: from drawn tissue, or by the
generator that is kept with the data (--make-slide). They and the other programs' environments stay
in the folder, about 12 GB, for the next run.
"""

import argparse
import contextlib
import csv
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import psutil
from drawn_slide import write_slide
from peer_costs import peer_s_per_mm2, release_python
from reading import mosaic

ONE_WORKER_ONLY = ("plan", "number", "write: record")
"""The entries of run.json's `seconds` that other workers can't help with."""


@dataclass(frozen=True)
class Timing:
    wall_s: float
    workers: int
    peak_gb: float
    tissue_mm2: float
    seconds: dict[str, float]

    @property
    def core_s_per_mm2(self) -> float:
        return self.wall_s * self.workers / self.tissue_mm2

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s, {self.core_s_per_mm2:.2f} core s/mm², {self.peak_gb:.2f} GB"


def proportional_gb(process: psutil.Process) -> float:
    """The sum of PSS, in which shared pages count once. Where there is none, the sum of RSS."""
    with contextlib.suppress(psutil.Error):
        infos = [each.memory_full_info() for each in [process, *process.children(recursive=True)]]
        return sum(getattr(info, "pss", info.rss) for info in infos) / 1e9
    return 0


def run_once(python: Path | str, source: Path, *options: str, workers: int = 2) -> Timing:
    out = ARGUMENTS.folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    # -P, or a clone's own wsipipe would stand in for the release's.
    command = [python, "-P", "-m", "wsipipe", "segment", source, "-o", out, *options]
    started_s, peak_gb = time.perf_counter(), 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*command, f"--workers={workers}"], **quiet)
    while process.poll() is None:
        peak_gb = max(peak_gb, proportional_gb(process))
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(1)
    wall_s = time.perf_counter() - started_s
    with (out / "counts.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["status"] for row in rows} == {"ok"}, rows
    seconds = json.loads(next(out.glob("*/run.json")).read_bytes())["seconds"]
    return Timing(wall_s, workers, peak_gb, sum(float(row["tissue_mm2"]) for row in rows), seconds)


def median(timings: list[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.wall_s)[len(timings) // 2]


@cache
def timed(source: Path, *options: str, workers: int = 2) -> Timing:
    return run_once(sys.executable, source, *options, workers=workers)


@cache
def warmed(python: Path | str) -> Path | str:
    """Compiles the kernels, which happens once per install. 0.26 µm/px needs resampling."""
    for mpp in (0.25, 0.26):
        run_once(python, slide(5), f"--force-mpp={mpp}", workers=1)
    return python


@cache
def slide(mm2: float, codec: str = "jpeg") -> Path:
    maker = ARGUMENTS.make_slide
    path = ARGUMENTS.folder / f"{'paved' if maker else 'drawn'}-{mm2}-{codec}.tif"
    if not (done := path.with_suffix(".done")).exists():
        if maker:
            options = f"--mm2={mm2}", f"--codec={codec}"
            subprocess.check_output([sys.executable, maker, path, *options])
        else:
            write_slide(path, mm2, codec)
        done.touch()
    return path


def side_by_side(source: Path) -> tuple[Timing, Timing]:
    """This version's and the release's medians, from alternating runs."""
    pythons = sys.executable, warmed(release_python(ARGUMENTS.folder / "peers"))
    pairs = [[run_once(python, source) for python in pythons] for _ in range(ARGUMENTS.runs)]
    ours, theirs = (median(list(each)) for each in zip(*pairs, strict=True))
    return ours, theirs


def against_release(source: Path) -> str:
    ours, theirs = side_by_side(source)
    return f"{source.name}: {theirs.wall_s / ours.wall_s:.2f}× 0.1.0; {ours}; 0.1.0: {theirs}"


def without_vnni() -> str:
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    try:
        return against_release(ARGUMENTS.slides[0] if ARGUMENTS.slides else slide(25))
    finally:
        del os.environ["ONEDNN_MAX_CPU_ISA"]


def against_peers(*names: str) -> str:
    ours = timed(slide(100))
    costs = {name: peer_s_per_mm2(name, ARGUMENTS.folder / "peers") for name in names}
    ratios = (
        f"{cost / ours.core_s_per_mm2:.1f}× {name} ({cost:.1f})" for name, cost in costs.items()
    )
    return f"{', '.join(ratios)}; {ours}"


def scaling() -> str:
    one, two = timed(slide(100), workers=1), timed(slide(100))
    return f"{one.wall_s / two.wall_s:.2f}×; one worker: {one}"


def size() -> str:
    small, large = timed(slide(40)), timed(slide(400))
    work_s = sum(spent_s for name, spent_s in large.seconds.items() if ":" not in name)
    alone = sum(large.seconds[name] for name in ONE_WORKER_ONLY) / work_s
    return (
        f"time {large.core_s_per_mm2 / small.core_s_per_mm2:.2f}×, memory "
        f"{large.peak_gb / small.peak_gb:.2f}×, one worker's share {alone:.1%}; {large}; {small}"
    )


def images() -> str:
    (folder := ARGUMENTS.folder / "images").mkdir(exist_ok=True)
    patches = mosaic(5000)[..., ::-1].reshape(5, 1000, 5, 1000, 3)
    for number in range(500):
        cv2.imwrite(folder / f"{number}.jpg", patches[number // 5 % 5, :, number % 5])
    one, many = timed(folder / "0.jpg", "--mpp=0.25"), timed(folder, "--mpp=0.25")
    ratio = many.core_s_per_mm2 / timed(slide(100)).core_s_per_mm2
    return f"{ratio:.2f}× one slide; {many}; one image alone {one.wall_s:.1f} s"


CASES = {
    "real": lambda: "\n".join(map(against_release, ARGUMENTS.slides)) or "no slides were given",
    "jpeg": lambda: against_release(slide(25)),
    "jpeg2000": lambda: against_release(slide(25, "jpeg2000")),
    "avx2": without_vnni,
    "stardist": lambda: against_peers("stardist", "stardist_openvino"),
    "scaling": scaling,
    "size": size,
    "images": images,
}
ON_REQUEST = {"others": lambda: against_peers("instanseg", "histomicstk")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("slides", nargs="*", type=Path)
    parser.add_argument("--folder", type=Path, default=Path("runs/speed"))
    parser.add_argument("--make-slide", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CASES | ON_REQUEST, default=CASES)
    ARGUMENTS = parser.parse_args()
    ARGUMENTS.folder.mkdir(parents=True, exist_ok=True)
    warmed(sys.executable)
    for case in ARGUMENTS.only:
        print(f"{case}: {(CASES | ON_REQUEST)[case]()}", flush=True)
