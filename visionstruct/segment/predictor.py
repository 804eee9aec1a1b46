"""A trained segmenter, applied to an image one tile at a time."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from PIL import Image

from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.errors import DataError
from visionstruct.features.views import View
from visionstruct.learning.preprocessing import doubted
from visionstruct.persistence.archive import storable
from visionstruct.persistence.legacy.mask_predictor import FirstMaskPredictor
from visionstruct.persistence.legacy.watershed import Watershed
from visionstruct.segment.confidence import Calibration, expected_score
from visionstruct.segment.contrast import ObjectContrast
from visionstruct.segment.corrections import LEVELS_PER_LOGIT, Mendable
from visionstruct.segment.objects import (
    carried_over,
    classes_of_objects,
    following_strokes,
    number_objects,
)
from visionstruct.segment.segmentation import Packed, Segmentation, Wanted
from visionstruct.segment.splitting import Splitter, kinds_of
from visionstruct.segment.structured.grid_model import GridModel
from visionstruct.segment.structured.patches import Describer
from visionstruct.sites.logits import Logits
from visionstruct.sites.resolution import Resolution, Tile
from visionstruct.sites.truth import shrunk
from visionstruct.ssvm.workers import Threads

OLDER_GRID = 128  # the grid on which masks of format-1 models are corrected

Maps = dict[str, np.ndarray]  # arrays of an image's size, by name


@storable("mask-predictor/4")
@dataclass(frozen=True, eq=False)
class MaskPredictor:
    resolution: Resolution
    describer: Describer
    model: GridModel
    legend: dict[int, str] | None  # class value to name, in order; None for a foreground model
    things: tuple[int, ...]  # the classes whose regions are objects
    calibration: Calibration | None
    splitter: Splitter | Watershed | None
    without_pairwise: GridModel | None = None  # a second fit, for reports to compare with
    contrast: ObjectContrast | None = None

    def maps(self, wanted: Wanted, view: View, threads: int = 1) -> Maps:
        whole: Maps = {}
        tiles, label = list(self.resolution.tiles(view)), partial(self._tile, wanted, view.size)
        # The first tile runs alone, so that the image is decoded only once.
        for tile, maps in zip(
            tiles, chain([label(tiles[0])], Threads(threads).map(label, tiles[1:])), strict=True
        ):
            for name, values in maps.items():
                if name not in whole:
                    whole[name] = np.empty(view.size[::-1], values.dtype)
                whole[name][tile.pixels] = values[tile.own_pixels]
        if size := view.image.unzoomed:
            whole = {name: _unzoomed(name, values, size) for name, values in whole.items()}
        return whole

    def _tile(self, wanted: Wanted, whole: Size, tile: Tile) -> dict[str, np.ndarray]:
        x0, y0, x1, y1 = tile.view.window or (0, 0, *whole)
        view, size = tile.view, (x1 - x0, y1 - y0)
        picture, evidence = self.describer(view, self.resolution.shape(view))
        logits = evidence if isinstance(evidence, Logits) else None
        x = self.model.terms(picture, evidence)
        if not np.isfinite(x).all():
            raise DataError(f"the features of {view.name} are NaN or infinite")
        labels = self._labels(self.model, x, view)
        maps = {"labels": self._enlarged(labels, logits, size)}
        if wanted.without_pairwise and self.without_pairwise:
            maps["without_pairwise"] = self._enlarged(
                self._labels(self.without_pairwise, x, view), logits, size
            )
        if (wanted.confidence or wanted.expected_score) and logits and self.calibration:
            confidence = self.calibration(logits, labels)
            if view.image.unfamiliar:
                confidence = doubted(confidence, 1 / self.model.classes)
            maps["confidence"] = _resized(np.rint(255 * confidence), size)
        if wanted.margins and logits:
            shares = np.log(logits.class_probabilities())
            lead = np.take_along_axis(shares, labels[None], 0)[0] - np.sort(shares, axis=0)[-2]
            maps["margins"] = _resized(np.clip(LEVELS_PER_LOGIT * lead, 0, 255), size)
        if logits and self.splitter:
            maps["interiors"] = _resized(self.splitter.interiors(logits.boundaries), size)
        return maps

    def site(self, image: ImageSource) -> float:
        """Return the width of a site, in the pixels of the image's file."""
        grid, size = self.resolution.grid, image.unzoomed or image.size
        return max(size) / grid if grid else self.resolution.stride / image.zoom

    @property
    def ground(self) -> int | None:
        """The class that holds no objects, if there is one."""
        return next((n for n in range(self.model.classes) if n not in self.things), None)

    def _labels(self, model: GridModel, x: np.ndarray, view: View) -> np.ndarray:
        labels = model.label(x)
        if not (self.contrast and view.image.background) or self.ground is None:
            return labels
        return self.contrast.checked(view, labels, self.ground)

    def _enlarged(self, labels: np.ndarray, logits: Logits | None, size: Size) -> np.ndarray:
        """Enlarge the sites' labels to the image's size.

        Each site keeps its label, and the logits place the boundary between two sites.
        """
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


