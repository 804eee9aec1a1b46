"""Features at several resolutions. Coarse ones are enlarged only after they are projected.

A plane is (rows, columns), and a stack is (planes, rows, columns). A pyramid is a list of stacks,
each half as wide as the last.
"""

from collections.abc import Sequence

import numpy as np

from visionstruct.persistence.compiled_cache import njit

Pyramid = list[np.ndarray]


def padded(stack: np.ndarray, margin: int) -> np.ndarray:
    """Mirrored at the borders. np.pad would cost more than the filters on small planes."""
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
    """The binomial filter 1 2 1 along both axes. Each time adds a variance of ½."""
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
    """The mean of each block of 2×2."""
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
    """A stack at the next finer level, whose planes have this shape."""
    finer = np.zeros((len(stack), *shape), np.float32)
    add_enlarged(np.ascontiguousarray(stack, np.float32), finer, 0)
    return finer


def joined(*pyramids: Sequence[np.ndarray]) -> Pyramid:
    levels = range(max(map(len, pyramids)))
    return [
        np.concatenate([p[n] for p in pyramids if n < len(p)], dtype=np.float32) for n in levels
    ]


def packed(pyramid: Pyramid) -> np.ndarray:
    """As one vector, which starts with the number of levels and that of each one's planes."""
    sizes = [len(pyramid), *map(len, pyramid)]
    return np.concatenate([sizes, *pyramid], axis=None, dtype=np.float32)


def unpacked(vector: np.ndarray, shape: Sequence[int]) -> Pyramid:
    counts, rest = np.split(vector[1:], [int(vector[0])])
    shapes = [(int(n), *(-(-side // 2**k) for side in shape)) for k, n in enumerate(counts)]
    parts = np.split(rest, np.cumsum(np.prod(shapes, axis=1))[:-1])
    return [part.reshape(own) for part, own in zip(parts, shapes, strict=True)]


def rows_at(pyramid: Pyramid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(sites, features): every level's features at some sites of the finest."""
    coarse = pyramid[-1]
    for level in pyramid[-2:0:-1]:
        coarse = np.concatenate([level, enlarged(coarse, level.shape[1:])])
    by_site = np.ascontiguousarray(np.moveaxis(coarse, 0, 2))
    (y, other_y), (x, other_x) = map(_neighbours, (rows, columns), coarse.shape[1:])
    between = 9 * by_site[y, x] + 3 * (by_site[other_y, x] + by_site[y, other_x])
    return np.hstack([pyramid[0][:, rows, columns].T, (between + by_site[other_y, other_x]) / 16])


def _neighbours(fine: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    return fine // 2, np.clip(fine // 2 + 2 * (fine % 2) - 1, 0, length - 1)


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
