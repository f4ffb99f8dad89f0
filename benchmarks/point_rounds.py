"""A shipped points recipe at full length, with the two published rounds and with none.

    WSIPIPE_DATA=DATA python benchmarks/point_rounds.py monuseg|consep OUT

Every fifth training image is held out, and scored by its masks. No test split is read.
"""

import os
import sys
import time
from pathlib import Path

import yaml

import wsipipe

HERE = wsipipe.Compute(workers=0, progress=False)


def main(source: str, out: Path) -> None:
    data = Path(os.environ["WSIPIPE_DATA"], "nuclei", source, "train").resolve()
    at_40x = [path for path in sorted((data / "images").iterdir()) if "-HE-" not in path.name]
    scored = at_40x[::5]
    recipe = yaml.safe_load(
        (Path(__file__).parents[1] / f"pipelines/points-{source}.yaml").read_text()
    )
    (truth := out / "truth").mkdir(parents=True, exist_ok=True)
    for image in scored:
        name = f"{image.stem}.png"
        (truth / name).write_bytes((data / "labels" / name).read_bytes())
    for rounds in (0, 2):
        changes = {"rounds": rounds, "hold_out": [image.stem for image in scored]}
        (file := out / f"{rounds}.yaml").write_text(yaml.safe_dump(recipe | changes))
        started_s = time.process_time()
        model = wsipipe.train(file, out / f"run-{rounds}", compute=HERE)
        minutes = (time.process_time() - started_s) / 60
        wsipipe.segment(
            scored, found := out / f"found-{rounds}", model=model, mpp=0.25, compute=HERE
        )
        mean = wsipipe.evaluate(truth, found, compute=HERE)["mean"]
        figures = ", ".join(f"{name} {mean[name]:.3f}" for name in ("pq", "aji", "count_error"))
        print(f"{rounds} rounds: {minutes:.1f} CPU minutes, {figures}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
