"""Correcting a predicted mask with strokes, by geodesic distance and a second cut.

A stroke that contradicts the mask claims the sites that it reaches along paths of like colour and
like logits (Criminisi, Sharp and Blake 2008), unless a stroke of another class is nearer. A
contrast-sensitive cut then places the boundary. What no such stroke reaches stays as it was.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from visionstruct.features.views import View
from visionstruct.inference import alpha_expansion, grid_edges
from visionstruct.persistence.compiled_cache import njit
from visionstruct.problems.grid import VOID_SITE
from visionstruct.segment.weak.truth import strokes_on_sites
from visionstruct.sites.resolution import Region
from visionstruct.sites.truth import nearest, shrunk

BLOCK, MARGIN = 192, 64  # the sites along a block that is corrected at once, and its context
LEVELS_PER_LOGIT = 16  # the quantisation of a map of margins
_CERTAIN = 1000.0  # a score that no edge can outweigh


class Spread(NamedTuple):
    reach: float  # how far a correction spreads over a flat picture, in sites
    contrast: float  # the distance added by a colour step of average size
    logit: float  # the distance added by a step in log odds of the median margin
    trust: float  # how strongly the model resists where it is surer than under the stroke
    smoothing: float  # an edge's cost where the picture is flat, relative to a stroke's pull


# The settings for an image seen whole (True) and in tiles, chosen on training images by
# benchmarks/corrections.py. Tiles get less smoothing than suits cells, to spare thin lines.
SPREADS = {True: Spread(35, 0.7, 20.0, 3.0, 7.0), False: Spread(25, 1.0, 10.0, 2.0, 3.0)}


@dataclass(frozen=True, eq=False)
class Mendable:
    """A predicted mask at the image's size, which strokes can correct."""

    view: View
    labels: np.ndarray  # class numbers
    margins: np.ndarray  # the margin by which each label's logit leads
    site: float  # the width of a site, in pixels
    object_centric: bool

    def mended(self, strokes: np.ndarray) -> np.ndarray:
        """Return the labels, corrected by strokes.

        `strokes` holds class numbers, and VOID_SITE where nothing is painted.
        """
        labels = self.labels.astype(np.promote_types(self.labels.dtype, np.uint8))
        self.mend(labels, strokes, np.s_[0 : labels.shape[0], 0 : labels.shape[1]])
        return labels

    @property
    def reach(self) -> int:
        """How many pixels from a stroke `mend` may change."""
        return round(BLOCK * self.site) + round(MARGIN * self.site)

    def mend(
        self, labels: np.ndarray, strokes: np.ndarray, changed: Region, unpainted: int = VOID_SITE
    ) -> None:
        """Bring `labels` up to date, in place, after the strokes have `changed` there."""
        spans = map(self._spans, labels.shape, changed)
        for (rows, own_rows), (columns, own_columns) in product(*spans):
            window = rows, columns
            own = strokes[window].astype(np.int16)
            found = self._in_window(window, np.where(own == unpainted, VOID_SITE, own))
            labels[window][own_rows, own_columns] = found[own_rows, own_columns]

    def _spans(self, length: int, changed: slice) -> Iterator[Region]:
        """Yield, along one axis, each affected block with its margins, and the block's place in
        that.
        """
        block, margin = (round(sites * self.site) for sites in (BLOCK, MARGIN))
        for start in range(0, length, block):
            first, end = max(start - margin, 0), min(start + block + margin, length)
            if first < changed.stop and changed.start < end:
                yield slice(first, end), slice(start - first, start + block - first)

    def _in_window(self, window: Region, strokes: np.ndarray) -> np.ndarray:
        labels, painted = self.labels[window], strokes != VOID_SITE
        if not (painted & (strokes != labels)).any():
            return labels
        rows, columns = window
        shape = max(round(len(labels) / self.site), 1), max(round(len(labels.T) / self.site), 1)
        view = replace(self.view, window=(columns.start, rows.start, columns.stop, rows.stop))
        before = nearest(labels, shape)
        after = _spread(
            np.moveaxis(view.channels(shape), 2, 0),
            before,
            nearest(self.margins[window], shape) / np.float32(LEVELS_PER_LOGIT),
            strokes_on_sites(strokes, shape),
            SPREADS[self.object_centric],
        )
        near = nearest(ndimage.maximum_filter(after != before, 3), labels.shape)
        return np.where(painted, strokes, np.where(near, shrunk(after, labels.shape), labels))


