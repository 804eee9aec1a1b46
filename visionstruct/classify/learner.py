"""Training a class model on the descriptors of some images."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from visionstruct.classify.predictor import ClassPredictor
from visionstruct.classify.solvers import open_classes
from visionstruct.errors import DataError
from visionstruct.features.cache import Extractor
from visionstruct.features.views import View
from visionstruct.learning.tuner import PATH_TOLERANCE, Run, Trainer, view_numbers
from visionstruct.learning.workspace import Session
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import linear, resolve_kernel
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.workers import Workers

USUAL_C_PER_EXAMPLE = 3.0


@dataclass
class ClassTraining:
    run: Run
    extractor: Extractor
    classes: tuple[Any, ...]
    labels: np.ndarray
    costs: np.ndarray
    vectors: np.ndarray
    has_mirrors: bool

    @contextmanager
    def open(
        self, images: np.ndarray, mirror: bool, kernel: Any, workers: Workers
    ) -> Iterator[Trainer]:
        numbers = view_numbers(images, self.has_mirrors)[:: 1 + (self.has_mirrors and not mirror)]
        sources = numbers // (1 + self.has_mirrors)
        vectors = self.vectors
        if len(numbers) < len(vectors):
            vectors = _on_disk(vectors[number] for number in numbers)
        gram = Gram(vectors, resolve_kernel(kernel, vectors)) if kernel else None
        if gram:
            self.run.announce_cost(gram, len(self.classes), len(vectors))
        sample = vectors[:: len(vectors) // 100 + 1]
        norm = float((gram.kernel if gram else linear)(sample, sample).diagonal().mean()) or 1

        def predictor(w: np.ndarray) -> ClassPredictor:
            weights = w.reshape(len(self.classes), -1).T
            if gram is None:
                return ClassPredictor(self.extractor, self.classes, weights.astype(np.float32))
            support = sources[weights.any(axis=1)]
            return ClassPredictor(self.extractor, self.classes, gram.expansion(weights), support)

        with open_classes(gram or vectors, self.labels[sources], self.costs, workers) as solve:
            yield Trainer(solve, predictor, USUAL_C_PER_EXAMPLE * len(vectors) / norm, not gram)

    def score(self, predictor: ClassPredictor | None, images: np.ndarray) -> float:
        if predictor is None:
            return float(np.mean(self.labels[images] == np.bincount(self.labels).argmax()))
        scores = predictor.scores(self.vectors[images * (1 + self.has_mirrors)])
        return float(np.mean(scores.argmax(axis=1) == self.labels[images]))

    def mirror_helps(self, kept: np.ndarray, held: np.ndarray) -> bool:
        """Digits, letters and arrows change their meaning in a mirror. A linear model tells."""
        if not len(held):
            return True
        scores = []
        for mirror in (False, True):
            with self.open(kept, mirror, None, Workers()) as trainer:
                solution = trainer.solve(
                    Settings(trainer.usual_C, tol=PATH_TOLERANCE * 3), None, None
                )
                scores.append(self.score(trainer.predictor(solution.w), held))
        if harms := scores[1] < scores[0] - 0.01:
            self.run.session.progress.note(
                f"not mirroring: held-out accuracy fell from {scores[0]:.3f} to {scores[1]:.3f}"
            )
        return not harms


def feature_matrix(session: Session, extractor: Extractor, views: list[View]) -> np.ndarray:
    stored = session.store(extractor, views)
    return _on_disk(session.workers.map(np.array, stored) if session.workers.remote else stored)


def _on_disk(rows: Iterable[Any]) -> np.ndarray:
    """The rows as a matrix mapped from a temporary file."""
    with tempfile.TemporaryFile() as file:
        lengths = {file.write(np.asarray(row, np.float32).tobytes()) // 4 for row in rows}
        if len(lengths) > 1:
            raise DataError(
                f"the extractor returned features of several lengths: {sorted(lengths)}"
            )
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "c")).reshape(-1, lengths.pop())
