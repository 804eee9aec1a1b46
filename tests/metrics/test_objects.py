import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, jaccard_score

from visionstruct.metrics.objects import object_counts, object_metrics
from visionstruct.metrics.segmentation import class_confusion, class_metrics


def test_matches_are_those_of_the_best_assignment():
    for seed in range(60):
        random = np.random.default_rng(seed)
        truth, found = (np.sort(random.choice([0, 2, 5, 6, 900], 12)).reshape(3, 4) for _ in "ab")
        masks = [[side == n for n in np.unique(side) if n] for side in (truth, found)]
        close = np.array([[2 * (a & b).sum() >= (a | b).sum() for b in masks[1]] for a in masks[0]])
        best = close[linear_sum_assignment(close, maximize=True)].sum()
        assert object_counts(truth, found) == (best, *close.shape)


def test_void_and_empty_masks():
    truth, found = np.array([[1, 1, 0, 0, 0, 0, 0]]), np.array([[1, 1, 1, 0, 2, 2, 2]])
    assert object_counts(truth, found, np.array([[0, 0, 1, 0, 0, 1, 1]], bool)) == (1, 1, 1)
    assert object_counts(0 * truth, 0 * truth, truth > 1) == (0, 0, 0)
    assert object_metrics([(0, 0, 0)])["object_f1"] == 1
    assert object_metrics([(3, 4, 6), (1, 4, 1)]) == pytest.approx(
        {"object_f1": 8 / 15, "count_error": 2.5, "relative_count_error": 5 / 8}
    )


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_class_figures_match_scikit_learn():
    random = np.random.default_rng(0)
    truth, found = random.integers(-1, 3, (20, 9)), random.integers(-1, 4, (20, 9))
    counts, true, answers = class_confusion(truth, found, 4), truth[truth >= 0], found[truth >= 0]
    assert np.array_equal(counts, confusion_matrix(true, answers, labels=[0, 1, 2, 3, -1])[:4])
    assert class_metrics(counts) == pytest.approx(
        {
            "pixel_accuracy": np.mean(true == answers),
            "mean_class_accuracy": balanced_accuracy_score(true, answers),
            "mean_iou": jaccard_score(true, answers, labels=[0, 1, 2], average="macro"),
        }
    )
