"""Prints the table of docs/benchmarks.md on which images are marked, from ten training images."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from harness import print_table

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import TaskName
from visionstruct.features.appearance import describe, fit_appearance

TRAINED_ON, DRAWS, OWN, FOREIGN = 10, 5, 30, 5  # the last two count test images of each set
# Each set's task, and whether its default model sees an image at its own scale.
SETS: dict[str, tuple[TaskName, bool]] = {
    "nuclei": ("segment", True),
    "cracks": ("segment", True),
    "horses": ("segment", False),
    "bccd": ("localize", True),
    "pcb": ("localize", True),
    "aerial": ("localize", True),
    "raccoon": ("localize", False),
    "scenes15": ("classify", False),
}


def drawn(images: Sequence[ImageSource], count: int, seed: int = 0) -> list[ImageSource]:
    return [images[n] for n in np.random.default_rng(seed).permutation(len(images))[:count]]


def rows(folder: Path) -> Iterator[tuple[str, ...]]:
    data = {name: open_data(task, folder / name) for name, (task, _) in SETS.items()}
    tests = {name: drawn(own.for_evaluation().images, OWN) for name, own in data.items()}
    for name, (_, native) in SETS.items():
        train, shares = data[name].for_training().images, []
        foreign = [image for other in tests if other != name for image in tests[other][:FOREIGN]]
        for seed in range(DRAWS):
            vectors = [describe(native, image) for image in drawn(train, TRAINED_ON, seed)]
            unlike = fit_appearance(native, vectors, range(TRAINED_ON)).is_unlike
            shares.append([np.mean(list(map(unlike, some))) for some in (tests[name], foreign)])
        yield f"`{name}`", *(f"{share:.0%}" for share in np.mean(shares, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    header = "Training images", "Marked, of their test images", "Of the other sets'"
    print_table(header, rows(parser.parse_args().data))


if __name__ == "__main__":
    main()
