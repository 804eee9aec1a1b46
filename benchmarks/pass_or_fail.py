"""Prints what `--recall 0.9` delivers for one class of scenes15 against the rest, draw by draw."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import print_table

from visionstruct import Classifier
from visionstruct.errors import ModelError

POSITIVES, RECALL = 60, 0.9


def split(folder: Path, positive: str) -> tuple[np.ndarray, np.ndarray]:
    paths = sorted(folder.glob("*/*.*"))
    return np.array(paths), np.array([path.parent.name == positive for path in paths])


def rows(given: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    (images, bad), (test, true) = (
        split(given.data / "scenes15" / name, given.positive) for name in ("train", "test")
    )
    for draw in range(given.draws):
        random = np.random.default_rng(draw)
        sizes = (bad, POSITIVES), (~bad, given.negatives)
        some = np.concatenate([random.permutation(np.flatnonzero(own))[:n] for own, n in sizes])
        model = Classifier(seed=draw).fit(images[some], np.where(bad[some], "bad", "good"))
        scores = -model.decision_function(test)
        finding_all = np.mean(scores[~true] >= scores[true].min())
        try:
            failed = np.array(model.predict(test, recall=RECALL, positive="bad")) == "bad"
            rates = f"{failed[true].mean():.3f}", f"{failed[~true].mean():.3f}"
        except ModelError:
            rates = "refused", ""
        yield draw, *rates, f"{finding_all:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--positive", default="Kitchen")
    parser.add_argument("--negatives", type=int, default=300, help="training images of the rest")
    parser.add_argument("--draws", type=int, default=10)
    header = "Draw", "Recall", "False alarm rate", "That of a threshold which just finds all"
    warnings.simplefilter("ignore")  # a few test images are always unfamiliar
    print_table(header, rows(parser.parse_args()))


if __name__ == "__main__":
    main()
