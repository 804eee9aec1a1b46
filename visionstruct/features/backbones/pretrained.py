"""Any pretrained image network, as a backbone; and which backbone a name stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.features.backbones.backbone import Backbone, ViewMap
from visionstruct.features.backbones.dinov2 import open_dinov2
from visionstruct.features.backbones.networks import (
    load_network,
    loading,
    one_torch_thread,
    read_card,
)
from visionstruct.features.cache import Stored
from visionstruct.features.encoders import unit
from visionstruct.features.grids import resample
from visionstruct.features.views import View
from visionstruct.persistence.archive import fingerprint, storable

NAMES = {"dinov2-base": "facebook/dinov2-base", "resnet18": "timm/resnet18.a1_in1k"}
PATCH_PIXELS = 14  # every network sees a picture at the size that DINOv2 would
FINEST_STRIDE = 8  # pixels; earlier stages hold little that gradients do not
STAGE_FEATURES = 256  # neighbouring channels of a wider stage are averaged, to spare the cache


@storable("pretrained/1")
@dataclass(frozen=True)
class Pretrained:
    weights: str  # a name on the Hugging Face hub, or a folder
    revision: str  # the hub's commit, since a name may come to mean other weights
    digest: str
    side: int  # pixels along the longer side
    step: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    dense: bool  # whether it is the grid that is wanted, and not the vector
    finest_stride: int = FINEST_STRIDE
    stage_features: int = STAGE_FEATURES

    sendable: ClassVar[bool] = True

    def vector(self, view: View) -> np.ndarray:
        return replace(self, dense=False)._cached(view)

    def grid(self, view: View) -> np.ndarray:
        return replace(self, dense=True)._cached(view)

    def prepare(self, views: Sequence[View], run: ViewMap) -> None:
        if missing := [view for view in views if not self._stored(view).is_cached]:
            load_network(self.weights, self.revision)
            with one_torch_thread():
                run(f"running {self.weights}", self._fill, missing)

    def relocated(self, weights: str) -> Self:
        return replace(self, weights=weights)

    def _stored(self, view: View) -> Stored[View]:
        return Stored(self._run, fingerprint(replace(self, weights="", revision="")), view)

    def _cached(self, view: View) -> np.ndarray:
        return np.asarray(self._stored(view), np.float32)

    def _fill(self, view: View) -> None:
        np.asarray(self._stored(view))

    def _run(self, view: View) -> np.ndarray:
        rows, columns = (self.step * n for n in view.grid(max(round(self.side / self.step), 1)))
        pixels = (view.pixels((rows, columns)) / 255 - self.mean) / self.deviation
        token, maps = self.outputs(pixels.astype(np.float32))
        if not self.dense:
            means = [m.mean(axis=(0, 1)) for m in maps[-2:]]
            parts = [unit(part) for part in (means if token is None else [token, means[-1]])]
            return unit(np.concatenate(parts)).astype(np.float16)
        maps = [m for m in maps if rows / len(m) >= self.finest_stride] or maps[-1:]
        if len(maps) > 1:
            maps = [resample(self._narrowed(m), maps[0].shape[:2]) for m in maps]
        return np.concatenate(maps, axis=2).astype(np.float16)

    def outputs(self, pixels: np.ndarray) -> tuple[np.ndarray | None, list[np.ndarray]]:
        """The class token, if there is one, and each stage as (rows, columns, features)."""
        network = load_network(self.weights, self.revision)
        if network.digest != self.digest:
            raise ModelError(f"{self.weights} holds other weights than the model was trained with")
        import torch

        with torch.inference_mode():
            token, maps = network.run(
                torch.from_numpy(pixels).permute(2, 0, 1)[None].to(network.device)
            )
            return _array(token), [m.permute(1, 2, 0).cpu().numpy() for m in maps]

    def _narrowed(self, stage: np.ndarray) -> np.ndarray:
        """Cells of length one, so that each stage has an equal say."""
        firsts = np.linspace(0, stage.shape[2], min(stage.shape[2], self.stage_features), False)
        stage = np.add.reduceat(stage, firsts.astype(int), axis=2)
        return stage / (np.linalg.norm(stage, axis=2, keepdims=True) + np.float32(1e-6))


def open_backbone(name: str, patches: int, dense: bool) -> Backbone:
    """`name` is one of `NAMES`, a folder, a name on the hub, or one of timm's without its owner."""
    if name in NAMES or not Path(name).is_dir():
        weights = NAMES.get(name, name if "/" in name else f"timm/{name}")
    else:
        weights = str(Path(name).resolve())
    card = read_card(weights)
    if card.config.get("model_type") == "dinov2":
        return open_dinov2(weights, patches, card.revision)
    network = load_network(weights, card.revision)
    side = patches * PATCH_PIXELS
    backbone = Pretrained(
        weights, card.revision, network.digest, side, network.step, card.mean, card.deviation, dense
    )
    with loading(f"{weights} for pictures of any size"):
        backbone.outputs(np.zeros((2 * network.step, 3 * network.step, 3), np.float32))
    return backbone


def _array(tensor: Any) -> np.ndarray | None:
    return None if tensor is None else tensor.cpu().numpy()
