"""The search over parts, against the table and against enumeration."""

import math

import numpy as np
import pytest

from visionstruct import LatentSVM
from visionstruct.features.classic.oriented import oriented_cells, symmetry
from visionstruct.inference.boxes import part_scan as scan
from visionstruct.inference.boxes.branch_and_bound import UNLIMITED
from visionstruct.inference.boxes.nms import nms
from visionstruct.localize.survey import templates_for
from visionstruct.metrics.detection import box_overlaps
from visionstruct.problems.parts import PartsProblem, Patch, Placement, Templates, Truth

SIZES = np.array([[2, 4], [3, 4], [3, 3], [4, 4], [4, 3], [5, 2]])
MIRROR = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]], np.float32)
TEMPLATES = Templates(4, 5, SIZES, ((0, 4), (2, 6)), MIRROR, 0.5)
DIMENSION = 2 * (2 + 4 * 5 * 3)
SEEDS = pytest.mark.parametrize("seed", range(4))


def patch_of(random, centres):
    shape = *np.add(centres, 2 * np.array(TEMPLATES.lattice.reach)), 3
    return Patch(*(random.normal(size=s).astype(np.float32) for s in (shape, (len(SIZES), 2))))


def example_of(random, is_object):
    window = [patch_of(random, (2, 3)), patch_of(random, (1, 2))]
    overlaps = [random.uniform(-0.2, 1, (len(SIZES), *shape)) for shape in ((2, 3), (1, 2))]
    overlaps[0][2, 0, 0] = 0.9
    truth = Truth(tuple(overlaps), 0.8, Placement(0, 0, 2, 0, 0))
    return window, truth if is_object else Truth(tuple(overlaps))


