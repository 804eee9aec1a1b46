"""Training the cascade, so that each image also gets logits from networks that never saw it.

A classifier does better on its own training sites than on new ones. A later stage, or the
structured model, that learned from such logits would trust them too much.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.splits.groups import Splitter
from visionstruct.features.backbones.tokens import fit_tokens
from visionstruct.features.cache import cache_key
from visionstruct.features.classic.colour import has_colour, mostly_in_colour
from visionstruct.features.descriptors import fit_descriptor
from visionstruct.features.encoders import Affine
from visionstruct.features.ridge import fit_regression
from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.workspace import Workspace
from visionstruct.sites.cascade import Cascade, FeaturePyramid, SiteFeatures
from visionstruct.sites.filters import FilterBank
from visionstruct.sites.gist import Gist
from visionstruct.sites.logits import Logits
from visionstruct.sites.network import (
    Rows,
    SiteNetwork,
    cross_entropies,
    fit_network,
)
from visionstruct.sites.pyramid import rows_at
from visionstruct.sites.scene import fit_scene_features
from visionstruct.sites.settings import SiteSettings
from visionstruct.sites.truth import Sites

FOLDS = 3  # each fold costs one network per stage
SAMPLED_SHARE = 0.5  # the largest share of the sites to sample; neighbours are much alike
RARITY = 0.5  # a class's weight is its share of the sites to the power of minus this
# A stage's weight against the earlier ones. A search for it gained nothing on training splits.
BLEND = 0.75
DARK_AND_LIT = 0.4  # backgrounds that span this much of the full scale are both dark and lit
# Position is used if it lowers the held-out loss by this share, and by this amount.
POSITION_GAIN, POSITION_FALL = 0.02, 0.01
POSITION_VIEWS, POSITION_SITES = 60, 30_000  # the size of the trial of position

# The site features, the gist, and each example's held-out gist.
Inputs = tuple[SiteFeatures, Gist | None, Sequence[np.ndarray | None]]


class _Job(NamedTuple):
    example: Example[Sites]
    number: int
    gist: np.ndarray | None
    scores: np.ndarray | None  # the logits that `network` builds on
    network: SiteNetwork | None  # a network that has not seen this example


@dataclass(frozen=True)
class _Sampling:
    """Importance sampling of sites, which favours rims and rare classes, predicted or true."""

    features: SiteFeatures
    shares: np.ndarray  # each class's share of the sites
    boundary_shares: np.ndarray
    rate: float
    seed: tuple[int, ...]
    key: str  # the features' cache key

    def advance(self, job: _Job) -> tuple[np.ndarray | None, Rows | None]:
        """Return the example's next logits, and its training rows for the stage after that."""
        sites, classes = job.example.truth, len(self.shares)
        seen = FeaturePyramid(self.features, job.example.view, sites.shape, job.gist, self.key)
        logits = None if job.scores is None else Logits(job.scores, classes)
        if job.network:
            logits = Logits(job.network(seen.given(logits)).astype(np.float16), classes)
        rows = self._rows(job, seen, logits) if self.rate else None
        return logits.values if logits else None, rows

    def _rows(self, job: _Job, seen: FeaturePyramid, logits: Logits | None) -> Rows:
        sites, rarity = job.example.truth, 1 / (len(self.shares) * self.shares)
        rarity = rarity.astype(np.float32)
        interest = rarity.take(sites.labels)
        if logits:
            interest = (interest + np.tensordot(rarity, logits.class_probabilities(), 1)) / 2
        rims = (1 / (len(sites.boundaries) * self.boundary_shares)).astype(np.float32)
        marked = sum(rim * own for rim, own in zip(rims, sites.boundaries, strict=True))
        chance = np.minimum(self.rate * (0.75 * interest + 0.25 * marked), 1) * (sites.labels >= 0)
        draws = np.random.default_rng([*self.seed, job.number]).random(chance.shape)
        y, x = np.nonzero(draws < chance)
        labels = sites.labels[y, x]
        weights = job.example.weight * self.shares[labels] ** -RARITY / chance[y, x]
        features = rows_at(seen.given(logits), y, x)
        return Rows(features, labels, sites.boundaries[:, y, x].T, weights.astype(np.float32))


