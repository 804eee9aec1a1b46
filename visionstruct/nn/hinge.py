"""What the hinges share: moving between torch and NumPy, the Hamming loss, and the final sum."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from joblib import Parallel, delayed

from visionstruct.errors import ProblemError
from visionstruct.inference.decoding import check_shape, checked_weights

UNLABELLED = -1
PARALLEL_SCORES = 400_000  # a batch with fewer scores runs on one core, which is then faster

_Answer = TypeVar("_Answer")
Term = tuple[torch.Tensor, np.ndarray, np.ndarray]  # scores, flat indices into them, and factors


def to_numpy(values: Any) -> np.ndarray:
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy()


def scores_of(values: torch.Tensor, name: str, *shape: int | str) -> np.ndarray:
    if not (isinstance(values, torch.Tensor) and values.is_floating_point()):
        raise ProblemError(f"{name} must be a torch tensor of floats")
    check_shape(tuple(values.shape), name, *shape)
    return to_numpy(values)


def whole_numbers(values: Any, name: str, *shape: int | str) -> np.ndarray:
    array = to_numpy(values)
    check_shape(array.shape, name, *shape)
    if array.size and array.dtype.kind not in "iub":
        raise ProblemError(f"{name} must hold integers; got {array.dtype}")
    return array.astype(np.int64)


def mistake_costs(truth: np.ndarray, states: int, class_weight: Any) -> np.ndarray:
    """Return the cost of a wrong label at each node."""
    if (wrong := (truth < UNLABELLED) | (truth >= states)).any():
        raise ProblemError(
            f"labels must be from 0 to {states - 1}, or -1 for unlabelled; got {truth[wrong][0]}"
        )
    weights = np.ones(states) if class_weight is None else to_numpy(class_weight)
    return np.append(checked_weights(weights, "class_weight", states), 0)[truth]


def favouring(scores: np.ndarray, truth: np.ndarray, bonus: np.ndarray) -> np.ndarray:
    """Return (nodes, states) scores, with a bonus for the true state of each labelled node."""
    changed = scores.copy()
    changed[np.arange(len(truth)), truth] += bonus * (truth != UNLABELLED)
    return changed


def swaps(scores: torch.Tensor, found: np.ndarray, true: np.ndarray) -> Term:
    """Build the term that adds the scores at `found`, and subtracts those at `true`."""
    differs = found != true
    places = np.concatenate([found[differs], true[differs]])
    return scores, places, np.repeat([1.0, -1.0], len(places) // 2)


def mean_hinge(loss: float, *terms: Term) -> torch.Tensor:
    """Average the hinge over the batch. It uses at least float32, since float16 soon overflows."""
    first = terms[0][0]
    wide = torch.promote_types(first.dtype, torch.float32)
    total = torch.full((), loss, dtype=wide, device=first.device)
    for scores, places, factors in terms:
        picked = scores.reshape(-1).index_select(0, torch.from_numpy(places).to(scores.device))
        total = total + (picked.to(wide) * torch.from_numpy(factors).to(total)).sum()
    return total / max(len(first), 1)


def run_oracle(
    oracle: Callable[..., _Answer],
    jobs: Sequence[tuple[Any, ...]],
    prefer: Literal["threads", "processes"],
) -> list[_Answer]:
    """Run the oracle's jobs on as many cores as torch may use. Each job starts with its scores."""
    cores = min(torch.get_num_threads(), len(jobs))
    if cores < 2 or sum(job[0].size for job in jobs) < PARALLEL_SCORES:
        return [oracle(*job) for job in jobs]
    return Parallel(cores, prefer=prefer, max_nbytes=None)(delayed(oracle)(*job) for job in jobs)
