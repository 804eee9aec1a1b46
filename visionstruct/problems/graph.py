"""A state for each node of a graph. Edge e = (p, q) has the features f_e, or the constant 1.

score(x, y) = Σ_p (<W_y_p, x_p> + b_y_p) + Σ_e Σ_i f_ei T_i[y_p, y_q]        with tables
score(x, y) = Σ_p (<W_y_p, x_p> + b_y_p) − Σ_e <v, f_e> [y_p ≠ y_q], v ≥ 0    with Potts terms
Δ(y_true, y) = Σ_p class_weight[y_true_p] [y_p ≠ y_true_p]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.inference.cycles import Memory
from visionstruct.inference.marginals import max_marginals
from visionstruct.inference.message_passing import Bounded
from visionstruct.inference.pairwise import best_with_potts, best_with_tables
from visionstruct.options.checks import check_choice, check_count
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit
from visionstruct.problems import inputs
from visionstruct.problems.inputs import UNLABELLED, Features
from visionstruct.problems.node_labelling import ClassWeight, JointFeature, NodeLabelling, Truth
from visionstruct.ssvm.problem import Bracket, for_each_example
from visionstruct.ssvm.vectors import Matrix

GraphInput = Sequence[Features]
SHARD_MEMORY = 2**19  # the messages that a shard keeps between passes: 4 MB, in at most 64 shards


class _Parts(NamedTuple):
    nodes: Matrix
    edges: np.ndarray
    edge_features: np.ndarray
    memory: Memory | None = None  # set only for a training example


@storable("graph-problem/1")
@dataclass(eq=False, repr=False)
class Graph(NodeLabelling):
    """A pairwise model, which labels each node of any graph.

    An input is (nodes, edges) or (nodes, edges, edge_features). An output is a state a node.

    `nodes` is (nodes, features), dense or sparse, or a list of feature dicts. `edges` is
    (edges, 2), of node numbers, and `edge_features` is (edges, features). A label of -1 or None is
    unlabelled.

    The oracles are exact on forests, on tiny graphs, and for two states with submodular edges.
    Elsewhere they return a `Bracket`, unless its bound proves the labelling to be the best.

    `w_` is `pairwise_weights_`, which is (n_edge_features, n_states, n_states) for tables and
    (n_edge_features,) for Potts terms, then `unary_weights_` (n_features, n_states) and
    `bias_` (n_states,), each flattened row by row.

    Parameters
    ----------
    n_states : int or None, default=None
        With a number, the labels are 0 to n_states − 1. Without, they are taken from the data,
        and may be text.
    pairwise : {"table", "potts"}, default="table"
        For each edge feature, "table" learns a score for every ordered pair of states, and "potts"
        one cost of disagreeing, which is never negative. "potts" is much the faster.
    class_weight : array of shape (n_states,), dict, "balanced" or None, default=None
        What a mistake costs at a node of each true state. "balanced" gives each state of the
        training data the same total.
    n_features : int or None, default=None
        Taken from the data if not given.
    n_edge_features : int or None, default=None
        Likewise.

    Attributes
    ----------
    shard_size : int
        How many examples go to a worker together.
    nonnegative : sequence of int
        The indices of the Potts weights.

    Examples
    --------
    >>> from visionstruct import StructuredSVM
    >>> from visionstruct.problems import grid_edges
    >>> x = np.array([[1], [1], [0], [-1], [-1], [-1]]), grid_edges((2, 3))
    >>> StructuredSVM(Graph(2, "potts"), C=100).fit([x], [[1, 1, 1, 0, 0, 0]]).predict([x])
    [array([1, 1, 1, 0, 0, 0])]
    """

    n_states: int | None = None
    pairwise: str = "table"
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_features: int | None = None
    n_edge_features: int | None = None

    shard_size = 4  # one graph can take many milliseconds

    def __post_init__(self) -> None:
        check_choice("pairwise", self.pairwise, ("table", "potts"))
        if self.n_edge_features is not None:
            check_count("n_edge_features", self.n_edge_features)
        super().__post_init__()

    @property
    def nonnegative(self) -> Sequence[int]:  # type: ignore[override]
        return range(self.n_edge_features or 1) if self.pairwise == "potts" else ()

    def prepare(self, xs: Sequence[GraphInput]) -> Sequence[Any]:
        if not self._keeps_methods:
            return xs
        return [self._parts(x)._replace(memory=Memory(SHARD_MEMORY / len(xs))) for x in xs]

    def joint_feature(self, x: GraphInput, y: Truth) -> JointFeature:
        nodes, edges, features, _ = self._parts(x)
        labels = self._labels(y, nodes)
        first, second = labels[edges.T]
        known = (first != UNLABELLED) & (second != UNLABELLED)
        if self.pairwise == "potts":
            pairwise = -1.0 * (known & (first != second)) @ features
        else:
            cells = np.where(known, first * self._states + second, UNLABELLED)
            pairwise = _sums_by_cell(features, cells, self._states**2).ravel()
        return self._feature(pairwise, nodes, self._indicators(labels))

    def inference(self, x: GraphInput, w: np.ndarray) -> np.ndarray | Bracket:
        parts = self._parts(x)
        return _answer(self._best(parts, *self._terms(parts, w)))

    def loss_augmented_inference(
        self, x: GraphInput, y_true: Truth, w: np.ndarray
    ) -> np.ndarray | Bracket:
        return self._most_violated(x, y_true, w, 0.0)

    @property
    def rough_inference(self) -> Callable[..., np.ndarray | Bracket] | None:
        """`loss_augmented_inference`, with one more argument: the share of the violation it may
        miss.
        """
        return self._most_violated if self._keeps_methods else None

    def _most_violated(
        self, x: GraphInput, y_true: Truth, w: np.ndarray, share: float
    ) -> np.ndarray | Bracket:
        parts = self._parts(x)
        truth, (scores, pairwise) = self._labels(y_true, parts.nodes), self._terms(parts, w)
        scores += self._losses(self._given(y_true, truth))
        if (known := truth != UNLABELLED).all():
            return _answer(self._best(parts, scores, pairwise, truth, share))
        labels = np.full(len(known), UNLABELLED)
        if not known.any():
            return labels
        kept = known[parts.edges].all(axis=1)
        edges = (np.cumsum(known) - 1)[parts.edges[kept]]
        rest = _Parts(parts.nodes, edges, parts.edge_features[kept], parts.memory)
        found = self._best(rest, scores[known], pairwise, truth[known], share)
        labels[known] = found.labels
        return _answer(found._replace(labels=labels))

    def batch_inference(
        self, xs: Sequence[GraphInput], w: np.ndarray
    ) -> list[np.ndarray | Bracket]:
        self._checked_rows(xs)
        return for_each_example(lambda x: self.inference(x, w), xs)

    def max_marginals(self, x: GraphInput, w: np.ndarray) -> np.ndarray:
        """Return (nodes, states) max-marginals, which are exact on forests and on tiny graphs.

        Elsewhere each is the score of the predicted labelling with that one node changed.
        """
        parts = self._parts(x)
        scores, pairwise = self._terms(parts, w)
        best = self._best(parts, scores, pairwise)
        return max_marginals(scores, parts.edges, *self._tables(parts, pairwise), best)

    def nodes_of(self, x: Any) -> Any:
        is_sequence = isinstance(x, tuple | list) or (
            isinstance(x, np.ndarray) and x.dtype == object
        )
        return x[0] if is_sequence and len(x) in (2, 3) else None

    def with_nodes(self, x: Any, rows: Matrix) -> Any:
        return rows, *x[1:]

    def _best_with(self, x: GraphInput, given: np.ndarray, w: np.ndarray) -> np.ndarray:
        parts = self._parts(x)
        scores, pairwise = self._terms(parts, w)
        mix, tables = self._tables(parts, pairwise)
        # Force each given state, by a bonus larger than any other state could gain at that node.
        swings = np.repeat(np.abs(mix) @ np.ptp(tables, axis=(1, 2)), 2)
        bonus = 1 + np.ptp(scores, axis=1) + np.bincount(parts.edges.ravel(), swings, len(scores))
        found = self._best(parts, scores + bonus[:, None] * self._indicators(given), pairwise)
        return np.where(given == UNLABELLED, found.labels, given)

    def _terms(self, parts: _Parts, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (nodes, states) scores and the pairwise weights."""
        count = parts.edge_features.shape[1] * (1 if self.pairwise == "potts" else self._states**2)
        pairwise, matrix = self._split(w, count, parts.nodes.shape[1])
        return self._scores(parts.nodes, matrix), self._shaped(pairwise)

    def _tables(self, parts: _Parts, pairwise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each edge's coefficients over the pairwise tables, and the tables."""
        if self.pairwise == "table":
            return parts.edge_features, pairwise
        return (parts.edge_features @ pairwise)[:, None], np.eye(self._states)[None] - 1

    def _best(
        self,
        parts: _Parts,
        scores: np.ndarray,
        pairwise: np.ndarray,
        truth: np.ndarray | None = None,
        share: float = 0.0,
    ) -> Bounded:
        if self.pairwise == "potts":
            return best_with_potts(
                scores, parts.edges, parts.edge_features @ pairwise, truth, share
            )
        return best_with_tables(
            scores, parts.edges, parts.edge_features, pairwise, truth, share, parts.memory
        )

    def _rows(self, x: GraphInput) -> Matrix:
        return self._parts(x).nodes

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        return pairwise if self.pairwise == "potts" else pairwise.reshape(-1, *[self._states] * 2)

    def _learned(self, xs: Sequence[GraphInput], labels: list[np.ndarray]) -> dict[str, int]:
        counts = [self._parts(x).edge_features.shape for x in xs]
        first = next((shape for shape in counts if shape[0]), counts[0])[1]
        for example, (edges, count) in enumerate(counts):
            if edges and count != first:
                raise ProblemError(
                    f"example {example}: it has {count} edge features, and the model has {first}"
                )
        return {"n_edge_features": first}

    def _parts(self, x: GraphInput) -> _Parts:
        if isinstance(x, _Parts):
            return x
        if self.nodes_of(x) is None:
            raise ProblemError("an input must be (nodes, edges) or (nodes, edges, edge_features)")
        nodes, edges = inputs.feature_rows(x[0], "node"), inputs.whole_numbers(x[1], "the edges")
        edges = edges if edges.size else edges.reshape(0, 2)
        if edges.shape[1:] != (2,):
            raise ProblemError(f"the edges must have the shape (edges, 2); got {edges.shape}")
        if edges.min(initial=0) < 0 or edges.max(initial=0) >= nodes.shape[0]:
            edge = edges[((edges < 0) | (edges >= nodes.shape[0])).any(axis=1)][0].tolist()
            raise ProblemError(f"the edge {edge} leads to no node; there are {nodes.shape[0]}")
        if (loops := edges[:, 0] == edges[:, 1]).any():
            raise ProblemError(f"an edge joins node {edges[loops][0, 0]} to itself")
        given = inputs.numbers(x[2], "the edge features") if len(x) == 3 else np.ones(len(edges))
        features = given[:, None] if given.ndim == 1 else given
        if features.ndim != 2 or len(features) != len(edges) or not features.shape[1]:
            raise ProblemError(
                f"the edge features must have the shape ({len(edges)}, features); got {given.shape}"
            )
        expected = self.n_edge_features or features.shape[1]
        if len(edges) and features.shape[1] != expected:
            raise ProblemError(
                f"it has {features.shape[1]} edge features, and the model has {expected}"
            )
        inputs.check_finite(features, "the edge features")
        return _Parts(
            nodes, edges, np.require(features.reshape(len(edges), expected), float, ["C", "W"])
        )


def _answer(found: Bounded) -> np.ndarray | Bracket:
    return Bracket(found.labels, found.upper) if found.upper > found.score else found.labels


@njit(nogil=True)
def _sums_by_cell(features: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Sum each edge's features into the cell of its ends' states, as (edge features, cells)."""
    sums = np.zeros((features.shape[1], count))
    for edge, cell in enumerate(cells):
        for f in range(0 if cell == UNLABELLED else len(sums)):
            sums[f, cell] += features[edge, f]
    return sums
