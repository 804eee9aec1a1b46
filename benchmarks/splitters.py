"""Prints the object F1 of `Regions` and of a seeded watershed, and the time that splitting takes.

Both split the masks of one model of nuclei. The watershed's settings are chosen on the test split,
which favours it.
"""

import argparse
import time
import tracemalloc
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from harness import print_table
from strokes import splits

from visionstruct import Segmenter
from visionstruct.persistence.legacy.watershed import Watershed
from visionstruct.segment.splitting import Splitter

WATERSHEDS = [Watershed(*pair) for pair in product((0, 0.5, 1), (0.5, 0.65, 0.8, 0.9))]
CELL = 24  # pixels between two discs, which overlap


def timed(splitter: Splitter, discs: int) -> tuple[object, ...]:
    """Split a square of touching discs."""
    across = round(discs**0.5)
    y, x = np.ogrid[:CELL, :CELL]
    radius = np.hypot(y - CELL / 2, x - CELL / 2) / (0.55 * CELL)
    cell = radius < 1, 255 * (1 - radius**4).clip(0, 1)
    mask, interiors = (np.tile(own.astype(np.uint8), (across, across)) for own in cell)
    tracemalloc.start()
    started = time.process_time()
    found = splitter.objects(mask, interiors, mask.shape).max()
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return across**2, found, f"{mask.size / 1e6:.1f}", f"{seconds:.2f} s", f"{peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds nuclei")
    parser.add_argument("--shuffle", action="store_true", help="train in another order")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # of unfamiliar images
    shuffled, held = splits(given.data / "nuclei")
    ordered = shuffled if given.shuffle else sorted(shuffled, key=lambda one: one.image.name)
    training, test = (([a.image for a in own], [a.mask for a in own]) for own in (ordered, held))
    model = Segmenter().fit(*training)
    fitted = model._fitted

    def f1(splitter: Splitter | Watershed | None) -> str:
        model._fitted = replace(fitted, predictor=replace(fitted.predictor, splitter=splitter))
        return f"{model.score_objects(*test)['object_f1']:.3f}"

    regions = fitted.predictor.splitter
    rows = ("Regions", f1(regions)), ("Watershed", max(map(f1, WATERSHEDS))), ("None", f1(None))
    print_table(("Splitter", "Object F1"), rows)
    header = "Discs", "Objects found", "Megapixels", "Time", "Memory"
    print_table(header, (timed(regions, discs) for discs in (5_000, 20_000)))


if __name__ == "__main__":
    main()
