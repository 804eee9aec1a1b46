"""The ratio estimator, against its textbook form and against repeated draws."""

import numpy as np
import pytest
from scipy import stats

from visionstruct.metrics.totals import estimate_total


def test_with_large_errors_it_is_the_textbook_ratio_estimate():
    predicted, unchecked = np.array([90, 100, 110, 120]), np.full(36, 80)
    true = np.array([130, 95, 150, 125])
    ratio = true.sum() / predicted.sum()
    reach = stats.t.ppf(0.975, 3) * 40 * stats.sem(true - ratio * predicted) * np.sqrt(1 - 4 / 40)
    estimate = ratio * (predicted.sum() + unchecked.sum())
    found = estimate_total(true, predicted, unchecked)
    assert found == pytest.approx((estimate, estimate - reach, estimate + reach))


def test_with_every_image_checked_the_total_is_exact():
    assert estimate_total(np.array([3, 5]), np.array([1, 9]), np.zeros(0)) == (8, 8, 8)


def test_a_faultless_or_an_empty_sample_proves_nothing_of_the_rest():
    estimate, low, high = estimate_total(np.full(20, 5), np.full(20, 5), np.full(100, 5))
    assert low < estimate == 600 < high
    estimate, low, high = estimate_total(np.zeros(20), np.zeros(20), np.zeros(100))
    assert estimate == low == 0
    assert high >= 100 * -np.log(0.05) / 20  # the one-sided bound of a Poisson rate


def simulated(kind, random):
    true = random.poisson(random.gamma(2, 3.5, 500))
    if kind == "a rare class":
        true = random.poisson(0.1, 500)
    if kind == "a few crowded images":
        true = random.poisson(random.lognormal(3, 1, 500))
    if kind == "false alarms":
        return true, true + random.poisson(2, 500)
    chance = {"never found": 0, "some images lost": np.where(random.random(500) < 1 / 6, 0.2, 0.98)}
    return true, random.binomial(true, chance.get(kind, 0.85))


@pytest.mark.parametrize(
    "kind",
    [
        "evenly missed",
        "some images lost",
        "false alarms",
        "never found",
        "a rare class",
        "a few crowded images",
    ],
)
def test_the_interval_covers_the_total_and_the_bias_is_removed(kind):
    random = np.random.default_rng(0)
    true, found = simulated(kind, random)
    draws = (np.split(random.permutation(500), [20]) for _ in range(1000))
    estimate, low, high = np.transpose(
        [estimate_total(true[drawn], found[drawn], found[rest]) for drawn, rest in draws]
    )
    assert np.mean((low <= true.sum()) & (true.sum() <= high)) >= 0.92
    assert estimate.mean() == pytest.approx(true.sum(), rel=0.03)
