import pickle

import numpy as np
import pytest
from pytest import approx

from tapwise import theory
from tapwise.theory.log_moments import Moments


def simulate(gain, step, initial_log, samples, runs, layers=1, input_power=1.0, noise_power=1.0):
    """Equations (1) and (2) with every layer kept: the weight sums, (samples, runs)."""
    rng = np.random.default_rng(0)
    weights = np.full((layers, runs), initial_log / layers)
    sums = np.empty((samples, runs), weights.dtype)
    for n in range(samples):
        sums[n] = weights.sum(axis=0)
        x, noise = rng.standard_normal((2, runs)) * np.sqrt([[input_power], [noise_power]])
        h = np.exp(sums[n])
        weights += step * x * h.conj() * (gain * x + noise - x * h)
    return sums


def decibels(ratio):
    return 10 * np.log10(ratio)


def test_one_step_reference():
    before = Moments(0.3 + 0.7j, 0.04, 0.09, 0.01)
    excess = 2 * (9 + 6 * before.exponential(1, 1).real + before.exponential(2, 0).real)
    assert excess == approx(33.92863553, rel=1e-6)
    after = before.advance(gain=-3, step=0.01, input_power=2, noise_power=0.5)
    assert after == approx((0.200618045 + 0.751489549j, 0.0525642522, 0.1087471167, 0.0053541308), rel=1e-6)


def test_one_step_matches_quadrature():
    """Integrates the update itself over the weight's two parts, the input and the noise."""
    rng = np.random.default_rng(0)
    rules = [np.polynomial.hermite_e.hermegauss(order) for order in (30, 30, 3, 2)]
    first, second, unit_x, unit_noise = np.ix_(*(nodes for nodes, _ in rules))
    mass = np.einsum("i,j,k,l->ijkl", *(weights / weights.sum() for _, weights in rules))
    for _ in range(200):
        gain, step = rng.uniform(-7, 7), rng.uniform(0.001, 0.02)
        input_power, noise_power = rng.uniform(0.2, 2, 2)
        mean, root = complex(rng.uniform(-1, 1), rng.uniform(-4, 4)), rng.uniform(-0.3, 0.3, (2, 2))
        covariance = root @ root.T
        w = mean + (root[0, 0] + 1j * root[1, 0]) * first + (root[0, 1] + 1j * root[1, 1]) * second
        x, h = unit_x * input_power**0.5, np.exp(w)
        w = w + step * x * h.conj() * (gain * x + unit_noise * noise_power**0.5 - x * h)
        centred = w - (mass * w).sum()
        truth = [(mass * f).sum() for f in (w, centred.real**2, centred.imag**2, centred.real * centred.imag)]
        before = Moments(mean, covariance[0, 0], covariance[1, 1], covariance[0, 1])
        assert before.advance(gain, step, input_power, noise_power) == approx(truth, rel=1e-11, abs=1e-14)


@pytest.mark.parametrize("layers", [1, 2, 8])
def test_real_weights_follow_equation_16(layers):
    a, R, noise, L, mu = 3.0, 2.0, 0.5, layers, 0.004 / layers
    prediction = theory.log_filter(a, mu, 0.2, 200, layers=L, input_power=R, noise_power=noise)
    p, Rd, s, c, e = a * R, a * a * R + noise, 0.2, 0.0, np.exp
    for n in range(200):
        v = L * L * c
        assert prediction.mean_log[n] == approx(s, rel=1e-10)
        assert prediction.layer_covariance[n] == approx(np.array([[c, 0], [0, 0]]), rel=1e-9)
        assert prediction.mse[n] == approx(Rd - 2 * p * e(s + v / 2) + R * e(2 * s + 2 * v), rel=1e-10)
        b = R * Rd * e(2 * s + 2 * v) + p * p * e(2 * s + v) * (2 * e(v) - 1)
        b += R * R * e(4 * s + 4 * v) * (3 * e(4 * v) - 1) - R * p * e(3 * s + 2.5 * v) * (6 * e(2 * v) - 2)
        c += 2 * mu * L * c * (p * e(s + v / 2) - 2 * R * e(2 * s + 2 * v)) + mu * mu * b
        s += mu * L * (p * e(s + v / 2) - R * e(2 * s + 2 * v))


