import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter

from tapwise import theory


@pytest.mark.parametrize("taps", [1, 2, 7])
@pytest.mark.parametrize("unit", [0, 1j])
def test_matches_least_squares_on_the_regressor_matrix(taps, unit):
    x, d = np.random.default_rng(0).standard_normal((2, 60, 2)) @ np.array([1, unit])
    rows = np.lib.stride_tricks.sliding_window_view(x, taps)[:, ::-1]
    weights, residual, *_ = np.linalg.lstsq(rows, d[taps - 1 :])
    solution = theory.wiener_solution(x, d, taps)
    assert solution.weights == approx(weights)
    assert solution.minimum_mse == approx(residual[0] / (len(rows) - taps))
    assert solution.autocorrelation == approx([np.vdot(x[: 60 - k], x[k:]) / 60 for k in range(taps)])


def test_a_clean_recording_gives_its_plant_and_noise():
    source, noise = np.random.default_rng(0).standard_normal((2, 5000))
    x = lfilter([1], [1, -0.95], source)
    solution = theory.wiener_solution(x, lfilter([1, 0.5], [1], x) + 1e-5 * noise, 3)
    assert solution.weights == approx([1, 0.5, 0], abs=1e-6)
    assert solution.minimum_mse == approx(1e-10, rel=0.1, abs=0)


@pytest.mark.parametrize(
    ("x", "d", "cause"),
    [
        (np.ones(9), np.ones(8), "d has 8"),
        (np.ones(4), np.ones(4), "at least 6"),
        (np.zeros(9), np.ones(9), "silent"),
        ([1, np.nan], [1, 1], r"x\[1\]"),
    ],
)
def test_bad_signals_are_named(x, d, cause):
    with pytest.raises(ValueError, match=cause):
        theory.wiener_solution(x, d, 2)
