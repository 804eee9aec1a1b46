"""Training the cascade, so that each image also gets a guess from networks that never saw it.

A classifier does better on its own training sites than on new ones. A later stage, or the
structured model, that learned from such guesses would trust them too much.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.splits.groups import Splitter
from visionstruct.features.backbones.tokens import fit_tokens
from visionstruct.features.classic.colour import has_colour, mostly_in_colour
from visionstruct.features.descriptors import fit_descriptor
from visionstruct.features.encoders import Affine
from visionstruct.features.ridge import fit_regression
from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.workspace import Workspace
from visionstruct.segment.classifier.cascade import Cascade, Evidence, Sight
from visionstruct.segment.classifier.filters import FilterBank
from visionstruct.segment.classifier.gist import Gist
from visionstruct.segment.classifier.guess import Guess
from visionstruct.segment.classifier.network import (
    Recipe,
    Rows,
    SiteNetwork,
    cross_entropies,
    fit_network,
)
from visionstruct.segment.classifier.pyramid import rows_at
from visionstruct.segment.classifier.scene import fit_scene_features
from visionstruct.segment.grid.sites import Sites

FOLDS = 3  # with the network that sees everything, two rounds on two cores
SAMPLED_SHARE = 0.5  # of the sites at most, since neighbours are much alike
EMPHASIS = 0.5  # a class weighs its share of the sites to the power of minus this
# A scene's many features invite a network to learn its few images by heart, the more so with
# many classes. A tile's network is narrow, as it runs on every pixel of large images.
FIGURE_RECIPE = Recipe((128, 64), stages=2, sites=200_000, epochs=5, dropout=0.1, decay=0.4)
CLASSES_RECIPE = Recipe((128, 64), stages=2, sites=200_000, epochs=3, dropout=0.1, decay=1.0)
TILE_RECIPE = Recipe((48, 24), stages=2, sites=400_000, epochs=10, dropout=0.02, decay=0.1)
FEW_SCENES_RECIPE = Recipe((32,), stages=1, sites=0, epochs=1, dropout=0.15, decay=1.0)
SPARE_TOKEN_FEATURES, SPARE_LEVELS = 32, 3
QUICK_SITES = 30_000  # masks that were completed from a few strokes teach no more
BLENDS = (0.25, 0.5, 0.75, 1.0)  # a stage's share beside those before; context can mislead too
TOKEN_FEATURES = 128
POSITION_GAIN, POSITION_FALL = 0.02, 0.01  # in the held-out loss: as a share of it, and outright
POSITION_VIEWS, POSITION_SITES = 100, 40_000  # enough to tell


class _Job(NamedTuple):
    example: Example[Sites]
    number: int
    gist: np.ndarray | None
    scores: np.ndarray | None  # the guess that `network` builds on
    network: SiteNetwork | None  # one that has not seen this example


@dataclass(frozen=True)
class _Sampling:
    """Rare classes, what is taken for them, and rims are drawn more often, and weigh less."""

    evidence: Evidence
    shares: np.ndarray  # of the sites, by class
    mark_shares: np.ndarray
    rate: float
    seed: tuple[int, ...]

    def advance(self, job: _Job) -> tuple[np.ndarray | None, Rows | None]:
        """The example's next guess, and its rows for the stage after that."""
        sites, classes = job.example.truth, len(self.shares)
        sight = Sight(self.evidence, job.example.view, sites.shape, job.gist)
        guess = None if job.scores is None else Guess(job.scores, classes)
        if job.network:
            guess = Guess(job.network(sight.given(guess)).astype(np.float16), classes)
        rows = self._rows(job, sight, guess) if self.rate else None
        return guess.scores if guess else None, rows

    def _rows(self, job: _Job, sight: Sight, guess: Guess | None) -> Rows:
        sites, rarity = job.example.truth, 1 / (len(self.shares) * self.shares)
        interest = rarity[sites.labels]
        if guess:
            interest = (interest + np.tensordot(rarity, guess.of_each_class(), 1)) / 2
        marked = np.tensordot(1 / self.mark_shares, sites.marks, 1) / len(sites.marks)
        chance = np.minimum(self.rate * (0.75 * interest + 0.25 * marked), 1) * (sites.labels >= 0)
        draws = np.random.default_rng([*self.seed, job.number]).random(chance.shape)
        y, x = np.nonzero(draws < chance)
        labels = sites.labels[y, x]
        weights = job.example.weight * self.shares[labels] ** -EMPHASIS / chance[y, x]
        features = rows_at(sight.given(guess), y, x)
        return Rows(features, labels, sites.marks[:, y, x].T, weights.astype(np.float32))


