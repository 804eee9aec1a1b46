import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from tiny_data import TASKS, trained

from visionstruct.errors import VisionStructError
from visionstruct.learning.progress import Progress
from visionstruct.ssvm import cluster as clusters

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def client(require):
    distributed = require("distributed")
    with (
        distributed.LocalCluster(n_workers=2, **LOCAL) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


def objectives(model):
    return [fit.certificate.primal for fit in model.training_.fits]


@pytest.mark.parametrize("task", TASKS)
def test_the_objective_matches_the_local_one(task, client, tmp_path, monkeypatch):
    scheduler = client if task == "segment" else client.scheduler.address
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path))
    # Rough fits choose the loss and the hard negatives, so another solver may pose another problem.
    same = {"segment": {"loss": "hamming"}, "localize": {"solver": "one-slack"}}.get(task, {})
    remote = trained(task, scheduler=scheduler, tol=0.02, **same)
    assert remote.training_.settings["solver"] == "one-slack"
    assert objectives(remote) == pytest.approx(
        objectives(trained(task, tol=1e-3, **same)), rel=0.021
    )


def test_killing_a_worker_mid_fit_loses_nothing(client):
    class Killer(Progress):
        victim = None

        def bounds(self, title, certificate):
            if certificate.passes == 2 and not self.victim:
                holding = [address for address, keys in client.has_what().items() if keys]
                assert len(holding) == 2
                self.victim = client.run(os.getpid)[holding[0]]
                os.kill(self.victim, signal.SIGKILL)

    killer = Killer()
    model = trained("segment", scheduler=client, progress=killer, loss="hamming")  # so, one fit
    certificate, local = (
        model.training_.fits[0].certificate,
        trained("segment", tol=1e-4, loss="hamming"),
    )
    assert killer.victim not in client.run(os.getpid).values()
    assert certificate.status == "converged"
    assert certificate.passes > 2
    assert certificate.dual <= objectives(local)[0] <= certificate.primal * 1.0001


@pytest.mark.parametrize("by_address", [False, True])
def test_an_adaptive_cluster_starts_workers_and_again_after_a_pause(require, by_address):
    distributed = require("distributed")
    with (
        distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        with clusters.open_cluster(cluster.scheduler_address if by_address else client) as workers:
            assert list(workers.map(abs, [-1, -2])) == [1, 2]
            while client.nthreads():
                time.sleep(0.05)
            with workers.host([list, list]) as broadcast:
                broadcast("append", 7)
                time.sleep(0.6)  # idle for long enough to be scaled down
                assert broadcast("copy") == [[7], [7]]


def test_a_scheduler_without_workers_is_a_clear_error(require, monkeypatch):
    distributed = require("distributed")
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.5)
    with (
        distributed.LocalCluster(n_workers=0, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(VisionStructError, match="has no workers"),
    ):
        trained("segment", scheduler=client)


def test_an_unreachable_scheduler_is_a_clear_error(require, monkeypatch):
    require("distributed")
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(VisionStructError, match="cannot reach the scheduler"):
            trained("segment", scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


@pytest.fixture
def own_cluster(require, tmp_path):
    """A scheduler and one worker, each a process that a test may kill."""
    distributed, file = require("distributed"), str(tmp_path / "scheduler.json")
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    roles = {"scheduler": ["--port", "0"], "worker": ["--no-nanny", "--nthreads", "1"]}
    processes = {
        role: subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{role}", *shared, *own],
            stderr=subprocess.DEVNULL,
        )
        for role, own in roles.items()
    }
    try:
        with distributed.Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_a_lost_cluster_ends_the_fit_and_it_resumes(
    role, own_cluster, tmp_path, monkeypatch, capfd
):
    address, processes = own_cluster

    class Killer(Progress):
        def bounds(self, title, certificate):
            if certificate.passes == 2:
                processes[role].kill()

    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 2)
    monkeypatch.setattr("visionstruct.learning.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    options = {"solver": "one-slack", "checkpoint": tmp_path / "checkpoint", "mirror": False}
    with pytest.raises(VisionStructError, match=f"{role} (died|was lost)"):
        trained("classify", scheduler=address, progress=Killer(), **options)
    assert "Traceback" not in capfd.readouterr().err
    assert trained("classify", resume=True, **options).training_.fits[0].certificate.gap <= 0.01
