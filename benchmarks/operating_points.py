"""Prints whether a localizer's default counts, and the precision and recall that it offers from few
images, hold on the test split."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness import print_table

from visionstruct import Localizer, load
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import Dataset, Detections, Sample
from visionstruct.errors import ModelError
from visionstruct.metrics.detection import detection_metrics, match_detections

COUNTED, DRAWN = ("pcb", "aerial"), "pcb"
TOLERANCE = 0.05


def trained(samples: Sequence[Sample], name: str, given: argparse.Namespace) -> Localizer:
    path = given.keep / f"{name}.model" if given.keep else None
    if path and path.exists():
        return load(path).set_params(jobs=given.jobs)
    model = Localizer(jobs=given.jobs)
    model.fit([sample.image for sample in samples], [sample.objects for sample in samples])
    if path:
        model.save(path)
    return model


def tally(test: Dataset, found: Sequence[Detections], cuts: dict[str, float]) -> Counter[str]:
    """The hits, and what precision and recall are a share of."""
    truths, counts = [sample.objects for sample in test.samples], Counter[str]()
    for match in match_detections(truths, [one.above(cuts) for one in found]).values():
        hits = match.counted()[1]
        counts.update(hits=hits.sum(), precision=len(hits), recall=match.positives.sum())
    return counts


def count_row(name: str, given: argparse.Namespace) -> tuple[object, ...]:
    data = open_data("localize", given.data / name)
    model, test = trained(data.for_training().samples, name, given), data.for_evaluation()
    found = model.predict(test.images)
    counts = tally(test, found, model.thresholds())
    mean_ap = detection_metrics([sample.objects for sample in test.samples], found)["mean_ap"]
    counted, objects = counts["precision"], counts["recall"]
    return name, objects, f"{counted} ({counted / objects - 1:+.1%})", f"{mean_ap:.3f}"


def draw_rows(size: int, given: argparse.Namespace) -> Iterator[list[object]]:
    data = open_data("localize", given.data / DRAWN)
    samples, test = data.for_training().samples, data.for_evaluation()
    asked = [(measure, wanted) for measure in ("precision", "recall") for wanted in given.wanted]
    outcomes = {one: Counter[str]() for one in asked}
    for seed in range(given.draws):
        drawn = np.random.default_rng(seed).choice(len(samples), size, replace=False)
        model, offers = trained([samples[n] for n in drawn], f"{DRAWN}-{size}-{seed}", given), {}
        for measure, wanted in asked:
            with suppress(ModelError):
                offers[measure, wanted] = model.thresholds(**{measure: wanted})
        found, cells = model.predict(test.images) if offers else [], dict.fromkeys(asked, "refused")
        for (measure, wanted), cuts in offers.items():
            counts = tally(test, found, cuts)
            rate = counts["hits"] / max(counts[measure], 1)
            cells[measure, wanted] = f"{rate:.3f} ({counts['hits']} of {counts[measure]})"
            outcomes[measure, wanted].update(offered=1, delivered=int(rate >= wanted - TOLERANCE))
        yield [seed, *cells.values()]
    yield ["Delivered", *(f"{n['delivered']} of {n['offered']} offers" for n in outcomes.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(COUNTED)}")
    parser.add_argument("--counts", nargs="*", default=COUNTED, help="the sets to count")
    parser.add_argument("--sizes", nargs="*", type=int, default=(16, 60), help="images in a draw")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--wanted", nargs="+", type=float, default=(0.9,))
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--keep", type=Path, help="a folder for the models, which are used again")
    given = parser.parse_args()
    header = "Data", "Objects", "Default count", "Mean AP"
    print_table(header, (count_row(name, given) for name in given.counts))
    columns = [f"{measure} {w:g}" for measure in ("Precision", "Recall") for w in given.wanted]
    for size in given.sizes:
        print_table((f"Draw of {size}", *columns), draw_rows(size, given))


if __name__ == "__main__":
    main()
