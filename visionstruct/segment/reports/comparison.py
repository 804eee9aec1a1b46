"""Comparing predicted classes and objects with the true ones."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

import numpy as np

from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.masks.values import value_name
from visionstruct.datasets.records import Instances, MaskSource
from visionstruct.metrics.objects import object_counts
from visionstruct.metrics.segmentation import class_confusion
from visionstruct.segment.grid.truth import numbered
from visionstruct.segment.objects import number_objects
from visionstruct.sites.truth import nearest


class Labelled(Protocol):
    def labels(self) -> np.ndarray:
        """Return each pixel's class value in the data. Any other value means no class."""


class ClassMask:
    """A model's class numbers as the data's values. Classes match by name, else by value."""

    def __init__(
        self, numbers: MaskSource, model: Mapping[int, str], data: Mapping[int, str], shift: int = 0
    ) -> None:
        by_name = {name: value for value, name in data.items()}

        def data_value(value: int, name: str) -> int:
            unnamed = value_name(value) == name or value_name(value + shift) == data.get(
                value + shift
            )
            if unnamed and shift:
                return value + shift
            return by_name.get(name, value if unnamed else -1)

        self._numbers = numbers
        self._values = np.array([data_value(*entry) for entry in model.items()], np.int32)

    def labels(self) -> np.ndarray:
        return self._values[self._numbers.read()]


def class_counts(truth: Mask, predicted: Labelled) -> np.ndarray:
    """Return the confusion counts, in the order of the truth's legend and at the truth's size."""
    values = list(truth.legend)
    true = numbered(truth.labels(), values)
    found = numbered(nearest(predicted.labels(), true.shape), values)
    return class_confusion(true, found, len(values))


def true_objects(truth: Mask) -> np.ndarray:
    """Return each pixel's object: as the truth numbers them, or else by connected regions."""
    if (instances := truth.instances()) is not None:
        return instances
    things = [n for n, name in enumerate(truth.legend.values()) if not is_ground(name)]
    return number_objects(numbered(truth.labels(), list(truth.legend)), things)[0]


def class_objects(truth: Mask) -> dict[str, float]:
    """Count the true objects of each class that has any."""
    found = {name: len(np.unique(own[own > 0])) for name, own in _objects_by_class(truth)}
    return {name: count for name, count in found.items() if count}


def matched_objects(truth: Mask, found: Instances) -> tuple[int, int, int]:
    """Return `object_counts`, summed over the classes."""
    void, counts = truth.labels() < 0, np.zeros(3, int)
    numbers = nearest(found.numbers, void.shape)
    for name, true in _objects_by_class(truth, found.labels):
        predicted = np.append(False, np.array(found.labels, str) == name)
        counts += object_counts(true, numbers * predicted[numbers], void)
    matched, true_count, found_count = counts.tolist()
    return matched, true_count, found_count


def _objects_by_class(truth: Mask, also: Collection[str] = ()) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each pixel's true object, for each class that the mask holds or that `also` names.

    Where the truth numbers no objects, its connected regions are its objects.
    """
    labels, instances = numbered(truth.labels(), list(truth.legend)), truth.instances()
    things = {name: n for n, name in enumerate(truth.legend.values()) if not is_ground(name)}
    for name in dict.fromkeys([*things, *also]):
        own = labels == things.get(name, len(truth.legend))
        if own.any() or name in also:
            yield name, number_objects(own, [True])[0] if instances is None else instances * own
