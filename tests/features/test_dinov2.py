import numpy as np
import pytest
from tiny_data import TASKS, estimator, examples, outputs

from visionstruct import load
from visionstruct.datasets.images import as_image
from visionstruct.errors import ModelError
from visionstruct.features.backbones import dinov2, networks
from visionstruct.features.views import View

WEIGHTS = "facebook/dinov2-small"


@pytest.fixture
def transformers(require):
    require("torch")
    return require("transformers")


def test_without_the_extra_the_message_gives_the_command(monkeypatch):
    monkeypatch.setattr(networks, "find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r'pip install "\.\[deep\]"'):
        estimator("classify", features="dinov2", weights="anything").fit(*examples("classify"))


def test_tokens_match_the_published_pipeline(transformers):
    image = as_image(examples("segment")[0][0])
    tokens = dinov2.open_dinov2(WEIGHTS, 8).tokens(View(image))
    network = transformers.AutoModel.from_pretrained(WEIGHTS)
    pixels = (image.read((112, 84)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    batch = network.embeddings.cls_token.new_tensor(pixels.transpose(2, 0, 1)[None])
    expected = network(batch).last_hidden_state[0].detach().numpy()
    assert tokens == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("task", TASKS)
def test_each_app_trains_on_the_real_weights(task, transformers, tmp_path):
    model = estimator(task, features="dinov2", mirror=False)
    model._patches = 8  # keeps the test quick
    model.fit(*examples(task)).save(tmp_path / "model")
    assert not model.training_.warnings
    assert model._model.backbone.weights == "facebook/dinov2-small"
    images = examples(task, 1)[0][:2]
    assert np.array_equal(outputs(load(tmp_path / "model"), images), outputs(model, images))


def test_a_local_folder_must_hold_the_same_weights(transformers, tmp_path, monkeypatch):
    network = transformers.AutoModel.from_pretrained(WEIGHTS)
    network.save_pretrained(tmp_path / "same")
    network.layernorm.bias.data += 1
    network.save_pretrained(tmp_path / "other")
    model = estimator("classify", features="dinov2", weights=tmp_path / "same", mirror=False)
    model._patches = 4
    model.fit(*examples("classify")).save(tmp_path / "model")
    images = examples("classify", 1)[0][:2]
    expected = outputs(model, images)
    (tmp_path / "same").rename(tmp_path / "moved")
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "cache"))
    with pytest.raises(ModelError, match="other weights"):
        load(tmp_path / "model", weights=tmp_path / "other").predict(images)
    assert outputs(load(tmp_path / "model", weights=tmp_path / "moved"), images) == pytest.approx(
        expected
    )


def tiny_network(transformers, folder, kind="Dinov2", **settings):
    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    config = getattr(transformers, f"{kind}Config")(**size, **settings)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    return str(folder)


def test_other_checkpoints_run_or_are_refused_with_the_cause(transformers, tmp_path):
    view = View(as_image(examples("segment")[0][0]))
    other = tiny_network(transformers, tmp_path / "16", patch_size=16, use_swiglu_ffn=True)
    assert dinov2.open_dinov2(other, 4).grid(view).shape == (3, 4, 16)
    with pytest.raises(ModelError, match="register tokens"):
        dinov2.open_dinov2(tiny_network(transformers, tmp_path / "r", "Dinov2WithRegisters"), 4)
    cut = tiny_network(transformers, tmp_path / "cut")
    file = tmp_path / "cut/model.safetensors"
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(ModelError, match="cannot load the DINOv2 weights"):
        dinov2.open_dinov2(cut, 4)


def test_swiglu_weights_have_the_same_digests_whole_or_in_halves():
    values = np.arange(12.0).reshape(4, 3)
    halves = {"mlp.gate_proj.weight": values[:2], "mlp.up_proj.weight": values[2:]}
    assert dinov2._digests({"mlp.weights_in.weight": values}) == dinov2._digests(halves)
    assert dinov2._digests({"a": values})[0] == dinov2._digests(halves)[0]
    assert dinov2._digests({"a": values[:2], "b": values[2:]})[0] == dinov2._digests(halves)[1]


def test_the_default_weights_are_asked_for_by_revision(transformers, monkeypatch):
    def refuse(name, revision, **_):
        raise OSError(revision)

    monkeypatch.setattr(transformers.Dinov2Model, "from_pretrained", refuse)
    with pytest.raises(ModelError, match=r": [0-9a-f]{40}$"):
        dinov2._network.__wrapped__(WEIGHTS)
