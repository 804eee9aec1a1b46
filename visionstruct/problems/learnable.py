"""Refuses labels that leave one class to learn, or in which -1 looks like a class."""

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.problems.coding import NodeCoding
from visionstruct.problems.inputs import UNLABELLED


def check_learnable(coding: NodeCoding, states: np.ndarray, counted: np.ndarray) -> None:
    """Refuse labels that leave fewer than two classes.

    `states` has every training node's state, and `counted` marks those whose mistakes cost.
    """
    model, seen = coding.model, np.unique(states).tolist()
    name = type(model).__name__
    if coding.is_numbered and seen == [-1, 1]:
        other = f", or give {name}() no number of states" if hasattr(model, "n_states") else ""
        raise ProblemError(
            "the labels are -1 and 1, but -1 means unlabelled, which leaves one class to learn. "
            f"Make them 0 and 1 with (y + 1) // 2{other}"
        )
    # Without edges an unlabelled example teaches nothing, so there -1 is more likely a class.
    three = model.given_states == 3 or (model.given_states is None and not model.has_edges)
    if coding.is_numbered and seen == [-1, 0, 1] and three:
        raise ProblemError(
            "the labels are -1, 0 and 1, and -1 means unlabelled. If it is a class, add 1 to every "
            f"label; if it is not, give {name}(2)"
        )
    if len(learned := np.unique(states[counted])) < 2:
        left = f"only the class {coding.classes[learned[0]].item()!r}" if len(learned) else "none"
        if len(set(seen) - {UNLABELLED}) > 1:
            cause, remedy = "class_weight and sample_weight leave", "give another a weight above 0"
        else:
            cause, remedy = "the labels hold", "add examples of another"
        raise ProblemError(f"training needs two classes or more, and {cause} {left}; {remedy}")
