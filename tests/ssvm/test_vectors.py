import numpy as np
import pytest
from scipy import sparse

from visionstruct.ssvm.vectors import Rows


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_follow_a_plain_matrix_through_appends_and_drops(form):
    random = np.random.default_rng(0)
    expected = np.zeros((0, 5))
    rows = Rows(form(expected))
    for share in [1, 0.7, 0.3, 0, 0.9] * 4:
        new = random.normal(size=(9, 5)) * (random.random((9, 5)) < 0.3)
        expected = np.vstack([expected, new])
        kept = np.flatnonzero(random.random(len(expected)) < share)
        expected = expected[kept]
        rows.append(form(new))
        rows.keep(kept)
        np.testing.assert_array_equal(sparse.csr_array(rows.matrix(5)).toarray(), expected)
