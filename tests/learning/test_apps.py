import numpy as np
import pytest
from tiny_data import TASKS, Notes, estimator, examples, fitted, outputs, trained

from visionstruct import kernels, load
from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.features.kernel_map import fit_kernel_map
from visionstruct.metrics.detection import detection_metrics
from visionstruct.metrics.segmentation import confusion, segmentation_metrics

EACH_TASK = pytest.mark.parametrize("task", TASKS)


def quality(model, seed=1):
    images, truths = examples(model.task, seed)
    predicted = model.predict(images)
    if model.task == "classify":
        return np.mean(np.array(predicted) == truths)
    if model.task == "localize":
        return detection_metrics(truths, predicted)["mean_ap"]
    assert [mask.shape for mask in predicted] == [mask.shape for mask in truths]
    return segmentation_metrics(sum(map(confusion, truths, predicted)))["foreground_iou"]


@EACH_TASK
def test_defaults_choose_C_and_learn(task):
    model = trained(task, C="auto")
    assert quality(model) > {"classify": 0.9, "segment": 0.6, "localize": 0.7}[task]
    for fit in model.training_.fits:
        assert fit.certificate.gap <= 0.01
        assert fit.C in dict(fit.validation)


@pytest.mark.filterwarnings("ignore:.*approximate oracle")
@pytest.mark.parametrize(
    ("task", "options", "floor"),
    [
        ("classify", {"kernel": "chi2"}, 0.8),
        ("classify", {"kernel": "rbf", "slack": "squared"}, 0.8),
        ("classify", {"kernel": "intersection", "kernel_map": 30}, 0.8),
        ("classify", {"loss": {"0": None, "1": "thin", "7": "thin"}, "rescaling": "slack"}, 0.8),
        ("classify", {"solver": "frank-wolfe", "histograms": True, "C": 1e5}, 0.8),
        ("segment", {"kernel": "intersection", "grid": 16}, 0.45),
        ("segment", {"kernel": "chi2", "grid": 12, "solver": "n-slack", "mirror": False}, 0.4),
        ("segment", {"kernel": "rbf", "kernel_map": 40}, 0.5),
        ("segment", {"higher_order": True, "loss": "balanced", "slack": "squared"}, 0.5),
        ("segment", {"pairwise": "any", "solver": "one-slack"}, 0.5),
        ("segment", {"pairwise": "none", "solver": "frank-wolfe"}, 0.5),
        ("localize", {"kernel": "intersection", "grid": 12}, 0.2),
        ("localize", {"layout": "whole", "grid": 16}, 0.2),
        ("localize", {"rescaling": "slack", "solver": "one-slack"}, 0.5),
        ("localize", {"node_budget": 5, "loss": "zero-one"}, 0.5),
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_option_trains_and_survives_the_model_file(task, options, floor, tmp_path):
    model = trained(task, **options)
    assert quality(model) > floor
    model.save(tmp_path / "model")
    loaded, images = load(tmp_path / "model"), examples(task, 1)[0][:3]
    assert np.array_equal(outputs(loaded, images), outputs(model, images))
    assert loaded.training_ == model.training_


@EACH_TASK
@pytest.mark.slow
def test_a_linear_joint_kernel_gives_the_explicit_models_scores(task):
    options = {"histograms": True, "tol": 1e-6, "mirror": False, "solver": "n-slack", "C": 100.0}
    options |= {"C": 1e4, "loss": "hamming"} if task == "segment" else {}
    options |= {} if task == "classify" else {"grid": 8}
    notes = Notes()
    explicit, dual = (
        trained(task, **options),
        trained(task, kernel=kernels.linear, progress=notes, **options),
    )
    assert any("exact kernel on" in line and " MB" in line for line in notes.lines)
    for first, second in zip(explicit.training_.fits, dual.training_.fits, strict=True):
        assert first.certificate.primal == pytest.approx(second.certificate.primal, rel=1e-5)
    images = examples(task, 1)[0][:4]
    if task == "segment":
        predictor = dual._model.predictor.model
        collapsed = predictor.unaries.points.T @ predictor.unaries.coefficients[:, 0]
        assert np.append(predictor.w, collapsed) == pytest.approx(
            explicit._model.predictor.model.w, abs=0.02
        )
        assert np.mean(outputs(dual, images) == outputs(explicit, images)) > 0.995
    elif task == "localize":
        tops = [[found.scores[0] for found in model.predict(images)] for model in (explicit, dual)]
        assert tops[0] == pytest.approx(tops[1], abs=0.01)
    else:
        assert outputs(dual, images) == pytest.approx(outputs(explicit, images), abs=0.002)
        labels = examples(task)[1]
        assert all(labels[n] != label and alpha > 0 for n, label, alpha in dual.support_)


def test_a_kernel_map_with_every_point_is_the_kernel():
    rows = np.random.default_rng(0).uniform(size=(20, 5))
    mapped = fit_kernel_map(rows, kernels.chi2, 20, seed=0)(rows)
    assert mapped @ mapped.T == pytest.approx(kernels.chi2(rows, rows), abs=1e-4)


@EACH_TASK
@pytest.mark.slow
def test_the_model_is_the_same_for_any_number_of_jobs(task, tmp_path, monkeypatch):
    results = []
    for jobs in (1, 2):
        monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / str(jobs)))
        model = trained(task, jobs=jobs)
        model.jobs = 1
        results.append(
            [model.training_.fits[0].certificate.primal, *outputs(model, examples(task)[0][:2])]
        )
    assert results[0] == results[1]


