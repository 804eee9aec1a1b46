"""What the model file of an image estimator holds."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Generic

from visionstruct.datasets.images.intensities import Intensities
from visionstruct.datasets.records import TaskName
from visionstruct.datasets.splits.near_copies import SeenImages
from visionstruct.errors import ModelError
from visionstruct.features.backbones.backbone import Backbone
from visionstruct.learning.learner import Predictor
from visionstruct.learning.preprocessing import AnyPreprocessing
from visionstruct.metrics.baselines import Baseline
from visionstruct.persistence.archive import is_storable, read_archive, storable
from visionstruct.summary import Doubt, Training


@storable("model/4")
@dataclass(frozen=True, eq=False)
class Model(Generic[Predictor]):
    task: TaskName
    options: dict[str, Any]  # the estimator's arguments, except those under "Running"
    backbone: Backbone | None
    predictor: Predictor
    baseline: Baseline
    training: Training
    intensities: Intensities | None  # None for a model of photographs, which scales by bit depth
    calibration: Any = None  # the app's map from scores to probabilities, if it has one
    doubts: tuple[Doubt, ...] = ()
    preprocessing: AnyPreprocessing | None = None
    finished: bool = True  # false if training was stopped early
    seen: SeenImages | None = None  # None in older models, which know only their images' digests

    def relocated(self, weights: str) -> "Model[Predictor]":
        """Return the same model, with its backbone's weights read from another place."""
        return _relocated(self, weights)


def holds_finished_model(path: Path) -> bool:
    """Whether a finished model is at this path. An unreadable file counts as one, to be safe."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        return getattr(read_archive(path, "model"), "finished", True)
    except ModelError:
        return True


def _relocated(record: Any, weights: str) -> Any:
    if isinstance(record, Backbone):
        return record.relocated(weights)
    if isinstance(record, tuple):
        return tuple(_relocated(item, weights) for item in record)
    if is_storable(record):
        parts = {f.name: _relocated(getattr(record, f.name), weights) for f in fields(record)}
        return type(record)(**parts)
    return record
