"""Loading a pretrained image network from the Hugging Face hub or a folder."""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from visionstruct.errors import ModelError

# As most published weights were trained.
IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_DEVIATION = 0.229, 0.224, 0.225
CONVOLUTION_STEP = 32  # the stride of a usual network's last stage
_PLAIN_RESNET = re.compile(r"resnet(18|34|50|101|152)")


class Card(NamedTuple):
    """What a model's files say of it."""

    config: dict[str, Any]
    revision: str  # the hub's commit; empty for a folder
    mean: tuple[float, ...]
    deviation: tuple[float, ...]


class Network(NamedTuple):
    # From a batch of one picture to its class token or None, and maps (features, rows, columns).
    run: Callable[[Any], tuple[Any, list[Any]]]
    step: int  # pixels, of which a picture's sides are multiples
    digest: str  # of the weights' values
    device: str


def require_torch(name: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ModelError(
            f'{name} needs torch and transformers: pip install ".[deep]" in the source folder'
        )


@contextmanager
def loading(what: str) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # the hub, safetensors and torch each have their own kinds
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise ModelError(f"cannot load {what}: {cause}") from None


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Several images then run side by side, and no number of cores changes a result."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def read_card(weights: str, revision: str = "") -> Card:
    require_torch(weights)
    with loading(f"the network {weights}"):
        path = _file(weights, revision, "config.json")
        config = json.loads(path.read_bytes())
        revision = "" if Path(weights).is_dir() else path.parent.name
        stated = config.get("pretrained_cfg") or _preprocessing(weights, revision)
    mean = stated.get("mean") or stated.get("image_mean") or IMAGENET_MEAN
    deviation = stated.get("std") or stated.get("image_std") or IMAGENET_DEVIATION
    return Card(config, revision, tuple(mean), tuple(deviation))


@lru_cache(maxsize=1)
def load_network(weights: str, revision: str) -> Network:
    config = read_card(weights, revision).config
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    with loading(f"the network {weights}"):
        if "pretrained_cfg" not in config:
            return _from_transformers(weights, revision, device)
        from safetensors.torch import load_file

        state = load_file(_file(weights, revision, "model.safetensors"), device)
        digest = _digest(state.values())
        if _PLAIN_RESNET.fullmatch(config["architecture"]):
            values = {name: value.float() for name, value in state.items()}
            return Network(partial(_resnet, values), CONVOLUTION_STEP, digest, device)
        return Network(*_from_timm(weights, config, state, device), digest, device)


def _file(weights: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    if Path(weights).is_dir():
        return Path(weights, name)
    return Path(hf_hub_download(weights, name, revision=revision or None))


def _preprocessing(weights: str, revision: str) -> dict[str, Any]:
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return json.loads(_file(weights, revision, "preprocessor_config.json").read_bytes())
    except (FileNotFoundError, EntryNotFoundError):
        return {}


def _digest(tensors: Iterable[Any]) -> str:
    """Sorted by value, since a library may rename or reorder the parameters."""
    parts = [hashlib.sha256(t.detach().float().cpu().numpy().tobytes()).digest() for t in tensors]
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()[:32]


def _from_transformers(weights: str, revision: str, device: str) -> Network:
    import transformers

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would list the unused classifier
    try:
        whole, report = transformers.AutoModel.from_pretrained(
            weights, revision=revision or "main", use_safetensors=True, output_loading_info=True
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    model = getattr(whole, "vision_model", whole).float().eval().to(device)
    accepted = inspect.signature(model.forward).parameters
    missing = set(report["missing_keys"])
    if "pixel_values" not in accepted or any("pooler" not in name for name in missing):
        raise ModelError(f"{weights} does not hold a whole image network")
    sizing = {name: True for name in ["interpolate_pos_encoding"] if name in accepted}
    staged = hasattr(model.config, "depths") or not hasattr(model.config, "patch_size")
    step = CONVOLUTION_STEP if staged else model.config.patch_size

    def run(batch: Any) -> tuple[Any, list[Any]]:
        found = model(pixel_values=batch, output_hidden_states=staged, **sizing)
        if staged:
            return None, [m[0] for m in found.get("reshaped_hidden_states") or found.hidden_states]
        tokens, (rows, columns) = found.last_hidden_state[0], (n // step for n in batch.shape[2:])
        patches = tokens[-rows * columns :].T.reshape(-1, rows, columns)
        return tokens[0] if len(tokens) > rows * columns else None, [patches]

    digest = _digest(value for name, value in whole.named_parameters() if name not in missing)
    return Network(run, step, digest, device)


def _from_timm(
    weights: str, config: dict[str, Any], state: Mapping[str, Any], device: str
) -> tuple[Callable[[Any], tuple[Any, list[Any]]], int]:
    if not find_spec("timm"):
        raise ModelError(f"{weights} needs timm: pip install timm; its plain ResNets do not")
    import timm

    create = partial(timm.create_model, config["architecture"], **config.get("model_args", {}))
    model = create(num_classes=config.get("num_classes"))
    patched = hasattr(model, "dynamic_img_size")
    if patched:
        model = create(num_classes=config.get("num_classes"), dynamic_img_size=True)
    model.load_state_dict(state)
    model.float().eval().to(device)

    def run(batch: Any) -> tuple[Any, list[Any]]:
        last = {"indices": 1, "norm": True} if patched else {}
        return None, [
            m[0] for m in model.forward_intermediates(batch, intermediates_only=True, **last)
        ]

    return run, model.patch_embed.patch_size[0] if patched else CONVOLUTION_STEP


def _resnet(state: Mapping[str, Any], batch: Any) -> tuple[None, list[Any]]:
    """He et al. 2016, from timm's weights. timm itself would bring in torchvision."""
    from torch.nn import functional

    def convolved(values: Any, kernel: str, norm: str, stride: int) -> Any:
        weights = state[f"{kernel}.weight"]
        values = functional.conv2d(values, weights, None, stride, weights.shape[-1] // 2)
        parts = (
            state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(values, *parts)

    values, maps = functional.max_pool2d(convolved(batch, "conv1", "bn1", 2).relu(), 3, 2, 1), []
    for stage in range(1, 5):
        count = sum(
            re.fullmatch(rf"layer{stage}\.\d+\.conv1\.weight", k) is not None for k in state
        )
        for number in range(count):
            block, stride = f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
            depth, inner = 3 if f"{block}.conv3.weight" in state else 2, values
            for n in range(1, depth + 1):
                inner = inner.relu() if n > 1 else inner
                inner = convolved(
                    inner, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == depth - 1 else 1
                )
            if f"{block}.downsample.0.weight" in state:
                values = convolved(values, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            values = (inner + values).relu()
        maps.append(values[0])
    return None, maps
