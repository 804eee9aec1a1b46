"""scikit-learn's Nyström map: explicit features whose dot product approximates a kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from visionstruct.persistence.archive import storable
from visionstruct.ssvm.gram import Expansion
from visionstruct.ssvm.kernels import Kernel


@storable("kernel-map/1")
@dataclass(frozen=True, eq=False)
class KernelMap:
    source: Callable[..., np.ndarray]
    components: Expansion

    def __call__(self, *where: object) -> np.ndarray:
        values = self.source(*where)
        mapped = self.components(values.reshape(-1, values.shape[-1]))
        return mapped.reshape(*values.shape[:-1], -1).astype(np.float32)


def fit_kernel_map(rows: np.ndarray, kernel: Kernel, size: int, seed: int) -> Expansion:
    from sklearn.kernel_approximation import Nystroem

    landmarks = rows[np.random.default_rng(seed).permutation(len(rows))[:size]]
    gram = kernel(landmarks, landmarks)
    # Repeated landmarks would make it singular.
    gram += 1e-6 * gram.diagonal().mean() * np.eye(len(gram))
    nystroem = Nystroem("precomputed", n_components=len(gram), random_state=seed).fit(gram)
    return Expansion(kernel, landmarks, nystroem.normalization_.T)
