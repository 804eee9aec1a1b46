"""Pairing each image with its mask or its annotation file, by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from visionstruct.datasets.files.names import NameIndex, without_image_suffix
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import MASK_WORDS, File, name_parts, split_named, words

_Key = Callable[[File], Hashable]


@dataclass(frozen=True)
class Pairing:
    partners: dict[File, File]  # image to label file
    ambiguous: dict[File, str]  # image to the reason that it cannot be paired
    spare: list[File]  # files that no image claims
    rule: str | None  # the pairing rule in words; None if the names are equal


def pair(images: Sequence[File], others: Sequence[File], *, loosely: bool = False) -> Pairing:
    """Pair by stem or, if `loosely`, by the rule that pairs the most files one to one."""
    scope = scope_of(images, others)
    rules: list[tuple[str | None, _Key, _Key]] = [(None, _stem, _inner_stem)]
    if loosely:
        rules += _loose_rules(images, others)
    best = None
    for rule, image_key, other_key in rules:
        groups: dict[Hashable, tuple[list[File], list[File]]] = defaultdict(lambda: ([], []))
        for side, (files, key) in enumerate([(images, image_key), (others, other_key)]):
            for file in files:
                groups[scope(file), key(file) or file][side].append(file)
        pairing = _pairing(list(groups.values()), rule)
        if best is None or len(pairing.partners) > len(best.partners):
            best = pairing
        if 2 * len(best.partners) > min(len(images), len(others)) and rule:
            break  # a looser rule could only add wrong pairs
    assert best is not None
    return best


def pair_by_stated_name(
    images: Sequence[File], pairing: Pairing, stated: Callable[[Path], str]
) -> None:
    """Pair the leftover label files by the image name inside them, which is often stale."""
    single = [image for image in images if image not in pairing.partners]
    index = NameIndex((image.name, image.path) for image in single)
    for file in list(pairing.spare) if single else []:
        with suppress(UnusableFile):
            places, _ = index.find(stated(file.path))
            if len(places) == 1 and single[places[0]] not in pairing.partners:
                pairing.partners[single[places[0]]] = file
                pairing.spare.remove(file)


def _stem(file: File) -> str:
    return file.stem


def _inner_stem(file: File) -> str:
    """Return `a` for both `a.png` and `a.jpg.png`."""
    return without_image_suffix(file.stem)


def scope_of(images: Sequence[File], others: Sequence[File]) -> _Key:
    """Return a file's scope: its folders that both sides have, which a pair must share."""

    def folders(file: File) -> list[str]:
        return [split_named(folder) or folder for folder in file.folders]

    shared = {f for file in images for f in folders(file)}
    shared &= {f for file in others for f in folders(file)}
    return lambda file: frozenset(folders(file)) & shared


def _loose_rules(
    images: Sequence[File], others: Sequence[File]
) -> Iterator[tuple[str, _Key, _Key]]:
    def tokens(file: File) -> list[str]:
        return re.findall(r"[^\W_]+", _inner_stem(file).lower())

    def without_affixes(files: Sequence[File], opposite: Sequence[File]) -> _Key:
        counts = Counter(token for file in files for token in set(tokens(file)))
        affixes = {t for t, n in counts.items() if 2 * n > len(files) and not t.isdigit()}
        affixes = (affixes | MASK_WORDS) - {token for file in opposite for token in tokens(file)}
        return lambda file: tuple(token for token in tokens(file) if token not in affixes)

    def numbers(file: File) -> Hashable:
        return tuple(int(digits) for digits in re.findall(r"\d+", file.stem))

    yield (
        "their names less a prefix or suffix",
        without_affixes(images, others),
        without_affixes(others, images),
    )
    # Where names differ in their words too, as cat_1 and dog_2 do, a number does not say which.
    if all(len({tuple(words(file.stem)) for file in files}) == 1 for files in (images, others)):
        yield "the numbers in their names", numbers, numbers


def _pairing(groups: list[tuple[list[File], list[File]]], rule: str | None) -> Pairing:
    pairing = Pairing({}, {}, [], rule)
    for images, others in groups:
        if not images:
            pairing.spare.extend(others)
        elif len(images) == len(others) == 1:
            pairing.partners[images[0]] = others[0]
        elif others:
            by_full_name = {other.stem: other for other in others}
            names = ", ".join(file.name for file in (images + others)[:6])
            for image in images:
                if partner := by_full_name.get(name_parts(image.name)[-1]):
                    pairing.partners[image] = partner
                else:
                    pairing.ambiguous[image] = f"cannot be paired one to one among {names}"
    return pairing
