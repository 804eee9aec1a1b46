"""Figure-ground labelling of a grid, with Hamming loss and one graph cut as the oracle.

An input is one array (channels, rows, columns): the contrasts with the neighbour in each direction
of `GRID_STEPS`, the superpixel numbers, then the unary features. A labelling holds 0, 1 or
VOID_SITE. With spins s = ±1, φ is the mean over sites of, in order:

    ½ Σ s_p and ½ Σ s_q over edges (p, q)     the 2×2 table's two linear components
    −Σ [y_p ≠ y_q]                            its submodular one, less a constant
    −Σ contrast_pq [y_p ≠ y_q]                one per contrast
    −Σ robust Potts costs                     one per layer of superpixels
    Σ s_p x_p / √2                            a block per label, less the part that no label moves
"""

from typing import Any

import numpy as np

from visionstruct.inference import cuts
from visionstruct.inference.cuts import Cliques
from visionstruct.problems import grid_sums
from visionstruct.problems.lazy_input import RecentInput
from visionstruct.ssvm.problem import Bracket, Problem
from visionstruct.ssvm.vectors import SparseVector, Vector

VOID_SITE = -1
_HALF_ROOT = 0.5**0.5


class GridProblem(Problem):
    """Figure-ground segmentation on a grid, with Hamming loss and graph cuts.

    `pairwise` is "attractive" (weights stay non-negative), "any" (roof dual) or "none".

    A missed site of the figure costs `ratio` times as much as a false one. Without `table`,
    the three weights of the 2×2 table stay at zero, and edges count only through their contrasts.
    """

    shard_size = 8  # a cut takes milliseconds, so even a small shard is worth sending

    def __init__(
        self,
        contrasts: int,
        layers: int = 0,
        pairwise: str = "attractive",
        balanced: bool = False,
        *,
        neighbours: int = 4,
        ratio: float = 1.0,
        truncation: float = cuts.TRUNCATION,
        table: bool = True,
    ) -> None:
        self.contrasts, self.layers, self.truncation = contrasts, layers, truncation
        self.pairwise, self.balanced, self.ratio = pairwise, balanced, ratio
        self.directions, self.table = neighbours // 2, table
        self._recent = RecentInput()
        self.explicit = 3 + contrasts + layers
        self.first_unary = self.directions * contrasts + layers
        self.nonnegative = () if pairwise == "any" else range(2, self.explicit)

    def loss(self, y_true: np.ndarray, y: np.ndarray) -> float:
        wrong = np.abs(y - y_true)
        return float(
            self._mistake_costs(y_true) @ [wrong[y_true == label].sum() for label in (0, 1)]
        )

    def joint_feature(self, x: Any, y: np.ndarray) -> Vector:
        return self._feature(x, y.astype(float), None)

    def inference(self, x: Any, w: np.ndarray) -> np.ndarray:
        valid = np.ones(self._channels(x).shape[1:], bool)
        return self._maximise(x, w, valid, 0.0)[0]

    def loss_augmented_inference(
        self, x: Any, y_true: np.ndarray, w: np.ndarray, stakes: np.ndarray | float = 1.0
    ) -> np.ndarray | Bracket:
        """Find the most violated labelling.

        `stakes` multiplies what a mistake costs at each site.
        """
        valid = y_true != VOID_SITE
        for_zero, for_one = self._mistake_costs(y_true) * np.count_nonzero(valid)
        reward = stakes * np.where(y_true == 1, -for_one, for_zero)
        labels, relaxation = self._maximise(x, w, valid, reward)
        if relaxation is None:
            return labels
        halves, disagreement = relaxation
        feature = self._feature(x, halves, disagreement)
        loss = self.loss(y_true, y_true + stakes * (halves - y_true))
        return Bracket(labels, relaxed_loss=loss, relaxed_feature=feature)

    def _maximise(
        self, x: Any, w: np.ndarray, valid: np.ndarray, reward: np.ndarray | float
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray] | None]:
        """Return the best labelling and, if the roof dual is fractional, its relaxed solution."""
        channels = self._channels(x)
        gain = valid * (2 * _HALF_ROOT * self._site_scores(x, channels, w) + reward)
        edge_weights = w[: 3 + self.contrasts] * (self.pairwise != "none")
        edge_weights[:3] *= self.table
        costs = grid_sums.edge_terms(self._contrasts(channels), edge_weights, valid, gain)
        relaxation = None
        if self.pairwise == "any":
            halves = np.where(valid, cuts.roof_dual(gain, costs), VOID_SITE)
            labels = cuts.round_labels(halves, gain, costs)
            if (halves == 0.5).any():
                relaxation = halves, cuts.relaxed_disagreement(halves, costs)
        else:
            layers = zip(self._segments(channels, valid), w[3 + self.contrasts :], strict=False)
            cliques = [Cliques(*layer, self.truncation) for layer in layers]
            labels = cuts.best_labels(gain, costs, cliques)
        return np.where(valid, labels, VOID_SITE).astype(np.int8), relaxation

    def _feature(self, x: Any, labels: np.ndarray, disagreement: np.ndarray | None) -> Vector:
        channels, valid = self._channels(x), labels != VOID_SITE
        edges = np.zeros(3 + self.contrasts)
        if self.pairwise != "none":
            edges = grid_sums.edge_features(self._contrasts(channels), labels, disagreement)
            edges[:3] *= self.table
        cliques = [
            -cuts.clique_cost(s, labels, self.truncation) for s in self._segments(channels, valid)
        ]
        sites = int(np.count_nonzero(valid)) or 1
        spins = valid * (2 * labels - 1) * (_HALF_ROOT / sites)
        return self._with_unaries(x, channels, np.append(edges, cliques) / sites, spins.ravel())

    def _contrasts(self, channels: np.ndarray) -> np.ndarray:
        form = self.directions, self.contrasts
        return channels[: form[0] * form[1]].reshape(*form, *channels.shape[1:])

    def _segments(self, channels: np.ndarray, valid: np.ndarray) -> list[np.ndarray]:
        layers = channels[self.directions * self.contrasts : self.first_unary]
        return [np.where(valid, layer, -1).astype(np.int64) for layer in layers]

    def _mistake_costs(self, y_true: np.ndarray) -> np.ndarray:
        """Return the cost of a mistake at a ground site and at a figure site."""
        counts = np.array([np.count_nonzero(y_true == label) for label in (0, 1)])
        if self.balanced and counts.all():
            return 1 / (2 * counts)
        return np.array([1, self.ratio]) / max(counts.sum(), 1)

    def _channels(self, x: Any) -> np.ndarray:
        """Open an input. An oracle call and its answer's joint feature share one mapping of the
        file.
        """
        return self._recent.open(x)[0]

    def _site_scores(self, x: Any, channels: np.ndarray, w: np.ndarray) -> np.ndarray:
        unaries = channels[self.first_unary :].reshape(-1, channels[0].size)
        return grid_sums.weighted_rows(unaries, w[self.explicit :]).reshape(channels.shape[1:])

    def _with_unaries(
        self, x: Any, channels: np.ndarray, head: np.ndarray, spins: np.ndarray
    ) -> Vector:
        unaries = channels[self.first_unary :].reshape(-1, len(spins))
        return np.concatenate([head, grid_sums.row_products(unaries, spins)])


class KernelGridProblem(GridProblem):
    """The grid problem with a kernel, whose unary part is Σ_p Σ_p' k(x_p, x'_p') [y_p = y'_p'].

    An input is (channels, the number of its first site), and `sites` counts those of all inputs.
    """

    def __init__(self, sites: int, *grid: Any, **more: Any) -> None:
        super().__init__(*grid, **more)
        self.sites = sites

    def _channels(self, x: Any) -> np.ndarray:
        return super()._channels(x[0])

    def _site_scores(self, x: Any, channels: np.ndarray, w: np.ndarray) -> np.ndarray:
        return w[self.explicit + x[1] :][: channels[0].size].reshape(channels.shape[1:])

    def _with_unaries(
        self, x: Any, channels: np.ndarray, head: np.ndarray, spins: np.ndarray
    ) -> Vector:
        columns = np.arange(self.explicit + len(spins))
        columns[self.explicit :] += x[1]
        return SparseVector(columns, np.concatenate([head, spins]), self.explicit + self.sites)
