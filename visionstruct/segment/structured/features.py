"""Turning the training images into the structured model's inputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from visionstruct.errors import DataError
from visionstruct.features.cache import fit_once
from visionstruct.features.kernel_map import fit_kernel_map
from visionstruct.features.words import fit_words
from visionstruct.learning.examples import Example, views_of, with_mirrors
from visionstruct.learning.tuner import Tuner
from visionstruct.persistence.archive import fingerprint
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.grid.variation import varied_windows
from visionstruct.segment.grid.windows import harder_windows, training_windows
from visionstruct.segment.histograms import HistogramDescriber, SiteHistograms
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.pipelines import Pipeline
from visionstruct.segment.structured.learner import class_shares
from visionstruct.segment.structured.patches import Describer, Patch, Patches
from visionstruct.segment.structured.terms import SUPERPIXEL_SITES, Terms, usual_step
from visionstruct.segment.weak.training import completed
from visionstruct.sites.cascade import Cascade
from visionstruct.sites.cross_fitting import CrossFitting
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.truth import Sites

WORDS = 64  # the vocabulary's size; a site's histogram holds only 36 samples
MEASURED_WINDOWS = 24  # the windows sampled for the usual contrast and a kernel map's landmarks
SQUARED_SCALE = 2.5  # the features' squared scale is this over the figure's share of the sites


def fit_patches(
    tuner: Tuner,
    pipeline: Pipeline,
    examples: Sequence[Example[MaskTruth]],
    resolution: Resolution,
    classes: int,
    earlier: Describer | None = None,
) -> Patches:
    workspace, seed = tuner.workspace, tuner.settings.seed
    windows = training_windows(examples, resolution, classes, seed, pipeline.sparse)
    if np.count_nonzero(sum(window.truth.counts(classes) for window in windows)) < 2:
        raise DataError(f"the masks hold one class with {resolution.describe()}; see --grid")
    if pipeline.complete:
        windows = completed(tuner, windows, examples, resolution, classes)
    if any(window.truth.instances is None for window in windows):
        windows = [w.with_truth(w.truth.unnumbered()) for w in windows]
    if pipeline.mirror:
        windows = with_mirrors(windows, Sites.flipped)
    views = workspace.prepared(views_of(windows))
    describer: Describer
    scores: Sequence[np.ndarray | None] = [None] * len(windows)
    varied, harder = list[Example[Sites]](), list[Example[Sites]]()
    if pipeline.network is None:
        words = workspace.fit_features(fit_words, (WORDS, resolution.grid), views, seed)
        describer = HistogramDescriber(SiteHistograms(words))
    else:
        if not (resolution.grid or pipeline.complete):
            varied, harder = varied_windows(windows, seed), harder_windows(windows, seed)
        workspace.prepared(views_of(varied + harder))
        seen, scored = windows + varied + harder, len(windows + varied)
        warm = earlier if isinstance(earlier, Cascade) else None
        describer, scores = _fit_cascade(tuner, pipeline, seen, scored, classes, warm)
    pairs = zip(windows + varied, scores, strict=True)
    patches, count = [w.with_truth(Patch(w.truth, own)) for w, own in pairs], len(windows)
    return Patches(patches[:count], resolution, describer, classes, seed, patches[count:])


def _fit_cascade(
    tuner: Tuner,
    pipeline: Pipeline,
    windows: Sequence[Example[Sites]],
    scored: int,
    classes: int,
    earlier: Cascade | None,
) -> tuple[Cascade, list[np.ndarray]]:
    """Train the site classifier. Return it, and the first `scored` windows' out-of-fold logits."""
    workspace, seed = tuner.workspace, tuner.settings.seed
    fitting = CrossFitting(workspace, windows, classes, pipeline, seed)
    if earlier:
        return fitting.fit(fitting.choose_features(earlier), earlier, scored)
    known = [(w.view.key, w.weight, w.group, w.truth.labels, w.truth.boundaries) for w in windows]
    recipe = fingerprint((workspace.backbone, known, classes, pipeline.classifier, seed))
    inputs = fit_once(("site features", recipe), fitting.choose_features)
    if (scene := inputs[0].scene) and len(pipeline.positions) > 1:
        reason = f"held-out images {'gain' if scene.position else 'do not gain'} by it"
        choice = "used" if scene.position else "ignored"
        workspace.decide("Position in the image", choice, reason, "position")
    return fit_once(("cascade", recipe), partial(fitting.fit, inputs, scored=scored))


def fit_terms(tuner: Tuner, options: SegmentOptions, patches: Patches) -> Terms:
    some = patches.windows[:: len(patches.windows) // MEASURED_WINDOWS + 1]
    described = [patches.described(window) for window in some]
    has_classifier = isinstance(patches.describer, Cascade)
    rarity = 1 / class_shares(patches).min() if patches.classes == 2 else 4
    terms = Terms(
        usual_step([picture for picture, _ in described]),
        float(np.sqrt(SQUARED_SCALE * rarity)) if has_classifier else 1.0,
        has_classifier,
        SUPERPIXEL_SITES if options.higher_order else (),
    )
    if not (size := options.kernel_map):
        return terms
    random, rows = np.random.default_rng(patches.seed), []
    for picture, evidence in described:
        unaries = terms.unaries(picture, evidence)
        rows.append(random.permutation(unaries.reshape(len(unaries), -1).T)[:size])
    points = np.concatenate(rows)
    kernel = tuner.kernel(options.kernel, points)
    return replace(terms, kernel_map=fit_kernel_map(points, kernel, size, patches.seed))
