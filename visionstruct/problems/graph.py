"""A state for each node of a graph. Edge e = (p, q) has the features f_e, or the constant 1.

score(x, y) = Σ_p (<W_y_p, x_p> + b_y_p) + Σ_e Σ_i f_ei T_i[y_p, y_q]        with tables
score(x, y) = Σ_p (<W_y_p, x_p> + b_y_p) − Σ_e <v, f_e> [y_p ≠ y_q], v ≥ 0    with Potts terms
Δ(y_true, y) = Σ_p class_weight[y_true_p] [y_p ≠ y_true_p]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.errors import ProblemError
from visionstruct.inference.pairwise import best_with_potts, best_with_tables
from visionstruct.options.checks import check_choice, check_count
from visionstruct.persistence.archive import storable
from visionstruct.problems import inputs
from visionstruct.problems.inputs import UNLABELLED, Features
from visionstruct.problems.node_labelling import ClassWeight, JointFeature, NodeLabelling
from visionstruct.ssvm.problem import Bracket, for_each_example
from visionstruct.ssvm.vectors import Matrix

GraphInput = Sequence[Features]


class _Parts(NamedTuple):
    nodes: Matrix
    edges: np.ndarray
    edge_features: np.ndarray


@storable("graph-problem/1")
@dataclass(eq=False, repr=False)
class Graph(NodeLabelling):
    """An input is (nodes, edges) or (nodes, edges, edge_features). An output is a state a node.

    `nodes` is (nodes, features), dense or sparse. `edges` is (edges, 2), of node numbers, and
    `edge_features` is (edges, features). A state of -1 is unlabelled.

    The oracles are exact on forests, on tiny graphs, and for two states with submodular edges.
    Elsewhere they return a `Bracket`, unless its bound proves the labelling to be the best.

    `w_` is `pairwise_weights_`, which is (n_edge_features, n_states, n_states) for tables and
    (n_edge_features,) for Potts terms, then `unary_weights_` (n_features, n_states) and
    `bias_` (n_states,), each flattened row by row.

    Parameters
    ----------
    n_states : int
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

    n_states: int
    pairwise: str = "table"
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_features: int | None = None
    n_edge_features: int | None = None

    shard_size = 4  # one graph can take many milliseconds

    def __post_init__(self) -> None:
        check_count("n_states", self.n_states)
        check_choice("pairwise", self.pairwise, ("table", "potts"))
        if self.n_edge_features is not None:
            check_count("n_edge_features", self.n_edge_features)
        super().__post_init__()

    @property
    def nonnegative(self) -> Sequence[int]:  # type: ignore[override]
        return range(self.n_edge_features or 1) if self.pairwise == "potts" else ()

    def joint_feature(self, x: GraphInput, y: ArrayLike) -> JointFeature:
        nodes, edges, features = self._parts(x)
        labels = self._labels(y, nodes)
        first, second = labels[edges.T]
        known = (first != UNLABELLED) & (second != UNLABELLED)
        if self.pairwise == "potts":
            pairwise = -1.0 * (known & (first != second)) @ features
        else:
            cells = (first * self.n_states + second)[known]
            pairwise = np.ravel(
                [np.bincount(cells, f, self.n_states**2) for f in features[known].T]
            )
        return self._feature(pairwise, nodes, self._indicators(labels))

    def inference(self, x: GraphInput, w: np.ndarray) -> np.ndarray | Bracket:
        return self._maximise(self._parts(x), None, w)

    def loss_augmented_inference(
        self, x: GraphInput, y_true: ArrayLike, w: np.ndarray
    ) -> np.ndarray | Bracket:
        parts = self._parts(x)
        return self._maximise(parts, self._labels(y_true, parts.nodes), w)

    def batch_inference(
        self, xs: Sequence[GraphInput], w: np.ndarray
    ) -> list[np.ndarray | Bracket]:
        self._checked_rows(xs)
        return for_each_example(lambda x: self.inference(x, w), xs)

    def _maximise(
        self, parts: _Parts, truth: np.ndarray | None, w: np.ndarray
    ) -> np.ndarray | Bracket:
        nodes, edges, features = parts
        potts, states = self.pairwise == "potts", self.n_states
        pairwise, matrix = self._split(
            w, features.shape[1] * (1 if potts else states**2), nodes.shape[1]
        )
        scores, known = self._scores(nodes, matrix), np.ones(nodes.shape[0], bool)
        if truth is not None:
            scores, known = scores + self._losses(truth), truth != UNLABELLED
        labels = np.full(len(known), UNLABELLED)
        if not known.any():
            return labels
        if not known.all():
            kept = known[edges].all(axis=1)
            scores, edges, features = (
                scores[known],
                (np.cumsum(known) - 1)[edges[kept]],
                features[kept],
            )
        if potts:
            found = best_with_potts(scores, edges, features @ pairwise)
        else:
            found = best_with_tables(scores, edges, features, pairwise.reshape(-1, states, states))
        labels[known] = found.labels
        return Bracket(labels, found.upper) if found.upper > found.score else labels

    @property
    def _states(self) -> int:
        return self.n_states

    def _rows(self, x: GraphInput) -> Matrix:
        return self._parts(x).nodes

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        return pairwise if self.pairwise == "potts" else pairwise.reshape(-1, *[self.n_states] * 2)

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
        is_sequence = isinstance(x, tuple | list) or (
            isinstance(x, np.ndarray) and x.dtype == object
        )
        if not is_sequence or len(x) not in (2, 3):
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
            nodes, edges, features.reshape(len(edges), expected).astype(float, copy=False)
        )