class CrossFitting:
    def __init__(
        self,
        workspace: Workspace,
        examples: Sequence[Example[Sites]],
        classes: int,
        framed: bool,
        seed: int,
        quick: bool = False,
    ) -> None:
        self.framed, self.recipe = framed, TILE_RECIPE
        if framed:
            self.recipe = FIGURE_RECIPE if classes == 2 else CLASSES_RECIPE
        # A network's descriptors of a few scenes say enough; the rest would be learned by heart.
        self.spare = quick and framed and workspace.backbone is not None
        if quick:
            recipe = FEW_SCENES_RECIPE if framed else TILE_RECIPE
            self.recipe = recipe._replace(stages=1, sites=QUICK_SITES, epochs=1)
        self.quick = quick
        self.workspace, self.examples, self.classes, self.seed = workspace, examples, classes, seed
        self.counts = np.array([example.truth.counts(classes) for example in examples])
        self.shares = (self.counts.sum(axis=0) + 1) / (self.counts.sum() + classes)
        marked = np.sum([example.truth.marks.sum(axis=(1, 2)) for example in examples], axis=0)
        self.mark_shares = (marked + 1) / self.counts.sum()
        self.folds = _folds(examples, self.counts, seed)
        self.gists: Sequence[np.ndarray | None] = [None] * len(examples)

    def fit(self) -> tuple[Cascade, list[np.ndarray]]:
        """The cascade, and the scores of each example's guess."""
        gist = self._fit_gist() if self.framed and self.classes > 2 else None
        evidence = self._fit_evidence()
        scores, parts = self._pass(evidence, 0, self.recipe.sites, [None] * len(self.examples), [])
        stages, weights, blended = [], list[float](), list[np.ndarray]()
        for stage in range(1, self.recipe.stages + 1):
            whole, *unseen = self._train(*self._stacked(parts), stage)
            # Their mean is better than any one, and a scene is small enough to afford it.
            stages.append((whole, *unseen) if self.framed else (whole,))
            wanted = self.recipe.sites if stage < self.recipe.stages else 0
            scores, parts = self._pass(evidence, stage, wanted, scores, unseen)
            latest = [own for own in scores if own is not None]
            share = min(BLENDS, key=partial(self._blend_error, blended, latest)) if blended else 1.0
            weights = [*(weight * (1 - share) for weight in weights), share]
            pairs = zip(blended or latest, latest, strict=True)
            blended = [_blend(*pair, share).astype(np.float16) for pair in pairs]
        return Cascade(evidence, gist, tuple(stages), tuple(weights), self.classes), blended

    def _blend_error(
        self, earlier: list[np.ndarray], latest: list[np.ndarray], share: float
    ) -> float:
        """The Brier score of the held-out guesses, on every ninth site."""
        total = 0.0
        for example, *pair in zip(self.examples, earlier, latest, strict=True):
            labels = example.truth.labels[::3, ::3]
            guess = Guess(_blend(pair[0][:, ::3, ::3], pair[1][:, ::3, ::3], share), self.classes)
            errors = guess.of_each_class() - (labels == np.arange(self.classes)[:, None, None])
            weights = example.weight * self.shares[labels] ** -EMPHASIS * (labels >= 0)
            total += np.sum(weights * errors**2)
        return total

    def _fit_evidence(self) -> Evidence:
        views = views_of(self.examples)
        sampler = self.workspace.sampler(views, self.seed)
        size = SPARE_TOKEN_FEATURES if self.spare else TOKEN_FEATURES
        tokens = fit_tokens(self.workspace.backbone, size, sampler)
        # From a few images that are mostly grey, a network learns to tell their kinds by colour.
        colour = mostly_in_colour(views) if self.quick else has_colour(views)
        filters = FilterBank(False, SPARE_LEVELS) if self.spare else FilterBank(colour)
        plain = Evidence(filters, None, tokens, 1)
        if not self.framed or self.spare:
            return plain
        scene = fit_scene_features(sampler)
        either = [replace(plain, scene=replace(scene, position=on)) for on in (False, True)]
        if self.folds.max() == 0 or self.quick:
            return either[0]
        plain_views = [n for n, view in enumerate(views) if not view.mirrored]
        some = plain_views[:: len(plain_views) // POSITION_VIEWS + 1]
        trial = CrossFitting(
            self.workspace, [self.examples[n] for n in some], self.classes, True, self.seed
        )
        trial.gists = [self.gists[n] for n in some]
        without, placed = map(trial._held_out_loss, either)
        helps = placed < without - max(POSITION_GAIN * without, POSITION_FALL)
        if helps:
            self.workspace.progress.note("using position, which helps on held-out images")
        return either[helps]

    def _fit_gist(self) -> Gist:
        views = views_of(self.examples)
        descriptor = self.workspace.fit_features(fit_descriptor, (), views, self.seed)
        vectors = np.array(self.workspace.map("describing the scenes", descriptor, views))
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        groups = [example.group for example in self.examples]
        regression, left_out = fit_regression(vectors, np.sqrt(shares), groups)
        self.gists = list(left_out)
        return Gist(descriptor, regression)

    def _held_out_loss(self, evidence: Evidence) -> float:
        parts = self._pass(evidence, 0, POSITION_SITES, [None] * len(self.examples), [])[1]
        rows, folds = self._stacked(parts)
        held = Rows(*(column[folds == 0] for column in rows))
        network = fit_network(rows, np.flatnonzero(folds), self.classes, self.recipe, self.seed)
        scores = network.on_rows(held.features)[:, : self.classes]
        losses = cross_entropies(scores, held.labels, held.marks[:, :0])
        return float(np.average(losses, weights=held.weights))

    def _pass(
        self,
        evidence: Evidence,
        stage: int,
        wanted: int,
        scores: Sequence[np.ndarray | None],
        unseen: Sequence[SiteNetwork],
    ) -> tuple[list[np.ndarray | None], list[Rows]]:
        rate = min(wanted / self.counts.sum(), SAMPLED_SHARE)
        sampling = _Sampling(evidence, self.shares, self.mark_shares, rate, (self.seed, stage))
        jobs = [
            _Job(example, n, self.gists[n], scores[n], unseen[self.folds[n]] if unseen else None)
            for n, example in enumerate(self.examples)
        ]
        title = f"fitting the site classifier, step {stage + 1} of {self.recipe.stages + 1}"
        results = self.workspace.map(title, sampling.advance, jobs)
        return [own for own, _ in results], [rows for _, rows in results if rows]

    def _stacked(self, parts: list[Rows]) -> tuple[Rows, np.ndarray]:
        """All the rows, and the fold of each. `parts` is used up."""
        folds = np.repeat(self.folds, [len(part.labels) for part in parts])
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        parts.clear()
        return rows, folds

    def _train(self, rows: Rows, folds: np.ndarray, stage: int) -> list[SiteNetwork]:
        """A network on all the rows, then one without each fold."""
        everything = np.arange(len(folds))
        subsets = [np.flatnonzero(folds != fold) for fold in range(self.folds.max() + 1)]
        subsets = [everything, *(some if len(some) else everything for some in subsets)]
        fit = partial(fit_network, rows, classes=self.classes, recipe=self.recipe)
        with ThreadPoolExecutor(self.workspace.cores) as pool:
            networks = pool.map(partial(fit, seed=self.seed + stage), subsets)
            return [self._without_emphasis(network) for network in networks]

    def _without_emphasis(self, network: SiteNetwork) -> SiteNetwork:
        *first, last = network.layers
        offset = last.offset.copy()
        offset[: self.classes] += EMPHASIS * np.log(self.shares)
        return SiteNetwork((*first, Affine(last.weights, offset)))


def _blend(earlier: np.ndarray, latest: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * earlier.astype(np.float32) + share * latest.astype(np.float32)


def _folds(examples: Sequence[Example[Sites]], counts: np.ndarray, seed: int) -> np.ndarray:
    """The fold of each example. Rare classes spread over them."""
    rarest = np.where(counts > 0, (counts > 0).sum(axis=0), np.inf).argmin(axis=1).tolist()
    units = [example.group for example in examples]
    if len(set(units)) < 2 or len({example.number for example in examples}) < FOLDS:
        # One large image must do with its windows.
        windows = [(example.view.image.digest, example.view.window) for example in examples]
        units = [windows.index(window) for window in windows]
    folds = Splitter(units, rarest, seed).folds(FOLDS)
    fold_of = {unit: number for number, fold in enumerate(folds) for unit in fold}
    return np.array([fold_of[unit] for unit in units])
