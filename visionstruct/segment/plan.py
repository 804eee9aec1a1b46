"""The segmenter's plan: its resolution and its pipeline, chosen before anything is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visionstruct.learning.examples import Example
from visionstruct.learning.tuner import Tuner
from visionstruct.segment.grid.survey import choose_resolution, is_thin
from visionstruct.segment.grid.trial import trial_scores
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.grid.variation import FEW_SITES
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.pipelines import Pipeline, choose_pipeline
from visionstruct.segment.weak.training import OBJECT_CENTRIC_GRID, resolution_for_strokes
from visionstruct.sites.resolution import SMALL_TILE, Resolution
from visionstruct.ssvm.kernels import intersection

HISTOGRAM_GRID = 32  # kept coarse, since a kernel has a coefficient for every training site
COARSEST_KERNEL_GRID = 8  # sites along the longer side
DENSE_KERNEL_SITES = 10_000  # the most sites whose Gram matrix fits in the cache
USUAL_ASPECT = 0.75  # the aspect assumed in estimating an image's number of sites
MIN_WHOLE_MASKS = 8  # with this many whole masks among strokes, the usual networks are trained
LEAD = 0.015  # the IoU by which another resolution must win the trial


class Plan(NamedTuple):
    resolution: Resolution
    pipeline: Pipeline


def make_plan(
    tuner: Tuner,
    options: SegmentOptions,
    examples: Sequence[Example[MaskTruth]],
    classes: int,
    histograms: bool,
    resolution: Resolution | None = None,
) -> Plan:
    """Choose and announce what the options leave open. A warm start gives the `resolution`."""
    workspace, whole = tuner.workspace, sum(example.truth.whole for example in examples)
    if options.strokes and whole >= max(len(examples) / 2, MIN_WHOLE_MASKS):
        options = replace(options, strokes=False)
        workspace.progress.note(
            f"{whole} of the {len(examples)} images have whole masks, so the model is trained as "
            "from masks; in the others, unpainted pixels are void"
        )
    resolution = resolution or _resolution(tuner, options, examples, classes, histograms)
    tiled = not (resolution.object_centric or histograms or options.strokes)
    thin = options.network == "small"
    if options.network == "auto" and tiled and classes == 2:
        thin = is_thin(examples, resolution)
        reason = f"most of the foreground lies {'on' if thin else 'within'} its outline"
        workspace.decide("Site classifier", "small" if thin else "large", reason, "network")
    backbone = workspace.backbone is not None
    return Plan(
        resolution, choose_pipeline(options, resolution, classes, histograms, backbone, thin)
    )


def _resolution(
    tuner: Tuner,
    options: SegmentOptions,
    examples: Sequence[Example[MaskTruth]],
    classes: int,
    histograms: bool,
) -> Resolution:
    exact = options.kernel != "linear" and not options.kernel_map
    if not isinstance(options.grid, str):
        return Resolution(int(options.grid))
    if exact and options.kernel not in ("intersection", intersection):
        views = 2 * len(examples) if options.mirror else len(examples)
        fitting = int(np.sqrt(DENSE_KERNEL_SITES / (USUAL_ASPECT * views)))
        resolution = Resolution(min(max(fitting, COARSEST_KERNEL_GRID), HISTOGRAM_GRID))
        reason = "a finer grid would be too slow with an exact kernel"
    elif histograms:
        resolution, reason = Resolution(HISTOGRAM_GRID), "it suits histogram features"
    elif options.grid == "full":
        resolution, reason = Resolution(None), "as asked"
    else:
        resolution, reason = _by_trial(tuner, options, examples, classes)
    if options.grid == "auto":
        tuner.workspace.decide("Grid", resolution.describe(), reason, "grid")
    heavy = tuner.workspace.backbone or options.kernel_map or options.higher_order
    return (
        replace(resolution, tile=SMALL_TILE) if heavy or options.pairwise == "any" else resolution
    )


def _by_trial(
    tuner: Tuner, options: SegmentOptions, examples: Sequence[Example[MaskTruth]], classes: int
) -> tuple[Resolution, str]:
    """Choose the resolution that the labels suggest, unless another clearly wins a trial."""
    (first, *rivals), reason = (
        resolution_for_strokes(tuner, examples, classes)
        if options.strokes
        else choose_resolution(examples, classes)
    )
    if options.from_boxes and first.grid:  # an object has finer parts than its box
        return Resolution(OBJECT_CENTRIC_GRID), "the boxes are few and large"
    if not (first.grid or options.from_boxes) and _few_and_numbered(examples):
        finer = Resolution(None, max(first.stride // 2, 1))
        return finer, "the masks number their objects, and a few images may lack the small ones"
    if options.from_boxes or not rivals:
        return first, reason
    seed = tuner.settings.seed
    own, *scores = trial_scores(
        tuner.workspace, examples, [first, *rivals], classes, options.strokes, seed
    )
    best = int(np.argmax(scores))
    if scores[best] < own + LEAD:
        return first, f"{reason}, and no other grid did clearly better in a trial"
    return rivals[best], (
        f"a trial on held-out pixels gave an IoU of {scores[best]:.2f}, against {own:.2f} "
        f"with {first.describe()}"
    )


def _few_and_numbered(examples: Sequence[Example[MaskTruth]]) -> bool:
    few = sum(np.prod(example.view.size) for example in examples) <= FEW_SITES
    return bool(few) and all(example.truth.mask.convention.numbered for example in examples)
