"""Structured SVMs for computer vision. Names import on first use, so the command starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from visionstruct.classify.crammer_singer import CrammerSingerSVM as CrammerSingerSVM
    from visionstruct.classify.estimator import Classifier as Classifier
    from visionstruct.localize.estimator import Localizer as Localizer
    from visionstruct.segment.estimator import Segmenter as Segmenter
    from visionstruct.ssvm import kernels as kernels
    from visionstruct.ssvm.check import check_problem as check_problem
    from visionstruct.ssvm.estimator import StructuredSVM as StructuredSVM
    from visionstruct.ssvm.latent import LatentSVM as LatentSVM
    from visionstruct.ssvm.latent_problem import LatentProblem as LatentProblem
    from visionstruct.ssvm.problem import Bracket as Bracket
    from visionstruct.ssvm.problem import Problem as Problem
    from visionstruct.tasks.loading import load as load

__version__ = "0.2.0"

_HOMES = {
    "Bracket": "ssvm.problem",
    "Classifier": "classify.estimator",
    "CrammerSingerSVM": "classify.crammer_singer",
    "LatentProblem": "ssvm.latent_problem",
    "LatentSVM": "ssvm.latent",
    "Localizer": "localize.estimator",
    "Problem": "ssvm.problem",
    "Segmenter": "segment.estimator",
    "StructuredSVM": "ssvm.estimator",
    "check_problem": "ssvm.check",
    "load": "tasks.loading",
}
__all__ = [*_HOMES, "kernels"]


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("visionstruct.ssvm.kernels")
    if name not in _HOMES:
        raise AttributeError(f"module 'visionstruct' has no attribute {name!r}")
    return getattr(import_module(f"visionstruct.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
