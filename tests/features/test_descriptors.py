import numpy as np
import pytest
from PIL import Image
from scipy.stats import norm

from visionstruct.features.classic.gradients import Gradients
from visionstruct.features.encoders import Mixture
from visionstruct.features.views import resample


def test_fisher_vector_matches_its_definition():
    random = np.random.default_rng(0)
    priors, means = np.array([0.3, 0.7]), random.normal(size=(2, 3))
    deviations, rows = (
        random.uniform(0.5, 2, (2, 3)),
        random.normal(size=(50, 3)).astype(np.float32),
    )
    shares = priors * norm.pdf(rows[:, None], means, deviations).prod(axis=2)
    shares /= shares.sum(axis=1, keepdims=True)
    usage, shares = np.sqrt(shares.mean(axis=0)), (shares / np.sqrt(priors))[..., None]
    z = (rows[:, None] - means) / deviations
    plain = np.append((shares * z).sum(axis=0), (shares * (z**2 - 1)).sum(axis=0) / np.sqrt(2))
    plain = np.sign(plain) * np.sqrt(np.abs(plain))
    found = Mixture(priors, means, deviations**2).fisher_vector(rows)
    assert found == pytest.approx(np.append(plain / np.linalg.norm(plain), usage / 2), abs=1e-4)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_ramp_fills_one_orientation_bin(quarter_turns):
    ramp = np.tile(np.arange(0, 160, 5, dtype=np.uint8)[:, None], (32, 1, 3))
    cells = Gradients(np.ascontiguousarray(np.rot90(ramp, -quarter_turns))).cells((4, 4), 8)
    assert cells[1, 2] == pytest.approx(np.eye(8)[2 * quarter_turns] * 10 / 255, abs=1e-6)


@pytest.mark.parametrize("shape", [(3, 5), (20, 31)])
def test_resampling_matches_pillow(shape):
    values = np.random.default_rng(0).normal(size=(9, 12)).astype(np.float32)
    peer = Image.fromarray(values).resize(shape[::-1], Image.Resampling.BILINEAR)
    assert resample(values, shape) == pytest.approx(np.asarray(peer), abs=1e-5)
