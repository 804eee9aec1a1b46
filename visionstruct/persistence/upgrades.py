"""Reading the kinds of earlier releases as today's.

Those kinds took some numbers from the code. The numbers stand here as they were released, and never
change; today's kinds hold them as fields.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Fields = Mapping[str, Any]


class Upgrade(NamedTuple):
    tag: str  # the kind that it becomes
    added: Fields | Callable[[Fields], Fields]  # its new fields, or those from its old ones


def _fisher_channel(old: Fields) -> Fields:
    if old["colour"]:
        return {"pixel_size": 2, "cell_sizes": (6,), "position_weight": 0.25, "weight": 0.6}
    return {"pixel_size": 1, "cell_sizes": (3.5, 5, 7, 10), "position_weight": 0.25, "weight": 1.0}


def _box_predictor(old: Fields) -> Fields:
    limit = 100 if hasattr(old["layout"], "sizes") else 25
    return {"limit": limit, "floor": -1.25, "overlap": 0.3, "temperature": 0.04}


UPGRADES = {
    "backbone-vector/1": Upgrade("backbone-vector/2", {"bias": 0.25}),
    "box-predictor/1": Upgrade("box-predictor/2", _box_predictor),
    "cell-features/1": Upgrade(
        "cell-features/2", {"cell_pixels": 6, "border": 0.3, "beside_tokens": 0.5}
    ),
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
    "fisher-channel/1": Upgrade("fisher-channel/2", _fisher_channel),
    "fisher-vectors/1": Upgrade("fisher-vectors/2", {"bias": 0.25}),
    "model/1": Upgrade("model/2", {"intensities": None, "calibration": None, "doubts": ()}),
    "word-pyramid/1": Upgrade("word-pyramid/2", {"grid": 32, "levels": ((1, 1), (2, 2), (3, 1))}),
    "words/1": Upgrade("words/2", {"per_side": 2}),
}


def upgraded(tag: str, fields: Fields) -> tuple[str, Fields]:
    while tag in UPGRADES:
        tag, added = UPGRADES[tag]
        fields = {**fields, **(added(fields) if callable(added) else added)}
    return tag, fields
