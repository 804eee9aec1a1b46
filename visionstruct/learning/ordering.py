"""Which images to label next: those that the model is unsure of, and that are unlike any so far."""

from collections.abc import Sequence

import numpy as np

from visionstruct.datasets.images.source import ImageSource
from visionstruct.features.appearance import Appearance

SURE_SHARE = 0.1  # the surest image's weight, where the least sure has about 1


def label_order(
    images: Sequence[ImageSource], uncertainties: Sequence[float], appearance: Appearance | None
) -> list[int]:
    """Order images by farthest-first traversal, weighted by the rank of their uncertainty.

    Unfamiliar images count as the most uncertain.
    """
    ranks = np.lexsort((uncertainties, [bool(image.unfamiliar) for image in images])).argsort()
    if appearance is None or not images:
        return np.argsort(-ranks).tolist()
    weights = SURE_SHARE + ranks / len(images)
    places = np.array([appearance.place(image) for image in images])
    apart = np.array([np.linalg.norm(appearance.references - one, axis=1).min() for one in places])
    order, left = list[int](), np.ones(len(images), bool)
    while left.any():
        order.append(int(np.argmax(np.where(left, weights * (apart + 1e-6), -1))))
        left[order[-1]] = False
        apart = np.minimum(apart, np.linalg.norm(places - places[order[-1]], axis=1))
    return order
