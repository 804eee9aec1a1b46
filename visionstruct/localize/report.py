"""The report and the gallery of `localize`."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.metrics.baselines import baseline_detections
from visionstruct.metrics.bootstrap import mean_ap_interval
from visionstruct.metrics.detection import (
    Matches,
    Outcome,
    detection_metrics,
    match_detections,
    mean_metrics,
    scored_classes,
)
from visionstruct.metrics.ranking import Ranking
from visionstruct.report import overlays, palette
from visionstruct.report.evaluation import Evaluation, Measure, Metrics, ReportContext, write_report
from visionstruct.report.gallery import (
    LEAST_CONFIDENT_FIRST,
    WORST_FIRST,
    Card,
    Gallery,
    build_gallery,
    write_gallery,
)
from visionstruct.report.overlays import Mark, Overlay
from visionstruct.report.page import Plot, Table, counted, number, percent
from visionstruct.report.plots import plot_ap_by_overlap, plot_precision_recall

HeatMap = Callable[[ImageSource, str], np.ndarray]

FIGURES = {
    "mean_ap": Measure(
        "Mean AP", "Area under the precision-recall curve at overlap 0.5, averaged over classes."
    ),
    "mean_ap_11point": Measure("Mean AP, 11 points", "The same by the rule of VOC 2007."),
    "corloc": Measure(
        "CorLoc", "Share of images whose top box overlaps a true one by 0.5 or more."
    ),
    "mean_iou": Measure("Mean IoU", "Overlap of the top box with a true one."),
}
_OVERLAPS = [step / 20 for step in range(2, 20)]
_COUNTED = {
    palette.HIT: "hits",
    palette.MISS: "misses",
    palette.FALSE: "false",
    palette.DUPLICATE: "duplicates",
}


def write_localization_report(
    out: Path,
    dataset: Dataset,
    detections: Sequence[Detections],
    context: ReportContext,
    heat_map: HeatMap | None = None,
) -> Metrics:
    """Write report.html, results.csv and metrics.json, and return what the last holds."""
    assert isinstance(context.baseline, dict)
    images = [sample.image for sample in dataset.samples]
    truths = [sample.objects for sample in dataset.samples if sample.objects]
    matches = match_detections(truths, detections)
    scored = scored_classes(matches)
    rankings = {name: match.ranking() for name, match in scored.items()}
    cut_offs = {name: _cut_off(match) for name, match in matches.items()}
    marks = overlays.outcome_marks(truths, detections, matches, cut_offs)
    per_class = {
        name: {"objects": int(match.positives.sum()), **match.metrics(), "cut_off": cut_offs[name]}
        for name, match in scored.items()
    }
    aps = {name: [match.ranking(t).ap() for t in _OVERLAPS] for name, match in scored.items()}
    top_ious = _top_ious(scored, len(images))
    guesses = [baseline_detections(context.baseline, image.size) for image in images]
    absent = ", ".join(name for name in matches if name not in scored)
    evaluation = Evaluation(
        headline="mean_ap",
        figures=mean_metrics(matches),
        wording=FIGURES,
        interval=mean_ap_interval(rankings.values()),
        baseline=detection_metrics(truths, guesses),
        baseline_rule="always answers each class's mean box",
        details={"per_class": per_class},
        plots=_plots(rankings, aps),
        table=_class_table(per_class, rankings, marks),
        gallery=_outcome_gallery(images, detections, marks, top_ious, cut_offs, heat_map),
        results=[
            {"image": image.name, **_tally(marks[n]), "top_iou": top_ious[n]}
            for n, image in enumerate(images)
        ],
        notes=(f"Left out of the means, with no true box to find: {absent}.",) if absent else (),
    )
    return write_report(out, dataset, context, evaluation)


def drawn_boxes(found: Detections) -> Detections:
    """Those of an image's boxes, best first, that its card in gallery.html needs."""
    kept = max(1, int(np.count_nonzero(found.scores >= 0)))
    return Detections(found.boxes[:kept].copy(), found.labels[:kept], found.scores[:kept].copy())


def write_localization_gallery(
    out: Path, images: Sequence[ImageSource], detections: Sequence[Detections]
) -> None:
    """Write gallery.html: each image with the boxes that beat "no object"."""
    keys = overlays.class_keys(sorted({label for found in detections for label in found.labels}))

    def card_of(n: int) -> Card:
        found = detections[n]
        marks = overlays.detection_marks(found, keys, 0.0)
        counts = Counter(mark.label for mark in marks)
        if not marks and found.labels:
            marks = [overlays.detection_mark(found, int(found.scores.argmax()), palette.WEAK)]
        return Card(
            images[n],
            [Overlay(marks=marks)],
            verdict=", ".join(f"{k} × {name}" for name, k in counts.most_common()) or "no object",
            detail=f"top score {number(found.scores.max())}" if found.labels else "",
            tags=[(name, "objects found") for name in counts] or [("", "no object")],
        )

    ranked = np.argsort([max(found.scores, default=-np.inf) for found in detections], kind="stable")
    caption = (
        "A box is drawn if it scores 0 or more, the cut-off at which it beats “no object”. "
        "An image with none shows its best box dotted."
    )
    legend = [*overlays.class_legend(keys), palette.WEAK]
    gallery = build_gallery(ranked, card_of, LEAST_CONFIDENT_FIRST, caption, legend)
    write_gallery(out, "localize", gallery, len(images), "detections.csv")


