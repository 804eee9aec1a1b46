"""Cutting the training images into windows, and keeping as many as there is time for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.features.views import View, view_like
from visionstruct.learning.examples import Example
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.objects import number_objects
from visionstruct.segment.weak.truth import strokes_on_sites
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.truth import Sites, nearest, shrunk

WINDOW = 512  # the most sites along a side; much smaller windows would be mostly border
# An empty crop's side; crops and tries per window.
EMPTY_SIDE, EMPTY_FIELDS, EMPTY_TRIES = 64, 3, 20
GAINS = 0.15, 1.0  # the range of a copy's contrast, as a share of its original's
# The range of added noise, in units of the background's, and the shot noise's variance per unit of
# signal.
ADDED_NOISE, SHOT_NOISE = (0.0, 1.1), 0.1
MOST_LOGITS = 64_000_000  # the budget for all windows' sites times their scores


def training_windows(
    examples: Sequence[Example[MaskTruth]],
    resolution: Resolution,
    classes: int,
    seed: int,
    strokes: bool = False,
) -> list[Example[Sites]]:
    def on_sites(example: Example[MaskTruth]) -> np.ndarray:
        shape = resolution.shape(resolution.scaled(example.view))
        return (strokes_on_sites if strokes else shrunk)(example.truth.labels(), shape)

    cutter = replace(resolution, tile=min(resolution.tile, WINDOW), margin=0)
    everything = [
        (example, tile.view, tile.place)
        for example in examples
        for tile in cutter.tiles(example.view)
    ]
    sizes = np.array([np.prod(cutter.shape(view)) for _, view, _ in everything])
    weights, budget = np.ones(len(sizes)), MOST_LOGITS / (classes + 2)
    if sizes.sum() > budget:
        counts = [
            np.bincount(labels[tile.place].ravel() + 1, minlength=classes + 1)[1:]
            for example in examples
            for labels in [on_sites(example)]
            for tile in cutter.tiles(example.view)
        ]
        weights = thinning(np.array(counts), budget, seed)
    # Masks that Python callers mix may number the objects of only some images.
    numbered = all(example.truth.mask.convention.numbered for example in examples)
    if not (strokes or numbered) and not all(example.truth.whole for example in examples):
        whole = [example.truth.mask for example in examples if example.truth.whole]
        numbered = any(mask.instances() is not None for mask in whole)
    windows, known = [], None
    for (example, view, place), weight in zip(everything, weights, strict=True):
        if not weight:
            continue
        if example is not known:
            known, labels = example, on_sites(example)
            wanted = numbered or (strokes and example.truth.whole)
            instances = example.truth.mask.instances() if wanted else None
            if instances is not None:
                instances = nearest(instances, labels.shape)
            elif numbered:
                instances = number_objects(labels, range(1, classes))[0]
        sites = Sites.of(labels[place], None if instances is None else instances[place])
        if sites.counts(classes).any():
            windows.append(
                replace(example.with_truth(sites), view=view, weight=example.weight * weight)
            )
    return windows


def harder_windows(windows: Sequence[Example[Sites]], seed: int) -> list[Example[Sites]]:
    """Make extra windows for the site classifier, from images that have a background.

    They are empty crops, and other exposures where the gain was estimated from noise, which shows
    it only roughly.
    """
    found, random = [], np.random.default_rng(seed)
    for window in (window for window in windows if window.view.image.background):
        found += _empty_fields(window, random)
        if window.view.image.noise:
            found.append(replace(window, view=_exposed_again(window.view, random)))
    return found


def _exposed_again(view: View, random: np.random.Generator) -> View:
    """Simulate the view at another exposure, as it looks once its noise has been normalised."""
    level, noise = np.array(view.image.background), np.array(view.image.noise)
    signal = (view.channels() - level) * np.exp(random.uniform(*np.log(GAINS)))
    shot = random.uniform(0, SHOT_NOISE) * noise * np.maximum(signal, 0)
    spread = random.uniform(*ADDED_NOISE) * np.sqrt(noise**2 + shot)
    added = spread * random.standard_normal((*signal.shape[:2], len(noise)))
    return view_like(view, level + signal + added)


def _empty_fields(window: Example[Sites], random: np.random.Generator) -> list[Example[Sites]]:
    """Crop small parts of a window that hold only ground, which looks different with no object
    near.
    """
    labels, view = window.truth.labels, window.view
    (rows, columns), found = labels.shape, list[Example[Sites]]()
    left, top, right, _ = view.window or (0, 0, *view.image.size)
    pixels = (right - left) / columns
    for _ in range(EMPTY_TRIES if min(rows, columns) >= 2 * EMPTY_SIDE else 0):
        x, y = random.integers((columns - EMPTY_SIDE, rows - EMPTY_SIDE), endpoint=True).tolist()
        own = labels[y : y + EMPTY_SIDE, x : x + EMPTY_SIDE]
        if not own.any() and len(found) < EMPTY_FIELDS:
            edges = np.array([x, y, x + EMPTY_SIDE, y + EMPTY_SIDE]) * pixels + [left, top] * 2
            sites = Sites.of(own, None if window.truth.instances is None else own.astype(np.int32))
            part = replace(view, window=tuple(edges.round().astype(int).tolist()))
            found.append(replace(window.with_truth(sites), view=part))
    return found


def thinning(counts: np.ndarray, budget: float, seed: int) -> np.ndarray:
    """Sample windows to keep about `budget` sites. Return each one's weight, or 0 if dropped.

    Windows with rare classes are kept more often, and then weigh less. `counts` is (windows,
    classes).
    """
    sizes = np.maximum(counts.sum(axis=1), 1)
    if sizes.sum() <= budget:
        return np.ones(len(counts))
    interest = counts @ (1 / np.maximum(counts.sum(axis=0), 1))
    chances = np.minimum(interest * budget / (interest @ sizes), 1)
    for _ in range(5):  # pass the budget that capped windows cannot use to the others
        chances = np.minimum(chances * budget / (chances @ sizes), 1)
    # Systematic sampling, sorted by the rarest class, so that no class is left out by chance.
    random = np.random.default_rng(seed)
    rarest = (counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1)
    order = np.lexsort((random.random(len(counts)), rarest))
    chances /= min(chances.sum(), 1)
    steps = np.floor(random.random() + np.append(0, np.cumsum(chances[order])))
    kept = order[np.diff(steps) > 0]
    weights = np.zeros(len(counts))
    weights[kept] = 1 / chances[kept]
    return weights
