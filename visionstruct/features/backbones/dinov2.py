"""DINOv2, through transformers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.features.backbones.backbone import ViewMap
from visionstruct.features.backbones.networks import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    loading,
    one_torch_thread,
    require_torch,
)
from visionstruct.features.cache import Stored
from visionstruct.features.encoders import unit
from visionstruct.features.views import View
from visionstruct.persistence.archive import fingerprint, storable

# A name on the hub may come to mean other weights, and no stored model could use those.
_REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


@storable("dinov2/2")
@dataclass(frozen=True)
class Dinov2:
    weights: str  # a name on the Hugging Face hub, or a folder
    digest: str  # of the weights' values, so that other weights are never used by mistake
    patches: int  # along the longer side
    patch: int  # pixels along a patch's side
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    revision: str  # the hub's commit; empty for a folder, or for the one of `_REVISIONS`

    sendable: ClassVar[bool] = True

    def vector(self, view: View) -> np.ndarray:
        tokens = self.tokens(view)
        return np.concatenate([unit(tokens[0]), unit(tokens[1:].mean(axis=0))]) / np.float32(2**0.5)

    def grid(self, view: View) -> np.ndarray:
        return self.tokens(view)[1:].reshape(*view.grid(self.patches), -1)

    def tokens(self, view: View) -> np.ndarray:
        """The class token, then the patches. They are cached, as several fitted parts read them."""
        return np.asarray(self._stored(view), np.float32)

    def prepare(self, views: Sequence[View], run: ViewMap) -> None:
        # One process holds the network; the others then find the tokens in the cache.
        if missing := [view for view in views if not self._stored(view).is_cached]:
            _network(self.weights, self.revision)
            with one_torch_thread():
                run("running DINOv2", self._cache_tokens, missing)

    def relocated(self, weights: str) -> Self:
        return replace(self, weights=weights)

    def _stored(self, view: View) -> Stored[View]:
        # Not `cache_key`: tokens are too dear to lose at each upgrade.
        return Stored(self._run, fingerprint(replace(self, weights="", revision="")), view)

    def _cache_tokens(self, view: View) -> None:
        self.tokens(view)

    def _run(self, view: View) -> np.ndarray:
        network, digests = _network(self.weights, self.revision)
        if self.digest not in digests:
            raise ModelError(f"{self.weights} holds other weights than the model was trained with")
        import torch

        rows, columns = view.grid(self.patches)
        pixels = view.pixels((rows * self.patch, columns * self.patch)) / np.float32(255)
        pixels = (pixels - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(network.device)
        with torch.inference_mode():
            return network(pixel_values=batch).last_hidden_state[0].half().cpu().numpy()


def open_dinov2(weights: str, patches: int, revision: str = "") -> Dinov2:
    if Path(weights).is_dir():
        weights = str(Path(weights).resolve())
    network, digests = _network(weights, revision)
    if getattr(network.config, "num_register_tokens", 0):
        raise ModelError(
            f"{weights} has register tokens, which dinov2 does not expect; give it to --features "
            "in place of --weights"
        )
    patch = network.config.patch_size
    if not isinstance(patch, int):
        raise ModelError(f"{weights} has patches of {patch} pixels; only one number is supported")
    return Dinov2(weights, digests[0], patches, patch, IMAGENET_MEAN, IMAGENET_DEVIATION, revision)


@lru_cache(maxsize=1)
def _network(weights: str, revision: str) -> tuple[Any, tuple[str, str]]:
    """With its digests, of which new models store the first."""
    require_torch("dinov2")
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    with loading(f"the DINOv2 weights {weights}"):
        network, report = transformers.Dinov2Model.from_pretrained(
            weights,
            revision=revision or _REVISIONS.get(weights, "main"),
            use_safetensors=True,
            output_loading_info=True,
        )
    if report["missing_keys"]:
        raise ModelError(f"{weights} does not hold a DINOv2 model")
    values = {name: p.detach().numpy() for name, p in network.float().named_parameters()}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return network.eval().to(device), _digests(values)


def _digests(parameters: Mapping[str, np.ndarray]) -> tuple[str, str]:
    """Some versions of transformers hold SwiGLU's input layer whole, and others in two halves. A
    model may have been stored under either, so there is a digest of each."""
    whole, halves = list[bytes](), list[bytes]()
    for name, values in parameters.items():
        if ".gate_proj." in name:
            values = np.concatenate([values, parameters[name.replace(".gate_", ".up_")]])
        if ".up_proj." not in name:
            whole.append(_hash(values))
            halved = ".gate_proj." in name or ".weights_in." in name
            halves += map(_hash, np.split(values, 2)) if halved else whole[-1:]
    # Sorted by value: transformers may rename or reorder the parameters.
    first, second = (hashlib.sha256(b"".join(sorted(parts))) for parts in (whole, halves))
    return first.hexdigest()[:32], second.hexdigest()[:32]


def _hash(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()
