"""Prints the tables of docs/benchmarks.md on strokes, boxes and tags, and draws its figure."""

import argparse
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from forest import Forest
from harness import print_table
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import average_precision_score
from strokes import simulated_strokes

from visionstruct import Classifier, Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Sample
from visionstruct.features.views import View
from visionstruct.metrics.segmentation import pooled_iou
from visionstruct.metrics.tags import tag_metrics

PAINTED = 10
COUNTS = 1, 3, 10, 30  # of labelled images, in the figure
FIGURE = Path(__file__).parents[1] / "docs" / "labels.png"

Row = Sequence[object]


def splits(data: Path) -> tuple[list[Sample], Sequence[Sample]]:
    """The training images in a seeded order, and the test images."""
    opened = open_data("segment", data)
    training = opened.for_training().samples
    order = np.random.default_rng(0).permutation(len(training))
    return [training[n] for n in order], opened.for_evaluation().samples


def strokes_of(samples: Sequence[Sample]) -> list[np.ndarray]:
    return [simulated_strokes(sample.mask.labels(), n) for n, sample in enumerate(samples)]


def ious(found: Iterable[np.ndarray], test: Sequence[Sample]) -> tuple[float, float]:
    """Over all pixels, which one large image can rule, and that of the median image."""
    pairs = list(zip((sample.mask.read() for sample in test), found, strict=True))
    each = [pooled_iou([true], [mask]) for true, mask in pairs]
    return round(pooled_iou(*zip(*pairs, strict=True)), 3), round(float(np.median(each)), 3)


def own_ious(model: Segmenter, test: Sequence[Sample]) -> tuple[float, float]:
    return ious(model.predict([sample.image for sample in test]), test)


def peer_ious(answer, test: Sequence[Sample]) -> tuple[float, float]:
    with ThreadPoolExecutor(2) as pool:
        return ious(pool.map(answer, test), test)


def from_strokes(data: Path, features: str) -> Row:
    training, test = splits(data)
    images, strokes = (
        [sample.image for sample in training[:PAINTED]],
        strokes_of(training[:PAINTED]),
    )
    model = Segmenter(strokes=True, features=features).fit(images, [*strokes[:-1], None])
    started = time.perf_counter()  # as after painting one more image
    model.fit(images, strokes)
    seconds, rival = time.perf_counter() - started, ""
    if features == "classic":
        forest = Forest([image.read() for image in images], [s.astype(int) - 1 for s in strokes], 1)
        rival = peer_ious(lambda sample: forest(sample.image.read()), test)
    return data.name, features, own_ious(model, test), rival, f"{seconds:.0f} s"


def strokes(root: Path) -> None:
    runs = ("horses", "classic"), ("nuclei", "classic"), ("cracks", "classic"), ("horses", "dinov2")
    rows = (from_strokes(root / name, features) for name, features in runs)
    print_table(("Data", "Features", "IoU; median IoU", "Forest", "Training again"), rows)


def box_of(sample: Sample) -> tuple[int, int, int, int]:
    y, x = np.nonzero(sample.mask.read() == 1)
    return int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1


def grab_cut(sample: Sample) -> np.ndarray:
    import cv2

    pixels, (x0, y0, x1, y1) = sample.image.read(), box_of(sample)
    mask = np.zeros(pixels.shape[:2], np.uint8)
    cv2.grabCut(pixels, mask, (x0, y0, x1 - x0, y1 - y0), None, None, 5, cv2.GC_INIT_WITH_RECT)
    return mask & 1


def boxes(root: Path) -> None:
    training, test = splits(root / "horses")
    model = Segmenter(from_boxes=True, features="dinov2")
    model.fit([sample.image for sample in training], [[box_of(sample)] for sample in training])
    seconds = f"{model.training_.seconds:.0f} s"
    row = own_ious(model, test)[0], seconds, peer_ious(grab_cut, test)[0]
    print_table(("IoU from boxes", "Training", "GrabCut, given each test image's box"), [row])


def tags(root: Path) -> None:
    data = open_data("classify", root / "msrc21", ReadOptions(tags=True))
    both = data.for_training(), data.for_evaluation()
    model = Classifier(tags=True, features="dinov2").fit(
        both[0].images, [s.tags for s in both[0].samples]
    )
    predictor = model._model.predictor
    known, true = (np.array([np.isin(model.classes_, s.tags) for s in d.samples]) for d in both)
    scores = model.decision_function(both[1].images)
    seen, vectors = (
        np.array([predictor.extractor(View(image)) for image in d.images]) for d in both
    )
    logistic = LogisticRegressionCV(
        Cs=np.logspace(0, 4, 5), cv=3, scoring="neg_log_loss", max_iter=500
    )
    methods = {
        "The tagger": scores,
        "Its regression alone": predictor.regression(vectors) - 0.5,
        "A logistic regression a tag": np.transpose(
            [logistic.fit(seen, y).decision_function(vectors) for y in known.T]
        ),
    }
    rows = (
        (
            name,
            *map(
                "{:.3f}".format,
                (average_precision_score(true, own), *tag_metrics(true, own > 0).values()),
            ),
        )
        for name, own in methods.items()
    )
    print_table(("Method", "Mean AP", "Exact match", "Hamming loss", "Micro F1"), rows)


def curve_rows(data: Path) -> Iterator[Row]:
    training, test = splits(data)
    for count in COUNTS:
        images = [sample.image for sample in training[:count]]
        painted = Segmenter(strokes=True).fit(images, strokes_of(training[:count]))
        masked = Segmenter().fit(images, [sample.mask for sample in training[:count]])
        yield count, *own_ious(painted, test), *own_ious(masked, test)


def curve(root: Path) -> None:
    rows = list(curve_rows(root / "nuclei"))
    names = [
        f"{labels}, {over}"
        for labels in ("Simulated strokes", "Whole masks")
        for over in ("all pixels", "median image")
    ]
    print_table(("Labelled images", *names), rows)
    figure = Figure((5, 3.6), layout="constrained")
    axes, (counts, *lines) = figure.subplots(), np.transpose(rows)
    for line, name, style in zip(lines, names, ("C0o-", "C0o:", "C1s-", "C1s:"), strict=True):
        axes.plot(counts, line, style, label=name)
    axes.set(xscale="log", xlabel="Labelled images", ylabel="Test IoU on nuclei", ylim=(0, 1))
    axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(FIGURE, dpi=110)


def main() -> None:
    groups = {"strokes": strokes, "boxes": boxes, "tags": tags, "curve": curve}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    given = parser.parse_args()
    for name in given.only:
        groups[name](given.data)


if __name__ == "__main__":
    main()
