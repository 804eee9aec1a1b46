import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tiny_data import TASKS, estimator, examples, outputs

from visionstruct import load
from visionstruct.datasets.images.opening import as_image
from visionstruct.errors import ModelError
from visionstruct.features.backbones import networks, normalisation, torch_networks
from visionstruct.features.backbones.pretrained import open_backbone, open_dinov2
from visionstruct.features.views import View

WEIGHTS = "facebook/dinov2-small"


@pytest.fixture
def transformers(require):
    require("torch")
    return require("transformers")


def test_without_the_extra_the_message_gives_the_command(monkeypatch, tmp_path):
    monkeypatch.setattr(torch_networks, "find_spec", lambda name: None)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(ModelError, match=r'pip install "\.\[deep\]"'):
        estimator("classify", features=tmp_path).fit(*examples("classify"))


@pytest.mark.parametrize("shape", [(84, 112), (518, 14)])
def test_dinov2_gives_what_transformers_does(transformers, shape):
    pixels = np.random.default_rng(0).normal(size=(*shape, 3)).astype(np.float32)
    token, (patches,) = networks.load_network(WEIGHTS).outputs(pixels)
    network = transformers.AutoModel.from_pretrained(WEIGHTS)
    batch = network.embeddings.cls_token.new_tensor(pixels.transpose(2, 0, 1)[None])
    expected = network(batch).last_hidden_state[0].detach().numpy()
    np.testing.assert_allclose(np.vstack([token, *patches]), expected, atol=2e-3)


def test_a_view_is_shown_to_dinov2_as_its_publisher_would(downloads):
    image = as_image(examples("segment")[0][0])
    pixels = (image.read((112, 84)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    (expected,) = networks.load_network(WEIGHTS).outputs(pixels.astype(np.float32))[1]
    np.testing.assert_allclose(open_dinov2(WEIGHTS, 8).grid(View(image)), expected, atol=0.02)


def test_dinov2_needs_no_torch(downloads):
    program = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        "from visionstruct.features.backbones.pretrained import open_dinov2\n"
        f"print(open_dinov2({WEIGHTS!r}, 4).step)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "14\n"


@pytest.mark.parametrize("task", TASKS)
def test_each_app_trains_on_the_real_weights(task, downloads, tmp_path):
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


def write_processor(folder, kind="ViT", nested=False, **settings):
    stated = {"image_processor_type": f"{kind}ImageProcessor", **settings}
    name = "processor_config.json" if nested else "preprocessor_config.json"
    (folder / "preprocessor_config.json").unlink(missing_ok=True)
    (folder / name).write_text(json.dumps({"image_processor": stated} if nested else stated))


def tiny_network(transformers, folder, kind="Dinov2", **settings):
    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    config = getattr(transformers, f"{kind}Config")(**size, **settings)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    write_processor(folder)
    return str(folder)


def test_other_checkpoints_run_or_are_refused_with_the_cause(transformers, tmp_path):
    view = View(as_image(examples("segment")[0][0]))
    other = tiny_network(transformers, tmp_path / "16", patch_size=16, use_swiglu_ffn=True)
    assert open_dinov2(other, 4).grid(view).shape == (3, 4, 16)
    with pytest.raises(ModelError, match="not a DINOv2 network; give it to --features"):
        open_dinov2(tiny_network(transformers, tmp_path / "r", "ViT"), 4)
    cut = tiny_network(transformers, tmp_path / "cut")
    file = tmp_path / "cut/model.safetensors"
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(ModelError, match="cannot load the network"):
        open_dinov2(cut, 4)


def test_swiglu_weights_have_the_same_digests_whole_or_in_halves():
    values = np.arange(12.0).reshape(4, 3)
    halves = {"mlp.gate_proj.weight": values[:2], "mlp.up_proj.weight": values[2:]}
    assert networks._digests({"mlp.weights_in.weight": values}) == networks._digests(halves)
    assert networks._digests({"a": values})[0] == networks._digests(halves)[0]
    assert networks._digests({"a": values[:2], "b": values[2:]})[0] == networks._digests(halves)[1]
    assert networks._digests({"mlp.up_proj.weight": values}) == networks._digests({"a": values})


@pytest.mark.parametrize("weights", [WEIGHTS, "facebook/dinov2-base"])
def test_the_default_weights_are_asked_for_by_revision(weights, monkeypatch):
    monkeypatch.setattr(networks, "_loaded", lambda weights, revision: revision)
    assert re.fullmatch("[0-9a-f]{40}", networks.load_network(weights))


def test_the_quick_network_has_finer_cells_and_pins_its_weights(transformers, tmp_path):
    model = estimator("segment", features="resnet18", mirror=False)
    model._patches = 8
    model.fit(*examples("segment")).save(tmp_path / "model")
    backbone, (images, masks) = load(tmp_path / "model")._model.backbone, examples("segment", 1)
    assert (backbone.weights, len(backbone.revision)) == ("timm/resnet18.a1_in1k", 40)
    assert backbone.grid(View(as_image(images[0]))).shape[:2] == (12, 16)
    assert model.score(images, masks) > 0.6
    with pytest.raises(ModelError, match="other weights"):
        replace(backbone, digest="0").vector(View(as_image(images[0])))


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "convnext_atto", "vit_tiny_patch16_224"])
def test_a_network_of_timm_gives_timms_own_maps(name, tmp_path):
    timm = pytest.importorskip("timm")  # it needs the torchvision that was built for this torch
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    patched = {"dynamic_img_size": True} if "vit" in name else {}
    theirs = timm.create_model(name, **patched).eval()
    for weights in theirs.parameters():  # timm starts some of them at zero
        weights.data += 0.01 * torch.randn_like(weights)
    save_for_hf(theirs, tmp_path, safe_serialization=True)
    pixels = np.random.default_rng(0).random((64, 96, 3), np.float32)
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
    expected = theirs.forward_intermediates(batch, intermediates_only=True, norm=bool(patched))[-1]
    found = networks.load_network(str(tmp_path)).outputs(pixels)[1][-1]
    np.testing.assert_allclose(found, expected[0].detach().permute(1, 2, 0), rtol=1e-3, atol=1e-3)
    assert open_backbone(str(tmp_path), 8, True).mean == theirs.pretrained_cfg["mean"]


