"""The compiled epochs of dual coordinate ascent."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.qp import FAST

# The weights oscillate about the optimum, so their running mean is certified sooner than the last
# iterate. This factor puts most of the mean's weight on the last third of the epochs.
MEMORY = 0.3
_CACHE_LINE = 64  # bytes


class Dual(NamedTuple):
    alpha: np.ndarray  # (examples, classes); a row sums to the example's cap
    W: np.ndarray
    classes: np.ndarray  # example n is still choosing among `classes[n, :sizes[n]]`
    sizes: np.ndarray


@intrinsic
def _prefetch(typing_context: object, address: object) -> Any:
    """Start to load that address into the cache. It never faults."""

    def emit(context: Any, builder: Any, signature: object, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.int64), emit


@njit(nogil=True, forceinline=True)
def _shrink(dual: Dual, n: int, gradient: np.ndarray, row: int, margin: float) -> None:
    """Keep the classes that hold mass, or nearly deserve some."""
    lowest, kept = np.inf, 0
    for i in range(dual.sizes[n]):
        k = dual.classes[n, i]
        lowest = min(lowest, gradient[row, k] if dual.alpha[n, k] > 0 else np.inf)
    for i in range(dual.sizes[n]):
        k = dual.classes[n, kept] = dual.classes[n, i]
        kept += gradient[row, k] >= lowest - margin
    dual.sizes[n] = kept


@njit(nogil=True)
def reopen(dual: Dual, gradient: np.ndarray, margin: float) -> None:
    """Undo the shrinking, and shrink again by the given gradient."""
    for n in range(len(gradient)):
        dual.sizes[n] = gradient.shape[1]
        for k in range(gradient.shape[1]):
            dual.classes[n, k] = k
        _shrink(dual, n, gradient, n, margin)


@njit(nogil=True, error_model="numpy", forceinline=True)
def _threshold(values: np.ndarray, size: int, mass: float) -> float:
    """Return the level t at which Σ max(values − t, 0) = mass."""
    level = -np.inf
    while True:
        total, count = 0.0, 0
        for i in range(size):
            total += values[i] * (values[i] > level)
            count += values[i] > level
        if count == 0 or (total - mass) / count <= level:
            return level
        level = (total - mass) / count


@njit(nogil=True)
def slacks_of(gradient: np.ndarray, labels: np.ndarray) -> np.ndarray:
    slacks = np.zeros(len(labels))
    for n in range(len(labels)):
        for k in range(gradient.shape[1]):
            slacks[n] = max(slacks[n], gradient[n, k] - gradient[n, labels[n]])
    return slacks


@njit(nogil=True, error_model="numpy")
def epochs(
    X: np.ndarray,
    reach: np.ndarray,
    steps: np.ndarray,
    losses: np.ndarray,
    caps: np.ndarray,
    dual: Dual,
    margin: float,
    seeds: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, float, int]:
    """Run an epoch for each seed, until the gap is within `tolerance`.

    Returns their mean weights, that gap, and how many were run.
    """
    mean = np.zeros(dual.W.shape)
    for count in range(len(seeds)):
        left = epoch(X, reach, steps, losses, caps, dual, margin, seeds[count])
        share = 1 / (1 + MEMORY * count)
        for k in range(len(mean)):
            for d in range(X.shape[1]):
                mean[k, d] += share * (dual.W[k, d] - mean[k, d])
        if left <= tolerance:
            break
    return mean, left, count + 1


@njit(nogil=True, fastmath=FAST, error_model="numpy")
def epoch(
    X: np.ndarray,
    reach: np.ndarray,
    steps: np.ndarray,
    losses: np.ndarray,
    caps: np.ndarray,
    dual: Dual,
    margin: float,
    seed: int,
) -> float:
    """Visit each unsettled example once. Returns the sum of their gaps on arrival."""
    alpha, W, classes, sizes = dual
    order, count, state = np.empty(len(X), np.int64), 0, np.uint64(seed)
    for n in range(len(X)):
        if sizes[n] > 1:  # Fisher-Yates, with Knuth's linear congruential generator
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            place = (state >> np.uint64(32)) * np.uint64(count + 1) >> np.uint64(32)
            order[count], order[place] = order[place], n
            count += 1
    gradient, values = np.empty((1, len(W))), np.empty(len(W))
    moved, changes = np.empty(len(W), np.uint32), np.empty(len(W))
    gap, features, address = 0.0, X.shape[1], np.int64(X.ctypes.data)
    for visit in range(count):
        n, following = order[visit], order[min(visit + 1, count - 1)]
        # Prefetch the next row, since the processor cannot predict a random order.
        for offset in range(0, X.strides[0], _CACHE_LINE):
            _prefetch(address + following * X.strides[0] + offset)
        size, top = sizes[n], -np.inf
        for i in range(0, size, 2):  # score two classes at a time, to read x half as often
            j, k = classes[n, i], classes[n, min(i + 1, size - 1)]
            first = second = 0.0
            for d in range(features):
                first += W[j, d] * X[n, d]
                second += W[k, d] * X[n, d]
            gradient[0, j], gradient[0, k] = losses[n, j] + first, losses[n, k] + second
            top = max(top, gradient[0, j], gradient[0, k])
        for i in range(size):
            k = classes[n, i]
            gap += alpha[n, k] * (top - gradient[0, k])
            values[i] = alpha[n, k] + (gradient[0, k] - top) * steps[n]
        level, changed = _threshold(values, size, caps[n]), 0
        for i in range(size):
            k, updated = classes[n, i], max(values[i] - level, 0.0)
            moved[changed], changes[changed], alpha[n, k] = k, updated - alpha[n, k], updated
            changed += changes[changed] != 0
        for i in range(changed):
            k, change = moved[i], changes[i]
            if len(reach):
                for d in range(features):
                    W[k, d] -= change * X[n, d] * reach[d]
            else:
                for d in range(features):
                    W[k, d] -= change * X[n, d]
        _shrink(dual, n, gradient, 0, margin)
    return gap
