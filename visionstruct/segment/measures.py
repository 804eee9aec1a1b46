"""Measuring objects, in the image's own values and units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import skimage
from scipy import ndimage

from visionstruct.datasets.images.calibration import Calibration
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import Instances

SHAPE = "perimeter", "major_axis", "minor_axis", "orientation", "eccentricity", "solidity"
INTENSITY: dict[str, Any] = {
    "mean": np.nanmean,
    "min": np.nanmin,
    "max": np.nanmax,
    "sum": np.nansum,
}
_SQUARE = 0.01  # a pixel counts as square if its sides differ by less than this share


def calibration_of(image: ImageSource, pixel_size: float | None) -> Calibration:
    """Return the image's calibration, or one from the user's pixel size."""
    if pixel_size is None:
        return image.calibration
    unit = "pixel" if pixel_size == 1 else "given"
    return replace(image.calibration, pixel=(pixel_size, pixel_size), unit=unit, fault=None)


def unit_note(images: Sequence[ImageSource], pixel_size: float | None) -> str | None:
    """Explain why some images that state a scale are measured in pixels, or return None."""
    if not (odd := [image for image in images if calibration_of(image, pixel_size).fault]):
        return None
    more = f" (and so are {len(odd) - 1:,} more)" if odd[1:] else ""
    return f"{odd[0].name} is measured in pixels{more}, since {odd[0].calibration.fault}"


def channel_names(image: ImageSource) -> list[str]:
    displayed = image.meaning == "displayed"  # then its bands may come from a look-up table
    names = image.calibration.channels if displayed else image.bands.names[: image.bands.opaque]
    distinct = len({name.casefold() for name in names if name}) == len(names)
    return list(names) if distinct else [str(n + 1) for n in range(len(names))]


def measure_names(images: Sequence[ImageSource]) -> list[str]:
    channels = dict.fromkeys(name for image in images for name in channel_names(image))
    intensities = (f"{kind}_{channel}" for channel in channels for kind in INTENSITY)
    unit = ["value_unit"] * any(image.calibration.value_unit for image in images)
    return ["unit", *SHAPE, "touches_edge", "length", "mean_width", *intensities, *unit]


def measured(numbers: np.ndarray, labels: Sequence[str], calibration: Calibration) -> Instances:
    """Measure the areas and positions of numbered objects, in the calibration's unit."""
    table = skimage.measure.regionprops_table(numbers, properties=("area", "centroid", "bbox"))
    # scikit-image counts rows first, and from a pixel's centre.
    centres = np.column_stack([table["centroid-1"], table["centroid-0"]]) + 0.5
    boxes = np.column_stack([table[f"bbox-{n}"] for n in (1, 0, 3, 2)]).astype(float)
    areas, pixel = table["area"] * calibration.pixel_at(centres).prod(axis=1), calibration.pixel
    return Instances(numbers, tuple(labels), areas, centres * pixel, boxes * np.tile(pixel, 2))


def touching_edge(numbers: np.ndarray, image: ImageSource) -> np.ndarray:
    """Return, for each object number from 0, whether it reaches the edge of the image
    or its data."""
    rim = [numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]]
    if (missing := image.missing()) is not None:
        rim.append(numbers[ndimage.binary_dilation(missing)])
    return np.bincount(np.concatenate(rim), minlength=numbers.max() + 1) > 0


def with_measures(found: Instances, image: ImageSource, calibration: Calibration) -> Instances:
    regions, values = skimage.measure.regionprops(found.numbers), image.values()
    edge, rows = touching_edge(found.numbers, image), []
    pixels = calibration.pixel_at(found.centres / calibration.pixel)
    for region, area, pixel in zip(regions, found.areas, pixels, strict=True):
        shape, size = _on_square_pixels(region, pixel)
        around = region.perimeter if shape is region else _perimeter(region.image, pixel / size)
        lengths = around, shape.axis_major_length, shape.axis_minor_length
        # scikit-image counts from the rows' axis; ImageJ and most people from the x axis.
        angle = (np.degrees(shape.orientation) + 90) % 180
        length = size * _length(shape.image)
        row = [calibration.unit, *(size * own for own in lengths), angle]
        row += [shape.eccentricity, shape.solidity, bool(edge[region.label]), length, area / length]
        for channel in values[region.slice][region.image].astype(float).T:
            known = np.isfinite(channel).any()
            row += [measure(channel) if known else np.nan for measure in INTENSITY.values()]
        rows.append([*row, calibration.value_unit])
    columns = measure_names([image])
    measures: dict[str, Any] = {name: [row[n] for row in rows] for n, name in enumerate(columns)}
    return replace(found, measures={name: np.array(own) for name, own in measures.items()})


def _on_square_pixels(region: Any, pixel: np.ndarray) -> tuple[Any, float]:
    """Resample a region to square pixels if need be, and return it with their side."""
    side = float(pixel.min())
    if pixel.max() < (1 + _SQUARE) * side:
        return region, side
    shares = skimage.transform.rescale(np.pad(region.image, 1) * 1.0, pixel[::-1] / side, order=1)
    return skimage.measure.regionprops(np.uint8(shares >= shares.max() / 2))[0], side


def _perimeter(inside: np.ndarray, pixel: np.ndarray) -> float:
    """Measure the smoothed outlines, since the steps of oblong pixels would lengthen them."""
    rings = skimage.measure.find_contours(np.pad(inside, 1), 0.5)
    steps = (np.diff(ring, axis=0) * pixel[::-1] for ring in rings)
    smooth = (ndimage.gaussian_filter1d(own, 1, axis=0, mode="wrap") for own in steps)
    return float(sum(np.linalg.norm(own, axis=1).sum() for own in smooth))


def _length(inside: np.ndarray) -> float:
    """Measure the skeleton, with each end extended to the object's edge."""
    from skimage.morphology import skeletonize

    line = np.pad(skeletonize(inside), 1)
    own, right, below, both = line[:-1, :-1], line[:-1, 1:], line[1:, :-1], line[1:, 1:]
    straight = np.sum(own & right) + np.sum(own & below)
    diagonal = np.sum(own & both & ~right & ~below) + np.sum(right & below & ~own & ~both)
    ends = line & (ndimage.convolve(line.view(np.uint8), np.ones((3, 3), np.uint8)) <= 2)
    depths = ndimage.distance_transform_edt(np.pad(inside, 1))[ends] - 0.5
    return max(float(straight + 2**0.5 * diagonal + depths.sum() * (1 + (line.sum() == 1))), 1)
