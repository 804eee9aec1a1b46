"""The sentences that open a report: how good the predictions are, and what to try next."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from visionstruct.datasets.records import Dataset
from visionstruct.report.page import counted, percent
from visionstruct.summary import Training

NEARLY_PERFECT = 0.97  # from this figure, the advice is to test on other data
WIDE_INTERVAL = 0.15  # from this width of interval, the advice is to test on more images
FEW_IMAGES = 5  # with fewer images, a bootstrap interval is too narrow to trust
LAGGING = 0.15  # the advice names a class that trails the others' mean by this much


@dataclass(frozen=True)
class Findings:
    """The figures that the advice follows from."""

    name: str  # the headline figure's full name
    value: float
    interval: tuple[float, float] | None
    baseline: float  # the best figure that ignores the image
    by_class: Mapping[str, float]
    dataset: Dataset
    training: Training | None
    model: str  # the model's file name

    def verdict(self) -> str:
        images, unlearned = len(self.dataset.samples), self._unlearned
        clear = self.interval and self.interval[0] > self.baseline and images >= FEW_IMAGES
        standing = "clearly better than" if clear else "better, though perhaps by luck, than"
        if self.value <= self.baseline:
            standing = "no better than"
        elif unlearned:
            standing = "above"
        text = (
            f"The {self.name} is {percent(self.value)}, which is {standing} the "
            f"{percent(self.baseline)} of a baseline that ignores the image."
        )
        if unlearned and self.value > self.baseline:
            text += f" In training, though, {', '.join(unlearned)} did no better than the baseline."
        if self.interval is None:
            text += " One image gives no interval, and says little of others."
        return text

    def next_step(self) -> str:
        training, images = self.training, counted(len(self.dataset.samples), "image")
        task, model = f"visionstruct {self.dataset.task}", Path(self.model or "MODEL").name
        train, label = f"{task} train DATA --model {model}", f"{task} label DATA"
        test = f"{task} {f'evaluate {model}' if training else 'score PREDICTIONS'} NEW --out DIR"
        if training and training.was_stopped:
            return f"Training was stopped early, so let it finish: {train} --resume"
        if self.value <= self.baseline and self.dataset.has_oddities:
            return f"Some labels look odd, so check them: {task} inspect DATA --out DIR"
        if self.value > self.baseline and not self._unlearned:
            if self.interval is None or self.interval[1] - self.interval[0] > WIDE_INTERVAL:
                return f"With {images} the figure is rough, so test on more: {test}"
            if self.value >= NEARLY_PERFECT:
                return (
                    "Little is left to gain here, so test on images from another day, place or "
                    f"camera: {test}"
                )
            if weakest := self._lagging:
                figure = percent(self.by_class[weakest])
                return (
                    f"The weakest class is “{weakest}”, at {figure}, so label more of it: {label}"
                )
        photos = self.dataset.images[0].is_photo
        if training and photos and training.settings.get("features") == "classic":
            return (
                f"A pretrained network mostly does better on photographs: {train} --features dinov2"
            )
        return f"Look at the worst images in the report, and label more like them: {label}"

    @property
    def _unlearned(self) -> list[str]:
        return self.training.unlearned if self.training else []

    @property
    def _lagging(self) -> str | None:
        weakest = min(self.by_class, key=self.by_class.__getitem__, default="")
        others = [figure for name, figure in self.by_class.items() if name != weakest]
        lags = others and self.by_class[weakest] < sum(others) / len(others) - LAGGING
        return weakest if lags else None
