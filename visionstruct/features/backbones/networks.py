"""Loading a pretrained image network from the Hugging Face hub or a folder."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.features.backbones.resnet import PLAIN_RESNET, run_resnet

CONVOLUTION_STEP = 32  # the stride of a usual network's last stage

# A name on the hub may come to mean other weights, and no stored model could use those.
_REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
_LEADING_TOKENS = 2  # at most, besides registers: for the class, and for distillation

# From a batch of one picture to its class token or None, and maps (features, rows, columns).
Run = Callable[[Any], tuple[Any, list[Any]]]


class Network(NamedTuple):
    run: Run
    step: int  # pixels, of which a picture's sides are multiples
    digests: tuple[str, str]  # of the weights' values; new models store the first
    device: str
    config: dict[str, Any]
    revision: str  # the hub's commit; empty for a folder
    name: str

    def outputs(self, pixels: np.ndarray) -> tuple[np.ndarray | None, list[np.ndarray]]:
        """The class token, if there is one, and each stage as (rows, columns, features)."""
        import torch

        size = f"{pixels.shape[1]}×{pixels.shape[0]}"
        with explained(f"{self.name} fails on a picture of {size}"), torch.inference_mode():
            token, maps = self.run(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(self.device))
            stages = [stage.permute(1, 2, 0).cpu().numpy() for stage in maps]
            return None if token is None else token.cpu().numpy(), stages

    def checked(self, digest: str) -> "Network":
        if digest not in self.digests:
            raise ModelError(f"{self.name} holds other weights than the model was trained with")
        return self


def require_torch(name: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ModelError(
            f'{name} needs torch and transformers: pip install ".[deep]" in the source folder'
        )


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # the hub, safetensors and torch each have their own kinds
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ModelError(f"{failure}: {cause}") from None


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


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """The module, which would otherwise list the unused classifier, and its choice of backend."""
    import transformers

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_network(weights: str, revision: str = "") -> Network:
    """`weights` is a folder, or a name on the hub."""
    require_torch(weights)
    if Path(weights).is_dir():
        return _loaded(weights, "")
    return _loaded(weights, revision or _REVISIONS.get(weights) or _latest_revision(weights))


@cache
def _latest_revision(weights: str) -> str:
    return _file(weights, "", "config.json").parent.name


@lru_cache(maxsize=1)
def _loaded(weights: str, revision: str) -> Network:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    with explained(f"cannot load the network {weights}"):
        config = json.loads(_file(weights, revision, "config.json").read_bytes())
        if "pretrained_cfg" not in config:
            run, step, state = _from_transformers(weights, revision, device)
        else:
            from safetensors.torch import load_file

            state = load_file(_file(weights, revision, "model.safetensors"), device)
            run, step = _from_timm(weights, config, state, device)
    values = {name: value.detach().float().cpu().numpy() for name, value in state.items()}
    return Network(run, step, _digests(values), device, config, revision, weights)


def _file(weights: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    if Path(weights).is_dir():
        if not Path(weights, name).is_file():
            raise ModelError(f"cannot load the network {weights}: the folder has no {name}")
        return Path(weights, name)
    if Path(weights).exists():
        raise ModelError(f"{weights} is a file; give the folder of config.json and the weights")
    with explained(
        f"there is no folder {weights}, and the Hugging Face hub gives no {name} for it"
    ):
        try:
            return Path(hf_hub_download(weights, name, revision=revision or None))
        except HFValidationError:  # no name on the hub has this form
            raise ModelError(f"there is no folder {weights}") from None


def _digests(parameters: Mapping[str, np.ndarray]) -> tuple[str, str]:
    """Some versions of transformers hold SwiGLU's input layer whole, and others in two halves. A
    model may have been stored under either, so there is a digest of each."""
    whole, halves = list[bytes](), list[bytes]()
    for name, values in parameters.items():
        if ".up_proj." in name and name.replace(".up_", ".gate_") in parameters:
            continue
        paired = ".gate_proj." in name and name.replace(".gate_", ".up_") in parameters
        if paired:
            values = np.concatenate([values, parameters[name.replace(".gate_", ".up_")]])
        whole.append(_hash(values))
        halves += (
            map(_hash, np.split(values, 2)) if paired or ".weights_in." in name else whole[-1:]
        )
    # Sorted by value, since a library may rename or reorder the parameters.
    first, second = (hashlib.sha256(b"".join(sorted(parts))) for parts in (whole, halves))
    return first.hexdigest()[:32], second.hexdigest()[:32]


def _hash(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


def _from_transformers(weights: str, revision: str, device: str) -> tuple[Run, int, dict[str, Any]]:
    with quiet_transformers() as transformers:
        whole, report = transformers.AutoModel.from_pretrained(
            weights,
            revision=revision or "main",
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    model = getattr(whole, "vision_model", whole).float().eval().to(device)
    accepted, config = inspect.signature(model.forward).parameters, model.config
    missing = set(report["missing_keys"])
    if "pixel_values" not in accepted or any("pooler" not in name for name in missing):
        raise ModelError(f"{weights} does not hold a whole image network")
    sizing = {name: True for name in ["interpolate_pos_encoding"] if name in accepted}
    flat = hasattr(config, "patch_size") and hasattr(config, "hidden_size")
    staged = hasattr(config, "depths") or not flat
    step = CONVOLUTION_STEP if staged else config.patch_size
    if not isinstance(step, int):
        raise ModelError(f"{weights} has patches of {step} pixels; only one number is supported")

    def run(batch: Any) -> tuple[Any, list[Any]]:
        found = model(pixel_values=batch, output_hidden_states=staged, **sizing)
        if staged:
            return None, [m[0] for m in found.get("reshaped_hidden_states") or found.hidden_states]
        tokens, (rows, columns) = found.last_hidden_state[0], (n // step for n in batch.shape[2:])
        leading = len(tokens) - rows * columns
        if not 0 <= leading <= _LEADING_TOKENS + getattr(config, "num_register_tokens", 0):
            raise ValueError(f"it gives {len(tokens)} tokens for {rows * columns} patches")
        return tokens[0] if leading else None, [tokens[leading:].T.reshape(-1, rows, columns)]

    return run, step, {name: p for name, p in whole.named_parameters() if name not in missing}


def _from_timm(
    weights: str, config: dict[str, Any], state: Mapping[str, Any], device: str
) -> tuple[Run, int]:
    if PLAIN_RESNET.fullmatch(config["architecture"]):
        values = {name: value.float() for name, value in state.items()}
        return partial(run_resnet, values), CONVOLUTION_STEP
    if not find_spec("timm"):
        raise ModelError(
            f'{weights} needs timm, as all but its plain ResNets do: pip install ".[timm]"'
        )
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
