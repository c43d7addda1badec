import numpy as np
import pytest
from scipy.interpolate import BSpline

import tapwise as tw


def values(activation, s):
    by_s, by_a = activation.derivatives(s)
    return activation(s), by_s, by_a[..., 0]


def test_linear_tanh_at_known_points():
    np.testing.assert_allclose(values(tw.LinearTanh(0.5), 2.0), (0.997527, 0.009866, 0.024677), atol=1e-6)
    np.testing.assert_allclose(values(tw.LinearTanh(0), -1.5), (-0.905148, 0.180707, -0.185205), atol=1e-6)


@pytest.mark.parametrize("a", [0, 0.5, 0.9])
def test_linear_tanh_is_most_sensitive_at_one(a):
    s = np.linspace(0, 3, 301)
    sensitivity = values(tw.LinearTanh(a), s)[2]
    assert s[sensitivity.argmax()] == 1
    assert sensitivity.max() == pytest.approx(1 - np.tanh(1))


def test_linear_tanh_runs_from_tanh_to_a_hard_clip():
    s = np.r_[np.linspace(-3, 3, 601), 1e-9, 0.009, 0.011, 1e4]
    np.testing.assert_allclose(tw.LinearTanh(0)(s), np.tanh(s), rtol=1e-13)
    np.testing.assert_array_equal(tw.LinearTanh(1, adaptive=False)(s), np.clip(s, -1, 1))
    with pytest.raises(ValueError, match=r"a must be a number in \[0, 0.95\]"):
        tw.LinearTanh(1)


def test_scaled_tanh_is_smooth_through_its_limit():
    s = np.linspace(-2, 2, 9)
    np.testing.assert_array_equal(values(tw.ScaledTanh(0, adaptive=False), s), (s, np.ones(9), np.zeros(9)))
    np.testing.assert_allclose(
        values(tw.ScaledTanh(0.999999e-3), 1.0), values(tw.ScaledTanh(1.000001e-3), 1.0), rtol=1e-5
    )
    np.testing.assert_allclose(tw.ScaledTanh(2)(s), np.tanh(2 * s) / 2)


def test_spline_is_scipys_and_goes_on_straight():
    coefficients = np.random.default_rng(0).normal(size=11)
    spline, expected = tw.Spline(8, span=2), BSpline(np.arange(-7, 8) / 2, coefficients, 3)
    s = np.linspace(-2, 2, 101)
    np.testing.assert_allclose(spline(s, coefficients), expected(s), atol=1e-12)
    np.testing.assert_allclose(spline([-5, 7], coefficients), expected([-2, 2]) + expected([-2, 2], 1) * [-3, 5])


def test_complex_spline_is_a_gain_against_amplitude():
    coefficients = np.random.default_rng(0).normal(size=(7, 2)) @ [1, 1j]
    s = np.linspace(0, 6, 61) * np.exp(2j)
    gain = BSpline(np.arange(-3, 8), coefficients, 3)(np.minimum(abs(s), 4))
    np.testing.assert_allclose(tw.Spline(4)(s, coefficients), s * gain, atol=1e-12)
