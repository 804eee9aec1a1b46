"""Checking a split's boxes together: background and ignored regions, and resized images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.boxes.objects import Annotation, LabelledBox, checked_objects
from visionstruct.datasets.files.text import Unclear, UnusableFile
from visionstruct.datasets.images.source import Size, same_aspect
from visionstruct.datasets.masks.class_lists import names_ground, names_void
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.records import Objects, Sample

_SAME_SIZE = 1.01  # sizes within this factor are equal, since tools differ by a pixel
_OVERHANG = 1.05  # a box fits an image if it reaches at most this multiple of a side


class BoxSet:
    """Turns a split's annotations into checked boxes.

    An annotation may state another size than its image has. Either the statement is stale, or the
    image was resized since; the boxes of all such images show which.
    """

    def __init__(self, job: str, resized: bool = False) -> None:
        self._job, self._resized = job, resized
        self._for_resized = self._against_resized = False
        self._doubt: str | None = None

    def were_resized(self) -> bool:
        """Whether the boxes fit only the stated sizes. If they fit both, the user must say."""
        if self._doubt and not (self._for_resized or self._against_resized):
            raise Unclear(
                f"{self._doubt}, and its boxes fit both; give --box-size stated if the images were "
                "resized after labelling, or --box-size image if the stated size is wrong"
            )
        return self._for_resized and not self._against_resized

    def objects(self, annotation: Annotation, size: Size, oddities: Oddities) -> Objects:
        annotation = replace(annotation, boxes=self._kept(annotation, oddities))
        if annotation.size not in (None, size) and annotation.boxes and not annotation.relative:
            annotation = self._fitted(annotation, size, oddities)
        return checked_objects(annotation, size, oddities)

    def _kept(self, annotation: Annotation, oddities: Oddities) -> list[LabelledBox]:
        kept = []
        for item in annotation.boxes:
            # A crop of the background is a class to a classifier; labelme's `_background_` is not.
            if names_ground(item.label) and (self._job != "classify" or "_" in item.label):
                oddities.add("regions of the background, not counted as objects", annotation.file)
            elif names_void(item.label):
                oddities.add("regions to ignore, not counted as objects", annotation.file)
                kept += [replace(item, difficult=True, crowd=True)] * (self._job == "localize")
            else:
                kept.append(item)
        return kept

    def _fitted(self, annotation: Annotation, size: Size, oddities: Oddities) -> Annotation:
        assert annotation.size
        stated, reach = annotation.size, np.max([item.box[2:] for item in annotation.boxes], axis=0)
        fits_stated, fits_own = ((reach <= _OVERHANG * np.array(s)).all() for s in (stated, size))
        self._against_resized |= not fits_stated
        if same_aspect(stated, size):
            self._for_resized |= not fits_own
            if max(stated[0] / size[0], size[0] / stated[0]) > _SAME_SIZE:
                sizes = f"{stated[0]}×{stated[1]}, but its image is {size[0]}×{size[1]}"
                self._doubt = self._doubt or f"{annotation.file} states a size of {sizes}"
            if self._resized:
                oddities.add("annotations of a resized image, rescaled", annotation.file)
                scale = np.tile(np.divide(size, stated), 2)
                boxes = [replace(item, box=tuple(scale * item.box)) for item in annotation.boxes]
                return replace(annotation, boxes=boxes)
        elif fits_stated and not fits_own:
            sizes = f"{stated[0]}×{stated[1]}, but the image is {size[0]}×{size[1]}"
            raise UnusableFile(annotation.file, f"its boxes are of an image of {sizes}")
        kind = "annotations that state the wrong image size, read at the image's own size"
        oddities.add(kind, annotation.file)
        return annotation


def with_ignored_regions(samples: Sequence[Sample]) -> list[Sample]:
    """Turn each region to ignore into a crowd of every class, in which no detection counts."""
    labels = {label for sample in samples if sample.objects for label in sample.objects.labels}
    ignored = set(filter(names_void, labels))
    classes = sorted(labels - ignored)

    def spread(objects: Objects) -> Objects:
        assert objects.crowd is not None
        names = [classes if label in ignored else [label] for label in objects.labels]
        rows = np.repeat(np.arange(len(names)), list(map(len, names)))
        own = tuple(name for some in names for name in some)
        return Objects(objects.boxes[rows], own, objects.difficult[rows], objects.crowd[rows])

    return [
        replace(s, objects=spread(s.objects)) if s.objects and ignored & {*s.objects.labels} else s
        for s in samples
    ]
