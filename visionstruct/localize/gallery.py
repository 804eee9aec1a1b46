"""The galleries of `localize`: boxes by outcome in a report, and by class after `predict`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.records import Detections
from visionstruct.report import overlays, palette
from visionstruct.report.gallery import (
    LEAST_CONFIDENT_FIRST,
    WORST_FIRST,
    Card,
    Gallery,
    Predicted,
    Tag,
    build_gallery,
    write_gallery,
)
from visionstruct.report.overlays import Mark, Overlay
from visionstruct.report.page import counted, number, percent

HeatMap = Callable[[ImageSource, str], np.ndarray]

COUNTED = {
    palette.HIT: "hits",
    palette.MISS: "misses",
    palette.FALSE: "false",
    palette.DUPLICATE: "duplicates",
}
HEATED_IMAGES = 60  # the worst; a heat map costs as much as a prediction


def drawn_boxes(found: Detections, thresholds: Mapping[str, float]) -> Detections:
    """Those of an image's boxes, best first, that its card in gallery.html needs."""
    kept = found.above(thresholds)
    return kept if kept.labels else found.only(np.arange(len(found.labels))[:1])


def write_localization_gallery(
    out: Path,
    images: Sequence[ImageSource],
    detections: Sequence[Detections],
    thresholds: Mapping[str, float],
    about: Predicted,
    reason: str = "",
) -> None:
    """Write gallery.html: each image with the boxes that reach their class's threshold.

    `reason` says why the thresholds are what they are.
    """
    keys = overlays.class_keys(sorted({label for found in detections for label in found.labels}))

    def card_of(image: ImageSource, found: Detections) -> Card:
        marks = overlays.detection_marks(found.above(thresholds), keys, -np.inf)
        counts = Counter(mark.label for mark in marks)
        tops = {mark.label: mark.score or 0 for mark in marks}
        if not marks and found.labels:
            marks = [overlays.detection_mark(found, int(found.scores.argmax()), palette.WEAK)]
        return Card(
            image,
            lambda size: [Overlay(marks=marks)],
            verdict=", ".join(f"{k} × {name}" for name, k in counts.most_common()) or "no object",
            detail=f"top score {number(found.scores.max())}" if found.labels else "",
            tags=[Tag(name, "objects found") for name in counts] or [Tag("", "no object")],
            by_class={name: (tops[name], f"{k} × {name}") for name, k in counts.items()},
        )

    # An image is uncertain if one of its boxes lies near the threshold, on either side.
    margins = [
        np.abs(found.scores - [thresholds[label] for label in found.labels]).min(initial=np.inf)
        for found in detections
    ]
    cards = [card_of(images[n], detections[n]) for n in np.argsort(margins, kind="stable")]
    stated = ", ".join(f"{label} {number(score, '.3f')}" for label, score in thresholds.items())
    caption = (
        f"Boxes are counted and drawn from these scores up: {stated}. {reason} "
        "An image with none shows its best box dotted. "
        "Confidence is the distance from the threshold of the box nearest to it."
    )
    legend = [*overlays.class_legend(keys), palette.WEAK]
    write_gallery(out, about, build_gallery(cards, LEAST_CONFIDENT_FIRST, caption, legend))


def outcome_gallery(
    images: Sequence[ImageSource],
    detections: Sequence[Detections],
    marks: list[list[Mark]],
    top_ious: list[float | None],
    cut_offs: dict[str, float],
    heat_map: HeatMap | None,
) -> Gallery:
    def card_of(place: int, n: int) -> Card:
        found = detections[n]

        def views(size: Size) -> list[Overlay]:
            boxes = [*_weak_marks(found, marks[n], cut_offs), *marks[n]]
            if not (heat_map and found.labels and place < HEATED_IMAGES):
                return [Overlay(marks=boxes)]
            name = _telling_class(found, marks[n])
            heat = overlays.heat_overlay(heat_map(images[n], name), f"Response to {name}")
            return [Overlay("Boxes", marks=boxes), heat]

        tags = {Tag(mark.label, mark.key.meaning) for mark in marks[n] if mark.key in COUNTED}
        own = {tag.label: [mark for mark in marks[n] if mark.label == tag.label] for tag in tags}
        return Card(
            images[n],
            views,
            verdict=_in_words(marks[n]) or "nothing to find",
            detail="" if top_ious[n] is None else f"top box's IoU {percent(top_ious[n])}",
            wrong=bool(_errors(marks[n])),
            tags=tags,
            by_class={a: (-_errors(own[a]), f"{a}: {_in_words(own[a])}") for a in sorted(own)},
        )

    ious = [1 if iou is None else iou for iou in top_ious]
    ranked = np.lexsort((ious, [-_errors(own) for own in marks]))
    caption = (
        "Detections are drawn from their class's cut-off up, and the images with the most errors "
        "come first. Where an object is missed, the best box under the cut-off is drawn too. "
        "Choose a class to see only its boxes, true or predicted, with its worst images first."
    )
    legend = [*COUNTED, palette.FOUND, palette.WEAK, palette.DIFFICULT]
    if heat_map:
        legend += [palette.HEAT_FOR, palette.HEAT_AGAINST]
    return build_gallery(
        [card_of(*pair) for pair in enumerate(ranked)], WORST_FIRST, caption, legend
    )


def _errors(marks: Sequence[Mark]) -> int:
    return sum(mark.key in palette.ERRORS for mark in marks)


def _in_words(marks: Sequence[Mark]) -> str:
    counts = Counter(mark.key for mark in marks)
    return ", ".join(counted(counts[k], k.meaning, COUNTED[k]) for k in COUNTED if counts[k])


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
