"""Simulated strokes: for each class, a few pieces of its skeleton in a true mask."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation
from skimage.morphology import skeletonize

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import Sample

PAINTED = 10  # images that get strokes
PIECES = 4
LENGTH = 0.2  # of the image's longer side
_STEPS = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]


def simulated_strokes(labels: np.ndarray, seed: int) -> np.ndarray:
    """From class numbers, negative for void, to a label image with each number plus one.

    A stroke is three pixels wide, but never leaves its class.
    """
    random, strokes = np.random.default_rng(seed), np.zeros(labels.shape, np.uint8)
    for number in np.unique(labels[labels >= 0]):
        free = set(map(tuple, np.argwhere(skeletonize(labels == number)).tolist()))
        painted = np.zeros(labels.shape, bool)
        for _ in range(PIECES):
            piece = [sorted(free)[random.integers(len(free))]] if free else []
            free -= set(piece)
            for y, x in piece:  # it grows along the skeleton as it is read
                painted[y, x] = True
                for near in [(y + down, x + across) for down, across in _STEPS]:
                    if near in free and len(piece) < LENGTH * max(labels.shape):
                        free.remove(near)
                        piece.append(near)
        strokes[binary_dilation(painted, np.ones((3, 3))) & (labels == number)] = number + 1
    return strokes


def splits(data: Path) -> tuple[list[Sample], Sequence[Sample]]:
    """The training images in a seeded order, and the test images."""
    opened = open_data("segment", data)
    training = opened.for_training().samples
    order = np.random.default_rng(0).permutation(len(training))
    return [training[n] for n in order], opened.for_evaluation().samples


def strokes_of(samples: Sequence[Sample]) -> list[np.ndarray]:
    return [simulated_strokes(sample.mask.labels(), n) for n, sample in enumerate(samples)]
