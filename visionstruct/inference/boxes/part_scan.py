"""An exhaustive scan for all the good placements of a grid of parts, used in prediction.

It scans every placement, a block of cells at a time. Branch-and-bound does not pay here: many
placements are wanted, and most of the time goes to the parts' responses, which any bound needs.
"""

from collections.abc import Iterator

import numpy as np

from visionstruct.inference.boxes.part_search import PartSearch
from visionstruct.persistence.compiled_cache import njit

BLOCK = 1024  # the cells in a block, whose responses fit in the processor's cache
# The pruning threshold is updated after this many centres. Stored models' weakest boxes depend on
# it.
_RUN = 32


def peaks(
    search: PartSearch, floor: float, confident: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each centre's best score and the size that gives it.

    The score is exact for the best centre, for the `count` best that pass `floor`, and for all that
    pass `confident`. Others may get −inf.
    """
    scores = np.full(_centres(search), -np.inf, np.float32)
    sizes, top = np.zeros(scores.shape, np.int64), np.full(count, float(floor))
    best = cut = -np.inf
    for _, first, own in _scored(search):
        best, cut = _sweep(
            own, first, scores, sizes, top, float(floor), float(confident), best, cut
        )
    return np.where(scores >= cut, scores, np.float32(-np.inf)), sizes


def table(search: PartSearch) -> np.ndarray:
    """Return every placement's score, as (poses, sizes, rows, columns)."""
    rows, columns = _centres(search)
    scores = np.full((*search.priors.shape, rows, columns), -np.inf, np.float32)
    for pose, first, own in _scored(search):
        scores[pose, first : first + len(own)] = own[:, :, :columns]
    return scores


def _centres(search: PartSearch) -> tuple[int, int]:
    down, across = search.lattice.reach
    return search.cells.shape[0] - 2 * down, search.cells.shape[1] - 2 * across


def _groups_of(search: PartSearch, pose: int) -> np.ndarray:
    groups = search.lattice.groups
    return groups[groups[:, 0] == pose * (groups[-1, 0] + 1) // len(search.weights)]


def _sizes_of(search: PartSearch, pose: int) -> slice:
    groups = _groups_of(search, pose)
    return slice(groups[0, 1], groups[-1, 2])


def _scored(search: PartSearch) -> Iterator[tuple[int, int, np.ndarray]]:
    """Score every placement, and yield them by pose and group of sizes.

    Each item has the pose, the first size, and (sizes, rows, width) scores, of which each row
    starts with those of its centres.
    """
    (height, width, features), (down, across) = search.cells.shape, search.lattice.reach
    flat, above = search.cells.reshape(-1, features), 2 * down * width
    filled = np.flatnonzero(search.cells.any(axis=(1, 2)))  # rows beyond the image are zero
    low, high = (filled[0] * width, (filled[-1] + 1) * width) if len(filled) else (0, 0)
    starts = range(max(low - 2 * across, 0), high, BLOCK)
    blocks = [flat[start : min(start + BLOCK, high) + 2 * across].T for start in starts]
    for pose, weights in enumerate(search.weights):
        own = _sizes_of(search, pose)
        sums = np.repeat(search.priors[pose, own, None], above + len(flat), axis=1)
        offsets = search.lattice.offsets[own]
        for start, block in zip(starts, blocks, strict=True):
            _add_parts(weights @ block, offsets, width, above + start, 2 * across, sums)
        scores = sums[:, above:].reshape(-1, height, width)[:, : height - 2 * down]
        for _, first, end in _groups_of(search, pose):
            yield pose, first, np.ascontiguousarray(scores[first - own.start : end - own.start])


@njit(nogil=True, fastmath=True)
def _add_parts(
    responses: np.ndarray, offsets: np.ndarray, width: int, start: int, spare: int, sums: np.ndarray
) -> None:
    """Add a block's responses to the centres that they belong to, up to four of a row at once."""
    (parts, stride), flat = responses.shape, responses.ravel()
    length = np.uint64(max(stride - spare, 0))  # unsigned indices vectorise
    for size in range(len(offsets)):
        own, out, part = offsets[size], sums[size], 0
        while part < parts:
            to, a = np.uint64(start - own[part, 0] * width), np.uint64(part * stride + own[part, 1])
            if part + 3 < parts and own[part + 3, 0] == own[part, 0]:
                b = np.uint64((part + 1) * stride + own[part + 1, 1])
                c = np.uint64((part + 2) * stride + own[part + 2, 1])
                d = np.uint64((part + 3) * stride + own[part + 3, 1])
                for k in range(length):
                    out[to + k] += (flat[a + k] + flat[b + k]) + (flat[c + k] + flat[d + k])
                part += 4
            else:
                for k in range(length):
                    out[to + k] += flat[a + k]
                part += 1


@njit(nogil=True)
def _sweep(
    group: np.ndarray,
    first: int,
    scores: np.ndarray,
    sizes: np.ndarray,
    top: np.ndarray,
    floor: float,
    confident: float,
    best: float,
    cut: float,
) -> tuple[float, float]:
    """Update `scores` and `sizes` from one group. Return the best score and the pruning threshold.

    `top` holds the first scores of the best centres, so at least as many reach the least of them.
    """
    least, columns = top.argmin(), scores.shape[1]
    for y in range(len(scores)):
        for start in range(0, columns, _RUN):
            for size in range(len(group)):
                for x in range(start, min(start + _RUN, columns)):
                    score = group[size, y, x]
                    if score >= cut and score > scores[y, x]:
                        if score > top[least] and scores[y, x] <= floor:
                            top[least] = score
                            least = top.argmin()
                        scores[y, x], sizes[y, x] = score, first + size
                        best = max(best, score)
                cut = min(best, confident, top[least])
    return best, cut
