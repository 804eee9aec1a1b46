"""Training from points: choose the grid, learn the density, and choose how to count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.basins import Basins
from visionstruct.learning.examples import Example
from visionstruct.learning.probabilities import Sigmoids, fit_sigmoids
from visionstruct.learning.regions import Case, fit_regions
from visionstruct.learning.tuner import Tuner
from visionstruct.localize.calibration import Answers, BoxCalibration, calibrate
from visionstruct.localize.options import LocalizeOptions
from visionstruct.localize.points.counting import MOST_IN_REGION, UNLIKELY, Counter, PointDetector
from visionstruct.localize.points.density import NETWORK, Fitted, fit_density, in_sites, with_unets
from visionstruct.localize.points.unet_map import ANY_WAY, MIRRORED, UPRIGHT
from visionstruct.metrics.detection import match_detections
from visionstruct.metrics.operating import Curve
from visionstruct.sites.network import Hyperparameters
from visionstruct.sites.resolution import SMALL_TILE, Resolution
from visionstruct.summary import Fit

SPACING = 14  # the fewest sites between a typical point and its nearest neighbour
WINDOW, MOST_SITES = 384, 8_000_000  # the most sites along a window, and in all windows
SMALLEST_WINDOW = 64  # the fewest sites along a window, for context
TRIAL = replace(NETWORK, network=Hyperparameters((32, 16), 1, 100_000, 2, 0.1, 0.5))
TRIAL_SITES, LEAD = 1_500_000, 0.02  # the trial's sites, and the F1 that a finer grid must gain
LEARNED = 0.05  # below this held-out F1, the model has learned nothing
SOLVED = 0.98  # from this held-out F1, U-Nets are not tried
UNET_POINTS = 50  # the fewest points for which U-Nets are tried

Windows = Sequence[Example[Objects]]


class _Scored(NamedTuple):
    """A density map, with the peaks of its held-out windows and their F1."""

    fitted: Fitted
    peaks: Answers
    f1: float


def train_points(
    tuner: Tuner, examples: Windows, labels: tuple[str, ...], options: LocalizeOptions
) -> tuple[PointDetector, list[Fit], BoxCalibration | None, Answers]:
    """Train a point detector. Return it, its fit, its thresholds and its held-out predictions."""
    workspace, seed = tuner.workspace, tuner.settings.seed
    grid, counting = options.grid, options.counting
    side = np.median([max(example.view.size) for example in examples])
    stride = max(round(side / grid), 1) if grid else _choose_stride(tuner, examples, labels)
    resolution = Resolution(None, stride)
    resolution = replace(resolution, tile=SMALL_TILE) if workspace.backbone else resolution
    windows = _windows(examples, resolution, MOST_SITES, seed)
    (density, maps, _), peaks, f1 = _choose_map(tuner, windows, labels, resolution, options)
    tuner.learned = f1 > LEARNED
    tuner.check_learned()

    counter, found, cases = Counter("peaks"), 0.0, []
    for window, own in zip(windows, maps, strict=True):
        basins = counter.basins(own)
        found += counter.masses(basins, own)[:, basins.parents < 0].sum()
        cases.append(_case(counter, window, own, basins))
    mass = counter.mass * float(found) / sum(len(window.truth.labels) for window in windows)
    regions, fit = fit_regions(cases, MOST_IN_REGION, seed)
    counters = [
        Counter("peaks", chances=_chances(peaks)),
        Counter("sum", mass),
        Counter("regions", regions=regions),
    ]
    counters = [one for one in counters if counting in ("auto", one.way)]
    answers = [_answers(one, labels, windows, maps) for one in counters]
    # The thresholds keep as many held-out points as there are objects. A sum does so by itself.
    fitted = [calibrate(labels, own, Curve.break_even) for own in answers]
    fitted = [
        replace(own, defaults=(0.0,)) if own and one.way != "regions" and not labels[1:] else own
        for one, own in zip(counters, fitted, strict=True)
    ]
    errors = np.array([_count_errors(*pair) for pair in zip(answers, fitted, strict=True)])
    best = _clearly_best(errors)
    if counting == "auto":
        each = ", ".join(
            f"{e:.3g} by {c.way}" for c, e in zip(counters, errors.mean(1), strict=True)
        )
        reason = (
            f"the held-out count error per image is {each}, and peaks are used unless clearly "
            "beaten"
        )
        workspace.decide("Counting", counters[best].way, reason, "counting")
    return PointDetector(labels, density, counters[best]), [fit], fitted[best], answers[best]


def _choose_map(
    tuner: Tuner,
    windows: Windows,
    labels: tuple[str, ...],
    resolution: Resolution,
    options: LocalizeOptions,
) -> _Scored:
    """Train the site classifier, which is quick, and U-Nets too where it leaves errors."""
    first = fit_density(tuner.workspace, windows, labels, resolution, tuner.settings.seed, NETWORK)
    plain = _scored(first, labels, windows)
    maps = {"the site classifier": plain}
    enough = first.folds.any() and sum(len(w.truth.labels) for w in windows) >= UNET_POINTS
    if options.review and enough and plain.f1 < SOLVED:
        turns = MIRRORED if options.rotate == "no" else ANY_WAY
        more = with_unets(tuner, first, windows, labels, turns if options.mirror else UPRIGHT)
        maps |= {name: _scored(fitted, labels, windows) for name, fitted in more.items()}
    best = max(maps, key=lambda name: maps[name].f1)
    each = ", ".join(f"{one.f1:.3f} by {name}" for name, one in maps.items())
    tuner.workspace.decide("Density map", best, f"the held-out F1 is {each}", "no_review")
    return maps[best]


def _scored(fitted: Fitted, labels: tuple[str, ...], windows: Windows) -> _Scored:
    peaks = _answers(Counter("peaks"), labels, windows, fitted.maps)
    return _Scored(fitted, peaks, _f1(labels, peaks))


def _choose_stride(tuner: Tuner, examples: Windows, labels: tuple[str, ...]) -> int:
    """Choose the pixels to a site, from the spacing of the points.

    Sparse objects may be far smaller than their spacing, so finer grids get a trial.
    """
    workspace, seed = tuner.workspace, tuner.settings.seed
    coarsest = max(round(2 * (examples[0].truth.reach or 1) / SPACING), 1)
    strides = [coarsest, *(coarsest // n for n in (2, 4, 8) if coarsest >= max(n, 4))]
    chosen, reason = coarsest, "it keeps neighbouring points apart"
    if strides[1:]:
        windows, best = _windows(examples, Resolution(None, strides[-1]), TRIAL_SITES, seed), -1.0
        for stride in strides:
            fitted = fit_density(workspace, windows, labels, Resolution(None, stride), seed, TRIAL)
            score = _scored(fitted, labels, windows).f1
            if score > best + LEAD:
                chosen, best = stride, score
            elif best > 0.5:
                break
        reason = f"no finer one clearly beat its held-out F1 of {best:.2f} in a trial"
    workspace.decide("Grid", Resolution(None, chosen).describe(), reason, "grid")
    return chosen


def _windows(examples: Windows, resolution: Resolution, budget: int, seed: int) -> Windows:
    """Cut the images into windows, of about `budget` sites in all. Empty ones are dropped first."""
    sites = min(resolution.tile, WINDOW)
    if len(examples) == 1:  # quartered, so that a part can be held out
        side = max(examples[0].view.size) / resolution.stride
        sites = min(sites, max(int(side / 2) + 1, SMALLEST_WINDOW))
    cutter, windows = replace(resolution, tile=sites, margin=0), []
    for example in examples:
        for tile in cutter.tiles(example.view):
            x0, y0, x1, y1 = tile.view.window or (0, 0, *example.view.size)
            truth, last = example.truth, np.subtract(example.view.size, 0.5)
            x, y = np.minimum(truth.boxes[:, :2], last).T
            own = np.flatnonzero((x >= x0) & (x < x1) & (y >= y0) & (y < y1))
            boxes, names = truth.boxes[own] - (x0, y0) * 2, tuple(truth.labels[n] for n in own)
            truth = Objects(boxes, names, truth.difficult[own], None, truth.reach)
            windows.append(replace(example, view=replace(tile.view, scale=1.0), truth=truth))
    empty = np.array([not window.truth.labels for window in windows])
    lots = np.random.default_rng(seed).random(len(windows))
    order = np.argsort(lots * np.where(empty, max(2 * empty.sum() / np.sum(~empty), 1), 1))
    used = np.cumsum([np.prod(windows[n].view.size) / resolution.stride**2 for n in order])
    kept = {*order[used <= budget], order[~empty[order]][0]}
    return [windows[n] for n in sorted(kept)]


def _chances(peaks: Answers) -> Sigmoids:
    """Fit a sigmoid from a peak's log height to its probability of being an object."""
    truths = [replace(w.truth, labels=("",) * len(w.truth.labels)) for w, _ in peaks]
    found = [replace(own, labels=("",) * len(own.labels)) for _, own in peaks]
    match = match_detections(truths, found)[""]
    scores, hits = match.counted()
    fitted = fit_sigmoids([scores], [hits])

    def excess(shift: float) -> float:
        chances = replace(fitted, offsets=fitted.offsets + shift)(scores)
        return chances[chances >= UNLIKELY].sum() - match.positives.sum()

    # Some objects have no peak of their own, so the chances are raised to make up for them.
    shift = min(np.linspace(-1, 2, 301), key=lambda shift: abs(excess(shift)))
    return replace(fitted, offsets=fitted.offsets + shift)


