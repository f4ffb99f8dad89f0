"""The shipped model's scores on the test splits, through `segment`, `export` and `evaluate`.

    WSIPIPE_DATA=DATA python benchmarks/accuracy.py [--precision P] [--model FILE]

Intervals are 95% bootstrap intervals over images.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

import wsipipe

SETS = {"monuseg": (0.25, "labels"), "consep": (0.25, "labels"), "brca_m2c": (0.5, "points")}
HERE = wsipipe.Compute(workers=0)


def with_interval(values: list[float]) -> str:
    means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{np.mean(values):.3f} ({low:.3f} to {high:.3f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", default="default")
    options = vars(parser.parse_args())
    for name, (mpp, truth) in SETS.items():
        split = Path(os.environ["WSIPIPE_DATA"], "nuclei", name, "test")
        with tempfile.TemporaryDirectory() as folder:
            out, labels = Path(folder, "out"), Path(folder, "labels")
            wsipipe.segment(split / "images", out, mpp=mpp, compute=HERE, **options)
            wsipipe.export(out, labels, to="labels", compute=HERE)
            rows = wsipipe.evaluate(split / truth, labels, radius_px=3 / mpp, compute=HERE)[
                "images"
            ]
        for score in ("pq", "aji", "f1", "count_error", "count_bias"):
            if score in rows[0]:
                print(f"{name} {score}: {with_interval([row[score] for row in rows])}")
