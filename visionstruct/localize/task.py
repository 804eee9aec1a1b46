"""The app as the command line sees it."""

from typing import TYPE_CHECKING

from visionstruct.learning.task import Task
from visionstruct.localize.options import BoxFiles, CutOff, LocalizeOptions

if TYPE_CHECKING:
    from visionstruct.localize.commands import LocalizeCommands
    from visionstruct.localize.editor import BoxEditor
    from visionstruct.localize.estimator import Localizer


def _estimator() -> type["Localizer"]:
    from visionstruct.localize.estimator import Localizer

    return Localizer


def _commands() -> "LocalizeCommands":
    from visionstruct.localize.commands import LocalizeCommands

    return LocalizeCommands()


def _editor() -> type["BoxEditor"]:
    from visionstruct.localize.editor import BoxEditor

    return BoxEditor


TASK = Task(
    "localize",
    "Find and count objects, as boxes or as points.",
    _estimator,
    _commands,
    _editor,
    LocalizeOptions,
    predict_flags=BoxFiles,
    evaluate_flags=CutOff,
    counts=True,
)
