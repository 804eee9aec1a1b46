"""Synthetic pictures of cells, some of which touch, and simulated strokes on them."""

import numpy as np
from scipy import ndimage

from visionstruct.datasets.images.source import Size

_PIXELS_PER_CELL = 1100
_STROKE_SPACING, _STROKE_WIDTH, _STROKE_MARGIN = 24, 2, 2  # pixels


def cell_scenes(
    count: int, size: Size = (128, 96), seed: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Draw grey images of bright cells.

    Parameters
    ----------
    count : int
    size : (width, height)
    seed : int

    Returns
    -------
    images, masks : lists of arrays
        The masks number the cells from 1.

    Examples
    --------
    >>> images, masks = cell_scenes(2)
    >>> masks[0].shape
    (96, 128)
    """
    scenes = [_cell_scene(size, np.random.default_rng([seed, n])) for n in range(count)]
    return [image for image, _ in scenes], [mask for _, mask in scenes]


def strokes_on(mask: np.ndarray) -> np.ndarray:
    """Simulate a few horizontal strokes on a mask, which keep clear of the boundaries."""
    figure, side = (mask > 0).astype(np.uint8), 2 * _STROKE_MARGIN + 1
    clear = ndimage.maximum_filter(figure, side) == ndimage.minimum_filter(figure, side)
    rows = (np.arange(len(mask)) + _STROKE_SPACING // 2) % _STROKE_SPACING < _STROKE_WIDTH
    return (figure + 1) * (clear & rows[:, None])


def _cell_scene(size: Size, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    cells: list[tuple[np.ndarray, float]] = []
    for _ in range(size[0] * size[1] // _PIXELS_PER_CELL + 1):
        middle, radius = random.uniform(0, size), random.uniform(6, 10)
        if cells and random.random() < 0.4:  # beside the last one
            angle, (last, other) = random.uniform(0, 2 * np.pi), cells[-1]
            middle = last + 0.9 * (radius + other) * np.array([np.cos(angle), np.sin(angle)])
        apart = all(np.hypot(*(middle - at)) > 0.85 * (radius + other) for at, other in cells)
        if apart and (middle > 0).all() and (middle < size).all():
            cells.append((middle, radius))
    y, x = np.mgrid[: size[1], : size[0]]
    reach = np.array([np.hypot(x - at[0], y - at[1]) / radius for at, radius in cells])
    owner, nearest = reach.argmin(axis=0), reach.min(axis=0)
    glow = random.uniform(110, 200, len(cells))[owner] * (1 - 0.45 * nearest**2) * (nearest < 1)
    haze = 150 * ndimage.gaussian_filter(random.normal(size=y.shape), 10)
    image = 35 + haze + ndimage.gaussian_filter(glow, 0.8) + random.normal(0, 8, y.shape)
    return image.clip(0, 255).astype(np.uint8), ((owner + 1) * (nearest < 1)).astype(np.uint16)
