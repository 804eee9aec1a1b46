"""The patches of the training images on which the structured model is trained and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product

import numpy as np

from visionstruct.features.cache import Stored, cache_key
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.learning.workspace import Workspace
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.grid.windows import thinning
from visionstruct.segment.histograms import HistogramDescriber
from visionstruct.segment.structured.terms import Terms
from visionstruct.sites.cascade import Cascade
from visionstruct.sites.filters import FilterBank
from visionstruct.sites.logits import Logits
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.truth import Sites

JUDGED_SIDE, JUDGED_SITES = 256, 1_500_000  # the side and the total sites of scoring patches

Describer = Cascade | HistogramDescriber


@dataclass(frozen=True, eq=False)
class Patch:
    sites: Sites
    scores: np.ndarray | None  # out-of-fold logits


@dataclass(frozen=True)
class Patches:
    """The training windows. `some` samples patches from them, to a budget."""

    windows: Sequence[Example[Patch]]
    resolution: Resolution
    describer: Describer
    classes: int
    seed: int
    varied: Sequence[Example[Patch]] = ()  # altered copies, for learning to split objects

    @property
    def is_scene(self) -> bool:
        """Whether the pictures are seen whole, and have several classes."""
        return self.resolution.object_centric and self.classes > 2

    def some(self, images: set[int], side: int, budget: float) -> list[Example[Patch]]:
        """Sample about `budget` sites of these images, weighted by how many each stands for."""
        own = [window for window in self.windows if window.number in images]
        if self.is_scene or not self.resolution.grid:
            own = [window for window in own if not window.view.mirrored]  # a copy adds little
            own = [patch for window in own for patch in self._cut(window, side)]
        counts = np.array([patch.truth.sites.counts(self.classes) for patch in own])
        weights = thinning(counts, budget, self.seed) * counts.sum(axis=1) if own else []
        return [replace(p, weight=p.weight * w) for p, w in zip(own, weights, strict=True) if w]

    def score(self, patches: Sequence[Example[Patch]], found: Sequence[np.ndarray]) -> float:
        """Return the figure's IoU in these labellings, or the mean IoU of several classes."""
        counts = np.zeros((self.classes, self.classes + 1))
        for patch, labels in zip(patches, found, strict=True):
            own = class_confusion(patch.truth.sites.labels, labels, self.classes)
            counts += patch.weight * own / own.sum()
        return (
            float(class_iou(counts, 1)) if len(counts) == 2 else class_metrics(counts)["mean_iou"]
        )

    def logits(self, patch: Example[Patch]) -> Logits:
        assert patch.truth.scores is not None
        return Logits(patch.truth.scores, self.classes)

    def described(self, patch: Example[Patch]) -> tuple[np.ndarray, Logits | np.ndarray]:
        return _described(self._light_describer, self.classes, patch.truth, patch.view)

    def inputs(
        self,
        workspace: Workspace,
        terms: Terms,
        patches: Sequence[Example[Patch]],
        figure_weight: float = 1.0,
    ) -> list[Stored[View]]:
        """Compute each patch's features. With a `figure_weight` they use its mask, so only train on
        them.
        """
        describer, stored = self._light_describer, []
        shared = cache_key((terms, describer, self.classes))
        for patch in patches:
            make = partial(_input, terms, describer, self.classes, figure_weight, patch.truth)
            known = None if figure_weight == 1 else (figure_weight, patch.truth.sites.labels)
            key = cache_key((shared, patch.truth.scores, patch.truth.sites.shape, known))
            stored.append(Stored(make, key, patch.view))
        return workspace.made(stored)

    @property
    def _light_describer(self) -> FilterBank | HistogramDescriber:
        """The describer without its networks, whose logits the patches already hold."""
        describer = self.describer
        return describer.features.filters if isinstance(describer, Cascade) else describer

    def _cut(self, window: Example[Patch], side: int) -> list[Example[Patch]]:
        sites, scores = window.truth.sites, window.truth.scores
        left, top, right, bottom = window.view.window or (0, 0, *window.view.image.size)
        pixels = np.full(4, float(self.resolution.stride))  # a site's size in pixels
        if self.resolution.grid:
            pixels = np.tile(np.divide((right, bottom), sites.shape[::-1]), 2)
        if max(sites.shape) <= side or pixels.min() * side < 2:
            return [window]
        spans = [
            pairwise(np.linspace(0, n, -(-n // side) + 1).astype(int).tolist()) for n in sites.shape
        ]
        patches = []
        for (y0, y1), (x0, x1) in product(*spans):
            edges = np.minimum(
                np.rint(pixels * (x0, y0, x1, y1)) + (left, top) * 2, (right, bottom) * 2
            )
            view = replace(window.view, window=tuple(edges.astype(int).tolist()))
            place = slice(y0, y1), slice(x0, x1)
            patch = Patch(sites.part(place), None if scores is None else scores[:, *place])
            patches.append(replace(window, view=view, truth=patch))
        return patches


def _described(
    describer: FilterBank | HistogramDescriber, classes: int, patch: Patch, view: View
) -> tuple[np.ndarray, Logits | np.ndarray]:
    if isinstance(describer, HistogramDescriber):
        return describer(view, patch.sites.shape)
    assert patch.scores is not None
    return describer.picture(view, patch.sites.shape), Logits(patch.scores, classes)


def _input(
    terms: Terms,
    describer: FilterBank | HistogramDescriber,
    classes: int,
    figure_weight: float,
    patch: Patch,
    view: View,
) -> np.ndarray:
    x = terms(*_described(describer, classes, patch, view))
    if figure_weight == 1:
        return x
    return terms.weighted(
        x, np.where(patch.sites.labels == 1, np.float32(figure_weight), np.float32(1))
    )
