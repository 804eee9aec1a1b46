"""Predictors that ignore the image: what a model has to beat."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from visionstruct.datasets.records import VOID, ClassScores, Detections, Objects
from visionstruct.metrics.segmentation import resize_mask

# The side of the grid on which the baseline averages the masks.
MEAN_MASK_SIDE = 64

MeanBoxes = dict[str, tuple[float, float, float, float]]
Baseline = str | np.ndarray | MeanBoxes


def commonest_class(labels: Iterable[str]) -> str:
    """Return the most frequent label, and of several the first by name."""
    return Counter(sorted(labels)).most_common(1)[0][0]


def mean_mask(masks: Iterable[np.ndarray]) -> np.ndarray:
    """Return how often each place of the image is foreground, as a small square map."""
    foreground, known = np.zeros((2, MEAN_MASK_SIDE, MEAN_MASK_SIDE))
    for mask in masks:
        small = resize_mask(mask, (MEAN_MASK_SIDE, MEAN_MASK_SIDE))
        foreground += small == 1
        known += small != VOID
    return (foreground / np.maximum(known, 1)).astype(np.float32)


def mean_boxes(objects: Iterable[Objects], sizes: Iterable[tuple[int, int]]) -> MeanBoxes:
    """Return each class's mean box, in fractions of the image's size, without difficult boxes."""
    relative = defaultdict(list)
    for truth, size in zip(objects, sizes, strict=True):
        for box, label, difficult in zip(truth.boxes, truth.labels, truth.difficult, strict=True):
            if not difficult:
                relative[label].append(box / np.tile(size, 2))
    return {name: tuple(np.mean(relative[name], axis=0).tolist()) for name in sorted(relative)}


def baseline_scores(label: str, images: int) -> ClassScores:
    """Predict the same class for each of so many images."""
    return ClassScores((label,), np.zeros((images, 1)), (label,) * images)


def baseline_mask(mean: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Predict a mask of `size` (width, height) that is foreground where most masks were."""
    stretched = Image.fromarray(mean.astype(np.float32)).resize(size, Image.Resampling.BILINEAR)
    return (np.asarray(stretched) > 0.5).astype(np.uint8)


def baseline_detections(mean: MeanBoxes, size: tuple[int, int]) -> Detections:
    """Predict each class's mean box on an image of `size` (width, height)."""
    boxes = np.reshape(list(mean.values()), (-1, 4)) * np.tile(size, 2)
    return Detections(boxes, tuple(mean), np.ones(len(mean)))
