"""The page of `inspect`: how a data set was read, and its images with their labels."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import product, starmap
from pathlib import Path

import numpy as np

from visionstruct.datasets.inspection import Inspection, class_counts
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.oddities import Place
from visionstruct.datasets.records import Sample
from visionstruct.report import palette
from visionstruct.report.gallery import Card, Filters, Tag, build_gallery
from visionstruct.report.labels import is_strokes, label_views, mask_keys
from visionstruct.report.overlays import Mark, class_keys, class_legend
from visionstruct.report.page import Cell, Link, Table, counted, percent, write_page
from visionstruct.report.palette import Key


def write_inspection_page(out: Path, inspection: Inspection) -> None:
    """Write inspect.html."""
    by_image: dict[object, tuple[Sample, list[str]]] = {}  # an image can be in several splits
    for data in inspection.datasets:
        for sample in data.samples:
            _, splits = by_image.setdefault((sample.image.name, sample.image.crop), (sample, []))
            splits.append(data.split or "")
    odd = defaultdict(list)
    for kind, names in inspection.oddities.items():
        for name in names:
            odd[name].append(kind)
    keys = class_keys(sorted({name for data in inspection.datasets for name in data.classes}))
    cards = [
        _card(one, splits, odd[one.image.name], inspection.places.get(one.image.name, []), keys)
        for one, splits in by_image.values()
    ]
    samples, legend = [sample for sample, _ in by_image.values()], []
    if samples and isinstance(mask := samples[0].mask, Mask):
        legend = [*mask_keys(mask).values(), *[palette.VOID_PIXELS] * (not is_strokes(mask))]
    elif any(sample.objects and sample.tags is None for sample in samples):
        legend = [
            *class_legend(keys),
            palette.DIFFICULT,
            *[palette.DOUBTED] * bool(inspection.places),
        ]
    caption = "Check that the labels shown are the ones you meant."
    # The images of a rare oddity get their pictures before those of a common one.
    rarest = sorted(inspection.oddities.values(), key=len)
    places = {card.image.name: place for place, card in enumerate(cards)}
    first = dict.fromkeys(places[name] for names in rarest for name in names if name in places)
    write_page(
        out / "inspect.html",
        "inspection.html",
        task=inspection.task,
        inspection=inspection,
        classes=_class_table(inspection, list(keys)) if keys else None,
        gallery=build_gallery(
            cards, None, caption, legend, Filters("Class", "Split", "Oddity"), first
        ),
    )


def _card(
    sample: Sample, splits: list[str], odd: list[str], places: list[Place], keys: Mapping[str, Key]
) -> Card:
    verdict, classes = sample.label or "", [sample.label or ""]
    if sample.tags is not None:
        verdict, classes = ", ".join(sample.tags) or "no tags", list(sample.tags)
    elif isinstance(sample.mask, Mask) and keys:
        names = sample.mask.legend
        classes = [names[v] for v in np.unique(sample.mask.labels()).tolist() if v in names]
        verdict = ", ".join(classes)
    elif sample.mask:
        mask = sample.mask.read()
        verdict = f"{percent((mask == 1).mean())} foreground"
        verdict += f", {percent((mask == 0).mean())} ground" if is_strokes(sample.mask) else ""
    elif sample.objects and sample.label is None:
        verdict, classes = counted(len(sample.objects.labels), "object"), [*sample.objects.labels]
    detail = " · ".join(filter(None, [*splits, "{} × {}".format(*sample.image.size), *odd]))
    tags = set(starmap(Tag, product(classes or [""], splits, odd or [""])))
    marks = [Mark(np.array(box), kind, palette.DOUBTED) for kind, box in places]
    return Card(
        sample.image, partial(label_views, sample, keys, more=marks), verdict, detail, tags=tags
    )


def _class_table(inspection: Inspection, classes: list[str]) -> Table:
    counts = {data.split or "Count": class_counts(data) for data in inspection.datasets}
    rows: list[list[Cell]] = [
        [Link(name, name), *(f"{each.get(name, 0):,}" for each in counts.values())]
        for name in classes
    ]
    samples = [sample for data in inspection.datasets for sample in data.samples]
    boxed = all(sample.objects and sample.tags is None for sample in samples)
    return Table(
        "Classes", f"{'Objects' if boxed else 'Images'} of each class.", ["Class", *counts], rows
    )
