"""The hinge for chains: score(y) = Σ_t unary[t, y_t] + Σ_t transitions[y_t, y_t+1]."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from visionstruct.errors import ProblemError
from visionstruct.inference.chains import best_paths
from visionstruct.inference.decoding import checked_scores
from visionstruct.nn import hinge
from visionstruct.nn.hinge import UNLABELLED, favouring, swaps


def chain_hinge(
    unary: Tensor,
    transitions: Tensor,
    labels: Tensor,
    lengths: Tensor | None = None,
    class_weight: Tensor | None = None,
) -> Tensor:
    """Compute the structured hinge of a batch of chains, with the Hamming loss.

    Parameters
    ----------
    unary : (batch, positions, states)
    transitions : (states, states)
        From the row's state to the column's.
    labels : (batch, positions)
        -1 is unlabelled: no state costs anything there, and the truth takes its best one.
    lengths : (batch,) or None
        Whatever lies past a chain's length is ignored.
    class_weight : (states,) or None
        What a mistake costs at a position of each true state.

    Returns
    -------
    scalar tensor

    Examples
    --------
    >>> chain_hinge(torch.zeros(1, 3, 2), torch.zeros(2, 2), torch.tensor([[0, 1, -1]]))
    tensor(2.)
    """
    chains = _Chains.of(unary, transitions, lengths)
    (scores, pairs, inside, linked), states = chains, unary.shape[2]
    truth = hinge.whole_numbers(labels, "labels", *inside.shape)[inside]
    costs = hinge.mistake_costs(truth, states, class_weight)
    found = chains.best(favouring(scores, truth, -costs))
    if (truth == UNLABELLED).any():
        truth = chains.best(favouring(scores, truth, np.ptp(scores, 1) + 2 * np.ptp(pairs) + 1))
    firsts, ends = np.flatnonzero(inside) * states, np.flatnonzero(linked)
    return hinge.mean_hinge(
        float(costs @ (found != truth)),
        swaps(unary, firsts + found, firsts + truth),
        swaps(transitions, *(y[ends - 1] * states + y[ends] for y in (found, truth))),
    )


def chain_decode(unary: Tensor, transitions: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Find each chain's best labels, by Viterbi.

    Parameters
    ----------
    unary, transitions, lengths
        As for `chain_hinge`.

    Returns
    -------
    (batch, positions)
        It holds -1 past a chain's length.

    Examples
    --------
    >>> chain_decode(torch.eye(3)[None], torch.zeros(3, 3), torch.tensor([2]))
    tensor([[ 0,  1, -1]])
    """
    chains = _Chains.of(unary, transitions, lengths)
    labels = np.full(chains.inside.shape, UNLABELLED)
    labels[chains.inside] = chains.best(chains.scores)
    return torch.from_numpy(labels).to(unary.device)


class _Chains(NamedTuple):
    """A batch laid end to end, without its padding."""

    scores: np.ndarray
    transitions: np.ndarray
    inside: np.ndarray  # (batch, positions)
    linked: np.ndarray

    @classmethod
    def of(cls, unary: Tensor, transitions: Tensor, lengths: Tensor | None) -> "_Chains":
        padded = hinge.scores_of(unary, "unary", "batch", "positions", "states")
        batch, longest, states = padded.shape
        pairs = hinge.scores_of(transitions, "transitions", states, states)
        own = [longest] * batch if lengths is None else lengths
        ends = hinge.whole_numbers(own, "lengths", batch)
        if ((ends < 0) | (ends > longest)).any():
            raise ProblemError(f"lengths must be from 0 to {longest}")
        inside = np.arange(longest) < ends[:, None]
        return cls(
            checked_scores(padded[inside], "unary", "positions", states),
            checked_scores(pairs, "transitions", states, states),
            inside,
            np.nonzero(inside)[1] > 0,
        )

    def best(self, scores: np.ndarray) -> np.ndarray:
        """Run Viterbi on every chain. `scores` is overwritten."""
        cores = torch.get_num_threads() if scores.size >= hinge.PARALLEL_SCORES else 1
        starts = np.flatnonzero(~self.linked)
        cuts = starts[:: len(starts) // cores + 1][1:]
        parts = zip(np.split(scores, cuts), np.split(self.linked, cuts), strict=True)
        jobs = [(own, self.transitions, linked) for own, linked in parts]
        return np.concatenate(hinge.run_oracle(best_paths, jobs, "threads"))
