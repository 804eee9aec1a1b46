"""Labels and features as users have them: text, dicts, -1 and +1, gaps and empty sequences."""

import numpy as np
import pytest
from sklearn.base import clone
from small_models import accuracy, noisy_chains
from small_problems import class_case

from visionstruct import StructuredSVM, check_problem, load
from visionstruct.errors import DataError, OptionError, ProblemError
from visionstruct.problems import Chain, Graph, Multiclass, MultiLabel

SIGNS = np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]])
INPUTS = {
    Multiclass: (SIGNS.reshape(-1, 1), SIGNS.ravel()),
    Chain: (SIGNS[..., None], SIGNS),
    Graph: ([(y[:, None], [(0, 1)]) for y in SIGNS], SIGNS),
    MultiLabel: (SIGNS, SIGNS),
}
SENTENCES = "the dog barks", "a cat sleeps", "dogs bark"
TAGS = [["DET", "NOUN", "VERB"], ["DET", "NOUN", "VERB"], ["NOUN", "VERB"]]


def words(*sentences):
    return [[{"word": word} for word in sentence.split()] for sentence in sentences]


@pytest.mark.parametrize("model", INPUTS)
def test_minus_one_and_one_are_two_classes_or_refused(model):
    X, Y = INPUTS[model]
    with pytest.raises(ProblemError, match=r"-1 means unlabelled.*\(y \+ 1\) // 2"):
        StructuredSVM(model(2)).fit(X, Y)
    if model is not MultiLabel:
        svm = StructuredSVM(model()).fit(X, Y)
        assert (svm.classes_.tolist(), accuracy(svm, X, Y), svm.score(X, Y)) == ([-1, 1], 1, 0)
        assert svm.score(X, -Y) == -np.size(Y[0])


@pytest.mark.parametrize("model", INPUTS)
def test_one_class_is_refused_however_it_comes_about(model):
    X, Y = INPUTS[model]
    for labels in (0 * Y, 0 * Y + 1, np.minimum(Y, 0)):
        with pytest.raises(ProblemError, match="two classes or more, and the labels hold only"):
            StructuredSVM(model(2)).fit(X, labels)
    with pytest.raises(ProblemError, match="leave only the class 1"):
        StructuredSVM(model(2, class_weight=[0, 1])).fit(X, Y > 0)
    with pytest.raises(ProblemError, match="leave only the class 0"):
        StructuredSVM(model(2)).fit(X, Y > 0, np.arange(len(Y)) == len(Y) - 1)


def test_minus_one_beside_zero_and_one_is_refused_where_it_may_be_a_class():
    X, y = np.eye(3), [-1, 0, 1]
    for model in (Multiclass(), Multiclass(3)):
        with pytest.raises(ProblemError, match=r"add 1 to every label.*Multiclass\(2\)"):
            StructuredSVM(model).fit(X, y)
    assert StructuredSVM(Multiclass(2)).fit(X, y).predict(X[1:]) == [0, 1]


def test_score_leaves_out_what_has_no_label():
    X, Y = noisy_chains(20, 1.0)
    svm = StructuredSVM(Chain(3), 1).fit(X, Y)
    more = [*X, X[0], np.zeros((0, 3))], [*Y, np.full(12, -1), []]
    assert svm.score(*more) == svm.score(X, Y) < 0
    with pytest.raises(DataError, match="nothing to score"):
        svm.score(X[:1], [[None] * 12])


def test_a_number_that_training_did_not_see_is_a_mistake_unless_the_states_were_given():
    X, y = np.eye(3), [0, 1, 2]
    assert StructuredSVM(Multiclass()).fit(X[:2], y[:2]).score(X, y) == pytest.approx(-1 / 3)
    with pytest.raises(ProblemError, match="example 2: the state 2 is out of range"):
        StructuredSVM(Multiclass(2)).fit(X[:2], y[:2]).score(X, y)


def test_score_does_not_hide_a_loss_that_is_nan():
    case = class_case()
    svm = StructuredSVM(case.problem, 1).fit(case.xs, case.ys)
    case.problem.costs[0] = np.nan
    assert np.isnan(svm.score(case.xs, case.ys))


def test_text_labels_and_dicts_are_saved_with_the_model(tmp_path):
    problem = Chain(class_weight={"VERB": 2}, forbidden={("DET", "DET")})
    check_problem(problem, words(*SENTENCES), TAGS)
    svm = StructuredSVM(problem).fit(words(*SENTENCES), TAGS)
    svm.save(tmp_path / "tagger")
    loaded, new = load(tmp_path / "tagger"), words("the heron sleeps", "")
    for model in (svm, loaded, clone(loaded).fit(words(*SENTENCES), TAGS)):
        assert model.predict(new) == [TAGS[0], []]
        assert (model.classes_.tolist(), model.C_) == (["DET", "NOUN", "VERB"], svm.C_)
        assert model.feature_names_[:2] == ("word=the", "word=dog")
        assert model.predict_top(new, 2)[0][0][0] == TAGS[0]
        assert model.score(new[:1], [["DET", "ADJ", "NOUN"]]) == -2
        assert model.score(new[:1], [[None, "NOUN", "VERB"]]) == 0


