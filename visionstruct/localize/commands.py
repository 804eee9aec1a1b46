"""What `localize` does in each command."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.coco_ids import find_coco_ids
from visionstruct.datasets.predictions.detections import (
    COUNTS_NAME,
    counting,
    detection_rows,
    read_detections,
    write_detections,
)
from visionstruct.datasets.predictions.draws import write_draw
from visionstruct.datasets.predictions.points import point_rows, write_points
from visionstruct.datasets.records import Dataset, Detections, Objects, Sample
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.answer import Answer, Answerer, Rows
from visionstruct.learning.task import Commands, TrueCounts, Written
from visionstruct.localize import operating_report, report
from visionstruct.localize.gallery import drawn_boxes, in_words, write_localization_gallery
from visionstruct.localize.options import BoxFiles, CutOff
from visionstruct.localize.points import report as points
from visionstruct.metrics.baselines import Baseline, mean_boxes
from visionstruct.options import NoOptions
from visionstruct.report import overlays
from visionstruct.report.counts import FIGURES as COUNT_FIGURES
from visionstruct.report.evaluation import Metrics, ReportContext
from visionstruct.report.gallery import Predicted

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.localize.estimator import Localizer


class LocalizeCommands(Commands["Localizer", Sequence[Detections]]):
    figures = report.FIGURES | points.FIGURES | COUNT_FIGURES | operating_report.FIGURES

    def train(self, model: "Localizer", dataset: Dataset, flags: NoOptions) -> None:
        model.fit(dataset.images, _objects(dataset), dataset.groups)

    def predict(
        self, model: "Localizer", images: Sequence[ImageSource], out: Path, flags: BoxFiles
    ) -> Written:
        if flags.probabilities:
            model.check_probabilities()
        counted, ids, shown = model.thresholds(**flags.cut), None, []
        # Unless a threshold is asked for, files with scores hold every box, as AP needs.
        whole = not flags.cut and flags.format not in ("voc-xml", "yolo")
        if model.finds_points:
            whole = False  # points.csv always matches counts.csv
            if flags.format != "csv":
                raise OptionError(
                    f"--format {flags.format} holds boxes, and this model finds points; use "
                    "--format csv"
                )
        if flags.format == "coco":
            ids, note = find_coco_ids(images, flags.annotations)
            if model.progress:
                model.progress.note(note)

        def answers() -> Iterator[Detections]:
            for found in model.lazy_detections(images):
                shown.append(drawn_boxes(found, counted))
                yield found if whole else found.above(counted)

        found = counting(out, images, answers(), counted)
        if model.finds_points:
            written = write_points(out, images, found, model.classes_, flags.probabilities)
        else:
            written = write_detections(
                out,
                images,
                found,
                flags.format,
                threshold=-math.inf,
                classes=model.classes_,
                coco_ids=ids,
                probabilities=flags.probabilities,
            )
        files = {"Predictions": written.relative_to(out).as_posix(), "Counts": COUNTS_NAME}
        if flags.check:
            files |= write_draw(out, images, set(model.training_.image_digests), flags.check)
        about = Predicted("localize", model.describe(), files)
        reason = _reason(flags, model.is_calibrated)
        write_localization_gallery(out, images, shown, counted, about, reason)
        return files

    def answerer(self, model: "Localizer", flags: BoxFiles) -> Answerer:
        if flags.format != "csv" or flags.check:
            raise OptionError(
                f"--{'check' if flags.check else 'format'} does not apply to videos; leave it out"
            )
        if flags.probabilities:
            model.check_probabilities()
        cuts, keys = model.thresholds(**flags.cut), overlays.class_keys(model.classes_)

        def answer(image: ImageSource) -> Answer:
            (found,) = model.lazy_detections([image])
            counted = found.above(cuts)
            counts = Counter(counted.labels)
            if model.finds_points:
                name, rows = "points", point_rows(counted, flags.probabilities)
            else:
                name = "detections"
                rows = detection_rows(counted if flags.cut else found, flags.probabilities)
            tables = {
                name: Rows(*rows),
                "counts": Rows(("label", "count"), [(label, counts[label]) for label in cuts]),
            }
            view = overlays.Overlay(marks=overlays.detection_marks(counted, keys, -math.inf))
            return Answer(tables, in_words(counts), lambda _: [view])

        return answer

    def evaluate(
        self,
        model: "Localizer",
        dataset: Dataset,
        out: Path,
        context: ReportContext,
        flags: CutOff,
    ) -> Metrics:
        if model.finds_points and not dataset.has_points:
            raise DataError(f"this model finds points, and {dataset.title} has no point labels")
        cuts, found = model.thresholds(**flags.cut), model.predict(dataset.images)
        if dataset.has_points:
            return points.write_point_report(out, dataset, found, context, cuts)
        return report.write_localization_report(out, dataset, found, context, model.heat_map, cuts)

    def read_predictions(
        self, path: Path, dataset: Dataset, notes: list[str]
    ) -> Sequence[Detections]:
        return read_detections(path, dataset, notes)

    def score(
        self, predictions: Sequence[Detections], dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        write = (
            points.write_point_report if dataset.has_points else report.write_localization_report
        )
        return write(out, dataset, predictions, context)

    def true_counts(
        self, samples: Mapping[str, Sample], labels: Sequence[str], note: Callable[[str], None]
    ) -> TrueCounts:
        return {
            name: dict(Counter(compress(objects.labels, ~objects.difficult)))
            for name, sample in samples.items()
            if (objects := sample.objects)
        }

    def baseline(self, dataset: Dataset) -> Baseline:
        return mean_boxes(_objects(dataset), [image.size for image in dataset.images])


def _reason(flags: BoxFiles, calibrated: bool) -> str:
    """Say where the thresholds come from."""
    if flags.threshold not in (None, "auto"):
        return "The threshold was given."
    if flags.precision or flags.recall:
        [(measure, wanted)] = flags.cut.items()
        return (
            f"Held-out training images chose these for a {measure} of {wanted:g} over all classes."
        )
    if flags.image_recall:
        return f"Held-out training images chose these, to catch {flags.image_recall:g} of images."
    if calibrated:
        return "Held-out training images chose these thresholds."
    return "This model has no held-out boxes to choose a threshold by, so its counts are rough."


def _objects(dataset: Dataset) -> list[Objects]:
    return [sample.objects for sample in dataset.samples if sample.objects]
