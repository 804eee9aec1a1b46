"""An image with its true labels drawn on, and the training labels that a model doubts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from markupsafe import Markup

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.records import Sample
from visionstruct.report import overlays, palette
from visionstruct.report.gallery import Card, draw_card
from visionstruct.report.originals import Originals
from visionstruct.report.overlays import Mark, Overlay
from visionstruct.report.palette import Key
from visionstruct.summary import Doubt

DOUBT_PIXELS = 300_000


def is_strokes(mask: object) -> bool:
    return isinstance(mask, Mask) and mask.is_strokes


def mask_keys(mask: Mask) -> dict[int, Key]:
    if mask.convention.legend:
        return overlays.region_keys(mask.legend)
    return {1: palette.FOREGROUND} | ({0: palette.GROUND_STROKES} if is_strokes(mask) else {})


def label_views(
    sample: Sample, keys: Mapping[str, Key], size: Size, more: Sequence[Mark] = ()
) -> list[Overlay]:
    """Draw a sample's labels. `more` marks places in each view."""
    return [replace(view, marks=[*view.marks, *more]) for view in _views(sample, keys, size)]


def _views(sample: Sample, keys: Mapping[str, Key], size: Size) -> list[Overlay]:
    if isinstance(sample.mask, Mask) and is_strokes(sample.mask):
        labels = np.where((known := sample.mask.labels()) < 0, -2, known)  # unpainted stays clear
        return [overlays.class_overlay(labels, mask_keys(sample.mask), size)]
    if isinstance(sample.mask, Mask) and sample.mask.convention.legend:
        tinted = overlays.class_overlay(sample.mask.labels(), mask_keys(sample.mask), size, "Mask")
        return [Overlay("Image"), tinted]
    if sample.mask:
        return [Overlay("Image"), overlays.mask_overlay(sample.mask.read(), size, "Mask")]
    boxed = sample.objects if sample.label is None and sample.tags is None else None
    return [Overlay(marks=overlays.object_marks(boxed, keys) if boxed else ())]


def doubt_cards(
    doubts: Sequence[Doubt], samples: Sequence[Sample], originals: Originals
) -> list[tuple[Doubt, Markup]]:
    """Pair each doubt with its card, which is empty where the data lacks that training image."""
    by_digest = {sample.image.digest: sample for sample in samples}
    keys = overlays.class_keys(sorted({a for s in samples if s.objects for a in s.objects.labels}))
    cards = []
    for doubt in doubts:
        html = Markup()
        if sample := by_digest.get(doubt.digest):
            marks = [Mark(np.array(doubt.box), "here", palette.DOUBTED)] if doubt.box else []
            card = Card(sample.image, partial(label_views, sample, keys, more=marks), doubt.reason)
            html = draw_card(card, DOUBT_PIXELS, originals)[0]
        cards.append((doubt, html))
    return cards
