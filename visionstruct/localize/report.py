"""The report of `localize`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from visionstruct.datasets.records import Dataset, Detections
from visionstruct.localize.gallery import HeatMap, mean_iou, outcome_gallery
from visionstruct.localize.operating_report import with_operating_point
from visionstruct.metrics.baselines import baseline_detections
from visionstruct.metrics.bootstrap import mean_ap_interval
from visionstruct.metrics.coco import MOST_DETECTIONS, coco_ap
from visionstruct.metrics.detection import (
    Matches,
    detection_metrics,
    match_detections,
    mean_metrics,
    scored_classes,
)
from visionstruct.metrics.mistakes import LOOSE_OVERLAP
from visionstruct.metrics.operating import (
    Curve,
    curve_of,
    interval,
    pooled,
    short_threshold,
    supported,
)
from visionstruct.metrics.ranking import Ranking
from visionstruct.report import overlays, palette
from visionstruct.report.counts import with_count_errors
from visionstruct.report.evaluation import (
    Evaluation,
    Measure,
    Metrics,
    Points,
    ReportContext,
    write_report,
)
from visionstruct.report.overlays import Mark
from visionstruct.report.page import Cell, Link, Plot, Table, percent
from visionstruct.report.plots import plot_ap_by_overlap, plot_precision_recall

FIGURES = {
    "mean_ap": Measure(
        "Mean AP",
        "Average precision: the area under the precision-recall curve, averaged over classes. "
        "A box is right if it overlaps a true one by half.",
        "mean average precision (AP)",
    ),
    "mean_ap_11point": Measure(
        "Mean AP, 11 points", "Mean AP by the 11-point rule of PASCAL VOC 2007."
    ),
    "coco_ap": Measure("COCO AP", "Averaged over overlaps from 0.5 to 0.95, so tight boxes count."),
    "corloc": Measure(
        "CorLoc", "Share of images whose top box overlaps a true one by 0.5 or more."
    ),
    "mean_iou": Measure(
        "Mean IoU", "Intersection over union: the overlap of the top box with a true one."
    ),
}
_TALLIED = {
    "hits": [palette.HIT],
    "misses": [palette.MISS, palette.MEANT],
    "false": [palette.FALSE, palette.LOOSE, palette.CONFUSED],
    "duplicates": [palette.DUPLICATE],
}
_COCO_LIMIT = (
    f"COCO AP counts only {MOST_DETECTIONS} boxes of a class in an image, and some images have "
    "more objects, so it understates the detector. Mean AP counts them all."
)
_OVERLAPS = [step / 20 for step in range(2, 20)]
MOST_POINTS = 200  # the most steps of recall in the table of thresholds


def write_localization_report(
    out: Path,
    dataset: Dataset,
    detections: Sequence[Detections],
    context: ReportContext,
    heat_map: HeatMap | None = None,
    thresholds: Mapping[str, float] | None = None,
) -> Metrics:
    """Write report.html, results.csv and metrics.json, and return what the last holds."""
    assert isinstance(context.baseline, dict)
    images = [sample.image for sample in dataset.samples]
    truths = [sample.objects for sample in dataset.samples if sample.objects]
    matches = match_detections(truths, detections)
    scored = scored_classes(matches)
    rankings = {name: match.ranking() for name, match in scored.items()}
    cut_offs = {name: _cut_off(match) for name, match in matches.items()}
    cut_offs |= thresholds or {}
    marks = overlays.outcome_marks(truths, detections, matches, cut_offs)
    per_class = {
        name: {"objects": int(match.positives.sum()), **match.metrics(), "cut_off": cut_offs[name]}
        for name, match in scored.items()
    }
    aps = {name: [match.ranking(t).ap() for t in _OVERLAPS] for name, match in scored.items()}
    kinds = Counter(mark.key for own in marks for mark in own)
    top_ious = _top_ious(scored, len(images))
    guesses = [baseline_detections(context.baseline, image.size) for image in images]
    absent = ", ".join(name for name in matches if name not in scored)
    evaluation = Evaluation(
        headline="mean_ap",
        figures=mean_metrics(matches) | {"coco_ap": coco_ap(truths, detections)},
        wording=FIGURES,
        interval=mean_ap_interval(rankings.values()),
        baseline=detection_metrics(truths, guesses) | {"coco_ap": coco_ap(truths, guesses)},
        baseline_rule="always answers each class's mean box",
        details={
            "per_class": per_class,
            "mistakes": {key.meaning: kinds[key] for key in palette.ERRORS},
        },
        plots=_plots(rankings, aps),
        by_class={name: figures["ap"] for name, figures in per_class.items()},
        tables=[
            _class_table(per_class, rankings, marks, scored, bool(thresholds)),
            _mistake_table(marks, list(matches)),
        ],
        thresholds=threshold_table(matches),
        gallery=outcome_gallery(images, detections, marks, top_ious, cut_offs, heat_map),
        results=[
            {"image": image.name, **_tally(marks[n]), "top_iou": mean_iou(top_ious[n])}
            for n, image in enumerate(images)
        ],
        notes=(
            *[f"Left out of the means, with no true box to find: {absent}."] * bool(absent),
            *[_COCO_LIMIT]
            * any(match.positives.max() > MOST_DETECTIONS for match in scored.values()),
        ),
    )
    true = np.array([np.count_nonzero(~truth.difficult) for truth in truths])
    counted = np.array([len(found.above(cut_offs).labels) for found in detections])
    evaluation = with_count_errors(evaluation, true, counted)
    if thresholds:
        evaluation = with_operating_point(evaluation, truths, detections, thresholds)
    return write_report(out, dataset, context, evaluation)


def _cut_off(match: Matches) -> float:
    """Return the score at which a class's F1 peaks, on any tool's scale, or 0 without a hit."""
    scores, hits = match.counted()
    if not hits.any():
        return 0.0
    curve = curve_of(scores, hits, int(match.positives.sum()))
    return float(scores[scores >= curve.best_f1()].min())


def threshold_table(matches: dict[str, Matches]) -> list[tuple[str, Points]]:
    """Tabulate the operating points of all classes together, and of each class that has objects."""
    curves = {name: curve_of(*m.counted(), int(m.positives.sum())) for name, m in matches.items()}
    rows = [(name, curve) for name, curve in curves.items() if curve.objects]
    if rows and len(curves) > 1:
        rows.insert(0, ("All classes together", pooled(list(curves.values()))))
    return [(name, _points(curve)) for name, curve in rows]


def _points(curve: Curve) -> Points:
    places = curve.rises
    steps = MOST_POINTS * curve.hits[places] // curve.objects
    places = places[np.diff(steps, append=-1) != 0]
    hits = curve.hits[places]

    def rates(totals: np.ndarray) -> list[list[float]]:
        shares = np.column_stack([*interval(hits, totals), supported(hits, totals)])
        return np.column_stack([totals, np.floor(1e4 * shares + 1e-6) / 1e4]).tolist()

    precisions, recalls = (rates(curve.totals(one)[places]) for one in ("precision", "recall"))
    texts = [short_threshold(score, curve.scores) for score in curve.scores[places]]
    return [
        {"threshold": text, "hits": count, "precision": precision, "recall": recall}
        for text, count, precision, recall in zip(
            texts, hits.tolist(), precisions, recalls, strict=True
        )
    ]


def _top_ious(scored: dict[str, Matches], images: int) -> list[dict[str, float]]:
    """Return the overlap of the top box of each class that an image holds."""
    found: list[dict[str, float]] = [{} for _ in range(images)]
    for name, match in scored.items():
        overlaps = match.top_overlaps()
        for image in np.flatnonzero(match.positives):
            found[image][name] = float(overlaps[image])
    return found


def _tally(marks: Iterable[Mark]) -> dict[str, int]:
    """Count the outcomes as PASCAL does: a loose box is a false one, and its object a miss."""
    counts = Counter(mark.key for mark in marks)
    return {name: sum(counts[key] for key in keys) for name, keys in _TALLIED.items()}


def _mistake_table(marks: list[list[Mark]], classes: Sequence[str]) -> Table:
    counts = Counter((a, mark.key) for own in marks for mark in own for a in (mark.label, ""))
    rows: list[Sequence[Cell]] = [
        (
            name or "All classes",
            *(
                Link(f"{counts[name, key]:,}", name, key.meaning) if counts[name, key] else "0"
                for key in palette.ERRORS
            ),
        )
        for name in ["", *classes][len(classes) == 1 :]
    ]
    caption = (
        "The counts are taken at the cut-off, and each links to its images. A loose box overlaps "
        f"an object of its class by {LOOSE_OVERLAP:g} to 0.5, and a box of the wrong class "
        "overlaps an object of another class by 0.5 or more. A miss is an object with neither."
    )
    columns = ["Class", *(key.meaning.capitalize() for key in palette.ERRORS)]
    return Table("Kinds of mistakes", caption, columns, rows)


def _plots(rankings: dict[str, Ranking], aps: dict[str, list[float]]) -> list[Plot]:
    return [
        Plot(
            "Precision and recall",
            "All detections, ranked by score. Where there are many classes, the weakest are in "
            "colour.",
            plot_precision_recall({name: ranking.curve() for name, ranking in rankings.items()}),
        ),
        Plot(
            "AP against overlap",
            "A steep fall means that objects are found but their boxes are loose.",
            plot_ap_by_overlap(_OVERLAPS, aps),
        ),
    ]


def _of_images(share: float, images: int) -> str:
    return f"{percent(share)} ({round(share * images):,} of {images:,})"


def _class_table(
    per_class: dict[str, dict[str, float]],
    rankings: dict[str, Ranking],
    marks: list[list[Mark]],
    scored: dict[str, Matches],
    given: bool,
) -> Table:
    by_class = defaultdict(list)
    for mark in chain.from_iterable(marks):
        by_class[mark.label].append(mark)
    rows: list[Sequence[Cell]] = [
        (
            Link(name, name),
            f"{figures['objects']:,}",
            percent(figures["ap"]),
            rankings[name],
            _of_images(figures["corloc"], int((scored[name].positives > 0).sum())),
            percent(figures["mean_iou"]),
            short_threshold(figures["cut_off"], scored[name].scores),
            *(f"{count:,}" for count in _tally(by_class[name]).values()),
        )
        for name, figures in sorted(per_class.items(), key=lambda item: item[1]["ap"])
    ]
    columns = ["Class", "Objects", "AP", "Precision-recall", "CorLoc", "Mean IoU", "Cut-off"]
    rule = "the score that best balances precision and recall (F1) on these images"
    rule = "the threshold that predict would count at" if given else rule
    caption = (
        f"Lowest AP first. The cut-off is {rule}. The four counts are taken there; the other "
        "figures use every detection."
    )
    return Table("Classes", caption, [*columns, *map(str.capitalize, _TALLIED)], rows)
