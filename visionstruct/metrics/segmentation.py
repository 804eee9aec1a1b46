"""Pixel accuracy and intersection over union (IoU) of masks."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from visionstruct.datasets.records import VOID


def resize_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a mask to `size` (width, height), by nearest neighbour."""
    picture = Image.fromarray(np.asarray(mask, np.uint8))
    return np.asarray(picture.resize(size, Image.Resampling.NEAREST))


def confusion(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Count pixels by true label (rows) and predicted label (columns), background first.

    They are taken at the true mask's size and leave out its void. Sum them to pool a data set.
    """
    foreground = resize_mask(predicted, (truth.shape[1], truth.shape[0])) == 1
    return np.array(
        [
            [np.count_nonzero(row & ~foreground), np.count_nonzero(row & foreground)]
            for row in (truth == 0, (truth != 0) & (truth != VOID))
        ],
        np.int64,
    )


def class_iou(counts: np.ndarray, label: int) -> np.ndarray:
    """Return one label's IoU in each (..., 2, 2) confusion, or 1 where neither mask has it."""
    both = counts[..., label, label]
    either = both + counts[..., 0, 1] + counts[..., 1, 0]
    return np.where(either > 0, both / np.maximum(either, 1), 1.0)


def pooled_iou(truths: Iterable[np.ndarray], predicted: Iterable[np.ndarray]) -> float:
    """Return the foreground's IoU over all the masks' pixels."""
    counts = [confusion(*pair) for pair in zip(truths, predicted, strict=True)]
    return float(class_iou(np.sum(counts, axis=0), 1))


def segmentation_metrics(confusion: np.ndarray) -> dict[str, float]:
    """Compute `pixel_accuracy`, `foreground_iou` and `mean_iou`, which includes the background."""
    background, foreground = float(class_iou(confusion, 0)), float(class_iou(confusion, 1))
    return {
        "pixel_accuracy": float(confusion.trace() / confusion.sum()) if confusion.any() else 1.0,
        "foreground_iou": foreground,
        "mean_iou": (background + foreground) / 2,
    }


def class_confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count pixels by true class (rows) and predicted class (columns), from class numbers.

    A negative truth is void. A negative prediction is no class, and counts in a last column.
    """
    known = truth >= 0
    pairs = truth[known].astype(np.int32) * (classes + 1) + predicted[known] % np.int32(classes + 1)
    return np.bincount(pairs, minlength=classes * (classes + 1)).reshape(classes, -1)


def class_figures(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's accuracy and IoU in each `class_confusion`, or NaN if it has no pixel."""
    right, true = np.diagonal(counts, 0, -2, -1), counts.sum(axis=-1)
    true = np.where(true > 0, true, np.nan)
    return right / true, right / (true + counts.sum(axis=-2)[..., : true.shape[-1]] - right)


def class_metrics(counts: np.ndarray) -> dict[str, float]:
    """Compute `pixel_accuracy`, and `mean_class_accuracy` and `mean_iou` over the classes that
    occur.
    """
    if not counts.any():
        return dict.fromkeys(("pixel_accuracy", "mean_class_accuracy", "mean_iou"), 1.0)
    accuracies, ious = class_figures(counts)
    return {
        "pixel_accuracy": float(counts.trace() / counts.sum()),
        "mean_class_accuracy": float(np.nanmean(accuracies)),
        "mean_iou": float(np.nanmean(ious)),
    }
