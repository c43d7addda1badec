import numpy as np
import pytest
from signals import noise

from tapwise.signals.outliers import unexplained


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("where", "value"), [([700], 30), ([20, 900], 1.5), (range(300, 500), -9999)])
def test_faults_are_found_and_nothing_else(dtype, where, value):
    y = noise((2000, 1), 0, dtype)
    d = y + 0.01 * noise(y.shape, 1, dtype)
    d[list(where)] += value
    d[5] = np.nan
    assert np.flatnonzero(unexplained(d, y)).tolist() == list(where)


def test_pulses_that_the_model_predicts_are_kept():
    y = 5.0 * (noise((2000, 1)) > 2)
    assert not unexplained(1.2 * y + 0.01 * noise(y.shape, 1), y).any()


def test_a_curve_that_is_wrong_at_its_ends_makes_no_outliers():
    y = noise((5000, 1))
    assert not unexplained(y.clip(-2.5, 2.5) + 1e-3 * noise(y.shape, 1), y).any()
