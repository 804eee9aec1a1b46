"""The hinge for boxes, where a box scores the sum of its cells.

A box is (x0, y0, x1, y1) in cells, 0-based and half-open.
"""

import numpy as np
import torch
from torch import Tensor

from visionstruct.errors import ProblemError
from visionstruct.inference.boxes.goal import OVERLAP_LOSS, Box, Goal, make_goal
from visionstruct.inference.boxes.strip_search import StripSearch
from visionstruct.inference.decoding import checked_scores, checked_weights
from visionstruct.nn import hinge
from visionstruct.nn.hinge import UNLABELLED


def box_hinge(scores: Tensor, boxes: Tensor, weight: Tensor | None = None) -> Tensor:
    """Compute the structured hinge of one box per image, exactly, with 1 − IoU as its loss.

    Parameters
    ----------
    scores : (batch, rows, columns)
    boxes : (batch, 4)
        Integers. A row of -1 is unlabelled, and costs nothing.
    weight : (batch,) or None
        Multiplies each image's loss, such as by the weight of its object's class.

    Returns
    -------
    scalar tensor

    Examples
    --------
    >>> box_hinge(torch.zeros(1, 4, 4), torch.tensor([[0, 0, 2, 2]]))
    tensor(1.)
    """
    cells = _cells(scores)
    batch, rows, columns = cells.shape
    truths = hinge.whole_numbers(boxes, "boxes", batch, 4)
    given = np.ones(batch) if weight is None else hinge.to_numpy(weight)
    stakes = checked_weights(given, "weight", batch)
    labelled, jobs = np.flatnonzero((truths != UNLABELLED).any(axis=1)), []
    for n in labelled:
        x0, y0, x1, y1 = truths[n].tolist()
        if not (0 <= x0 < x1 <= columns and 0 <= y0 < y1 <= rows):
            raise ProblemError(
                f"the box {x0, y0, x1, y1} is empty, or not in {columns}×{rows} cells"
            )
        goal = make_goal(OVERLAP_LOSS, [(x0, y0, x1, y1)]) if stakes[n] else make_goal()
        jobs.append((cells[n] / (stakes[n] or 1), goal))
    signs, loss = np.zeros(cells.shape), 0.0
    for n, found in zip(labelled, hinge.run_oracle(_best, jobs, "threads"), strict=True):
        inside, true = (_mask(box, (rows, columns)) for box in (found, truths[n]))
        signs[n] = 1.0 * inside - true
        loss += stakes[n] * np.sum(inside ^ true) / np.sum(inside | true)
    places = np.flatnonzero(signs)
    return hinge.mean_hinge(float(loss), (scores, places, signs.ravel()[places]))


def box_decode(scores: Tensor) -> Tensor:
    """Find each image's best box.

    Parameters
    ----------
    scores : (batch, rows, columns)

    Returns
    -------
    (batch, 4)
        x0, y0, x1 and y1.

    Examples
    --------
    >>> box_decode(torch.tensor([[[-1.0, 2], [-1, 2]]]))
    tensor([[1, 0, 2, 2]])
    """
    found = hinge.run_oracle(_best, [(cells, make_goal()) for cells in _cells(scores)], "threads")
    return torch.tensor(found, dtype=torch.long, device=scores.device).reshape(-1, 4)


def _cells(scores: Tensor) -> np.ndarray:
    cells = hinge.scores_of(scores, "scores", "batch", "rows", "columns")
    if not all(cells.shape[1:]):
        raise ProblemError("scores has no cells")
    return checked_scores(cells, "scores", *cells.shape)


def _best(cells: np.ndarray, goal: Goal) -> Box:
    return StripSearch(cells, 0).best(goal).point


def _mask(box: Box, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask
