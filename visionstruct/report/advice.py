"""The sentences that open a report: how good the predictions are, and what to try next."""

from collections.abc import Mapping

from visionstruct.report.page import counted, percent
from visionstruct.summary import Training

NEARLY_PERFECT = 0.97
WIDE_INTERVAL = 0.15
LAGGING = 0.15  # by which a class trails the mean of the others, to be worth naming


def verdict(name: str, value: float, low: float, baseline: float) -> str:
    """`name` is the headline figure's, in full, and `low` the foot of its interval."""
    standing = "no better than"
    if value > baseline:
        standing = (
            "clearly better than" if low > baseline else "better, though perhaps by luck, than"
        )
    return (
        f"The {name} is {percent(value)}, which is {standing} the {percent(baseline)} of a "
        "baseline that ignores the image."
    )


def next_step(
    value: float,
    interval: tuple[float, float],
    baseline: float,
    images: int,
    by_class: Mapping[str, float],
    training: Training | None,
) -> str:
    if value <= baseline:
        return "First check with the command inspect that the labels are read as you meant."
    if training and any(
        fit.certificate.status in ("max_time", "interrupted") for fit in training.fits
    ):
        return "Training was stopped early, so first let it finish, with --resume."
    if interval[1] - interval[0] > WIDE_INTERVAL:
        return f"With {counted(images, 'image')} the figure is rough, so next test on more."
    if value >= NEARLY_PERFECT:
        return "Little is left to gain here, so next try images from another day, place or camera."
    weakest = min(by_class, key=by_class.__getitem__, default="")
    others = [figure for name, figure in by_class.items() if name != weakest]
    if others and by_class[weakest] < sum(others) / len(others) - LAGGING:
        return (
            f"The weakest class is “{weakest}”, at {percent(by_class[weakest])}: look at its worst "
            "images below, and label more like them."
        )
    if training and training.settings.get("features") == "classic":
        return "Next try --features dinov2, which mostly does better on photographs."
    return (
        "Next look at the worst images below, correct any wrong labels, and label more like them."
    )
