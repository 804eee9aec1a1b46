"""Clustering a class's objects by shape and pose, to initialise its components."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.localize.windows import Window, with_first
from visionstruct.problems.parts import Templates

MOST_COMPONENTS = 3  # the most that "auto" takes; each costs as much time as the first
FEWEST_MEMBERS = 30  # the objects needed for each component
ASPECT_WEIGHT = 1.5  # the log aspect's weight; the parts' vector has a length of about 3
ASPECT_MARGIN = 1.1  # the factor by which a component's aspects extend past its objects'
RESTARTS, STEPS = 12, 8  # of k-means; with fewer restarts, the seed decides the clusters


def split_components(
    templates: Templates, windows: Sequence[Window], wanted: int | None, seed: int
) -> tuple[Templates, list[Window]]:
    """Cluster the objects. Return templates with components, and windows with their poses."""
    views = np.array([_views(templates, window) for window in windows])
    count = wanted or np.clip(len(views) // FEWEST_MEMBERS, 1, MOST_COMPONENTS)
    chosen = _clustered(views, min(count, len(views)), np.random.default_rng(seed))
    clusters, flips = np.divmod(_distances(views, chosen).argmin(axis=1), templates.flips)
    components = np.unique(clusters, return_inverse=True)[1]
    firsts = [window.truth.first for window in windows if window.truth.first]
    aspects = np.log(templates.sizes[:, 0] / templates.sizes[:, 1])
    own = aspects[[first.size for first in firsts]]
    margin = math.log(ASPECT_MARGIN) * np.array([-1, 1])
    spans = [np.percentile(own[components == k], [0, 100]) for k in range(components.max() + 1)]
    owned = tuple(
        (int(a), int(b)) for a, b in (np.searchsorted(aspects, s + margin) for s in spans)
    )
    poses = (components * templates.flips + flips).tolist()
    posed = [
        with_first(window, first._replace(pose=pose))
        for window, first, pose in zip(windows, firsts, poses, strict=True)
    ]
    return replace(templates, owned=owned), posed


def _views(templates: Templates, window: Window) -> list[np.ndarray]:
    """Describe an object as a vector and, if mirroring is latent, its mirror image too."""
    first = window.truth.first
    assert first
    width, height = templates.sizes[first.size]
    aspect = np.float32(ASPECT_WEIGHT * math.log(width / height))
    patch = window.patches[first.patch]
    return [
        np.append(templates.gain * templates.parts(patch, *first[2:], bool(flipped)), aspect)
        for flipped in range(templates.flips)
    ]


def _distances(views: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return (objects, centres × flips) squared distances, less each object's squared length."""
    products = (views.reshape(-1, views.shape[2]) @ centres.T).reshape(
        *views.shape[:2], len(centres)
    )
    squared = (centres**2).sum(axis=1) - 2 * products
    return squared.swapaxes(1, 2).reshape(len(views), len(centres) * views.shape[1])


def _clustered(views: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Run k-means, in which each object takes its better flip, and return the centres."""
    tries = []
    for _ in range(RESTARTS):
        centres = views[random.choice(len(views), count, replace=False), 0]
        for _ in range(STEPS):
            clusters, flips = np.divmod(_distances(views, centres).argmin(axis=1), views.shape[1])
            facing = views[np.arange(len(views)), flips]
            centres = np.array([facing[clusters == k].mean(axis=0) for k in np.unique(clusters)])
        tries.append((_distances(views, centres).min(axis=1).sum(), centres))
    return min(tries, key=lambda one: one[0])[1]
