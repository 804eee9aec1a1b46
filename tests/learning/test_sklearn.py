import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.utils.validation import check_is_fitted
from tiny_data import TASKS, estimator, examples, fitted, outputs, trained

from visionstruct.errors import OptionError

pytestmark = pytest.mark.slow

EACH_TASK = pytest.mark.parametrize("task", TASKS)


@EACH_TASK
def test_a_clone_has_the_parameters_and_not_the_fit(task):
    model = fitted(task)
    check_is_fitted(model)
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    assert twin.set_params(C=5, random_state=3).get_params()["C"] == 5 != model.C
    assert not hasattr(twin, "training_")
    with pytest.raises(NotFittedError):
        check_is_fitted(twin)


@EACH_TASK
def test_cross_validation(task):
    model = estimator(task, mirror=False)
    scores = cross_val_score(model, *examples(task), cv=2, error_score="raise")
    assert ((scores > 0.4) & (scores <= 1)).all()
    assert is_classifier(model) == (task == "classify")


def test_grid_search_with_one_of_scikit_learns_scorers():
    model = estimator("classify", features=lambda image: image[::4, ::4, 0].ravel() / 255)
    search = GridSearchCV(model, {"C": [100, 300]}, scoring="f1_macro", cv=2, error_score="raise")
    assert search.fit(*map(np.array, examples("classify"))).best_score_ > 0.8


def test_random_state_is_the_seed():
    images = examples("classify", 1)[0][:2]
    models = trained("classify", seed=3), trained("classify", random_state=3), fitted("classify")
    by_seed, by_state, default = (outputs(model, images).tolist() for model in models)
    assert by_seed == by_state != default
    with pytest.raises(OptionError, match="give one of them"):
        trained("classify", seed=1, random_state=2)


@pytest.mark.parametrize("names", [(0, 1), ("even", "odd")])
def test_scorers_take_a_classifier_of_two_classes(names):
    digits = [pair for pair in zip(*examples("classify"), strict=True) if pair[1] != "7"]
    images = [image for digit in "01" for image in [i for i, own in digits if own == digit][:6]]
    labels = np.repeat(names, 6)
    model = estimator("classify", mirror=False)
    scores = cross_val_score(model, images, labels, cv=2, scoring="roc_auc", error_score="raise")
    assert scores.tolist() == [1, 1]
    chances = cross_val_predict(model, images, labels, cv=2, method="predict_proba")
    assert (model.fit(images, labels).classes_[chances.argmax(axis=1)] == labels).all()
