import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from feedback_plants import random_plant
from scipy.linalg import toeplitz
from scipy.signal import butter, lfilter
from signals import nmse_db, noise
from stages import run_stages

import tapwise as tw
from tapwise.fitting.disturbance import Disturbance
from tapwise.fitting.records import Record
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.gauge import regauged
from tapwise.fitting.state_space.objective import FreeRun
from tapwise.fitting.state_space.runs import free_run
from tapwise.report.figure import model_figure
from tapwise.report.view import View
from tapwise.structures.state_space.starts import live_start
from tapwise.structures.state_space.system import System

X, NEW = noise(3000), noise(2000, 1)


def noisy(d, share=0.01):
    return d + share * d.std(0) * noise(d.shape, 99)


def score(f, plant, x=NEW, skip=200):
    d = plant(x)
    return nmse_db((f.predict(x) - d)[skip:], d - d.mean(0))


def duffing(x):
    y = np.zeros(len(x) + 2)
    for n, u in enumerate(x):
        y[n + 2] = 1.5 * y[n + 1] - 0.8 * y[n] - 0.3 * np.tanh(y[n + 1]) ** 3 + 0.3 * u
    return y[2:]


def random_system(order):
    """Two inputs, two outputs, two records, and a steep curve in series with a plain one."""
    system = live_start(System.blank(2, order, 2, tw.Spline(5), records=2), 2, np.random.default_rng(order))
    vector = system.vector()
    system = replace(system.with_vector(vector + 0.03 * noise(len(vector))), steepness=np.array([0.0, 30.0]))
    system.transition[:] *= 0.7
    return system, Data.of([Record(noise((40, 2), k), noise((40, 2), 5 + k)) for k in range(2)])


