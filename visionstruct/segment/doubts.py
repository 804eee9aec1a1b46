"""Masks that the site classifier, fitted without their image, does not believe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from visionstruct.metrics.segmentation import class_confusion
from visionstruct.segment.structured.patches import Patches
from visionstruct.summary import Doubt

DOUBTED_SHARE = 0.25  # of the sites in question
FEW_SITES = 50  # are added to those, so that a speck in an empty image is no strong doubt


def doubted_masks(patches: Patches, names: Sequence[str]) -> Iterator[Doubt]:
    counts: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((len(names), len(names))))
    views = {window.number: window.view for window in patches.windows}
    for window in patches.windows:
        if not window.view.mirrored:
            truth, found = window.truth.sites.labels, patches.logits(window).labels
            counts[window.number] += class_confusion(truth, found, len(names))[:, :-1]
    for number, own in counts.items():
        wrong = own - np.diag(own.diagonal())
        in_question = own.sum() - own[0, 0] * (len(names) == 2)
        true, found = np.unravel_index(wrong.argmax(), wrong.shape)
        if (share := wrong.sum() / (in_question + FEW_SITES)) > DOUBTED_SHARE:
            reason = (
                f"{share:.0%} in doubt: most often {names[true]} that looks like {names[found]}"
            )
            yield Doubt(views[number].name, views[number].image.digest, float(share), reason)