def own_features(task):
    def pixels(image):
        return image[::2, ::2].ravel() / 255 if task == "classify" else image[::2, ::2] / 255

    return pixels


@pytest.mark.slow
@EACH_TASK
def test_own_extractors_are_stored_by_name(task, tmp_path):
    extractor = own_features(task)
    model = trained(task, features=extractor)
    assert quality(model) > 0.5
    model.save(tmp_path / "model")
    with pytest.raises(ModelError, match="your own kernel or extractor 'pixels'"):
        load(tmp_path / "model")
    images = examples(task, 1)[0][:2]
    assert np.array_equal(
        outputs(load(tmp_path / "model", extractor), images), outputs(model, images)
    )


def test_own_kernels_are_stored_by_name(tmp_path):
    def quadratic(a, b):
        return (a @ b.T + 1) ** 2

    model = trained("classify", kernel=quadratic)
    model.save(tmp_path / "model")
    images = examples("classify", 1)[0]
    assert load(tmp_path / "model", quadratic).predict(images) == model.predict(images)


@EACH_TASK
def test_features_that_are_not_finite_are_refused(task):
    with pytest.raises(DataError, match="NaN or infinite"):
        trained(task, features=lambda image: own_features(task)(image) * np.nan)


@pytest.mark.slow
@EACH_TASK
def test_a_model_that_learned_nothing_is_an_error(task):
    images, truths = examples(task)
    blank = [np.full_like(image, n) for n, image in enumerate(images)]
    with pytest.raises(DataError, match="learned nothing"):
        estimator(task, C=1e-6, features=lambda image: own_features(task)(image) * 0).fit(
            blank, truths
        )


def test_a_model_that_only_fits_its_training_images_warns():
    images = list(np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8))
    with pytest.warns(UserWarning, match="no better than the baseline .* on validation images"):
        estimator("classify", C="auto", mirror=False, features=np.ravel).fit(
            images, [0] * 8 + [1] * 4
        )


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("classify", {"C": 0}, "C must be a positive"),
        ("classify", {"kernel_map": 10}, "needs a kernel"),
        ("segment", {"rescaling": "slack"}, "use --rescaling margin"),
        ("segment", {"pairwise": "any", "higher_order": True}, "use --pairwise attractive"),
        ("segment", {"kernel": "chi2", "scheduler": "tcp://127.0.0.1:1"}, "use a kernel map"),
        ("localize", {"kernel": "rbf"}, "use --kernel chi2 or"),
        ("localize", {"kernel": "chi2", "layout": "parts"}, "needs --layout whole"),
        ("localize", {"kernel": "chi2", "kernel_map": 10}, "give --kernel intersection"),
        ("localize", {"kernel": "chi2", "solver": "frank-wolfe"}, "use the solver one-slack"),
    ],
    ids=str,
)
def test_unsupported_options_name_the_nearest_that_works(task, options, message):
    with pytest.raises(OptionError, match=message):
        trained(task, **options)


@EACH_TASK
def test_unlearnable_data_is_refused_by_name(task):
    images = examples(task)[0][:2]
    with pytest.raises(DataError, match="no training images"):
        estimator(task).fit([], [])
    truth = {"classify": "a", "segment": np.zeros((48, 64), bool), "localize": []}[task]
    with pytest.raises(DataError, match=r"one class|no boxes"):
        estimator(task).fit(images, [truth, truth])
    with pytest.raises(ModelError, match="not fitted"):
        estimator(task).predict(images)


@EACH_TASK
def test_tiny_thin_and_grey_images_work(task):
    model, random = fitted(task), np.random.default_rng(0)
    odd = [
        random.integers(0, 256, shape, np.uint8)
        for shape in [(8, 8, 3), (1, 1), (3, 400), (300, 2, 3)]
    ]
    predicted = model.predict(odd)
    assert len(predicted) == 4
    assert np.isfinite(outputs(model, odd)).all()
    assert model.predict([]) == []
