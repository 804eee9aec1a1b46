"""The options of the commands that run a trained model."""

from dataclasses import dataclass

from visionstruct.learning.options import WorkerOptions, count_option
from visionstruct.options import option
from visionstruct.options.checks import check_count


@dataclass(kw_only=True)
class ModelOptions(WorkerOptions):
    """How a trained model is run."""

    weights: str | None = option(
        None,
        "A folder or hub name from which to load the model's pretrained network.",
        takes=str,
        metavar="DIR",
        shown="as trained",
    )


@dataclass(kw_only=True)
class PredictOptions(ModelOptions):
    scheduler: str | None = option(
        None,
        "Predict on the Dask cluster at this address.",
        takes=str,
        metavar="ADDRESS",
        shown="this machine",
        panel="Running",
    )
    every: int = count_option(1, "Predict only every Nth frame of a video.", panel="Data")
    overlay: bool = option(
        False, "Also write each video with its predictions drawn on.", panel="Output"
    )

    def __post_init__(self) -> None:
        check_count("--every", self.every)
