"""The search for a detector's proposals, against a table of the same boxes."""

import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from solver_speed import Row, compared

from visionstruct import Localizer, load
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.loading import open_data
from visionstruct.features.views import View
from visionstruct.inference.boxes.part_scan import peaks, table
from visionstruct.inference.boxes.part_search import PartSearch
from visionstruct.localize import proposals
from visionstruct.localize.cells import ImageCells

IMAGES, SIDE = 8, 4000


def seconds(work: partial) -> float:
    return min(timeit.repeat(work, number=1, repeat=2))


def by_table(search: PartSearch) -> np.ndarray:
    return table(search).max(axis=(0, 1))


def on_blank_ground(image: ImageSource) -> ImageSource:
    pixels = image.read()
    whole = np.tile(np.median(pixels, axis=(0, 1)).astype(np.uint8), (SIDE, SIDE, 1))
    whole[SIDE // 3 :, SIDE // 3 :][: len(pixels), : pixels.shape[1]] = pixels
    return as_image(whole)


def box_search(data: Path, model_file: Path | None) -> Iterator[Row]:
    aerial = open_data("localize", data / "aerial")
    training, images = aerial.for_training(), aerial.for_evaluation().images[::5][:IMAGES]
    model = (
        load(model_file)
        if model_file
        else Localizer().fit(training.images, [s.objects for s in training.samples])
    )
    detector, times = model._model.predictor, []

    def timed(search: PartSearch, *limits: float) -> tuple[np.ndarray, np.ndarray]:
        scores, sizes = peaks(search, *limits)
        found = np.isfinite(scores)
        np.testing.assert_allclose(scores[found], by_table(search)[found], atol=1e-4)
        times[-1] += seconds(partial(peaks, search, *limits)), seconds(partial(by_table, search))
        return scores, sizes

    with patch.object(proposals, "peaks", timed):
        for image in [*images, on_blank_ground(images[0])]:
            times.append(np.zeros(2))
            detector.proposer.propose(ImageCells(detector.cells, View(image)))
    yield compared("An image of `aerial`", "the table", *np.mean(times[:-1], axis=0), "")
    yield compared(f"One of them on a blank ground of {SIDE}²", "the table", *times[-1], "3×")
