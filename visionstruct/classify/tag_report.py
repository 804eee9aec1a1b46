"""The report on tags."""

from collections.abc import Sequence

import numpy as np

from visionstruct.datasets.records import ClassScores, Dataset
from visionstruct.datasets.tables.tags import joined, tags_in
from visionstruct.metrics.bootstrap import mean_ap_interval
from visionstruct.metrics.classification import mark_truths
from visionstruct.metrics.ranking import Ranking, mean_over_classes
from visionstruct.metrics.tags import tag_metrics
from visionstruct.report.evaluation import (
    Count,
    Evaluation,
    Measure,
    ReportContext,
)
from visionstruct.report.gallery import WORST_FIRST, Card, Filters, ForClass, Tag, build_gallery
from visionstruct.report.page import Link, Plot, Table, number, percent
from visionstruct.report.plots import plot_precision_recall

FIGURES = {
    "mean_ap": Measure(
        "Mean AP",
        "Average precision: how well each tag's score ranks its images first.",
        "mean average precision (AP)",
    ),
    "exact_match": Measure("Exact match", "Share of images given exactly their tags."),
    "micro_f1": Measure("Micro F1", "The balance of precision and recall, over all tags together."),
    "hamming_loss": Measure(
        "Hamming loss", "Share of yes-or-no answers that are wrong; lower is better."
    ),
}
_OUTCOMES = {(True, True): "found", (True, False): "missed", (False, True): "false"}


def evaluate_tags(dataset: Dataset, scores: ClassScores, context: ReportContext) -> Evaluation:
    """Score predicted tags against the truth. `scores.labels` holds each image's tags, joined."""
    classes, held, positive, rankings = mark_truths(dataset.samples, scores, scores.classes)
    ignored, usual = held & ~positive, tags_in(str(context.baseline))
    given = np.array([np.isin(classes, tags_in(label)) for label in scores.labels])
    # A random ranking's AP is the tag's share of the images.
    chance = mean_over_classes(ranking.positives.mean() for ranking in rankings.values())
    always = np.tile(np.isin(classes, usual), (len(given), 1))
    per_class = {
        name: {"images": int(ranking.positives.sum()), "ap": ranking.ap()}
        | {
            "f1": tag_metrics(*(m[:, [classes.index(name)]] for m in (positive, given, ignored)))[
                "micro_f1"
            ]
        }
        for name, ranking in rankings.items()
    }
    wrong = (positive != given) & ~ignored
    cards = [
        _card(dataset, scores, n, classes, positive[n], given[n] & ~ignored[n])
        for n in np.argsort(-wrong.sum(axis=1), kind="stable")
    ]
    curves = {name: ranking.curve() for name, ranking in rankings.items()}
    caption = (
        "Images ranked by each tag's score. Where there are many tags, the weakest are in colour."
    )
    return Evaluation(
        headline="mean_ap",
        figures={"mean_ap": mean_over_classes(r.ap() for r in rankings.values())}
        | tag_metrics(positive, given, ignored),
        wording=FIGURES,
        interval=mean_ap_interval(rankings.values()),
        baseline={"mean_ap": chance} | tag_metrics(positive, always, ignored),
        baseline_rule=f"ranks at random, and always answers “{', '.join(usual) or 'no tags'}”",
        details={"per_class": per_class, "classes": list(classes)},
        counts={
            "exact_match": Count(np.sum(~wrong.any(axis=1)), len(wrong), "images"),
            "hamming_loss": Count(wrong.sum(), np.sum(~ignored), "answers"),
        },
        by_class={name: figures["ap"] for name, figures in per_class.items()},
        plots=[Plot("Precision and recall", caption, plot_precision_recall(curves))],
        tables=[_tag_table(per_class, rankings)],
        gallery=build_gallery(cards, WORST_FIRST, "Most wrong tags first.", filters=Filters("Tag")),
        results=[
            {
                "image": sample.image.name,
                "truth": joined(sample.tags or ()),
                "label": scores.labels[n],
                "correct": int(not wrong[n].any()),
            }
            for n, sample in enumerate(dataset.samples)
        ],
    )


def _card(
    dataset: Dataset,
    scores: ClassScores,
    n: int,
    classes: Sequence[str],
    true: np.ndarray,
    given: np.ndarray,
) -> Card:
    pairs = zip(classes, true.tolist(), given.tolist(), strict=True)
    tags = [Tag(name, _OUTCOMES[a, b]) for name, a, b in pairs if a or b]
    listed = {
        kind: ", ".join(t.label for t in tags if t.outcome == kind) for kind in _OUTCOMES.values()
    }
    errors = "; ".join(f"{kind}: {listed[kind]}" for kind in ("missed", "false") if listed[kind])
    own = dict(zip(scores.classes, np.clip(scores.scores[n], -1e9, 1e9).tolist(), strict=True))
    by_class = {
        name: ForClass(
            -score if kind == "false" else score,
            f"{name}: {kind}, scoring {number(score)}",
            wrong=kind in ("missed", "false"),
        )
        for name, kind, _ in tags
        for score in [own.get(name, -1e9)]
    }
    found = f"found: {listed['found'] or 'none'}"
    verdict, detail = (errors, found) if errors else (listed["found"] or "no tags", "")
    return Card(
        dataset.samples[n].image,
        verdict=verdict,
        detail=detail,
        wrong=bool(errors),
        tags=tags,
        by_class=by_class,
    )


def _tag_table(per_class: dict[str, dict[str, float]], rankings: dict[str, Ranking]) -> Table:
    rows = [
        (
            Link(name, name),
            percent(own["ap"]),
            rankings[name],
            percent(own["f1"]),
            f"{own['images']:,}",
        )
        for name, own in sorted(per_class.items(), key=lambda item: item[1]["ap"])
    ]
    return Table(
        "Tags", "Lowest AP first.", ("Tag", "AP", "Precision-recall", "F1", "Images"), rows
    )
