"""Prints the table of docs/benchmarks.md on how many altered copies are found among many images."""

import argparse
import io
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import print_table
from PIL import Image, ImageEnhance, ImageOps

from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.splits.groups import find_groups

SETS, SIZE, COPIES = ("scenes15", "msrc21", "horses", "raccoon", "aerial"), (96, 72), 50
Alteration = Callable[[Image.Image], Image.Image]


def as_jpeg(picture: Image.Image) -> Image.Image:
    picture.save(file := io.BytesIO(), "JPEG", quality=60)
    return Image.open(file)


def cropped(*shares: float) -> Alteration:
    return lambda picture: picture.crop(tuple(np.rint(np.multiply(shares, picture.size * 2))))


ALTERATIONS: dict[str, Alteration] = {
    "Saved as JPEG, and darker": lambda p: as_jpeg(ImageEnhance.Brightness(p).enhance(0.7)),
    "A tenth off two sides": cropped(0, 0, 0.9, 0.9),
    "A tenth off one side": cropped(0.1, 0, 1, 1),
    "A tenth off every side, and mirrored": lambda p: ImageOps.mirror(
        cropped(0.1, 0.1, 0.9, 0.9)(p)
    ),
    "Rotated by 10°": lambda picture: picture.rotate(10, Image.Resampling.BILINEAR),
    "Rotated by 5°, on a larger canvas": lambda p: p.rotate(-5, Image.Resampling.BILINEAR, True),
}


def distinct_pictures(data: Path) -> list[Image.Image]:
    """Ninths of photographs, which share no pixels, in a seeded order."""
    pictures = []
    for path in sorted(path for name in SETS for path in (data / name).rglob("*.jpg")):
        with Image.open(path) as file:
            whole = file.convert("L").resize((3 * SIZE[0], 3 * SIZE[1]))
        corners = np.reshape(np.indices((3, 3)), (2, -1)).T * SIZE
        pictures += map(whole.crop, np.hstack([corners, corners + SIZE]).tolist())
    return [pictures[n] for n in np.random.default_rng(0).permutation(len(pictures))]


def column(pictures: list[Image.Image]) -> Iterator[object]:
    alter = [change for change in ALTERATIONS.values() for _ in range(COPIES)]
    copies = [change(picture) for change, picture in zip(alter, pictures, strict=False)]
    started = time.process_time()
    groups = np.array(find_groups(list(map(as_image, pictures + copies))))
    seconds, found = time.process_time() - started, groups[len(pictures) :] == groups[: len(copies)]
    yield from found.reshape(-1, COPIES).sum(axis=1)
    yield len(pictures) - len(set(groups[: len(pictures)]))
    yield f"{seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    pictures = distinct_pictures(parser.parse_args().data)
    names = [*ALTERATIONS, "Other pictures that join a group", "CPU seconds"]
    columns = [list(column(pictures[:count])) for count in (2_000, 20_000)]
    print_table(
        (f"Of {COPIES} copies", "Among 2,000", "Among 20,000"), zip(names, *columns, strict=True)
    )


if __name__ == "__main__":
    main()