def _cut_off(match: Matches) -> float:
    """The score at which a class's F1 peaks, which suits any tool's scale; 0 without a hit."""
    outcomes = match.outcomes()
    hits, answers = np.cumsum(outcomes == Outcome.HIT), np.cumsum(outcomes != Outcome.IGNORED)
    if not hits.any():
        return 0.0
    last_tied = np.searchsorted(-match.scores, -match.scores, side="right") - 1
    return float(match.scores[np.argmax((hits / (answers + match.positives.sum()))[last_tied])])


def _top_ious(scored: dict[str, Matches], images: int) -> list[float | None]:
    """The overlap of each image's top box, averaged over the classes that it holds, if any."""
    total, classes = np.zeros((2, images))
    for match in scored.values():
        total += match.top_overlaps() * (match.positives > 0)
        classes += match.positives > 0
    return [float(t / k) if k else None for t, k in zip(total, classes, strict=True)]


def _tally(marks: Sequence[Mark]) -> dict[str, int]:
    counts = Counter(mark.key for mark in marks)
    return {plural: counts[key] for key, plural in _COUNTED.items()}


def _plots(rankings: dict[str, Ranking], aps: dict[str, list[float]]) -> list[Plot]:
    return [
        Plot(
            "Precision and recall",
            "All detections, ranked by score. Of many classes, the weakest are in colour.",
            plot_precision_recall({name: ranking.curve() for name, ranking in rankings.items()}),
        ),
        Plot(
            "AP against overlap",
            "A steep fall means that objects are found but their boxes are loose.",
            plot_ap_by_overlap(_OVERLAPS, aps),
        ),
    ]


def _class_table(
    per_class: dict[str, dict[str, float]], rankings: dict[str, Ranking], marks: list[list[Mark]]
) -> Table:
    counts = Counter((mark.label, mark.key) for image in marks for mark in image)
    rows: list[Sequence[str | Ranking]] = [
        (
            name,
            percent(figures["ap"]),
            rankings[name],
            percent(figures["corloc"]),
            percent(figures["mean_iou"]),
            number(figures["cut_off"]),
            *(f"{counts[name, key]:,}" for key in _COUNTED),
        )
        for name, figures in sorted(per_class.items(), key=lambda item: item[1]["ap"])
    ]
    columns = ["Class", "AP", "Precision-recall", "CorLoc", "Mean IoU", "Cut-off"]
    caption = (
        "Lowest AP first. The cut-off is the score that best balances precision and recall (F1) "
        "on these images. The four counts are taken there; the other figures use every detection."
    )
    return Table("Classes", caption, [*columns, *map(str.capitalize, _COUNTED.values())], rows)


def _weak_marks(found: Detections, marks: Sequence[Mark], cut_offs: dict[str, float]) -> list[Mark]:
    """For each class with a miss, its best box under the cut-off: often the one nearly found."""
    missed = {mark.label for mark in marks if mark.key == palette.MISS}
    best = {
        found.labels[row]: row
        for row in np.argsort(found.scores)
        if found.labels[row] in missed and found.scores[row] < cut_offs[found.labels[row]]
    }
    return [overlays.detection_mark(found, row, palette.WEAK) for row in best.values()]


def _telling_class(found: Detections, marks: Sequence[Mark]) -> str:
    """Of the classes that the model answers for, the one with most errors, then the top score."""
    errors = Counter(mark.label for mark in marks if mark.key in palette.ERRORS)
    rows = range(len(found.labels))
    return found.labels[max(rows, key=lambda row: (errors[found.labels[row]], found.scores[row]))]


def _outcome_gallery(
    images: Sequence[ImageSource],
    detections: Sequence[Detections],
    marks: list[list[Mark]],
    top_ious: list[float | None],
    cut_offs: dict[str, float],
    heat_map: HeatMap | None,
) -> Gallery:
    errors = np.array([sum(mark.key in palette.ERRORS for mark in image) for image in marks])

    def card_of(n: int) -> Card:
        found, counts = detections[n], Counter(mark.key for mark in marks[n])
        boxes = [*_weak_marks(found, marks[n], cut_offs), *marks[n]]
        shown = [Overlay("Boxes" if heat_map else "", marks=boxes)]
        if heat_map and found.labels:
            name = _telling_class(found, marks[n])
            shown.append(overlays.heat_overlay(heat_map(images[n], name), f"Response to {name}"))
        words = [counted(counts[k], k.meaning, _COUNTED[k]) for k in _COUNTED if counts[k]]
        return Card(
            images[n],
            shown,
            verdict=", ".join(words) or "nothing to find",
            detail="" if top_ious[n] is None else f"top box's IoU {percent(top_ious[n])}",
            wrong=bool(errors[n]),
            tags={(mark.label, mark.key.meaning) for mark in marks[n] if mark.key in _COUNTED},
        )

    ranked = np.lexsort((np.array([1 if iou is None else iou for iou in top_ious]), -errors))
    caption = (
        "Detections are drawn from their class's cut-off up, and the images with the most errors "
        "come first. Where an object is missed, the best box under the cut-off is drawn too."
    )
    legend = [*_COUNTED, palette.FOUND, palette.WEAK, palette.DIFFICULT]
    if heat_map:
        legend += [palette.HEAT_FOR, palette.HEAT_AGAINST]
    return build_gallery(ranked, card_of, WORST_FIRST, caption, legend)
