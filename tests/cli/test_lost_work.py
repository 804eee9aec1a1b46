"""Nothing unfinished, and nothing that learned nothing, takes a finished model's place."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from tiny_data import TASKS, estimator, examples, fitted

from visionstruct import load
from visionstruct.errors import ModelError, NothingLearned
from visionstruct.tasks.progress import Progress

pytestmark = pytest.mark.slow


@pytest.fixture
def finished(tmp_path):
    def save(task):
        fitted(task).save(tmp_path / "m")
        return tmp_path / "m", (tmp_path / "m").read_bytes()

    return save


@pytest.mark.parametrize("task", TASKS)
def test_a_stopped_run_leaves_the_finished_model(task, finished, folders, command):
    path, before = finished(task)
    grid = [] if task == "classify" else ["--grid", 20]
    done = command(task, "train", folders[task], "--model", path, "--max-time", 1e-6, *grid)
    assert (done.status, "--resume continues" in done.err) == (1, True)
    assert path.read_bytes() == before


def test_python_saves_a_stopped_model_only_where_no_finished_one_is(finished, tmp_path):
    class Impatient(Progress):
        def bounds(self, title, certificate):
            self.interrupted = certificate.gap < 0.5

    with pytest.warns(UserWarning, match="interrupted"):
        model = estimator("classify", progress=Impatient(), tol=1e-9).fit(*examples("classify"))
    path, before = finished("classify")
    with pytest.raises(ModelError, match="holds a finished model"):
        model.save(path)
    assert path.read_bytes() == before
    model.save(tmp_path / "early")
    load(tmp_path / "early").save(tmp_path / "early")
    with pytest.raises(ModelError, match="holds a finished model"):
        load(tmp_path / "early").save(path)


def test_resuming_without_a_checkpoint_leaves_the_finished_model(finished, folders, command):
    path, before = finished("classify")
    done = command("classify", "train", folders["classify"], "--model", path, "--resume")
    assert (done.status, "no checkpoint" in done.err) == (1, True)
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_kill_in_the_middle_of_the_save_leaves_the_earlier_file(finished):
    path, before = finished("classify")
    script = (
        "import os, sys, numpy, visionstruct\n"
        "model, save, calls = visionstruct.load(sys.argv[1]), numpy.save, []\n"
        "def dying(*a, **k):\n"
        "    calls.append(save(*a, **k))\n"
        "    len(calls) == 3 and os.kill(os.getpid(), 9)\n"
        "numpy.save = dying\n"
        "model.save(sys.argv[1])\n"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before
    load(path).save(path)


def test_strokes_that_nothing_in_the_image_explains_are_an_error():
    images = [np.full((48, 64), 90 + n, np.uint8) for n in range(4)]
    strokes = np.zeros((4, 48, 64), np.uint8)
    for n, own in enumerate(strokes):
        own[5:40:6, 4:60] = 1
        own[8 + 6 * n, 10 * n + 5 : 10 * n + 12] = 2
    with pytest.raises(NothingLearned, match="learned nothing"):
        estimator("segment", strokes=True, grid="auto").fit(images, strokes)
