"""Posing and scoring a class model on the descriptors of some images."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.classify.predictor import ClassPredictor, Label
from visionstruct.classify.solvers import open_classes
from visionstruct.errors import DataError
from visionstruct.features.views import Extractor, View
from visionstruct.learning.examples import Example, hold_out, views_of, weights_of, with_mirrors
from visionstruct.learning.learner import Posed
from visionstruct.learning.search import ROUGH_TOLERANCE
from visionstruct.learning.tuner import Tuner
from visionstruct.learning.workspace import Workspace
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import Kernel, linear
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.workers import Workers

USUAL_C_PER_EXAMPLE = 3.0  # the usual C per example, for descriptors of unit length
MEASURED_VECTORS = 100  # the descriptors sampled to measure that length
MIRROR_HARM = 0.01  # mirrored copies are dropped if they cost more held-out accuracy than this


class Descriptors:
    """The vectors of some views, in one matrix on disk."""

    def __init__(self, workspace: Workspace, extractor: Extractor, views: Sequence[View]) -> None:
        self.extractor, self.matrix = extractor, _on_disk(workspace.vectors(extractor, views))
        self._rows = {view: row for row, view in enumerate(views)}

    def of(self, views: Sequence[View]) -> np.ndarray:
        rows = [self._rows[view] for view in views]
        if rows == list(range(len(self.matrix))):
            return self.matrix
        return _on_disk(self.matrix[row] for row in rows)


@dataclass(frozen=True)
class ClassLearner:
    """Poses the Crammer-Singer problem on image descriptors. A truth is a class's number."""

    tuner: Tuner
    descriptors: Descriptors
    classes: tuple[Label, ...]
    commonest: int
    costs: np.ndarray
    kernel: str | Kernel | None
    mirror: bool
    workers: Workers

    def stratum(self, truth: int) -> int:
        return truth

    @contextmanager
    def pose(self, examples: Sequence[Example[int]]) -> Iterator[Posed[ClassPredictor]]:
        if self.mirror:
            examples = with_mirrors(examples, int)
        vectors, extractor = self.descriptors.of(views_of(examples)), self.descriptors.extractor
        gram = Gram(vectors, self.tuner.kernel(self.kernel, vectors)) if self.kernel else None
        if gram:
            self.tuner.announce_cost(gram, len(self.classes), len(vectors))
        sample = vectors[:: len(vectors) // MEASURED_VECTORS + 1]
        norm = float((gram.kernel if gram else linear)(sample, sample).diagonal().mean()) or 1

        def predictor(w: np.ndarray) -> ClassPredictor:
            weights = w.reshape(len(self.classes), -1).T
            if gram is None:
                return ClassPredictor(extractor, self.classes, weights.astype(np.float32))
            support = np.array([example.number for example in examples])[weights.any(axis=1)]
            return ClassPredictor(extractor, self.classes, gram.expansion(weights), support)

        posing = _labels(examples), self.costs, self.workers, weights_of(examples)
        with open_classes(gram or vectors, *posing) as solve:
            yield Posed(solve, predictor, USUAL_C_PER_EXAMPLE * len(vectors) / norm, not gram)

    def score(self, predictor: ClassPredictor, examples: Sequence[Example[int]]) -> float:
        scores = predictor.scores(self.descriptors.of(views_of(examples)))
        return float(np.mean(scores.argmax(axis=1) == _labels(examples)))

    def baseline_score(self, examples: Sequence[Example[int]]) -> float:
        return float(np.mean(_labels(examples) == self.commonest))

    chance_score = baseline_score

    def mirror_helps(self, examples: Sequence[Example[int]]) -> bool:
        """Test mirrored copies with a linear model. They harm digits, letters and arrows."""
        kept, held = hold_out(examples, self.stratum, self.tuner.settings.seed)
        if not held:
            return True
        scores = []
        for mirror in (False, True):
            with replace(self, mirror=mirror, kernel=None, workers=Workers()).pose(kept) as posed:
                solution = posed.solve(Settings(posed.usual_C, tol=ROUGH_TOLERANCE), None, None)
                scores.append(self.score(posed.predictor(solution.w), held))
        harms = scores[1] < scores[0] - MIRROR_HARM
        reason = f"the held-out accuracy is {scores[1]:.3f} with them, and {scores[0]:.3f} without"
        self.tuner.workspace.decide(
            "Mirrored copies", "none" if harms else "used", reason, "no_mirror"
        )
        return not harms


def _labels(examples: Sequence[Example[int]]) -> np.ndarray:
    return np.array([example.truth for example in examples])


def _on_disk(rows: Iterable[ArrayLike]) -> np.ndarray:
    """Stack the rows as a matrix that is mapped from a temporary file."""
    with tempfile.TemporaryFile() as file:
        lengths = {file.write(np.asarray(row, np.float32).tobytes()) // 4 for row in rows}
        if len(lengths) > 1:
            raise DataError(
                f"the extractor returned features of several lengths: {sorted(lengths)}"
            )
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "c")).reshape(-1, lengths.pop())
