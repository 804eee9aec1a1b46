"""Any pretrained image network as a backbone, and opening one by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.features.backbones.backbone import Backbone, ViewMap
from visionstruct.features.backbones.networks import Network, load_network
from visionstruct.features.backbones.normalisation import read_normalisation
from visionstruct.features.backbones.runner import Outputs
from visionstruct.features.cache import Stored
from visionstruct.features.encoders import unit
from visionstruct.features.grids import resample
from visionstruct.features.views import View
from visionstruct.persistence.archive import fingerprint, storable

NAMES = {"dinov2-base": "facebook/dinov2-base", "resnet18": "timm/resnet18.a1_in1k"}
PATCH_PIXELS = 14  # every network sees a picture at the size that DINOv2 would
FINEST_STRIDE = 8  # in pixels; finer stages add little to the gradient features
STAGE_FEATURES = 256  # a wider stage is averaged down to this many channels, to save cache


@storable("pretrained/2")
@dataclass(frozen=True)
class Pretrained:
    weights: str  # a name on the Hugging Face hub, or a folder
    revision: str  # the hub's commit, since a name may come to mean other weights
    digest: str
    side: int  # pixels along the longer side
    step: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    bgr: bool  # whether the network takes blue first
    dense: bool  # whether the grid is wanted too, and not only the vector
    finest_stride: int = FINEST_STRIDE
    stage_features: int = STAGE_FEATURES

    sendable: ClassVar[bool] = True

    def vector(self, view: View) -> np.ndarray:
        return np.asarray(self._stored(view, False), np.float32)

    def grid(self, view: View) -> np.ndarray:
        return np.asarray(self._stored(view, True), np.float32)

    def prepare(self, views: Sequence[View], run: ViewMap) -> None:
        # One process holds the network; the others then find its outputs in the cache.
        if missing := [view for view in views if not self._stored(view, self.dense).is_cached]:
            with load_network(self.weights, self.revision).runner.single_threaded():
                run(f"running {Path(self.weights).name}", self._fill, missing)

    def relocated(self, weights: str) -> Self:
        return replace(self, weights=weights)

    def _stored(
        self, view: View, dense: bool, outputs: Callable[[View], Outputs] | None = None
    ) -> Stored[View]:
        # Not `cache_key`, which changes with the code: these outputs are too costly to lose on
        # upgrade.
        key = fingerprint(replace(self, weights="", revision="", dense=dense))
        make = self._grid if dense else self._vector
        return Stored(partial(make, outputs or self._outputs), key, view)

    def _fill(self, view: View) -> None:
        once = cache(lambda: self._outputs(view))
        for dense in {False, self.dense}:
            np.asarray(self._stored(view, dense, lambda _: once()))

    def _shape(self, view: View) -> tuple[int, int]:
        rows, columns = view.grid(max(round(self.side / self.step), 1))
        return self.step * rows, self.step * columns

    def _outputs(self, view: View) -> Outputs:
        pixels = view.pixels(self._shape(view))[..., :: -1 if self.bgr else 1]
        pixels = (pixels / 255 - self.mean) / self.deviation
        network = load_network(self.weights, self.revision).checked(self.digest)
        return network.outputs(pixels.astype(np.float32))

    def _vector(self, outputs: Callable[[View], Outputs], view: View) -> np.ndarray:
        token, maps = outputs(view)
        means = [m.mean(axis=(0, 1)) for m in maps[-2:]]
        parts = [unit(part) for part in (means if token is None else [token, means[-1]])]
        return unit(np.concatenate(parts)).astype(np.float32)

    def _grid(self, outputs: Callable[[View], Outputs], view: View) -> np.ndarray:
        maps, rows = outputs(view)[1], self._shape(view)[0]
        maps = [m for m in maps if rows / len(m) >= self.finest_stride] or maps[-1:]
        if len(maps) > 1:
            maps = [resample(self._narrowed(m), maps[0].shape[:2]) for m in maps]
        return np.concatenate(maps, axis=2).astype(np.float16)

    def _narrowed(self, stage: np.ndarray) -> np.ndarray:
        """Reduce a stage's channels, and normalise its cells, so that the stages count equally."""
        firsts = np.linspace(0, stage.shape[2], min(stage.shape[2], self.stage_features), False)
        stage = np.add.reduceat(stage, firsts.astype(int), axis=2)
        return stage / (np.linalg.norm(stage, axis=2, keepdims=True) + np.float32(1e-6))


def open_backbone(name: str, patches: int, dense: bool) -> Backbone:
    """Load a pretrained network as a backbone.

    `name` is one of `NAMES`, a folder, a name on the hub, or one of timm's without its owner.
    """
    bare = "/" not in name and not Path(name).exists()
    return _backbone(_network(NAMES.get(name, f"timm/{name}" if bare else name)), patches, dense)


def open_dinov2(weights: str, patches: int, dense: bool = True) -> Backbone:
    network = _network(weights)
    if not str(network.config.get("model_type")).startswith("dinov2"):
        raise ModelError(
            f"{weights} is not a DINOv2 network; give it to --features in place of --weights"
        )
    return _backbone(network, patches, dense)


def _network(weights: str) -> Network:
    folder = Path(weights).expanduser()
    return load_network(str(folder.resolve()) if folder.is_dir() else weights)


def _backbone(network: Network, patches: int, dense: bool) -> Backbone:
    _check_fit(network)
    weights, revision, digest = network.name, network.revision, network.digests[0]
    mean, deviation, bgr = read_normalisation(network)
    step, is_dinov2 = network.runner.step, network.config.get("model_type") == "dinov2"
    side = patches * (step if is_dinov2 else PATCH_PIXELS)
    return Pretrained(weights, revision, digest, side, step, mean, deviation, bgr, dense)


def _check_fit(network: Network) -> None:
    """Check that a network takes a picture of any size, and gives the same maps of it each time."""
    shape = 2 * network.runner.step, 4 * network.runner.step, 3
    pixels = np.random.default_rng(0).random(shape, np.float32)
    first, second = (network.outputs(pixels)[1] for _ in range(2))
    if not all(abs(2 * stage.shape[0] - stage.shape[1]) <= 1 for stage in first):
        raise ModelError(f"{network.name} gives no grid of features that covers the picture")
    if not all(
        np.allclose(a, b, atol=1e-2 * np.abs(a).max()) for a, b in zip(first, second, strict=True)
    ):
        raise ModelError(f"{network.name} hides or shuffles patches at random, or gives NaN")
