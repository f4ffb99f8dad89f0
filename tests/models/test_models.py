import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from wsipipe.errors import ModelError
from wsipipe.geometry import Box
from wsipipe.metrics.instances import instance_scores
from wsipipe.models.centres.resnet import ResNet34
from wsipipe.models.engines import openvino_engine
from wsipipe.models.families import build_network
from wsipipe.models.layer_network import LayerNetwork
from wsipipe.models.networks import to_model_file
from wsipipe.models.pretrained import adapt_to_darkness
from wsipipe.models.votes import segmenter as votes
from wsipipe.models.votes.blueprints import VoteArchitecture, resnet_encoder
from wsipipe.models.votes.segmenter import VoteThresholds
from wsipipe.models.weights import ModelFile, model_path
from wsipipe.slides.synthetic import draw_tissue
from wsipipe.training.masks.start import votes_spec


@pytest.fixture(scope="module")
def shipped():
    return ModelFile.read("default")


def untrained(network, cell_types):
    spec = votes_spec(
        VoteArchitecture(network=network),
        VoteThresholds(),
        cell_types=cell_types,
        mpp=0.5,
        description="",
    )
    torch.manual_seed(0)
    built = build_network(spec)
    for _ in range(30):  # so that the batch norms keep the features in range
        built(255 * torch.rand(2, 3, 32, 32))
    return to_model_file(built, spec)


@pytest.mark.parametrize("network", ["fast", "resnet18"])
@pytest.mark.parametrize("cell_types", [(), ("a", "b")])
def test_openvino_and_torch_build_the_same_network(network, cell_types):
    rgb, model = draw_tissue((96, 128), 0.5)[0], untrained(network, cell_types)
    expected = votes.on_torch(model, "cpu", "float32").engine(rgb)
    outputs = votes.load(model, "cpu", "float32").engine(rgb)
    assert len(outputs) == 1 + bool(cell_types)
    for output, reference in zip(outputs, expected, strict=True):
        assert output.dtype == reference.dtype and reference.std() > 0.3
        assert np.abs(output.astype(int) - reference).mean() < 0.01


@pytest.mark.parametrize("name", ["default", "accurate", "open"])
def test_int8_finds_what_float32_does(name):
    rgb, model = draw_tissue((320, 320), 0.5)[0], ModelFile.read(name)
    exact, rounded = (votes.load(model, "cpu", each)(rgb, 2) for each in ("float32", "int8"))
    labels = [found.masks.to_labels(Box(0, 0, 640, 640)) for found in (exact, rounded)]
    assert len(exact.masks) > 50 and instance_scores(*labels)["pq"] > 0.95


def test_the_precision_that_is_recorded_is_the_one_that_ran(shipped):
    supported = openvino_engine.ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for asked, name in (("bfloat16", "BF16"), ("float16", "FP16")):
        assert (votes.load(shipped, "cpu", asked).precision == asked) == (name in supported)


def test_imagenet_weights_give_the_same_features_from_darkness():
    torch.manual_seed(0)
    imagenet, (layers, levels) = ResNet34().eval(), resnet_encoder((3, 4, 6, 3))
    ours = LayerNetwork(layers, [levels[0].name]).eval()
    ours.load_state_dict(imagenet.state_dict())
    adapt_to_darkness(ours)
    rgb, inner = 255 * torch.rand(1, 3, 32, 32), np.s_[..., 2:-2, 2:-2]
    assert torch.allclose(ours(rgb)[0][inner], imagenet(rgb)[0][inner], atol=1e-4)


def test_a_model_file_is_small_and_reads_back_whole(shipped, tmp_path):
    assert model_path("default").stat().st_size < 8e6
    (path := tmp_path / "copy.safetensors").write_bytes(shipped.to_bytes())
    copy = ModelFile.read(path)
    assert copy.spec == shipped.spec
    assert all(np.array_equal(copy.tensors[name], t) for name, t in shipped.tensors.items())


def test_other_files_are_refused_with_the_cause(shipped, tmp_path):
    (tmp_path / "cut").write_bytes(model_path("default").read_bytes()[:5000])
    save_file({"weight": np.ones(1)}, tmp_path / "foreign")
    later = shipped.spec.model_copy(update={"format_version": 99})
    (tmp_path / "later").write_bytes(ModelFile(later, shipped.tensors).to_bytes())
    causes = {"none": "no such", "cut": "damaged", "foreign": "not a wsipipe", "later": "Upgrade"}
    for name, cause in causes.items():
        with pytest.raises(ModelError, match=f"{name}.*{cause}"):
            ModelFile.read(tmp_path / name)


def test_skipping_glass_changes_no_nucleus(shipped):
    rgb, wanted_px = np.full((1024, 1024, 3), 255, np.uint8), np.zeros((1024, 1024), bool)
    for seed, corner in enumerate((np.s_[:320, :320], np.s_[-320:, -320:])):
        rgb[corner], wanted_px[corner] = draw_tissue((320, 320), 0.5, seed)[0], True
    segmenter, period_px = votes.load(shipped, "cpu", "auto"), shipped.spec.period_px
    whole, engine, seen_px = segmenter(rgb, 2), segmenter.engine, []
    segmenter.engine = lambda part: seen_px.append(part.size // 3) or engine(part)
    in_parts = segmenter(rgb, 2, wanted_px[::period_px, ::period_px])
    assert sum(seen_px) < 1024**2 / 3 and len(whole.masks) > 100
    assert np.array_equal(in_parts.masks.runs, whole.masks.runs)
    assert all(np.array_equal(in_parts.columns[k], values) for k, values in whole.columns.items())
