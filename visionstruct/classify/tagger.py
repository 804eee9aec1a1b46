"""Tagging: a regression scores each tag alone, and `MultiLabel` decides them together.

The structured model learns from scores that left each image out. On its own training images a
regression is so sure that no other tag could ever matter.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from visionstruct.classify.abstention import calibrated
from visionstruct.classify.doubts import doubted_tags
from visionstruct.classify.learner import Descriptors
from visionstruct.classify.predictor import Label
from visionstruct.datasets.tables.tags import joined, tags_in
from visionstruct.errors import DataError
from visionstruct.features.encoders import Affine
from visionstruct.features.ridge import fit_regression
from visionstruct.features.views import Extractor
from visionstruct.learning.estimator import Trained
from visionstruct.learning.examples import Example, views_of, weights_of, with_mirrors
from visionstruct.learning.learner import Posed
from visionstruct.learning.probabilities import fit_sigmoids
from visionstruct.learning.tuner import Tuner
from visionstruct.metrics.baselines import commonest_class
from visionstruct.metrics.tags import tag_metrics
from visionstruct.persistence.archive import storable
from visionstruct.problems.multilabel import MAX_LISTED_LABELS, MultiLabel
from visionstruct.ssvm.problem import labelling_of
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

NAME = "the tagger"
USUAL_C_PER_EXAMPLE = 0.3  # where the search for C is centred
SCORE_GAIN = 3.0  # scales the regression's scores, so that the bias is cheap to learn
_LEAST_MARGIN = 1e-6  # keeps a score strictly on the side of zero that the structured model chose

Tags = tuple[Label, ...]


@storable("tag-predictor/1")
@dataclass(frozen=True, eq=False)
class TagPredictor:
    extractor: Extractor
    classes: tuple[Label, ...]
    regression: Affine
    problem: MultiLabel
    w: np.ndarray
    gain: float = SCORE_GAIN

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Score each tag: positive if it is in the best labelling, and ranked by the regression."""
        return self.decided(self.regression(vectors))

    def decided(self, alone: np.ndarray) -> np.ndarray:
        found = self.problem.batch_inference(list(self.inputs(alone)), self.w)
        given = np.array([labelling_of(answer) for answer in found], bool)
        ranks = np.clip(alone, -1 + _LEAST_MARGIN, 2 - _LEAST_MARGIN).astype(float)
        return np.where(given, ranks + 1, ranks - 2) / 3

    def inputs(self, alone: np.ndarray) -> np.ndarray:
        return self.gain * np.clip(alone, 0, 1).astype(float)


def as_tags(given: Sequence[Any]) -> list[Tags]:
    """Read each image's tags, sorted, from lists, strings joined by ";", or rows of 0 and 1."""
    rows = [tags_in(one) if isinstance(one, str) else one for one in given]
    try:
        lists = [np.asarray(list(row)).tolist() for row in rows]
    except TypeError:
        raise DataError("with tags, each image needs a list of them, which may be empty") from None
    if len({len(row) for row in lists}) == 1 and lists[0][1:] and np.isin(lists, (0, 1)).all():
        return [tuple(np.flatnonzero(row).tolist()) for row in lists]
    return [tuple(sorted(set(row))) for row in lists]


def usable_tags(truths: Sequence[Tags], warnings: list[str]) -> tuple[Label, ...]:
    """Return the tags that have two examples or more: one to learn from, and one to hold out."""
    counts = Counter(tag for tags in truths for tag in tags)
    if joined := [str(tag) for tag in counts if ";" in str(tag)]:
        raise DataError(
            f"the tag {joined[0]!r} contains a semicolon, which separates tags in CSV files; "
            "rename it"
        )
    single = ", ".join(sorted(str(tag) for tag, count in counts.items() if count == 1))
    usable = tuple(sorted(tag for tag, count in counts.items() if count > 1))
    if not usable:
        held = f"these have only one: {single}" if single else "the images have no tags"
        raise DataError(f"a tag needs two examples or more, and {held}")
    if single:
        warnings.append(f"tags with only one example cannot be learned, and are left out: {single}")
    return usable


def train_tagger(
    tuner: Tuner, descriptors: Descriptors, examples: Sequence[Example[Tags]], mirror: bool
) -> Trained[TagPredictor]:
    classes = usable_tags([example.truth for example in examples], tuner.warnings)
    marked = [e.with_truth(np.array([tag in e.truth for tag in classes], int)) for e in examples]
    seen = with_mirrors(marked, lambda same: same) if mirror else marked
    truths = np.array([example.truth for example in seen])
    regression, alone = fit_regression(
        descriptors.of(views_of(seen)), truths.astype(float), [e.group for e in seen]
    )
    plain = [not example.view.mirrored for example in seen]
    alone, truths = alone[plain], truths[plain]
    edges = "full" if len(classes) <= MAX_LISTED_LABELS else "tree"
    problem = MultiLabel(len(classes), edges).fitted_to(list(alone), list(truths))
    blank = TagPredictor(descriptors.extractor, classes, regression, problem, np.zeros(0))
    by_image = dict(zip((e.number for e in marked), alone, strict=True))
    learner = _TagLearner(blank, by_image, truths.mean(axis=0))
    predictor, fit = tuner.fit(NAME, learner, marked)
    scores = predictor.decided(alone)
    sigmoids = fit_sigmoids(list(scores.T), list(truths.T > 0))
    calibration = calibrated(sigmoids, scores, truths > 0, [example.group for example in marked])
    usual = commonest_class(joined(example.truth) for example in examples)
    return Trained(predictor, usual, [fit], calibration, doubted_tags(marked, alone, classes))


@dataclass(frozen=True)
class _TagLearner:
    blank: TagPredictor
    alone: dict[int, np.ndarray]  # each image's leave-one-out scores
    shares: np.ndarray  # the share of the images that have each tag

    def stratum(self, truth: np.ndarray) -> int:
        return int(np.where(truth, self.shares, np.inf).argmin()) if truth.any() else -1

    @contextmanager
    def pose(self, examples: Sequence[Example[np.ndarray]]) -> Iterator[Posed[TagPredictor]]:
        inputs, truths = list(self.blank.inputs(self._alone(examples))), [e.truth for e in examples]
        posing = self.blank.problem, inputs, truths, Workers(), None, weights_of(examples)
        with open_training_set(*posing) as training_set:
            usual_C = USUAL_C_PER_EXAMPLE * len(examples)
            yield Posed(
                partial(solve, training_set), lambda w: replace(self.blank, w=w), usual_C, True
            )

    def score(self, predictor: TagPredictor, examples: Sequence[Example[np.ndarray]]) -> float:
        return _f1(examples, predictor.decided(self._alone(examples)) > 0)

    def baseline_score(self, examples: Sequence[Example[np.ndarray]]) -> float:
        return _f1(examples, np.tile(self.shares > 0.5, (len(examples), 1)))

    chance_score = baseline_score

    def _alone(self, examples: Sequence[Example[np.ndarray]]) -> np.ndarray:
        return np.array([self.alone[example.number] for example in examples])


def _f1(examples: Sequence[Example[np.ndarray]], given: np.ndarray) -> float:
    return tag_metrics(np.array([example.truth for example in examples]) > 0, given)["micro_f1"]
