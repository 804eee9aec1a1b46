"""Suspected label errors: masks that disagree with the out-of-fold site classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from visionstruct.learning.examples import Example
from visionstruct.metrics.segmentation import class_confusion
from visionstruct.segment.structured.patches import Patch, Patches
from visionstruct.summary import Doubt

DOUBTED_SHARE = 0.25  # a mask is suspect if this share of its relevant sites disagree
FEW_SITES = 50  # added to the denominator, so that a speck in an empty image counts little


def doubted_masks(patches: Patches, names: Sequence[str]) -> Iterator[Doubt]:
    counts: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((len(names), len(names))))
    plain = defaultdict(list)
    for window in patches.windows:
        if not window.view.mirrored:
            truth, found = window.truth.sites.labels, patches.logits(window).labels
            counts[window.number] += class_confusion(truth, found, len(names))[:, :-1]
            plain[window.number].append(window)
    for number, own in counts.items():
        wrong = own - np.diag(own.diagonal())
        in_question = own.sum() - own[0, 0] * (len(names) == 2)
        true, found = np.unravel_index(wrong.argmax(), wrong.shape)
        if (share := wrong.sum() / (in_question + FEW_SITES)) > DOUBTED_SHARE:
            reason = (
                f"{share:.0%} in doubt: most often {names[true]} that looks like {names[found]}"
            )
            box = max(_largest_region(patches, w, int(true), int(found)) for w in plain[number])[1]
            image = plain[number][0].view.image
            yield Doubt(image.name, image.digest, float(share), reason, box)


def _largest_region(
    patches: Patches, window: Example[Patch], true: int, found: int
) -> tuple[int, tuple[float, ...]]:
    """Find the largest region of class `true` that is predicted as `found`: its size
    and its box."""
    taken = (window.truth.sites.labels == true) & (patches.logits(window).labels == found)
    regions, count = ndimage.label(taken, np.ones((3, 3)))
    if not count:
        return 0, ()
    sizes = np.bincount(regions.ravel())[1:]
    rows, columns = ndimage.find_objects(regions)[sizes.argmax()]
    frame = np.reshape(window.view.window or (0, 0, *window.view.image.size), (2, 2))
    shares = np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) / taken.shape[::-1]
    return int(sizes.max()), tuple((frame[0] + shares * (frame[1] - frame[0])).ravel().tolist())
