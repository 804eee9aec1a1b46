"""Cross-fitting the box head, and weighting it by what held-out images gain."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.features.encoders import softmax
from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.search import NO_GAIN
from visionstruct.learning.tuner import Tuner
from visionstruct.localize.box_head import CROP_CELLS, BoxHead
from visionstruct.localize.box_head_training import Samples, fit_box_head, hard_boxes, samples_of
from visionstruct.localize.calibration import Answers
from visionstruct.localize.detector import Detector
from visionstruct.localize.proposals import Proposals
from visionstruct.metrics.detection import ap_over_overlaps

FEWEST_OBJECTS = 60  # with fewer objects, a network would overfit
MOST_SAMPLES, MOST_NUMBERS = 24_000, 120_000_000  # the limits on crops, and on their values
MOST_COPIES, MOST_PROPOSALS = 16, 80  # jittered copies per object; proposals per image
# The weights of the head's score and of its corner offsets that held-out images choose among.
HEAD_WEIGHTS, DELTA_WEIGHTS = (0.0, 0.25, 0.45, 0.65, 0.85), (0.0, 0.6, 1.0)
LUCKY_OBJECTS = 2  # a lead of this many held-out objects may be chance

Mined = Mapping[Example[Objects], Proposals]  # from the last round of hard-negative mining


def add_box_head(
    tuner: Tuner,
    final: Detector,
    trials: Sequence[Detector],
    examples: Sequence[Example[Objects]],
    folds: Sequence[set[int]],
    symmetries: int,
    mined: Mined,
    wanted: bool,
) -> tuple[Detector, Answers]:
    """Add a box head if it raises the held-out AP. Also returns the held-out detections.

    Each of the `trials` is a detector that has not seen its fold.
    """
    workspace, box_head = tuner.workspace, None
    if wanted and sum((~e.truth.difficult).sum() for e in examples) >= FEWEST_OBJECTS:
        # The folds' networks together have seen every image, and their mean is steadier than one.
        left_out = folds if len(folds) > 1 else [*folds, set()]
        heads = _fit_box_heads(tuner, final, examples, left_out, symmetries, mined)
        box_head = replace(heads[0], networks=tuple(head.networks[0] for head in heads))
        final = replace(final, proposer=final.proposer.widened())
        trials = [
            replace(trial, proposer=trial.proposer.widened(), box_head=head)
            for trial, head in zip(trials, heads, strict=False)
        ]
    judged, outputs = [], []
    for trial, fold in zip(trials, folds, strict=True):
        unseen = [example for example in examples if example.group in fold]
        judged += unseen
        outputs += workspace.map("validating", trial.raw_outputs, views_of(unseen))
    truths = [example.truth for example in judged]

    def answers(detector: Detector) -> list[Detections]:
        return [detector.decide(*raw, e.view.size) for raw, e in zip(outputs, judged, strict=True)]

    if box_head:
        luck = LUCKY_OBJECTS / max(sum(len(truth.boxes) for truth in truths), 1)
        tuned, best = with_tuned_weights(
            final, lambda one: ap_over_overlaps(truths, answers(one)), luck
        )
        plain = ap_over_overlaps(truths, answers(final))
        reason = (
            f"the held-out AP over several overlaps is {best:.3f} with it, and {plain:.3f} without"
        )
        workspace.decide("Box head", "used" if best > plain else "none", reason, "no_review")
        final = replace(tuned, box_head=box_head) if best > plain else final
    return final, list(zip(judged, answers(final), strict=True))


def with_tuned_weights(
    detector: Detector, score: Callable[[Detector], float], luck: float
) -> tuple[Detector, float]:
    """Set the box head's two weights from held-out scores. Return the detector and its score.

    Each weight is a mean of its candidates, in which one that trails the best by `luck` counts a
    seventh as much. To take the best alone would let a few objects, and so the seed, decide.
    """
    detector = replace(detector, delta_weight=max(DELTA_WEIGHTS))
    for name, values in (("head_weight", HEAD_WEIGHTS), ("delta_weight", DELTA_WEIGHTS)):
        scores = [score(replace(detector, **{name: value})) for value in values]  # type: ignore[arg-type]
        votes = softmax(2 * np.array(scores) / max(luck, NO_GAIN))
        detector = replace(detector, **{name: round(float(votes @ values), 2)})  # type: ignore[arg-type]
    return detector, score(detector)


def _fit_box_heads(
    tuner: Tuner,
    detector: Detector,
    examples: Sequence[Example[Objects]],
    folds: Sequence[set[int]],
    symmetries: int,
    mined: Mined,
) -> list[BoxHead]:
    """Train a box head without each fold."""
    workspace, seed, cells = tuner.workspace, tuner.settings.seed, detector.cells
    half = min(MOST_SAMPLES, MOST_NUMBERS // (CROP_CELLS**2 * cells.features)) / 2
    counts = Counter(label for example in examples for label in example.truth.labels)
    # Sample each class in proportion to the square root of its count.
    rate = half / sum(math.sqrt(count) for count in counts.values())
    each = min(math.ceil(half / len(mined)), MOST_PROPOSALS)
    random, jobs = np.random.default_rng(seed), []
    for number, example in enumerate(examples):
        truth = example.truth
        copies = np.minimum([rate / math.sqrt(counts[a]) for a in truth.labels], MOST_COPIES)
        copies = (copies + random.random(len(copies))).astype(int) * ~truth.difficult
        found = np.zeros((0, 4))
        if example in mined:
            found = hard_boxes(mined[example], truth, each, random)
        jobs.append((example.view, truth, copies, found, (seed, number)))
    busy = [n for n, job in enumerate(jobs) if job[2].any() or len(job[3])]
    collect = partial(samples_of, cells, detector.labels)
    parts = workspace.map("collecting boxes", collect, [jobs[n] for n in busy])
    groups = np.repeat([examples[n].group for n in busy], [len(part.classes) for part in parts])
    samples = Samples(*map(np.concatenate, zip(*parts, strict=True)))
    del parts
    fit = partial(fit_box_head, cells, len(detector.labels), symmetries, seed, samples)
    subsets = [np.flatnonzero(~np.isin(groups, list(fold))) for fold in folds]
    return workspace.threaded("training the box head", fit, subsets)
