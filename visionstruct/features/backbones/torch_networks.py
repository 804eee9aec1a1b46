"""Running any other image network in torch, as transformers or timm defines it."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.features.backbones.hub import network_file
from visionstruct.features.backbones.runner import Outputs, Runner

CONVOLUTION_STEP = 32  # the stride of a usual network's last stage

_LEADING_TOKENS = 2  # the most tokens before the patches, besides registers: class and distillation
# transformers has timm's plain ResNets under other names, and timm would bring in torchvision.
_RESNET_DEPTHS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnet152": (3, 8, 36, 3),
}
_RESNET_NAMES: dict[str, Any] = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"^layer(\d)": lambda found: f"encoder.stages.{int(found[1]) - 1}.layers",
    r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
    r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}

# From a batch of one picture to its class token or None, and maps (features, rows, columns).
Forward = Callable[[Any], tuple[Any, list[Any]]]


def torch_runner(weights: str, revision: str, config: Mapping[str, Any]) -> Runner:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ModelError(
            f'{weights} needs torch and transformers: pip install ".[deep]" in the source folder'
        )
    import torch
    from safetensors.torch import load_file

    if "pretrained_cfg" in config:
        state = load_file(network_file(weights, revision, "model.safetensors"))
        model, forward, step = _from_timm(weights, config, state)
    else:
        model, state = _pretrained(weights, revision)
        forward, step = _of_transformers(weights, model)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.float().eval().to(device)

    def run(pixels: np.ndarray) -> Outputs:
        with torch.inference_mode():
            token, maps = forward(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(device))
            stages = [stage.permute(1, 2, 0).cpu().numpy() for stage in maps]
            return None if token is None else token.cpu().numpy(), stages

    values = {name: value.detach().float().cpu().numpy() for name, value in state.items()}
    return Runner(run, step, values, _one_thread)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread. Images run in parallel instead, so cores cannot change a result."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Yield transformers, with its notes about unused weights and backends turned off."""
    import transformers

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


def _pretrained(weights: str, revision: str) -> tuple[Any, dict[str, Any]]:
    with quiet_transformers() as transformers:
        whole, report = transformers.AutoModel.from_pretrained(
            weights,
            revision=revision or "main",
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    model, missing = getattr(whole, "vision_model", whole), set(report["missing_keys"])
    takes_pixels = "pixel_values" in inspect.signature(model.forward).parameters
    if not takes_pixels or any("pooler" not in name for name in missing):
        raise ModelError(f"{weights} does not hold a whole image network")
    return model, {name: p for name, p in whole.named_parameters() if name not in missing}


def _of_transformers(weights: str, model: Any) -> tuple[Forward, int]:
    accepted, config = inspect.signature(model.forward).parameters, model.config
    sizing = {name: True for name in ["interpolate_pos_encoding"] if name in accepted}
    flat = hasattr(config, "patch_size") and hasattr(config, "hidden_size")
    staged = hasattr(config, "depths") or not flat
    step = CONVOLUTION_STEP if staged else config.patch_size
    if not isinstance(step, int):
        raise ModelError(f"{weights} has patches of {step} pixels; only one number is supported")

    def forward(batch: Any) -> tuple[Any, list[Any]]:
        found = model(pixel_values=batch, output_hidden_states=staged, **sizing)
        if staged:
            return None, [m[0] for m in found.get("reshaped_hidden_states") or found.hidden_states]
        tokens, (rows, columns) = found.last_hidden_state[0], (n // step for n in batch.shape[2:])
        leading = len(tokens) - rows * columns
        if not 0 <= leading <= _LEADING_TOKENS + getattr(config, "num_register_tokens", 0):
            raise ValueError(f"it gives {len(tokens)} tokens for {rows * columns} patches")
        return tokens[0] if leading else None, [tokens[leading:].T.reshape(-1, rows, columns)]

    return forward, step


def _from_timm(
    weights: str, config: Mapping[str, Any], state: Mapping[str, Any]
) -> tuple[Any, Forward, int]:
    if depths := _RESNET_DEPTHS.get(config["architecture"]):
        model = _resnet(depths, state)
        return model, *_of_transformers(weights, model)
    if not find_spec("timm"):
        raise ModelError(
            f'{weights} needs timm, as all but its plain ResNets do: pip install ".[timm]"'
        )
    import timm

    settings = {"num_classes": config.get("num_classes"), **config.get("model_args", {})}
    model = timm.create_model(config["architecture"], **settings)
    patched = hasattr(model, "dynamic_img_size")
    if patched:
        model = timm.create_model(config["architecture"], **settings | {"dynamic_img_size": True})
    model.load_state_dict(state)
    last = {"indices": 1, "norm": True} if patched else {}

    def forward(batch: Any) -> tuple[Any, list[Any]]:
        maps = model.forward_intermediates(batch, intermediates_only=True, **last)
        return None, [m[0] for m in maps]

    return model, forward, model.patch_embed.patch_size[0] if patched else CONVOLUTION_STEP


def _resnet(depths: tuple[int, ...], state: Mapping[str, Any]) -> Any:
    kind, width = ("bottleneck", 256) if "layer1.0.conv3.weight" in state else ("basic", 64)
    with quiet_transformers() as transformers:
        widths = [width * 2**stage for stage in range(4)]
        config = transformers.ResNetConfig(
            layer_type=kind, depths=list(depths), hidden_sizes=widths
        )
        model = transformers.ResNetModel(config)
    state = {name: value for name, value in state.items() if not name.startswith("fc.")}
    for old, new in _RESNET_NAMES.items():
        state = {re.sub(old, new, name): value for name, value in state.items()}
    model.load_state_dict(state)
    return model
