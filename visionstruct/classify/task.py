"""The app as the command line sees it."""

from typing import TYPE_CHECKING

from visionstruct.classify.options import AnswerRule, ClassifyOptions, LossFiles, ScoreFiles
from visionstruct.learning.task import Task

if TYPE_CHECKING:
    from visionstruct.classify.commands import ClassifyCommands
    from visionstruct.classify.editor import ClassEditor
    from visionstruct.classify.estimator import Classifier


def _estimator() -> type["Classifier"]:
    from visionstruct.classify.estimator import Classifier

    return Classifier


def _commands() -> "ClassifyCommands":
    from visionstruct.classify.commands import ClassifyCommands

    return ClassifyCommands()


def _editor() -> type["ClassEditor"]:
    from visionstruct.classify.editor import ClassEditor

    return ClassEditor


TASK = Task(
    "classify",
    "Give each image a class, or several tags.",
    _estimator,
    _commands,
    _editor,
    ClassifyOptions,
    train_flags=LossFiles,
    predict_flags=ScoreFiles,
    evaluate_flags=AnswerRule,
)
