"""The steps of training a segmenter: plan, site classifier, structured SVM, and calibration."""

from collections.abc import Sequence

from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.learning.estimator import Trained
from visionstruct.learning.examples import Example
from visionstruct.learning.tuner import Tuner
from visionstruct.metrics.baselines import mean_mask
from visionstruct.segment.confidence import fit_calibration
from visionstruct.segment.contrast import fit_contrast
from visionstruct.segment.doubts import doubted_masks
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.plan import make_plan
from visionstruct.segment.predictor import AnyPredictor, MaskPredictor
from visionstruct.segment.splitting import fit_splitter
from visionstruct.segment.structured.features import fit_patches, fit_terms
from visionstruct.segment.structured.learner import NAME, MaskLearner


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
    resolution, pipeline = make_plan(
        tuner, options, examples, len(legend), histograms, earlier.resolution if earlier else None
    )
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
    calibration = splitter = None
    if pipeline.network:
        judged, found = learner.labelled(model, examples)
        logits, truths = list(map(patches.logits, judged)), [patch.truth.sites for patch in judged]
        weights = [patch.weight / patch.truth.sites.counts(len(legend)).sum() for patch in judged]
        calibration = fit_calibration(logits, found, [sites.labels for sites in truths], weights)
        if truths[0].instances is not None and things:
            splitter = fit_splitter(tuner.workspace, patches, things)
    named = legend if options.classes else None
    predictor = MaskPredictor(
        resolution,
        patches.describer,
        model,
        named,
        things,
        calibration,
        splitter,
        None if earlier else learner.without_pairwise(examples, fit.C),
        fit_contrast([w.with_truth(w.truth.sites) for w in patches.windows], things),
    )
    names = list(legend.values())
    doubts = doubted_masks(patches, names) if pipeline.network and not pipeline.complete else ()
    return Trained(
        predictor, names[learner.shares.argmax()] if named else mean, [fit], None, doubts
    )
