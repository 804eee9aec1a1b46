"""Group the images that belong together, and divide whole groups into hold-outs and folds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.splits.likeness import thumbnail
from visionstruct.datasets.splits.near_copies import Link, clusters, near_copies
from visionstruct.errors import DataError, OptionError

# Near copies that make up most of a class show one scene. They are cut into several groups.
MOST_OF_A_CLASS, FEW_COPIES, STRETCHES = 0.6, 8, 4

# Roboflow and Augmentor keep the source's name inside the names of its copies.
_EXPORTED = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.|.*_original_(.+)_[0-9a-f-]{36}\.")


def named_groups(names: Sequence[str], rule: str) -> list[str]:
    """Return each image's group under `--group`: its folder, or a pattern's match in its name."""
    if rule == "folder":
        return [str(PurePosixPath(name).parent) for name in names]
    try:
        matches = list(map(re.compile(rule).search, names))
    except re.error as error:
        raise OptionError(f"--group takes folder or a regular expression: {error}") from None
    if missed := [name for name, match in zip(names, matches, strict=True) if not match]:
        raise DataError(f"--group finds nothing in {len(missed):,} names, such as {missed[0]}")
    return ["/".join(match.groups("")) or match[0] for match in matches if match]


def thumbnails_of(
    images: Sequence[ImageSource],
    mapped: Callable[[Any, Sequence[ImageSource]], Iterable[np.ndarray]] = map,
) -> np.ndarray:
    return np.array(list(mapped(lambda image: thumbnail(displayable(image)), images)))


def find_groups(
    images: Sequence[ImageSource],
    given: Sequence[Hashable] | None = None,
    strata: Sequence[Hashable] | None = None,
    thumbnails: np.ndarray | None = None,
) -> list[int]:
    """Give each image the number of the first image in its group.

    Images are grouped if they share a file, their content, their source or a given group, or if
    they are near copies.
    """
    from scipy.cluster.hierarchy import DisjointSet

    strata = [None] * len(images) if strata is None else strata
    # Crops share a file.
    files = [i.content if isinstance(i.content, Path) else None for i in images]
    groups = DisjointSet(range(len(images)))
    for keys in ([image.digest for image in images], files, () if given is None else given):
        for _, first, second in _sharing(keys):
            groups.merge(first, second)
    by_name = sorted(range(len(images)), key=lambda n: _counting_order(images[n].name))
    links = near_copies(thumbnails_of(images) if thumbnails is None else thumbnails, by_name)
    links += _sharing(list(map(_source, images, strata)))
    limits = _size_limits(links, strata)
    for _, first, second in sorted(links):
        if groups.subset_size(first) + groups.subset_size(second) <= limits[first]:
            groups.merge(first, second)
    firsts: dict[int, int] = {}
    return [firsts.setdefault(groups[n], n) for n in range(len(images))]


def describe_groups(images: int, groups: int) -> str:
    return (
        f"the {images:,} images form {groups:,} groups of copies, near copies or one --group; "
        "each stays on one side of every hold-out"
    )


def _sharing(keys: Iterable[Hashable]) -> Iterator[Link]:
    latest: dict[Hashable, int] = {}
    for number, key in enumerate(keys):
        if key is not None and key in latest:
            yield 0.0, latest[key], number
        latest[key] = number


def _source(image: ImageSource, stratum: Hashable) -> Hashable:
    match = _EXPORTED.match(PurePosixPath(image.name).name)
    return match and (match.groups(), stratum)


def _counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _size_limits(links: Sequence[Link], strata: Sequence[Hashable]) -> np.ndarray:
    limits, totals = np.full(len(strata), np.inf), Counter(strata)
    for members in clusters(len(strata), links):
        counts = Counter(strata[member] for member in members)
        if any(n > max(FEW_COPIES, MOST_OF_A_CLASS * totals[s]) for s, n in counts.items()):
            limits[list(members)] = len(members) / STRETCHES
    return limits


class _Queued(NamedTuple):
    position: float
    lot: float
    group: int
    size: int


class Splitter:
    """Divides whole groups into stratified hold-outs and folds, in one seeded order.

    Each image has a group and a stratum. A group counts for the rarest stratum that it holds.
    """

    def __init__(self, groups: Sequence[int], strata: Sequence[Hashable], seed: int) -> None:
        self.total, self._queue = len(groups), list[_Queued]()
        sizes, frequency, random = Counter(groups), Counter(strata), np.random.default_rng(seed)
        self._holds: dict[int, dict[Hashable, None]] = defaultdict(dict)
        for group, stratum in zip(groups, strata, strict=True):
            self._holds[group][stratum] = None
        members = defaultdict(list)
        for group, own in self._holds.items():
            members[min(own, key=frequency.__getitem__)].append(group)
        for some in members.values():
            before, whole = 0, sum(sizes[group] for group in some)
            for group in random.permutation(some).tolist():
                position = (before + sizes[group] / 2) / whole
                self._queue.append(_Queued(position, random.random(), group, sizes[group]))
                before += sizes[group]
        self._queue.sort()

    def held_out(self, share: float) -> set[int]:
        """Choose groups with about this share of the images. Each stratum keeps one."""
        left = Counter(stratum for own in self._holds.values() for stratum in own)
        held, taken = set[int](), 0
        for one in self._queue:
            if taken and taken + one.size / 2 > share * self.total:
                break
            if all(left[stratum] > 1 for stratum in self._holds[one.group]):
                left.subtract(self._holds[one.group].keys())
                held.add(one.group)
                taken += one.size
        return held

    def folds(self, count: int) -> list[set[int]]:
        """Divide the groups into at most `count` folds of similar size."""
        first = self.held_out(1 / count)
        rest = [one for one in self._queue if one.group not in first]
        folds, left = [first] * bool(first), sum(one.size for one in rest)
        while rest:
            to_come = count - len(folds)
            ends = np.cumsum([one.size for one in rest[: max(len(rest) - to_come + 1, 1)]])
            last = int(np.abs(ends - left / to_come).argmin())
            folds.append({one.group for one in rest[: last + 1]})
            rest, left = rest[last + 1 :], left - ends[last]
        return folds
