"""What a cohort costs the driver, which holds the scheduler: CPU time per block, and memory.

    python benchmarks/scheduler.py [--slides 2000] [--blocks-across 8] [--workers 2]

The real pipeline runs on tiny blocks with a stub model, so the workers have little to do and the
driver as much as ever. Exits with 1 if a block costs 2 ms or more, or if memory grows by more
than 50 kB a slide, which leaves room for its row.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from wsipipe import Compute, FunctionModel, segment

BLOCK_PX = 32
MOST_MS_PER_BLOCK, MOST_KB_PER_SLIDE = 2, 50


def nothing(rgb: np.ndarray) -> np.ndarray:
    return np.zeros(rgb.shape[:2], np.int32)


STUB = FunctionModel(nothing, halo_px=8, period_px=8)


def write_cohort(folder: Path, slides: int, side_px: int) -> Path:
    Image.new("RGB", (side_px, side_px), (220, 160, 200)).save(folder / "slide.png")
    rows = (f"slide.png,slide-{number}\n" for number in range(slides))
    (manifest := folder / "cohort.csv").write_text("path,name\n" + "".join(rows))
    return manifest


def watch_memory(out: Path, samples: dict[int, float], stop: threading.Event) -> None:
    """The driver's MB by the number of slides finished."""
    while not stop.wait(2):
        finished = len(list(out.glob("slide-*")))
        samples[finished] = psutil.Process().memory_info().rss / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=2000)
    parser.add_argument("--blocks-across", type=int, default=8)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        manifest = write_cohort(Path(scratch), options.slides, options.blocks_across * BLOCK_PX)
        out, samples, stop = Path(scratch, "out"), {}, threading.Event()
        watcher = threading.Thread(target=watch_memory, args=(out, samples, stop), daemon=True)
        watcher.start()
        started_s = time.process_time()
        rows = segment(
            manifest,
            out,
            model="scheduler:STUB",
            mpp=0.5,
            find_tissue=False,
            block_size_px=BLOCK_PX,
            compute=Compute(workers=options.workers, progress=True),
        )
        driver_s = time.process_time() - started_s
        stop.set()
        watcher.join()
        assert all(row["status"] == "ok" for row in rows), rows[0]
        blocks = sum(json.loads(r.read_bytes())["blocks"]["total"] for r in out.glob("*/run.json"))
    ms_per_block = driver_s / blocks * 1e3
    print(f"{len(rows)} slides, {blocks} blocks: {driver_s:.1f} s of driver and scheduler")
    print(f"{ms_per_block:.2f} ms a block, {driver_s / len(rows) * 1e3:.0f} ms a slide")
    marks = [min(samples, key=lambda n: abs(n - share * len(rows))) for share in (0.1, 0.5, 0.9)]
    print("Driver memory:", ", ".join(f"{samples[n]:.0f} MB at {n} slides" for n in marks))
    kb_per_slide = (samples[marks[-1]] - samples[marks[0]]) * 1e3 / max(1, marks[-1] - marks[0])
    print(f"Growth: {kb_per_slide:.1f} kB a slide")
    return int(ms_per_block >= MOST_MS_PER_BLOCK or kb_per_slide > MOST_KB_PER_SLIDE)


if __name__ == "__main__":
    sys.exit(main())
