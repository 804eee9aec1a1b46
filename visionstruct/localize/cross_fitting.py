"""Cross-fitting the localizer, to get held-out boxes for its thresholds."""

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
    predictors = [tuned.held_out_model] if tuned.held_out_model else []
    while len(predictors) < len(folds) and not tuner.should_stop():
        fold, step = folds[len(predictors)], f"without fold {len(predictors) + 1}"
        with learner.pose([example for example in examples if example.group not in fold]) as posed:
            # Start cold: the usual start has seen this fold, and a rough fit stays near its start.
            cold = replace(posed, usual_C=tuned.fit.C, start=None)
            predictors.append(
                posed.predictor(tuner.trial(tuned.fit.name, step, cold, ROUGH_TOLERANCE))
            )
    return predictors
