"""The labels, checkpoints and predictions that a release left on disk open whole."""

import json
import shutil

import pytest
from frozen_folders import FOLDER, TASK_OF, TRAINING, documents_in, labels_in, training

from visionstruct import load
from visionstruct.datasets.files.outputs import Outputs
from visionstruct.persistence.archive import read_archive

pytestmark = pytest.mark.slow


def recorded(name):
    return json.loads((FOLDER / name / "recorded.json").read_text("utf-8"))


@pytest.mark.parametrize("name", TASK_OF)
def test_train_and_the_page_read_every_frozen_label(name, start, tmp_path):
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    assert labels_in(name, folder) == recorded(name)["labels"]
    server, page = (
        start(TASK_OF[name], "label", folder / "images", "--no-browser"),
        recorded(name)["page"],
    )
    state = server.call("about") | server.call("state")
    state["classes"] = [{key: one[key] for key in page["classes"][0]} for one in state["classes"]]
    assert {key: state[key] for key in page} == page
    documents = documents_in(server)
    assert not any("fault" in one for one in documents)
    assert documents == recorded(name).get("documents", documents)
    assert labels_in(name, folder) == recorded(name)["labels"]


def test_a_frozen_check_gives_the_same_total(start, tmp_path):
    folder = shutil.copytree(FOLDER / "localize-3", tmp_path / "own") / "images"
    found, frozen = (
        start("localize", "label", folder, "--no-browser").call("check"),
        recorded("localize-3")["check"],
    )
    assert (found["checked"], found["queue"]) == (3, frozen["queue"])
    assert found["rows"] == [pytest.approx(row) for row in frozen["rows"]]


def test_a_frozen_step_is_undone(start, tmp_path):
    folder = shutil.copytree(FOLDER / "localize-2", tmp_path / "own") / "images"
    server = start("localize", "label", folder, "--no-browser")
    assert server.operate("undo")["what"] == "merge"
    assert list(server.classes()) == ["coin", "cup", "mug"]
    assert 3 in [one["class"] for one in server.document(0)["items"]]


@pytest.mark.parametrize("name", TRAINING)
def test_a_frozen_checkpoint_resumes(name, command, tmp_path):
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    assert read_archive(folder / "stopped.model.checkpoint", "checkpoint")["state"]
    resumed = command(*training(name, folder), "--resume")
    assert resumed.status == 0, resumed.err
    assert load(folder / "stopped.model").training_.fits[0].certificate.status == "converged"


def test_a_frozen_prediction_is_told_from_a_users_file():
    assert Outputs(FOLDER / "classify-1/predictions").is_untouched("predictions.csv")
