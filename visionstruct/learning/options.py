"""The options of training that the three apps share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from visionstruct.errors import OptionError
from visionstruct.learning.progress import Progress
from visionstruct.options import option
from visionstruct.options.checks import check_count, check_positive
from visionstruct.ssvm.settings import RESCALINGS, SLACKS, SOLVERS

if TYPE_CHECKING:  # `--help` reads this module, and must start fast
    from distributed import Client
    from numpy import ndarray
    from numpy.typing import ArrayLike

    from visionstruct.ssvm.kernels import Kernel

count_option = partial(option, takes=int, check=check_count, metavar="N")
draw_option = partial(
    count_option,
    None,
    "Draw this many images at random for you to label, so that the command total can correct the "
    "count.",
    check=partial(check_count, least=2),  # one image has no variance
    shown="none",
    panel="Output",
)
_running = partial(option, panel="Running")
_check_seed = partial(check_count, least=0)
_FEATURES = "classic", "dinov2", "dinov2-base", "resnet18"


def _check_features(name: str, value: object) -> None:
    """Check the option `features`.

    An unknown bare word is a typo, so the hub is not asked for it.
    """
    text = fspath(value) if isinstance(value, str | PathLike) else ""
    if not (callable(value) or "/" in text or "." in text or (text and Path(text).is_dir())):
        raise OptionError(
            f"{name} must be one of {', '.join(_FEATURES)}, a folder, or a full name such as "
            f"timm/resnet50.a1_in1k; got {value!r}"
        )


@dataclass(kw_only=True, eq=False, repr=False)
class WorkerOptions:
    jobs: int = _running(
        -1,
        "The number of worker processes; -1 takes one per core, up to eight, or none for under "
        "32 images.",
        takes=int,
        metavar="N",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class TrainOptions(WorkerOptions):
    features: "str | Callable[[ndarray], ArrayLike]" = option(
        "classic",
        "The image features: classic, or a pretrained network. NAME is a timm or Hugging Face "
        "name, or a folder. Every network but DINOv2 needs the extra `deep`.",
        choices=_FEATURES,
        takes=str,
        check=_check_features,
        metavar="NAME",
        python="your own extractor, a function of an image array",
    )
    weights: str | PathLike[str] = option(
        "facebook/dinov2-small",
        "The hub name or the folder from which to load the pretrained network.",
        takes=str,
        metavar="NAME",
    )
    channels: "str | Sequence[int | str] | None" = option(
        None,
        "The channels to read, by number from 1 (2,3) or by name; all includes transparency.",
        takes=str,
        metavar="LIST",
        shown="every channel",
        python="a list of numbers or names",
    )
    normalisation: str = option(
        "auto",
        "per-image scales each image by its background, to undo its gain and offset; fixed keeps "
        "absolute values; auto chooses on held-out images.",
        choices=("auto", "per-image", "fixed"),
    )
    histograms: bool = option(
        False, "Use histogram features, with any kernel.", shown="only if the kernel needs them"
    )
    kernel: "str | Kernel" = option(
        "linear",
        "The base kernel.",
        choices=("linear", "chi2", "intersection", "rbf"),
        python="one of `visionstruct.kernels`, or any function of two arrays of rows",
    )
    kernel_map: int | None = count_option(
        None, "Approximate the kernel with this many Nyström components.", shown="exact"
    )
    C: float | str = option(
        "auto",
        "The weight of the mean slack; auto chooses it on held-out images.",
        choices=("auto",),
        takes=float,
        check=check_positive,
        metavar="NUMBER",
    )
    solver: str = option("auto", "The solver. Each reaches the same optimum.", choices=SOLVERS)
    slack: str = option(
        "linear", "Whether the objective has the slack or its square.", choices=SLACKS
    )
    rescaling: str = option(
        "margin", "Whether the loss rescales the margin or the slack.", choices=RESCALINGS
    )
    tol: float = option(0.01, "Stop at this relative duality gap.", takes=float, metavar="NUMBER")
    mirror: bool = option(
        True, "Train on mirrored copies too. Turn it off where left and right differ."
    )
    seed: int = count_option(0, "Seeds every random choice.", check=_check_seed)
    random_state: int | None = _running(
        None, "scikit-learn's name for `seed`.", takes=int, check=_check_seed, flag=False
    )
    max_time: float | None = _running(
        None,
        "Stop after this many seconds, and keep the best model so far.",
        takes=float,
        check=check_positive,
        metavar="SECONDS",
        shown="no limit",
    )
    checkpoint: str | PathLike[str] | None = _running(
        None, "A path to keep a checkpoint at, which `resume` needs.", takes=str, flag=False
    )
    resume: bool = _running(False, "Continue from the checkpoint.", shown="start afresh")
    warm_start: bool = _running(
        False,
        "Start from the last fitted model, and keep its features and choices until the number of "
        "images has doubled.",
        shown="start afresh",
    )
    scheduler: "str | Client | None" = _running(
        None,
        "Train on the Dask cluster at this address.",
        takes=str,
        metavar="ADDRESS",
        shown="this machine",
        python="a `distributed.Client`",
    )
    progress: Progress | None = _running(
        None, "Receives each step's progress, and can stop the fit.", takes=Progress, flag=False
    )
