"""A short trial that compares resolutions, by a small classifier's score on held-out pixels.

The masks' shapes say how fine a grid must be, but not whether the objects are known by their detail
or by their surroundings. Every candidate is judged on the same pixels of the true masks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from visionstruct.features.classic.colour import has_colour
from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.workspace import Workspace
from visionstruct.metrics.segmentation import class_metrics
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.sites.cascade import FeaturePyramid, SiteFeatures
from visionstruct.sites.filters import FilterBank
from visionstruct.sites.network import Hyperparameters, Rows, fit_network
from visionstruct.sites.pyramid import rows_at
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.scene import fit_scene_features

IMAGES, SIDE, FOLDS = 36, 384, 3  # the trial's images, a window's side in sites, and folds
NETWORK = Hyperparameters((32,), 1, sites=24_000, epochs=4, dropout=0.2, decay=1.0, fewest_steps=0)


def trial_scores(
    workspace: Workspace,
    examples: Sequence[Example[MaskTruth]],
    candidates: Sequence[Resolution],
    classes: int,
    sparse: bool,
    seed: int,
) -> list[float]:
    """Return each candidate's held-out IoU.

    A candidate that does worse than the first in most images gets 0, so that a few odd images
    cannot decide. With `sparse` labels, all classes get the same weight.
    """
    informative = [example for example in examples if len(example.truth.present) > 1] or examples
    some = [
        informative[n] for n in np.random.default_rng(seed).permutation(len(informative))[:IMAGES]
    ]
    views = views_of(some)
    features = SiteFeatures(FilterBank(has_colour(views)), None, None, 1)
    if any(one.grid for one in candidates):
        features = replace(features, scene=fit_scene_features(workspace.sampler(views[:8], seed)))
    sample = partial(_sampled, features, candidates, NETWORK.sites // len(some), seed)
    labels, weights, strips, *rows = zip(
        *workspace.map("choosing the grid", sample, some), strict=True
    )
    groups = np.unique([example.group for example in some], return_inverse=True)[1]
    by_group = np.repeat(groups % FOLDS, list(map(len, labels)))
    folds = by_group if groups.max() + 1 >= FOLDS else np.concatenate(strips)
    truth, weight = np.concatenate(labels), np.concatenate(weights)
    if sparse:
        weight = weight / np.bincount(truth, weight)[truth]
    score = partial(_held_out_score, truth, weight, folds, classes, seed)
    found = workspace.threaded("choosing the grid", score, list(map(np.concatenate, rows)))
    images = np.repeat(np.arange(len(some)), list(map(len, labels)))
    errors = [np.bincount(images, weight * wrong) for _, wrong in found]
    losses = [np.mean(own > errors[0]) for own in errors]
    return [iou if lost <= 0.5 else 0.0 for (iou, _), lost in zip(found, losses, strict=True)]


def _sampled(
    features: SiteFeatures,
    candidates: Sequence[Resolution],
    count: int,
    seed: int,
    example: Example[MaskTruth],
) -> list[np.ndarray]:
    """Sample pixels: their labels, weights and strips of the image, then each
    candidate's features."""
    random, labels = np.random.default_rng([seed, example.number]), example.truth.labels()
    size, view = np.array(example.view.size), example.view
    zoom = size / labels.shape[::-1]
    rarest = min(example.truth.present, key=lambda number: np.count_nonzero(labels == number))
    middle = (random.choice(np.argwhere(labels == rarest))[::-1] + 0.5) * zoom

    def window(stride: int) -> np.ndarray:
        low = np.clip(middle - SIDE * stride / 2, 0, np.maximum(size - SIDE * stride, 0))
        return np.array([low, np.minimum(low + SIDE * stride, size)], int)

    finest = min(one.stride for one in candidates if not one.grid)
    (x0, y0), (x1, y1) = (window(finest) / zoom + [[0], [0.99]]).astype(int)
    y, x = np.nonzero(labels[y0:y1, x0:x1] >= 0)
    own = labels[y + y0, x + x0]
    counts = np.bincount(own)
    chances = np.minimum(count / np.count_nonzero(counts) / counts[own], 1)
    kept = random.random(len(own)) < chances
    pixels = (np.column_stack([x[kept] + x0, y[kept] + y0]) + 0.5) * zoom
    parts = [own[kept], 1 / chances[kept], (FOLDS * x[kept] // (x1 - x0))]
    for one in candidates:
        low, high = (np.zeros(2, int), size) if one.grid else window(one.stride)
        seen = (
            view if one.grid else replace(one.scaled(view), window=(*low.tolist(), *high.tolist()))
        )
        shape = one.shape(seen)
        sites = ((pixels - low) / (high - low) * shape[::-1]).astype(int)
        sites = sites.clip(0, np.subtract(shape[::-1], 1))
        used = features if one.grid else replace(features, scene=None)
        parts.append(rows_at(FeaturePyramid(used, seen, shape, None).pyramid, *sites.T[::-1]))
    return parts


def _held_out_score(
    labels: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    classes: int,
    seed: int,
    features: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Cross-validate a small network. Return its IoU, and which pixels are wrong."""
    tempered = weights / np.sqrt(np.bincount(labels, weights)[labels])
    rows = Rows(features, labels, np.zeros((len(labels), 0), bool), tempered.astype(np.float32))
    logits = np.zeros((len(labels), classes))
    for fold in np.unique(folds):
        if len(others := np.flatnonzero(folds != fold)):
            network = fit_network(rows, others, classes, NETWORK, seed)
            logits[folds == fold] = network.on_rows(features[folds == fold])
    if classes > 2:
        counts = np.zeros((classes, classes + 1))
        np.add.at(counts, (labels, logits.argmax(axis=1)), weights)
        return class_metrics(counts)["mean_iou"], logits.argmax(axis=1) != labels
    order = np.argsort(logits[:, 0] - logits[:, 1])  # at the best threshold, as training finds it
    hits, false = (np.cumsum(weights[order] * (labels[order] == own)) for own in (1, 0))
    ious = hits / (hits[-1] + false)
    return float(ious.max()), (order.argsort() <= ious.argmax()) != labels
