"""What differs on Windows, macOS and GPUs, simulated from those libraries' documentation."""

import mimetypes
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from tiny_data import estimator

from visionstruct.features.backbones import dinov2
from visionstruct.learning import estimator as estimators
from visionstruct.persistence import files
from visionstruct.server.jobs import Job
from visionstruct.server.routes import Routes
from visionstruct.ssvm.worker_choice import open_workers


def test_scripts_keep_their_type_whatever_the_registry_says():
    mimetypes.add_type("text/plain", ".js")
    Routes(SimpleNamespace(assistant=None, labels=None)).all()
    assert mimetypes.guess_type("page.js")[0] == "text/javascript"


def test_on_windows_a_save_waits_for_a_reader(tmp_path, monkeypatch):
    refusals, replace = [PermissionError] * 2, Path.replace

    def held_open(scratch, path):
        if refusals:
            raise refusals.pop()
        return replace(scratch, path)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", held_open)
    with files.atomic_write(tmp_path / "a") as stream:
        stream.write(b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_stopping_a_job_ends_its_workers_too_with_no_process_group(tmp_path):
    worker = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
    script = f"import subprocess, sys; w = {worker}; print(w.pid, flush=True); w.wait()"
    job = Job(tmp_path, "train")
    job.prepare()
    job.start([["timeit", "-n", 1, script]], {})
    while not (lines := job.state()["lines"]):
        time.sleep(0.05)
    process = psutil.Process(int(lines[0]))
    job.stop()
    while job.state()["status"] == "running":
        time.sleep(0.05)
    assert job.state()["status"] == "stopped" and job.made is None
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.time() < process.create_time() + 120
            time.sleep(0.05)


def test_workers_hold_accelerate_to_one_thread(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    with open_workers(2) as workers:
        assert list(workers.map(os.getenv, ["VECLIB_MAXIMUM_THREADS"])) == ["1"]


def runner(monkeypatch, available, used, run=None):
    calls = []
    session = SimpleNamespace(get_providers=lambda: [used], run=run)
    runtime = SimpleNamespace(
        SessionOptions=SimpleNamespace,
        get_available_providers=lambda: [available, "CPUExecutionProvider"],
        preload_dlls=lambda: calls.append("preload"),
        InferenceSession=lambda *_: calls.append("session") or session,
    )
    monkeypatch.setattr(dinov2, "onnxruntime", runtime)
    monkeypatch.setattr(dinov2, "load_file", lambda _: {})
    monkeypatch.setattr(dinov2, "_Graph", lambda *_: SimpleNamespace(serialized=bytes))
    return dinov2.dinov2_runner({"patch_size": 1}, Path()), calls


def test_cuda_is_preloaded_and_a_fall_back_to_the_cpu_is_said(monkeypatch):
    with pytest.warns(UserWarning, match="could not start its CUDA"):
        calls = runner(monkeypatch, "CUDAExecutionProvider", "CPUExecutionProvider")[1]
    assert calls == ["preload", "session"]


def test_directml_runs_one_picture_at_a_time(monkeypatch):
    both, met = threading.Barrier(2, timeout=0.2), []

    def run(*_):
        try:
            met.append(both.wait())
        except threading.BrokenBarrierError:
            met.append(None)
        return [np.zeros((1, 2, 3))]

    network = runner(monkeypatch, *["DmlExecutionProvider"] * 2, run)[0]
    threads = [threading.Thread(target=network.run, args=[np.zeros((1, 1, 3))]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert met == [None, None]


@pytest.mark.parametrize("features", ["resnet18", "dinov2-base", "timm/other.a1"])
def test_weights_names_the_folder_of_any_network(monkeypatch, tmp_path, features):
    monkeypatch.setattr(estimators, "open_backbone", lambda name, *_: name)
    assert estimator("classify", features=features)._open_backbone(features) == features
    moved = estimator("classify", features=features, weights=tmp_path)
    assert moved._open_backbone(features) == str(tmp_path)
