"""Training a segmenter from start to end."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.learning.estimator import Trained
from visionstruct.learning.examples import Example
from visionstruct.learning.tuner import Tuner
from visionstruct.metrics.baselines import mean_mask
from visionstruct.segment.confidence import fit_calibration
from visionstruct.segment.contrast import fit_contrast
from visionstruct.segment.doubts import doubted_masks
from visionstruct.segment.grid.race import race
from visionstruct.segment.grid.resolution import SMALL_TILE, Resolution
from visionstruct.segment.grid.survey import choose_resolution, is_thin
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.objects import USUAL_WATERSHED, WATERSHEDS, choose_watershed
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.pipelines import choose_pipeline
from visionstruct.segment.predictor import AnyPredictor, MaskPredictor
from visionstruct.segment.structured.features import fit_patches, fit_terms
from visionstruct.segment.structured.learner import NAME, MaskLearner
from visionstruct.segment.weak.training import OBJECT_CENTRIC_GRID, resolution_for_strokes
from visionstruct.ssvm.kernels import intersection

HISTOGRAM_GRID = 32  # a kernel has a coefficient for every training site
COARSEST_KERNEL_GRID = 8
DENSE_KERNEL_SITES = 10_000  # as many as a cached Gram matrix holds
USUAL_ASPECT = 0.75
WHOLE = 8  # masks among strokes, from which the larger networks are worth their time
LEAD = 0.015  # in the IoU of a trial, that a rival resolution must gain


def train(
    tuner: Tuner,
    options: SegmentOptions,
    examples: Sequence[Example[MaskTruth]],
    legend: dict[int, str],
    histograms: bool,
) -> Trained[AnyPredictor]:
    examples = [example for example in examples if example.truth.present]
    earlier = tuner.earlier.predictor if tuner.earlier else None
    earlier = earlier if isinstance(earlier, MaskPredictor) else None
    if options.strokes and sum(e.truth.whole for e in examples) >= max(len(examples) / 2, WHOLE):
        options = replace(options, strokes=False)  # the few strokes are masks with much void
    resolution = (
        earlier.resolution
        if earlier
        else _resolution(tuner, options, examples, len(legend), histograms)
    )
    backbone = tuner.workspace.backbone is not None
    tiled = not (resolution.object_centric or histograms or options.strokes)
    thin = options.network == "small"
    if options.network == "auto" and tiled and len(legend) == 2:
        thin = is_thin(examples, resolution)
        reason = f"most of the figure lies {'on' if thin else 'within'} its outline"
        tuner.workspace.decide("Site classifier", "small" if thin else "large", reason, "network")
    pipeline = choose_pipeline(options, resolution, len(legend), histograms, backbone, thin)
    patches = fit_patches(
        tuner, pipeline, examples, resolution, len(legend), earlier.describer if earlier else None
    )
    mean = mean_mask(example.truth.labels() for example in examples)
    learner = MaskLearner(
        tuner, options, pipeline, patches, fit_terms(tuner, options, patches), mean
    )
    if earlier and earlier.model.classes == len(legend) and not earlier.model.unaries:
        learner.start = earlier.model.w
    if pipeline.class_weight is None:
        learner.choose_class_weight(examples)
    model, fit = tuner.fit(NAME, learner, examples)

    things = tuple(n for n, name in enumerate(legend.values()) if not is_ground(name))
    calibration = watershed = None
    if pipeline.network:
        judged, found = learner.labelled(model, examples)
        logits, truths = list(map(patches.logits, judged)), [patch.truth.sites for patch in judged]
        weights = [patch.weight / patch.truth.sites.counts(len(legend)).sum() for patch in judged]
        calibration = fit_calibration(logits, found, [sites.labels for sites in truths], weights)
        if truths[0].instances is not None:
            cases = [
                (patch.truth.sites, labels, own.boundaries)
                for patch, labels, own in zip(judged, found, logits, strict=True)
                if not patch.view.mirrored
            ]
            tried = [earlier.watershed or USUAL_WATERSHED] if earlier else WATERSHEDS
            watershed = choose_watershed(cases, things, tried)
    named = legend if options.classes else None
    predictor = MaskPredictor(
        resolution,
        patches.describer,
        model,
        named,
        things,
        calibration,
        watershed,
        None if earlier else learner.without_pairwise(examples, fit.C),
        fit_contrast([w.with_truth(w.truth.sites) for w in patches.windows], things),
    )
    names = list(legend.values())
    doubts = doubted_masks(patches, names) if pipeline.network and not pipeline.complete else ()
    return Trained(
        predictor, names[learner.shares.argmax()] if named else mean, [fit], None, doubts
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
        reason = "an exact kernel can afford no more"
    elif histograms:
        resolution, reason = Resolution(HISTOGRAM_GRID), "it suits histogram features"
    elif options.grid == "full":
        resolution, reason = Resolution(None), "as asked"
    else:
        resolution, reason = _raced(tuner, options, examples, classes)
    if options.grid == "auto":
        tuner.workspace.decide("Grid", resolution.describe(), reason, "grid")
    heavy = tuner.workspace.backbone or options.kernel_map or options.higher_order
    return (
        replace(resolution, tile=SMALL_TILE) if heavy or options.pairwise == "any" else resolution
    )


def _raced(
    tuner: Tuner, options: SegmentOptions, examples: Sequence[Example[MaskTruth]], classes: int
) -> tuple[Resolution, str]:
    """What the labels' shapes suggest, unless a rival does clearly better on held-out pixels."""
    (first, *rivals), reason = (
        resolution_for_strokes(tuner, examples, classes)
        if options.strokes
        else choose_resolution(examples, classes)
    )
    if options.from_boxes and first.grid:  # an object has finer parts than its box
        return Resolution(OBJECT_CENTRIC_GRID), "the boxes are few and large"
    if options.from_boxes or not rivals:
        return first, reason
    seed = tuner.settings.seed
    own, *scores = race(tuner.workspace, examples, [first, *rivals], classes, options.strokes, seed)
    best = int(np.argmax(scores))
    if scores[best] < own + LEAD:
        return first, f"{reason}, and no other grid did clearly better in a trial"
    return rivals[best], (
        f"a trial on held-out pixels gave an IoU of {scores[best]:.2f}, against {own:.2f} "
        f"with {first.describe()}"
    )
