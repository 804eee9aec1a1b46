"""Find the pictures that are altered copies, or neighbouring video frames, of one another.

Likeness alone does not tell: digits, or parts under a fixed camera, are all much alike. Copies form
a cluster that stands apart from the rest, and frames are also each other's neighbours by name.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from visionstruct.datasets.splits.likeness import Likeness
from visionstruct.persistence.archive import storable

NEAR = 0.3  # the longest distance between copies; a shift of a few percent stays below it
SURE = 0.18  # the same for leaving an image out of an evaluation
RESAVED = 0.02  # the same for a picture that was only saved again
DISTINCT_PERCENT = 90  # the percentile of the tree's links that is typical of distinct pictures
APART = 0.6  # a cluster's longest link, as a share of its distance from the rest
NEIGHBOURS = 4  # a frame's successor must be among this many nearest pictures
ALIGNED = 2  # candidates that are tried as each picture's cropped or rotated copy
COMMON = 0.08  # a cluster above this share of the pictures may be a scene, and not copies
MOST_COPIES = 32  # the most copies of one picture among a model's training images
SAMPLED_MEMBERS = 200  # members of a cluster that are compared with each other

Link = tuple[float, int, int]  # a distance, and the two pictures


def near_copies(thumbnails: np.ndarray, order: Sequence[int]) -> list[Link]:
    """Return links that join each set of near copies. `order` sorts the pictures by name."""
    likeness, count = Likeness(thumbnails), len(thumbnails)
    tree, nearest = _spanning_tree(likeness)
    links = list(_isolated_clusters(tree, np.zeros(count), lambda *_: True))
    first, second = np.array(order[:-1], int), np.array(order[1:], int)
    steps = likeness.distances(first, second)
    mutual = [(nearest[a] == b[:, None]).any(axis=1) for a, b in ((first, second), (second, first))]
    close = (steps < NEAR) & mutual[0] & mutual[1]
    links += zip(steps[close], first[close], second[close], strict=True)
    found, is_state = clusters(count, links), partial(_is_state, likeness, np.argsort(order))
    common = [own for own in found if len(own) >= max(COMMON * count, 4) and is_state(own)]
    if 4 * sum(map(len, common)) > count:  # a fixed scene, where likeness proves nothing
        recurring = set().union(*filter(is_state, found))
        return [link for link in links if link[1] not in recurring]
    return links


@storable("seen-images/1")
@dataclass(frozen=True, eq=False)
class SeenImages:
    """Thumbnails of a model's training images, by which their copies are recognised."""

    names: tuple[str, ...]
    thumbnails: np.ndarray
    most_copies: np.ndarray  # for each image; more pictures like it are shots of one scene

    @classmethod
    def of(
        cls, names: Sequence[str], thumbnails: np.ndarray, strata: Sequence[Hashable]
    ) -> "SeenImages":
        sizes = Counter(strata)
        most = [min(COMMON * len(names), sizes[stratum] / 2, MOST_COPIES) for stratum in strata]
        return cls(tuple(names), thumbnails, np.maximum(most, 1).astype(np.uint8))

    def sources(self, thumbnails: np.ndarray) -> dict[int, str]:
        """Find the training image that each picture copies, as {picture's index: training name}."""
        from scipy.cluster.hierarchy import DisjointSet

        known, likeness = len(self.names), Likeness(np.vstack([self.thumbnails, thumbnails]))
        everything = np.arange(known + len(thumbnails))

        def are_few(trained_on: float, member: int) -> bool:
            return member >= known or trained_on <= self.most_copies[member]

        tree = _spanning_tree(likeness)[0]
        links = _isolated_clusters(tree, everything < known, are_few)
        # Where distinct pictures are much alike, as digits are, some come close by chance.
        distinct = np.percentile([link[0] for link in tree] or [1], DISTINCT_PERCENT)
        sure = np.clip(distinct**2 / 2, RESAVED, SURE)
        joined, found = DisjointSet(everything.tolist()), dict[int, str]()
        for _, first, second in sorted(link for link in links if link[0] < sure):
            either = [joined.subset(first), joined.subset(second)]
            old, new = sorted(either, key=min)
            if min(old) < known <= min(new):
                source = min(first, second) if min(first, second) < known else min(old)
                found |= dict.fromkeys((n - known for n in new), self.names[source])
            joined.merge(first, second)
        return found


