"""The names that the manual has made public, used as it gave them."""

import inspect

import numpy as np
import pytest
from PIL import Image
from small_problems import class_case
from tiny_data import KINDS, TASKS, examples, fitted

import visionstruct
from visionstruct import (
    Bracket,
    CrammerSingerSVM,
    Problem,
    StructuredSVM,
    check_problem,
    errors,
    kernels,
    load,
    report,
)
from visionstruct.datasets import demo, records
from visionstruct.summary import Training
from visionstruct.tasks.progress import Progress

IMAGE_ARGUMENTS = {
    "features": "classic", "weights": "facebook/dinov2-small", "histograms": False,
    "kernel": "linear", "kernel_map": None, "C": "auto", "solver": "auto", "slack": "linear",
    "rescaling": "margin", "tol": 0.01, "mirror": True, "seed": 0, "jobs": -1, "scheduler": None,
    "max_time": None, "checkpoint": None, "resume": False, "progress": None,
}  # fmt: skip
OWN_ARGUMENTS = {
    "classify": {"loss": "zero-one"},
    "segment": {"grid": "auto", "loss": "hamming", "pairwise": "attractive", "higher_order": False},
    "localize": {"layout": "auto", "grid": None, "loss": "overlap", "node_budget": None},
}
SOLVER_ARGUMENTS = {
    "solver": "auto", "slack": "linear", "rescaling": "margin", "tol": 1e-3, "max_passes": 10_000,
    "max_time": None, "warm_start": False, "cache_mb": 1024, "callback": None, "random_state": 0,
}  # fmt: skip
CERTIFICATE = "primal", "dual", "gap", "working_gap", "passes", "seconds", "status"


@pytest.mark.parametrize(
    ("task", "truths"), [("classify", "labels"), ("segment", "masks"), ("localize", "objects")]
)
def test_image_estimators_take_their_arguments_and_stop_when_told(task, truths, tmp_path):
    class Impatient(Progress):
        def count(self, title, done, total):
            self.counted = done <= total

        def bounds(self, title, certificate):
            self.interrupted |= certificate.status == "running" and certificate.gap < 0.5

    progress, (images, given) = Impatient(), examples(task)
    model = KINDS[task](**IMAGE_ARGUMENTS | OWN_ARGUMENTS[task])
    model.progress, model.checkpoint, model.mirror = progress, tmp_path / "checkpoint", False
    with pytest.warns(UserWarning, match="interrupted|stopped|baseline"):
        assert model.fit(images=images[:6], **{truths: given[:6]}) is model
    assert (model.stopped_, progress.counted) == ("interrupted", True)


@pytest.mark.parametrize("task", TASKS)
def test_fitted_image_estimators(task, tmp_path):
    model, image = fitted(task), examples(task)[0][0]
    Image.fromarray(image).save(tmp_path / "a.png")
    model.save(path=str(tmp_path / "m"))
    loaded = load(path=tmp_path / "m", weights=None)
    answers = loaded.predict(images=[image, Image.fromarray(image), tmp_path / "a.png"])
    assert (type(loaded), type(answers), model.stopped_) == (KINDS[task], list, None)
    assert isinstance(loaded.training_, Training)
    for fit in loaded.training_.fits:
        assert (fit.C, fit.history[-1], fit.validation) == (300, fit.certificate, ())
    if task == "classify":
        assert (answers, list(loaded.classes_)) == (["0"] * 3, ["0", "1", "7"])
        assert loaded.decision_function(images=[image]).shape == (1, 3)
        assert not hasattr(loaded, "support_")
    elif task == "segment":
        assert (answers[0].dtype, answers[0].shape) == (bool, image.shape[:2])
    else:
        assert (type(answers[0]), loaded.classes_) == (records.Detections, ("coin", "cup"))
        assert loaded.heat_map(image=image, label="cup").ndim == 2


def test_estimators_on_arrays():
    case = class_case()
    own = StructuredSVM(case.problem, 1.0, jobs=1, scheduler=None, **SOLVER_ARGUMENTS)
    classes = {"gamma": None, "loss": "zero-one", "fit_intercept": False, **SOLVER_ARGUMENTS}
    linear, dual = (CrammerSingerSVM(100.0, kernel=k, **classes) for k in ("linear", "rbf"))
    for svm in (own, linear, dual):
        assert len(svm.fit(case.xs, case.ys).predict(case.xs)) == 12
        assert svm.dual_ <= svm.primal_ == svm.history_[-1].primal
        assert all(hasattr(svm.certificate_, name) for name in CERTIFICATE)
        assert np.isfinite(svm.score(case.xs, case.ys))
    assert (own.w_.shape, linear.coef_.shape, linear.intercept_.shape) == ((12,), (3, 4), (3,))
    assert dual.dual_coef_.shape == (len(dual.classes_), len(dual.support_vectors_))
    assert len(dual.support_[0]) == 3
    assert isinstance(case.problem, Problem)
    check_problem(case.problem, X=case.xs, Y=case.ys, labellings=None, trials=12, random_state=0)
    assert Bracket(labelling=1, upper_bound=2, relaxed_loss=0, relaxed_feature=None).labelling == 1


def test_kernels():
    a = np.array([[1.0, 3]])
    summed = kernels.SumKernel([(kernels.linear, slice(0, 1)), (kernels.chi2, slice(1, 2))])
    bases = kernels.linear, kernels.chi2, kernels.intersection, kernels.RBF(gamma=1), summed
    assert [kernel(a, a).item() for kernel in bases] == pytest.approx([10, 4, 4, 1, 4])
    assert kernels.FactorKernel([(lambda x, y: (x, [y]), kernels.linear)])(a, 0, a, 0) == 10


def test_errors():
    for name in ("DataError", "ModelError", "OptionError", "ProblemError"):
        assert issubclass(getattr(errors, name), errors.VisionStructError)
    assert issubclass(errors.VisionStructError, ValueError)


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (records.Objects, "boxes labels difficult"),
        (records.Detections, "boxes labels scores"),
        (demo.digit_images, "count size seed"),
        (demo.horse_scenes, "count size seed"),
        (demo.table_scenes, "count size seed"),
        (demo.write_demo_data, "out seed"),
        (report.draw_boxes, "image detections truth min_score"),
        (report.draw_mask, "image mask"),
        (report.draw_mask_errors, "image truth predicted"),
        (report.draw_heat_map, "image values"),
        (report.plot_confusion, "counts classes"),
        (report.plot_precision_recall, "curves"),
        (report.plot_ap_by_overlap, "overlaps aps"),
        (report.plot_iou, "ious"),
        (report.plot_training, "training"),
    ],
)
def test_parameters_keep_their_names_and_order_and_new_ones_are_optional(function, parameters):
    signature, names = inspect.signature(function), parameters.split()
    assert list(signature.parameters)[: len(names)] == names
    signature.bind(**dict.fromkeys(names))


def test_the_version():
    assert isinstance(visionstruct.__version__, str)
