"""The best placements of a grid of parts in a large patch, found a row of centres at a time.

Only the responses that one row reads are kept, so they never leave the processor's cache. A node is
a group of sizes and `LANES` centres. It is bounded by each part's best response among the cells
that those sizes put it on, and branches into its sizes only if that bound survives.
"""

import heapq

import numpy as np

from visionstruct.inference.boxes.part_lattice import Lattice
from visionstruct.inference.lanes import (
    LANES,
    aligned_zeros,
    greater,
    load,
    plus,
    reaches,
    spread,
    store,
    times,
)
from visionstruct.persistence.compiled_cache import njit

ROUNDING = 1e-5  # by which a bound, summed in another order, may fall short of a score


@njit(nogil=True)
def sweep(
    cells: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
    lattice: Lattice,
    floor: float,
    sure: float,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """See `PartSearch.peaks`."""
    rows, columns = cells.shape[0] - 2 * lattice.reach[0], cells.shape[1] - 2 * lattice.reach[1]
    planes, parts, groups = _planes(cells), weights.shape[1], lattice.groups
    width, depth = planes.shape[2], lattice.depth
    # A last run of centres reads past its row. The extra plane keeps that within the array.
    ring = aligned_zeros(parts + 1, depth, width)
    scores = np.full((rows, columns), -np.inf, np.float32)
    chosen = np.zeros((rows, columns), np.int64)
    starts, run = np.empty(lattice.reads.shape[1], np.int32), np.empty(LANES, np.float32)
    # The first scores of the best centres: at least as many reach the least of them.
    leaders, best, cut = [floor] * count, -np.inf, -np.inf
    for pose in range(len(weights)):
        own = np.flatnonzero(groups[:, 0] == pose * (groups[-1, 0] + 1) // len(weights))
        for y in range(rows):
            _respond(planes, weights[pose], lattice, y, ring)
            _locate(lattice.reads, y, ring, starts)
            for group in own:
                first, end = groups[group, 1], groups[group, 2]
                prior = priors[pose, first:end].max()
                for left in range(0, columns, LANES):
                    if not _may_reach(ring, starts, lattice.stops, group, left, cut - prior):
                        continue
                    for size in range(first, end):
                        if not _scored(ring, starts, size, left, priors[pose, size], cut, run):
                            continue
                        for x in range(left, min(left + LANES, columns)):
                            score = run[x - left]
                            if score >= cut and score > scores[y, x]:
                                if score > leaders[0] and scores[y, x] <= floor:
                                    heapq.heapreplace(leaders, np.float64(score))
                                scores[y, x], chosen[y, x], best = score, size, max(best, score)
                        cut = min(best, sure, leaders[0])
    return np.where(scores >= cut, scores, np.float32(-np.inf)), chosen


@njit(nogil=True)
def _planes(cells: np.ndarray) -> np.ndarray:
    """(rows, features, columns), with the columns filled up to whole runs."""
    rows, columns, features = cells.shape
    planes = aligned_zeros(rows, features, -(-columns // LANES) * LANES)
    for y in range(rows):
        for x in range(columns):
            for k in range(features):
                planes[y, k, x] = cells[y, x, k]
    return planes


@njit(nogil=True)
def _respond(
    planes: np.ndarray, weights: np.ndarray, lattice: Lattice, y: int, ring: np.ndarray
) -> None:
    """Add to the ring what the centres of row `y` read, and those above them did not."""
    (features, width), depth = planes.shape[1:], ring.shape[1]
    across = len(weights) // len(lattice.bands)
    for band in range(len(lattice.bands)):
        top, bottom = y + lattice.bands[band, 0], y + lattice.bands[band, 1]
        last = (band + 1) * across - 1
        for row in range(bottom if y else top, bottom + 1):
            for p in range(band * across, last + 1, 4):  # four parts share each load
                q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
                for x in range(0, width, LANES):
                    a = b = c = d = spread(0)
                    for k in range(features):
                        values = load(planes, (row * features + k) * width + x)
                        a = plus(a, times(values, spread(weights[np.uint64(p), np.uint64(k)])))
                        b = plus(b, times(values, spread(weights[np.uint64(q), np.uint64(k)])))
                        c = plus(c, times(values, spread(weights[np.uint64(r), np.uint64(k)])))
                        d = plus(d, times(values, spread(weights[np.uint64(s), np.uint64(k)])))
                    at = (row & (depth - 1)) * width + x
                    store(ring, p * depth * width + at, a)
                    store(ring, q * depth * width + at, b)
                    store(ring, r * depth * width + at, c)
                    store(ring, s * depth * width + at, d)


@njit(nogil=True)
def _locate(reads: np.ndarray, y: int, ring: np.ndarray, starts: np.ndarray) -> None:
    """Where in the ring each read lies, for the first centre of row `y`."""
    depth, width = ring.shape[1:]
    parts, rows, columns = reads[0], reads[1], reads[2]
    for n in range(len(starts)):
        starts[n] = (parts[n] * depth + ((y + rows[n]) & (depth - 1))) * width + columns[n]


@njit(nogil=True, forceinline=True)
def _may_reach(
    ring: np.ndarray, starts: np.ndarray, stops: np.ndarray, group: int, left: int, cut: float
) -> bool:
    total = spread(0)
    for part in range(len(ring) - 1):
        first, end = np.uint64(stops[group, part]), np.uint64(stops[group, part + 1])
        top = load(ring, starts[first] + left)
        for read in range(first + np.uint64(1), end):
            top = greater(top, load(ring, starts[read] + left))
        total = plus(total, top)
    return reaches(total, spread(cut - ROUNDING))


@njit(nogil=True, forceinline=True)
def _scored(
    ring: np.ndarray,
    starts: np.ndarray,
    size: int,
    left: int,
    prior: float,
    cut: float,
    run: np.ndarray,
) -> bool:
    """Put one size's scores in `run`, and say whether any reaches the cut."""
    parts, total = len(ring) - 1, spread(prior)
    for read in range(np.uint64(size * parts), np.uint64((size + 1) * parts)):
        total = plus(total, load(ring, starts[read] + left))
    store(run, 0, total)
    return reaches(total, spread(cut))