def placements(truth):
    for number, overlaps in enumerate(truth.overlaps):
        for pose, (size, row, column) in (
            (p, s) for p in range(4) for s in np.argwhere(overlaps >= 0)
        ):
            if size in range(*TEMPLATES.owned[pose // 2]):
                yield Placement(number, pose, size, row, column)


@SEEDS
def test_the_table_holds_each_placements_score(seed):
    random = np.random.default_rng(seed)
    patch, w = patch_of(random, (3, 4)), random.normal(size=DIMENSION)
    table = scan.table(TEMPLATES.search(patch, TEMPLATES.posed(w, 2)))
    assert np.isfinite(table).sum() == 4 * 4 * 12
    for place in np.argwhere(np.isfinite(table)):
        feature = TEMPLATES.feature([patch], Placement(0, *place))
        assert table[*place] == pytest.approx(w @ feature, abs=1e-4)


@SEEDS
@pytest.mark.parametrize(
    ("floor", "confident", "count"), [(5, 9, 20), (-99, 99, 7), (99, 99, 5), (0, 6, 1)]
)
def test_peaks_are_those_of_the_table(seed, floor, confident, count):
    random = np.random.default_rng(seed)
    search = TEMPLATES.search(
        patch_of(random, (40, 70)), TEMPLATES.posed(random.normal(size=DIMENSION), 2)
    )
    table, (scores, sizes) = (
        scan.table(search).max(axis=0),
        scan.peaks(search, floor, confident, count),
    )
    best, given = table.max(axis=0), np.isfinite(scores)
    owed = (
        (best > confident)
        | (best == best.max())
        | (best >= max(np.sort(best, None)[-count], floor))
    )
    assert given[owed].all()
    assert given.mean() < 0.9
    assert scores[given] == pytest.approx(best[given], abs=1e-4)
    assert np.array_equal(sizes[given], table.argmax(axis=0)[given])


@SEEDS
def test_the_scan_loses_no_peak_beside_rows_that_lie_beyond_the_image(seed):
    random = np.random.default_rng(seed)
    patch, w = patch_of(random, (60, 70)), random.normal(size=DIMENSION)
    thing = patch.cells[30:36, 20:29].copy()
    patch.cells[:] = 0.3 + patch.cells / 1000
    patch.cells[30:36, 20:29] = thing
    patch.cells[: 3 * seed] = patch.cells[len(patch.cells) - 5 * seed :] = 0
    search = TEMPLATES.search(patch, TEMPLATES.posed(w, 2))
    table = scan.table(search)
    for place in random.permutation(np.argwhere(np.isfinite(table)))[:1000]:
        feature = TEMPLATES.feature([patch], Placement(0, *place))
        assert table[*place] == pytest.approx(w @ feature, abs=1e-4)
    best = table.max(axis=(0, 1))
    floor = float(np.median(best)) + 0.5
    scores = scan.peaks(search, floor, floor, 1)[0]
    assert scores[best > floor] == pytest.approx(best[best > floor], abs=1e-4)
    assert (best > floor).any()


@pytest.mark.parametrize("centres", [(1, 1), (3, 32), (9, 33), (20, 64 - 6)])
@pytest.mark.parametrize("parts", [(3, 3), (5, 9), (12, 4)])
def test_the_sweep_scores_every_centre_whatever_the_shapes(centres, parts):
    random, sizes = np.random.default_rng(0), np.array([[2, 21], [3, 4], [4, 4], [7, 2]])
    templates = Templates(*parts, sizes, ((0, 2), (1, 4)), MIRROR, 0.5)
    shape = *np.add(centres, 2 * np.array(templates.lattice.reach)), 3
    patch = Patch(*(random.normal(size=s).astype(np.float32) for s in (shape, (4, 2))))
    w = random.normal(size=2 * (2 + 3 * np.prod(parts)))
    search = templates.search(patch, templates.posed(w, 2))
    best = scan.table(search).max(axis=(0, 1))
    assert scan.peaks(search, -999, -999, 1)[0] == pytest.approx(best, abs=1e-4)


@SEEDS
@pytest.mark.parametrize("is_object", [True, False])
@pytest.mark.parametrize("loss", ["overlap", "zero-one"])
@pytest.mark.parametrize("sharing", [0, 0.7])
def test_each_oracle_finds_the_maximum_of_enumeration(seed, is_object, loss, sharing):
    random, problem = np.random.default_rng(seed), PartsProblem(TEMPLATES, loss, sharing=sharing)
    (x, y), w = example_of(random, is_object), random.normal(size=DIMENSION) / 5
    answers = [(None, None), *((place, place) for place in placements(y))]
    own = w @ problem.joint_feature(x, y, y.first)

    def augmented(answer):
        return problem.loss(y, answer[0]) + w @ problem.joint_feature(x, *answer)

    def rescaled(answer):
        return problem.loss(y, answer[0]) * (1 + w @ problem.joint_feature(x, *answer) - own)

    most = max(map(augmented, answers))
    assert augmented(problem.loss_augmented_inference(x, y, w)) == pytest.approx(most, abs=1e-5)
    found = problem.slack_rescaled_inference(x, y, y.first, w)
    assert rescaled(found) == pytest.approx(max(0, *map(rescaled, answers)), abs=1e-5)
    if is_object:
        close = [answer for answer in answers[1:] if not problem.loss(y, answer[0])]
        assert problem.latent_inference(x, y, w) == max(close, key=augmented)[1]


def test_shared_components_have_the_multi_task_kernel():
    random, problem = np.random.default_rng(0), PartsProblem(TEMPLATES, sharing=0.7)
    x, w = [patch_of(random, (1, 2))], random.normal(size=DIMENSION)
    one, same, other = Placement(0, 0, 2, 0, 0), Placement(0, 0, 3, 0, 1), Placement(0, 2, 3, 0, 1)
    plain = TEMPLATES.feature(x, one) @ TEMPLATES.feature(x, same)
    first, *later = (problem.joint_feature(x, place, place) for place in (one, same, other))
    assert later @ first == pytest.approx([plain, 0.7 * plain], abs=1e-4)
    assert problem.mixed(w) @ TEMPLATES.feature(x, one) == pytest.approx(w @ first, abs=1e-4)
    assert problem.mixed(problem.mixed(w), -0.5) == pytest.approx(w)


@SEEDS
def test_a_search_cut_short_brackets_the_maximum(seed):
    random = np.random.default_rng(seed)
    search = TEMPLATES.search(
        patch_of(random, (6, 6)), TEMPLATES.posed(random.normal(size=DIMENSION), 2)
    )
    costs = random.uniform(size=(len(SIZES), 6, 6))
    short, whole = (search.best(costs, math.nan, -math.inf, budget) for budget in (2, UNLIMITED))
    assert whole.value == whole.upper == pytest.approx((scan.table(search) + costs).max(), abs=1e-4)
    assert short.value <= whole.value <= short.upper


def test_latent_svm_trains_the_problem_downhill():
    random = np.random.default_rng(0)
    X, Y = zip(*(example_of(random, n % 2) for n in range(12)), strict=True)
    svm = LatentSVM(PartsProblem(TEMPLATES), C=3).fit(list(X), list(Y))
    assert len(svm.objectives_) > 1
    assert svm.objectives_[-1] < svm.objectives_[0]


def test_a_mirror_or_a_transposition_only_permutes_the_oriented_cells():
    planes = np.random.default_rng(0).random((1, 2, 16, 24), np.float32)
    cells = oriented_cells(planes)
    mirrored, transposed = (
        oriented_cells(p.copy()) for p in (planes[..., ::-1], planes.swapaxes(2, 3))
    )
    assert mirrored == pytest.approx(cells[:, :, ::-1] @ symmetry(8), abs=1e-4)
    assert transposed == pytest.approx(cells.swapaxes(1, 2) @ symmetry(4), abs=1e-4)


@SEEDS
def test_suppression_is_the_plain_greedy_one(seed):
    random = np.random.default_rng(seed)
    corners, scores, classes = (
        random.uniform(0, 90, (150, 2)),
        random.random(150),
        random.integers(2, size=150),
    )
    boxes = np.hstack([corners, corners + random.uniform(5, 50, (150, 2))])
    clashes = box_overlaps(boxes, boxes) > np.where(classes[:, None] == classes, 0.3, 0.5)
    kept = []
    for one in np.argsort(-scores):
        kept += [] if clashes[one, kept].any() else [one]
    assert nms(boxes, scores, classes, (0.3, 0.5), 0.1)[0].tolist() == kept


@pytest.mark.parametrize("side", [6, 10])
def test_the_sizes_of_a_level_cover_its_training_boxes(side):
    random = np.random.default_rng(0)
    aspects, scales = random.uniform(-1, 1, 60), side * 2 ** random.uniform(-0.25, 0.25, 60)
    true = scales[:, None] * np.exp(aspects[:, None] * [0.5, -0.5])
    sizes = templates_for(side, aspects, None).sizes
    assert box_overlaps(*(np.hstack([-s, s]) for s in (true, sizes))).max(axis=1).min() > 0.7
