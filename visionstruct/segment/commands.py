"""What `segment` does in each command."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.predictions.masks import read_masks, write_masks
from visionstruct.datasets.records import Dataset, MaskSource
from visionstruct.metrics.baselines import Baseline, mean_mask
from visionstruct.options import NoOptions
from visionstruct.report.evaluation import Metrics, ReportContext
from visionstruct.segment import report
from visionstruct.task import Commands

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.segment.estimator import Segmenter


class SegmentCommands(Commands["Segmenter", Sequence[MaskSource]]):
    figures = report.FIGURES

    def train(self, model: "Segmenter", dataset: Dataset, flags: NoOptions) -> None:
        model.fit(dataset.images, [sample.mask for sample in dataset.samples if sample.mask])

    def predict(
        self, model: "Segmenter", images: Sequence[ImageSource], out: Path, flags: NoOptions
    ) -> Path:
        masks = [own[0] for own in model.lazy_masks(images)]
        written = write_masks(out, images, (mask.read() for mask in masks))
        report.write_segmentation_gallery(out, images, masks)
        return written

    def evaluate(
        self, model: "Segmenter", dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        masks, unary = zip(*model.lazy_masks(dataset.images, with_ablation=True), strict=True)
        return report.write_segmentation_report(out, dataset, masks, context, unary)

    def read_predictions(
        self, path: Path, dataset: Dataset, notes: list[str]
    ) -> Sequence[MaskSource]:
        return read_masks(path, dataset, notes)

    def score(
        self, predictions: Sequence[MaskSource], dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        return report.write_segmentation_report(out, dataset, predictions, context)

    def baseline(self, dataset: Dataset) -> Baseline:
        return mean_mask(sample.mask.read() for sample in dataset.samples if sample.mask)