def test_figures_3_and_4_reference():
    prediction = theory.log_filter(gain=7, step=0.003, initial_log=0.1j, samples=1000)
    assert prediction.excess_mse[[49, 999]] == approx([11.4588465, 0.0943809454], rel=1e-6)
    expected = [[0.105893249, -0.00328011143], [-0.00328011143, 1.04795460e-4]]
    assert prediction.covariance[49] == approx(np.array(expected), rel=1e-6)
    assert prediction.covariance[:, 0, 0].max() == approx(0.107, abs=5e-4)


def test_figures_5_and_6_reference():
    assert theory.log_filter(-7, 0.003, 0.1j).excess_mse[999] == approx(48.5863876, rel=1e-6)
    assert theory.log_filter(-7, 0.003, 1j).excess_mse[[99, 149]] == approx([36.2555369, 10.2864275], rel=1e-6)


@pytest.mark.parametrize(("gain", "start"), [(7, 0.1j), (7, 1j), (-7, 1j)])
def test_the_papers_settings_match_simulation(gain, start):
    sums = simulate(gain, 0.003, start, 700, 2000)
    excess = (abs(np.exp(sums) - gain) ** 2).mean(axis=1)
    prediction = theory.log_filter(gain, 0.003, start, 700)
    descent = prediction.excess_mse > 10
    assert abs(decibels(prediction.excess_mse / excess)[descent]).max() < 0.5
    assert abs(decibels(prediction.excess_mse[-1] / excess[400:].mean())) < 0.1
    assert prediction.mean_log == approx(sums.mean(axis=1), abs=0.05)
    assert prediction.covariance[30] == approx(np.cov(sums[30].real, sums[30].imag), rel=0.15)


def test_layers_and_powers_match_simulation():
    settings = {"layers": 4, "input_power": 2.0, "noise_power": 0.3}
    gains = np.exp(simulate(-2, 0.001, 2j, 500, 2000, **settings))
    prediction = theory.log_filter(-2, 0.001, 2j, 500, **settings)
    assert prediction.mean_gain == approx(gains.mean(axis=1), abs=0.02)
    assert abs(decibels(prediction.excess_mse[-1] / (2 * abs(gains[350:] + 2) ** 2).mean())) < 0.15


def test_breakdown_keeps_the_valid_part_of_figure_5():
    with pytest.raises(theory.BreakdownError, match=r"holds for only 15\d\d samples") as caught:
        theory.log_filter(-7, 0.003, 0.1j, 2500)
    valid = pickle.loads(pickle.dumps(caught.value)).valid
    samples = len(valid.excess_mse)
    assert valid.covariance.shape == (samples, 2, 2)
    assert np.array_equal(valid.excess_mse, theory.log_filter(-7, 0.003, 0.1j, samples).excess_mse)
    excess = (abs(np.exp(simulate(-7, 0.003, 0.1j, samples, 500)) + 7) ** 2).mean(axis=1)
    assert abs(decibels(valid.excess_mse / excess)).max() < 0.05


@pytest.mark.parametrize(("step", "start"), [(0.011, 2), (0.003, 3 + 1j), (0.003, 150), (1e200, 0)])
def test_a_large_step_or_start_breaks_down(step, start):
    with pytest.raises(theory.BreakdownError) as caught:
        theory.log_filter(7, step, start)
    assert np.isfinite(caught.value.valid.excess_mse).all()


def test_without_noise_the_excess_vanishes_and_is_never_negative():
    excess = theory.log_filter(7, 0.003, 1j, noise_power=0).excess_mse
    assert excess.min() >= 0
    assert excess[-1] < 1e-12


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gain", 0),
        ("gain", 1j),
        ("step", -1),
        ("step", np.nan),
        ("initial_log", np.inf),
        ("initial_log", [0, 1]),
        ("initial_log", 1000),
        ("initial_log", "j"),
        ("samples", 0),
        ("samples", 10**9),
        ("layers", 1.5),
        ("input_power", 0),
        ("noise_power", -1),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        theory.log_filter(**{"gain": 7, "step": 0.003, name: value})
