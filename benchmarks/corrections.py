"""Prints how far dabs mend a mask, for a user who dabs the deepest point of the largest error."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from forest import Forest
from harness import print_table
from scipy import ndimage
from skimage.draw import disk
from strokes import PAINTED, splits, strokes_of

from visionstruct import Segmenter
from visionstruct.datasets.records import Sample
from visionstruct.metrics.segmentation import pooled_iou
from visionstruct.segment import corrections
from visionstruct.segment.corrections import Mendable

DABS, RADIUS, JUDGED = 5, 3, 30
CHOICES = {
    "reach": (10, 20, 40, 80),
    "contrast": (0.1, 0.3, 1, 3),
    "logit": (3, 10, 20, 40),
    "trust": (0.3, 1, 3),
    "smoothing": (0.3, 1, 3, 10, 30),
}

Mend = Callable[[Mendable, np.ndarray], np.ndarray]


def painted_over(own: Mendable, strokes: np.ndarray) -> np.ndarray:
    return np.where(strokes >= 0, strokes, own.labels)


def dabbed(strokes: np.ndarray, truth: np.ndarray, found: np.ndarray) -> bool:
    """Paint the truth on the largest error, if there is one."""
    missed, false = (ndimage.label((truth == k) & (found != k))[0] for k in (1, 0))
    errors = missed + (false + missed.max()) * (false > 0)
    if errors.any():
        middle, dab = dab_in(errors == 1 + np.bincount(errors.ravel())[1:].argmax())
        strokes[dab] = np.where(truth[dab] == truth[middle], truth[middle], strokes[dab])
    return bool(errors.any())


def dab_in(region: np.ndarray) -> tuple[tuple[int, ...], tuple[np.ndarray, np.ndarray]]:
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    middle = np.unravel_index(depth.argmax(), depth.shape)
    return middle, disk(middle, RADIUS + 0.5, shape=region.shape)


def curve(cases: Sequence[tuple[Mendable, np.ndarray]], mend: Mend) -> np.ndarray:
    """The images' mean IoU before each dab, and after the last."""
    scores = []
    for own, truth in cases:
        strokes, found = np.full(truth.shape, -1, np.int16), own.labels
        scores.append([pooled_iou([truth], [found])])
        for _ in range(DABS):
            if dabbed(strokes, truth, found):
                found = mend(own, strokes)
            scores[-1].append(pooled_iou([truth], [found]))
    return np.mean(scores, axis=0)


def cases_of(model: Segmenter, samples: Sequence[Sample]) -> list[tuple[Mendable, np.ndarray]]:
    return [(model.draft(one.image).mendable, one.mask.read()) for one in samples]


def tune(cases: Sequence[tuple[Mendable, np.ndarray]]) -> None:
    """One setting at a time, twice over."""
    kind, scores = cases[0][0].object_centric, {}
    best = corrections.SPREADS[kind]
    for _, (name, values) in product(range(2), CHOICES.items()):
        for spread in {best._replace(**{name: value}) for value in values} - scores.keys():
            corrections.SPREADS[kind] = spread
            scores[spread] = curve(cases, Mendable.mended)[1:].mean()
        best = max(scores, key=scores.__getitem__)
    print(f"from {curve(cases, painted_over)[0]:.3f}, {best} gives {scores[best]:.3f}", flush=True)


def rows(data: Path, given: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    training, test = splits(data)
    images, strokes = [one.image for one in training[:PAINTED]], strokes_of(training[:PAINTED])
    model = Segmenter(strokes=True, features=given.features, warm_start=True, tol=0.05)
    model.fit(images, [*strokes[:-1], None])
    started = time.process_time()
    model.fit(images, strokes)
    print(f"a refit took {time.process_time() - started:.1f} CPU seconds", flush=True)
    if given.tune:
        return tune(cases_of(model, training[PAINTED : PAINTED + given.tune]))
    cases = cases_of(model, test[:JUDGED])
    runs = {"Mended": (cases, Mendable.mended), "Painted over": (cases, painted_over)}
    if given.features == "classic":
        forest = Forest([one.read() for one in images], [s.astype(int) - 1 for s in strokes], 1)
        theirs = [(replace(own, labels=forest(own.view.pixels())), true) for own, true in cases]
        runs["A random forest, painted over"] = theirs, painted_over
    for name, run in runs.items():
        yield data.name, name, *map("{:.3f}".format, curve(*run)[[0, 1, 3, 5]])


def seed_merged(strokes: np.ndarray, true: np.ndarray, found: np.ndarray) -> None:
    """A dab in each of the true objects that were found as one, for a few such clumps."""
    owners = np.array(
        [np.bincount(found[true == k], minlength=1).argmax() for k in range(1, true.max() + 1)]
    )
    counts = np.bincount(owners)[1:]
    for clump in 1 + np.argsort(-counts, kind="stable")[: min(DABS, np.sum(counts > 1))]:
        strokes[found == clump] = np.minimum(strokes[found == clump], 0)
        for number in 1 + np.flatnonzero(owners == clump):
            dab = dab_in(true == number)[1]
            strokes[dab] = np.where(ndimage.binary_erosion(true == number)[dab], 1, strokes[dab])


def in_our_order(model: Segmenter, samples: list[Sample]) -> list[Sample]:
    """Two at random, and the others as `label_order` gives them, in three steps."""
    for known in 2, 4, 7:
        model.fit([one.image for one in samples[:known]], strokes_of(samples[:known]))
        rest = samples[known:]
        samples[known:] = [rest[n] for n in model.label_order([one.image for one in rest])]
    return samples


def object_rows(data: Path, features: str, ordered: bool) -> Iterator[tuple[object, ...]]:
    """The user corrects the ten painted images, and the test images get no dab."""
    training, test = splits(data)
    model = Segmenter(strokes=True, features=features, tol=0.05)
    training = in_our_order(model, training[: 5 * PAINTED]) if ordered else training
    images = [one.image for one in training[:PAINTED]]
    painted = [one.astype(np.int16) - 1 for one in strokes_of(training[:PAINTED])]
    for rounds in range(3):
        model.fit(images, [one + 1 for one in painted])
        score = model.score_objects([one.image for one in test], [one.mask for one in test])
        yield data.name, rounds, f"{score['object_f1']:.3f}"
        for one, strokes in zip(training[:PAINTED], painted if rounds < 2 else (), strict=False):
            draft, truth = model.draft(one.image), one.mask.read()
            for _ in range(DABS):
                dabbed(strokes, truth, draft.mendable.mended(strokes))
            seed_merged(strokes, one.mask.instances(), draft.finished(strokes).objects.read())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", default=("horses", "nuclei"))
    parser.add_argument("--features", default="classic")
    parser.add_argument("--tune", type=int, help="choose the settings on so many training images")
    parser.add_argument("--objects", action="store_true", help="dab the painted images instead")
    parser.add_argument("--ordered", action="store_true", help="and choose them by label_order")
    given = parser.parse_args()
    if given.objects:
        found = object_rows(given.data / "nuclei", given.features, given.ordered)
        return print_table(("Data", "Rounds of dabs", "Object F1"), found)
    found = (row for name in given.only for row in rows(given.data / name, given))
    print_table(("Data", "Method", "No dab", "1", "3", "5"), found)


if __name__ == "__main__":
    main()
