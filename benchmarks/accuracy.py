"""A model's scores on the test splits, through `segment` and `evaluate`.

    WSIPIPE_DATA=DATA python benchmarks/accuracy.py [--model NAME] [--precision P] [--keep FOLDER]

Intervals are 95% bootstrap intervals over images. A clear nucleus has 10 µm² or more, and a spindle
is a clear one under 100 µm² whose axes are 2.5 to 1 or more.
"""

import argparse
import csv
import os
import tempfile
from pathlib import Path

import numpy as np

import wsipipe
from wsipipe.annotations.files import read_label_image
from wsipipe.files.storage import as_path
from wsipipe.metrics.instances import matched_ious
from wsipipe.nuclei.grid import Grid
from wsipipe.nuclei.masks import Masks
from wsipipe.nuclei.measure import shape_columns
from wsipipe.nuclei.outlines import trace

SETS = {
    "nuclei": ("monuseg", "consep"),
    "classes": ("consep", "brca_m2c", "monusac"),
    "ihc": ("bcdata", "shidc", "glioma"),
}
HERE = wsipipe.Compute(workers=0)


def with_interval(values: list[float]) -> str:
    means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{np.mean(values):.3f} ({low:.3f} to {high:.3f})"


def shape_scores(truth_files: list[Path], out: Path) -> dict[str, float]:
    """Recall by shape, the error in the count of clear nuclei, and how well their areas agree."""
    hits, count_errors, area_ratios, cv_ratios = (
        {"round": [], "spindle": [], "large": []},
        [],
        [],
        [],
    )
    for file in truth_files:
        truth, result = read_label_image(as_path(file)), wsipipe.open_result(out / file.stem)
        masks, ids = Masks.from_labels(truth)
        shape = shape_columns(masks, trace(masks), result.mpp)
        found = Grid(**result.run["grid"]).at_level0(np.asarray(result.labels()))
        is_found = matched_ious(found, truth)[ids] > 0
        is_clear, is_large = shape["area_um2"] >= 10, shape["area_um2"] >= 100
        is_spindle = is_clear & ~is_large & (shape["major_axis_um"] >= 2.5 * shape["minor_axis_um"])
        kinds = is_clear & ~is_large & ~is_spindle, is_spindle, is_large
        for own, is_kind in zip(hits.values(), kinds, strict=True):
            own += is_found[is_kind].tolist()
        (areas,), true_areas = result.arrays("area_um2"), shape["area_um2"][is_clear]
        areas = areas[areas >= 10]
        count_errors.append(abs(len(areas) / len(true_areas) - 1))
        area_ratios.append(areas.mean() / true_areas.mean())
        cv_ratios.append(areas.std() / true_areas.std() / area_ratios[-1])
    return {f"{kind}_recall": np.mean(found) for kind, found in hits.items()} | {
        "clear_count_error": np.mean(count_errors),
        "mean_area_ratio": np.mean(area_ratios),
        "mean_area_ratio_sd": np.std(area_ratios),
        "area_cv_ratio": np.mean(cv_ratios),
        "area_cv_ratio_sd": np.std(cv_ratios),
    }


def score_set(folder: Path, name: str, out: Path, options: dict[str, str]) -> None:
    with (folder / "index.csv").open(newline="") as index:
        rows = [
            row for row in csv.DictReader(index) if (row["set"], row["split"]) == (name, "test")
        ]
    for mpp in {row["mpp"] for row in rows}:
        images = [folder / row["image"] for row in rows if row["mpp"] == mpp]
        wsipipe.segment(images, out, force_mpp=float(mpp), compute=HERE, **options)
    truth = [folder / row["annotation"] for row in rows]
    scores = wsipipe.evaluate(truth[0].parent, out, compute=HERE)
    for score in ("pq", "aji", "f1", "count_error", "count_bias", "index_error", "index_bias"):
        if score in scores["mean"]:
            print(f"{name} {score}: {with_interval([row[score] for row in scores['images']])}")
    pooled = shape_scores(truth, out) if "pq" in scores["mean"] else scores["classes"]
    print(f"{name}:", ", ".join(f"{score} {value:.3f}" for score, value in pooled.items()))
    if name == "bcdata":
        typed = wsipipe.evaluate(as_epithelial(truth, out.parent / "tumour"), out, compute=HERE)
        print(f"{name} typed epithelial: {typed['classes'].get('right_epithelial', 0):.3f}")


def as_epithelial(files: list[Path], folder: Path) -> Path:
    """The set marks only tumour cells."""
    folder.mkdir(exist_ok=True)
    for file in files:
        text = file.read_text().replace("positive", "epithelial").replace("negative", "epithelial")
        (folder / file.name).write_text(text)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", default="default")
    parser.add_argument("--keep", help="a folder for the results")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(options.pop("keep") or scratch)
        for kind, names in SETS.items():
            for name in names:
                score_set(Path(os.environ["WSIPIPE_DATA"], kind), name, results / name, options)
