"""The app as the command line sees it."""

from typing import TYPE_CHECKING

from visionstruct.learning.task import Task
from visionstruct.localize.options import BoxFiles, LocalizeOptions

if TYPE_CHECKING:
    from visionstruct.localize.commands import LocalizeCommands
    from visionstruct.localize.estimator import Localizer


def _estimator() -> type["Localizer"]:
    from visionstruct.localize.estimator import Localizer

    return Localizer


def _commands() -> "LocalizeCommands":
    from visionstruct.localize.commands import LocalizeCommands

    return LocalizeCommands()


TASK = Task(
    "localize",
    "Scored boxes around objects.",
    _estimator,
    _commands,
    LocalizeOptions,
    predict_flags=BoxFiles,
)
