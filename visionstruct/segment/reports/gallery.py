"""The gallery of `segment predict`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.masks.values import read_values
from visionstruct.datasets.records import Instances
from visionstruct.report import palette
from visionstruct.report.gallery import (
    LEAST_CONFIDENT_FIRST,
    Card,
    Order,
    Predicted,
    Tag,
    build_gallery,
    write_gallery,
)
from visionstruct.report.overlays import (
    Overlay,
    class_overlay,
    mask_overlay,
    object_overlay,
    region_keys,
)
from visionstruct.report.page import Plot, percent
from visionstruct.segment.reports.object_report import objects_in_words
from visionstruct.segment.segmentation import Segmentation

_NAMED_CLASSES = 3  # the most classes that a card names


class Summary(NamedTuple):
    """What the gallery needs of one image, which is small enough to keep for all."""

    mask: Path
    shares: np.ndarray  # the share of the pixels in each class
    confidence: float | None = None
    objects: str = ""  # in words
    found: int = 0
    instances: Path | None = None

    @classmethod
    def of(
        cls,
        mask: Path,
        found: Segmentation,
        classes: int,
        numbered: Path | None = None,
        objects: Instances | None = None,
    ) -> "Summary":
        labels = found.labels.read()
        return cls(
            mask,
            np.array([np.count_nonzero(labels == n) for n in range(classes)]) / labels.size,
            found.expected_score,
            objects_in_words(objects) if objects else "",
            len(found.object_classes),
            numbered,
        )


def answer_views(found: Segmentation, legend: Mapping[int, str], size: Size) -> list[Overlay]:
    if legend:
        keys = dict(enumerate(region_keys(legend).values()))
        return [class_overlay(found.labels.read(), keys, size)]
    assert found.objects
    return [object_overlay(found.objects.read(), size)]


def write_segmentation_gallery(
    out: Path,
    images: Sequence[ImageSource],
    summaries: Sequence[Summary],
    legend: Mapping[int, str],
    about: Predicted,
    plots: Sequence[Plot] = (),
) -> None:
    """Write gallery.html: each image beside its mask. `legend` is empty for a figure."""
    keys, names = region_keys(legend), list(legend.values())

    def views_of(summary: Summary, size: Size) -> list[Overlay]:
        if summary.instances and not legend:
            return [
                Overlay("Image"),
                object_overlay(read_values(summary.instances).values, size, "Objects"),
            ]
        values = read_values(summary.mask).values
        if legend:
            return [Overlay("Image"), class_overlay(values, keys, size, "Prediction")]
        return [Overlay("Image"), mask_overlay(values > 0, size, "Prediction")]

    def card_of(n: int) -> Card:
        _, shares, confidence, objects, *_ = summaries[n]
        if legend:
            held = [k for k in np.argsort(-shares, kind="stable") if shares[k]]
            verdict = ", ".join(f"{percent(shares[k])} {names[k]}" for k in held[:_NAMED_CLASSES])
            tags = [Tag(names[k]) for k in held]
        else:
            verdict = f"{percent(shares[1])} foreground"
            tags = [Tag("", "some foreground" if shares[1] else "no foreground")]
        verdict = f"{objects}; {verdict}" if objects else verdict
        expected = "accuracy" if len(shares) > 2 else "IoU"
        detail = "" if confidence is None else f"expected {expected} {percent(confidence)}"
        return Card(images[n], partial(views_of, summaries[n]), verdict, detail, tags=tags)

    if summaries[0].confidence is not None:
        order, ranks = LEAST_CONFIDENT_FIRST, [one.confidence or 0 for one in summaries]
    elif summaries[0].objects:
        order, ranks = Order("fewest objects", "most objects"), [one.found for one in summaries]
    elif legend:
        order, ranks = Order("most mixed", "plainest"), [one.shares.max() for one in summaries]
    else:
        order, ranks = Order("emptiest", "fullest"), [one.shares[1] for one in summaries]
    shown = list(keys.values()) or [palette.FOREGROUND] * (not summaries[0].instances)
    cards = [card_of(n) for n in np.argsort(ranks, kind="stable")]
    caption = "The least confident images are those most worth labelling next." * (
        order == LEAST_CONFIDENT_FIRST
    )
    write_gallery(out, about, build_gallery(cards, order, caption, shown), plots)
