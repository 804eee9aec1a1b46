"""Networks in a row, each of which sees the picture and the guess of the one before."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.backbones.tokens import Tokens
from visionstruct.features.classic.colour import ColourModel, lab
from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable
from visionstruct.segment.classifier.context import local_context, scene_context
from visionstruct.segment.classifier.filters import FilterBank
from visionstruct.segment.classifier.gist import Gist
from visionstruct.segment.classifier.guess import Guess
from visionstruct.segment.classifier.network import SiteNetwork
from visionstruct.segment.classifier.pyramid import Pyramid, joined
from visionstruct.segment.classifier.scene import SceneFeatures, planes


@storable("site-evidence/1")
@dataclass(frozen=True, eq=False)
class Evidence:
    """The features that need no masks."""

    filters: FilterBank
    scene: SceneFeatures | None  # None for a picture that is seen in tiles
    tokens: Tokens | None
    token_level: int


class Sight:
    """The evidence in one view, made once for all the stages."""

    def __init__(self, evidence: Evidence, view: View, shape: Shape, gist: np.ndarray | None):
        self.filters, self.colours = evidence.filters, None
        self.picture = evidence.filters.picture(view, shape)
        self.pyramid = evidence.filters(self.picture, view.is_photo)
        if evidence.scene:
            self.colours = ColourModel(lab(view.pixels(shape)))
            self.pyramid = joined(self.pyramid, evidence.scene(view, shape, self.colours))
        if evidence.tokens:
            level = self.pyramid[evidence.token_level]
            tokens = planes(evidence.tokens(view, level.shape[1:]))
            self.pyramid[evidence.token_level] = np.concatenate([level, tokens])
        if gist is not None:
            flat = gist[:, None, None] * np.ones_like(self.pyramid[-1][0])
            self.pyramid[-1] = np.concatenate([self.pyramid[-1], flat], dtype=np.float32)

    def given(self, guess: Guess | None) -> Pyramid:
        if guess is None:
            return self.pyramid
        context = [local_context(guess, self.filters.levels, self.filters.line_reach)]
        if self.colours:
            context.append(scene_context(guess, self.picture, self.colours))
        return joined(self.pyramid, *context)


@storable("site-cascade/1")
@dataclass(frozen=True, eq=False)
class Cascade:
    evidence: Evidence
    gist: Gist | None
    stages: tuple[tuple[SiteNetwork, ...], ...]  # the networks of a stage are averaged
    weights: tuple[float, ...]  # of each stage's scores in the result
    classes: int

    def __call__(self, view: View, shape: Shape) -> tuple[np.ndarray, Guess]:
        """The view's picture, and the guess."""
        sight = Sight(self.evidence, view, shape, self.gist(view) if self.gist else None)
        guess, blended = None, np.zeros((), np.float32)
        for networks, weight in zip(self.stages, self.weights, strict=True):
            pyramid = sight.given(guess)
            scores = sum(network(pyramid) for network in networks) / np.float32(len(networks))
            guess, blended = Guess(np.asarray(scores), self.classes), blended + weight * scores
        return sight.picture, Guess(np.asarray(blended), self.classes)
