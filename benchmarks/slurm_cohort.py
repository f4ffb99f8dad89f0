"""A cohort on a real SLURM, while its jobs are cancelled and its driver is killed.

    eval "$(.ci/slurm start)"
    python benchmarks/slurm_cohort.py [--slides 200] [--cluster FILE] [--scratch FOLDER]

Five of the generated slides are broken. On a cluster of your own, give its file and a scratch
folder that its nodes share. Only jobs started from that folder are cancelled. Exits with 1 unless
counts.csv and every table of nuclei equal a local run's.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from wsipipe.slides.synthetic import write_demo_slide

CLUSTER = """
kind: slurm
cores: 1
memory: 2GB
walltime: 00:02:00
max_jobs: 2
host: 127.0.0.1
shared_temp_directory: shared
"""
MISHAPS = {0.15: "cancel", 0.35: "cancel", 0.5: "kill", 0.75: "cancel"}
"""By the share of slides finished."""


def write_cohort(folder: Path, count: int) -> None:
    """Every tenth slide is large enough to go through every stage as separate tasks."""
    paths = [folder / f"slide-{number:03}.tif" for number in range(count)]
    for number, path in enumerate(paths):
        write_demo_slide(path, side_px=512 if number % 10 else 1280, seed=number, mpp=0.5)
    whole = paths[0].read_bytes()
    broken = b"", b"not a slide", whole[:8], whole[:200], bytes(len(whole))
    for path, content in zip(paths[1 :: count // 5], broken, strict=False):
        path.write_bytes(content)


def start(folder: Path, out: str, *options: object) -> subprocess.Popen:
    command = [sys.executable, "-m", "wsipipe", "segment", "slides", "-o", out]
    return subprocess.Popen([*command, "--block-size", "512", *map(str, options)], cwd=folder)


def cancel_jobs(folder: Path) -> int:
    listing = subprocess.check_output(["squeue", "--me", "-h", "-o", "%i %Z"], text=True)
    rows = (line.split(maxsplit=1) for line in listing.splitlines())
    if jobs := [job for job, started_in in rows if Path(started_in) == folder]:
        subprocess.run(["scancel", *jobs], check=True)
    return len(jobs)


def disturbed_run(folder: Path, count: int, cluster: Path) -> int:
    driver = start(folder, "slurm", "--cluster", cluster)
    for share, mishap in MISHAPS.items():
        while len(list(folder.glob("slurm/*/run.json"))) < share * count:
            assert driver.poll() is None, "the run ended early"
            time.sleep(0.5)
        if mishap == "cancel":
            print(f"At {share:.0%}: cancelled {cancel_jobs(folder)} jobs", flush=True)
        else:
            driver.kill()
            driver.wait()
            print(f"At {share:.0%}: killed the driver", flush=True)
            driver = start(folder, "slurm", "--cluster", cluster)
    return driver.wait()


def tables(out: Path) -> dict[Path, bytes]:
    paths = [out / "counts.csv", *out.glob("*/nuclei.parquet")]
    return {path.relative_to(out): path.read_bytes() for path in paths}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=200)
    parser.add_argument("--cluster", type=Path)
    parser.add_argument("--scratch", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch).resolve()
        write_cohort(folder / "slides", options.slides)
        if (cluster := options.cluster) is None:
            (cluster := folder / "slurm.yaml").write_text(CLUSTER)
        on_slurm = disturbed_run(folder, options.slides, cluster.resolve())
        statuses = on_slurm, start(folder, "local").wait()
        same = tables(folder / "slurm") == tables(folder / "local")
        with (folder / "slurm" / "counts.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
    tally = Counter(row["status"] for row in rows)
    print(f"{dict(tally)}, {sum(int(row['nuclei'] or 0) for row in rows)} nuclei")
    print("The tables are", "byte for byte those of a local run." if same else "DIFFERENT.")
    return int(not same or statuses != (1, 1) or tally != {"ok": options.slides - 5, "failed": 5})


if __name__ == "__main__":
    sys.exit(main())
