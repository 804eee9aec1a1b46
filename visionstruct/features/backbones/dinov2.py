"""DINOv2, whose tokens are cached once for both the vector and the grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from visionstruct.features.backbones.backbone import ViewMap
from visionstruct.features.backbones.networks import load_network, one_torch_thread
from visionstruct.features.cache import Stored
from visionstruct.features.encoders import unit
from visionstruct.features.views import View
from visionstruct.persistence.archive import fingerprint, storable


@storable("dinov2/2")
@dataclass(frozen=True)
class Dinov2:
    weights: str  # a name on the Hugging Face hub, or a folder
    digest: str  # of the weights' values, so that other weights are never used by mistake
    patches: int  # along the longer side
    patch: int  # pixels along a patch's side
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    revision: str  # the hub's commit; empty for a folder, or for the default network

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
            load_network(self.weights, self.revision)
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
        network = load_network(self.weights, self.revision).checked(self.digest)
        rows, columns = view.grid(self.patches)
        pixels = view.pixels((rows * self.patch, columns * self.patch)) / np.float32(255)
        pixels = (pixels - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)
        token, (patches,) = network.outputs(pixels)
        assert token is not None
        return np.vstack([token, *patches]).astype(np.float16)
