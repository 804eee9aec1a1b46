"""Resampling, blurring and shifting arrays whose first two axes are a grid.

This is the resampler of features. Pixels go through Pillow, which can decode a JPEG at a fraction
of its size, and labels through `sites.truth`, since they must not be averaged.
"""

from functools import lru_cache

import numpy as np

Shape = tuple[int, int]  # rows, columns


def resample(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize the first two axes: bilinear when enlarging, and averaging when shrinking."""
    rows, columns = (_weights(old, new) for old, new in zip(values.shape, shape, strict=False))
    tall = (rows @ values.reshape(len(values), -1).astype(np.float32)).reshape(
        shape[0], values.shape[1], -1
    )
    return (columns @ tall).reshape(*shape, *values.shape[2:])


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    """Blur the first two axes of a 3-D array by matrix products, which suit small grids."""
    rows, columns = (_gaussian(length, sigma) for length in values.shape[:2])
    return columns @ (rows @ values.reshape(len(values), -1)).reshape(values.shape)


def shifted(values: np.ndarray, down: int, right: int) -> np.ndarray:
    """Return the value at an offset from each site, repeating the border."""
    rows = np.clip(np.arange(values.shape[0]) + down, 0, values.shape[0] - 1)
    columns = np.clip(np.arange(values.shape[1]) + right, 0, values.shape[1] - 1)
    return values[rows][:, columns]


def positions(shape: tuple[int, ...]) -> np.ndarray:
    """Return each cell's centre as (y, x), from −1 to 1."""
    centres = [(2 * np.arange(length, dtype=np.float32) + 1) / length - 1 for length in shape[:2]]
    return np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1)


def _weights(old: int, new: int) -> np.ndarray:
    distance = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - np.arange(old))
    weights = np.maximum(1 - distance / max(old / new, 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=256)
def _gaussian(length: int, sigma: float) -> np.ndarray:
    distance = np.abs(np.arange(length)[:, None] - np.arange(length)) / sigma
    weights = np.exp(-(np.minimum(distance, 5) ** 2) / 2) * (distance < 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def halved(planes: np.ndarray) -> np.ndarray:
    """Average each block of 2 × 2."""
    even = planes[: len(planes) // 2 * 2, : planes.shape[1] // 2 * 2]
    rows = even[::2] + even[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) * np.float32(0.25)