def _spread(
    picture: np.ndarray, labels: np.ndarray, margins: np.ndarray, strokes: np.ndarray, how: Spread
) -> np.ndarray:
    painted = strokes != VOID_SITE
    if not (mending := painted & (strokes != labels)).any():
        return labels
    steps = [np.linalg.norm(np.diff(picture, axis=axis), axis=0).ravel() for axis in (1, 2)]
    usual = np.concatenate([[0], *steps]).mean() + 1e-4
    picture = np.moveaxis(picture, 0, 2) / np.float32(usual)
    # Normalise, since models differ in their logits' scale.
    margins = margins / max(float(np.median(margins)), 1)
    classes = np.union1d(labels, strokes[painted])
    scores = np.where(labels[..., None] == classes, 0, -_CERTAIN)
    reached = np.zeros(labels.shape, bool)
    for number in np.unique(strokes[mending]):
        odds = np.where(labels == number, margins, -margins)
        planes = np.dstack([how.contrast * picture, how.logit * odds]).astype(np.float32)
        sources = mending & (strokes == number)
        own = _geodesic(planes, sources)
        limit = np.minimum(_geodesic(planes, painted & (strokes != number)), how.reach)
        pull = (limit - own) / np.maximum(limit, 1)
        free = (pull > -1) & (labels != number)
        # The model resists only where it is surer than at the nearest stroke, which overruled it.
        nearest_stroke = ndimage.distance_transform_edt(~sources, None, False, True)
        surer = np.maximum(margins - margins[*nearest_stroke], 0)
        scores[free, np.searchsorted(classes, number)] = (pull - how.trust * surer)[free]
        reached |= free
    scores[painted, np.searchsorted(classes, strokes[painted])] = 2 * _CERTAIN
    (box,) = ndimage.find_objects(ndimage.maximum_filter(reached | mending, 3).view(np.uint8))
    edges, colours = grid_edges(labels[box].shape), picture[box].reshape(-1, picture.shape[2])
    costs = how.smoothing * np.exp(
        -np.sum((colours[edges[:, 0]] - colours[edges[:, 1]]) ** 2, 1) / 4
    )
    found = labels.astype(np.int16)
    best = alpha_expansion(scores[box].reshape(-1, len(classes)), edges, costs)
    found[box] = classes[best].reshape(found[box].shape)
    return found


@njit(nogil=True, fastmath=True)
def _geodesic(planes: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Compute geodesic distances by four raster sweeps, which follow a path through two turns.

    `planes` is (rows, columns, values), and a step's length is its own plus the distance between
    its ends' values.
    """
    height, width, count = planes.shape
    distances = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            distances[y, x] = 0 if sources[y, x] else 1e6
    for sweep in range(4):
        way = 1 - 2 * (sweep % 2)
        for row in range(height):
            y = row if way > 0 else height - 1 - row
            for column in range(width):
                x = column if way > 0 else width - 1 - column
                for step in range(4):
                    v, u = (y, x - way) if step == 3 else (y - way, x + step - 1)
                    if 0 <= v < height and 0 <= u < width and distances[v, u] + 1 < distances[y, x]:
                        apart = 0.0
                        for n in range(count):
                            apart += (planes[y, x, n] - planes[v, u, n]) ** 2
                        length = (1.0 if step % 2 else 1.414) + np.sqrt(apart)
                        distances[y, x] = min(distances[y, x], distances[v, u] + length)
    return distances
