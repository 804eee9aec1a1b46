"""Candidates for objects: a map's watershed basins, merged pairwise from the highest pass down.

The map is a relief in which objects are hills. Each basin holds the pixels that climb to one peak.
The basins are the leaves of a forest, and each merger is their parent. Time and memory grow with
the number of pixels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from visionstruct.persistence.compiled_cache import njit


@dataclass(frozen=True, eq=False)
class Basins:
    """A forest of basins and their mergers. Leaves come first, and each node before its parent."""

    leaves: np.ndarray  # each pixel's leaf, or -1
    pixels: np.ndarray  # the flat indices of the pixels that have a leaf
    parents: np.ndarray  # -1 for a root
    summits: np.ndarray  # the flat index of each node's highest pixel
    peaks: np.ndarray  # the height there
    depths: np.ndarray  # how far a node's pass lies below its lower child's peak; 0 for a leaf
    seams: np.ndarray  # (2, pairs): neighbouring pixels that lie in different leaves
    joins: np.ndarray  # the node that joins each of those pairs, or -1

    def summed(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sum the values of each node's `pixels`. Without values, return its area."""
        own = np.bincount(self._owners, values, len(self.parents))
        return self.upwards(own)

    def upwards(self, values: np.ndarray) -> np.ndarray:
        """Add to each node's value those of all the nodes inside it."""
        return _upwards(values.astype(float), self.parents)

    def along_seams(self, plane: np.ndarray | None = None) -> np.ndarray:
        """Sum a plane along the seam between each node's children, or return its length."""
        values = None if plane is None else plane.ravel()[self.seams].mean(axis=0)
        return np.bincount(self.joins + 1, values, len(self.parents) + 1)[1:].astype(float)

    def of_parent(self, values: np.ndarray, for_roots: float) -> np.ndarray:
        return np.append(values, for_roots)[self.parents]

    @cached_property
    def areas(self) -> np.ndarray:
        return self.summed()

    def moments(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's centre as x and y in pixel indices, and its covariance matrix."""
        y, x = np.divmod(self.pixels, self.leaves.shape[1])
        mass, each = (self.areas, 1.0) if weights is None else (self.summed(weights), weights)
        factors = (x, 1), (y, 1), (x, x), (x, y), (y, y)
        mx, my, xx, xy, yy = (self.summed(a * b * each) / mass for a, b in factors)
        shear, pixel = xy - mx * my, 1 / 12  # a pixel's own variance
        spread = np.array([[xx - mx**2 + pixel, shear], [shear, yy - my**2 + pixel]])
        return np.column_stack([mx, my]), np.moveaxis(spread, 2, 0)

    def shapes(self) -> list[np.ndarray]:
        """Return each node's width over its length, and how well it fills its moments' ellipse.

        The second stands for solidity: a notch or a neck lowers it from 1.
        """
        narrow, long = np.sqrt(np.linalg.eigvalsh(self.moments()[1])).T
        return [narrow / long, self.areas / (4 * np.pi * narrow * long)]

    def at_edge(self) -> np.ndarray:
        """Flag the nodes that touch the edge of the map."""
        frame = np.concatenate([self.leaves[[0, -1]], self.leaves[:, [0, -1]]], axis=None)
        return self.upwards(np.bincount(frame + 1, None, len(self.parents) + 1)[1:]) > 0

    def overlaps(self, objects: np.ndarray) -> np.ndarray:
        """Return each node's greatest IoU with one of these objects, which are numbered from 1."""
        sizes, own = np.bincount(objects.ravel()), objects.ravel()[self.pixels]
        shape, best = (len(self.parents), len(sizes)), np.zeros(len(self.parents))
        shared = sparse.coo_array((np.sign(own), (self._owners, own)), shape).tocsr()
        children = np.flatnonzero(self.parents >= 0)
        edges = np.ones(len(children)), (self.parents[children], children)
        upwards, step = sparse.csr_array(edges, shape[:1] * 2), shared
        while step.nnz:
            shared = shared + (step := upwards @ step)
        pairs = shared.tocoo()
        unions = self.areas[pairs.row] + sizes[pairs.col] - pairs.data
        np.maximum.at(best, pairs.row, pairs.data / unions)
        return best

    @cached_property
    def _owners(self) -> np.ndarray:
        return self.leaves.ravel()[self.pixels]


def find_basins(relief: np.ndarray, kinds: np.ndarray, shallow: float, largest: float) -> Basins:
    """Build the forest over the pixels whose `kinds` are not 0. No node holds two kinds.

    A peak that rises less than `shallow` above its pass is noise, and gets no leaf. No merger makes
    a node of more than `largest` pixels.
    """
    relief, kinds = np.ascontiguousarray(relief, np.float32), np.ascontiguousarray(kinds, np.uint8)
    heights, pixels = relief.ravel(), np.flatnonzero(kinds)
    leaves, summits = _climbed(relief, kinds)
    flat = leaves.ravel()
    for deepest, most in (shallow, np.inf), (np.inf, largest):
        seams = _seams(leaves, kinds)
        passes = heights[seams].min(axis=0, initial=np.inf)
        order = np.argsort(-passes, kind="stable")
        areas = np.bincount(flat[pixels], None, len(summits))
        parents, summits, depths = _merged(
            flat[seams[:, order]], passes[order], heights, summits, areas, deepest, most
        )
        if deepest == shallow:  # the trees of the first round become the leaves
            roots, numbers = np.unique(_roots(parents), return_inverse=True)
            flat[pixels], summits = numbers[flat[pixels]], summits[roots]
    joins = _joins(flat[seams], parents)
    return Basins(leaves, pixels, parents, summits, heights[summits], depths, seams, joins)


@njit(nogil=True)
def _climbed(relief: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each pixel's basin by steepest ascent, and each summit. Ties go to the later pixel."""
    height, width = relief.shape
    basins, summits = np.full((height, width), -1, np.int32), [0][:0]
    path = [(0, 0)][:0]
    for top in range(height):
        for left in range(width):
            y, x = top, left
            while kinds[y, x] and basins[y, x] < 0:
                path.append((y, x))
                best = y, x
                for v in range(max(y - 1, 0), min(y + 2, height)):
                    for u in range(max(x - 1, 0), min(x + 2, width)):
                        if kinds[v, u] == kinds[y, x] and (relief[v, u], (v, u)) > (
                            relief[best],
                            best,
                        ):
                            best = v, u
                if best == (y, x):
                    basins[y, x] = len(summits)
                    summits.append(y * width + x)
                y, x = best
            while path:
                basins[path.pop()] = basins[y, x]
    return basins, np.array(summits, np.int64)


def _seams(leaves: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    found, width = [], leaves.shape[1]
    for one, other, step in (np.s_[:, :-1], np.s_[:, 1:], 1), (np.s_[:-1], np.s_[1:], width):
        y, x = np.nonzero((leaves[one] != leaves[other]) & (kinds[one] == kinds[other]))
        found.append([y * width + x, y * width + x + step])
    return np.hstack(found)


@njit(nogil=True)
def _merged(
    pairs: np.ndarray,
    passes: np.ndarray,
    heights: np.ndarray,
    summits: np.ndarray,
    areas: np.ndarray,
    deepest: float,
    largest: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge leaves by Kruskal's algorithm. Return each node's parent, summit and pass depth."""
    count = len(summits)
    parents, tops, depths = np.full(2 * count, -1), np.arange(2 * count), np.zeros(2 * count)
    summits, areas = np.concatenate((summits, summits)), np.concatenate((areas, areas))
    for n in range(len(passes)):
        a, b = pairs[0, n], pairs[1, n]
        while tops[a] != a or tops[b] != b:
            tops[a], tops[b] = tops[tops[a]], tops[tops[b]]
            a, b = tops[a], tops[b]
        if heights[summits[a]] < heights[summits[b]]:
            a, b = b, a
        depth = heights[summits[b]] - passes[n]
        if a != b and depth < deepest and areas[a] + areas[b] <= largest:
            parents[a] = parents[b] = tops[a] = tops[b] = count
            summits[count], areas[count], depths[count] = summits[a], areas[a] + areas[b], depth
            count += 1
    return parents[:count], summits[:count], depths[:count]


@njit(nogil=True)
def _roots(parents: np.ndarray) -> np.ndarray:
    roots = np.arange(len(parents))
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0:
            roots[node] = roots[parents[node]]
    return roots


@njit(nogil=True)
def _joins(pairs: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the lowest common ancestor of each pair of leaves, or -1."""
    joins = np.empty(pairs.shape[1], np.int64)
    for n in range(len(joins)):
        a, b = pairs[0, n], pairs[1, n]
        while a != b and min(a, b) >= 0:
            a, b = parents[min(a, b)], max(a, b)
        joins[n] = min(a, b)
    return joins


@njit(nogil=True)
def _upwards(values: np.ndarray, parents: np.ndarray) -> np.ndarray:
    for node, parent in enumerate(parents):
        if parent >= 0:
            values[parent] += values[node]
    return values