class CrossFitting:
    def __init__(
        self,
        workspace: Workspace,
        examples: Sequence[Example[Sites]],
        classes: int,
        pipeline: SiteSettings,
        seed: int,
    ) -> None:
        assert pipeline.network
        self.pipeline, self.network = pipeline, pipeline.network
        self.workspace, self.examples, self.classes, self.seed = workspace, examples, classes, seed
        self.counts = np.array([example.truth.counts(classes) for example in examples])
        self.shares = (self.counts.sum(axis=0) + 1) / (self.counts.sum() + classes)
        marked = np.sum([example.truth.boundaries.sum(axis=(1, 2)) for example in examples], axis=0)
        self.boundary_shares = (marked + 1) / self.counts.sum()
        self.folds = np.zeros(len(examples), int)
        if pipeline.cross_fit:
            self.folds = _folds(examples, self.counts, seed)
        self.gists: Sequence[np.ndarray | None] = [None] * len(examples)

    def choose_features(self, earlier: Cascade | None = None) -> Inputs:
        """Fit what the networks read, and test whether position helps. A warm start keeps both."""
        gist = self._fit_gist(earlier.gist if earlier else None) if self.pipeline.gist else None
        alike = earlier and bool(earlier.features.scene) == self.pipeline.scene_features
        return earlier.features if earlier and alike else self._fit_features(), gist, self.gists

    def fit(
        self, inputs: Inputs, earlier: Cascade | None = None, scored: int | None = None
    ) -> tuple[Cascade, list[np.ndarray]]:
        """Train the cascade. Return it, and the out-of-fold logits of the first `scored` examples.

        An `earlier` cascade's networks have seen the held-out images, so they are a warm start only
        for strokes, where a user is waiting and no held-out score is honest anyway.
        """
        features, gist, self.gists = inputs
        scores, parts = self._pass(features, 0, self.network.sites, [None] * len(self.examples), [])
        stages, weights, blended = [], list[float](), list[np.ndarray]()
        starts = (
            earlier.stages[0]
            if earlier and earlier.features is features and self.pipeline.sparse
            else ()
        )
        for stage in range(1, self.network.stages + 1):
            networks = self._train(*self._stacked(parts), stage, starts)
            unseen = networks[: self.folds.max() + 1]
            stages.append(tuple(networks if self.pipeline.ensemble else networks[-1:]))
            wanted = self.network.sites if stage < self.network.stages else 0
            scores, parts = self._pass(
                features, stage, wanted, scores[: None if wanted else scored], unseen
            )
            latest = [own for own in scores if own is not None]
            share = BLEND if blended else 1.0
            weights = [*(weight * (1 - share) for weight in weights), share]
            pairs = zip(blended or latest, latest, strict=False)
            blended = [_blend(*pair, share).astype(np.float16) for pair in pairs]
        return Cascade(features, gist, tuple(stages), tuple(weights), self.classes), blended

    def _fit_features(self) -> SiteFeatures:
        views = views_of(self.examples)
        sampler = self.workspace.sampler(views, self.seed)
        pipeline = self.pipeline
        tokens = fit_tokens(self.workspace.backbone, pipeline.token_features, sampler)
        colour = pipeline.colour == "any" and has_colour(views)
        colour = colour or (pipeline.colour == "most" and mostly_in_colour(views))
        mixed = np.ptp([np.mean(view.image.background or 0) for view in views]) > DARK_AND_LIT
        plain = SiteFeatures(
            FilterBank(colour, pipeline.filter_levels), None, tokens, 1, bool(mixed)
        )
        if not pipeline.scene_features:
            return plain
        scene = fit_scene_features(sampler)
        either = [replace(plain, scene=replace(scene, position=on)) for on in pipeline.positions]
        if self.folds.max() == 0 or len(either) == 1:
            return either[0]
        plain_views = [n for n, view in enumerate(views) if not view.mirrored]
        some = plain_views[:: len(plain_views) // POSITION_VIEWS + 1]
        trial = CrossFitting(
            self.workspace, [self.examples[n] for n in some], self.classes, self.pipeline, self.seed
        )
        trial.gists = [self.gists[n] for n in some]
        without, placed = map(trial._held_out_loss, either)
        helps = placed < without - max(POSITION_GAIN * without, POSITION_FALL)
        return either[helps]

    def _fit_gist(self, earlier: Gist | None) -> Gist:
        views, fit = views_of(self.examples), self.workspace.fit_features
        descriptor = earlier.descriptor if earlier else fit(fit_descriptor, (), views, self.seed)
        vectors = np.array(list(self.workspace.vectors(descriptor, views)))
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        groups = [example.group for example in self.examples]
        regression, left_out = fit_regression(vectors, np.sqrt(shares), groups)
        self.gists = list(left_out)
        return Gist(descriptor, regression)

    def _held_out_loss(self, features: SiteFeatures) -> float:
        parts = self._pass(features, 0, POSITION_SITES, [None] * len(self.examples), [])[1]
        rows, folds = self._stacked(parts)
        held = Rows(*(column[folds == 0] for column in rows))
        network = fit_network(rows, np.flatnonzero(folds), self.classes, self.network, self.seed)
        scores = network.on_rows(held.features)[:, : self.classes]
        losses = cross_entropies(scores, held.labels, held.boundaries[:, :0])
        return float(np.average(losses, weights=held.weights))

    def _pass(
        self,
        features: SiteFeatures,
        stage: int,
        wanted: int,
        scores: Sequence[np.ndarray | None],
        unseen: Sequence[SiteNetwork],
    ) -> tuple[list[np.ndarray | None], list[Rows]]:
        rate = min(wanted / int(self.counts.sum()), SAMPLED_SHARE)
        key = cache_key((features.filters, features.scene))
        shares = self.shares, self.boundary_shares
        sampling = _Sampling(features, *shares, rate, (self.seed, stage), key)
        jobs = [
            _Job(example, n, self.gists[n], scores[n], unseen[self.folds[n]] if unseen else None)
            for n, example in enumerate(self.examples[: len(scores)])
        ]
        title = f"fitting the site classifier, step {stage + 1} of {self.network.stages + 1}"
        results = self.workspace.map(title, sampling.advance, jobs)
        return [own for own, _ in results], [rows for _, rows in results if rows]

    def _stacked(self, parts: list[Rows]) -> tuple[Rows, np.ndarray]:
        """Stack all the rows, and the fold of each. `parts` is used up."""
        folds = np.repeat(self.folds, [len(part.labels) for part in parts])
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        parts.clear()
        return rows, folds

    def _train(
        self, rows: Rows, folds: np.ndarray, stage: int, starts: Sequence[SiteNetwork]
    ) -> list[SiteNetwork]:
        """Train a network without each fold and, unless those are averaged, one on all rows."""
        everything = np.arange(len(folds))
        subsets = [np.flatnonzero(folds != fold) for fold in range(self.folds.max() + 1)]
        subsets = [some if len(some) else everything for some in subsets]
        subsets += [] if self.pipeline.ensemble or len(subsets) == 1 else [everything]
        priors = RARITY * np.log(self.shares)

        def fit(number: int) -> SiteNetwork:
            start = _shifted(starts[number % len(starts)], -priors) if starts else None
            settings = self.classes, self.network, self.seed + stage, start
            return _shifted(fit_network(rows, subsets[number], *settings), priors)

        with ThreadPoolExecutor(self.workspace.cores) as pool:
            return list(pool.map(fit, range(len(subsets))))


def _shifted(network: SiteNetwork, logits: np.ndarray) -> SiteNetwork:
    *first, last = network.layers
    offset = last.offset.copy()
    offset[: len(logits)] += logits[: len(offset)]
    return SiteNetwork((*first, Affine(last.weights, offset)))


def _blend(earlier: np.ndarray, latest: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * earlier.astype(np.float32) + share * latest.astype(np.float32)


def _folds(examples: Sequence[Example[Sites]], counts: np.ndarray, seed: int) -> np.ndarray:
    """Assign each example to a fold, spreading rare classes over the folds."""
    rarest = np.where(counts > 0, (counts > 0).sum(axis=0), np.inf).argmin(axis=1).tolist()
    units = [example.group for example in examples]
    if len(set(units)) < 2 or len({example.number for example in examples}) < FOLDS:
        # With too few images, fold by window.
        windows = [(example.view.image.digest, example.view.window) for example in examples]
        units = [windows.index(window) for window in windows]
    folds = Splitter(units, rarest, seed).folds(FOLDS)
    fold_of = {unit: number for number, fold in enumerate(folds) for unit in fold}
    return np.array([fold_of[unit] for unit in units])
