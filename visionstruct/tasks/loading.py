"""Opening a model file."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import visionstruct
from visionstruct import problems
from visionstruct.errors import ModelError
from visionstruct.learning.model import Model
from visionstruct.persistence.archive import read_archive
from visionstruct.persistence.upgrades import Fields
from visionstruct.ssvm.saved import SavedSVM
from visionstruct.tasks.registry import TASKS


def load(
    path: str | os.PathLike[str],
    *own: Callable[..., Any],
    weights: str | os.PathLike[str] | None = None,
) -> Any:
    """Load the fitted estimator in a model file. No code in the file is run.

    Parameters
    ----------
    path : path
        A file that `save` or `train` wrote, in this release or an earlier one.
    *own : callable
        The kernel and the extractor of your own that it was trained with, if any, in any order.
    weights : path, optional
        Another place that holds the same weights of its network.

    Returns
    -------
    Classifier, Segmenter, Localizer or StructuredSVM
        Fitted, as it was saved.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from visionstruct import StructuredSVM
    >>> from visionstruct.problems import Multiclass
    >>> with TemporaryDirectory() as folder:
    ...     StructuredSVM(Multiclass(), C=10).fit([[0.0], [1.0]], [0, 1]).save(f"{folder}/m")
    ...     print(*load(f"{folder}/m").predict([[0.0], [1.0]]))
    0 1
    """
    model = read_archive(Path(path), "model", own, _import_kinds)
    try:
        if isinstance(model, SavedSVM):
            return visionstruct.StructuredSVM.from_record(model)
        if not isinstance(model, Model):
            raise TypeError("it holds no model")
        if weights:
            model = model.relocated(os.fspath(weights))
        return TASKS[model.task].estimator().from_record(model)
    except (LookupError, TypeError) as error:
        raise ModelError(f"{path} is truncated or damaged ({error})") from None


def _import_kinds(fields: Fields) -> None:
    """Import the estimator or problems that a file needs, which registers their stored kinds."""
    if "task" in fields:
        TASKS[fields["task"]].estimator()
    else:
        for name in problems.__all__:
            getattr(problems, name)
