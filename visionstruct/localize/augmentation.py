"""Whether dihedral augmentation suits the objects, as it does from the air or in microscopy."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.learning.workspace import Workspace
from visionstruct.localize.box_head import crops_of
from visionstruct.localize.cells import Cells, ImageCells
from visionstruct.localize.sampling import some_images

# The sample for the test: images, objects of each, and the least total.
IMAGES, OBJECTS_PER_IMAGE, FEWEST_OBJECTS = 80, 8, 32
# Objects count as upright if this share is told from rotated copies on held-out data. Chance is a
# half.
SEPARABLE = 0.8
UPSIDE_DOWN, TRANSPOSED = 2, 4


def is_rotation_invariant(
    workspace: Workspace, cells: Cells, examples: Sequence[Example[Objects]]
) -> bool:
    """Test whether objects appear at any angle: a linear rule cannot tell them from rotated copies.

    Each group is held out in turn, since a single quarter leaves the answer to luck.
    """
    chosen = [e for e in some_images(examples, IMAGES, 0) if not e.truth.difficult.all()]
    rows = [np.flatnonzero(~e.truth.difficult) for e in chosen]
    rows = [own[:: (len(own) - 1) // OBJECTS_PER_IMAGE + 1] for own in rows]
    jobs = [(e.view, e.truth.boxes[own]) for e, own in zip(chosen, rows, strict=True)]
    pairs = [(e, row) for e, own in zip(chosen, rows, strict=True) for row in own]
    labels = np.array([example.truth.labels[row] for example, row in pairs])
    groups = np.array([example.group for example, _ in pairs])
    others = (labels[:, None] == labels) & (groups[:, None] != groups)
    judged = others.any(axis=1)
    if judged.sum() < FEWEST_OBJECTS:
        workspace.decide(
            "Rotated copies",
            "none",
            "there are too few objects to test whether rotation helps",
            "rotate",
        )
        return False
    crops = np.concatenate(workspace.map("fitting the features", partial(_crops, cells), jobs))
    crops += cells.transformed(crops, 1)
    accuracies = []
    for symmetry in (UPSIDE_DOWN, TRANSPOSED):
        changes = (crops - cells.transformed(crops, symmetry)).reshape(len(crops), -1)
        correct = (changes @ changes.T * others).sum(axis=1) > 0
        accuracies.append(correct[judged].mean())
    invariant = bool(max(accuracies) < SEPARABLE)
    reason = f"held-out objects appear {'at any angle' if invariant else 'mostly one way up'}"
    workspace.decide("Rotated copies", "by 90°" if invariant else "none", reason, "rotate")
    return invariant


def _crops(cells: Cells, job: tuple[View, np.ndarray]) -> np.ndarray:
    view, boxes = job
    return crops_of(
        ImageCells(cells, view),
        np.hstack([boxes[:, :2], np.maximum(boxes[:, 2:], boxes[:, :2] + 1)]),
    )
