"""A map with a Gaussian blob on each object, as the site classifier or U-Nets regress it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from visionstruct.datasets.records import Objects
from visionstruct.features.grids import Shape
from visionstruct.features.views import View, is_grey, view_like
from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.tuner import Tuner
from visionstruct.learning.workspace import Workspace
from visionstruct.localize.points.unet_map import UNetMap, Window, fit_unets, restain
from visionstruct.persistence.archive import storable
from visionstruct.sites.cascade import Cascade
from visionstruct.sites.cross_fitting import FOLDS, CrossFitting
from visionstruct.sites.logits import Logits
from visionstruct.sites.network import Hyperparameters
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.settings import SiteSettings
from visionstruct.sites.truth import Sites

# These were chosen on marrow's training images, with each patient held out in turn.
BLOB, HEIGHT = 1.3, 0.8  # a blob's deviation in sites, and its peak, which leaves room for overlaps
NETWORK = SiteSettings(Hyperparameters((48, 24), 2, 400_000, 4, 0.1, 0.5), ensemble=True)
STAINS = 4  # the recoloured copies of each window
FEW_SITES = 8_000_000  # the budget of sites for the windows and their copies

_CORE = 0.3  # a site counts as object from this share of a blob's peak


@storable("density/2")
@dataclass(frozen=True, eq=False)
class Density:
    resolution: Resolution
    cascade: Cascade | None
    unets: UNetMap | None = None  # with both, their maps are averaged

    def __call__(self, view: View) -> np.ndarray:
        """Predict each class's map, as (classes, rows, columns) over the view's sites."""
        resolution, whole = self.resolution, None
        for tile in resolution.tiles(view):
            maps = self._maps(tile.view, resolution.shape(tile.view))
            if whole is None:
                shape = resolution.shape(resolution.scaled(view))
                whole = np.empty((len(maps), *shape), np.float32)
            own = whole[:, *tile.place]
            top, left = ((span.start or 0) // resolution.stride for span in tile.own_pixels)
            short = np.maximum(np.add(own.shape, (0, top, left)) - maps.shape, 0)  # by rounding
            maps = np.pad(maps, [(0, n) for n in short], "edge")
            own[:] = maps[:, top : top + own.shape[1], left : left + own.shape[2]]
        assert whole is not None
        return whole

    def _maps(self, view: View, shape: Shape) -> np.ndarray:
        maps = [self.cascade(view, shape)[1].boundaries] if self.cascade else []
        maps += [self.unets(view.channels(shape))] if self.unets else []
        return np.mean(maps, axis=0)


class Fitted(NamedTuple):
    density: Density
    maps: list[np.ndarray]  # each window's out-of-fold map
    folds: np.ndarray  # each window's fold


def fit_density(
    workspace: Workspace,
    windows: Sequence[Example[Objects]],
    labels: Sequence[str],
    resolution: Resolution,
    seed: int,
    settings: SiteSettings,
) -> Fitted:
    """Train the site classifier on the blobs."""
    seen = [
        replace(w.with_truth(_blobs(w, labels, resolution)), view=resolution.scaled(w.view))
        for w in windows
    ]
    # With few images the folds are made of windows, and a copy would leak into another fold.
    if len({one.number for one in seen}) >= FOLDS and len({one.group for one in seen}) > 1:
        copies = min(STAINS, FEW_SITES // sum(one.truth.labels.size for one in seen) - 1)
        random = np.random.default_rng(seed)
        seen += [_restained(one, random) for one in seen * copies]
    workspace.prepared(views_of(seen))
    fitting = CrossFitting(workspace, seen, 2, settings, seed)
    cascade, scores = fitting.fit(fitting.choose_features(), scored=len(windows))
    maps = [Logits(own, 2).boundaries for own in scores]
    return Fitted(Density(resolution, cascade), maps, fitting.folds[: len(windows)])


def with_unets(
    tuner: Tuner,
    fitted: Fitted,
    windows: Sequence[Example[Objects]],
    labels: Sequence[str],
    turns: Sequence[int],
) -> dict[str, Fitted]:
    """Train U-Nets on the same folds. Returns the maps to choose from, by their names."""
    resolution, own = fitted.density.resolution, []
    for window in windows:
        blobs = _blobs(window, labels, resolution)
        pixels = resolution.scaled(window.view).channels(blobs.shape)
        maps = np.ascontiguousarray(blobs.boundaries.transpose(1, 2, 0))
        points = in_sites(window.truth.boxes[:, :2], window.view, blobs.shape)
        own.append(Window(np.ascontiguousarray(pixels), maps, points, window.weight))
    if not (trained := fit_unets(tuner, own, fitted.folds, turns)):
        return {}
    unets, held_out = trained
    both = [(a + b) / 2 for a, b in zip(held_out, fitted.maps, strict=True)]
    return {
        "U-Nets": Fitted(Density(resolution, None, unets), held_out, fitted.folds),
        "the mean of both": Fitted(replace(fitted.density, unets=unets), both, fitted.folds),
    }


def in_sites(points: np.ndarray, view: View, shape: Sequence[int]) -> np.ndarray:
    """Convert a view's points to x and y on its grid, where a site's centre is a whole number."""
    return points * np.divide(shape[::-1], view.size) - 0.5


def _blobs(window: Example[Objects], labels: Sequence[str], resolution: Resolution) -> Sites:
    shape, truth = resolution.shape(resolution.scaled(window.view)), window.truth
    places = in_sites(truth.boxes[:, :2], window.view, shape).clip(0, np.subtract(shape[::-1], 1))
    classes = np.array([labels.index(label) for label in truth.labels], int)
    maps, first = np.zeros((len(labels), *shape), np.float32), np.floor(places)
    for step in (0, 0), (0, 1), (1, 0), (1, 1):  # each point is shared among four sites
        x, y = np.minimum(first + step, np.subtract(shape[::-1], 1)).astype(int).T
        np.add.at(maps, (classes, y, x), np.prod(1 - np.abs(first + step - places), axis=1))
    # Do not reflect: that would double a blob at the edge, and make cut objects look certain.
    maps = ndimage.gaussian_filter(maps, (0, BLOB, BLOB), mode="constant")
    maps *= np.float32(2 * np.pi * BLOB**2)
    return Sites((maps.sum(axis=0) > _CORE).astype(np.int16), np.minimum(HEIGHT * maps, 1), None)


def _restained(window: Example[Sites], random: np.random.Generator) -> Example[Sites]:
    """Copy a window in other tones and colours, so that those cannot identify its image."""
    values = window.view.channels(window.truth.shape)
    values = restain(values, random, grey=is_grey(values), lit=bool(np.median(values) > 0.5))
    return replace(window, view=view_like(window.view, values))
