"""What `--objects` adds to a report, and the tables that it writes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.predictions.masks import PngFolder
from visionstruct.datasets.records import VOID, Instances
from visionstruct.datasets.tables.sheets import GrowingTable, rows_of
from visionstruct.errors import DataError
from visionstruct.metrics.objects import object_metrics
from visionstruct.report import palette
from visionstruct.report.charts import new_axes
from visionstruct.report.counts import with_count_errors
from visionstruct.report.evaluation import Count, Evaluation, Measure
from visionstruct.report.gallery import Card, Gallery, Order, Tag, build_gallery
from visionstruct.report.overlays import Overlay, error_overlay, object_overlay
from visionstruct.report.page import Plot, counted
from visionstruct.report.palette import BLUE
from visionstruct.segment.measures import calibration_of, measure_names
from visionstruct.segment.reports.comparison import matched_objects, true_objects
from visionstruct.segment.segmentation import Packed

FIGURES = {
    "object_f1": Measure("Object F1", "How well the objects match one to one, at an IoU of 0.5."),
    "relative_count_error": Measure(
        "Relative count error",
        "Objects too many or too few in each image, as a share of the true ones.",
    ),
}
_COLUMNS = "object", "label", "area", "x", "y", "diameter", "left", "top", "right", "bottom"
COUNT_COLUMNS = "label", "count", "area", "share", "unit"
FILES = {"Objects": "objects.csv", "Counts": "counts.csv", "Numbered objects": "instances/"}
_UNITS = {"pixel": "pixels", "given": "the unit of --pixel-size"}
_SIZE_BINS = 30
_MOST_OBJECTS = 65_535  # the most that a 16-bit PNG can number
UNNUMBERED = (
    "The true masks number no objects, so each connected region counts as one, and objects that "
    "touch count as one too."
)


class ObjectWriter:
    """Writes instances/, objects.csv and counts.csv, an image at a time."""

    def __init__(
        self,
        out: Path,
        images: Sequence[ImageSource],
        labels: Sequence[str],
        pixel_size: float | None,
    ) -> None:
        self._images, self._labels, self._pixel_size = images, labels, pixel_size
        self._folder = PngFolder(out, "instances", images)
        self._columns = [*_COLUMNS, *measure_names(images)]
        texts = [*labels, *(i.calibration.unit + i.calibration.value_unit for i in images)]
        self._objects = GrowingTable(out / "objects.csv", ["image", *self._columns], images, texts)
        self._counts = GrowingTable(out / "counts.csv", ("image", *COUNT_COLUMNS), images, texts)
        self._diameters: list[np.ndarray] = []
        self._units: set[str] = set()

    def add(self, place: int, found: Instances) -> Path:
        image, columns = self._images[place], found.to_dict()
        name, counts = image.name, count_rows(found, self._labels, image, self._pixel_size)
        self._diameters.append(columns["diameter"].astype(np.float32))
        self._units.update(columns["unit"])
        self._objects.add([name, *map(row.get, self._columns)] for row in rows_of(columns))
        self._counts.add([name, *row.values()] for row in counts)
        if len(found.labels) > _MOST_OBJECTS:
            raise DataError(
                f"{name} has {len(found.labels):,} objects, and a 16-bit PNG numbers at most "
                f"{_MOST_OBJECTS:,}; its rows are in objects.csv, and smaller images will fit"
            )
        return self._folder.write(place, found.numbers.astype(np.uint16))

    def size_plot(self) -> Plot:
        from matplotlib.ticker import MaxNLocator

        diameters = np.concatenate(self._diameters)
        unit = " or ".join(_UNITS.get(unit, unit) for unit in sorted(self._units or ["pixel"]))
        figure, [axes] = new_axes()
        axes.hist(diameters, _SIZE_BINS, color=BLUE)
        axes.set(xlabel=f"Diameter, in {unit}", ylabel="Objects")
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        caption = (
            f"{counted(len(diameters), 'object')} in {counted(len(self._diameters), 'image')}. "
            "A diameter is that of the circle with the same area."
        )
        return Plot("Sizes", caption, figure)


def count_rows(
    found: Instances, labels: Sequence[str], image: ImageSource, pixel_size: float | None
) -> list[dict[str, Any]]:
    """Return a row for each class: its count, its area, and its share of the pixels with data."""
    own, missing = np.array(found.labels, str) == np.array(labels)[:, None], image.missing()
    seen = found.numbers.size - (0 if missing is None else np.count_nonzero(missing))
    shares = own @ np.bincount(found.numbers.ravel())[1:] / (seen or np.nan)
    units = [calibration_of(image, pixel_size).unit] * len(labels)
    values = labels, own.sum(axis=1), own @ found.areas, shares, units
    return rows_of(dict(zip(COUNT_COLUMNS, values, strict=True)))


def objects_in_words(found: Instances) -> str:
    return ", ".join(filter(None, [counted(len(found.labels), "object"), _typical(found)]))


def _typical(found: Instances) -> str:
    if not (found.labels and found.measures):
        return ""
    unit = {"pixel": "pixels", "given": "units"}.get(unit := found.measures["unit"][0], unit)
    diameter = float(f"{np.median(found.to_dict()['diameter']):.3g}")
    return f"typically {diameter:,g} {unit} across"


class Compared(NamedTuple):
    """What the report needs of one image's objects."""

    counts: tuple[int, int, int]  # matched, true and predicted
    numbers: Packed
    typical: str

    @classmethod
    def of(cls, truth: Mask, found: Instances) -> "Compared":
        return cls(matched_objects(truth, found), Packed(found.numbers), _typical(found))


