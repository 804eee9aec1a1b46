"""What each task writes from a model or from another tool's predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from visionstruct.classify import report as classification
from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.predictions.classes import read_class_scores, write_class_scores
from visionstruct.datasets.predictions.detections import read_detections, write_detections
from visionstruct.datasets.predictions.masks import read_masks, write_masks
from visionstruct.datasets.records import ClassScores, Dataset, Task
from visionstruct.localize import report as localization
from visionstruct.metrics.baselines import Baseline, commonest_class, mean_boxes, mean_mask
from visionstruct.report.evaluation import ReportContext
from visionstruct.segment import report as segmentation

READERS: dict[Task, Any] = {
    "classify": read_class_scores,
    "segment": read_masks,
    "localize": read_detections,
}
REPORTS: dict[Task, Any] = {
    "classify": classification.write_classification_report,
    "segment": segmentation.write_segmentation_report,
    "localize": localization.write_localization_report,
}


def write_predictions(model: Any, images: list[ImageSource], out: Path, **writing: Any) -> Path:
    """Also writes the gallery."""
    if model.task == "classify":
        scores = _class_scores(model, images)
        written = write_class_scores(out, images, scores, **writing)
        classification.write_classification_gallery(out, images, scores)
    elif model.task == "segment":
        masks = [own[0] for own in model._masks(images)]
        written = write_masks(out, images, (mask.read() for mask in masks))
        segmentation.write_segmentation_gallery(out, images, masks)
    else:
        detections = model.predict(images)
        written = write_detections(out, images, detections, classes=model.classes_, **writing)
        localization.write_localization_gallery(out, images, detections)
    return written


def write_model_report(
    model: Any, dataset: Dataset, out: Path, notes: Sequence[str]
) -> dict[str, Any]:
    images = [sample.image for sample in dataset.samples]
    context = ReportContext(
        model.training_, model._model.baseline, "the training images", tuple(notes)
    )
    report = REPORTS[dataset.task]
    if dataset.task == "classify":
        return report(out, dataset, _class_scores(model, images), context)
    if dataset.task == "segment":
        masks, without_pairwise = zip(*model._masks(images, with_ablation=True), strict=True)
        return report(out, dataset, masks, context, without_pairwise)
    return report(out, dataset, model.predict(images), context, model.heat_map)


def baseline_of(dataset: Dataset) -> Baseline:
    samples = dataset.samples
    if dataset.task == "segment":
        return mean_mask(sample.mask.read() for sample in samples if sample.mask)
    boxed = [(sample.objects, sample.image.size) for sample in samples if sample.objects]
    if dataset.task == "localize":
        return mean_boxes(*zip(*boxed, strict=True))
    labels = [sample.label for sample in samples if sample.label is not None]
    return commonest_class(
        labels + [name for found, _ in boxed for name in set(found.labels)] or [""]
    )


def _class_scores(model: Any, images: list[ImageSource]) -> ClassScores:
    classes, scores = tuple(map(str, model.classes_)), model.decision_function(images)
    return ClassScores(classes, scores, tuple(classes[best] for best in scores.argmax(axis=1)))
