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
from visionstruct.segment.classifier.guess import Guess
from visionstruct.segment.classifier.histograms import HistogramDescriber
from visionstruct.segment.grid.resolution import Resolution
from visionstruct.segment.grid.sites import Sites
from visionstruct.segment.grid.windows import thinning
from visionstruct.segment.structured.terms import Terms

Describer = Cascade | HistogramDescriber


@dataclass(frozen=True, eq=False)
class Piece:
    sites: Sites
    scores: np.ndarray | None  # the guess of networks that have not seen its image


@dataclass(frozen=True)
class Pieces:
    """The training windows, from which `some` cuts what a step has time for."""

    windows: Sequence[Example[Piece]]
    resolution: Resolution
    describer: Describer
    classes: int
    seed: int

    def some(self, images: set[int], side: int, budget: float) -> list[Example[Piece]]:
        """About `budget` sites of these images. A piece weighs as the sites that it stands for."""
        own = [window for window in self.windows if window.number in images]
        if not self.resolution.grid:
            own = [piece for window in own for piece in self._cut(window, side)]
        counts = np.array([piece.truth.sites.counts(self.classes) for piece in own])
        weights = thinning(counts, budget, self.seed) * counts.sum(axis=1) if own else []
        return [replace(p, weight=p.weight * w) for p, w in zip(own, weights, strict=True) if w]

    def guess(self, piece: Example[Piece]) -> Guess:
        assert piece.truth.scores is not None
        return Guess(piece.truth.scores, self.classes)

    def described(self, piece: Example[Piece]) -> tuple[np.ndarray, Guess | np.ndarray]:
        return _described(self._light_describer, self.classes, piece.truth, piece.view)

    def inputs(
        self, workspace: Workspace, terms: Terms, pieces: Sequence[Example[Piece]]
    ) -> list[Stored[View]]:
        describer, stored = self._light_describer, []
        shared = cache_key((terms, describer, self.classes))
        for piece in pieces:
            make = partial(_input, terms, describer, self.classes, piece.truth)
            key = cache_key((shared, piece.truth.scores, piece.truth.sites.shape))
            stored.append(Stored(make, key, piece.view))
        return workspace.made(stored)

    @property
    def _light_describer(self) -> FilterBank | HistogramDescriber:
        """What each piece takes to its worker: the networks have done their part."""
        describer = self.describer
        return describer.evidence.filters if isinstance(describer, Cascade) else describer

    def _cut(self, window: Example[Piece], side: int) -> list[Example[Piece]]:
        sites, scores, stride = window.truth.sites, window.truth.scores, self.resolution.stride
        left, top, right, bottom = window.view.window or (0, 0, *window.view.image.size)
        spans = [
            pairwise(np.linspace(0, n, -(-n // side) + 1).astype(int).tolist()) for n in sites.shape
        ]
        pieces = []
        for (y0, y1), (x0, x1) in product(*spans):
            ends = min(left + x1 * stride, right), min(top + y1 * stride, bottom)
            view = replace(window.view, window=(left + x0 * stride, top + y0 * stride, *ends))
            place = slice(y0, y1), slice(x0, x1)
            piece = Piece(sites.part(place), None if scores is None else scores[:, *place])
            pieces.append(replace(window, view=view, truth=piece))
        return pieces


def _described(
    describer: FilterBank | HistogramDescriber, classes: int, piece: Piece, view: View
) -> tuple[np.ndarray, Guess | np.ndarray]:
    if isinstance(describer, HistogramDescriber):
        return describer(view, piece.sites.shape)
    assert piece.scores is not None
    return describer.picture(view, piece.sites.shape), Guess(piece.scores, classes)


def _input(
    terms: Terms, describer: FilterBank | HistogramDescriber, classes: int, piece: Piece, view: View
) -> np.ndarray:
    return terms(*_described(describer, classes, piece, view))
