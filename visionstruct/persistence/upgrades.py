"""Reading the kinds of earlier releases as today's.

Those kinds took some numbers from the code. The numbers stand here as they were released, and never
change; today's kinds hold them as fields.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

Fields = Mapping[str, Any]


class Upgrade(NamedTuple):
    tag: str  # the kind that it becomes
    # Its new fields, or a function that derives them from the old.
    added: Fields | Callable[[Fields], Fields]
    dropped: tuple[str, ...] = ()


def _fisher_channel(old: Fields) -> Fields:
    if old["colour"]:
        return {"pixel_size": 2, "cell_sizes": (6,), "position_weight": 0.25, "weight": 0.6}
    return {"pixel_size": 1, "cell_sizes": (3.5, 5, 7, 10), "position_weight": 0.25, "weight": 1.0}


def _dinov2(old: Fields) -> Fields:
    sizes = {"side": old["patches"] * old["patch"], "step": old["patch"]}
    return sizes | {"bgr": False, "dense": True, "finest_stride": 8, "stage_features": 256}


def _model(old: Fields) -> Fields:
    ends = {fit.certificate.status for fit in old["training"].fits}
    return {"preprocessing": None, "finished": ends.isdisjoint({"max_time", "interrupted"})}


def _structured_svm(old: Fields) -> Fields:
    classes = np.arange(getattr(old["fitted_problem"], "n_states", 2))
    return {"C": old["parameters"]["C"], "classes": classes, "feature_names": None}


def _box_predictor(old: Fields) -> Fields:
    limit = 100 if hasattr(old["layout"], "sizes") else 25
    return {"limit": limit, "floor": -1.25, "overlap": 0.3, "temperature": 0.04}


def _operating_curve(old: Fields) -> Fields:
    """Convert an old curve, which had rates at each hit, to counts.

    The false boxes between two points count at the higher, since their scores are lost.
    """
    precisions, recalls = old["precisions"], old["recalls"]
    if not recalls.any():
        none = np.zeros(0, int)
        return {"scores": np.zeros(0), "hits": none, "answers": none, "objects": 0}
    objects = round(1 / np.diff(recalls, prepend=0).min())
    hits = np.rint(recalls * objects).astype(int)
    false = np.rint(hits / precisions).astype(int) - hits
    answers = hits + np.append(false[1:], false[-1])
    return {"scores": old["thresholds"], "hits": hits, "answers": answers, "objects": objects}


def _box_calibration(old: Fields) -> Fields:
    """Convert old calibrations, in which a class of under five objects had the pooled curve.

    That curve is no evidence for the class, so it is emptied. It is recognised as the largest,
    which at every score holds the hits of the others.
    """
    curves = old["curves"]
    defaults = tuple(curve.best_f1() if curve.objects else 0.0 for curve in curves)
    boxes = sum(curve.counts_at(score)[1] for curve, score in zip(curves, defaults, strict=True))
    objects = sum(curve.objects for curve in curves)
    if abs(boxes - objects) > 0.1 * objects:
        defaults = tuple(curve.break_even() if curve.objects else 0.0 for curve in curves)
    largest = max(curves, key=lambda curve: curve.objects)
    copies = [np.array_equal(curve.scores, largest.scores) for curve in curves]
    others = [curve for curve, copy in zip(curves, copies, strict=True) if not copy]
    shared = 0 <= largest.objects - sum(c.objects for c in others) < 5 * sum(copies) and all(
        hits >= sum(curve.counts_at(score)[0] for curve in others)
        for score, hits in zip(largest.scores, largest.hits, strict=True)
    )
    none = np.zeros(0, int)
    empty = replace(largest, scores=np.zeros(0), hits=none, answers=none, objects=0)
    own = tuple(empty if shared and copy else c for c, copy in zip(curves, copies, strict=True))
    return {"curves": own, "defaults": defaults, "dependence": 1.0}


UPGRADES = {
    "density/1": Upgrade("density/2", {"unets": None}),
    "grid-terms/1": Upgrade("grid-terms/2", {"even_borders": False}),
    "object-contrast/1": Upgrade("object-contrast/2", {"largest_hole": np.inf}),
    "backbone-vector/1": Upgrade("backbone-vector/2", {"bias": 0.25}),
    "box-calibration/1": Upgrade("box-calibration/2", _box_calibration),
    "box-calibration/2": Upgrade("box-calibration/3", {"screen": None}),
    "box-predictor/1": Upgrade("box-predictor/2", _box_predictor),
    "cell-features/1": Upgrade(
        "cell-features/2", {"cell_pixels": 6, "border": 0.3, "beside_tokens": 0.5}
    ),
    "chain-problem/1": Upgrade("chain-problem/2", {"forbidden": None}),
    "class-calibration/1": Upgrade("class-calibration/2", {"screens": ()}),
    "colour-words/1": Upgrade("colour-words/2", {"sharpness": 8}),
    "dinov2/1": Upgrade(
        "dinov2/2",
        {
            "patch": 14,
            "mean": (0.485, 0.456, 0.406),
            "deviation": (0.229, 0.224, 0.225),
            "revision": "",
        },
    ),
    "dinov2/2": Upgrade("pretrained/2", _dinov2, ("patches", "patch")),
    "fisher-channel/1": Upgrade("fisher-channel/2", _fisher_channel),
    "fisher-vectors/1": Upgrade("fisher-vectors/2", {"bias": 0.25}),
    "intensities/1": Upgrade("intensities/2", {"by_name": False}),
    "mask-predictor/2": Upgrade("mask-predictor/3", {"without_pairwise": None}),
    "mask-predictor/3": Upgrade("mask-predictor/4", {"contrast": None}),
    "model/1": Upgrade("model/2", {"intensities": None, "calibration": None, "doubts": ()}),
    "model/2": Upgrade("model/3", _model),
    "model/3": Upgrade("model/4", {"seen": None}),
    "operating-curve/1": Upgrade(
        "operating-curve/2", _operating_curve, ("thresholds", "precisions", "recalls")
    ),
    "pretrained/1": Upgrade("pretrained/2", {"bgr": False}),
    "reviewer/1": Upgrade(
        "reviewer/2", lambda old: {"networks": (old["layers"],), "patch": old["cells"]}, ("layers",)
    ),
    "site-evidence/1": Upgrade("site-evidence/2", {"background": False}),
    "training/1": Upgrade("training/2", {"plan": ()}),
    "word-pyramid/1": Upgrade("word-pyramid/2", {"grid": 32, "levels": ((1, 1), (2, 2), (3, 1))}),
    "words/1": Upgrade("words/2", {"per_side": 2}),
    "structured-svm/1": Upgrade("structured-svm/2", _structured_svm),
}


def upgraded(tag: str, fields: Fields) -> tuple[str, Fields]:
    while tag in UPGRADES:
        tag, added, dropped = UPGRADES[tag]
        fields = {**fields, **(added(fields) if callable(added) else added)}
        fields = {name: value for name, value in fields.items() if name not in dropped}
    return tag, fields