@pytest.mark.parametrize("kind", ["ViT", "Dinov2WithRegisters", "Dinov2"])
def test_a_folder_of_any_image_network_gives_features(transformers, kind, tmp_path):
    folder = tiny_network(transformers, tmp_path, kind, patch_size=14)
    backbone, view = open_backbone(folder, 4, True), View(as_image(examples("segment")[0][0]))
    assert (backbone.grid(view).shape, backbone.vector(view).shape) == ((3, 4, 16), (32,))


def test_what_is_no_image_network_is_refused_with_the_cause(transformers, tmp_path):
    with pytest.raises(ModelError, match="cannot load the network"):
        open_backbone(str(tmp_path), 4, True)
    with pytest.raises(ModelError, match="whole image network"):
        open_backbone(tiny_network(transformers, tmp_path, "Bert", vocab_size=9), 4, True)


STATED = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]}


@pytest.mark.parametrize("kind", ["ViT", "Dinov2"])
@pytest.mark.parametrize(
    ("settings", "mean", "deviation"),
    [
        (STATED, (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)),
        (STATED | {"nested": True}, (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)),
        (STATED | {"do_normalize": False}, (0, 0, 0), (1, 1, 1)),
        ({"do_normalize": False, "do_rescale": False}, (0, 0, 0), (1 / 255,) * 3),
        ({}, (0.5,) * 3, (0.5,) * 3),
    ],
)
def test_the_normalisation_is_the_processors(
    transformers, tmp_path, kind, settings, mean, deviation
):
    folder = tiny_network(transformers, tmp_path, kind)
    write_processor(tmp_path, **settings)
    backbone = open_dinov2(folder, 4) if kind == "Dinov2" else open_backbone(folder, 4, True)
    assert (*backbone.mean, *backbone.deviation) == pytest.approx((*mean, *deviation), abs=1e-6)


@pytest.mark.parametrize("kind", ["ViT", "Dinov2"])
def test_an_unknown_normalisation_is_not_guessed(transformers, tmp_path, kind):
    folder = tiny_network(transformers, tmp_path, kind)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(ModelError, match=r"normalisation of .* is unknown.*save_pretrained"):
        open_backbone(folder, 4, True)


def test_a_bare_copy_of_the_default_network_has_its_published_normalisation(transformers):
    network = networks.load_network(WEIGHTS)
    assert normalisation._PUBLISHED[network.digests[0]] == normalisation._of_processor(network)


def test_mobilevit_is_given_what_its_own_processor_gives(transformers, tmp_path, monkeypatch):
    sizes = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2}
    transformers.MobileViTModel(transformers.MobileViTConfig(**sizes)).save_pretrained(tmp_path)
    write_processor(tmp_path, "MobileViT", do_resize=False, do_center_crop=False)
    backbone, given, real = open_backbone(str(tmp_path), 7, True), [], networks.Network.outputs
    monkeypatch.setattr(networks.Network, "outputs", lambda *a: given.append(a[1]) or real(*a))
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    assert backbone.grid(View(as_image(pixels))).shape[:2] == (8, 12)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    expected = processor(pixels, return_tensors="pt")["pixel_values"][0].numpy()
    assert backbone.bgr
    np.testing.assert_allclose(given[0].transpose(2, 0, 1), expected, atol=1e-5)


@pytest.mark.parametrize(("ratio", "cause"), [(0.75, "3 tokens for 8 patches"), (0.0, "at random")])
def test_a_masked_autoencoder_is_refused_with_the_cause(transformers, tmp_path, ratio, cause):
    import torch

    torch.manual_seed(0)
    with pytest.raises(ModelError, match=cause):
        open_backbone(tiny_network(transformers, tmp_path, "ViTMAE", mask_ratio=ratio), 4, True)


def test_a_mistyped_folder_is_called_one(tmp_path, monkeypatch):
    def absent(*_, **__):
        raise OSError("404")

    monkeypatch.chdir(tmp_path)
    for name in (str(tmp_path / "nte"), "./nte", "../models/nte"):
        with pytest.raises(ModelError, match=f"^there is no folder {re.escape(name)}$"):
            open_backbone(name, 4, True)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ModelError, match="is a file; give the folder"):
        open_backbone("model.safetensors", 4, True)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", absent)
    with pytest.raises(ModelError, match=r"no folder models/nte, and the .* hub .*404"):
        open_dinov2("models/nte", 4)
    networks._loaded.cache_clear()
    with pytest.raises(ModelError, match=rf"hf download {WEIGHTS} --revision \w{{40}} .*--weights"):
        open_dinov2(WEIGHTS, 4)
