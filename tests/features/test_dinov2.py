import numpy as np
import pytest
from tiny_data import TASKS, estimator, examples, outputs

from visionstruct import load
from visionstruct.datasets.images import as_image
from visionstruct.errors import ModelError
from visionstruct.features.backbones import dinov2
from visionstruct.features.views import View

WEIGHTS = "facebook/dinov2-small"


@pytest.fixture
def transformers(require):
    require("torch")
    return require("transformers")


def test_without_the_extra_the_message_gives_the_command(monkeypatch):
    monkeypatch.setattr(dinov2, "find_spec", lambda name: None)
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
