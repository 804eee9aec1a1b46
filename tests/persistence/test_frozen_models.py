"""A model that a release wrote opens whole, and predicts the same."""

import importlib
import pkgutil
import re
import sys
import zipfile

import numpy as np
import pytest
from frozen_models import FOLDER, OWN
from tiny_data import TASKS, outputs

import visionstruct
from visionstruct import load
from visionstruct.features import encoders, grids
from visionstruct.features.classic import colour, gradients
from visionstruct.persistence.archive import stored_kinds
from visionstruct.persistence.legacy.cell_features import hog
from visionstruct.persistence.upgrades import UPGRADES

MODELS = sorted(FOLDER.glob("*.model"))
TUNED = re.compile(
    r"visionstruct\.(features|classify|segment|localize|sites|learning|.*\.box_layouts|.*\.graph_cut|.*\.cuts)"
)
STRUCTURAL = "VOID", "NO_", "GRID_STEPS"  # these are names of things, and not tuned


@pytest.fixture(params=MODELS, ids=lambda path: path.stem)
def path(request, require, tmp_path, monkeypatch):
    if "dinov2" in request.param.stem:
        request.getfixturevalue("downloads")
    if "resnet" in request.param.stem:
        require("transformers")
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "cache"))
    return request.param


def assert_predicts_as_recorded(model, path):
    with np.load(path.with_suffix(".npz")) as recorded:
        images, expected = list(recorded["images"]), recorded["outputs"]
    if model.task == "segment":  # another BLAS may tip a site that is on the fence
        assert np.mean(outputs(model, images) == expected) > 0.998
    else:
        assert outputs(model, images) == pytest.approx(expected, abs=2e-3)


def test_a_frozen_model_predicts_the_same_and_again_once_saved_anew(path, tmp_path):
    model = load(path, *OWN)
    assert_predicts_as_recorded(model, path)
    model.save(tmp_path / "again")
    again = load(tmp_path / "again", *OWN)
    assert_predicts_as_recorded(again, path)
    assert (again.training_, again.get_params()) == (model.training_, model.get_params())


def retuned(value):
    if isinstance(value, tuple):
        return tuple(map(retuned, value))
    return 2 * value + 1 if type(value) in (int, float) else value


def test_no_tuned_constant_reaches_a_stored_model(path, monkeypatch):
    model = load(path, *OWN)
    for module in [m for name, m in sys.modules.items() if TUNED.match(name)]:
        for name, value in vars(module).items():
            if re.fullmatch("[A-Z][A-Z_]+", name) and not name.startswith(STRUCTURAL):
                monkeypatch.setattr(module, name, retuned(value))
    assert_predicts_as_recorded(model, path)


def test_every_stored_kind_has_a_frozen_model():
    for module in pkgutil.walk_packages(visionstruct.__path__, "visionstruct."):
        if module.name != "visionstruct.nn":  # it needs torch, and stores nothing
            importlib.import_module(module.name)
    frozen = set()
    for path in FOLDER.rglob("*.model"):
        with zipfile.ZipFile(path) as archive:
            frozen.update(re.findall(r'"type": "(.+?)"', archive.read("record.json").decode()))
    assert {*stored_kinds(), *UPGRADES} == frozen


def test_each_task_has_a_frozen_model():
    assert {load(path, *OWN).task for path in MODELS} == set(TASKS)


def test_the_functions_that_stored_models_call_give_their_released_outputs():
    recorded = np.load(FOLDER / "functions-1.npz")
    lab, edges = colour.lab(recorded["pixels"]), gradients.Gradients(recorded["pixels"])
    computed = {
        "lab": lab,
        "colour_cells": colour.colour_cells(lab, (5, 6)),
        "centrality": colour.ColourModel(lab).centrality(),
        "orientations": edges.cells((5, 6), 18),
        "hog": hog(edges.cells((5, 6), 18)),
        "root_sift": gradients.root_sift(edges.cells((5, 6), 8)),
        "resample": grids.resample(lab, (5, 21)),
        "blur": grids.blur(lab, 2.5),
        "shifted": grids.shifted(lab, 2, -3),
        "positions": grids.positions((5, 6)),
        "softmax": encoders.softmax(40 * lab),
    }
    for name, values in computed.items():
        np.testing.assert_allclose(values, recorded[name], atol=1e-4, err_msg=name)
