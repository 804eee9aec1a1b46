"""Parse a row of a YOLO text file, which does not say what its numbers mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.boxes.objects import Box
from visionstruct.datasets.files.text import to_number
from visionstruct.datasets.formats.yolo_settings import Settings

_LARGEST_FRACTION = 2  # a box may overhang its image, but larger values must be pixels
_KITTI_FIELDS, _DOTA_FIELDS = (15, 16), (9, 10)
_SLACK = 0.02  # the share of the image by which a keypoint may leave its box
SAMPLED_ROWS = 100  # enough to tell poses from polygons


class YoloRow(NamedTuple):
    label: str
    values: list[float]  # in fractions of the image: a centre and a size, or a polygon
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
    if set(values[6::3]) <= {0, 1, 2} and 2 in values[6::3]:  # keypoints' visibility flags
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
    """Check whether a field may be a track id, which counts from 1."""
    whole, _, fraction = field.partition(".")
    return whole.isdecimal() and bool(whole.strip("0")) and not fraction.strip("0")


def are_poses(rows: Sequence[Sequence[str]], endings: Sequence[int] = (0,)) -> bool:
    """Check whether the rows are boxes with keypoints, which must not be read as polygons.

    `endings` are the numbers of fields that may follow the shape. All poses have the same length,
    which outlines seldom do.
    """
    lengths = [len(fields) for fields in rows]
    if not rows or min(lengths) < 8 or max(lengths) - min(lengths) > 1:
        return False
    try:
        values = np.array([fields[1 : min(lengths)] for fields in rows[:SAMPLED_ROWS]], float)
    except ValueError:  # the row is reported later, with its line number
        return False
    shapes = (values[:, : values.shape[1] - ending] for ending in endings)
    return any(3 * sum(map(_is_pose, some)) > len(some) for some in shapes)


def _is_pose(values: np.ndarray) -> bool:
    """Guess whether a row holds keypoints. This errs for about one polygon in a hundred."""
    centre, size, rest = values[:2], values[2:4], values[4:]

    def in_box(step: int) -> np.ndarray | None:
        points = rest[: len(rest) // step * step].reshape(-1, step)[:, :2]
        points = points[points.any(axis=1)]  # hidden keypoints are at 0, 0
        inside = (np.abs(points - centre) <= size / 2 + _SLACK).all(axis=1)
        return points if len(points) and inside.mean() >= 0.8 else None

    if (np.abs(centre - 0.5) + size / 2 > 0.5 + _SLACK).any():
        return False
    if (points := in_box(2)) is None:
        return len(rest) % 3 == 0 and len(rest) > 0 and in_box(3) is not None
    if len(rest) % 2 or len(points) < 2:
        return False
    # In a polygon, the first corner lies at the edge of the points, and the second near them.
    spread, middle = np.ptp(points, axis=0), points.mean(axis=0)
    far = (
        np.abs(size - middle).max() > 2 * spread.max()
        and np.abs(size - centre).max() > spread.max()
    )
    return bool(
        (np.abs(centre - middle) <= spread / 4).all() or (far and not _is_parallelogram(values))
    )


def _is_parallelogram(values: np.ndarray) -> bool:
    return len(values) == 8 and np.allclose(
        values[:2] + values[4:6], values[2:4] + values[6:], atol=1e-3
    )
