"""Branch-and-bound against a compiled scan of the same boxes, on maps met in real training."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from solver_speed import Row, compared

from visionstruct import Localizer
from visionstruct.datasets.loading import open_data
from visionstruct.features.views import View
from visionstruct.localize.learner import BoxLearner
from visionstruct.localize.predictor import MAX_DETECTIONS, SCORE_FLOOR, SUPPRESSION_OVERLAP
from visionstruct.problems.box import BoxProblem, detect


def best_time(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(2):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def training_maps(samples: Any, **options: Any) -> tuple[Localizer, list[Any]]:
    """The first image of each shard, at every pass."""
    oracle, seen = BoxProblem.batch_loss_augmented_inference, []

    def spy(problem: BoxProblem, xs: Any, ys: Any, w: np.ndarray) -> Any:
        goals = {
            y.box == (0, 0, 0, 0): problem.goal(y)
            for x, y in zip(xs, ys, strict=True)
            if x is xs[0]
        }
        seen.append((problem.layout, np.array(xs[0]), w, list(goals.values())))
        return oracle(problem, xs, ys, w)

    skip_scoring = patch.multiple(BoxLearner, score=lambda *_: 1.0, baseline_score=lambda *_: 0.0)
    with patch.object(BoxProblem, "batch_loss_augmented_inference", spy), skip_scoring:
        model = Localizer(jobs=1, **options)
        model.fit([sample.image for sample in samples], [sample.objects for sample in samples])
    return model, seen[:: len(seen) // 100 + 1]


def search_times(maps: list[Any]) -> np.ndarray:
    """Seconds per map for (branch-and-bound, scan), the making of its score tables included."""

    def run(method: str, layout: Any, cells: np.ndarray, w: np.ndarray, goals: Any) -> list[float]:
        search = layout.search(cells, w)
        return [getattr(search, method)(goal).value for goal in goals]

    for one in maps:
        np.testing.assert_allclose(run("best", *one), run("scan", *one), atol=1e-6)
    return np.array([[best_time(partial(run, m, *one)) for m in ("best", "scan")] for one in maps])


def box_search(data: Path) -> Iterator[Row]:
    cars = open_data("localize", data / "cars")
    samples = cars.for_training().samples
    times = search_times(training_maps(samples, histograms=True, grid=128, C=1000, mirror=False)[1])
    work = f"Loss-augmented search, `whole`, 128 cells, {len(times)} maps"
    yield compared(work, "a scan", *times.sum(axis=0), "10×")
    yield compared(
        "The same, its worst map", "a scan", *max(times, key=lambda t: t[0] / t[1]), "0.67×"
    )

    model, maps = training_maps(samples, C=100)
    yield compared(
        "Loss-augmented search, `parts`", "a scan", *search_times(maps).sum(axis=0), "1×"
    )
    (predictor,) = model._model.predictor
    grids = [predictor.extractor(View(sample.image)) for sample in cars.for_evaluation().samples]

    def predict(scan: bool) -> None:
        for cells in grids:
            search = predictor.layout.search(cells, predictor.w)
            chosen = SimpleNamespace(best=search.scan) if scan else search
            detect(chosen, limit=MAX_DETECTIONS, floor=SCORE_FLOOR, overlap=SUPPRESSION_OVERLAP)

    yield compared(
        "Prediction, `parts`",
        "a scan",
        *(best_time(partial(predict, s)) for s in (False, True)),
        "2×",
    )
