"""Name prediction files, and match the names inside them with images."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from visionstruct.datasets.files.names import NameIndex, without_image_suffix
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import File, name_parts, split_of
from visionstruct.datasets.images import video
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.records import Dataset


def output_stems(images: Sequence[ImageSource | File]) -> list[str]:
    """Give each image a distinct relative path, with no extension unless two share a stem."""
    names = ["/".join(name_parts(re.sub(r"[:\0]", "_", i.name))) or "image" for i in images]
    # Some file systems ignore case.
    sharing = Counter(_stem(name).casefold() for name in names)
    stems, taken = [], Counter[str]()
    for name in names:
        stem = _stem(name)
        stem = wanted = stem if sharing[stem.casefold()] == 1 else name
        while taken[stem.casefold()]:
            taken[wanted.casefold()] += 1
            stem = f"{wanted}-{taken[wanted.casefold()]}"
        taken[stem.casefold()] += 1
        stems.append(stem)
    return stems


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in video.SUFFIXES else without_image_suffix(name)


def voc_ids(images: Sequence[ImageSource]) -> list[str]:
    """Give each image a VOC id: its bare stem, or its path if two share a stem."""
    stems = output_stems(images)
    bare = [stem.rpartition("/")[2] for stem in stems]
    return bare if len(set(bare)) == len(bare) else stems


def sample_index(dataset: Dataset) -> NameIndex:
    images = [sample.image for sample in dataset.samples]
    return NameIndex((i.name, i.content if isinstance(i.content, Path) else None) for i in images)


def match_names(
    names: Iterable[str], dataset: Dataset, source: Path, oddities: Oddities
) -> dict[str, int]:
    """Find the sample that each name stands for. Names of other images are counted and left out."""
    index = sample_index(dataset)
    fits = {name: index.find(name) for name in dict.fromkeys(names)}
    closest: dict[int, tuple[int, bool]] = {}
    for places, closeness in fits.values():
        for place in places:
            closest[place] = max(closeness, closest.get(place, closeness))
    owners: dict[int, str] = {}
    matches = {}
    for name, (places, closeness) in fits.items():
        places = [place for place in places if closest[place] == closeness]
        if not places:
            oddities.add("predicted images that are not in this split, ignored", name)
            continue
        first, *others = (dataset.samples[place].image.name for place in places)
        if others:
            raise UnusableFile(source, f"{name} may be {first} or {others[0]}; give its folder too")
        if name_parts(owners.setdefault(places[0], name)) != name_parts(name):
            raise UnusableFile(source, f"both {owners[places[0]]} and {name} may be {first}")
        matches[name] = places[0]
    if fits and not matches:
        theirs = split_of(name_parts(next(iter(fits)))[-2::-1])
        hint = f"they are of the split {theirs}; " if theirs not in (None, dataset.split) else ""
        raise UnusableFile(
            source,
            f"none of its images, such as {next(iter(fits))}, is in {_describe(dataset)}, "
            f"whose images have names like {dataset.samples[0].image.name}; {hint}see --split",
        )
    return matches


def require_every_image(covered: Iterable[int], dataset: Dataset, source: Path) -> None:
    missing = sorted(set(range(len(dataset.samples))) - set(covered))
    if missing:
        names = ", ".join(dataset.samples[place].image.name for place in missing[:5])
        raise UnusableFile(
            source,
            f"has no prediction for {len(missing)} of the {len(dataset.samples)} images in "
            f"{_describe(dataset)}: {names}{', …' if len(missing) > 5 else ''}",
        )


def check_labels(labels: Iterable[str], dataset: Dataset, source: Path) -> list[str]:
    """Return a note on predicted classes that the data lacks. Raises an error if it lacks all."""
    predicted = set(labels)
    unknown = sorted(predicted - set(dataset.classes))
    if len(unknown) == len(predicted) > 0 and dataset.classes:
        raise UnusableFile(
            source,
            f"none of its classes ({', '.join(unknown[:5])}) is among those of "
            f"{_describe(dataset)} ({', '.join(dataset.classes[:5])})",
        )
    return [f"predicted classes that this split lacks: {', '.join(unknown)}"] if unknown else []


def _describe(dataset: Dataset) -> str:
    return f"{dataset.name} ({dataset.split})" if dataset.split else dataset.name
