"""pystruct's ChainCRF under its block-coordinate Frank-Wolfe solver, on the same objective."""

import sys
import time

import numpy as np
from pystruct.learners import FrankWolfeSSVM
from pystruct.models import ChainCRF
from pystruct.utils import objective_primal
from stopwatch import Stopwatch

CHECK_EVERY = 10  # passes

stored = np.load(sys.argv[1])
starts = np.cumsum(stored["lengths"])[:-1]
X = np.split(np.column_stack([stored["X"], np.ones(len(stored["X"]))]), starts)
Y, c = np.split(stored["y"], starts), float(stored["C"]) / len(stored["lengths"])


def check(solver: FrankWolfeSSVM, iteration: object) -> None:
    if isinstance(iteration, int) and iteration % CHECK_EVERY == 0:
        paused = time.perf_counter()
        objective = objective_primal(solver.model, solver.w, X, Y, c, variant="n_slack")
        watch.started += time.perf_counter() - paused
        watch.record(objective)


solver = FrankWolfeSSVM(
    ChainCRF(), C=c, max_iter=10**5, tol=0, check_dual_every=10**5, logger=check, random_state=0
)
watch = Stopwatch([float(stored["target"])], 120)
watch.run(lambda: solver.fit(X, Y))
