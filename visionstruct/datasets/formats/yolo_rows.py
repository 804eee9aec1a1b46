"""A row of YOLO's text files, which do not say what their numbers mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.boxes import Box
from visionstruct.datasets.formats.yolo_settings import Settings
from visionstruct.datasets.text import to_number

_LARGEST_FRACTION = 2  # a box may overhang its image, but this much is in pixels
_KITTI_FIELDS, _DOTA_FIELDS = (15, 16), (9, 10)
_SLACK = 0.02  # of the image, by which a keypoint may leave its box


class YoloRow(NamedTuple):
    label: str
    values: list[float]  # fractions: a centre and a size, or a polygon
    place: str

    @property
    def box(self) -> Box:
        if len(self.values) == 4:
            x, y, width, height = self.values
            return x - width / 2, y - height / 2, x + width / 2, y + height / 2
        across, down = self.values[::2], self.values[1::2]
        return min(across), min(down), max(across), max(down)


def read_row(fields: Sequence[str], place: str, settings: Settings) -> YoloRow:
    if len(fields) in _KITTI_FIELDS and fields[0][0].isalpha():
        raise ValueError(
            f"{place} is in KITTI's format, which is not read; put its fields 1 and 5 to 8 in a "
            "table with the columns image, class, xmin, ymin, xmax and ymax"
        )
    if len(fields) in _DOTA_FIELDS and fields[8][0].isalpha():
        raise ValueError(f"{place} is in DOTA's format, which is not read; convert it to YOLO's")
    if settings.keypoint_values:
        if len(fields) not in (5, 5 + settings.keypoint_values):
            expected = f"the {5 + settings.keypoint_values} that kpt_shape implies"
            raise ValueError(f"{place} has {len(fields)} fields, not {expected}")
        fields = fields[:5]
    numbers = [to_number(field, f"a value on {place}") for field in fields]
    values = numbers[1:]
    if has_keypoints(values):
        raise ValueError(f"{place} has keypoints; give their kpt_shape in data.yaml")
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise ValueError(f"{place} has {len(fields)} fields, not class, x, y, width and height")
    number, names = numbers[0], settings.names
    if not number.is_integer() or number < 0 or (names is not None and number not in names):
        known = f"the {len(names)} named classes" if names is not None else "0, 1, 2, …"
        raise ValueError(f"{place} has class {fields[0]}, which is not among {known}")
    if max(map(abs, values[:-1])) <= 1 < values[-1] and values[4:] and is_id(fields[-1]):
        raise ValueError(f"{place} ends in a track id, so it is a prediction")
    if max(map(abs, values)) > _LARGEST_FRACTION:
        raise ValueError(f"{place} is in pixels, but YOLO takes fractions of the image's size")
    return YoloRow(names[int(number)] if names else str(int(number)), values, place)


def is_id(field: str) -> bool:
    """Whether it may be a track's id, which counts from 1."""
    whole, _, fraction = field.partition(".")
    return whole.isdecimal() and bool(whole.strip("0")) and not fraction.strip("0")


def has_keypoints(values: Sequence[float]) -> bool:
    """Whether a row is a box with points in it, which must not be taken for a polygon."""
    if len(values) < 7:
        return False
    size, rest = np.array(values[2:4]), np.array(values[4:])
    triples = rest[: len(rest) // 3 * 3].reshape(-1, 3)
    visibility = triples[:, 2]
    if set(visibility) <= {0, 1, 2} and 2 in visibility:
        return True
    if len(triples) > 1 and np.median(visibility) > triples[:, :2].max() and lie_in_box(values, 3):
        return True
    # A polygon's second corner lies near the others, wherever they are; a box's size does not.
    pairs = _points(values, 2)
    near = len(pairs) < 2 or (np.abs(size - pairs.mean(0)) <= 2 * np.ptp(pairs, axis=0).max()).all()
    return not near and lie_in_box(values, 2) and (np.abs(size - values[:2]) > size / 2).any()


def lie_in_box(values: Sequence[float], step: int) -> bool:
    """Whether the first four are a box in the image, with nearly all the later points in it."""
    centre, half = np.array(values[:2]), np.array(values[2:4]) / 2
    inside = (np.abs(_points(values, step) - centre) <= half + _SLACK).all(axis=1)
    fits = (np.abs(centre - 0.5) + half <= 0.5 + _SLACK).all()
    return bool(fits and len(inside) and inside.mean() >= 0.8)


def _points(values: Sequence[float], step: int) -> np.ndarray:
    """Less the hidden ones, which are at 0, 0."""
    points = np.reshape(values[4 : 4 + (len(values) - 4) // step * step], (-1, step))[:, :2]
    return points[points.any(axis=1)]
