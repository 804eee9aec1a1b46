"""dlib's or pystruct's one-slack solver on Crammer-Singer, with one batched NumPy oracle."""

import sys

import numpy as np
from stopwatch import Stopwatch

name, stored = sys.argv[1], np.load(sys.argv[2])
X, y, C = stored["X"], stored["y"], float(stored["C"])
classes, rows = int(y.max()) + 1, np.arange(len(y))
losses = 1 - np.eye(classes)[y]


def most_violated(w: np.ndarray) -> np.ndarray:
    scores = X @ w.reshape(classes, -1).T
    augmented = scores + losses
    found = augmented.argmax(axis=1)
    watch.record(w @ w / 2 + C * np.mean(augmented[rows, found] - scores[rows, y]))
    return found


def summed(labels: np.ndarray) -> np.ndarray:
    return (np.eye(classes)[:, labels] @ X).ravel()


if name == "dlib":
    import dlib

    class Problem:
        num_samples, num_dimensions, epsilon, max_cache_size = 1, classes * X.shape[1], 1e-7, 0

        def get_truth_joint_feature_vector(self, index: int) -> object:
            return dlib.vector((summed(y) / len(y)).tolist())

        def separation_oracle(self, index: int, w: object) -> tuple:
            found = most_violated(np.fromiter(w, float, len(w)))
            return float(np.mean(found != y)), dlib.vector((summed(found) / len(y)).tolist())

    Problem.C = C
    watch = Stopwatch(stored["targets"].tolist(), 60)
    watch.run(lambda: dlib.solve_structural_svm_problem(Problem()))
else:
    from pystruct.learners import OneSlackSSVM
    from pystruct.models import StructuredModel

    class Model(StructuredModel):
        def __init__(self) -> None:
            self.size_joint_feature = classes * X.shape[1]

        def batch_joint_feature(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
            return summed(ys)

        def batch_loss(self, ys: np.ndarray, found: np.ndarray) -> np.ndarray:
            return ys != found

        def batch_loss_augmented_inference(
            self, xs: object, ys: object, w: np.ndarray, relaxed: bool
        ) -> np.ndarray:
            return most_violated(w)

    watch = Stopwatch(stored["targets"].tolist(), 60)
    watch.run(lambda: OneSlackSSVM(Model(), C=C / len(y), tol=1e-8).fit(X, y))
