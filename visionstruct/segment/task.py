"""The app as the command line sees it."""

from typing import TYPE_CHECKING

from visionstruct.learning.task import Task
from visionstruct.segment.options import ObjectFiles, PredictionFiles, SegmentOptions

if TYPE_CHECKING:
    from visionstruct.segment.commands import SegmentCommands
    from visionstruct.segment.editor import MaskEditor
    from visionstruct.segment.estimator import Segmenter


def _estimator() -> type["Segmenter"]:
    from visionstruct.segment.estimator import Segmenter

    return Segmenter


def _commands() -> "SegmentCommands":
    from visionstruct.segment.commands import SegmentCommands

    return SegmentCommands()


def _editor() -> type["MaskEditor"]:
    from visionstruct.segment.editor import MaskEditor

    return MaskEditor


TASK = Task(
    "segment",
    "Label every pixel: foreground or background, or one of several classes.",
    _estimator,
    _commands,
    _editor,
    SegmentOptions,
    predict_flags=PredictionFiles,
    evaluate_flags=ObjectFiles,
    counts=True,
)
