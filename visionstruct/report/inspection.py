"""The page of `inspect`: what was understood of a data set, and its images with their labels."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path

import numpy as np

from visionstruct.datasets.inspection import Inspection, class_counts
from visionstruct.datasets.masks import Mask
from visionstruct.datasets.records import Sample
from visionstruct.report import palette
from visionstruct.report.gallery import Card, build_gallery, photo_size
from visionstruct.report.overlays import (
    Overlay,
    class_keys,
    class_legend,
    class_overlay,
    mask_overlay,
    object_marks,
    region_keys,
)
from visionstruct.report.page import Table, counted, percent, write_page
from visionstruct.report.palette import Key


def write_inspection_page(out: Path, inspection: Inspection) -> None:
    """Write inspect.html."""
    by_image: dict[object, tuple[Sample, list[str]]] = {}  # an image can be in several splits
    for data in inspection.datasets:
        for sample in data.samples:
            _, splits = by_image.setdefault((sample.image.name, sample.image.crop), (sample, []))
            splits.append(data.split or "")
    samples = list(by_image.values())
    keys = class_keys(sorted({name for data in inspection.datasets for name in data.classes}))
    legend = []
    if inspection.mask_convention:
        mask = samples[0][0].mask if samples else None
        tints = region_keys(mask.legend).values() if keys and isinstance(mask, Mask) else None
        legend = [*(tints or [palette.FOREGROUND]), palette.VOID_PIXELS]
    elif any(sample.objects for sample, _ in samples):
        legend = [*class_legend(keys), palette.DIFFICULT]
    caption = "Check that the labels shown are the ones you meant."
    write_page(
        out / "inspect.html",
        "inspection.html",
        task=inspection.task,
        inspection=inspection,
        images=len(samples),
        classes=_class_table(inspection, list(keys)) if keys else None,
        gallery=build_gallery(
            range(len(samples)), lambda n: _card(*samples[n], keys), None, caption, legend
        ),
    )


def _card(sample: Sample, splits: list[str], keys: Mapping[str, Key]) -> Card:
    views, verdict, classes = [Overlay()], sample.label or "", {sample.label or ""}
    if isinstance(sample.mask, Mask) and keys:
        labels, names = sample.mask.labels(), sample.mask.legend
        tinted = class_overlay(labels, region_keys(names), photo_size(sample.image), "Mask")
        held = [names[value] for value in np.unique(labels).tolist() if value in names]
        views, verdict, classes = [Overlay("Image"), tinted], ", ".join(held), set(held)
    elif sample.mask:
        mask = sample.mask.read()
        views = [Overlay("Image"), mask_overlay(mask, photo_size(sample.image), "Mask")]
        verdict = f"{percent((mask == 1).mean())} foreground"
    elif sample.objects and sample.label is None:
        views = [Overlay(marks=object_marks(sample.objects, keys))]
        verdict = counted(len(sample.objects.labels), "object")
        classes.update(sample.objects.labels)
    size = "{} × {}".format(*sample.image.size)
    detail = " · ".join(filter(None, [*splits, size]))
    return Card(sample.image, views, verdict, detail, tags=list(product(classes, splits)))


def _class_table(inspection: Inspection, classes: list[str]) -> Table:
    counts = {data.split or "Count": class_counts(data) for data in inspection.datasets}
    rows = [(name, *(f"{each.get(name, 0):,}" for each in counts.values())) for name in classes]
    labelled = any(not sample.objects for data in inspection.datasets for sample in data.samples)
    caption = f"{'Images' if labelled else 'Objects'} of each class."
    return Table("Classes", caption, ["Class", *counts], rows)
