"""Compares masks learned from boxes with GrabCut, and the tagger with logistic regression."""

import argparse
from pathlib import Path

import numpy as np
from harness import print_table
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import average_precision_score
from strokes import splits

from visionstruct import Classifier, Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Sample
from visionstruct.features.views import View
from visionstruct.metrics.segmentation import pooled_iou
from visionstruct.metrics.tags import tag_metrics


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
    truths = [sample.mask.read() for sample in test]
    ours = pooled_iou(truths, model.predict([sample.image for sample in test]))
    row = f"{ours:.3f}", seconds, f"{pooled_iou(truths, map(grab_cut, test)):.3f}"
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


def main() -> None:
    groups = {"boxes": boxes, "tags": tags}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    given = parser.parse_args()
    for name in given.only:
        groups[name](given.data)


if __name__ == "__main__":
    main()
