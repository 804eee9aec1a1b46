import numpy as np
import pytest
from scipy import sparse
from small_problems import class_case, grid_case

from visionstruct import Bracket, Problem, StructuredSVM, check_problem
from visionstruct.errors import ProblemError


class Classes(Problem):
    def joint_feature(self, x, y):
        return np.outer(np.eye(3)[y], x).ravel()

    def loss(self, y_true, y):
        return float(y != y_true)

    def inference(self, x, w):
        return int(np.argmax(w.reshape(3, -1) @ x))

    def loss_augmented_inference(self, x, y_true, w):
        return int(np.argmax(w.reshape(3, -1) @ x + (np.arange(3) != y_true)))


def altered(**methods):
    return type("Altered", (Classes,), methods)()


def test_sound_problems_pass():
    for case in (class_case(), grid_case(), grid_case(pairwise="any")):
        xs, ys = case.xs[1:], case.ys[1:]
        outputs = lambda x, case=case, y=ys[0]: case.outputs(x, y)  # noqa: E731
        assert check_problem(case.problem, xs, ys, labellings=outputs, trials=4) is None


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"loss_augmented_inference": lambda s, x, y, w: s.inference(x, w)},
            "^loss_augmented_inference is wrong",
        ),
        (
            {"inference": lambda s, x, w: Classes.inference(s, x, -w)},
            "^inference is wrong on example 0",
        ),
        (
            {"loss_augmented_inference": lambda s, x, y, w: Bracket(y, 0.0)},
            "bounds its maximum by 0",
        ),
        ({"loss": lambda s, a, b: -float(a != b)}, "loss is negative"),
        ({"loss": lambda s, a, b: 1.0}, r"loss\(y, y\) must be 0"),
        ({"joint_feature": lambda s, x, y: np.ones(12 + y)}, r"shape \(13,\) on example 1"),
        ({"joint_feature": lambda s, x, y: np.ones((3, 4))}, r"shape \(3, 4\)"),
        ({"batch_loss": lambda s, a, b: np.full(len(a), 7)}, "batch_loss disagrees with loss"),
        ({"nonnegative": [12]}, "indices from 0 to 11"),
        ({"loss": Problem.loss}, "needs loss, which Altered does not define"),
        ({"joint_kernel": lambda s, x, y, u, v: -x @ u}, "not positive semi-definite"),
    ],
)
def test_check_problem_says_what_is_wrong(methods, message):
    case = class_case()
    with pytest.raises(ProblemError, match=message):
        check_problem(altered(**methods), case.xs, case.ys)


@pytest.mark.parametrize("solver", ["one-slack", "n-slack", "frank-wolfe"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_joint_features_reach_the_optimum(solver, kind):
    case = class_case()
    case.xs[case.xs < 0] = 0
    case.problem = altered(
        joint_feature=lambda s, x, y: kind(Classes.joint_feature(s, x, y)), nonnegative=[1, 2]
    )
    svm = StructuredSVM(case.problem, 10, solver=solver, tol=1e-5).fit(case.xs, case.ys)
    assert svm.primal_ == pytest.approx(case.optimum(10)[1], rel=2e-5)
    assert svm.score(case.xs, case.ys) == -np.mean(np.array(svm.predict(case.xs)) != case.ys)


def test_an_oracle_without_a_bound_certifies_only_the_dual():
    case = class_case()
    case.problem = altered(
        loss_augmented_inference=lambda s, *a: Bracket(Classes.loss_augmented_inference(s, *a))
    )
    with pytest.warns(UserWarning, match="approximate oracle"):
        svm = StructuredSVM(case.problem, 10).fit(case.xs, case.ys)
    assert svm.primal_ == np.inf
    assert svm.dual_ == pytest.approx(case.optimum(10)[1], rel=2e-3)


FORGETS_THE_LOSS = {"loss_augmented_inference": lambda s, x, y, w: s.inference(x, w)}
MINIMISES = {"loss_augmented_inference": lambda s, x, y, w: s.inference(x, -w)}
BATCHED = {
    "batch_loss_augmented_inference": lambda s, xs, ys, w: [
        s.loss_augmented_inference(x, y, w) for x, y in zip(xs, ys, strict=True)
    ],
    "batch_loss": lambda s, ys, found: np.not_equal(ys, found),
    "batch_joint_feature": lambda s, xs, ys: sum(map(s.joint_feature, xs, ys)),
}


@pytest.mark.parametrize("fault", [FORGETS_THE_LOSS, MINIMISES])
@pytest.mark.parametrize(
    ("solver", "more"),
    [("n-slack", {}), ("one-slack", {}), ("frank-wolfe", {}), ("one-slack", BATCHED)],
)
def test_a_fit_stops_at_a_wrong_oracle_and_names_the_example(fault, solver, more):
    case = class_case()
    with pytest.raises(ProblemError, match=r"loss_augmented_inference is wrong on example \d"):
        StructuredSVM(altered(**fault, **more), 10, solver=solver).fit(case.xs, case.ys)
    sound = StructuredSVM(altered(**more), 10, solver=solver).fit(case.xs, case.ys)
    assert f"gap={sound.certificate_.gap:.3g}" in repr(sound.certificate_)


def test_rounding_in_32_bits_is_no_wrong_oracle():
    def rounded(_, x, y, w):
        return int(np.argmax(np.float32(w).reshape(3, -1) @ np.float32(x) + (np.arange(3) != y)))

    case = class_case()
    case.problem = altered(loss_augmented_inference=rounded)
    svm = StructuredSVM(case.problem, 100, tol=1e-6)
    assert svm.fit(case.xs, case.ys).primal_ == pytest.approx(case.optimum(100)[1], rel=1e-5)
