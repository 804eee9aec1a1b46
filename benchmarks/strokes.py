"""Simulated strokes: for each class, a few pieces of its skeleton in a true mask."""

import numpy as np
from scipy.ndimage import binary_dilation
from skimage.morphology import skeletonize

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
