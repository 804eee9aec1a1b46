"""Time to the same objective, beside liblinear, dlib and pystruct."""

import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from harness import peer, scratch
from sklearn.datasets import load_digits
from sklearn.svm import LinearSVC

from visionstruct import CrammerSingerSVM, Segmenter, StructuredSVM
from visionstruct.datasets.loading import open_data
from visionstruct.inference.graphs import GRID_STEPS
from visionstruct.segment.structured import learner as mask_training

SHARES = (0.01, 0.001)
REPEATS = 3  # each side's time is the best of these
Row = tuple[str, str, str, str, str]


def compared(work: str, against: str, ours: float, theirs: float | None, goal: str) -> Row:
    if theirs is None:
        return work, against, f"{ours:.3g} s; the peer never got there", "", goal
    return work, against, f"{ours:.3g} s against {theirs:.3g} s", f"{theirs / ours:.1f}×", goal


def missing(work: str, against: str, goal: str) -> Row:
    return work, against, "missing", "", goal


def digits() -> tuple[np.ndarray, np.ndarray]:
    X, y = load_digits(return_X_y=True)
    return X / 16, y


def big() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    y = np.arange(10_000) % 20
    X = 0.15 * random.standard_normal((20, 512))[y] + random.standard_normal((len(y), 512))
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def time_to(estimator: Any, X: Any, y: Any, target: float) -> float:
    """Seconds from the call of `fit` until a pass shows weights that reach the target."""
    seconds = []
    for _ in range(REPEATS):
        reached: list[float] = []
        estimator.callback = lambda bounds, log=reached: (
            bounds.primal <= target and log.append(time.perf_counter())
        )
        started = time.perf_counter()
        estimator.fit(X, y)
        seconds.append(reached[0] - started)
    return min(seconds)


def peer_times(
    python: Path, script: str, *arguments: object, repeats: int = REPEATS
) -> list[float | None]:
    """For each target, the peer's best time, or None if no run reached it."""
    runs = [peer(python, script, *arguments) for _ in range(repeats)]
    return [min(filter(None, times), default=None) for times in zip(*runs, strict=True)]


def liblinear_times(X: np.ndarray, y: np.ndarray, c: float, targets: list[float]) -> list[float]:
    """For each target, the time at the loosest tolerance that reaches it."""
    seconds: list[float] = []
    for tol in 2 * 0.7 ** np.arange(40):
        solver = LinearSVC(
            multi_class="crammer_singer", C=c, tol=tol, fit_intercept=False, random_state=0
        )
        W = solver.fit(X, y).coef_
        scores = X @ W.T
        slacks = (scores + 1 - np.eye(len(W))[y]).max(axis=1) - scores[np.arange(len(y)), y]
        while np.sum(W**2) / 2 + c * slacks.sum() <= targets[len(seconds)]:
            seconds.append(min(timeit.repeat(partial(solver.fit, X, y), repeat=REPEATS, number=1)))
            if len(seconds) == len(targets):
                return seconds
    raise SystemExit("liblinear did not converge")


def targets_for(X: np.ndarray, y: np.ndarray, C: float) -> list[float]:
    optimum = CrammerSingerSVM(C, tol=2e-5).fit(X, y).dual_
    return [optimum * (1 + share) for share in SHARES]


def crammer_singer() -> Iterator[Row]:
    for name, (X, y), goal in (("big", big(), "4×"), ("digits", digits(), "4×")):
        for c in (0.1, 10):
            targets = targets_for(X, y, c * len(y))
            for share, target, theirs in zip(
                SHARES, targets, liblinear_times(X, y, c, targets), strict=True
            ):
                ours = time_to(CrammerSingerSVM(c * len(y), tol=0.9 * share), X, y, target)
                yield compared(
                    f"Crammer-Singer, {name}, c = {c}, to {share:.1%}",
                    "liblinear",
                    ours,
                    theirs,
                    goal,
                )


def one_slack(peers: dict[str, Path | None]) -> Iterator[Row]:
    X, y = digits()
    C = 10 * len(y)
    targets = targets_for(X, y, C)
    ours = [
        time_to(CrammerSingerSVM(C, solver="one-slack", tol=0.9 * share), X, y, target)
        for share, target in zip(SHARES, targets, strict=True)
    ]
    for name, goal in (("pystruct", "5×"), ("dlib", "8×")):
        works = [f"One-slack, digits, c = 10, to {share:.1%}" for share in SHARES]
        if (python := peers[name]) is None:
            yield from (missing(work, name, goal) for work in works)
            continue
        with scratch() as folder:
            np.savez(folder / "problem.npz", X=X, y=y, C=C, targets=targets)
            theirs = peer_times(python, "classes.py", name, folder / "problem.npz")
        for work, own, other in zip(works, ours, theirs, strict=True):
            yield compared(work, name, own, other, goal)


def segmentation(data: Path, pystruct: Path | None) -> Iterator[Row]:
    work, C = "Segmentation, `horses`, C = 1000, to 1%", 1000
    if pystruct is None:
        yield missing(work, "pystruct", "10×")
        return
    samples = open_data("segment", data / "horses").for_training().samples
    with patch.object(
        mask_training, "open_training_set", wraps=mask_training.open_training_set
    ) as spy:
        model = Segmenter(C=C, grid=64, loss="hamming", mirror=False)
        model.fit([sample.image for sample in samples], [sample.mask for sample in samples])
    problem, stored, sites = spy.call_args_list[0].args[:3]
    inputs = [np.array(x) for x in stored]
    optimum = StructuredSVM(problem, C, tol=2e-4).fit(inputs, sites)
    target = 1.01 * optimum.certificate_.dual
    with scratch() as folder:
        for n, (x, y) in enumerate(zip(inputs, sites, strict=True)):
            np.save(folder / f"x{n}", x)
            np.save(folder / f"y{n}", y)
        # pystruct cannot hold a weight at zero, so it is spared those that end there.
        used = optimum.w_ > 1e-3
        used[:2] = used[problem.explicit :] = True
        shared = {"C": C, "targets": [target], "count": len(sites), "contrasts": problem.contrasts}
        np.savez(folder / "problem.npz", used=used, steps=GRID_STEPS, **shared)
        (theirs,) = peer_times(pystruct, "pystruct_grid.py", folder)
    ours = time_to(StructuredSVM(problem, C, tol=0.009), inputs, sites, target)
    yield compared(work, "pystruct", ours, theirs, "10×")
