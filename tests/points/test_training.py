from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

import wsipipe
from tests.points.clicked import tissue, write_pair, write_qupath
from wsipipe.engine.compute import Compute
from wsipipe.errors import UsageError
from wsipipe.files.outputs import Outputs
from wsipipe.files.storage import as_path
from wsipipe.jobs.train.points import train
from wsipipe.metrics.instances import instance_scores
from wsipipe.models.centres.segmenter import centres_spec
from wsipipe.models.choice import choose_model
from wsipipe.models.families import build_network
from wsipipe.models.segmenter import find_whole, level0_labels
from wsipipe.models.weights import ModelFile
from wsipipe.pseudolabels.labels import make_labels
from wsipipe.settings import read_yaml
from wsipipe.training.examples import Example
from wsipipe.training.loop import Trainer
from wsipipe.training.points.lesson import PointLesson, gaussian_loss, label_loss
from wsipipe.training.points.recipe import read_recipe

PIPELINES = Path(__file__).parents[2] / "pipelines"
TINY = {
    "images": "images",
    "points": "points",
    "mpp": 0.5,
    "radii_um": [2.25, 3.25],
    "batches": {"size": 2, "side_px": 56},
    "schedule": {"steps": 4, "review_every": 1},
    "averaging": {"alpha": 0.6, "start_share": 0.5},
    "outlines": None,
}


@pytest.mark.parametrize(
    ("keys", "rounds"),
    [
        ({}, 0),
        ({"outlines": {"schedule": {"steps": 9}}}, 0),
        ({"rounds": 2}, 2),
        ({"schedule": {"steps": 9}}, 2),
        ({"outlines": None}, 2),
        ({"preset": "paper"}, 2),
    ],
)
def test_the_published_rounds_run_only_when_a_recipe_asks(keys, rounds):
    assert read_recipe({"images": "a", "points": "b"} | keys, Path("r.yaml")).rounds_run == rounds


@pytest.fixture
def folder(tmp_path):
    rgb, _, points = tissue(112, 0.5)
    write_pair(tmp_path, "a", rgb, points)
    return tmp_path


def run(folder, out, on_step=lambda *_: None, **changes):
    trainer = Trainer(Outputs(as_path(folder / out), "train"), 0, torch.device("cpu"), on_step)
    return train(TINY | changes, folder / "recipe.yaml", trainer, Compute(workers=0)).model


def same(one, other):
    return all(np.array_equal(tensor, other.tensors[name]) for name, tensor in one.tensors.items())


def test_ignored_pixels_have_no_say_in_the_loss():
    logit = torch.tensor([0.0, 0.0, 5.0], requires_grad=True)
    loss = label_loss(logit, torch.tensor([0, 1, 2]))
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2) + 1 - 2 / 2.5)
    assert logit.grad.sign().tolist() == [1, -1, 0]
    assert label_loss(logit, torch.full((3,), 2)) == 0


def test_peaks_weigh_ten_times_the_background():
    assert gaussian_loss(torch.zeros(2), torch.tensor([1.0, 0])) == (10 * 0.25 + 0.25) / 2


def test_a_round_learns_to_segment_from_clicks(folder):
    rgb, truth, points = tissue(168, 0.5, seed=1)
    write_pair(folder, "b", rgb, points)
    run(folder, "out", rounds=1, hold_out=["b"], schedule={"steps": 50, "rate": 0.01})
    choice = choose_model(folder / "out/round1.safetensors", "cpu", "float32")
    found = level0_labels(*find_whole(choice.load(), choice.tiling, rgb, 0.5))
    assert instance_scores(truth, found)["pq"] > 0.6
    assert not (folder / "out/labels/round1/cluster/b.png").exists()


def test_the_moving_average_changes_the_labels_that_are_taught():
    rgb, _, points = tissue(112, 0.5)
    recipe = read_recipe(TINY | {"averaging": {"alpha": 0.35, "start_share": 0.5}}, PIPELINES)
    spec = centres_spec(recipe.architecture, 0.5, "")
    examples, labels = [Example(rgb, 0.5, points, None)], [make_labels(rgb, points, 0.5)]
    lesson = PointLesson(examples, labels, examples, spec, recipe.teaching)
    sees_nothing = build_network(spec).eval().requires_grad_(False)
    sees_nothing.segmentation.head[0].bias.fill_(-9)
    taught = []
    for step in (1, 2, 3):
        changed = lesson.review(sees_nothing, step).scores.get("labels_changed")
        taught.append((lesson.batch(np.random.default_rng(0))[2] == 1).any())
    assert taught == [True, True, False]
    assert changed > 0.05


def test_without_the_label_update_there_is_one_round_and_no_averaging(folder):
    run(folder, "out", modules={"label_update": False})
    assert "labels_changed" not in (folder / "out/round1.log.csv").read_text()
    assert not (folder / "out/round2.safetensors").exists()


def test_a_broken_run_ends_as_an_unbroken_one(folder):
    def stop(stage, done, total):
        if (stage, done) == ("round2", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(folder, "broken", stop)
    steps = []
    resumed = run(folder, "broken", lambda *step: steps.append(step))
    assert steps == [("round2", 4, 4)]
    assert same(resumed, run(folder, "whole"))


def test_nothing_outside_the_regions_is_learnt(folder, monkeypatch):
    # The lamp's colour is measured on the whole slide, as `segment` does.
    monkeypatch.setattr("wsipipe.training.points.examples.glass_of", lambda slide: (243, 243, 243))
    rgb, _, points = tissue(112, 0.5)
    region, models = shapely.Polygon([(0, 0), (112, 0), (0, 112)]), []
    for out in ("plain", "spoilt"):
        write_pair(folder, "a", rgb, points)
        (folder / "points/a.csv").unlink()
        write_qupath(folder / "points/a.geojson", points[points.sum(axis=1) < 112], [region])
        models.append(
            run(folder, out, rounds=1, batches=TINY["batches"] | {"augmentation": "paper"})
        )
        rgb[np.indices((112, 112)).sum(axis=0) > 112] = 0
    assert same(*models)


def test_fine_tuning_starts_from_the_shipped_model_and_gives_its_kind(folder):
    outlines = {"batches": {"size": 1, "side_px": 32}, "schedule": {"steps": 1, "rate": 1e-6}}
    model = run(folder, "out", start_from="default", rounds=1, outlines=outlines)
    shipped = ModelFile.read("default")
    assert model.spec.family == "votes"
    assert np.allclose(model.tensors["head.weight"], shipped.tensors["head.weight"], atol=1e-4)
    stem = "encoder.stem.0.weight"
    first = ModelFile.read(folder / "out/round1.safetensors").tensors[stem]
    assert np.corrcoef(first.ravel(), shipped.tensors[stem].ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hold_out": ["z"]}, "no image is named"),
        ({"hold_out": ["a"]}, "no clicked image"),
        ({"batches": {"side_px": 64}}, "multiple of 56"),
        ({"rounds": 0}, "nothing would be trained"),
        ({"preset": "large"}, "preset"),
    ],
)
def test_a_wrong_recipe_is_refused(folder, changes, message):
    with pytest.raises(UsageError, match=message):
        run(folder, "out", **changes)


def test_an_empty_recipe_is_refused(tmp_path):
    (tmp_path / "recipe.yaml").touch()
    with pytest.raises(UsageError, match="holds no keys"):
        wsipipe.train(tmp_path / "recipe.yaml", tmp_path / "run")


@pytest.mark.parametrize("name", ["monuseg", "consep", "paper"])
def test_the_pipelines_average_often_enough_to_change_a_label(name):
    values = read_yaml(path := PIPELINES / f"points-{name}.yaml")
    assert values.pop("task") == "points"
    recipe = read_recipe(values, path)
    updates = sum(s % recipe.schedule.review_every == 0 for s in recipe.teaching.averaging_steps)
    assert (1 - recipe.averaging.alpha) ** updates < 0.5
