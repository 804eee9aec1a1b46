"""What `segment` does in each command."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.files.pairing import pair
from visionstruct.datasets.files.tree import File, images_among, list_files
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.masks import PaintedMask
from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.datasets.masks.mask import Mask, void_in_gaps
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.predictions.draws import write_draw
from visionstruct.datasets.predictions.masks import (
    FOLDER_NAME,
    PngFolder,
    class_pixels,
    figure_pixels,
    png_bytes,
    read_masks,
)
from visionstruct.datasets.predictions.outlines import OutlineWriter
from visionstruct.datasets.records import Dataset, Sample
from visionstruct.datasets.tables.sheets import GrowingTable, rows_of
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.answer import Answer, Answerer, Rows
from visionstruct.learning.task import Commands, TrueCounts, Written
from visionstruct.metrics.baselines import Baseline, mean_mask
from visionstruct.options import NoOptions
from visionstruct.report.counts import FIGURES as COUNT_FIGURES
from visionstruct.report.evaluation import Metrics, ReportContext, write_report
from visionstruct.report.gallery import Predicted
from visionstruct.report.page import counted
from visionstruct.segment.measures import unit_note
from visionstruct.segment.object_filters import filtered
from visionstruct.segment.options import ObjectFiles, PredictionFiles
from visionstruct.segment.reports import class_report, object_report
from visionstruct.segment.reports import figure_report as report
from visionstruct.segment.reports.comparison import class_objects
from visionstruct.segment.reports.gallery import Summary, answer_views, write_segmentation_gallery
from visionstruct.segment.segmentation import Segmentation, Wanted

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.segment.estimator import Segmenter

_RANKING = "confidence.csv"
_FIGURE = "foreground"  # the label of a foreground model's objects


class SegmentCommands(Commands["Segmenter", Sequence[Mask]]):
    figures = class_report.FIGURES | report.FIGURES | object_report.FIGURES | COUNT_FIGURES

    def reading_for(self, model: "Segmenter", reading: ReadOptions) -> ReadOptions:
        if not model.classes:
            if reading.classes:
                raise OptionError(
                    "this model has only a foreground and a background; leave out --classes"
                )
            return reading
        words = [model.classes] if isinstance(model.classes, str) else model.classes
        return replace(reading, classes=reading.classes or tuple(map(str, words)))

    def train(self, model: "Segmenter", dataset: Dataset, flags: NoOptions) -> None:
        if isinstance(dataset.samples[0].mask, PaintedMask):  # the labelling page needs no flags
            masks = _masks(dataset)
            model.strokes |= any(mask.is_strokes for mask in masks)
            model.classes = "all" if masks[0].convention.legend else None
        boxes = [sample.objects for sample in dataset.samples]
        model.fit(dataset.images, boxes if model.from_boxes else _masks(dataset), dataset.groups)

    def predict(
        self, model: "Segmenter", images: Sequence[ImageSource], out: Path, flags: PredictionFiles
    ) -> Written:
        legend, outputs, written = _legend(model), Outputs(out), {"Predictions": f"{FOLDER_NAME}/"}
        strokes = _strokes_of(images, flags.strokes, model) if flags.strokes else None
        wanted = Wanted(False, flags.confidence, flags.objects or bool(flags.format), True)
        answers = filtered(model, images, wanted, flags, strokes)
        outlines = flags.format and OutlineWriter(out, flags.format, images, _things(model))
        outputs.check([_RANKING] * flags.confidence)
        masks = PngFolder(out, FOLDER_NAME, images)
        confidences = PngFolder(out, "confidence", images) if flags.confidence else None
        objects = _object_writer(model, images, out, flags)
        summaries = []
        for place, found in enumerate(answers):
            pixels, image = _pixels(found, legend), images[place]
            path, numbered, instances = masks.write(place, pixels), None, None
            if located := image.calibration.place:
                name = Path("geotiffs", path.relative_to(masks.path)).with_suffix(".tif")
                outputs.write(name.as_posix(), located.encoded(pixels))
                written["Georeferenced masks"] = "geotiffs/"
            if outlines or objects:
                instances = model.instances(found, image, flags.pixel_size, measures=flags.objects)
                numbered = objects.add(place, instances) if objects else None
                if outlines:
                    outlines.add(place, instances)
            if confidences and found.confidence:
                confidences.write(place, found.confidence.read())
            summaries.append(Summary.of(path, found, len(legend) or 2, numbered, instances))
        written |= object_report.FILES if objects else {}
        written |= {"Outlines": outlines.place} if outlines else {}
        if flags.confidence:
            rows = sorted(
                (one.confidence, image.name) for one, image in zip(summaries, images, strict=True)
            )
            GrowingTable(out / _RANKING, ("image", "confidence"), images).add(r[::-1] for r in rows)
            written |= {"Confidence maps": "confidence/", "Images by confidence": _RANKING}
        if flags.check:
            written |= write_draw(out, images, set(model.training_.image_digests), flags.check)
        about = Predicted("segment", model.describe(), written)
        write_segmentation_gallery(
            out, images, summaries, legend, about, [objects.size_plot()] if objects else []
        )
        return written

    def answerer(self, model: "Segmenter", flags: PredictionFiles) -> Answerer:
        if flags.strokes or flags.format or flags.check:
            raise OptionError(
                "--strokes, --format and --check do not apply to videos; leave them out"
            )
        legend, wanted = _legend(model), Wanted(False, flags.confidence, True)

        def answer(image: ImageSource) -> Answer:
            (found,) = filtered(model, [image], wanted, flags)
            objects = model.instances(found, image, flags.pixel_size, measures=flags.objects)
            counts = object_report.count_rows(objects, _things(model), image, flags.pixel_size)
            tables = {"counts": Rows.of(object_report.COUNT_COLUMNS, counts)}
            if flags.objects:
                columns = objects.to_dict()
                tables["objects"] = Rows.of(list(columns), rows_of(columns))
            pictures = {"mask": png_bytes(_pixels(found, legend))}
            if found.confidence:
                pictures["confidence"] = png_bytes(found.confidence.read())
            verdict = counted(len(objects.labels), "object")
            return Answer(tables, verdict, partial(answer_views, found, legend), pictures)

        return answer

    def evaluate(
        self,
        model: "Segmenter",
        dataset: Dataset,
        out: Path,
        context: ReportContext,
        flags: ObjectFiles,
    ) -> Metrics:
        dataset = _without_gaps(dataset)
        truths, legend = _masks(dataset), _legend(model)
        objects = _object_writer(model, dataset.images, out, flags)
        labels, unary, compared = [], [], []
        # Filters need objects, which the model without pairwise terms does not give. Asking for the
        # expected score lets `predict` reuse these answers.
        wanted = Wanted(not flags.filters, False, flags.objects, expected_score=True)
        for place, found in enumerate(filtered(model, dataset.images, wanted, flags)):
            labels.append(found.labels)
            unary += [found.without_pairwise] if found.without_pairwise else []
            if objects:
                instances = model.instances(found, dataset.samples[place].image, flags.pixel_size)
                objects.add(place, instances)
                compared.append(object_report.Compared.of(truths[place], instances))
        gallery = object_report.count_gallery(dataset.images, truths, compared) if objects else None
        if legend:
            named = [[model.class_mask(m, truths[0]) for m in ms] for ms in (labels, unary)]
            evaluation = class_report.evaluate_classes(
                dataset, named[0], str(context.baseline), named[1], gallery
            )
        else:
            evaluation = report.evaluate_figures(dataset, labels, context, unary, gallery)
        if objects:
            evaluation = object_report.with_objects(
                evaluation, compared, truths[0].convention.numbered, objects.size_plot()
            )
        return write_report(out, dataset, context, evaluation)

    def read_predictions(self, path: Path, dataset: Dataset, notes: list[str]) -> Sequence[Mask]:
        return read_masks(path, dataset, notes)

    def score(
        self, predictions: Sequence[Mask], dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        dataset = _without_gaps(dataset)
        if dataset.classes:
            evaluation = class_report.evaluate_classes(dataset, predictions, str(context.baseline))
        else:
            evaluation = report.evaluate_figures(dataset, predictions, context)
        return write_report(out, dataset, context, evaluation)

    def reading_to_count(self, labels: Sequence[str], reading: ReadOptions) -> ReadOptions:
        if list(labels) == [_FIGURE] or reading.classes:
            return reading
        return replace(reading, classes=("all",))

    def true_counts(
        self, samples: Mapping[str, Sample], labels: Sequence[str], note: Callable[[str], None]
    ) -> TrueCounts:
        counts, numbered = TrueCounts(), False
        for name, sample in samples.items():
            assert isinstance(sample.mask, Mask)
            if sample.mask.is_strokes:
                counts[name] = None
                continue
            own = class_objects(void_in_gaps(sample.mask, sample.image))
            counts[name] = {_FIGURE: sum(own.values())} if list(labels) == [_FIGURE] else own
            numbered = numbered or sample.mask.instances() is not None
        if any(counts.values()) and not numbered:
            note(object_report.UNNUMBERED)
        return counts

    def baseline(self, dataset: Dataset) -> Baseline:
        masks = _masks(dataset)
        if not dataset.classes:
            return mean_mask(mask.read() for mask in masks)
        pixels: Counter[int] = Counter()
        for mask in masks:
            pixels.update(dict(zip(*np.unique(mask.labels(), return_counts=True), strict=True)))
        return masks[0].legend[max(masks[0].legend, key=pixels.__getitem__)]


def _masks(dataset: Dataset) -> list[Mask]:
    return [sample.mask for sample in dataset.samples if isinstance(sample.mask, Mask)]


def _without_gaps(dataset: Dataset) -> Dataset:
    pairs = zip(dataset.samples, _masks(dataset), strict=True)
    samples = tuple(replace(one, mask=void_in_gaps(mask, one.image)) for one, mask in pairs)
    return replace(dataset, samples=samples)


def _strokes_of(
    images: Sequence[ImageSource], folder: Path, model: "Segmenter"
) -> list[Path | None]:
    files = [File(Path(image.name), image.name) for image in images]
    pairing = pair(files, images_among(list_files(folder)), loosely=True)
    for file, cause in pairing.ambiguous.items():
        raise DataError(f"{file.name} {cause}")
    if not pairing.partners:
        raise DataError(f"no label image in {folder} is named after one of the images")
    if (spare := pairing.spare) and model.progress:
        model.progress.note(f"stroke files that match no image: {len(spare):,} ({spare[0].name})")
    return [found.path if (found := pairing.partners.get(file)) else None for file in files]


def _legend(model: "Segmenter") -> dict[int, str]:
    """Map each class value to its name. A foreground model has none."""
    return dict(zip(model.class_values_, model.classes_, strict=True)) if model.classes else {}


def _object_writer(
    model: "Segmenter", images: Sequence[ImageSource], out: Path, flags: ObjectFiles
) -> object_report.ObjectWriter | None:
    if not flags.objects:
        return None
    if (note := unit_note(images, flags.pixel_size)) and model.progress:
        model.progress.note(note)
    return object_report.ObjectWriter(out, images, _things(model), flags.pixel_size)


def _things(model: "Segmenter") -> list[str]:
    return [name for name in getattr(model, "classes_", ()) if not is_ground(name)] or [_FIGURE]


def _pixels(found: Segmentation, legend: dict[int, str]) -> np.ndarray:
    if not legend:
        return figure_pixels(found.labels.read())
    values = np.array(list(legend), np.min_scalar_type(max(legend)))
    return class_pixels(values[found.labels.read()], legend)
