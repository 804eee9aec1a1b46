"""Suspected label errors: labels and tags that disagree with a leave-one-out regression."""

from collections.abc import Iterator, Sequence

import numpy as np

from visionstruct.features.ridge import fit_regression
from visionstruct.learning.examples import Example
from visionstruct.summary import Doubt

DOUBTED_TAG = 0.6  # a tag is suspect if the regression misses it by more than this


def doubted_labels(
    examples: Sequence[Example[int]], vectors: np.ndarray, classes: Sequence[object]
) -> Iterator[Doubt]:
    truths = np.array([example.truth for example in examples])
    groups = [example.group for example in examples]
    scores = fit_regression(vectors, np.eye(len(classes))[truths], groups)[1]
    for example, truth, own in zip(examples, truths, scores, strict=True):
        if (best := own.argmax()) != truth:
            reason = f"labelled {classes[truth]}, but looks like {classes[best]}"
            yield _doubt(example, own[best] - own[truth], reason)


def doubted_tags(
    examples: Sequence[Example[np.ndarray]], scores: np.ndarray, classes: Sequence[object]
) -> Iterator[Doubt]:
    for example, own in zip(examples, scores, strict=True):
        errors = np.where(example.truth, 1 - own, own)
        if errors[worst := errors.argmax()] > DOUBTED_TAG:
            reason = (
                "has the tag {}, but shows none" if example.truth[worst] else "may lack the tag {}"
            )
            yield _doubt(example, errors[worst], reason.format(classes[worst]))


def _doubt(example: Example, strength: float, reason: str) -> Doubt:
    return Doubt(example.view.name, example.view.image.digest, float(strength), reason)