def _case(counter: Counter, window: Example[Objects], maps: np.ndarray, basins: Basins) -> Case:
    """Make a window's example for `Regions`. A node stands for as many objects as it has points."""
    shape = maps.shape[1:]
    places = np.rint(in_sites(window.truth.boxes[:, :2], window.view, shape)).astype(int)
    x, y = places.clip(0, np.subtract(shape[::-1], 1)).T
    holds = basins.upwards(np.bincount(basins.leaves[y, x] + 1, None, len(basins.parents) + 1)[1:])
    smallest = -basins.areas  # among nodes with the same points, learn the smallest
    return Case(counter.measures(basins, maps), basins.parents, holds.astype(int), smallest)


def _answers(
    counter: Counter, labels: Sequence[str], windows: Windows, maps: Sequence[np.ndarray]
) -> Answers:
    return [(w, counter(own, labels, w.view)) for w, own in zip(windows, maps, strict=True)]


def _f1(labels: tuple[str, ...], answers: Answers) -> float:
    """Return the F1 of the held-out points, at its best threshold."""
    calibration = calibrate(labels, answers, Curve.break_even)
    curve = calibration and calibration.together()
    return float(np.max(2 * curve.hits / (curve.answers + curve.objects))) if curve else 0.0


def _count_errors(answers: Answers, calibration: BoxCalibration | None) -> np.ndarray:
    """Return each held-out image's absolute count error."""
    cuts = dict(zip(calibration.labels, calibration.defaults, strict=True)) if calibration else None
    images = np.unique([window.number for window, _ in answers], return_inverse=True)[1]
    wrong = [
        len(found.above(cuts).labels if cuts else ()) - len(w.truth.labels) for w, found in answers
    ]
    return np.abs(np.bincount(images, wrong))


def _clearly_best(errors: np.ndarray) -> int:
    """Return the row with the least error if it beats row 0 by a standard error, or else 0."""
    best = int(errors.mean(axis=1).argmin())
    gains = errors[0] - errors[best]
    return best if len(gains) > 2 and gains.mean() > gains.std(ddof=1) / len(gains) ** 0.5 else 0
