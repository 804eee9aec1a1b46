"""Measuring objects, in the image's own values and units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from visionstruct.datasets.images.georeference import georeference_of
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import Instances

SHAPE = "perimeter", "major_axis", "minor_axis", "orientation", "eccentricity", "solidity"
INTENSITY: dict[str, Any] = {
    "mean": np.nanmean,
    "min": np.nanmin,
    "max": np.nanmax,
    "sum": np.nansum,
}
_MICROMETRES_PER_METRE = 1e6


def scale_of(image: ImageSource, pixel_size: float | None) -> tuple[float, str]:
    """A pixel's width, and its unit."""
    if pixel_size is not None:
        return pixel_size, "pixel" if pixel_size == 1 else "given"
    if not image.pixel_size:
        return 1.0, "pixel"
    if georeference_of(image):
        return image.pixel_size / _MICROMETRES_PER_METRE, "m"
    return image.pixel_size, "µm"


def channel_names(image: ImageSource) -> list[str]:
    names = image.bands.names[: image.bands.opaque]
    return list(names) if image.bands.places else [str(n + 1) for n in range(len(names))]


def measure_names(images: Sequence[ImageSource]) -> list[str]:
    channels = dict.fromkeys(name for image in images for name in channel_names(image))
    intensities = (f"{kind}_{channel}" for channel in channels for kind in INTENSITY)
    return ["unit", *SHAPE, "touches_edge", "length", "mean_width", *intensities]


def touching_edge(numbers: np.ndarray) -> np.ndarray:
    """For each number from 0, whether its object reaches the image's edge."""
    rim = np.concatenate([numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]])
    return np.bincount(rim, minlength=numbers.max() + 1) > 0


def with_measures(found: Instances, image: ImageSource, size: float, unit: str) -> Instances:
    from skimage.measure import regionprops

    regions, values = regionprops(found.numbers), image.values()
    edge, rows = touching_edge(found.numbers), []
    for region, area in zip(regions, found.areas, strict=True):
        lengths = region.perimeter, region.axis_major_length, region.axis_minor_length
        # scikit-image counts from the rows' axis; ImageJ and most people from the x axis.
        angle = (np.degrees(region.orientation) + 90) % 180
        length = size * _length(region.image)
        row = [unit, *(size * own for own in lengths), angle, region.eccentricity, region.solidity]
        row += [bool(edge[region.label]), length, area / length]
        for channel in values[region.slice][region.image].astype(float).T:
            known = np.isfinite(channel).any()
            row += [measure(channel) if known else np.nan for measure in INTENSITY.values()]
        rows.append(row)
    columns = measure_names([image])
    measures: dict[str, Any] = {name: [row[n] for row in rows] for n, name in enumerate(columns)}
    return replace(found, measures={name: np.array(own) for name, own in measures.items()})


def _length(inside: np.ndarray) -> float:
    """Of the skeleton, with each end carried on to the object's edge."""
    from skimage.morphology import skeletonize

    line = np.pad(skeletonize(inside), 1)
    own, right, below, both = line[:-1, :-1], line[:-1, 1:], line[1:, :-1], line[1:, 1:]
    straight = np.sum(own & right) + np.sum(own & below)
    diagonal = np.sum(own & both & ~right & ~below) + np.sum(right & below & ~own & ~both)
    ends = line & (ndimage.convolve(line.view(np.uint8), np.ones((3, 3), np.uint8)) <= 2)
    depths = ndimage.distance_transform_edt(np.pad(inside, 1))[ends] - 0.5
    return max(float(straight + 2**0.5 * diagonal + depths.sum() * (1 + (line.sum() == 1))), 1)
