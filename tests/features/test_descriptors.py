import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import correlate1d, gaussian_filter
from scipy.stats import norm
from skimage.feature import hog as skimage_hog

from visionstruct.features.classic.gradients import Gradients, root_sift
from visionstruct.features.grids import blur, resample
from visionstruct.features.mixture import Mixture
from visionstruct.persistence.legacy.cell_features import hog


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


def test_cells_are_tent_weighted_means_of_the_strongest_channels_gradients():
    pixels = np.random.default_rng(0).integers(0, 256, (14, 19, 3), np.uint8)
    dy, dx = (correlate1d(pixels / 255, [-1, 0, 1], axis, mode="nearest") for axis in (0, 1))
    exact = np.round((dx**2 + dy**2) * 255**2)
    strongest = np.take_along_axis(dx + 1j * dy, exact.argmax(axis=2)[..., None], 2)

    def tents(length, cells):
        places = (np.arange(length)[:, None] + 0.5) * cells / length - 0.5
        return np.maximum(1 - np.abs(places - np.arange(cells)), 0) * cells / length

    turned = np.angle(strongest * np.exp(-2j * np.pi * np.arange(8) / 8))
    votes = np.abs(strongest) * np.maximum(1 - np.abs(turned) * 8 / (2 * np.pi), 0)
    expected = np.einsum("yxb,yi,xj->ijb", votes, tents(14, 3), tents(19, 4))
    assert Gradients(pixels).cells((3, 4), 8) == pytest.approx(expected, abs=1e-5)


def test_hog_matches_its_definition_cell_by_cell():
    cells = np.random.default_rng(0).exponential(0.02, (4, 5, 18)) ** 1.5
    unsigned = cells.reshape(4, 5, 2, 9).sum(axis=2)
    for y, x in np.ndindex(4, 5):
        by_block = []
        for down, right in [(1, 1), (-1, 1), (1, -1), (-1, -1)]:
            block = unsigned[np.ix_(np.clip([y, y + down], 0, 3), np.clip([x, x + right], 0, 4))]
            normalised = np.append(cells[y, x], unsigned[y, x]) / np.sqrt((block**2).sum() + 1e-4)
            by_block.append(np.minimum(normalised, 0.2))
        expected = np.append(np.sum(by_block, axis=0) / 2, [b[18:].sum() / 3 for b in by_block])
        assert hog(cells)[y, x] == pytest.approx(expected, rel=1e-5)


def test_hog_peaks_at_the_orientations_that_scikit_image_finds():
    y, x = np.mgrid[:48, :48]
    for degrees in range(0, 180, 20):
        along = x * np.cos(np.radians(degrees + 4)) + y * np.sin(np.radians(degrees + 4))
        stripes = (128 + 100 * np.sin(along / 3)).astype(np.uint8)
        peer = skimage_hog(stripes, cells_per_block=(1, 1), feature_vector=False)[2, 2].ravel()
        own = hog(Gradients(np.dstack([stripes] * 3)).cells((6, 6), 18))[2, 2, 18:27]
        assert own[peer.argmax()] == own.max() > 2 * np.median(own)


def test_root_sift_products_are_the_hellinger_kernel_of_the_blocks():
    cells = np.random.default_rng(0).uniform(0, 1, (5, 6, 8))
    found = root_sift(cells).reshape(6, 128)
    blocks = [cells[y : y + 4, x : x + 4].ravel() for y, x in np.ndindex(2, 3)]
    shares = np.array([block / (block.sum() + 0.05) for block in blocks])
    assert found @ found.T == pytest.approx(np.sqrt(shares[:, None] * shares).sum(axis=2))


@pytest.mark.parametrize("sigma", [1, 2.5, 8])
def test_blur_matches_scipys_filter_over_the_sites_that_exist(sigma):
    values = np.random.default_rng(0).normal(size=(17, 40, 2)).astype(np.float32)
    sums, mass = (
        gaussian_filter(v, (sigma, sigma, 0), mode="constant") for v in (values, values**0)
    )
    assert blur(values, sigma) == pytest.approx(sums / mass, abs=1e-3)
