"""A cascade of networks, each of which sees the picture and the logits of the one before."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.backbones.tokens import Tokens
from visionstruct.features.cache import Stored
from visionstruct.features.classic.colour import ColourModel, lab
from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.persistence.archive import fingerprint, storable
from visionstruct.sites.context import local_context, scene_context
from visionstruct.sites.filters import FilterBank
from visionstruct.sites.gist import Gist
from visionstruct.sites.logits import Logits
from visionstruct.sites.network import SiteNetwork
from visionstruct.sites.pyramid import Pyramid, joined, packed, unpacked
from visionstruct.sites.scene import SceneFeatures, planes


@storable("site-evidence/2")
@dataclass(frozen=True, eq=False)
class SiteFeatures:
    """The features that need no masks."""

    filters: FilterBank
    scene: SceneFeatures | None  # None for a picture that is seen in tiles
    tokens: Tokens | None
    token_level: int
    # Whether to add the background's brightness, which tells dark fields from lit.
    background: bool = False


class FeaturePyramid:
    """One view's features, computed once for all the stages."""

    def __init__(
        self,
        features: SiteFeatures,
        view: View,
        shape: Shape,
        gist: np.ndarray | None,
        key: str | None = None,
    ) -> None:
        """Compute a view's features.

        With a `key`, scene features are cached, since they cost the most.
        """
        self.filters, self.picture = features.filters, features.filters.picture(view, shape)
        self.colours = ColourModel(lab(view.pixels(shape))) if features.scene else None

        def made(view: View) -> Pyramid:
            pyramid = features.filters(self.picture, view.is_photo)
            if features.scene and self.colours:
                return joined(pyramid, features.scene(view, shape, self.colours))
            return pyramid

        if key and features.scene:
            stored = Stored(lambda view: packed(made(view)), fingerprint((key, shape)), view)
            self.pyramid = unpacked(np.asarray(stored), shape)
        else:
            self.pyramid = made(view)
        if features.tokens:
            level = self.pyramid[features.token_level]
            tokens = planes(features.tokens(view, level.shape[1:]))
            self.pyramid[features.token_level] = np.concatenate([level, tokens])
        if features.background:
            gist = np.append(np.mean(view.image.background or 0), [] if gist is None else gist)
        if gist is not None:
            flat = gist[:, None, None] * np.ones_like(self.pyramid[-1][0])
            self.pyramid[-1] = np.concatenate([self.pyramid[-1], flat], dtype=np.float32)

    def given(self, logits: Logits | None) -> Pyramid:
        if logits is None:
            return self.pyramid
        context = [local_context(logits, self.filters.levels, self.filters.line_reach)]
        if self.colours:
            context.append(scene_context(logits, self.picture, self.colours))
        return joined(self.pyramid, *context)


@storable("site-cascade/1", features="evidence")
@dataclass(frozen=True, eq=False)
class Cascade:
    features: SiteFeatures
    gist: Gist | None
    stages: tuple[tuple[SiteNetwork, ...], ...]  # the networks of a stage are averaged
    weights: tuple[float, ...]  # each stage's weight in the blended scores
    classes: int

    def __call__(self, view: View, shape: Shape) -> tuple[np.ndarray, Logits]:
        """Return the view's picture and its logits."""
        seen = FeaturePyramid(self.features, view, shape, self.gist(view) if self.gist else None)
        logits, blended = None, np.zeros((), np.float32)
        for networks, weight in zip(self.stages, self.weights, strict=True):
            pyramid = seen.given(logits)
            scores = sum(network(pyramid) for network in networks) / np.float32(len(networks))
            logits, blended = Logits(np.asarray(scores), self.classes), blended + weight * scores
        return seen.picture, Logits(np.asarray(blended), self.classes)
