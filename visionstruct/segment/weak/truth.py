"""Converting boxes to rough masks, and boxes or strokes to a grid of sites."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.convention import MaskConvention, is_all, parse_values
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.records import Objects
from visionstruct.errors import DataError
from visionstruct.features.grids import Shape
from visionstruct.problems.grid import VOID_SITE


@dataclass(frozen=True, eq=False)
class BoxedMask(Mask):
    """A first guess at a mask from boxes: an ellipse in each box, and void in a difficult one."""

    size: Size
    boxes: np.ndarray
    classes: np.ndarray  # each box's class value, or VOID_SITE
    convention: MaskConvention

    def values(self) -> np.ndarray:
        return ellipses(self.size[::-1], self.boxes, self.classes, 1.0)


def boxed_masks(
    objects: Sequence[Objects], sizes: Sequence[Size], classes: str | Sequence[int | str] | None
) -> list[Mask]:
    names = sorted(
        {
            a
            for one in objects
            for a, hard in zip(one.labels, one.difficult, strict=True)
            if not hard
        }
    )
    if not names:
        raise DataError("the training images hold no boxes, or only difficult ones")
    values, legend = dict.fromkeys(names, 1), None
    if classes:
        words = [classes] if isinstance(classes, str) else list(map(str, classes))
        values = {name: n for n, name in enumerate(names, 1)}
        chosen = (
            values.values()
            if is_all(words)
            else parse_values("--classes", words, values, names_only=True)
        )
        values = {name: value for name, value in values.items() if value in chosen}
        legend = {0: "background"} | {value: name for name, value in values.items()}
    convention, masks = MaskConvention(numbered=True, legend=legend), list[Mask]()
    for one, size in zip(objects, sizes, strict=True):
        own = np.array([values.get(label, 0) for label in one.labels], int)
        kept = (own > 0) | (one.difficult & (classes is None))
        masks.append(
            BoxedMask(
                size, one.boxes[kept], np.where(one.difficult, VOID_SITE, own)[kept], convention
            )
        )
    return masks


def spans(box: np.ndarray, shape: Shape) -> tuple[slice, slice]:
    """Return the rows and the columns whose middles lie in a box: at least one, if it is inside."""
    low = np.clip(np.rint(box[:2]), 0, None).astype(int)
    high = np.where(box[2:] > 0, np.maximum(np.rint(box[2:]), low + 1), 0).astype(int)
    return slice(min(low[1], shape[0]), min(high[1], shape[0])), slice(
        min(low[0], shape[1]), min(high[0], shape[1])
    )


def distances(box: np.ndarray, place: tuple[slice, slice]) -> np.ndarray:
    """Return each site's distance from a box's middle, scaled so that its ellipse is at 1."""
    y, x = (np.arange(span.start, span.stop) + 0.5 for span in place)
    middle, half = (box[:2] + box[2:]) / 2, np.maximum((box[2:] - box[:2]) / 2, 1)
    return np.hypot((y[:, None] - middle[1]) / half[1], (x - middle[0]) / half[0])


def ellipses(shape: Shape, boxes: np.ndarray, classes: np.ndarray, share: float) -> np.ndarray:
    """Draw each box's class as an ellipse of this share of its sides, with smaller boxes on top."""
    labels = np.zeros(shape, np.int16)
    for row in np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(axis=1), kind="stable"):
        place = spans(boxes[row], shape)
        inside = distances(boxes[row], place) <= (np.inf if classes[row] == VOID_SITE else share)
        labels[place][inside] = classes[row]
    return labels


def strokes_on_sites(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """Shrink strokes to a grid.

    A site takes the class that most of its painted pixels have, however few those are.
    """
    if labels.shape == shape:
        return labels.astype(np.int16)
    sites = np.full(shape, VOID_SITE, np.int16)
    y, x = np.nonzero(labels != VOID_SITE)
    places = (2 * y + 1) * shape[0] // (2 * labels.shape[0]) * shape[1]
    places += (2 * x + 1) * shape[1] // (2 * labels.shape[1])
    pairs, counts = np.unique(places << 16 | labels[y, x], return_counts=True)
    pairs = pairs[np.argsort(counts, kind="stable")]
    sites.ravel()[pairs >> 16] = pairs & 0xFFFF
    return sites
