"""Points as labels. A point is a box with no size, and a prediction within its reach finds it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.boxes.objects import Annotation, LabelledBox
from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.records import Objects
from visionstruct.errors import DataError

FARTHEST = 0.05  # the largest reach, as a share of an image's longer side
NEAREST = 2.0  # the smallest reach, in pixels


def point_annotation(
    file: object, points: Iterable[tuple[str, float, float, str]], size: Size | None = None
) -> Annotation:
    """Make an annotation from points, each given as its class, x, y and place in the file."""
    boxes = [LabelledBox(label, (x, y, x, y), place) for label, x, y, place in points]
    return Annotation(file, boxes, size, points=True)


def with_reach(truths: Sequence[Objects], images: Sequence[ImageSource]) -> list[Objects]:
    """Give all point labels one matching radius: half the median distance to a
    nearest neighbour."""
    kinds = {bool(t.reach): i.name for t, i in zip(truths, images, strict=True) if t.labels}
    if True not in kinds:
        return list(truths)
    if False in kinds:
        raise DataError(
            f"{kinds[True]} is labelled with points, and {kinds[False]} with boxes; label all the "
            "images one way"
        )
    from scipy.spatial import KDTree

    places = [np.unique(truth.boxes[:, :2], axis=0) for truth in truths if truth.labels]
    spacing = np.median(np.concatenate([KDTree(own).query(own, 2)[0][:, 1] for own in places]))
    reach = min(spacing / 2, FARTHEST * np.median([max(image.size) for image in images]))
    return [replace(truth, reach=float(max(reach, NEAREST))) for truth in truths]
