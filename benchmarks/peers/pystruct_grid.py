"""pystruct's one-slack solver, with its cache, on the grid problem cut by PyMaxflow.

Its own sign constraints make it stop far from the optimum, so the oracle clips the weights instead.
"""

import sys
from pathlib import Path

import maxflow
import numpy as np
from pystruct.learners import OneSlackSSVM
from pystruct.models import StructuredModel
from stopwatch import Stopwatch

folder = Path(sys.argv[1])
stored = np.load(str(folder / "problem.npz"))
C, used, contrasts = float(stored["C"]), stored["used"], int(stored["contrasts"])
STEPS = stored["steps"].tolist()


class Grid:
    def __init__(self, channels: np.ndarray) -> None:
        sites = np.arange(channels[0].size).reshape(channels[0].shape)
        wide = np.pad(sites, 1, constant_values=-1)
        rows, columns = sites.shape
        ends = np.array([wide[1 + y :, 1 + x :][:rows, :columns].ravel() for y, x in STEPS])
        direction, self.first = np.nonzero(ends >= 0)
        self.second = ends[ends >= 0]
        ties = channels[: len(STEPS) * contrasts].reshape(len(STEPS), contrasts, -1)
        steps = ties[direction, :, self.first].T
        self.edges = np.vstack([np.ones(len(self.first)), steps])
        self.degrees = (
            np.array([np.bincount(end, minlength=sites.size) for end in (self.first, self.second)])
            / 2
        )
        self.unaries = channels[len(STEPS) * contrasts :].reshape(-1, sites.size) / np.float32(
            2**0.5
        )


class Model(StructuredModel):
    def __init__(self) -> None:
        self.size_joint_feature = len(used)

    def joint_feature(self, x: Grid, y: np.ndarray) -> np.ndarray:
        spins = (2 * y - 1).astype(np.float32)
        parts = x.degrees @ spins, -x.edges @ (y[x.first] != y[x.second]), x.unaries @ spins
        return used * np.concatenate(parts) / len(y)

    def loss(self, y: np.ndarray, found: np.ndarray) -> float:
        return np.mean(y != found)

    def loss_augmented_inference(
        self, x: Grid, y: np.ndarray, w: np.ndarray, relaxed: bool
    ) -> np.ndarray:
        return cut(x, y, w)[0]

    def batch_loss_augmented_inference(
        self, xs: list, ys: list, w: np.ndarray, relaxed: bool
    ) -> list:
        found, risk = zip(*[cut(x, y, w) for x, y in zip(xs, ys)])  # noqa: B905
        watch.record(w @ w / 2 + C * np.mean(risk))
        return list(found)


def cut(x: Grid, y: np.ndarray, w: np.ndarray) -> tuple:
    gain = 2 * (w[:2] @ x.degrees + w[3 + contrasts :].astype(np.float32) @ x.unaries) + 1 - 2 * y
    costs = np.maximum(w[2 : 3 + contrasts], 0) @ x.edges
    graph = maxflow.GraphFloat(len(y), len(costs))
    sites = graph.add_nodes(len(y))
    graph.add_edges(x.first, x.second, costs, costs)
    graph.add_grid_tedges(sites, np.maximum(-gain, 0), np.maximum(gain, 0))
    graph.maxflow()
    found = graph.get_grid_segments(sites).astype(np.int8)
    apart = 1.0 * (found[x.first] != found[x.second]) - (y[x.first] != y[x.second])
    return found, (gain @ (found - y) - costs @ apart) / len(y)


count = int(stored["count"])
inputs = [Grid(np.load(str(folder / f"x{n}.npy"))) for n in range(count)]
truths = [np.load(str(folder / f"y{n}.npy")).ravel() for n in range(count)]
solver = OneSlackSSVM(Model(), C=C / count, tol=1e-6, inference_cache=50)
watch = Stopwatch(stored["targets"].tolist(), 240)
watch.run(lambda: solver.fit(inputs, truths))