class Draft:
    """A model's prediction for one image, before any correction by strokes."""

    def __init__(self, predictor: AnyPredictor, wanted: Wanted, threads: int, view: View) -> None:
        self.wanted, self.view = wanted, view
        self.current = current = predictor if isinstance(predictor, MaskPredictor) else None
        if isinstance(predictor, MaskPredictor):
            self.maps = predictor.maps(wanted, view, threads)
        else:
            self.maps = {"labels": predictor.figure(view)}
        self.things = current.things if current else (1,)
        self.missing = view.image.missing()
        if self.missing is not None:
            ground = (current.ground if current else None) or 0
            for name in self.maps.keys() & {"labels", "without_pairwise"}:
                own = self.maps[name]
                self.maps[name] = np.where(self.missing, own.dtype.type(ground), own)
        self._split: np.ndarray | None = None
        if current and isinstance(current.splitter, Splitter):
            for name in (name for name in ("without_pairwise", "labels") if name in self.maps):
                self.maps[name], self._split = self._without_specks(current, self.maps[name])

    def _without_specks(
        self, predictor: MaskPredictor, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split the objects and drop specks. Return the new labels, and each pixel's object."""
        splitter, ground = predictor.splitter, predictor.ground
        assert isinstance(splitter, Splitter)
        splitter = replace(splitter, speck=0) if ground is None else splitter
        sites = np.maximum(np.rint(np.divide(labels.shape, predictor.site(self.view.image))), 1)
        rows, columns = sites.astype(int).tolist()
        kinds = kinds_of(self._known(labels), self.things)
        numbers = splitter.objects(kinds, self.maps["interiors"], (rows, columns))
        dropped = (kinds > 0) & (numbers == 0)
        return np.where(dropped, labels.dtype.type(ground or 0), labels), numbers

    def _known(self, labels: np.ndarray) -> np.ndarray:
        """Set the pixels with no data to -1, since a scene has no background class to put there."""
        return labels if self.missing is None else np.where(self.missing, np.int16(-1), labels)

    @property
    def objects(self) -> np.ndarray:
        """Each pixel's object, from 1, before any stroke."""
        if self._split is not None:
            return self._split
        regions = number_objects(self._known(self.maps["labels"]), self.things)[0]
        splitter = self.current and self.current.splitter
        if isinstance(splitter, Watershed):
            return splitter.split(regions, self.maps["interiors"])
        return regions

    @property
    def mendable(self) -> Mendable:
        labels, image = self.maps["labels"], self.view.image
        resolution = self.current.resolution if self.current else Resolution(OLDER_GRID)
        site = self.current.site(image) if self.current else max(labels.shape) / OLDER_GRID
        own = replace(image, size=image.unzoomed or image.size, zoom=1.0, unzoomed=None)
        margins = self.maps.get("margins", np.broadcast_to(np.uint8(0), labels.shape))
        return Mendable(View(own), labels, margins, max(site, 1), resolution.object_centric)

    def _objects(
        self, labels: np.ndarray, strokes: np.ndarray | None, right: np.ndarray
    ) -> tuple[np.ndarray, list[int]]:
        """Return each pixel's object, and each object's class."""
        numbers, labels = self.objects, self._known(labels)
        if strokes is not None:
            numbers = carried_over(numbers, right, labels, self.things)
            interiors = self.maps.get("interiors")
            numbers = following_strokes(numbers, strokes, self.things, right, interiors)
        return numbers, classes_of_objects(numbers, labels)

    def finished(self, strokes: np.ndarray | None = None) -> Segmentation:
        maps = {k: v for k, v in self.maps.items() if k not in ("interiors", "margins")}
        if strokes is not None:
            maps["labels"] = self.mendable.mended(strokes)
        right = np.array(True) if strokes is None else maps["labels"] == self.maps["labels"]
        if strokes is not None and "confidence" in maps:  # corrected pixels have no calibration
            kept = np.where(right, maps["confidence"], 128)
            maps["confidence"] = np.where(strokes >= 0, 255, kept).astype(np.uint8)
        classes, score = list[int](), None
        if self.wanted.objects:
            maps["objects"], classes = self._objects(maps["labels"], strokes, right)
        if self.current and "confidence" in maps:
            known = slice(None) if self.missing is None or self.missing.all() else ~self.missing
            labels, confidence = (np.atleast_2d(maps[k][known]) for k in ("labels", "confidence"))
            score = expected_score(labels, confidence, self.current.model.classes)
        if not self.wanted.confidence:
            maps.pop("confidence", None)
        packed = {name: Packed(values) for name, values in maps.items()}
        return Segmentation(**packed, object_classes=tuple(classes), expected_score=score)


def segment(
    predictor: AnyPredictor, wanted: Wanted, threads: int, job: tuple[View, Packed | None]
) -> Segmentation:
    """Segment one image. The job is its view and its strokes, as class numbers, or None."""
    view, strokes = job
    draft = Draft(predictor, wanted._replace(margins=bool(strokes)), threads, view)
    return draft.finished(strokes.read() if strokes else None)


def _unzoomed(name: str, values: np.ndarray, size: Size) -> np.ndarray:
    if name in ("labels", "without_pairwise"):
        return shrunk(values.astype(np.int16), size[::-1]).astype(values.dtype)
    return _resized(values, size)


def _resized(values: np.ndarray, size: Size) -> np.ndarray:
    picture = Image.fromarray(values.astype(np.uint8))
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR))
