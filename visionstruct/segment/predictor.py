"""A trained segmenter, applied to an image one tile at a time."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from PIL import Image

from visionstruct.datasets.images.source import Size
from visionstruct.errors import DataError
from visionstruct.features.views import View
from visionstruct.learning.preprocessing import doubted
from visionstruct.persistence.archive import storable
from visionstruct.persistence.legacy.mask_predictor import FirstMaskPredictor
from visionstruct.segment.classifier.logits import Logits
from visionstruct.segment.confidence import Calibration, expected_score
from visionstruct.segment.grid.resolution import Resolution, Tile
from visionstruct.segment.grid.sites import shrunk
from visionstruct.segment.objects import Watershed, number_objects
from visionstruct.segment.segmentation import Packed, Segmentation, Wanted
from visionstruct.segment.structured.grid_model import GridModel
from visionstruct.segment.structured.patches import Describer
from visionstruct.ssvm.workers import Threads


@storable("mask-predictor/3", watershed="splitter")
@dataclass(frozen=True, eq=False)
class MaskPredictor:
    resolution: Resolution
    describer: Describer
    model: GridModel
    legend: dict[int, str] | None  # each class's value and name, in order; None for a figure
    things: tuple[int, ...]  # the classes whose regions are objects
    calibration: Calibration | None
    watershed: Watershed | None
    without_pairwise: GridModel | None = None  # fitted anew, for reports to compare with

    def segment(self, wanted: Wanted, view: View, threads: int = 1) -> Segmentation:
        whole: dict[str, np.ndarray] = {}
        tiles, label = list(self.resolution.tiles(view)), partial(self._tile, wanted, view.size)
        # The first tile decodes the image for the rest.
        for tile, maps in zip(
            tiles, chain([label(tiles[0])], Threads(threads).map(label, tiles[1:])), strict=True
        ):
            for name, values in maps.items():
                if name not in whole:
                    whole[name] = np.empty(view.size[::-1], values.dtype)
                whole[name][tile.pixels] = values[tile.own_pixels]
        if size := view.image.unzoomed:
            whole = {name: _unzoomed(name, values, size) for name, values in whole.items()}
        return _finished(whole, wanted, self.things, self.watershed, self.model.classes)

    def _tile(self, wanted: Wanted, whole: Size, tile: Tile) -> dict[str, np.ndarray]:
        x0, y0, x1, y1 = tile.view.window or (0, 0, *whole)
        view, size = tile.view, (x1 - x0, y1 - y0)
        picture, evidence = self.describer(view, self.resolution.shape(view))
        logits = evidence if isinstance(evidence, Logits) else None
        x = self.model.terms(picture, evidence)
        if not np.isfinite(x).all():
            raise DataError(f"the features of {view.name} are NaN or infinite")
        labels = self.model.label(x)
        maps = {"labels": self._enlarged(labels, logits, size)}
        if wanted.without_pairwise and self.without_pairwise:
            maps["without_pairwise"] = self._enlarged(self.without_pairwise.label(x), logits, size)
        if (wanted.confidence or wanted.expected_score) and logits and self.calibration:
            confidence = self.calibration(logits, labels)
            if view.image.unfamiliar:
                confidence = doubted(confidence, 1 / self.model.classes)
            maps["confidence"] = _resized(np.rint(255 * confidence), size)
        if wanted.objects and logits and self.watershed:
            maps["interiors"] = _resized(self.watershed.interiors(logits.boundaries), size)
        return maps

    def _enlarged(self, labels: np.ndarray, logits: Logits | None, size: Size) -> np.ndarray:
        """Each site keeps its label, and the logits place the boundary between two sites."""
        kind = np.min_scalar_type(self.model.classes - 1)
        if labels.shape == size[::-1]:
            return labels.astype(kind)
        shares = logits.class_probabilities() if logits else None
        best, most = np.zeros(size[::-1], kind), np.zeros(size[::-1], np.uint8)
        for label in np.flatnonzero(np.bincount(labels.ravel())):
            own = labels == label
            support = _resized(128 * own + 127 * (own if shares is None else shares[label]), size)
            best[support > most] = label
            np.maximum(most, support, out=most)
        return best


AnyPredictor = MaskPredictor | FirstMaskPredictor


def segment(predictor: AnyPredictor, wanted: Wanted, threads: int, view: View) -> Segmentation:
    if isinstance(predictor, MaskPredictor):
        return predictor.segment(wanted, view, threads)
    return _finished({"labels": predictor.figure(view)}, wanted, (1,), None, 2)


def _finished(
    whole: dict[str, np.ndarray],
    wanted: Wanted,
    things: tuple[int, ...],
    watershed: Watershed | None,
    count: int,
) -> Segmentation:
    classes, interiors = list[int](), whole.pop("interiors", None)
    if wanted.objects:
        whole["objects"], classes = number_objects(whole["labels"], things, watershed, interiors)
    score = None
    if "confidence" in whole:
        score = expected_score(whole["labels"], whole["confidence"], count)
    if not wanted.confidence:
        whole.pop("confidence", None)
    packed = {name: Packed(values) for name, values in whole.items()}
    return Segmentation(**packed, object_classes=tuple(classes), expected_score=score)


def _unzoomed(name: str, values: np.ndarray, size: Size) -> np.ndarray:
    if name in ("labels", "without_pairwise"):
        return shrunk(values.astype(np.int16), size[::-1]).astype(values.dtype)
    return _resized(values, size)


def _resized(values: np.ndarray, size: Size) -> np.ndarray:
    picture = Image.fromarray(values.astype(np.uint8))
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR))
