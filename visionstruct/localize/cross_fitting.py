"""Models like the final one that have each not seen a fold, for their boxes on that fold."""

from collections.abc import Sequence
from dataclasses import replace

from visionstruct.learning.examples import Example, Truth
from visionstruct.learning.learner import Learner, Predictor
from visionstruct.learning.search import ROUGH_TOLERANCE
from visionstruct.learning.tuner import Tuned, Tuner


def fit_without(
    tuner: Tuner,
    learner: Learner[Truth, Predictor],
    examples: Sequence[Example[Truth]],
    tuned: Tuned[Predictor],
    folds: Sequence[set[int]],
) -> list[Predictor]:
    """Fit a predictor without each fold, at the C of `tuned`, which held out the first.

    There are fewer if training is stopped.
    """
    predictors = [tuned.rehearsed] if tuned.rehearsed else []
    while len(predictors) < len(folds) and not tuner.should_stop():
        fold, step = folds[len(predictors)], f"without fold {len(predictors) + 1}"
        with learner.pose([example for example in examples if example.group not in fold]) as posed:
            # A rough fit ends near its start, and the usual start has seen this fold.
            afresh = replace(posed, usual_C=tuned.fit.C, start=None)
            predictors.append(
                posed.predictor(tuner.trial(tuned.fit.name, step, afresh, ROUGH_TOLERANCE))
            )
    return predictors
