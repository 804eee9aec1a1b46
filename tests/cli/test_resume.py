import os
import signal
import subprocess
import sys

import pytest

from visionstruct import load

pytestmark = pytest.mark.slow

FIRST_STEP = "choosing C"


@pytest.fixture
def train(folders, tmp_path):
    """Enough passes that a signal arrives mid-fit."""
    return [
        "segment",
        "train",
        folders["segment"],
        "--model",
        tmp_path / "m",
        "--grid",
        "24",
        "--solver",
        "one-slack",
        "--tol",
        "1e-4",
        "--verbose",
    ]


def certificate(path):
    return load(path).training_.fits[0].certificate


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_signalled_process_resumes_to_the_same_objective(name, command, train, tmp_path):
    arguments = [sys.executable, "-m", "visionstruct", *train, "--jobs", "2"]
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        # A slow step prints several lines, so only a later step shows that the first is saved.
        next(line for line in process.stderr if "all images" in line)
        if name == "SIGINT":  # a terminal sends Ctrl-C to the workers too
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.kill()
        # This returns only once the workers, which share the pipe, are gone too.
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if name == "SIGINT" else -signal.SIGKILL)
    assert (tmp_path / "m").exists() == (name == "SIGINT")
    assert (tmp_path / "m.checkpoint").exists()

    resuming = command(*train, "--resume")
    assert (resuming.status, FIRST_STEP in resuming.err) == (0, False)
    resumed = certificate(tmp_path / "m")
    assert not (tmp_path / "m.checkpoint").exists()
    assert FIRST_STEP in command(*train).err
    assert resumed.status == "converged"
    assert resumed.primal == pytest.approx(certificate(tmp_path / "m").primal, rel=1e-4)


@pytest.mark.parametrize("task", ["classify", "segment", "localize"])
def test_max_time_saves_a_model_and_each_resume_builds_on_the_last(
    task, command, folders, tmp_path
):
    train = [task, "train", folders[task], "--model", tmp_path / "m", "-C", 300]
    train += [] if task == "classify" else ["--grid", 16]
    stopped = command(*train, "--max-time", 1e-6)
    for _ in range(20):  # a pass at a time, until there is something worth writing
        if stopped.status:
            assert "before the model had learned anything" in stopped.err
            assert not (tmp_path / "m").exists()
            stopped = command(*train, "--max-time", 1e-6, "--resume")
    assert (stopped.status, "time limit" in stopped.err) == (0, True)
    first = certificate(tmp_path / "m")
    assert first.status == "max_time"
    assert command(*train, "--max-time", 1e-6, "--resume").status == 0
    assert certificate(tmp_path / "m").dual > first.dual

    for change, named in [(["--seed", 1], "seed"), (["--split", "test"], "images")]:
        refused = command(*train, "--resume", *change)
        assert (refused.status, f"differs in: {named}" in refused.err) == (1, True)
    command(*train, "--resume")
    resumed = certificate(tmp_path / "m")
    command(*train)
    assert resumed.primal == pytest.approx(certificate(tmp_path / "m").primal, rel=0.01)


def test_a_killed_worker_ends_in_one_line_and_the_fit_resumes(
    command, folders, tmp_path, monkeypatch
):
    from visionstruct.cli.progress import TerminalProgress
    from visionstruct.ssvm.workers import Processes

    pools, start = [], Processes.__init__

    def kill(self, title, certificate):
        pools[-1].executors[0].submit(os._exit, 1).exception()

    train = "classify", "train", folders["classify"], "--model", tmp_path / "m", "-C", 300
    train += "--solver", "one-slack", "--no-mirror", "--jobs"
    with monkeypatch.context() as patch:
        patch.setattr(Processes, "__init__", lambda pool, n: pools.append(pool) or start(pool, n))
        patch.setattr(TerminalProgress, "bounds", kill)
        patch.setattr("visionstruct.learning.checkpoint.SECONDS_BETWEEN_SAVES", 0)
        stopped = command(*train, 2)
    assert stopped.status == 1
    assert "worker process died" in stopped.err and "--resume" in stopped.err.splitlines()[-1]
    assert (tmp_path / "m.checkpoint").exists()
    assert command(*train, 1, "--resume").status == 0
