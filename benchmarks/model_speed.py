"""The built-in models, beside CRFsuite, pystruct and one SVM for each label."""

import re
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycrfsuite
from harness import scratch
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from solver_speed import REPEATS, Row, compared, missing, peer_times, time_to

from visionstruct import StructuredSVM
from visionstruct.inference.expansion import alpha_expansion
from visionstruct.inference.message_passing import potts_bound
from visionstruct.problems import Chain, MultiLabel, grid_edges

LETTERS = 26
Words = tuple[list[np.ndarray], list[np.ndarray]]


def best_time(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, repeat=REPEATS, number=1))


def letters(data: Path) -> tuple[Words, Words]:
    """Fold 1, and the rest."""
    stored = np.load(data / "letters.npz")
    starts = np.flatnonzero(np.diff(stored["word"])) + 1
    X, Y = (
        np.split(stored["pixels"].astype(float), starts),
        np.split(stored["labels"].astype(int), starts),
    )
    train, test = (np.flatnonzero((stored["fold"] == 1) == side) for side in (True, False))
    return ([X[n] for n in train], [Y[n] for n in train]), (
        [X[n] for n in test],
        [Y[n] for n in test],
    )


def accuracy(found: list[Any], truths: list[np.ndarray]) -> float:
    return float(np.mean(np.concatenate(found).astype(int) == np.concatenate(truths)))


def chain_svm(words: Words, **options: Any) -> StructuredSVM:
    return StructuredSVM(Chain(LETTERS), 0.1 * len(words[1]), **options).fit(*words)


def crfsuite(train: Words, test: Words) -> tuple[float, float]:
    """Its time to train, with its features already made, and its accuracy."""

    def items(x: np.ndarray) -> list[list[str]]:
        return [["bias", *map(str, np.flatnonzero(row))] for row in x]

    trainer = pycrfsuite.Trainer(params={"c2": 1, "max_iterations": 50}, verbose=False)
    for x, y in zip(*train, strict=True):
        trainer.append(items(x), list(map(str, y)))
    with scratch() as folder:
        seconds = best_time(partial(trainer.train, str(folder / "crf")))
        tagger = pycrfsuite.Tagger()
        tagger.open(str(folder / "crf"))
        return seconds, accuracy([tagger.tag(items(x)) for x in test[0]], test[1])


def chains(data: Path, pystruct: Path | None) -> Iterator[Row]:
    train, test = letters(data)
    theirs, their_accuracy = crfsuite(train, test)
    for tol in (0.001, 0.1):
        own = accuracy(chain_svm(train, tol=tol).predict(test[0]), test[1])
        work = f"`Chain(26)`, `letters`, tol = {tol} (accuracy {own:.3f})"
        ours = best_time(partial(chain_svm, train, tol=tol))
        yield compared(work, f"CRFsuite ({their_accuracy:.3f})", ours, theirs, "0.795; 1×, aim 3×")
    yield _to_one_percent(train, pystruct)
    yield _own_problem(train)
    yield from _ten_times(train, test)


def _to_one_percent(train: Words, pystruct: Path | None) -> Row:
    work, C = "The same, to 1% of the optimum", 0.1 * len(train[1])
    if pystruct is None:
        return missing(work, "pystruct", "")
    target = 1.01 * chain_svm(train, tol=1e-4).dual_
    with scratch() as folder:
        flat = {"X": np.concatenate(train[0]), "y": np.concatenate(train[1])}
        np.savez(folder / "words.npz", lengths=list(map(len, train[1])), C=C, target=target, **flat)
        (theirs,) = peer_times(pystruct, "pystruct_chain.py", folder / "words.npz", repeats=1)
    ours = time_to(StructuredSVM(Chain(LETTERS), C, tol=0.009), *train, target)
    return compared(work, "pystruct's Frank-Wolfe", ours, theirs, "")


