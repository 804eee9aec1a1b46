"""Derive data sets from others: a held-out part, and object crops."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.records import Dataset, Sample
from visionstruct.datasets.splits.groups import Splitter, find_groups, named_groups
from visionstruct.errors import DataError, OptionError


def _labels(sample: Sample) -> tuple[str, ...]:
    if sample.tags is not None:
        return sample.tags
    if sample.label is not None:
        return (sample.label,)
    return sample.objects.labels if sample.objects else ()


def classes_of(samples: Sequence[Sample]) -> tuple[str, ...]:
    if samples and isinstance(mask := samples[0].mask, Mask):
        return tuple((mask.convention.legend or {}).values())
    return tuple(sorted({label for sample in samples for label in _labels(sample)}))


def grouped(dataset: Dataset, rule: str) -> Dataset:
    groups = named_groups([image.name for image in dataset.images], rule)
    pairs = zip(dataset.samples, groups, strict=True)
    return replace(dataset, samples=tuple(replace(sample, group=group) for sample, group in pairs))


def holdout(dataset: Dataset, fraction: float, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Split off `fraction` of the images, evenly over the classes, each of which stays in training.

    Groups and copies stay on one side. An image with boxes counts for its rarest class.
    """
    if not 0 < fraction < 1:
        raise OptionError(
            f"--holdout takes a fraction between 0 and 1, such as 0.2, not {fraction:g}"
        )
    samples = dataset.samples
    frequency = Counter(label for sample in samples for label in set(_labels(sample)))
    strata = [min(sorted(_labels(s)), key=frequency.__getitem__, default="") for s in samples]
    groups = find_groups(dataset.images, dataset.groups, [sample.label for sample in samples])
    held = Splitter(groups, strata, seed).held_out(fraction)
    if not held:
        raise DataError(
            f"{dataset.name} has too few images to hold any out: a class needs two that are not "
            "copies and not in the same --group. Add images, or leave out --holdout"
        )
    kept, out = (
        _with_samples(
            dataset, [s for s, g in zip(samples, groups, strict=True) if (g in held) == o]
        )
        for o in (False, True)
    )
    return kept, replace(out, split="held out")


def object_crops(dataset: Dataset) -> Dataset:
    """Make one labelled sample for each object that is not difficult."""
    crops = []
    for sample in dataset.samples:
        if sample.objects is None:
            crops.append(sample)
            continue
        for place in np.flatnonzero(~sample.objects.difficult):
            x0, y0, x1, y1 = sample.objects.boxes[place]
            pixels = math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)
            image = replace(sample.image.cropped(pixels), name=f"{sample.image.name}#{place + 1}")
            crops.append(Sample(image, label=sample.objects.labels[place], group=sample.group))
    return _with_samples(dataset, crops)


def _with_samples(dataset: Dataset, samples: Sequence[Sample]) -> Dataset:
    return replace(dataset, samples=tuple(samples), classes=classes_of(samples))
