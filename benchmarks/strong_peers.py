"""Prints the figures of the two networks that are hardest to beat on a processor."""

import argparse
import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from defaults import network, truths_of
from harness import peer, print_table, scratch

from visionstruct.datasets.loading import open_data

SECONDS = 30, 60  # for which the U-Net trains


def rows(root: Path, python: Path) -> Iterator[tuple[str, ...]]:
    data = open_data("classify", root / "scenes15")
    train, test = data.for_training(), data.for_evaluation()
    job = {"images": [image.read() for image in train.images], "truths": truths_of(train)}
    job |= {"test": [image.read() for image in test.images], "test_truths": truths_of(test)}
    with scratch() as folder:
        (folder / "job").write_bytes(pickle.dumps(job))
        accuracy, seconds = peer(python, "frozen_resnet.py", folder / "job")
    yield "scenes15", "A frozen ResNet-18", f"{accuracy:.3f}", f"{seconds:.0f} s", ""
    data = open_data("segment", root / "cracks")
    train, test = data.for_training(), data.for_evaluation()
    megapixels = sum(np.prod(image.size) for image in test.images) / 1e6
    for seconds in SECONDS:
        iou, spent = network(python, train, test, seconds, "shallow_unet.py")
        yield (
            "cracks",
            "A shallow U-Net",
            f"{iou:.3f}",
            f"{seconds} s",
            f"{spent / megapixels:.2f} s",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("timm", type=Path, help="a Python interpreter with timm and scikit-learn")
    given = parser.parse_args()
    header = "Data", "Peer", "Figure", "Training", "Predicting a megapixel"
    print_table(header, rows(given.data, given.timm))


if __name__ == "__main__":
    main()
