"""Finding the image that a list, an annotation or a prediction means by a name."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from visionstruct.datasets.files.tree import IMAGE_SUFFIXES, name_parts, split_named, split_of


def without_image_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in IMAGE_SUFFIXES else name


class NameIndex:
    """Looks images up by the end of their path, with or without the extension."""

    def __init__(self, images: Iterable[tuple[str, Path | None]]) -> None:
        """Index each image by its name within the data, and by its path if it has one."""
        self._names: list[tuple[str, ...]] = []
        self._paths: list[tuple[str, ...]] = []
        self._by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._folders: set[str] = set()
        for place, (name, path) in enumerate(images):
            parts = name_parts(str(path.absolute()) if path else name)
            self._names.append(name_parts(name))
            self._paths.append(parts)
            self._folders.update(self._names[-1][:-1])
            for depth in range(1, min(len(parts), len(self._names[-1]) + 2) + 1):
                for last in {parts[-1], without_image_suffix(parts[-1])}:
                    self._by_ending[(*parts[-depth:-1], last)].append(place)

    def find(self, name: str) -> tuple[list[int], tuple[int, bool]]:
        """Return the indices of the images that fit `name` best, and how closely they fit."""
        parts = name_parts(name)
        elsewhere: set[int] = set()  # ruled out by a longer ending, so a shorter one cannot match
        for depth in range(len(parts), 0, -1):
            for last in dict.fromkeys((parts[-1], without_image_suffix(parts[-1]))):
                places = self._by_ending.get((*parts[-depth:-1], last), [])
                elsewhere.update(p for p in places if self._contradicts(parts, depth, p))
                if places := [place for place in places if place not in elsewhere]:
                    whole = [place for place in places if len(self._names[place]) == depth]
                    return whole or places, (depth, last == parts[-1])
        return [], (0, False)

    def _contradicts(self, parts: tuple[str, ...], depth: int, place: int) -> bool:
        """Whether the unmatched folders point elsewhere in the data, not to another machine."""
        if depth == len(parts):
            return False
        folder, path = parts[-depth - 1], self._paths[place]
        if folder in self._folders and folder not in path:
            return True
        theirs = split_named(folder) or split_named(parts[max(0, len(parts) - depth - 2)])
        ours = split_of(self._names[place][:-1]) or split_of(path[-depth - 1 : -depth])
        return bool(theirs and ours and theirs != ours)
