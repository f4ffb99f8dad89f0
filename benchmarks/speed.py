"""wsipipe from file to finished results, beside its peers. Run it on a quiet machine.

    WSIPIPE_DATA=DATA python benchmarks/speed.py [--folder runs/speed] [--only CASE...]

Slides come from the generator that is kept with the data (--make-slide). They and the peers'
environments stay in the folder, about 12 GB, for the next run.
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

import psutil
from peer_costs import INSTALLS, peer_s_per_mm2

DATA = Path(os.environ["WSIPIPE_DATA"]).resolve()
PATCHES = sorted((DATA / "nuclei/monuseg/train/images").iterdir())


@dataclass(frozen=True)
class Timing:
    wall_s: float
    workers: int
    peak_gb: float
    nuclei: int
    tissue_mm2: float

    @property
    def core_s_per_mm2(self) -> float:
        return self.wall_s * self.workers / self.tissue_mm2

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s, {self.core_s_per_mm2:.2f} core s/mm², {self.peak_gb:.2f} GB"


def resident_gb(process: psutil.Process) -> float:
    """Shared libraries count once for each process, so this errs on the high side."""
    with contextlib.suppress(psutil.Error):
        return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]) / 1e9
    return 0


@cache
def timed(source: Path, *options: str, workers: int = 2) -> Timing:
    out = ARGUMENTS.folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "wsipipe", "segment", source, "-o", out, *options]
    started_s, peak_gb = time.perf_counter(), 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*command, f"--workers={workers}"], **quiet)
    while process.poll() is None:
        peak_gb = max(peak_gb, resident_gb(process))
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    wall_s = time.perf_counter() - started_s
    with (out / "counts.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["status"] for row in rows} == {"ok"}, rows
    nuclei, area = (sum(float(row[name]) for row in rows) for name in ("nuclei", "tissue_mm2"))
    return Timing(wall_s, workers, peak_gb, int(nuclei), area)


def slide(mm2: float, tissue: float = 0.4, codec: str = "jpeg") -> Path:
    path = ARGUMENTS.folder / f"{mm2}-{tissue}-{codec}.svs"
    if not path.with_suffix(".json").exists():
        options = [f"--mm2={mm2}", f"--tissue={tissue}", f"--codec={codec}"]
        subprocess.check_output([sys.executable, ARGUMENTS.make_slide, path, *options])
        os.sync()
    return path


@cache
def peer(name: str) -> float:
    return peer_s_per_mm2(name, ARGUMENTS.folder / "peers")


def against_stardist(path: Path, *options: str) -> str:
    ours, truth = timed(path, *options), json.loads(path.with_suffix(".json").read_text())
    count, area = ours.nuclei / truth["nuclei"] - 1, ours.tissue_mm2 / truth["tissue_mm2"] - 1
    ratio = peer("stardist") / ours.core_s_per_mm2
    return f"{ours}; {ratio:.1f}× StarDist; count {count:+.1%}, area {area:+.1%}"


def scaling() -> str:
    one, two = timed(slide(100), workers=1), timed(slide(100))
    return f"{one.wall_s / two.wall_s:.2f}×; one worker: {one}"


def size() -> str:
    small, large = timed(slide(40)), timed(slide(400))
    time_ratio = large.core_s_per_mm2 / small.core_s_per_mm2
    return f"time {time_ratio:.2f}×, memory {large.peak_gb / small.peak_gb:.2f}×; {large}; {small}"


def glass() -> str:
    alone, on_glass = timed(slide(5, 1)), timed(slide(5, 0.02))
    return f"{on_glass.wall_s / alone.wall_s:.2f}×; {on_glass}; {alone}"


def images() -> str:
    (folder := ARGUMENTS.folder / "images").mkdir(exist_ok=True)
    for number in range(500):
        shutil.copyfile(PATCHES[number % len(PATCHES)], folder / f"{number}.jpg")
    many = timed(folder, "--mpp=0.25")
    return f"{many.core_s_per_mm2 / timed(slide(100)).core_s_per_mm2:.2f}× one slide; {many}"


CASES = {
    "peers": lambda: ", ".join(f"{name} {peer(name):.1f} CPU s/mm²" for name in INSTALLS),
    "jpeg": lambda: against_stardist(slide(100)),
    "float32": lambda: against_stardist(slide(100), "--precision=float32"),
    "jpeg2000": lambda: against_stardist(slide(100, codec="jpeg2000")),
    "scaling": scaling,
    "size": size,
    "glass": glass,
    "image": lambda: f"{timed(PATCHES[1], '--mpp=0.25').wall_s:.1f} s",
    "images": images,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/speed"))
    parser.add_argument("--make-slide", type=Path, default=DATA.parent / "tools/make_slide.py")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    ARGUMENTS = parser.parse_args()
    ARGUMENTS.folder.mkdir(parents=True, exist_ok=True)
    timed(slide(5, 1), workers=1)  # Compiles the kernels, which happens once per install.
    for case in ARGUMENTS.only:
        print(f"{case}: {CASES[case]()}", flush=True)
