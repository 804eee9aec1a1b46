import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import normalize
from small_models import accuracy, noisy_chains

from visionstruct import CrammerSingerSVM, StructuredSVM
from visionstruct.errors import OptionError
from visionstruct.problems import Chain, Multiclass, MultiLabel


@pytest.mark.parametrize("scale", [1e-3, 1, 255])
@pytest.mark.parametrize("svm", [StructuredSVM(Multiclass()), CrammerSingerSVM()], ids=repr)
def test_the_default_learns_at_any_scale(svm, scale):
    X, y = load_digits(return_X_y=True)
    X = scale * normalize(X)
    assert accuracy(svm.fit(X[:600:2], y[:600:2]), X[1:600:2], y[1:600:2]) > 0.93


def test_the_fit_is_that_of_the_chosen_c():
    X, Y = noisy_chains(60, 0.7)
    for solver in ("n-slack", "one-slack", "frank-wolfe"):
        chosen = StructuredSVM(Chain(), solver=solver).fit(X, Y, np.resize([1, 3, 0], 60))
        given = StructuredSVM(Chain(), chosen.C_).fit(X, Y, np.resize([1, 3, 0], 60))
        assert (chosen.C, given.C_) == ("auto", chosen.C_)
        assert chosen.primal_ == pytest.approx(given.primal_, rel=2e-3)
        assert chosen.dual_ <= given.primal_


def test_one_large_column_does_not_decide_c():
    X, y = load_wine(return_X_y=True)
    X = np.column_stack([X, np.random.default_rng(0).normal(5e6, 1e6, len(X))])
    assert accuracy(StructuredSVM(Multiclass()).fit(X[::2], y[::2]), X[1::2], y[1::2]) > 0.88


def test_a_rare_label_is_learned_though_small_values_of_c_all_miss_it():
    random = np.random.default_rng(0)
    words = [random.integers(60, size=15) for _ in range(120)]
    X = [[{"word": str(word)} for word in own] for own in words]
    Y = [["NAME" if word < 3 else "O" for word in own] for own in words]
    assert StructuredSVM(Chain()).fit(X[:80], Y[:80]).predict(X[80:]) == Y[80:]


def test_a_warm_start_keeps_the_chosen_c(capsys):
    X, Y = noisy_chains(40, 0.7)
    svm = StructuredSVM(Chain(), tol=0.1, warm_start=True).fit(X, Y)
    C = svm.C_
    assert svm.set_params(tol=1e-3, verbose=True).fit(X, Y).C_ == C
    assert "held-out" not in capsys.readouterr().out


def test_other_text_is_refused():
    with pytest.raises(OptionError, match='C must be "auto" or a positive'):
        StructuredSVM(Chain(), "best").fit([], [])


def test_scene_labels(real_data):
    file = np.load(real_data / "scene-labels.npz")
    svm = StructuredSVM(MultiLabel(6)).fit(file["X_train"], file["Y_train"])
    assert np.mean(np.array(svm.predict(file["X_test"])) != file["Y_test"]) < 0.11
