"""Leaving out objects by their size, or because the image's edge cuts them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.errors import OptionError
from visionstruct.segment.measures import calibration_of, measured, touching_edge
from visionstruct.segment.options import ObjectFiles
from visionstruct.segment.segmentation import Packed, Segmentation, Wanted

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.segment.estimator import Segmenter


def filtered(
    model: "Segmenter",
    images: Sequence[ImageSource],
    wanted: Wanted,
    flags: ObjectFiles,
    strokes: Sequence[Path | None] | None = None,
) -> Iterator[Segmentation]:
    """Yield segmentations, with the objects that the flags leave out turned into ground."""
    if not flags.filters:
        return model.segmentations(images, wanted, strokes)
    grounds = [n for n, name in enumerate(getattr(model, "classes_", ())) if is_ground(name)]
    if model.classes and not grounds:
        raise OptionError("--min-area and --drop-edge need a model with a background class")

    def kept(found: Segmentation, image: ImageSource) -> Segmentation:
        assert found.objects
        numbers, labels = found.objects.read(), found.labels.read().copy()
        areas = np.append(0, measured(numbers, (), calibration_of(image, flags.pixel_size)).areas)
        stays = (areas >= (flags.min_area or 0)) & ~(
            flags.drop_edge & touching_edge(numbers, image)
        )
        stays[0] = False
        labels[(numbers > 0) & ~stays[numbers]] = grounds[0] if grounds else 0
        return found._replace(
            labels=Packed(labels),
            objects=Packed((np.cumsum(stays, dtype=np.int32) * stays)[numbers]),
            object_classes=tuple(np.compress(stays[1:], found.object_classes).tolist()),
        )

    return map(kept, model.segmentations(images, wanted._replace(objects=True), strokes), images)
