"""The labels, checkpoints and predictions that a release left on disk open whole."""

import json
import shutil

import pytest
from frozen_folders import FOLDER, TASK_OF, TRAINING, labels_in, training

from visionstruct import load
from visionstruct.datasets.files.outputs import Outputs
from visionstruct.persistence.archive import read_archive


def recorded(name):
    return json.loads((FOLDER / name / "recorded.json").read_text("utf-8"))


@pytest.mark.parametrize("name", TASK_OF)
def test_train_and_the_page_read_every_frozen_label(name, start, tmp_path):
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    assert labels_in(name, folder) == recorded(name)["labels"]
    state = start(TASK_OF[name], "label", folder / "images", "--no-browser").call("state")
    assert {key: state[key] for key in recorded(name)["page"]} == recorded(name)["page"]
    assert labels_in(name, folder) == recorded(name)["labels"]


@pytest.mark.parametrize("name", TRAINING)
@pytest.mark.slow
def test_a_frozen_checkpoint_resumes(name, command, tmp_path):
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    assert read_archive(folder / "stopped.model.checkpoint", "checkpoint")["state"]
    resumed = command(*training(name, folder), "--resume")
    assert resumed.status == 0, resumed.err
    assert load(folder / "stopped.model").training_.fits[0].certificate.status == "converged"


def test_a_frozen_prediction_is_told_from_a_users_file():
    assert Outputs(FOLDER / "classify-1/predictions").is_untouched("predictions.csv")
