"""Sources of descriptors that need no fitting here: DINOv2, and a user's own extractor."""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.errors import DataError, ModelError
from visionstruct.features.cache import Stored
from visionstruct.features.encoders import unit
from visionstruct.features.views import View
from visionstruct.persistence.archive import fingerprint, name_of, storable

DEFAULT_WEIGHTS = "facebook/dinov2-small"
PATCH = 14
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


@storable("dinov2/1")
@dataclass(frozen=True)
class Dinov2:
    weights: str  # a name on the Hugging Face hub, or a folder
    digest: str  # of the weights' values, so that other weights are never used by mistake
    patches: int  # along the longer side

    def vector(self, view: View) -> np.ndarray:
        tokens = self.tokens(view)
        return np.concatenate([unit(tokens[0]), unit(tokens[1:].mean(axis=0))]) / np.float32(2**0.5)

    def grid(self, view: View) -> np.ndarray:
        return self.tokens(view)[1:].reshape(*view.grid(self.patches), -1)

    def tokens(self, view: View) -> np.ndarray:
        """The class token, then the patches. They are cached, as several fitted parts read them."""
        key = fingerprint(("dinov2/1", self.digest, self.patches))
        return np.asarray(Stored(self._run, key, view), np.float32)

    def _run(self, view: View) -> np.ndarray:
        network, digest = _network(self.weights)
        if digest != self.digest:
            raise ModelError(f"{self.weights} holds other weights than the model was trained with")
        import torch

        rows, columns = view.grid(self.patches)
        pixels = (
            view.pixels((rows * PATCH, columns * PATCH)) / np.float32(255) - _MEAN
        ) / _DEVIATION
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(network.device)
        with torch.inference_mode():
            return network(pixel_values=batch).last_hidden_state[0].half().cpu().numpy()


@storable("own-extractor/1")
@dataclass(frozen=True)
class OwnExtractor:
    """Wraps `function(pixels)`, which takes an RGB uint8 array (height, width, 3)."""

    function: Callable[[np.ndarray], Any]
    # We cannot tell when the function changes, so no two fits share cached features.
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)

    def vector(self, view: View) -> np.ndarray:
        return self._call(view, 1, "a vector")

    def grid(self, view: View) -> np.ndarray:
        return self._call(view, 3, "an array (rows, columns, features)")

    def _call(self, view: View, axes: int, wanted: str) -> np.ndarray:
        width, height = view.image.size
        values = np.asarray(self.function(view.pixels((height, width))), np.float32)
        source = f"{name_of(self.function)} on {view.image.name}"
        if values.ndim != axes or not values.size:
            raise DataError(f"{source} must return {wanted}; got shape {values.shape}")
        if not np.isfinite(values).all():
            raise DataError(f"{source} returned NaN or infinite features")
        return values


Backbone = Dinov2 | OwnExtractor


def open_dinov2(weights: str, patches: int) -> Dinov2:
    if Path(weights).is_dir():
        weights = str(Path(weights).resolve())
    return Dinov2(weights, _network(weights)[1], patches)


def uses_gpu(backbone: Backbone | None) -> bool:
    return isinstance(backbone, Dinov2) and _network(backbone.weights)[0].device.type != "cpu"


@lru_cache(maxsize=1)
def _network(weights: str) -> tuple[Any, str]:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ModelError(
            'dinov2 needs torch and transformers: pip install ".[deep]" in the source folder'
        )
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        network, report = transformers.Dinov2Model.from_pretrained(
            weights, use_safetensors=True, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"cannot load the DINOv2 weights {weights}: {cause}") from None
    if report["missing_keys"]:
        raise ModelError(f"{weights} does not hold a DINOv2 model")
    # Sorted by value: transformers may rename or reorder the parameters.
    parts = sorted(
        hashlib.sha256(p.detach().numpy().tobytes()).digest() for p in network.float().parameters()
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return network.eval().to(device), hashlib.sha256(b"".join(parts)).hexdigest()[:32]
