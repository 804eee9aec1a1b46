"""Completing masks that strokes or boxes give only in part.

The mask is a hidden variable, and two steps alternate: fit a site classifier to the labels so far,
then give each window the best labelling that agrees with what was drawn. That labelling is a cut
whose edges are cheap where the picture changes, so boundaries come from the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from visionstruct.features.backbones.tokens import fit_tokens
from visionstruct.features.classic.colour import ColourModel, has_colour, lab
from visionstruct.features.views import View
from visionstruct.inference.cuts import best_labels, edge_ends
from visionstruct.inference.expansion import alpha_expansion
from visionstruct.learning.examples import Example
from visionstruct.learning.workspace import Workspace
from visionstruct.problems.grid import VOID_SITE
from visionstruct.segment.weak.hints import Hints, choices_of, constrained, owners_of
from visionstruct.sites.cascade import FeaturePyramid, SiteFeatures
from visionstruct.sites.filters import FilterBank
from visionstruct.sites.logits import Logits
from visionstruct.sites.network import Hyperparameters, Rows, SiteNetwork, fit_network
from visionstruct.sites.pyramid import Pyramid, rows_at, smooth
from visionstruct.sites.truth import Sites

NETWORK = Hyperparameters((32,), stages=1, sites=24_000, epochs=3, dropout=0.2, decay=1.0)
TOKEN_FEATURES = 48  # the components kept of a backbone's descriptors
# Few pyramid levels, since wide filters would let a stroke claim everything around it.
LEVELS = {True: 4, False: 2}  # keyed by whether the image is seen whole
EDGE_COSTS = {True: 5.0, False: 1.0}  # an edge's cost in log odds, where the picture is flat
# The weight of a whole image's own colour model, which is only as good as the logits it is fitted
# to.
COLOUR_WEIGHTS = {True: 6.0, False: 2.0}  # keyed by whether a backbone made those logits
SUREST = 4.0  # the cap on the log odds of a classifier trained on a few strokes
# The ground is more varied than its strokes show, so uncertain sites get a prior towards ground. It
# is in log odds: a constant for an image seen whole, and otherwise RARITY_PRIOR for each factor of
# e by which the figure's share, at least RAREST, is under COMMON.
OBJECT_CENTRIC_PRIOR, RARITY_PRIOR, COMMON, RAREST = 1.0, 0.8, 0.2, 0.02
BOXED_PRIOR = 0.8  # the prior towards ground within a box, whose corners mostly are
ROUNDS = {"strokes": 2, "boxes": 5}


class _Job(NamedTuple):
    view: View
    hints: Hints
    number: int


@dataclass(frozen=True)
class Completion:
    features: SiteFeatures
    classes: int
    object_centric: bool
    seed: int

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        views: Sequence[View],
        classes: int,
        object_centric: bool,
        seed: int,
    ) -> "Completion":
        sampler = workspace.sampler(workspace.prepared(views), seed)
        tokens = fit_tokens(workspace.backbone, TOKEN_FEATURES, sampler)
        filters = FilterBank(has_colour(views), levels=max(LEVELS[object_centric], 3))
        return cls(SiteFeatures(filters, None, tokens, 1), classes, object_centric, seed)

    def run(
        self, workspace: Workspace, windows: Sequence[Example[Hints]], rounds: int | None = None
    ) -> list[Sites]:
        """Complete the masks, and return each window's sites."""
        rounds = rounds or ROUNDS["strokes" if windows[0].truth.boxes is None else "boxes"]
        jobs = [_Job(window.view, window.truth, n) for n, window in enumerate(windows)]
        each, network = NETWORK.sites // (len(jobs) * self.classes) + 1, None
        for number in range(rounds):
            parts = workspace.map("completing the masks", partial(self._rows, network, each), jobs)
            network = self._fitted(parts, number)
        assert network
        return workspace.map("completing the masks", partial(self._sites, network), jobs)

    def _seen(self, job: _Job) -> tuple[FeaturePyramid, Pyramid]:
        seen = FeaturePyramid(self.features, job.view, job.hints.labels.shape, None)
        return seen, seen.pyramid[: LEVELS[self.object_centric]]

    def _rows(self, network: SiteNetwork | None, each: int, job: _Job) -> Rows:
        """Sample training sites: the drawn ones at first, and later any of the completed mask."""
        (seen, pyramid), labels = self._seen(job), job.hints.labels
        if network:
            labels = self._completed(job.view, seen, network(pyramid), job.hints)
        return _sampled(pyramid, labels, each, np.random.default_rng([self.seed, job.number]))

    def _fitted(self, parts: Sequence[Rows], number: int) -> SiteNetwork:
        """Fit the classifier. The first round balances the classes, since strokes show no class
        shares.
        """
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        shares = np.bincount(rows.labels, rows.weights, self.classes) / rows.weights.sum() + 1e-6
        weights = rows.weights if number else rows.weights / shares[rows.labels]
        rows = rows._replace(weights=weights.astype(np.float32))
        return fit_network(rows, np.arange(len(weights)), self.classes, NETWORK, self.seed + number)

    def _sites(self, network: SiteNetwork, job: _Job) -> Sites:
        seen, pyramid = self._seen(job)
        labels = self._completed(job.view, seen, network(pyramid), job.hints)
        if job.hints.boxes is None or job.hints.classes is None:
            return Sites.of(labels, None)
        drawn = labels, job.hints.boxes, job.hints.classes
        return replace(Sites.of(labels, owners_of(*drawn)), choices=choices_of(*drawn))

    def _completed(
        self, view: View, seen: FeaturePyramid, scores: np.ndarray, hints: Hints
    ) -> np.ndarray:
        shape = hints.labels.shape
        odds = np.log(Logits(scores, self.classes).class_probabilities() + np.exp(-SUREST))
        if hints.boxes is not None:
            odds[0] += BOXED_PRIOR
        elif self.classes == 2:
            odds[0] += OBJECT_CENTRIC_PRIOR if self.object_centric else _rarity_prior(odds)
        if self.object_centric:
            colours = ColourModel(lab(view.pixels(shape)))
            weight = COLOUR_WEIGHTS[self.features.tokens is not None]
            likeliest = constrained(odds.copy(), hints)[0].argmax(axis=0)
            for k in np.unique(likeliest):
                odds[k] += weight / 2 * colours.log_ratio(likeliest == k, likeliest != k)
        odds, unknown = constrained(odds, hints)
        first, second = edge_ends(shape, 8)
        picture = (seen.picture if self.object_centric else smooth(seen.picture)).reshape(
            len(seen.picture), -1
        )
        steps = ((picture[:, first] - picture[:, second]) ** 2).sum(axis=0)
        costs = EDGE_COSTS[self.object_centric] * np.exp(-steps / (2 * steps.mean() + 1e-9))
        if self.classes == 2:
            labels = best_labels(odds[1] - odds[0], costs)
        else:
            edges = np.column_stack([first, second])
            labels = alpha_expansion(odds.reshape(self.classes, -1).T, edges, costs, max_cycles=2)
        return np.where(unknown, VOID_SITE, labels.reshape(shape)).astype(np.int16)


def _rarity_prior(odds: np.ndarray) -> float:
    share = max(float(np.mean(odds[1] > odds[0])), RAREST)
    return RARITY_PRIOR * max(float(np.log(COMMON / share)), 0)


def _sampled(pyramid: Pyramid, labels: np.ndarray, each: int, random: np.random.Generator) -> Rows:
    """Sample up to `each` sites of each class, weighted to stand for all of them."""
    places = [np.flatnonzero(labels == k) for k in range(labels.max() + 1)]
    chosen = [random.choice(own, min(each, len(own)), replace=False) for own in places]
    weights = [
        np.full(len(some), len(own) / max(len(some), 1))
        for own, some in zip(places, chosen, strict=True)
    ]
    y, x = np.divmod(np.concatenate([np.zeros(0, int), *chosen]), labels.shape[1])
    boundaries = np.zeros((len(y), 0), bool)
    return Rows(
        rows_at(pyramid, y, x), labels[y, x], boundaries, np.concatenate([np.zeros(0), *weights])
    )
