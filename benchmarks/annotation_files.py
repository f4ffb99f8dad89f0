"""CPU time and peak memory of `wsipipe annotations` over many generated files, some broken.

    python benchmarks/annotation_files.py [--files 1000 10000] [--workers 2]

Exits with 1 unless every file has its row, with the status that it was made to have.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

SHAPES, VERTICES, BROKEN_EVERY = 10, 24, 50
TORN, EMPTY_SHAPE = 0, 1


def write_files(folder: Path, count: int) -> None:
    """labelme files. Of every fifty, one is cut short and one has a shape without points."""
    random = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    ring = 12 * np.column_stack([np.cos(angles), np.sin(angles)])
    folder.mkdir()
    for number in range(count):
        outlines = (random.uniform(20, 230, (SHAPES, 1, 2)) + ring).round(2).tolist()
        if number % BROKEN_EVERY == EMPTY_SHAPE:
            outlines[3] = []
        shapes = [{"label": f"class {n % 3}", "points": xy} for n, xy in enumerate(outlines)]
        text = json.dumps({"shapes": shapes, "imageHeight": 256, "imageWidth": 256})
        is_torn = number % BROKEN_EVERY == TORN
        (folder / f"{number:06}.json").write_text(text[:100] if is_torn else text)


def measure(*arguments: object) -> str:
    """Run the command, and describe its CPU time and its processes' peak memory."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [Path(sys.executable).with_name("wsipipe"), "annotations", *map(str, arguments)]
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    driver_bytes = worker_bytes = 0
    while driver.poll() is None:
        with suppress(psutil.Error):
            driver_bytes = max(driver_bytes, driver.memory_info().rss)
            worker_bytes = max(
                [worker_bytes, *(p.memory_info().rss for p in driver.children(True))]
            )
        time.sleep(0.25)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{cpu_s:.1f} CPU s, driver {driver_bytes >> 20} MiB, worker {worker_bytes >> 20} MiB"


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def rows_are_right(scratch: Path, count: int, workers: int) -> bool:
    files, out, faults = scratch / "files", scratch / "out", scratch / "faults.csv"
    write_files(files, count)
    made = Counter(number % BROKEN_EVERY for number in range(count))

    cost = measure("convert", files, "--to", "geojson", "-o", out, "--workers", workers)
    statuses = Counter(row["status"] for row in rows_of(out / "conversions.csv"))
    print(f"convert {count:>6} files: {cost}; {dict(statuses)}", flush=True)
    expected = Counter(failed=made[TORN], partial=made[EMPTY_SHAPE])
    expected["ok"] = count - expected.total()

    cost = measure("check", files, "-o", faults, "--workers", workers)
    rows = rows_of(faults)
    problems, checked = Counter(row["problem"] for row in rows), len({row["file"] for row in rows})
    print(f"check   {checked:>6} files: {cost}; {dict(problems)}", flush=True)
    found = (checked, problems["unreadable"], problems["too few points"])
    return statuses == expected and found == (count, made[TORN], made[EMPTY_SHAPE])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    for count in options.files:
        with tempfile.TemporaryDirectory() as scratch:
            if not rows_are_right(Path(scratch), count, options.workers):
                sys.exit("The rows are not those of the files.")


if __name__ == "__main__":
    main()
