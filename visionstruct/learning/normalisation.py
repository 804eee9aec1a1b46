"""Choosing which images have their exposure corrected, by a quick forest in cross-validation.

Correcting is the safer choice, so absolute values must show clearly that they matter.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.splits.groups import Splitter
from visionstruct.features.grids import Shape
from visionstruct.learning.background import Blocks
from visionstruct.learning.examples import Example, Truth
from visionstruct.learning.exposure import Exposure, Normalisation, fit_exposure
from visionstruct.learning.workspace import Workspace

SIDE = 160  # the forest sees an image at this many pixels along its longer side
# The most images in the trial: with one label each, and with a map of labels.
MOST_LABELLED_IMAGES, MOST_LABEL_MAPS = 240, 48
PIXELS_PER_IMAGE = 100  # the pixels sampled from an image, shared among its classes
FOLDS, TREES = 3, 16  # the trial's folds, and its forest's trees
# A clear gain: the error falls by this share, by this amount, and by this many standard errors.
CLEAR_SHARE, CLEAR_GAIN, CLEAR_SIGMAS = 0.25, 0.02, 2
# `fixed` turns exposure correction off, so it needs more evidence: two standard errors arise by
# chance.
FIXED_SIGMAS = 3

_IN_WORDS = {
    "per-image": ("each image is scaled by its background", "the exposures vary"),
    "outliers": ("none", "unusually dark or bright images will be rescaled"),
    "fixed": ("none", "held-out images show that absolute values matter"),
}

# Gives an image's class, or a grid of each cell's class with -1 for none.
LabelMap = Callable[[Example[Truth], Shape], np.ndarray]


def choose_normalisation(
    workspace: Workspace,
    examples: Sequence[Example[Truth]],
    surveys: Sequence[Sequence[Blocks]],
    label_map: LabelMap[Truth],
    seed: int,
) -> Normalisation:
    """Choose which images have their exposure corrected.

    `surveys` has the blocks of each example's image.
    """
    exposure = fit_exposure(surveys, examples[0].view.image.intensities, "per-image")
    chosen: Normalisation = "per-image" if exposure.is_varied else "outliers"
    if errors := _held_out_errors(workspace, examples, surveys, exposure, label_map, seed):
        fixed, own = errors
        if _is_lower(fixed, own, CLEAR_SHARE, FIXED_SIGMAS):
            chosen = "fixed"
        elif _is_lower(fixed, own, 0, CLEAR_SIGMAS):
            chosen = "outliers"
    workspace.decide("Normalisation", *_IN_WORDS[chosen], "normalisation")
    return chosen


def _held_out_errors(
    workspace: Workspace,
    examples: Sequence[Example[Truth]],
    surveys: Sequence[Sequence[Blocks]],
    exposure: Exposure,
    label_map: LabelMap[Truth],
    seed: int,
) -> list[np.ndarray]:
    """Return each group's error without and with the correction, or [] if groups are too few."""
    if len({example.group for example in examples}) < FOLDS:
        return []
    most = MOST_LABEL_MAPS if label_map(examples[0], (1, 1)).ndim else MOST_LABELLED_IMAGES
    some = np.random.default_rng(seed).permutation(len(examples))[:most].tolist()
    jobs = [
        (examples[n], exposure.applied(examples[n].view.image, exposure.backgrounds(surveys[n])))
        for n in some
    ]
    rows = workspace.threaded("choosing the normalisation", partial(_rows, label_map, seed), jobs)
    groups = np.repeat([examples[n].group for n in some], [len(row[0]) for row in rows])
    labels, *either = map(np.concatenate, zip(*rows, strict=True))
    if len(set(groups.tolist())) < FOLDS:
        return []
    return [_errors(features, labels, groups, seed) for features in either]


def _rows(
    label_map: LabelMap[Truth], seed: int, job: tuple[Example[Truth], ImageSource]
) -> tuple[np.ndarray, ...]:
    """Sample some labels of one image, and their features without and with its normalisation."""
    example, normalised = job
    shape = example.view.grid(min(SIDE, max(example.view.size)))
    labels = label_map(example, shape)
    either = [_features(image.channels(shape[::-1])) for image in (example.view.image, normalised)]
    if not labels.ndim:
        return labels[None], *(
            np.percentile(f[::4], (1, 25, 50, 75, 99), axis=0).reshape(1, -1) for f in either
        )
    labels, random = labels.ravel(), np.random.default_rng((seed, example.number))
    classes = np.unique(labels[labels >= 0])
    each = PIXELS_PER_IMAGE // max(len(classes), 2) + 1
    drawn = [random.choice(np.flatnonzero(labels == n), each) for n in classes]
    places = np.array(drawn, int).ravel()
    return labels[places], *(features[places] for features in either)


def _features(channels: np.ndarray) -> np.ndarray:
    """Compute (pixels, features): values at two scales, their difference, and slopes along each
    axis.
    """
    fine, broad = (gaussian_filter(channels, (sigma, sigma, 0)) for sigma in (0.7, 4))
    grey = fine.mean(axis=2, keepdims=True)
    slopes = [np.abs(grey - np.roll(grey, 1, axis)) for axis in (0, 1)]
    planes = np.dstack([fine, broad, fine - broad, *slopes, slopes[0] - slopes[1]])
    return planes.reshape(-1, planes.shape[2])


def _errors(features: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return each group's cross-validated error rate under a small forest."""
    from sklearn.ensemble import ExtraTreesClassifier

    wrong = np.zeros(len(labels))
    for fold in Splitter(groups.tolist(), labels.tolist(), seed).folds(FOLDS):
        out = np.isin(groups, list(fold))
        forest = ExtraTreesClassifier(TREES, max_features=0.5, max_depth=12, random_state=seed)
        wrong[out] = forest.fit(features[~out], labels[~out]).predict(features[out]) != labels[out]
    places = np.unique(groups, return_inverse=True)[1]
    return np.bincount(places, wrong) / np.bincount(places)


def _is_lower(errors: np.ndarray, others: np.ndarray, share: float, sigmas: float) -> bool:
    """Whether `errors` are below `others` by `share` of them, and by `sigmas` standard errors."""
    gains = others - errors
    noise = sigmas * gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(share * others.mean(), CLEAR_GAIN, noise))
