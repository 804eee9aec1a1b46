"""Run this file to freeze a model that tests/models/problems lacks."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from small_models import MODELS, chain_case
from small_problems import class_case

from visionstruct import StructuredSVM, load
from visionstruct.cli.main import main
from visionstruct.errors import ModelError
from visionstruct.problems import Chain, MultiLabel, Regions, grid_edges

FOLDER = Path(__file__).parents[1] / "models/problems"
FROZEN = {
    name: FOLDER / f"{name}-1.model" for name in ("multiclass", "chain", "tree", "table", "potts")
}
TAGGER, TAGS = FOLDER / "tagger-2.model", [["DET", "NOUN", "VERB"]]
REGIONS = FOLDER / "regions-1.model"


def pair(a, b):
    """Two regions and their union, each measured by how far its area is from 1."""
    return [[abs(area - 1)] for area in (a, b, a + b)], [2, 2, -1]


def predictions(svm, name, rows):
    """On inputs of the model's form, cut from an array of shape (12, 4, 3)."""
    xs = rows if name == "chain" else rows.reshape(-1, 3)
    if name in ("table", "potts"):
        xs = [(x, grid_edges((2, 2), 8), abs(x).reshape(6, 2)) for x in rows]
    return np.array(svm.predict(xs))


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_model_predicts_the_same_and_again_once_saved_anew(name, tmp_path):
    recorded, svm = np.load(FROZEN[name].with_suffix(".npz")), load(FROZEN[name])
    svm.save(tmp_path / "again")
    for model in (svm, load(tmp_path / "again")):
        assert np.array_equal(predictions(model, name, recorded["rows"]), recorded["outputs"])
        assert (model.C, model.C_, model.certificate_.status) == (10, 10, "converged")
        assert model.classes_.tolist() == list(range(2 if name == "tree" else 3))


def test_frozen_regions_split_and_merge_as_they_did():
    found = load(REGIONS).predict([pair(0.9, 1.2), pair(0.4, 0.7)])
    assert np.array_equal(found, [[1, 1, 0], [0, 0, 1]])


def test_a_frozen_tagger_keeps_its_features_labels_and_forbidden_transitions():
    svm = load(TAGGER)
    assert svm.predict([[{"word": "the"}, {"word": "the"}, {"word": "barks"}]]) == TAGS
    assert (svm.C, svm.feature_names_) == ("auto", ("word=the", "word=dog", "word=barks"))


def test_a_loaded_model_is_whole_and_can_be_fitted_again(tmp_path):
    case = MODELS["tree"]()
    problem = MultiLabel(np.int64(4), "tree", class_weight=range(1, 3))
    svm = StructuredSVM(problem, np.float64(3), slack="squared", callback=id).fit(case.xs, case.ys)
    svm.save(tmp_path / "tags.model")
    loaded = load(tmp_path / "tags.model")
    assert (loaded.history_, loaded.slack, loaded.problem.tree) == (svm.history_, "squared", None)
    assert loaded.score(case.xs, case.ys) == svm.score(case.xs, case.ys)
    assert np.array_equal(clone(loaded).fit(case.xs, case.ys).w_, svm.w_)


def test_only_a_fitted_built_in_problem_is_saved(tmp_path):
    with pytest.raises(NotFittedError):
        StructuredSVM(Chain(3)).save(tmp_path / "model")
    for case, problem in ((class_case(), None), (chain_case(), type("Mine", (Chain,), {})(3))):
        with pytest.raises(ModelError, match="holds no code"):
            StructuredSVM(problem or case.problem).fit(case.xs, case.ys).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_file_with_impossible_parameters_is_refused(tmp_path):
    with zipfile.ZipFile(FROZEN["chain"]) as old, zipfile.ZipFile(tmp_path / "bad", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"n_states": 3', b'"n_states": -3'))
    with pytest.raises(ModelError, match="damaged"):
        load(tmp_path / "bad")


def test_the_commands_say_what_the_file_holds(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(
            [
                "segment",
                "predict",
                str(FROZEN["chain"]),
                str(tmp_path),
                "--out",
                str(tmp_path / "out"),
            ]
        )
    assert "StructuredSVM" in capsys.readouterr().err


if __name__ == "__main__":
    if not REGIONS.exists():
        forests = [pair(1, 1), pair(0.5, 0.5)]
        StructuredSVM(Regions(), 100).fit(forests, [[1, 1, 0], [0, 0, 1]]).save(REGIONS)
    if not TAGGER.exists():
        words = [[{"word": word} for word in ("the", "dog", "barks")]]
        StructuredSVM(Chain(forbidden=[("DET", "DET")])).fit(words, TAGS).save(TAGGER)
    for name, path in FROZEN.items():
        if not path.exists():
            case, rows = MODELS[name](), np.random.default_rng(1).normal(size=(12, 4, 3))
            svm = StructuredSVM(case.problem, 10).fit(case.xs, case.ys)
            svm.save(path)
            np.savez(path.with_suffix(".npz"), rows=rows, outputs=predictions(svm, name, rows))