def _own_problem(train: Words) -> Row:
    """The chain of docs/own-problem.md, with a stopwatch on each method that the solver calls."""
    page = (Path(__file__).parents[1] / "docs/own-problem.md").read_text("utf-8")
    example: dict[str, Any] = {}
    exec(re.split(r"```python|\nrandom = ", page)[1], example)
    example["STATES"], spent = LETTERS, [0.0]

    def timed(method: Callable[..., Any], *arguments: Any) -> Any:
        started = time.perf_counter()
        result = method(*arguments)
        spent[0] += time.perf_counter() - started
        return result

    problem = example["Chain"]()
    for name in ("joint_feature", "loss", "loss_augmented_inference"):
        setattr(problem, name, partial(timed, getattr(problem, name)))
    svm = StructuredSVM(problem, 0.1 * len(train[1]))
    svm.fit(train[0][:20], train[1][:20])  # compiles
    spent[0] = 0.0
    total = timeit.timeit(partial(svm.fit, *train), number=1)
    return compared(
        "Our overhead on a NumPy chain", "Its methods", total - spent[0], spent[0], "1×"
    )


def _ten_times(train: Words, test: Words) -> Iterator[Row]:
    every = train[0] + test[0], train[1] + test[1]
    tenth = every[0][::10], every[1][::10]

    def megabytes(words: Words) -> float:
        tracemalloc.start()
        chain_svm(words)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    for what, unit, measure in (
        ("time", "s", lambda words: best_time(partial(chain_svm, words))),
        ("peak memory", "MB", megabytes),
    ):
        few, many = measure(tenth), measure(every)
        measured = f"{many:.3g} {unit} against {few:.3g} {unit}"
        yield (
            f"All 6,877 words, {what}",
            "Every tenth",
            measured,
            f"{many / few:.1f}× as much",
            "at most 12×",
        )


def tags(data: Path) -> Iterator[Row]:
    stored = np.load(data / "scene-labels.npz")
    X, Y = stored["X_train"].astype(float), stored["Y_train"]
    c = np.array([0.01, 0.03, 0.1, 0.3, 1, 3])

    def exact_match(model: Any, X: np.ndarray, Y: np.ndarray) -> float:
        return float((np.array(model.predict(X)) == Y).all(axis=1).mean())

    def tuned(model: Any, grid: dict[str, np.ndarray]) -> str:
        folds = KFold(3, shuffle=True, random_state=0)
        search = GridSearchCV(model, grid, scoring=exact_match, cv=folds).fit(X, Y)
        score, (C,) = search.score(stored["X_test"], stored["Y_test"]), search.best_params_.values()
        return f"{score:.3f} (C = {C:.4g}, {search.refit_time_:.2g} s)"

    theirs = tuned(OneVsRestClassifier(LinearSVC(random_state=0)), {"estimator__C": c})
    for edges in ("full", "tree", "none"):
        ours = tuned(StructuredSVM(MultiLabel(6, edges)), {"C": c * len(Y)})
        work, goal = f"Exact match, `scene-labels`, edges {edges}", "0.60" * (edges == "full")
        yield work, "One `LinearSVC` a label", f"{ours} against {theirs}", "", goal


def potts() -> Iterator[Row]:
    random, edges = np.random.default_rng(0), grid_edges((100, 100), 8)
    truth = gaussian_filter(random.normal(size=(100, 100, 5)), (10, 10, 0)).argmax(axis=2).ravel()
    for name, noise, cost in (("clear", 0.5, 0.3), ("noisy", 1, 1)):
        scores = 2 * np.eye(21)[truth] + noise * random.normal(size=(len(truth), 21))
        for solver in (alpha_expansion, potts_bound):
            call = partial(
                solver, scores, edges, cost * np.random.default_rng(1).random(len(edges))
            )
            call()  # compiles
            work = f"`{solver.__name__}`, 100 × 100, 21 states, {name}"
            yield work, "", f"{1e3 * best_time(call):.0f} ms", "", ""
