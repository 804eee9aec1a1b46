"""The report on points: how many are found, and how far off the counts are."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.localize.operating_report import with_operating_point
from visionstruct.localize.report import threshold_table
from visionstruct.metrics.baselines import baseline_detections
from visionstruct.metrics.bootstrap import mean_ap_interval
from visionstruct.metrics.detection import (
    detection_metrics,
    match_detections,
    mean_metrics,
    scored_classes,
)
from visionstruct.report import overlays, palette
from visionstruct.report.counts import with_count_errors
from visionstruct.report.evaluation import Evaluation, Measure, Metrics, ReportContext, write_report
from visionstruct.report.gallery import WORST_FIRST, Card, Tag, build_gallery
from visionstruct.report.overlays import Mark, Overlay
from visionstruct.report.page import Plot, Table, counted, percent
from visionstruct.report.plots import plot_precision_recall

FIGURES = {
    "point_f1": Measure(
        "Point F1", "The harmonic mean of the counted points' precision and recall."
    )
}
_OUTCOMES = palette.HIT, palette.FALSE_POINT, palette.MISSED_POINT
_SIMPLER = dict.fromkeys(palette.ERRORS, palette.FALSE_POINT) | {palette.HIT: palette.HIT}
_SIMPLER |= dict.fromkeys((palette.MISS, palette.MEANT), palette.MISSED_POINT)


def write_point_report(
    out: Path,
    dataset: Dataset,
    detections: Sequence[Detections],
    context: ReportContext,
    thresholds: Mapping[str, float] | None = None,
) -> Metrics:
    """Write report.html, results.csv and metrics.json, and return what the last holds."""
    assert isinstance(context.baseline, dict)
    truths = [sample.objects for sample in dataset.samples if sample.objects]
    matches, reach = match_detections(truths, detections), truths[0].reach
    rankings = {name: match.ranking() for name, match in scored_classes(matches).items()}
    # A file of points holds those that were counted.
    cuts = {name: float(one.scores.min(initial=0)) for name, one in matches.items()}
    cuts |= thresholds or {}
    marks = [
        [Mark(one.box, one.label, _SIMPLER[one.key]) for one in own if one.key in _SIMPLER]
        for own in overlays.outcome_marks(truths, detections, matches, cuts)
    ]
    tallies = np.array([_tally(own) for own in marks])
    hits, false, misses = tallies.T
    aps = {name: ranking.ap() for name, ranking in rankings.items()}
    by_class = {name: _tally([m for own in marks for m in own if m.label == name]) for name in aps}
    guesses = [baseline_detections(context.baseline, image.size) for image in dataset.images]
    rule = f"A point is right if it lies within {reach:.3g} pixels of a true one of its class."
    cards = [_card(dataset.images[n], marks[n]) for n in np.argsort(-false - misses, kind="stable")]
    evaluation = Evaluation(
        headline="mean_ap",
        figures={
            "mean_ap": mean_metrics(matches)["mean_ap"],
            "point_f1": float(2 * hits.sum() / max(hits.sum() + tallies.sum(), 1)),
        },
        wording=FIGURES
        | {
            "mean_ap": Measure(
                "Mean AP", f"Average precision. {rule}", "mean average precision (AP)"
            )
        },
        interval=mean_ap_interval(rankings.values()),
        baseline={"mean_ap": detection_metrics(truths, guesses)["mean_ap"]},
        baseline_rule="always answers each class's mean place",
        details={"reach": reach, "per_class": {a: {"ap": aps[a], "cut_off": cuts[a]} for a in aps}},
        plots=[
            Plot(
                "Precision and recall",
                "All points, ranked by score.",
                plot_precision_recall({name: one.curve() for name, one in rankings.items()}),
            )
        ],
        by_class=aps,
        tables=[
            Table(
                "Classes",
                "Lowest AP first. The counts are of the points that reach the threshold.",
                ["Class", "AP", "Hits", "False", "Misses"],
                [
                    (name, percent(aps[name]), *(f"{count:,}" for count in by_class[name]))
                    for name in sorted(aps, key=aps.__getitem__)
                ],
            )
        ],
        thresholds=threshold_table(matches),
        gallery=build_gallery(cards, WORST_FIRST, rule, _OUTCOMES),
        results=[
            {"image": image.name, **dict(zip(("hits", "false", "misses"), own, strict=True))}
            for image, own in zip(dataset.images, tallies.tolist(), strict=True)
        ],
    )
    evaluation = with_count_errors(evaluation, hits + misses, hits + false)
    if thresholds:
        evaluation = with_operating_point(evaluation, truths, detections, thresholds)
    return write_report(out, dataset, context, evaluation)


def _tally(marks: Sequence[Mark]) -> list[int]:
    counts = Counter(mark.key for mark in marks)
    return [counts[key] for key in _OUTCOMES]


def _card(image: ImageSource, marks: Sequence[Mark]) -> Card:
    hits, false, misses = _tally(marks)
    return Card(
        image,
        lambda size: [Overlay(marks=marks)],
        verdict=f"counted {hits + false:,}, and the truth has {hits + misses:,}",
        detail=f"{counted(false, 'false point')}, {counted(misses, 'miss', 'misses')}",
        wrong=bool(false or misses),
        tags={Tag(mark.label, mark.key.meaning) for mark in marks},
    )
