"""Finding the pictures that are altered copies, or neighbouring video frames, of one another.

Likeness alone does not tell: digits, or parts under a fixed camera, are all much alike. Copies form
a cluster that stands apart from the rest, and frames are also each other's neighbours by name.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from visionstruct.datasets.images.source import ImageSource

SIDE = 16  # of a thumbnail
NEAR = 0.3  # 1 − correlation; a crop or a shift of a few percent stays below it
APART = 0.6  # a cluster's longest link, as a share of its distance from the rest
NEIGHBOURS = 4  # a frame's successor is among so many nearest pictures
COMMON = 0.08  # of all the pictures
BUCKET, TREES = 1024, 4  # larger sets are compared within the leaves of random projection trees

Link = tuple[float, int, int]  # a distance, and the two pictures


def thumbnail(image: ImageSource) -> np.ndarray:
    return image.channels((SIDE, SIDE)).mean(axis=2)


def near_copies(thumbnails: np.ndarray, order: Sequence[int]) -> list[Link]:
    """Links that join each set of near copies. `order` lists the pictures by name."""
    spectra = _spectra(thumbnails)
    links, reach = list[Link](), np.full(len(spectra), NEAR)
    for bucket in _buckets(spectra):
        distances = _distances(spectra[bucket])
        links += [(d, bucket[a], bucket[b]) for d, a, b in _isolated_clusters(distances)]
        rank = min(NEIGHBOURS, len(bucket) - 1)
        reach[bucket] = np.minimum(reach[bucket], np.partition(distances, rank, axis=1)[:, rank])
    first, second = np.array(order[:-1], int), np.array(order[1:], int)
    steps = 1 - np.einsum("nij,nij->n", spectra[first], spectra[second])
    close = steps < np.minimum(reach[first], reach[second]) + 1e-5
    links += zip(steps[close], first[close], second[close], strict=True)
    found, is_state = clusters(len(spectra), links), partial(_is_state, spectra, np.argsort(order))
    common = [own for own in found if len(own) >= max(COMMON * len(spectra), 4) and is_state(own)]
    if 4 * sum(map(len, common)) > len(spectra):  # one scene, so likeness proves nothing
        recurring = set().union(*filter(is_state, found))
        return [link for link in links if link[1] not in recurring]
    return links


def clusters(count: int, links: Sequence[Link]) -> list[set[int]]:
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(range(count))
    for _, first, second in links:
        joined.merge(first, second)
    return joined.subsets()


def _is_state(spectra: np.ndarray, places: np.ndarray, members: set[int]) -> bool:
    """Whether it may be a state of a fixed scene, such as a lamp that is on: it recurs all through
    the set, and varies by noise alone, where frames would drift."""
    gaps = np.diff(np.sort(places[list(members)]))
    if not gaps.size or 2 * np.count_nonzero(gaps == 1) > len(members):
        return False
    distances = _distances(spectra[sorted(members)[:BUCKET]])
    return bool(np.median(np.sort(distances)[:, 1]) > np.median(distances) / 3)


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Whitened and of length one, so that neither exposure nor a broad gradient counts."""
    from scipy.fft import dctn

    frequency = np.hypot(*np.indices((SIDE, SIDE), np.float32))
    spectra = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho") * frequency
    return spectra / (np.linalg.norm(spectra, axis=(1, 2), keepdims=True) + np.float32(1e-4))


def _distances(spectra: np.ndarray) -> np.ndarray:
    """The least over flips and quarter turns, which only transpose a DCT or change its signs."""
    rows, sign = spectra.reshape(len(spectra), -1), np.resize(np.array([1, -1], np.float32), SIDE)
    best = np.zeros((len(rows), len(rows)), np.float32)
    for turned in (spectra, spectra.swapaxes(1, 2)):
        for signs in (1, sign, sign[:, None], sign * sign[:, None]):
            np.maximum(best, rows @ (turned * signs).reshape(rows.shape).T, out=best)
    return np.maximum(1 - best, 0)


def _isolated_clusters(distances: np.ndarray) -> Iterator[Link]:
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    count = len(distances)
    if count < 2:
        return
    merges = linkage(squareform(distances, checks=False), "single")
    children, heights = merges[:, :2].astype(int).tolist(), merges[:, 2].tolist()
    member = list(range(count))  # one picture of each cluster
    for first, _ in children:
        member.append(member[first])
    limit = [0.0] * len(member)  # the height below which a cluster is one of copies
    for step in reversed(range(count - 1)):
        copies, (first, second) = heights[step] < limit[count + step], children[step]
        limit[first] = limit[second] = NEAR if copies else min(NEAR, APART * heights[step])
        if copies:
            yield heights[step], member[first], member[second]


def _buckets(spectra: np.ndarray) -> Iterator[np.ndarray]:
    everything = np.arange(len(spectra))
    if len(spectra) <= 2 * BUCKET:
        yield everything
        return
    invariant = np.abs(spectra) + np.abs(spectra.swapaxes(1, 2))
    points, random = invariant.reshape(len(spectra), -1), np.random.default_rng(0)
    pending = [everything] * TREES
    while pending:
        if len(members := pending.pop()) <= BUCKET:
            yield members
        else:
            direction = np.subtract(*points[random.choice(members, 2, replace=False)])
            pending += np.array_split(members[np.argsort(points[members] @ direction)], 2)
