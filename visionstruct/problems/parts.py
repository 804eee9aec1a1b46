"""Finding one class in a window of a pyramid, with a hidden component, mirror and shift.

φ is the cells under a placement's parts and a few terms of its size, in its component's block.
"No object" has a φ of zero. Any placement close to the true box is the object, at no loss.

Components may share what they learn, as in multi-task learning (Evgeniou and Pontil 2004): the
product of two φ of different components is then a share of what it would be within one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from visionstruct.inference.boxes.branch_and_bound import UNLIMITED
from visionstruct.inference.boxes.part_lattice import Lattice, make_lattice
from visionstruct.inference.boxes.part_search import PartSearch
from visionstruct.persistence.archive import storable
from visionstruct.ssvm.latent_problem import Completed, LatentProblem
from visionstruct.ssvm.problem import Bracket

RULED_OUT = -1.0  # the overlap value that marks a placement as not allowed


class Patch(NamedTuple):
    """Part of one level of a pyramid."""

    cells: np.ndarray  # (rows, columns, features), with the lattice's reach around the centres
    terms: np.ndarray  # (sizes, terms): 1, and whatever describes each size at this level


class Placement(NamedTuple):
    patch: int
    pose: int
    size: int
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class Truth:
    """A window's truth: an object, or background if `first` is None."""

    overlaps: tuple[np.ndarray, ...]  # for each patch, (sizes, rows, columns)
    close: float = math.inf  # a placement with at least this overlap counts as the object
    first: Placement | None = None  # the initial latent placement
    _costs: dict[bool, list[np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    def losses(self, overlaps: np.ndarray, graded: bool) -> np.ndarray:
        """Return each placement's loss: 1 − overlap if `graded`, else 0 or 1."""
        wrong = 1.0 - overlaps.astype(float) if graded and self.first else 1.0
        return np.where(overlaps >= self.close, 0.0, wrong)

    def costs(self, graded: bool) -> list[np.ndarray]:
        """Return each placement's loss, or −inf if it is ruled out. It is cached between passes."""
        if graded not in self._costs:
            self._costs[graded] = [
                np.where(each < 0, -np.inf, self.losses(each, graded)) for each in self.overlaps
            ]
        return self._costs[graded]


Window = Sequence[Patch]
Answer = tuple[Truth | Placement | None, Placement | None]


@storable("templates/1")
@dataclass(frozen=True, eq=False)
class Templates:
    """The shape of one class's model."""

    down: int  # the rows of parts, including the ring of context
    across: int
    sizes: np.ndarray  # (count, 2): width and height in cells, by rising aspect
    owned: tuple[tuple[int, int], ...]  # each component's first size, and one past its last
    mirror: np.ndarray | None  # `cells[:, ::-1] @ mirror` describes the mirror image
    gain: float  # the factor on each part's cells

    def __post_init__(self) -> None:
        # These may come from a file, and the compiled search does not check its indices.
        fitting = self.owned and all(0 <= a < b <= len(self.sizes) for a, b in self.owned)
        if not fitting or min(self.down, self.across) < 3 or self.sizes.shape[1:] != (2,):
            raise ValueError("templates need a part within their ring, and sizes to own")

    @cached_property
    def lattice(self) -> Lattice:
        return make_lattice(self.down, self.across, self.sizes, [range(*a) for a in self.owned])

    @property
    def flips(self) -> int:
        return 1 if self.mirror is None else 2

    def parts(self, patch: Patch, size: int, row: int, column: int, flipped: bool) -> np.ndarray:
        """Cut a placement's cells as (down, across, features), as an unmirrored
        template sees them."""
        rows, columns = self.lattice.offsets[size].T
        cells = patch.cells[rows + row, columns + column].reshape(self.down, self.across, -1)
        return cells[:, ::-1] @ self.mirror if flipped else cells

    def feature(self, window: Window, place: Placement | None) -> np.ndarray:
        patch = window[place.patch if place else 0]
        terms, length = patch.terms.shape[1], self.down * self.across * patch.cells.shape[2]
        blocks = np.zeros((len(self.owned), terms + length), np.float32)
        if place:
            component, flipped = divmod(place.pose, self.flips)
            blocks[component, :terms] = patch.terms[place.size]
            blocks[component, terms:] = (
                self.gain * self.parts(patch, *place[2:], bool(flipped)).ravel()
            )
        return blocks.ravel()

    def posed(self, w: np.ndarray, terms: int) -> tuple[np.ndarray, np.ndarray]:
        """Unpack the weights of the parts and of the terms, for each pose."""
        blocks = w.reshape(len(self.owned), -1).astype(np.float32)
        parts = self.gain * blocks[:, terms:].reshape(len(blocks), self.down, self.across, -1)
        if self.mirror is not None:
            parts = np.stack([parts, parts[:, :, ::-1] @ self.mirror.T], axis=1)
        weights = parts.reshape(-1, self.down * self.across, parts.shape[-1])
        return np.ascontiguousarray(weights), np.repeat(blocks[:, :terms], self.flips, axis=0)

    def search(self, patch: Patch, posed: tuple[np.ndarray, np.ndarray]) -> PartSearch:
        return PartSearch(patch.cells, posed[0], posed[1] @ patch.terms.T, self.lattice)


class PartsProblem(LatentProblem):
    """The localizer's latent problem.

    x is a `Window`. y is its `Truth`, a wrong `Placement`, or None for "no object".
    """

    shard_size = 128  # a window takes a tenth of a millisecond

    def __init__(
        self,
        templates: Templates,
        loss: str = "overlap",
        budget: int | None = None,
        sharing: float = 0.0,
    ) -> None:
        """`sharing` is the share that components have in common, from 0 up to but excluding 1."""
        self.templates, self.graded = templates, loss == "overlap"
        self.budget, self.sharing = budget or UNLIMITED, sharing

    def mixed(self, blocks: np.ndarray, power: float = 0.5) -> np.ndarray:
        """Multiply a vector of a block for each component by a power of their kernel matrix.

        The square root turns the solver's weights into the templates', and −0.5 turns them back.
        """
        count = len(self.templates.owned)
        if count == 1 or not self.sharing:
            return blocks
        apart, together = (1 - self.sharing) ** power, (1 + (count - 1) * self.sharing) ** power
        rows = blocks.reshape(count, -1)
        return (apart * rows + (together - apart) / count * rows.sum(axis=0)).ravel()

    def joint_feature(
        self, x: Window, y: Truth | Placement | None, h: Placement | None
    ) -> np.ndarray:
        return self.mixed(self.templates.feature(x, h))

    def loss(self, y_true: Truth, y: Truth | Placement | None) -> float:
        if not isinstance(y, Placement):
            return float(y is None and y_true.first is not None)
        return float(y_true.losses(y_true.overlaps[y.patch][y[2:]], self.graded))

    def initial_latent(self, x: Window, y: Truth) -> Placement | None:
        return y.first

    def latent_inference(self, x: Window, y: Truth, w: np.ndarray) -> Placement | None:
        if y.first is None:
            return None
        costs = [np.where(overlaps >= y.close, 0, -np.inf) for overlaps in y.overlaps]
        return self.best(x, w, costs)[0]

    def inference(self, x: Window, w: np.ndarray) -> Answer:
        sizes, reach = len(self.templates.sizes), self.templates.lattice.reach
        costs = [np.zeros((sizes, *np.subtract(p.cells.shape[:2], reach) - reach)) for p in x]
        place = self._best(x, self._posed(x, w), costs, math.nan, 0.0, UNLIMITED)[0]
        return place, place

    def loss_augmented_inference(self, x: Window, y_true: Truth, w: np.ndarray) -> Answer | Bracket:
        return self._most_violated(x, y_true, self._posed(x, w), math.nan)

    def batch_loss_augmented_inference(
        self, xs: Sequence[Window], ys: Sequence[Truth], w: np.ndarray
    ) -> list[Answer | Bracket]:
        posed = self._posed(xs[0], w)
        return [self._most_violated(x, y, posed, math.nan) for x, y in zip(xs, ys, strict=True)]

    def slack_rescaled_inference(
        self, x: Window, y_true: Truth, h: Placement | None, w: np.ndarray
    ) -> Answer | Bracket:
        margin = 1 - float(w @ self.joint_feature(x, y_true, h))
        answer = self._most_violated(x, y_true, self._posed(x, w), margin)
        # Where "no object" is within the margin too, the truth itself is the maximiser.
        return (y_true, h) if answer == (None, None) and margin <= 0 else answer

    def best(
        self, x: Window, w: np.ndarray, costs: Sequence[np.ndarray]
    ) -> tuple[Placement | None, float]:
        """Return the placement with the highest score plus cost, and that sum."""
        return self._best(x, self._posed(x, w), costs, math.nan, -math.inf, UNLIMITED)[:2]

    def _most_violated(
        self, x: Window, y: Truth, posed: tuple[np.ndarray, np.ndarray], margin: float
    ) -> Answer | Bracket:
        rescaled, nothing = not math.isnan(margin), self.loss(y, None)
        costs = y.costs(self.graded)
        floor = max(nothing * margin, 0) if rescaled else nothing
        place, value, upper = self._best(x, posed, costs, margin, floor, self.budget)
        answer: Answer = (place, place)
        return Bracket(answer, upper) if upper > value else answer

    def _posed(self, x: Window, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.templates.posed(self.mixed(w), x[0].terms.shape[1])

    def _best(
        self,
        x: Window,
        posed: tuple[np.ndarray, np.ndarray],
        costs: Sequence[np.ndarray],
        margin: float,
        floor: float,
        budget: int,
    ) -> tuple[Placement | None, float, float]:
        place, upper = None, floor
        for number, patch in enumerate(x):
            found = self.templates.search(patch, posed).best(costs[number], margin, floor, budget)
            if found.value > floor:
                place, floor = Placement(number, *found.point), found.value
            upper = max(upper, found.upper)
        return place, floor, upper


class CompletedParts(Completed):
    """The parts problem with fixed latent values: one convex step, which allows slack rescaling."""

    latent: PartsProblem

    def slack_rescaled_inference(
        self, x: Window, y_true: tuple[Truth, Placement | None], w: np.ndarray
    ) -> Answer | Bracket:
        return self.latent.slack_rescaled_inference(x, *y_true, w)
