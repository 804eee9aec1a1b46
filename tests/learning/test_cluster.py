import os
import signal
import socket

import pytest
from tiny_data import TASKS, estimator, examples, trained

from visionstruct.errors import VisionStructError
from visionstruct.learning.progress import Progress
from visionstruct.ssvm import workers


@pytest.fixture(scope="module")
def client(require):
    distributed = require("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as connected:
        yield connected


def objectives(model):
    return [fit.certificate.primal for fit in model.training_.fits]


@pytest.mark.parametrize("task", TASKS)
def test_the_objective_matches_the_local_one(task, client, tmp_path, monkeypatch):
    scheduler = client if task == "segment" else client.scheduler.address
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path))
    remote = trained(task, scheduler=scheduler, tol=0.02)
    assert remote.training_.settings["solver"] == "one-slack"
    assert objectives(remote) == pytest.approx(objectives(trained(task, tol=1e-3)), rel=0.021)


def test_killing_a_worker_mid_fit_loses_nothing(client):
    class Killer(Progress):
        victim = None

        def bounds(self, title, certificate):
            if certificate.passes == 2:
                holding = [address for address, keys in client.has_what().items() if keys]
                assert len(holding) == 2
                self.victim = client.run(os.getpid)[holding[0]]
                os.kill(self.victim, signal.SIGKILL)

    killer = Killer()
    model = estimator("segment", scheduler=client, progress=killer).fit(*examples("segment"))
    certificate, local = model.training_.fits[0].certificate, trained("segment", tol=1e-4)
    assert killer.victim not in client.run(os.getpid).values()
    assert certificate.status == "converged"
    assert certificate.passes > 2
    assert certificate.dual <= objectives(local)[0] <= certificate.primal * 1.0001


def test_an_unreachable_scheduler_is_a_clear_error(require, monkeypatch):
    require("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(VisionStructError, match="cannot reach the scheduler"):
            trained("segment", scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
