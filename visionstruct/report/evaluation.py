"""What the reports of the three tasks share: metrics.json, results.csv and the page around them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from visionstruct.datasets.files.outputs import write_output
from visionstruct.datasets.records import Dataset, Sample, marked_images
from visionstruct.datasets.tables.sheets import write_csv
from visionstruct.metrics.baselines import Baseline
from visionstruct.report.advice import Findings
from visionstruct.report.charts import new_axes
from visionstruct.report.gallery import Gallery
from visionstruct.report.labels import doubt_cards
from visionstruct.report.page import Plot, Table, number, write_page
from visionstruct.report.training import training_plots
from visionstruct.summary import Doubt, Fit, Training

Metrics = dict[str, Any]  # what metrics.json holds
Points = list[dict[str, Any]]  # by falling threshold: see thresholds.js
BEST_GUESS = "commonest_class_accuracy"  # reported only if it beats the baseline
REPORT_FILES = ("metrics.json", "results.csv", "report.html")
_STOPS = {
    "converged": "converged",
    "approximate": "converged on an approximate oracle",
    "max_passes": "stopped at the pass limit",
    "max_time": "stopped at the time limit",
    "interrupted": "interrupted",
    "running": "not finished",
}


class Count(NamedTuple):
    """The numerator and the denominator of a rate."""

    part: int
    whole: int
    unit: str
    in_words: str = ""  # replaces "part of whole unit" where that would mislead

    def __str__(self) -> str:
        return self.in_words or f"{self.part:,} of {self.whole:,} {self.unit}"


class Measure(NamedTuple):
    """How a report presents one of its figures."""

    name: str
    meaning: str  # in a few words
    in_full: str = ""  # its spelled-out name, for use in a sentence
    spec: str = ""  # its format spec; a percentage by default


@dataclass(frozen=True, eq=False)
class ReportContext:
    """Where the predictions came from, and what they are compared with."""

    training: Training | None  # None where another tool made the predictions
    baseline: Baseline
    baseline_source: str  # what the baseline was computed from, in words
    notes: tuple[str, ...] = ()
    model: str = ""  # the model's file name
    calibrated: bool = False
    doubts: Sequence[Doubt] = ()
    doubted: Sequence[Sample] = ()  # the doubted training images that are available


@dataclass(frozen=True)
class Evaluation:
    """A task's part of a report."""

    headline: str  # a key of `figures`
    figures: dict[str, float]
    wording: Mapping[str, Measure]
    interval: tuple[float, float]
    baseline: dict[str, float]
    baseline_rule: str  # what the baseline answers, in words
    details: dict[str, Any]  # more entries of metrics.json
    plots: Sequence[Plot]
    tables: Sequence[Table]
    gallery: Gallery
    results: Sequence[dict[str, Any]]  # a row of results.csv for each image
    notes: tuple[str, ...] = ()
    counts: Mapping[str, Count] = field(default_factory=dict)  # the counts behind each rate
    by_class: Mapping[str, float] = field(default_factory=dict)  # the headline figure of each class
    thresholds: Sequence[tuple[str, Points]] = ()
    tables_written: Sequence[str] = ()  # other tables that were written beside results.csv

    def with_rates(self, rates: Mapping[str, Count], wording: Mapping[str, Measure]) -> Self:
        """Add rates to the figures. A rate with a denominator of 0 is null in metrics.json."""
        known = {key: rate for key, rate in rates.items() if rate.whole}
        return replace(
            self,
            figures=self.figures | {key: rate.part / rate.whole for key, rate in known.items()},
            counts={**self.counts, **known},
            wording={**wording, **self.wording},
            details=self.details | {key: None for key in rates if key not in known},
        )


def write_report(
    out: Path, dataset: Dataset, context: ReportContext, evaluation: Evaluation
) -> Metrics:
    """Write the three files, and return what metrics.json holds."""
    training, findings = context.training, _findings(evaluation, dataset, context)
    notes = list(dict.fromkeys([*context.notes, *dataset.notes, *evaluation.notes]))
    metrics = {
        **evaluation.figures,
        "headline": evaluation.headline,
        "interval": findings.interval and list(findings.interval),
        "baseline": {**evaluation.baseline, "source": context.baseline_source},
        "task": dataset.task,
        "data": dataset.name,
        "split": dataset.split,
        "images": len(dataset.samples),
        "counts": {k: [int(c.part), int(c.whole), c.unit] for k, c in evaluation.counts.items()},
        "counts_in_words": {key: str(count) for key, count in evaluation.counts.items()},
        **evaluation.details,
        "fits": [_fit_record(fit) for fit in training.fits] if training else [],
        "verdict": findings.verdict(),
        "next_step": findings.next_step(),
        "notes": notes,
        "unusable": [asdict(file) for file in dataset.unusable],
    }
    write_output(
        out / "metrics.json", f"{json.dumps(metrics, indent=2, allow_nan=False)}\n".encode()
    )
    rows = evaluation.results
    for mark, names in marked_images(dataset.images).items():
        pairs = zip(rows, dataset.images, strict=True)
        rows = [row | {mark: int(image.name in names)} for row, image in pairs]
    write_csv(out / "results.csv", list(rows[0]), [list(row.values()) for row in rows])
    write_page(
        out / "report.html",
        "report.html",
        task=dataset.task,
        dataset=dataset,
        context=context,
        evaluation=evaluation,
        gallery=evaluation.gallery,
        notes=notes,
        opening=f"{findings.verdict()} {findings.next_step()}",
        interval=findings.interval,
        doubts=doubt_cards(context.doubts, context.doubted, evaluation.gallery.originals),
        training_plots=_training_plots(training) if training else (),
        fits=_fit_table(training) if training else None,
    )
    return metrics


def _findings(evaluation: Evaluation, dataset: Dataset, context: ReportContext) -> Findings:
    key, measure = evaluation.headline, evaluation.wording[evaluation.headline]
    return Findings(
        measure.in_full or measure.name.lower(),
        evaluation.figures[key],
        evaluation.interval if dataset.samples[1:] else None,
        max(evaluation.baseline[key], evaluation.figures.get(BEST_GUESS, 0)),
        evaluation.by_class,
        dataset,
        context.training,
        context.model,
    )


def _fit_record(fit: Fit) -> dict[str, Any]:
    end = fit.certificate
    bounds = {"C": fit.C, "primal": end.primal, "dual": end.dual, "gap": end.gap}
    finite = {key: float(value) if math.isfinite(value) else None for key, value in bounds.items()}
    return {"name": fit.name, **finite, "status": end.status, "passes": int(end.passes)}


def _training_plots(training: Training) -> list[Plot]:
    plots = []
    for title, caption, draw in training_plots(training):
        figure, [axes] = new_axes()
        draw(axes, training)
        plots.append(Plot(title, caption, figure))
    return plots


def _fit_table(training: Training) -> Table:
    rows = [
        (
            fit.name or "model",
            f"{100 * end.gap:.3g}%" if math.isfinite(end.gap) else "none",
            _STOPS[end.status],
            f"{fit.C:g}",
            number(end.primal, ".5g"),
            number(end.dual, ".5g"),
            f"{end.passes:,}",
            f"{end.seconds:,.1f} s",
        )
        for fit in training.fits
        for end in [fit.certificate]
    ]
    columns = "Fit", "Certified gap", "Outcome", "C", "Primal", "Dual", "Passes", "Time"
    return Table("Certificate", "The bounds that the solver ended with.", columns, rows)
