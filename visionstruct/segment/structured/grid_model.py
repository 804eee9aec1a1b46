"""The structured model's weights, and the labelling that they give a grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.inference.cuts import TRUNCATION
from visionstruct.persistence.archive import storable
from visionstruct.problems.class_grid import ClassGridProblem
from visionstruct.problems.grid import GridProblem, KernelGridProblem
from visionstruct.segment.structured.terms import Terms
from visionstruct.ssvm.gram import Expansion


@storable("grid-model/1")
@dataclass(frozen=True, eq=False)
class GridModel:
    terms: Terms
    classes: int
    pairwise: str
    w: np.ndarray  # with a kernel, the explicit part only
    unaries: Expansion | None = None
    truncation: float = TRUNCATION

    def figure_problem(
        self, balanced: bool = False, ratio: float = 1.0, kernel_sites: int = 0, table: bool = True
    ) -> GridProblem:
        form = self.terms.contrasts, len(self.terms.superpixel_sites), self.pairwise, balanced
        if kernel_sites:
            return KernelGridProblem(
                kernel_sites, *form, neighbours=8, ratio=ratio, truncation=self.truncation
            )
        return GridProblem(
            *form, neighbours=8, ratio=ratio, truncation=self.truncation, table=table
        )

    def class_problem(self, costs: np.ndarray) -> ClassGridProblem:
        return ClassGridProblem(costs, self.terms.contrasts, self.pairwise != "none")

    def trusting_weights(self) -> np.ndarray:
        """Return the weights that copy the site classifier.

        Far from them, alpha-expansion is slow.
        """
        w = np.zeros(1 + self.terms.contrasts + 2 + self.classes)
        w[-self.classes - 1] = 1 / self.terms.scale
        return w

    def label(self, x: ArrayLike) -> np.ndarray:
        """Return each site's class number, from the features that `terms` gave."""
        x, w = np.asarray(x), self.w
        if self.classes > 2:
            return self.class_problem(np.ones(self.classes)).inference(x, w)
        problem = self.figure_problem()
        if self.unaries is None:
            return problem.inference(x, w)
        scores = self.unaries(site_rows(x, problem)).ravel()
        return self.figure_problem(kernel_sites=len(scores)).inference((x, 0), np.append(w, scores))


def site_rows(x: np.ndarray, problem: GridProblem) -> np.ndarray:
    return x[problem.first_unary :].reshape(-1, x[0].size).T
