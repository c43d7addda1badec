import numpy as np
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

from tapwise import theory


@pytest.mark.parametrize(
    ("gain", "start", "flow", "median"),
    [(7, 0.1j, 67.3, 69), (7, 1j, 79.2, 82), (-7, 1j, 158.5, 165), (-7, 0.1j, 1685.3, 1741)],
)
def test_reference_times_and_simulated_medians(gain, start, flow, median):
    predicted = theory.log_transit_time(gain, 0.003, start)
    assert predicted == approx(flow, abs=0.05)
    rng = np.random.default_rng(0)
    w, arrived, updates = np.full(1000, start), np.zeros(1000, bool), 0
    while arrived.mean() < 0.5 and updates < 2 * median:
        x, noise = rng.standard_normal((2, 1000))
        w += 0.003 * x * np.exp(w).conj() * (gain * x + noise - x * np.exp(w))
        arrived |= abs(np.exp(w) - gain) < 0.7
        updates += 1
    assert updates + 1 == approx(median, rel=0.03)
    assert predicted == approx(updates, rel=0.05)


@pytest.mark.parametrize("start", [0.3j, 2 - 1j, -2 + 2j, 1j * np.pi, 2 + 1j * np.pi, 3.1415926j, 9j])
def test_time_matches_the_integrated_mean_update(start):
    def update(_, w):
        h = np.exp(w)
        return 0.002 * 3 * 0.5 * h.conj() * (-2 - h)

    def arrival(_, w):
        return abs(np.exp(w[0]) + 2) - 0.05 * 2

    arrival.terminal = True
    truth = solve_ivp(update, (0, 1e6), [start], events=arrival, rtol=1e-10, atol=1e-12).t_events[0][0]
    time = theory.log_transit_time(-2, 0.002, start, layers=3, input_power=0.5, tolerance=0.05)
    assert time == approx(truth, rel=1e-6)


def test_the_real_axis():
    assert theory.log_transit_time(7, 0.003, 0) == approx(theory.log_transit_time(7, 0.003, 1e-9j))
    assert theory.log_transit_time(7, 0.003, np.log([7, 7.5])).tolist() == [0, 0]
    assert np.isinf(theory.log_transit_time(-7, 0.003, [0, -3, 2j * np.pi])).all()
    assert np.isinf(theory.log_transit_time(7, 0.003, [1j * np.pi, -3j * np.pi])).all()


def test_a_near_miss_and_a_tiny_start_have_their_asymptotic_costs():
    miss = 7 * 1e-9 / 8
    assert theory.log_transit_time(-7, 0.003, 1e-9j) == approx(np.pi / (0.003 * 7 * miss), rel=1e-6)
    assert theory.log_transit_time(7, 0.003, -50) == approx(np.exp(50) / (0.003 * 7))


def test_only_real_starts_are_confined_to_one_sign():
    basins = theory.log_basins(7, 0.003)
    signs = basins.identifies()
    assert signs.shape == (201, 361)
    assert (signs[:, 180] == "positive").all()
    assert (signs[:, [0, -1]] == "negative").all()
    assert (np.delete(signs, [0, 180, 360], axis=1) == "both").all()
    assert basins.positive_time[:, 270] == approx(basins.negative_time[:, 270])


def test_basins_within_the_papers_thousand_samples():
    basins = theory.log_basins(-7, 0.003, [0.1j, 1j, 3.1j, -5 + 1j, 3 + 1j])
    assert basins.identifies(within=1000).tolist() == ["positive", "both", "negative", "neither", "both"]
    assert basins.may_overshoot.tolist() == [False, False, False, False, True]


@pytest.mark.parametrize(
    ("name", "value"), [("tolerance", 1), ("initial_log", [0, np.nan]), ("initial_log", -1000), ("gain", 0)]
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        theory.log_basins(**{"gain": 7, "step": 0.003, name: value})
