"""Training the default localizer: latent SVMs with hard-negative mining, then the box head."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.errors import DataError
from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.tuner import Tuner
from visionstruct.localize import survey
from visionstruct.localize.augmentation import is_rotation_invariant
from visionstruct.localize.box_head_validation import Mined, add_box_head
from visionstruct.localize.calibration import Answers
from visionstruct.localize.cells import Cells, backbone_views, fit_cells
from visionstruct.localize.components import FEWEST_MEMBERS, MOST_COMPONENTS, split_components
from visionstruct.localize.cross_fitting import fit_without
from visionstruct.localize.detector import Detector
from visionstruct.localize.options import LocalizeOptions
from visionstruct.localize.parts_learner import PartsLearner
from visionstruct.localize.proposals import ClassModel, Proposer
from visionstruct.localize.sampling import image_folds, some_images, within_budget
from visionstruct.localize.windows import HardNegative, Positive, Window, WindowSampler
from visionstruct.metrics.detection import HIT_OVERLAP
from visionstruct.summary import Fit

BACKBONE_TOKENS = 32  # the tokens along a window: 448 pixels for DINOv2; more cost far more time
MOST_IMAGES = 400  # the most images searched in training; more add time and little else
MOST_OBJECTS = 400  # the most positive windows of a class, rotated ones included
NEGATIVES = 150, 400  # the fewest and the most negatives that a class gains in a round
# The cells mined in each round; the first needs few, as it errs everywhere.
SEARCHED_CELLS = 300_000, 3_600_000
FEWEST_WEAK = 8  # the least allowance of weak proposals, per class and image


def train_parts(
    tuner: Tuner,
    options: LocalizeOptions,
    images: Sequence[Example[Objects]],
    labels: Sequence[str],
) -> tuple[Detector, list[Fit], Answers]:
    """Train the detector. Return it, its fits, and cross-fitted detections on held-out images."""
    workspace, seed = tuner.workspace, tuner.settings.seed
    earlier = tuner.earlier.predictor if tuner.earlier else None
    if isinstance(earlier, Detector) and earlier.labels == tuple(labels):
        pyramid, scales = earlier.proposer.pyramid, [m.scale for m in earlier.proposer.models]
    else:
        earlier, (pyramid, scales) = None, survey.choose_pyramid(images, labels, options.grid)
        if options.grid is None:
            workspace.decide(
                "Finest cells", pyramid.describe_cell(), "they suit the smallest boxes", "grid"
            )
    pieces = some_images(survey.in_pieces(images, pyramid, scales), MOST_IMAGES, seed)
    folds = image_folds(pieces, seed)
    held = folds[0] if folds else set()
    tile = survey.token_tile(pyramid, scales, BACKBONE_TOKENS)
    workspace.prepared(backbone_views(views_of(pieces), tile))
    cells = (
        earlier.cells
        if earlier
        else workspace.fit_features(fit_cells, (tile,), views_of(pieces), seed)
    )
    rotates = options.rotate == "yes" or (
        options.rotate == "auto"
        and options.mirror
        and is_rotation_invariant(workspace, cells, pieces)
    )
    symmetries = 8 if rotates else 2 if options.mirror else 1
    models = []
    for label, scale in zip(labels, scales, strict=True):
        aspects = survey.log_sides(images, label, pyramid) @ (1, -1)
        aspects = np.append(aspects, -aspects) if symmetries > 2 else aspects
        templates = survey.templates_for(
            scale.side, aspects, cells.mirror if symmetries > 1 else None
        )
        counts = [survey.easy_of(piece.truth, label).sum() for piece in pieces]
        max_weak = FEWEST_WEAK + math.ceil(2 * np.percentile(counts, 95))
        models.append(ClassModel(label, scale, templates, np.zeros(0), max_weak))
    if earlier:  # its proposer may have been widened for its box head
        pairs = zip(earlier.proposer.models, models, strict=True)
        models = [replace(old, max_weak=new.max_weak) for old, new in pairs]
    rounds = _Rounds(tuner, options, cells, Proposer(pyramid, tuple(models)), pieces, held)
    rounds.begin(symmetries)
    for number, budget in list(enumerate(SEARCHED_CELLS, start=1))[bool(earlier) :]:
        if not tuner.should_stop():
            rounds.run(f"round {number}", within_budget(pieces, pyramid, budget, seed + number))
    tuned = [
        tuner.tune(one.model.label, one, one.examples, held, fit_held_out=not earlier)
        for one in rounds.learners
    ]
    fold_models = [
        fit_without(tuner, learner, learner.examples, one, folds)
        for learner, one in zip(rounds.learners, tuned, strict=True)
    ]
    mined = rounds.mined
    del rounds  # free the windows before the box head's samples are cut
    overlaps = survey.usual_overlap(images, True), survey.usual_overlap(images, False)
    final = Detector(cells, Proposer(pyramid, tuple(one.predictor for one in tuned)), overlaps)
    fits = [one.fit for one in tuned]
    if tuner.should_stop() or not folds:
        return final, fits, []
    trials = [
        replace(final, proposer=Proposer(pyramid, own)) for own in zip(*fold_models, strict=True)
    ]
    final, answers = add_box_head(
        tuner, final, trials, pieces, folds, symmetries, mined, options.review
    )
    return final, fits, answers


class _Rounds:
    """Alternates hard-negative mining with the latent SVMs' convex steps.

    It is not `ssvm.cccp`, which runs one problem to convergence. Here all classes share each mining
    pass, the rounds are fixed, and the tuner solves them.
    """

    def __init__(
        self,
        tuner: Tuner,
        options: LocalizeOptions,
        cells: Cells,
        proposer: Proposer,
        pieces: Sequence[Example[Objects]],
        held: set[int],
    ) -> None:
        self.workspace, self.seed, self.options = tuner.workspace, tuner.settings.seed, options
        self.cells, self.proposer, self.pieces, self.held = cells, proposer, pieces, held
        self.learners = [PartsLearner(tuner, options, model) for model in proposer.models]
        self.warm = bool(proposer.models[0].w.size)  # whether an earlier model gives the start
        self.mined: Mined = {}

    def begin(self, symmetries: int) -> None:
        """Give each class its objects, its components, and some background."""
        positives: list[list[Positive]] = [[] for _ in self.pieces]
        for k, learner in enumerate(self.learners):
            for number, row, symmetry in self._objects(learner.model.label, symmetries):
                positives[number].append(Positive(k, row, symmetry))
        count = math.ceil(NEGATIVES[0] / len(self.pieces))
        jobs = [
            (piece.view, piece.truth, own, count * (number < NEGATIVES[0]), (self.seed, number))
            for number, (piece, own) in enumerate(zip(self.pieces, positives, strict=True))
        ]
        cut = self.workspace.map("extracting features", self._sampler.first_windows, jobs)
        self._add(self.pieces, cut)
        for learner in self.learners:
            self._split(learner)

    def run(self, step: str, searched: Sequence[Example[Objects]]) -> None:
        for learner in self.learners:
            if not self.warm:
                learner.run_round(step, self.held)
        count = math.ceil(3 * NEGATIVES[1] / len(searched))
        proposed = self.workspace.map(
            "mining hard negatives", self._sampler.proposals, views_of(searched)
        )
        self.mined = dict(zip(searched, proposed, strict=True))
        found = [self._sampler.hard_negatives(own, e.truth, count) for e, own in self.mined.items()]
        worst: defaultdict[int, list[HardNegative]] = defaultdict(list)
        for k, learner in enumerate(self.learners):
            objects = sum(learner.stratum(example.truth) for example in learner.examples)
            own = [(n, one) for n, some in enumerate(found) for one in some if one.model == k]
            own.sort(key=lambda pair: -pair[1].score)
            for number, negative in own[: np.clip(objects, *NEGATIVES)]:
                worst[number].append(negative)
        pieces = [searched[number] for number in worst]
        cuts = [(e.view, e.truth, own) for e, own in zip(pieces, worst.values(), strict=True)]
        self._add(pieces, self.workspace.map("extracting features", self._sampler.windows_at, cuts))

    def _add(self, pieces: Sequence[Example[Objects]], cut: list[list[tuple[int, Window]]]) -> None:
        for piece, windows in zip(pieces, cut, strict=True):
            for k, window in windows:
                self.learners[k].examples.append(_example(piece, window))

    @property
    def _sampler(self) -> WindowSampler:
        models = tuple(learner.model for learner in self.learners)
        return WindowSampler(self.cells, replace(self.proposer, models=models))

    def _objects(self, label: str, symmetries: int) -> list[tuple[int, int, int]]:
        """List training objects as (piece, row, symmetry).

        Each is taken once before any is taken again.
        """
        every = [
            (number, int(row))
            for number, piece in enumerate(self.pieces)
            for row in np.flatnonzero(survey.easy_of(piece.truth, label))
        ]
        order = np.random.default_rng(self.seed).permutation(len(every))
        distinct = range(0, symmetries, 2)  # mirroring is latent, so it needs no copies
        return [
            (every[index][0], every[index][1], distinct[(place + copy) % len(distinct)])
            for copy in range(len(distinct))
            for place, index in enumerate(order)
        ][:MOST_OBJECTS]

    def _split(self, learner: PartsLearner) -> None:
        label = learner.model.label
        objects = [example for example in learner.examples if learner.stratum(example.truth)]
        if not objects:
            raise DataError(f"no box of {label} lies whole in the images that were sampled")
        reach = np.array([max(each.max() for each in e.truth.truth.overlaps) for e in objects])
        if (missed := reach < HIT_OVERLAP).any():
            self._note_unreached(label, reach[missed], len(reach))
        objects = [e for e, out in zip(objects, missed, strict=True) if not out] or objects
        background = [e for e in learner.examples if not learner.stratum(e.truth)]
        if self.warm:
            learner.examples = [*objects, *background]
            learner.complete()
            return
        wanted = None if self.options.components == "auto" else int(self.options.components)
        templates, windows = split_components(
            learner.model.templates, [example.truth for example in objects], wanted, self.seed
        )
        learner.model = replace(learner.model, templates=templates)
        learner.examples = [*map(_example, objects, windows), *background]
        if wanted is None:
            reason = f"one for each {FEWEST_MEMBERS} examples, up to {MOST_COMPONENTS}"
            self.workspace.decide(
                f"Components of {label}", len(templates.owned), reason, "components"
            )

    def _note_unreached(self, label: str, overlaps: np.ndarray, total: int) -> None:
        grid = self.options.grid
        advice = (
            f"; a finer grid, such as --grid {2 * grid}, helps with small boxes" if grid else ""
        )
        self.workspace.progress.note(
            f"{label}: {len(overlaps)} of {total} boxes do not fit the box sizes that are "
            f"searched; their best possible overlap is {overlaps.mean():.2f} on average{advice}"
        )


def _example(source: Example[Objects] | Example[Window], window: Window) -> Example[Window]:
    return source.with_truth(window)
