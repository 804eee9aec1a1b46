"""The galleries of `localize`: boxes by outcome in a report, and by class after `predict`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.records import Detections
from visionstruct.report import overlays, palette
from visionstruct.report.gallery import (
    LEAST_CONFIDENT_FIRST,
    WORST_FIRST,
    Card,
    ForClass,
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
    palette.HIT: ("hit", "hits"),
    palette.LOOSE: ("loose box", "loose boxes"),
    palette.CONFUSED: ("wrong class", "wrong classes"),
    palette.DUPLICATE: ("duplicate", "duplicates"),
    palette.FALSE: ("on the background", "on the background"),
    palette.MISS: ("miss", "misses"),
}
# The most heat maps in a report, and in an image; each costs a search.
HEAT_MAPS, HEATED_CLASSES = 120, 6


def drawn_boxes(found: Detections, thresholds: Mapping[str, float]) -> Detections:
    """Select the boxes that an image's card in gallery.html shows, best first."""
    kept = found.above(thresholds)
    return kept if kept.labels else found.only(np.arange(len(found.labels))[:1])


def in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{k} × {name}" for name, k in counts.most_common()) or "no object"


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
            verdict=in_words(counts),
            detail=f"top score {number(found.scores.max())}" if found.labels else "",
            tags=[Tag(name, "objects found") for name in counts] or [Tag("", "no object")],
            by_class={
                name: ForClass(tops[name], f"{k} × {name}", f"top score {number(tops[name])}")
                for name, k in counts.items()
            },
        )

    # An image is uncertain if one of its boxes lies near the threshold, on either side.
    margins = [
        np.abs(found.scores - [thresholds[label] for label in found.labels]).min(initial=np.inf)
        for found in detections
    ]
    cards = [card_of(images[n], detections[n]) for n in np.argsort(margins, kind="stable")]
    stated = ", ".join(f"{label} {number(score, '.3f')}" for label, score in thresholds.items())
    caption = (
        f"Objects are counted and drawn where their score is at least: {stated}. {reason} An "
        "image with no object shows its best candidate dotted. An image's confidence is low "
        "where a candidate's score is close to the threshold."
    )
    legend = [*overlays.class_legend(keys), palette.WEAK]
    write_gallery(out, about, build_gallery(cards, LEAST_CONFIDENT_FIRST, caption, legend))


def outcome_gallery(
    images: Sequence[ImageSource],
    detections: Sequence[Detections],
    marks: list[list[Mark]],
    top_ious: list[dict[str, float]],
    cut_offs: dict[str, float],
    heat_map: HeatMap | None,
) -> Gallery:
    def card_of(n: int) -> Card:
        found, heated = detections[n], heated_classes.get(n, [])

        @cache
        def heat(name: str) -> Overlay:
            assert heat_map
            drawn = overlays.heat_overlay(heat_map(images[n], name), f"Response to {name}")
            return replace(drawn, label=name)

        def views(size: Size) -> list[Overlay]:
            boxes = [*_weak_marks(found, marks[n], cut_offs), *marks[n]]
            return [Overlay("Boxes" if heated else "", marks=boxes), *map(heat, heated)]

        tags = {Tag(mark.label, mark.key.meaning) for mark in marks[n] if mark.key in COUNTED}
        tags |= {Tag(mark.label) for mark in marks[n] if mark.key == palette.MEANT}
        by_class = {}
        for name in sorted({tag.label for tag in tags}):
            own, iou = [mark for mark in marks[n] if mark.label == name], top_ious[n].get(name)
            rank, wrong = (1 if iou is None else iou) / 2 - _errors(own), bool(_errors(own))
            by_class[name] = ForClass(rank, f"{name}: {_outcomes(own)}", _top(iou), wrong)
        return Card(
            images[n],
            views,
            verdict=_outcomes(marks[n]) or "nothing to find",
            detail=_top(mean_iou(top_ious[n])),
            wrong=bool(_errors(marks[n])),
            tags=tags,
            by_class=by_class,
        )

    ious = [fmean(own.values() or [1]) for own in top_ious]
    ranked = np.lexsort((ious, [-_errors(own) for own in marks]))
    heated_classes, left = {}, HEAT_MAPS if heat_map else 0
    for n in ranked[: HEAT_MAPS // 2]:
        heated_classes[n] = _classes_by_errors(detections[n], marks[n])[: min(left, HEATED_CLASSES)]
        left -= len(heated_classes[n])
    caption = (
        "Detections are drawn from their class's cut-off up, and the images with the most errors "
        "come first. Where an object is missed, the best box under the cut-off is drawn too. "
        "Choose a class to see only its boxes, true or predicted, with its worst images first."
    )
    legend = [*COUNTED, palette.FOUND, palette.MEANT, palette.WEAK, palette.DIFFICULT]
    if heat_map:
        legend += [palette.HEAT_FOR, palette.HEAT_AGAINST]
    return build_gallery([*map(card_of, ranked)], WORST_FIRST, caption, legend)


def mean_iou(by_class: Mapping[str, float]) -> float | None:
    return fmean(by_class.values()) if by_class else None


def _top(iou: float | None) -> str:
    return "" if iou is None else f"top box's IoU {percent(iou)}"


def _errors(marks: Sequence[Mark]) -> int:
    """Count an image's errors, including objects that were taken for another class."""
    counts = Counter(mark.key for mark in marks)
    return max(
        sum(counts[key] for key in palette.ERRORS), counts[palette.MEANT] + counts[palette.MISS]
    )


def _outcomes(marks: Sequence[Mark]) -> str:
    counts = Counter(mark.key for mark in marks)
    found = ", ".join(counted(counts[k], *COUNTED[k]) for k in COUNTED if counts[k])
    taken = counts[palette.MEANT] - counts[palette.LOOSE] - counts[palette.CONFUSED]
    return ", ".join(filter(None, [found, f"{taken} taken for another class" * (taken > 0)]))


def _weak_marks(found: Detections, marks: Sequence[Mark], cut_offs: dict[str, float]) -> list[Mark]:
    """Mark the best box under the cut-off for each class with a miss.

    It is often the missed object.
    """
    missed = {mark.label for mark in marks if mark.key == palette.MISS}
    best = {
        found.labels[row]: row
        for row in np.argsort(found.scores)
        if found.labels[row] in missed and found.scores[row] < cut_offs[found.labels[row]]
    }
    return [overlays.detection_mark(found, row, palette.WEAK) for row in best.values()]


def _classes_by_errors(found: Detections, marks: Sequence[Mark]) -> list[str]:
    """Rank an image's classes by their errors, and then by their top score."""
    errors = Counter(mark.label for mark in marks if mark.key in palette.ERRORS)
    ranked = list(dict.fromkeys(found.labels[row] for row in np.argsort(-found.scores)))
    shown = {mark.label for mark in marks}
    return sorted([a for a in ranked if a in shown] or ranked[:1], key=lambda a: -errors[a])
