"""The parts of the training images that the structured model learns from, or is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product

import numpy as np

from visionstruct.features.cache import Stored, cache_key
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.learning.workspace import Workspace
from visionstruct.segment.classifier.cascade import Cascade
from visionstruct.segment.classifier.filters import FilterBank
from visionstruct.segment.classifier.histograms import HistogramDescriber
from visionstruct.segment.classifier.logits import Logits
from visionstruct.segment.grid.resolution import Resolution
from visionstruct.segment.grid.sites import Sites
from visionstruct.segment.grid.windows import thinning
from visionstruct.segment.structured.terms import Terms

Describer = Cascade | HistogramDescriber


@dataclass(frozen=True, eq=False)
class Patch:
    sites: Sites
    scores: np.ndarray | None  # the logits of networks that have not seen its image


@dataclass(frozen=True)
class Patches:
    """The training windows, from which `some` cuts what a step has time for."""

    windows: Sequence[Example[Patch]]
    resolution: Resolution
    describer: Describer
    classes: int
    seed: int

    def some(self, images: set[int], side: int, budget: float) -> list[Example[Patch]]:
        """About `budget` sites of these images. A patch weighs as the sites that it stands for."""
        own = [window for window in self.windows if window.number in images]
        if not self.resolution.grid:
            own = [patch for window in own for patch in self._cut(window, side)]
        counts = np.array([patch.truth.sites.counts(self.classes) for patch in own])
        weights = thinning(counts, budget, self.seed) * counts.sum(axis=1) if own else []
        return [replace(p, weight=p.weight * w) for p, w in zip(own, weights, strict=True) if w]

    def logits(self, patch: Example[Patch]) -> Logits:
        assert patch.truth.scores is not None
        return Logits(patch.truth.scores, self.classes)

    def described(self, patch: Example[Patch]) -> tuple[np.ndarray, Logits | np.ndarray]:
        return _described(self._light_describer, self.classes, patch.truth, patch.view)

    def inputs(
        self, workspace: Workspace, terms: Terms, patches: Sequence[Example[Patch]]
    ) -> list[Stored[View]]:
        describer, stored = self._light_describer, []
        shared = cache_key((terms, describer, self.classes))
        for patch in patches:
            make = partial(_input, terms, describer, self.classes, patch.truth)
            key = cache_key((shared, patch.truth.scores, patch.truth.sites.shape))
            stored.append(Stored(make, key, patch.view))
        return workspace.made(stored)

    @property
    def _light_describer(self) -> FilterBank | HistogramDescriber:
        """What each patch takes to its worker: the networks have done their part."""
        describer = self.describer
        return describer.features.filters if isinstance(describer, Cascade) else describer

    def _cut(self, window: Example[Patch], side: int) -> list[Example[Patch]]:
        sites, scores, stride = window.truth.sites, window.truth.scores, self.resolution.stride
        left, top, right, bottom = window.view.window or (0, 0, *window.view.image.size)
        spans = [
            pairwise(np.linspace(0, n, -(-n // side) + 1).astype(int).tolist()) for n in sites.shape
        ]
        patches = []
        for (y0, y1), (x0, x1) in product(*spans):
            ends = min(left + x1 * stride, right), min(top + y1 * stride, bottom)
            view = replace(window.view, window=(left + x0 * stride, top + y0 * stride, *ends))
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
    terms: Terms, describer: FilterBank | HistogramDescriber, classes: int, patch: Patch, view: View
) -> np.ndarray:
    return terms(*_described(describer, classes, patch, view))
