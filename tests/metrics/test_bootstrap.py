import numpy as np
import pytest

from visionstruct.metrics import bootstrap
from visionstruct.metrics.ranking import Ranking


def test_the_accuracy_interval_is_seeded_and_near_the_binomial_one():
    correct = np.arange(400) < 320
    interval = bootstrap.accuracy_interval(correct)
    assert interval == bootstrap.accuracy_interval(correct)
    assert interval == pytest.approx((0.8 - 1.96 * 0.02, 0.8 + 1.96 * 0.02), abs=0.006)


def test_the_iou_interval_resamples_images_and_not_pixels():
    perfect, missed = [[9000, 0], [0, 1000]], [[9000, 0], [1000, 0]]
    interval = bootstrap.foreground_iou_interval(np.array([perfect] * 50 + [missed] * 50))
    assert interval == pytest.approx((0.4, 0.6), abs=0.015)


@pytest.mark.parametrize("seed", range(5))
def test_resampled_ap_is_the_ap_of_the_repeated_images(seed):
    random = np.random.default_rng(seed)
    hits, images = random.random(40) < 0.4, random.integers(8, size=40)
    positives = np.bincount(images[hits], minlength=8) + random.integers(2, size=8)
    copies = random.integers(4, size=(8, 6), dtype=np.uint8)
    expected = [
        Ranking(hits.repeat(drawn[images]), images.repeat(drawn[images]), positives * drawn).ap()
        for drawn in copies.T
    ]
    assert Ranking(hits, images, positives).resampled_ap(copies) == pytest.approx(expected)


def test_a_rare_class_counts_only_in_the_resamples_that_hold_it():
    rare = Ranking(np.array([True]), np.array([0]), np.array([1, 0, 0]))
    never_found = Ranking(np.array([False]), np.array([1]), np.array([1, 1, 1]))
    assert bootstrap.mean_ap_interval([rare]) == (0.025 ** (1 / 3), 1)  # as for any perfect score
    assert bootstrap.mean_ap_interval([rare, never_found]) == (0, 0.5)
