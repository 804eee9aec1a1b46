"""All the good placements of a grid of parts, where `part_search` finds the one best.

Bounds on the parts' responses cost more than the few sizes that they could spare. So this bounds
before any response is made, which rules out blank regions, and scores the rest in the cache.
"""

from collections.abc import Iterator

import numpy as np

from visionstruct.inference.boxes.part_search import PartSearch
from visionstruct.persistence.compiled_cache import njit

ROUNDING = 1e-4  # by which a bound may fall short of a score
BLOCK = 1024  # cells, whose responses fit in the processor's cache
_RUN = 32  # centres between two updates of the cut; the weakest boxes of stored models depend on it


def peaks(
    search: PartSearch, floor: float, confident: float, count: int, known: float = -np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Each centre's best score and its size. It is exact for the `count` best centres that pass
    `floor`, for all that pass `confident`, and for the best if that beats a `known` score of
    another patch. Others may get −inf."""

    def within(spans: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        scores = np.full(_centres(search), -np.inf, np.float32)
        sizes, top = np.zeros(scores.shape, np.int64), np.full(count, float(floor))
        (y0, y1), (x0, x1), (down, across) = *spans, search.lattice.reach
        part = search._replace(cells=search.cells[y0 : y1 + 2 * down, x0 : x1 + 2 * across])
        best = cut = -np.inf
        for _, first, own in _scored(part):
            limits = float(floor), float(confident), best, cut
            best, cut = _sweep(own, first, x0, x1 - x0, scores[y0:y1], sizes[y0:y1], top, *limits)
        return np.where(scores >= cut, scores, np.float32(-np.inf)), sizes

    found = within(spans := _promising(search, floor))
    best = max(found[0].max(), known)
    if best < floor and (wider := _promising(search, best + 2 * ROUNDING)) != spans:
        return within(wider)
    return found


def table(search: PartSearch) -> np.ndarray:
    """Every placement's score, as (poses, sizes, rows, columns)."""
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


def _promising(search: PartSearch, floor: float) -> list[tuple[int, int]]:
    """The rows and the columns of centres, outside which no placement reaches `floor`.

    By Cauchy-Schwarz, a score exceeds that on a patch of the usual cell by at most the sum of its
    parts' lengths, times the furthest that one of its cells lies from the usual one.
    """
    sample = search.cells[::16, ::16].reshape(-1, search.cells.shape[2])
    usual = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    priors = [own[_sizes_of(search, pose)].max() for pose, own in enumerate(search.priors)]
    blank = search.weights.sum(axis=1) @ usual + priors
    lengths = np.linalg.norm(search.weights, axis=2).sum(axis=1) + 1e-12
    room = float(np.min((floor - ROUNDING - blank) / lengths))
    ends = _unusual(np.ascontiguousarray(search.cells), usual, room**2 if room > 0 else -1.0)
    spans = []
    for (low, high), reach, size in zip(ends, search.lattice.reach, _centres(search), strict=True):
        start = min(max(low - 2 * reach, 0), size - 1)
        spans.append((start, min(max(high, start) + 1, size)))
    return spans


@njit(nogil=True, fastmath=True)
def _unusual(cells: np.ndarray, usual: np.ndarray, squared: float) -> np.ndarray:
    """The first and last row, then column, of the cells that lie further than that from it."""
    rows, columns, features = cells.shape
    ends = np.zeros((2, 2), np.int64)
    ends[0, 0], ends[1, 0] = rows, columns
    for y in range(rows):
        for x in range(columns):
            if y == ends[0, 1] > 0 and ends[1, 0] <= x <= ends[1, 1]:
                continue
            distance = np.float32(0)
            for f in range(features):
                distance += (cells[y, x, f] - usual[f]) ** 2
            if distance > squared:
                ends[0, 0], ends[0, 1] = min(ends[0, 0], y), y
                ends[1, 0], ends[1, 1] = min(ends[1, 0], x), max(ends[1, 1], x)
    return ends


def _scored(search: PartSearch) -> Iterator[tuple[int, int, np.ndarray]]:
    """For each pose and group of its sizes: the pose, the first size, and (sizes, rows, width)
    scores, of which each row starts with those of its centres."""
    (height, width, features), (down, across) = search.cells.shape, search.lattice.reach
    flat, above = search.cells.reshape(-1, features), 2 * down * width
    starts = range(0, len(flat), BLOCK)
    blocks = [flat[start : start + BLOCK + 2 * across].T for start in starts]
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
    left: int,
    columns: int,
    scores: np.ndarray,
    sizes: np.ndarray,
    top: np.ndarray,
    floor: float,
    confident: float,
    best: float,
    cut: float,
) -> tuple[float, float]:
    """Raise `scores` and `sizes` by one group's. Gives the best score, and the cut that prunes.

    `top` holds the first scores of the best centres, so at least as many reach the least of them.
    """
    least = top.argmin()
    for y in range(len(scores)):
        for start in range(0, columns, _RUN):
            for size in range(len(group)):
                for x in range(start, min(start + _RUN, columns)):
                    score = group[size, y, x]
                    if score >= cut and score > scores[y, left + x]:
                        if score > top[least] and scores[y, left + x] <= floor:
                            top[least] = score
                            least = top.argmin()
                        scores[y, left + x], sizes[y, left + x] = score, first + size
                        best = max(best, score)
                cut = min(best, confident, top[least])
    return best, cut
