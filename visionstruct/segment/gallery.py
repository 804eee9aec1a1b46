"""The gallery of `segment predict`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.mask_values import read_values
from visionstruct.report import palette
from visionstruct.report.gallery import (
    LEAST_CONFIDENT_FIRST,
    Card,
    Order,
    build_gallery,
    photo_size,
    write_gallery,
)
from visionstruct.report.overlays import Overlay, class_overlay, mask_overlay, region_keys
from visionstruct.report.page import counted, percent
from visionstruct.segment.segmentation import Segmentation

_NAMED_CLASSES = 3  # on a card


class Summary(NamedTuple):
    """The little that is kept of an image until the gallery is written."""

    mask: Path
    shares: np.ndarray  # of the pixels, by class number
    confidence: float | None = None
    objects: int | None = None

    @classmethod
    def of(cls, mask: Path, found: Segmentation, classes: int) -> "Summary":
        labels = found.labels.read()
        return cls(
            mask,
            np.array([np.count_nonzero(labels == n) for n in range(classes)]) / labels.size,
            float(found.confidence.read().mean() / 255) if found.confidence else None,
            len(found.object_classes) if found.objects else None,
        )


def write_segmentation_gallery(
    out: Path,
    images: Sequence[ImageSource],
    summaries: Sequence[Summary],
    legend: Mapping[int, str],
) -> None:
    """Write gallery.html: each image beside its mask. `legend` is empty for a figure."""
    keys, names = region_keys(legend), list(legend.values())

    def card_of(n: int) -> Card:
        mask, shares, confidence, objects = summaries[n]
        values, size = read_values(mask).values, photo_size(images[n])
        if legend:
            held = [k for k in np.argsort(-shares, kind="stable") if shares[k]]
            overlay = class_overlay(values, keys, size, "Prediction")
            verdict = ", ".join(f"{percent(shares[k])} {names[k]}" for k in held[:_NAMED_CLASSES])
            tags = [(names[k], "") for k in held]
        else:
            overlay = mask_overlay(values > 0, size, "Prediction")
            verdict = f"{percent(shares[1])} foreground"
            tags = [("", "some foreground" if shares[1] else "no foreground")]
        details = [] if objects is None else [counted(objects, "object")]
        details += [] if confidence is None else [f"mean confidence {percent(confidence)}"]
        return Card(images[n], [Overlay("Image"), overlay], verdict, " · ".join(details), tags=tags)

    if summaries[0].confidence is not None:
        order, ranks = LEAST_CONFIDENT_FIRST, [one.confidence or 0 for one in summaries]
    elif legend:
        order, ranks = Order("most mixed", "plainest"), [one.shares.max() for one in summaries]
    else:
        order, ranks = Order("emptiest", "fullest"), [one.shares[1] for one in summaries]
    shown = list(keys.values()) or [palette.FOREGROUND]
    gallery = build_gallery(np.argsort(ranks, kind="stable"), card_of, order, "", shown)
    write_gallery(out, "segment", gallery, len(images), "masks/")