def clusters(count: int, links: Sequence[Link]) -> list[set[int]]:
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(range(count))
    for _, first, second in links:
        joined.merge(first, second)
    return joined.subsets()


def _spanning_tree(likeness: Likeness) -> tuple[list[Link], np.ndarray]:
    """Return the minimum spanning tree's links, sorted, and each picture's nearest neighbours."""
    from scipy.cluster.hierarchy import DisjointSet

    count = len(likeness.thumbnails)
    sets, tree = np.arange(count), list[Link]()
    if count < 2:
        return tree, sets[:, None]
    first, second = likeness.nearest(sets, NEIGHBOURS + 2, sets)
    distances = likeness.distances(first, second)
    nearest = second[np.lexsort((distances, first))].reshape(count, -1)[:, :NEIGHBOURS]
    sources, copies, aligned = likeness.altered_copies(ALIGNED)
    links = _links(distances, first, second) + _links(aligned, sources, copies)
    while True:
        joined = DisjointSet(range(count))
        tree = [link for link in sorted(tree + links) if joined.merge(*link[1:])]
        if joined.n_subsets == 1:
            return tree, nearest
        # Copies of one picture are all each other's neighbours, so search from each cluster to
        # others.
        sets = np.array([joined[n] for n in range(count)])
        first, second = likeness.nearest(np.unique(sets), NEIGHBOURS, sets)
        links = _links(likeness.distances(first, second), first, second)


def _links(distances: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[Link]:
    return list(zip(distances.tolist(), first.tolist(), second.tolist(), strict=True))


def _isolated_clusters(
    tree: Sequence[Link], marks: np.ndarray, admits: Callable[[float, int], bool]
) -> Iterator[Link]:
    """Yield the links within the clusters that stand apart from the rest.

    `admits` accepts a cluster, given the sum of its pictures' marks and its first picture.
    """
    from scipy.cluster.hierarchy import DisjointSet

    count, joined = len(marks), DisjointSet(range(len(marks)))
    node, sums, firsts, children = (
        list(range(count)),
        marks.astype(float).tolist(),
        list(range(count)),
        [],
    )
    for _, first, second in tree:  # single linkage: a node for each picture, then one for each link
        children.append(pair := (node[joined[first]], node[joined[second]]))
        joined.merge(first, second)
        node[joined[first]] = len(sums)
        sums.append(sums[pair[0]] + sums[pair[1]])
        firsts.append(min(firsts[pair[0]], firsts[pair[1]]))
    limit = [0.0] * len(sums)  # the height below which a node is a cluster of copies
    for step in reversed(range(len(tree))):
        height, own, (first, second) = tree[step][0], count + step, children[step]
        copies = height < limit[own] and admits(sums[own], firsts[own])
        limit[first] = limit[second] = NEAR if copies else min(NEAR, APART * height)
        if copies:
            yield tree[step]


def _is_state(likeness: Likeness, places: np.ndarray, members: set[int]) -> bool:
    """Check whether a cluster may be one state of a fixed scene, such as a lamp that is on.

    A state recurs all through the set and varies only by noise, whereas video frames drift.
    """
    gaps = np.diff(np.sort(places[list(members)]))
    if not gaps.size or 2 * np.count_nonzero(gaps == 1) > len(members):
        return False
    some = np.array(sorted(members)[:SAMPLED_MEMBERS])
    pairs = np.repeat(some, len(some)), np.tile(some, len(some))
    distances = likeness.distances(*pairs).reshape(len(some), -1)
    return bool(np.median(np.sort(distances)[:, 1]) > np.median(distances) / 3)
