"""Features at several resolutions. Coarse ones are enlarged only after they are projected.

A plane is (rows, columns), and a stack is (planes, rows, columns). A pyramid is a list of stacks,
each half as wide as the last.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from visionstruct.persistence.compiled_cache import njit

Pyramid = list[np.ndarray]


def padded(stack: np.ndarray, margin: int) -> np.ndarray:
    """Pad a stack by mirroring. On small planes, np.pad would cost more than the filters."""
    height, width = stack.shape[-2:]
    if margin > min(height, width):
        return np.pad(stack, [(0, 0)] * (stack.ndim - 2) + [(margin, margin)] * 2, "symmetric")
    wide = np.empty((*stack.shape[:-2], height + 2 * margin, width + 2 * margin), stack.dtype)
    rows = wide[..., margin:-margin, :]
    rows[..., margin:-margin] = stack
    rows[..., :margin] = stack[..., :margin][..., ::-1]
    rows[..., -margin:] = stack[..., -margin:][..., ::-1]
    wide[..., :margin, :] = rows[..., :margin, :][..., ::-1, :]
    wide[..., -margin:, :] = rows[..., -margin:, :][..., ::-1, :]
    return wide


def smooth(stack: np.ndarray, times: int = 1) -> np.ndarray:
    """Apply the binomial filter 1 2 1 along both axes. Each of `times` adds a variance of ½."""
    planes = np.ascontiguousarray(stack, np.float32).reshape(-1, *stack.shape[-2:])
    for _ in range(times):
        planes = _smoothed(planes)
    return planes.reshape(stack.shape)


@njit(nogil=True, fastmath=True)
def _smoothed(stack: np.ndarray) -> np.ndarray:
    count, height, width = stack.shape
    result, line = np.empty_like(stack), np.empty(width + 2, np.float32)
    for n in range(count):
        for y in range(height):
            above, own, below = (
                stack[n, max(y - 1, 0)],
                stack[n, y],
                stack[n, min(y + 1, height - 1)],
            )
            for x in range(width):
                line[x + 1] = above[x] + own[x] + own[x] + below[x]
            line[0], line[width + 1], out = line[1], line[width], result[n, y]
            for x in range(width):
                out[x] = (line[x] + line[x + 1] + line[x + 1] + line[x + 2]) * np.float32(1 / 16)
    return result


def halve(stack: np.ndarray) -> np.ndarray:
    """Average each block of 2×2."""
    odd = [(0, 0)] * (stack.ndim - 2) + [(0, length % 2) for length in stack.shape[-2:]]
    stack = np.pad(stack, odd, "edge") if any(after for _, after in odd) else stack
    stack = stack[..., ::2, :] + stack[..., 1::2, :]
    return (stack[..., ::2] + stack[..., 1::2]) * np.float32(0.25)


def halvings(stack: np.ndarray, levels: int) -> Pyramid:
    pyramid = [stack]
    while len(pyramid) < levels:
        pyramid.append(halve(smooth(pyramid[-1])))
    return pyramid


def enlarged(stack: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Enlarge a stack to the next finer level, whose planes have this shape."""
    finer = np.zeros((len(stack), *shape), np.float32)
    add_enlarged(np.ascontiguousarray(stack, np.float32), finer, 0)
    return finer


def joined(*pyramids: Sequence[np.ndarray]) -> Pyramid:
    levels = range(max(map(len, pyramids)))
    return [
        np.concatenate([p[n] for p in pyramids if n < len(p)], dtype=np.float32) for n in levels
    ]


def packed(pyramid: Pyramid) -> np.ndarray:
    """Pack a pyramid as one vector, headed by its number of levels and each level's planes."""
    sizes = [len(pyramid), *map(len, pyramid)]
    return np.concatenate([sizes, *pyramid], axis=None, dtype=np.float32)


def unpacked(vector: np.ndarray, shape: Sequence[int]) -> Pyramid:
    counts, rest = np.split(vector[1:], [int(vector[0])])
    shapes = [(int(n), *(-(-side // 2**k) for side in shape)) for k, n in enumerate(counts)]
    parts = np.split(rest, np.cumsum(np.prod(shapes, axis=1))[:-1])
    return [part.reshape(own) for part, own in zip(parts, shapes, strict=True)]


def rows_at(pyramid: Pyramid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Gather every level's features at some sites of the finest, as (sites, features)."""
    edges = np.cumsum([0, *map(len, pyramid)])
    found, sizes = np.empty((len(rows), edges[-1]), np.float32), [p.shape[1:] for p in pyramid]
    found[:, : edges[1]] = pyramid[0][:, rows, columns].T
    for number, level in list(enumerate(pyramid))[1:]:
        down, across = (_taps(lengths) for lengths in zip(*sizes[: number + 1], strict=True))
        by_cell = np.ascontiguousarray(np.moveaxis(level, 0, 2), np.float32)
        places = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
        _interpolate(by_cell, *down, *across, *places, found, edges[number])
    return found


@lru_cache(maxsize=256)
def _taps(lengths: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each site along one axis of the finest level, return three coarsest cells and their
    weights.

    Repeated bilinear enlargement reads at most three adjacent cells, so n mod 3 identifies cell n.
    """
    combs = np.arange(lengths[-1]) % 3 == np.arange(3)[:, None]
    stack = np.vstack([combs, combs * np.arange(lengths[-1])])[:, None]
    for length in lengths[-2::-1]:
        stack = enlarged(stack, (1, length))
    weights, weighted = np.hsplit(np.ascontiguousarray(stack[:, 0].T), 2)
    return np.rint(weighted / np.maximum(weights, 1e-9)).astype(np.int64), weights.copy()


@njit(nogil=True, fastmath=True)
def _interpolate(
    by_cell: np.ndarray,
    ys: np.ndarray,
    down: np.ndarray,
    xs: np.ndarray,
    across: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    found: np.ndarray,
    first: int,
) -> None:
    for site in range(len(rows)):
        y, x, out = rows[site], columns[site], found[site, first : first + by_cell.shape[2]]
        out[:] = 0
        for i in range(3):
            a, b, c = (
                by_cell[ys[y, i], xs[x, 0]],
                by_cell[ys[y, i], xs[x, 1]],
                by_cell[ys[y, i], xs[x, 2]],
            )
            p, q, r = (
                down[y, i] * across[x, 0],
                down[y, i] * across[x, 1],
                down[y, i] * across[x, 2],
            )
            for n in range(len(out)):
                out[n] += p * a[n] + q * b[n] + r * c[n]


@njit(nogil=True, fastmath=True)
def add_enlarged(coarse: np.ndarray, band: np.ndarray, top: int) -> None:
    """Add the bilinear enlargement of `coarse` to a band of the finer level from its row `top`."""
    height, width = coarse.shape[1:]
    line = np.empty(width + 2, np.float32)
    near, far = np.float32(0.75), np.float32(0.25)
    for plane in range(len(band)):
        for row in range(band.shape[1]):
            y = (top + row) // 2
            own, out = coarse[plane, y], band[plane, row]
            other = coarse[plane, min(max(y + 2 * ((top + row) % 2) - 1, 0), height - 1)]
            for x in range(width):
                line[x + 1] = near * own[x] + far * other[x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(len(out) // 2):
                out[2 * x] += near * line[x + 1] + far * line[x]
                out[2 * x + 1] += near * line[x + 1] + far * line[x + 2]
            if len(out) % 2:
                out[-1] += near * line[width] + far * line[width - 1]
