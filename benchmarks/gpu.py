"""A GPU's speed from file to results, and whether it finds the nuclei that the CPU does.

    python benchmarks/gpu.py [--mm2 100] [--slide FILE] [--model default] [--device cuda]

Without --slide, a JPEG slide of drawn tissue is generated. The GPU is timed against the CPU in
int8, and its nuclei are compared with the CPU's in float32.
Exits with 1 unless the counts agree within 0.5% and 98% of the nuclei match at IoU > 0.5.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import shapely
from drawn_slide import write_slide

TARGET_S_PER_MM2 = {"default": 0.03, "accurate": 0.05}
"""On one H100 with 16 cores."""


def timed_run(
    slide: Path, out: Path, model: str, device: str, precision: str
) -> tuple[float, np.ndarray]:
    """Prints the command's times, start-up included, and gives its s/mm² and its outlines."""
    command = [sys.executable, "-m", "wsipipe", "segment", str(slide), "-o", str(out)]
    started_s = time.perf_counter()
    subprocess.run(
        [*command, "--model", model, "--device", device, "--precision", precision], check=True
    )
    wall_s = time.perf_counter() - started_s
    (record,) = out.glob("*/run.json")
    run = json.loads(record.read_bytes())
    mm2 = run["summary"]["tissue_mm2"]
    print(f"{device}, {'/'.join(run['precision'])}: {mm2:.1f} mm² in {wall_s:.1f} s")
    for stage, seconds in run["seconds"].items():
        print(f"  {stage:16} {seconds / mm2:.3f} s/mm², summed over threads")
    geometry = pq.ParquetFile(record.with_name("nuclei.parquet")).read(["geometry"])[0]
    return wall_s / mm2, shapely.from_wkb(geometry.to_pylist())


def matched_share(first: np.ndarray, second: np.ndarray) -> float:
    """Above an IoU of 0.5, nuclei that don't overlap can match only one to one."""
    left, right = shapely.STRtree(second).query(first)
    shared = shapely.area(shapely.intersection(first[left], second[right]))
    union = shapely.area(first)[left] + shapely.area(second)[right] - shared
    return np.count_nonzero(shared > union / 2) / max(len(first), len(second))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mm2", type=float, default=100)
    parser.add_argument("--slide", type=Path)
    parser.add_argument("--model", default="default", choices=list(TARGET_S_PER_MM2))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if (slide := options.slide) is None:
            write_slide(slide := Path(scratch, "slide.tif"), options.mm2)
        # The reference goes first, which also compiles the Numba functions if need be.
        _, reference = timed_run(slide, Path(scratch, "reference"), options.model, "cpu", "float32")
        cpu_s_per_mm2, _ = timed_run(slide, Path(scratch, "int8"), options.model, "cpu", "auto")
        s_per_mm2, found = timed_run(
            slide, Path(scratch, "out"), options.model, options.device, options.precision
        )
    difference, matched = len(found) / len(reference) - 1, matched_share(reference, found)
    target = TARGET_S_PER_MM2[options.model]
    print(f"{s_per_mm2:.3f} s/mm² from file to results (target: {target} on an H100)")
    print(f"{cpu_s_per_mm2 / s_per_mm2:.1f} times as fast as this machine's CPUs")
    print(f"{len(found)} nuclei against {len(reference)}: {difference:+.2%}, {matched:.2%} matched")
    return int(abs(difference) > 0.005 or matched < 0.98)


if __name__ == "__main__":
    sys.exit(main())