def test_each_form_of_feature_is_the_array_that_it_stands_for():
    first = {"a": "x", "b": 2.5, "c": True, "d": False, "e": ["p", "q"], "f": {"g": 3}, "h": None}
    svm = StructuredSVM(Chain(), 10).fit([[first, ["a=x", "z"], {}]], [[5, 7, 5]])
    assert svm.feature_names_ == ("a=x", "b", "c", "d", "e=p", "e=q", "f=g", "z")
    rows = [[1, 2.5, 1, 0, 1, 1, 3, 0], [1, 0, 0, 0, 0, 0, 0, 1], [0] * 8]
    assert svm.w_ == pytest.approx(StructuredSVM(Chain(2), 10).fit([rows], [[0, 1, 0]]).w_)
    assert svm.predict([[first, ["a=x", "z", "unseen"]]])[0].tolist() == [5, 7]


def test_the_other_models_take_dicts_and_text():
    X, names = [{"legs": 4}, {"wings": 2}], ["cat", "hen"]
    for labels in (names, np.array(names), np.array(names, object), [False, True]):
        assert StructuredSVM(Multiclass()).fit(np.array(X), labels).predict(X) == list(labels)
    assert StructuredSVM(Graph()).fit([(X, [(0, 1)])], [names]).predict([(X, [])]) == [names]
    assert np.array_equal(StructuredSVM(MultiLabel(2)).fit(X, np.eye(2)).predict(X), np.eye(2))


def test_an_empty_sequence_has_an_empty_labelling():
    X, Y = noisy_chains(10, 0.3)
    svm = StructuredSVM(Chain(), 10).fit([[], *X, np.zeros((0, 3))], [[], *Y, []])
    assert svm.primal_ == pytest.approx(StructuredSVM(Chain(), 100 / 12).fit(X, Y).primal_, 2e-3)
    assert [len(y) for y in svm.predict([[], X[0], np.zeros((0, 3))])] == [0, 12, 0]
    assert svm.predict([[]])[0].tolist() == svm.predict_top([[]])[0][0][0].tolist() == []
    assert svm.decision_function([[]])[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("problem", "X", "Y", "error", "message"),
    [
        (Chain(2), words(*SENTENCES), TAGS, ProblemError, "2 states, but there are 3 labels"),
        (Chain(), [[{"a": object()}] * 2], [[0, 1]], ProblemError, "example 0: the feature 'a'"),
        (Chain(), [[{"a": np.nan}] * 2], [[0, 1]], ProblemError, "example 0: .*NaN"),
        (Chain(), [["the", "dog"]], [[0, 1]], ProblemError, "example 0: .*numbers"),
        (Chain(), words("a b", "c"), [["A", "B"], []], ProblemError, "example 1: .*shape"),
        (Chain(), words("a b"), [[0.5, 1.5]], ProblemError, "whole numbers"),
        (Chain(2), words("a b c"), [[0.5, 1, None]], ProblemError, "example 0: .*whole numbers"),
        (Chain(), words("a b"), [[None, None]], ProblemError, "no example has a label"),
        (Chain(forbidden=[("DET", "ADJ")]), words(*SENTENCES), TAGS, OptionError, "'ADJ'"),
        (Chain(forbidden=("DET", "VERB")), words(*SENTENCES), TAGS, OptionError, "list of pairs"),
        (Chain(class_weight={"det": 2}), words(*SENTENCES), TAGS, OptionError, "'det'"),
        (Chain(forbidden=[("NOUN", "VERB")]), words(*SENTENCES), TAGS, ProblemError, "1 and 2"),
    ],
)
def test_a_mistake_is_named(problem, X, Y, error, message):
    with pytest.raises(error, match=message):
        StructuredSVM(problem).fit(X, Y)


def test_inputs_and_labels_of_another_kind_are_refused_after_training():
    svm = StructuredSVM(Chain()).fit(words(*SENTENCES), TAGS)
    with pytest.raises(ProblemError, match=r"example 0: .*dict"):
        svm.predict([np.ones((2, 8))])
    with pytest.raises(ProblemError, match=r"example 0: .*same kind"):
        svm.score(words("dogs bark"), [[1, 2]])
