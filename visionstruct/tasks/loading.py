"""Opening a model file."""

import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from visionstruct.classify.estimator import Classifier
from visionstruct.errors import ModelError
from visionstruct.features.backbones import Dinov2
from visionstruct.learning.estimator import Model
from visionstruct.localize.estimator import Localizer
from visionstruct.persistence.archive import name_of, read_archive
from visionstruct.segment.estimator import Segmenter

ESTIMATORS: dict[str, Any] = {kind.task: kind for kind in (Classifier, Segmenter, Localizer)}


def load(
    path: str | os.PathLike[str],
    *own: Callable[..., Any],
    weights: str | os.PathLike[str] | None = None,
) -> Any:
    """The fitted `Classifier`, `Segmenter` or `Localizer` in a model file. No code in it is run.

    `own` are the kernel and the extractor of your own that it was trained with, if any. `weights`
    is another place that holds the same DINOv2 weights.
    """
    model = read_archive(Path(path), "model", {name_of(item): item for item in own})
    try:
        if not isinstance(model, Model):
            raise TypeError("it holds no model")
        return ESTIMATORS[model.task]._holding(
            _moved(model, os.fspath(weights)) if weights else model
        )
    except (KeyError, TypeError) as error:
        raise ModelError(f"{path} is truncated or damaged ({error})") from None


def _moved(record: Any, weights: str) -> Any:
    if isinstance(record, Dinov2):
        return replace(record, weights=weights)
    if isinstance(record, tuple):
        return tuple(_moved(item, weights) for item in record)
    kind: Any = type(record)
    if is_dataclass(record) and kind.__module__.startswith("visionstruct."):
        return kind(**{f.name: _moved(getattr(record, f.name), weights) for f in fields(record)})
    return record