@pytest.mark.parametrize("order", [1, 3, 11], ids=["first order", "dense", "modal"])
def test_the_normal_equations_match_finite_differences(order):
    """Of the innovations under a coloured disturbance, with a missing target, and with the first states eliminated."""
    system, data = random_system(order)
    data.d[7, 1], size, pull = np.nan, system.weight_count, 0.1
    whitening = Disturbance(np.array([0.9, 0.0]), np.array([0.4, 0.0])).whitening(data.known, data.edges)

    def errors(vector):
        innovations = whitening.innovations(data.d - free_run(system.with_vector(vector), data))
        return np.r_[innovations.ravel(), -(pull**0.5) * vector[size:]]

    vector = system.vector()
    jacobian = np.array(
        [(errors(vector - step) - errors(vector + step)) / 2e-6 for step in 1e-6 * np.eye(len(vector))]
    ).T
    weights, states = jacobian[:, :size], jacobian[:, size:]
    left = weights - states @ np.linalg.lstsq(states, weights)[0]
    gram, gradient = FreeRun(system, data, whitening, np.zeros((size, size)), pull, 1.0).products()
    np.testing.assert_allclose(gram, left.T @ left, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(gradient, left.T @ errors(vector), rtol=1e-5, atol=1e-5)


def test_innovations_across_gaps_are_those_of_the_cholesky_factor():
    pole, zero, known = 0.9, 0.4, noise((60, 1)) > -0.5
    impulse = lfilter([1, -zero], [1, -pole], np.eye(600)[0])
    covariance = toeplitz([impulse[lag:] @ impulse[: 600 - lag] for lag in range(60)])[known[:, 0]][:, known[:, 0]]
    whitening = Disturbance(np.array([pole]), np.array([zero])).whitening(known, np.array([0, 60]))
    errors = noise((60, 1), 1)
    expected = np.linalg.solve(np.linalg.cholesky(covariance), errors[known])
    np.testing.assert_allclose(whitening.innovations(errors)[known], expected, atol=1e-9)


@pytest.mark.parametrize("order", [3, 8])
def test_a_new_gauge_or_state_leaves_the_response_alone(order):
    system, data = random_system(order)
    system = replace(system, activation=tw.Spline(5, adaptive=False))
    for other in (regauged(system, data), system.with_state(0.9, noise(system.matrix.shape[1]))):
        np.testing.assert_allclose(free_run(other, data), free_run(system, data), atol=1e-5)


def test_a_linear_plant_is_recovered_to_rounding_from_a_record_that_starts_in_motion():
    b, a = butter(4, 0.1)
    f = tw.StateSpace(4).fit(X[500:], lfilter(b, a, X)[500:])
    np.testing.assert_allclose(np.sort_complex(f.poles), np.sort_complex(np.roots(a)), atol=1e-6)
    assert score(f, lambda x: lfilter(b, a, x), skip=0) < -120


@pytest.mark.parametrize("seed", range(500, 506))
def test_random_plants_are_found(seed):
    order, plant = 1 + seed % 3, random_plant(np.random.default_rng(seed), 1 + seed % 3, 1)
    assert score(tw.StateSpace(order, 1).fit(X, noisy(plant(X))), plant) < -40


@pytest.mark.parametrize("seed", range(3))
def test_feedback_is_learned_live_from_a_cold_start(seed):
    x, f = noise(15_000, seed), tw.StateSpace(3, 2, seed=seed)
    f.adapt(x, noisy(duffing(x)))
    assert score(f, duffing) < -35


def test_gradient_descent_learns_a_pole():
    x, f = noise(20_000), tw.StateSpace(1, rule=tw.Gradient(0.2))
    f.adapt(x, lfilter([0, 0.2], [1, -0.8], x))
    assert f.poles == pytest.approx([0.8], abs=1e-3)


def test_channels_dead_time_offsets_and_unlike_units():
    def plant(x):
        u = np.roll((x - [300, 0]) * [1, 1e3], 25, axis=0)
        return np.c_[1e4 + 50 * duffing(u[:, 0] + u[:, 1] / 2), 1e-3 * lfilter([0, 1], [1, -0.5], u[:, 1])]

    x, new = (noise((3000, 2), seed) / [1, 1e3] + [300, 0] for seed in (0, 1))
    f = tw.StateSpace(3, 1, delay=25).fit(x, noisy(plant(x)))
    assert ((f.predict(new) - plant(new))[200:].std(0) < 0.02 * plant(new).std(0)).all()
    np.testing.assert_allclose(run_stages(f.freeze().stages, new)[300:], f.predict(new)[300:], rtol=1e-7, atol=1e-10)


def test_an_integrator_starts_where_its_record_did_or_where_it_is_measured():
    def plant(x):
        return np.cumsum(lfilter([0, 0.02], [1, -0.8], x))

    f = tw.StateSpace(2).fit(X, 70 + plant(X) + 1e-3 * noise(3000, 2))
    assert abs(f.poles).max() == pytest.approx(1, abs=1e-5)
    assert abs(f.poles).max() <= 1 + 1e-12
    np.testing.assert_allclose(f.predict(NEW), 70 + plant(NEW), atol=0.01)
    d = plant(NEW)[500:] + 65  # in motion, and elsewhere
    np.testing.assert_allclose(f.predict(NEW[500:], measured=d[:20]), d, atol=0.01)


@pytest.mark.parametrize("delay", [-3, 0, 3])
def test_measured_targets_set_the_state_of_a_nonlinear_model(delay):
    f = tw.StateSpace(2, 1, delay=delay).fit(
        X, np.roll(duffing(X), delay) if delay >= 0 else np.r_[duffing(X)[3:], 0, 0, 0]
    )
    x, d = NEW[700:760], np.roll(duffing(NEW), delay)[700:760]
    later = slice(15, 50)
    assert (
        nmse_db((f.predict(x, measured=d[:15]) - d)[later], d[later]) < -20 < nmse_db((f.predict(x) - d)[:15], d[:15])
    )


def test_lightly_damped_modes_at_a_high_order():
    poles = 0.995 * np.exp(1j * np.linspace(0.2, 2.8, 12))

    def plant(x):
        return sum(lfilter([gain], [1, -pole], x).real for pole, gain in zip(poles, noise(12, 3, complex), strict=True))

    f = tw.StateSpace(24).fit(x := noise(8000), noisy(plant(x)))
    assert score(f, plant, skip=0) < -50
    assert f.parameter_count < 5 * 24 + 3


@pytest.mark.parametrize(
    ("plant", "order", "curves", "bound"),
    [
        (lambda x: lfilter([0.4], [1, -0.6], np.tanh(200 * lfilter([0.1], [1, -0.9], x))), 2, 1, -30),
        (lambda x: np.sin(2 * np.tanh(x) + lfilter([0, 0.4], [1, -0.7], x)), 1, 2, -30),
    ],
    ids=["fuzz", "curves in series"],
)
def test_hard_curves(plant, order, curves, bound):
    assert score(tw.StateSpace(order, curves).fit(X, noisy(plant(X), 0.003)), plant) < bound


def test_a_formula_may_be_the_curve():
    def plant(x):
        return lfilter([0, 0.3], [1, -0.7], np.tanh(2 * x))

    assert score(tw.StateSpace(1, 1, activation=tw.ScaledTanh()).fit(X, plant(X)), plant) < -80


@pytest.mark.parametrize("way", ["fit", "adapt"])
def test_no_model_runs_away(way):
    """The plant is unstable, and the probe a thousand times louder than the record."""
    f, x = tw.StateSpace(2, 1), X[:600]
    getattr(f, way)(x, lfilter([1], [1, -1.005], x))
    assert abs(f.predict(1e3 * noise(200_000))).max() < 1e12


def closed_loop(seed, lag):
    """A plant of gain 1 under proportional control, with a coloured disturbance."""
    disturbance, wanted = lfilter([0.1], [1, -0.9], noise(6000, seed)), 0.15 * np.repeat(noise(200, seed + 50), 30)
    u, y, state = np.zeros(6000), np.zeros(6000), 0.0
    for n in range(1, 6000):
        state = 0.9 * state + 0.1 * u[n - 1]
        y[n] = state + disturbance[n]
        u[n] = 2 * (wanted[n] - y[n - lag])
    return u, y


def steady_gain(f):
    return 10 * (f.predict(np.full(600, 0.1)) - f.predict(np.zeros(600)))[-1]


@pytest.mark.parametrize("lag", [0, 1])
def test_a_closed_loop_gives_the_plant_and_not_the_controller(lag):
    u, y = closed_loop(0, lag)
    assert steady_gain(tw.StateSpace(1).fit(u, y)) == pytest.approx(1, abs=0.35)
    assert steady_gain(tw.StateSpace(1, closed_loop=False).fit(u, y)) < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_a_drift_in_open_loop_is_not_taken_for_a_controller(seed):
    x = lfilter([1], [1, -0.7 * (seed % 2)], noise(4000, seed))
    d = -0.7 * x + lfilter([0.03], [1, -0.995], noise(4000, seed + 9))
    np.testing.assert_array_equal(*(tw.StateSpace(1, closed_loop=told).fit(x, d).weights for told in (None, False)))


def test_memory_does_not_grow_with_samples_times_parameters():
    x = noise(600_000)  # so long that the fixed working space of the fits, about 15 MB, does not count
    d, f = noisy(lfilter([0, 0.3], [1, -0.7], np.tanh(x))), tw.StateSpace(1, 1).fit(X, np.tanh(X))
    tracemalloc.start()
    f.fit(x, d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.nbytes < f.parameter_count * x.nbytes / 2


@pytest.mark.parametrize(
    ("x", "cause"), [(X[:20], "needs 28: lower order"), (np.ones(500), "x is constant"), (1j * X, "complex")]
)
def test_a_hopeless_record_is_refused_and_nothing_changes(x, cause):
    f = tw.StateSpace(2, 1).fit(X[:500], duffing(X[:500]))
    before = f.predict(NEW)
    with pytest.raises(ValueError, match=cause):
        f.fit(x, x)
    np.testing.assert_array_equal(f.predict(NEW), before)


@pytest.mark.parametrize("order", [0, 65, 2.5])
def test_an_impossible_order_is_refused(order):
    with pytest.raises(ValueError, match="order must be a whole number from 1 to 64"):
        tw.StateSpace(order)


def test_divergence_is_named():
    with pytest.raises(tw.DivergenceError, match="lower step"):
        tw.StateSpace(2, 1, rule=tw.Gradient(50.0, normalised=False)).adapt(X, duffing(X))


def test_the_figure_shows_the_plant():
    f = tw.StateSpace(1, delay=4).fit(X, lfilter([0, 0, 0, 0, 0, 0.2], [1, -0.9], X))
    figure = model_figure(View.of(f.freeze()))
    figure.draw_without_rendering()
    lines = {axes.get_title("left"): axes.lines[-1].get_data() for axes in figure.axes}
    np.testing.assert_allclose(lines["Main poles"], [[0.9], [0]], atol=1e-6)
    frequencies, gains = next(data for title, data in lines.items() if title.startswith("Frequency response"))
    response = 0.2 * np.exp(-10j * np.pi * frequencies) / (1 - 0.9 * np.exp(-2j * np.pi * frequencies))
    np.testing.assert_allclose(gains, 20 * np.log10(abs(response)), atol=1e-4)
    np.testing.assert_allclose(lines[""][1], np.degrees(np.unwrap(np.angle(response))), atol=1e-3)
    times, step = next(data for title, data in lines.items() if title.startswith("Step response"))
    np.testing.assert_allclose(step, 2 * (1 - 0.9 ** np.maximum(times - 4, 0)), atol=1e-5)


def test_a_smooth_error_in_the_fit_does_not_hide_the_speed_with_which_a_record_begins():
    x, new = (lfilter([0.1], [1, -0.99], noise(8000, seed)) for seed in (0, 1))
    d, due = (lfilter([1e-4], np.poly([1, 0.99]), u) for u in (x, new))
    f = tw.StateSpace(2).fit(x, d + 0.05 * d.std() * np.sin(np.arange(8000) / 300))
    start = int(abs(np.diff(due))[:6000].argmax())
    y, coasting = f.predict(new[start:], measured=due[start : start + 20]), 100 * abs(np.diff(due)[start])
    assert abs(y - due[start:])[:300].max() < 0.2 * coasting


def test_a_mass_that_is_pushed_from_standstill_starts_there():
    """Its opening looks steady, but under that force it would never rest."""
    x = np.cos(np.arange(6000) / 150) + 0.3 * np.cos(np.arange(6000) / 70)
    d = 5 + lfilter([1e-4], np.poly([1, 0.99]), x)
    assert abs(tw.StateSpace(2).fit(x, d).predict(x) - d).max() < 0.01 * d.std()
