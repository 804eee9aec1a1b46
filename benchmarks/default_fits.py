"""Arrays as users have them: features in their own units, no C given, and hard graphs."""

import timeit
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from model_speed import LETTERS, accuracy, best_time, letters
from scipy import sparse
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import normalize, scale
from solver_speed import Row, compared

from visionstruct import CrammerSingerSVM, StructuredSVM
from visionstruct.problems import Chain, Graph, Multiclass, MultiLabel, grid_edges


def own_units(data: Path) -> Iterator[Row]:
    X, y = load_wine(return_X_y=True)
    ours, theirs = (
        best_time(partial(StructuredSVM(Multiclass(3), len(y), **options).fit, X, y))
        for options in ({}, {"solver": "one-slack", "qp": "cvxopt"})
    )
    yield compared("Raw `wine`, C = N", "One-slack with cvxopt", ours, theirs, "2×")
    (X, Y), random = letters(data)[0], np.random.default_rng(0)
    units = 10 ** random.uniform(-3, 4, X[0].shape[1])
    for name, xs, C in (
        ("and a column near 50,000", [np.c_[x, random.normal(5e4, 1e4, len(x))] for x in X], 70),
        ("each pixel times 1e-3 to 1e4", [x * units for x in X], 10),
        ("pixels of 0 and 255", [255 * x for x in X], 10),
    ):
        yield _one_fit(f"`letters`, {name}, C = {C}", StructuredSVM(Chain(LETTERS), C), xs, Y)


def chosen_c(data: Path) -> Iterator[Row]:
    (X, Y), (new, truths) = letters(data)
    stored = np.load(data / "scene-labels.npz")
    scenes = [stored[f"{part}_{split}"] for split in ("train", "test") for part in "XY"]
    bytes_ = [255 * x for x in X], Y, [255 * x for x in new], truths
    for name, problem, (*train, xs, ys), powers in (
        ("`letters`", Chain(LETTERS), (X, Y, new, truths), range(0, 6)),
        ("`letters` × 255", Chain(LETTERS), bytes_, range(-5, 2)),
        ("`scene-labels`", MultiLabel(6), scenes, range(0, 6)),
    ):
        svm = StructuredSVM(problem)
        seconds, own = best_time(partial(svm.fit, *train)), accuracy(svm.predict(xs), ys)
        single = best_time(partial(StructuredSVM(problem, svm.C_).fit, *train))
        fits = (StructuredSVM(problem, 10.0**power, tol=0.01).fit(*train) for power in powers)
        best, C = max((accuracy(fit.predict(xs), ys), fit.C_) for fit in fits)
        measured = f"{own:.4f} at C = {svm.C_:g}, against {best:.4f} at C = {C:g}"
        cost = f"{seconds / single:.1f}× one fit"
        yield f'C="auto", {name}', "The best power of ten", measured, cost, "0.015; at most 3×"
    yield _chosen_for_classes()


def _chosen_for_classes() -> Row:
    tables = [
        load(return_X_y=True) for load in (load_iris, load_wine, load_breast_cancer, load_digits)
    ]
    tables = [(prepare(X), y) for X, y in tables for prepare in (np.asarray, scale, normalize)]
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    own, fixed = (
        np.mean([cross_val_score(CrammerSingerSVM(C), *table, cv=folds) for table in tables])
        for C in ("auto", 100)
    )
    return 'CrammerSingerSVM, C="auto"', "C = 100", f"{own:.3f} against {fixed:.3f}", "", ""


def graphs() -> Iterator[Row]:
    random, edges = np.random.default_rng(0), grid_edges((6, 6))
    Y = [random.integers(11, size=36) for _ in range(100)]

    def pairs(y: np.ndarray) -> np.ndarray:
        noise = random.random((len(edges), 180)) < 0.05
        return np.eye(180)[11 * y[edges[:, 0]] + y[edges[:, 1]]] + noise

    X = [(np.eye(11)[y] + random.normal(0, 1, (36, 11)), edges, pairs(y)) for y in Y]
    svm = StructuredSVM(Graph(11), 10, tol=0.05)
    yield _one_fit("`Graph(11)`, 100 grids of 6 × 6, 180 edge features", svm, X, Y)

    fields = (gaussian_filter(random.normal(size=(240, 320, 12)), (20, 20, 0)) for _ in range(2))
    Y = [field.argmax(axis=2).ravel() for field in fields]
    X = [(np.eye(12)[y] + random.normal(0, 0.4, (len(y), 12)), grid_edges((240, 320))) for y in Y]
    svm = StructuredSVM(Graph(12, "potts"), 1, tol=0.01)
    yield _one_fit('`Graph(12, "potts")`, two grids of 240 × 320', svm, X, Y)

    rows = sparse.csr_array(random.random((199, 4013)) * (random.random((199, 4013)) < 0.02))
    svm = StructuredSVM(MultiLabel(200, "tree"), 199, tol=0.01)
    yield _one_fit(
        '`MultiLabel(200, "tree")`, 199 rows', svm, rows, random.random((199, 200)) < 0.03
    )


def _one_fit(work: str, svm: StructuredSVM, X: Any, Y: Any) -> Row:
    with warnings.catch_warnings(action="ignore"):
        svm.set_params(max_time=3).fit(X, Y)  # compiles
    seconds = timeit.timeit(partial(svm.set_params(max_time=120).fit, X, Y), number=1)
    return work, "", f"{seconds:.3g} s, to a gap of {svm.certificate_.gap:.2%}", "", ""
