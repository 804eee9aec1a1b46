"""The rival for masks: a random forest on scikit-image's multiscale filters, as ilastik has it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import jaccard_score

TRAINING_PIXELS = 150_000
THRESHOLDS = np.arange(0.1, 0.7, 0.05)


class Forest:
    """Sees the images shrunk `stride` times. Labels are class numbers, and negative for void."""

    def __init__(self, images: Sequence[np.ndarray], labels: Sequence[np.ndarray], stride: int):
        self.stride = stride
        each = TRAINING_PIXELS // len(images)

        def sample(number: int) -> tuple[np.ndarray, np.ndarray]:
            truth = labels[number][::stride, ::stride]
            known = np.argwhere(truth >= 0)
            y, x = np.random.default_rng(number).permutation(known)[:each].T
            return self._features(images[number])[y, x], truth[y, x]

        with ThreadPoolExecutor(2) as pool:
            rows, truth = map(
                np.concatenate, zip(*pool.map(sample, range(len(images))), strict=True)
            )
        self.trees = RandomForestClassifier(
            40, min_samples_leaf=5, max_samples=0.4, oob_score=True, n_jobs=2, random_state=0
        ).fit(rows, truth)
        self.trees.n_jobs = 1
        if self.trees.n_classes_ == 2:  # a rare figure needs a low threshold
            shares = self.trees.oob_decision_function_[:, 1]
            self.threshold = max(THRESHOLDS, key=lambda one: jaccard_score(truth, shares > one))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        features = self._features(image)
        shares = self.trees.predict_proba(features.reshape(-1, features.shape[2]))
        binary = self.trees.n_classes_ == 2
        labels = shares[:, 1] > self.threshold if binary else self.trees.classes_[shares.argmax(1)]
        small = labels.reshape(features.shape[:2]).astype(int)
        return small.repeat(self.stride, 0).repeat(self.stride, 1)[: len(image), : image.shape[1]]

    def _features(self, image: np.ndarray) -> np.ndarray:
        small = np.asarray(Image.fromarray(image).reduce(self.stride), np.float32) / 255
        return multiscale_basic_features(small, sigma_min=1, sigma_max=8, channel_axis=2)
