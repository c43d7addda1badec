import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tapwise import theory
from tapwise.theory.log_moments import Moments


def test_steady_state_reference():
    steady = theory.log_steady_state(7, 0.003)
    expected = (0.00192799914, 1.94301815, 0.0943809454)
    assert (steady.variance, steady.mean_log, steady.excess_mse) == approx(expected, rel=1e-6)


@pytest.mark.parametrize("layers", [1, 2, 8])
def test_figure_2_reference(layers):
    for step, variance in [(0.001, 0.000539746348), (0.005, 0.00398501711), (0.01, 0.0252436465)]:
        steady = theory.log_steady_state(7, step / layers, layers=layers)
        assert steady.layer_variance == approx(variance / layers**2, rel=1e-6)
    assert theory.log_largest_step(7, layers=layers) == approx(0.0103340102 / layers, rel=1e-6)


@pytest.mark.parametrize("gain", [7, -0.2])
def test_the_optimum_is_the_gain_and_leaves_the_noise(gain):
    optimum = theory.log_optimum(gain, noise_power=0.3)
    assert (np.exp(optimum.mean_log), optimum.mse) == approx((gain, 0.3))


@pytest.mark.parametrize("gain", [3, -3])
def test_stationary_points_stay_put_and_the_saddle_divides(gain):
    steady, saddle, collapsed = theory.log_stationary_points(gain, 0.02, input_power=2, noise_power=0.5)
    for point in (steady, saddle, collapsed):
        moments = Moments(point.mean_log, point.variance)
        assert moments.advance(gain, 0.02, 2, 0.5) == approx(moments, rel=1e-10)
    assert collapsed.excess_mse == 18

    def variance_after(factor, samples):
        moments = Moments(saddle.mean_log, saddle.variance * factor)
        for _ in range(samples):
            moments = moments.advance(gain, 0.02, 2, 0.5)
        return moments.real_variance

    assert variance_after(0.99, 500) == approx(steady.variance)
    assert variance_after(1.01, 5) > 1.01 * saddle.variance


@pytest.mark.parametrize("noise_power", [0.01, 1, 20])
def test_the_recursion_settles_only_below_the_largest_step(noise_power):
    largest = theory.log_largest_step(7, noise_power=noise_power)
    settled = theory.log_filter(7, 0.99 * largest, np.log(7), 3000, noise_power=noise_power).excess_mse[-1]
    assert settled == approx(theory.log_steady_state(7, 0.99 * largest, noise_power=noise_power).excess_mse)
    with pytest.raises(theory.BreakdownError):
        theory.log_filter(7, 1.01 * largest, np.log(7), 3000, noise_power=noise_power)
    with pytest.raises(ValueError, match="largest step is"):
        theory.log_steady_state(7, 1.01 * largest, noise_power=noise_power)
    points = theory.log_stationary_points(7, 1.01 * largest, noise_power=noise_power)
    assert [point.kind for point in points] == ["collapsed"]


@given(st.floats(-6, 6), st.floats(-4, 12), st.floats(1e-6, 1), st.integers(1, 32))
def test_step_for_inverts_steady_state(log_gain, log_snr, fraction, layers):
    gain = -(10**log_gain)
    settings = {"layers": layers, "input_power": 3.0, "noise_power": 3 * gain**2 / 10**log_snr}
    largest = theory.log_largest_step(gain, **settings)
    excess = theory.log_steady_state(gain, fraction * largest, **settings).excess_mse
    assert theory.log_step_for(gain, excess * (1 - 1e-12), **settings) / largest == approx(fraction)
    assert theory.log_safe_step(gain, **settings) < largest


def test_an_unreachable_excess_is_refused():
    with pytest.raises(ValueError, match="the most is"):
        theory.log_step_for(7, 10)


def test_without_noise_the_bound_is_that_of_lms():
    assert theory.log_largest_step(2, noise_power=0) == approx(2 / (3 * 4))
    assert theory.log_steady_state(2, 0.1, noise_power=0).excess_mse == 0


@pytest.mark.parametrize("noise_power", [1, 49, 490])
def test_runs_survive_the_safe_step_but_not_the_largest(noise_power):
    rng = np.random.default_rng(0)
    steps = [[limit(7, noise_power=noise_power)] for limit in (theory.log_safe_step, theory.log_largest_step)]
    w = np.full((2, 200), np.log(7))
    for _ in range(3000):
        x, noise = rng.standard_normal((2, 200))
        w += np.array(steps) * x * np.exp(w) * (7 * x + noise * noise_power**0.5 - x * np.exp(w))
    safe, largest = (np.exp(w) < 0.007).sum(axis=1)
    assert safe == 0 < largest


def test_equivalent_steps_give_the_same_gain_on_every_sample():
    deep, shallow = np.full(8, 1j / 8), np.full(2, 1j / 2)
    shallow_step = theory.log_equivalent_step(0.0003, layers=8, new_layers=2)
    for x, noise in np.random.default_rng(0).standard_normal((300, 2)):
        for weights, step in ((deep, 0.0003), (shallow, shallow_step)):
            h = np.exp(weights.sum())
            weights += step * x * h.conj() * (-7 * x + noise - x * h)
        assert deep.sum() == approx(shallow.sum(), rel=1e-11)