def count_gallery(
    images: Sequence[ImageSource], truths: Sequence[Mask], compared: Sequence[Compared]
) -> Gallery:
    def views_of(n: int, size: Size) -> list[Overlay]:
        true, found = true_objects(truths[n]), compared[n].numbers.read()
        figure = np.where(truths[n].labels() < 0, VOID, true > 0).astype(np.uint8)
        return [
            Overlay("Image"),
            object_overlay(true, size, "True objects"),
            object_overlay(found, size, "Found objects"),
            error_overlay(figure, (found > 0).astype(np.uint8), size, "Errors"),
        ]

    def card_of(n: int) -> Card:
        (matched, true, found), _, typical = compared[n]
        outcome = "right count" if found == true else "too many" if found > true else "too few"
        detail = " · ".join(filter(None, [f"{matched:,} matched one to one", typical]))
        verdict = f"{found:,} found, {true:,} true"
        wrong = False if matched == true == found else True if found != true else None
        return Card(images[n], partial(views_of, n), verdict, detail, wrong, [Tag("", outcome)])

    matched, true, found = np.transpose([one.counts for one in compared])
    ranked = np.lexsort((2 * matched - true - found, -np.abs(found - true)))
    order = Order("largest count error", "smallest count error")
    legend = palette.FALSE_PIXELS, palette.MISSED_PIXELS, palette.VOID_PIXELS
    return build_gallery([*map(card_of, ranked)], order, "Each object has its own outline.", legend)


def with_objects(
    evaluation: Evaluation, compared: Sequence[Compared], numbered: bool, sizes: Plot
) -> Evaluation:
    counts = [one.counts for one in compared]
    figures, (matched, true, found) = object_metrics(counts), np.transpose(counts)
    right, truths, wrong = matched.sum(), true.sum(), np.abs(found - true).sum()
    matches = f"{right:,} of {truths:,} objects found, {found.sum() - right:,} false"
    totals = f"predicted {found.sum():,} objects; the truth has {truths:,}"
    rates = {
        "object_f1": Count(2 * right, truths + found.sum(), "true and predicted objects", matches),
        "relative_count_error": Count(wrong, truths, "objects", totals),
    }
    evaluation = replace(
        evaluation,
        counts={**evaluation.counts, **rates},
        figures=evaluation.figures | {key: figures[key] for key in rates},
        wording={**evaluation.wording, **FIGURES},
        details=evaluation.details | {"matched_objects": int(matched.sum())},
        results=[
            row | {"matched_objects": own}
            for row, own in zip(evaluation.results, matched.tolist(), strict=True)
        ],
        tables_written=(FILES["Objects"], FILES["Counts"]),
        notes=evaluation.notes if numbered else (*evaluation.notes, UNNUMBERED),
    )
    evaluation = with_count_errors(evaluation, true, found)
    return replace(evaluation, plots=[*evaluation.plots, sizes])
