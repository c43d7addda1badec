import math

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import cascade, nmse_db, noise
from structures import reference

import tapwise as tw
from tapwise.fitting.records import Record, Records
from tapwise.fitting.simulation import SimulationError, response
from tapwise.structures.network.design import Design

UNITS, TAPS = (2, 3, 2, 2), (4, 3, 2)


class SoftClip(tw.Curve):
    limits = (0.0, 10.0)

    def curve(s, a):
        gain = 1 / math.sqrt(1 + a * s * s)
        return s * gain, gain**3, -0.5 * (s * gain) ** 3


@pytest.mark.parametrize(
    ("activations", "dtype"),
    [
        ((tw.LinearTanh(0.3), tw.LinearTanh(0.1), None), float),
        ((tw.Spline(6, span=1.5), tw.ScaledTanh(0.7), SoftClip(0.5)), float),
        ((None, tw.Spline(5), None), float),
        ((tw.Spline(5, span=1.5), tw.LinearTanh(0.3), None), complex),
    ],
)
def test_gradients_match_finite_differences(activations, dtype):
    design = Design(UNITS, TAPS, activations, complex=dtype is complex, conjugate=dtype is complex)
    network = design.build(dtype)
    for taps, biases, curves in design.split(network.weights):
        taps[:], biases[:] = 0.4 * noise(taps.shape, 1, dtype), 0.2 * noise(biases.shape, 2, dtype)
        curves += 0.02 * noise(curves.shape, 3, dtype if curves.shape[1] > 1 else float)
    record = Record(noise((30, 2), 4, dtype), noise((30, 2), 5, dtype))

    columns = []
    for k in range(design.unknowns):
        outputs = []
        for change in (1e-6, -2e-6):
            network.coordinates[k] += change
            outputs.append(response(network, record.x, 2)[design.memory :])
        network.coordinates[k] += 1e-6
        columns.append(((outputs[0] - outputs[1]) / 2e-6).ravel())
    jacobian = np.array(columns).T
    error = (record.d - response(network, record.x, 2))[design.memory :].ravel()

    gram, gradient = SimulationError(network, Records.whole([record], design.memory)).linearise()
    np.testing.assert_allclose(gram, (jacobian.conj().T @ jacobian).real, atol=1e-6)
    np.testing.assert_allclose(gradient, (jacobian.conj().T @ error).real, atol=1e-6)


def compare(units, taps, **rule):
    start = [0.5 * noise((units[k + 1], units[k], taps[k]), k) for k in range(len(taps))]
    x, d = noise((150, units[0]), 8), noise((150, units[-1]), 9) / 2
    f = tw.FIRNetwork(units, taps, tw.LinearTanh(0.2), rule=tw.Gradient(**rule), initial_weights=start, scale=None)
    errors, weights, biases, curves = reference.train(start, x, d, **rule)
    np.testing.assert_allclose(f.adapt(x, d).error, errors, atol=1e-10)
    for layer, *expected in zip(f.layers, weights, biases, strict=True):
        np.testing.assert_allclose(layer.taps, expected[0], atol=1e-10)
        np.testing.assert_allclose(layer.biases, expected[1], atol=1e-10)
    np.testing.assert_allclose(f.layers[0].parameters[:, 0], curves[0], atol=1e-10)


@pytest.mark.parametrize("reading", ["exact", "wan", "literal"])
@pytest.mark.parametrize("window", [1, 2, None])
def test_updates_match_the_equations(reading, window):
    compare(UNITS, TAPS, step=0.01, normalised=False, window=window, reading=reading, activation_step=0.03)
    compare((1, 1, 1), (5, 10), step=0.5, normalised=True, window=window, reading=reading)


def test_the_normalised_step_with_several_outputs():
    compare(UNITS, TAPS, step=0.3, normalised=True, window=None, reading="exact")


def test_kalman_matches_the_equations():
    first, second, x = noise(3, 1) / 2, noise(4, 2) / 2, noise(120)
    d = cascade(x, taps=(3, 4))
    rule = tw.Kalman(drift=1e-4)
    f = tw.WienerHammerstein(
        (3, 4), activation=tw.LinearTanh(0.3), rule=rule, initial_weights=(first, second), scale=None
    )

    theta, p, r = np.r_[first, 0, 0.3, second, 0], 0.1 * np.eye(10), 1.0
    window, z, v, errors = np.zeros(3), np.zeros(4), np.tile([0.0, 0, 0, 1, 0], (4, 1)), []
    for sample, target in zip(x, d, strict=True):
        window = np.r_[sample, window[:-1]]
        value, by_s, by_a = reference.linear_tanh(theta[:3] @ window + theta[3], theta[4])
        z, v = np.r_[value, z[:-1]], np.vstack([np.r_[by_s * window, by_s, by_a], v[:-1]])
        errors.append(e := target - theta[5:9] @ z - theta[9])
        h = np.r_[theta[5:9] @ v, z, 1]
        r += 0.02 * (e * e - r)
        c = p @ h
        theta += c * e / (r + 1e-6 + h @ c)
        p += 1e-4 * (r + 1e-6) * np.eye(10) - np.outer(c, c) / (r + 1e-6 + h @ c)
        theta[4] = np.clip(theta[4], 0, 0.95)
    np.testing.assert_allclose(f.adapt(x, d).error, errors, atol=1e-9)


def test_layers_are_plain_arrays_in_the_signals_units():
    x = 40 + 3 * noise(4000)
    f = tw.WienerHammerstein((5, 10), branches=2)
    f.adapt(x, 500 + 0.01 * cascade((x - 40) / 3))
    inner, outer = f.layers
    y = outer.biases[0]
    for unit in range(2):
        s = inner.biases[unit] + lfilter(inner.taps[unit, 0], 1, x)
        y = y + lfilter(outer.taps[0, unit], 1, inner.activation(s, inner.parameters[unit]))
    np.testing.assert_allclose(f.predict(x)[15:], y[15:], atol=1e-9)
    assert np.ptp(f.predict(np.full(50, f.freeze().resting_input[0]))) < 1e-9  # rest is a steady state


@pytest.mark.parametrize("rule", [tw.Kalman(), tw.Gradient(), tw.Gradient(reading="wan")])
@pytest.mark.parametrize("way", ["adapt", "fit"])
def test_frozen_parts_stay_as_given(rule, way):
    x, first = 100 * noise(3000), np.array([0.006, -0.004, 0.002])
    d = lfilter([3, 1], 1, np.tanh(lfilter(first, 1, x)))
    settings = {"initial_weights": (first, None), "frozen": ("taps[0]", "biases", "activations")}
    f = tw.WienerHammerstein((3, 2), activation=tw.LinearTanh(), rule=rule, **settings)
    getattr(f, way)(x, d)
    np.testing.assert_allclose(f.weights[0], first, rtol=1e-12)
    np.testing.assert_allclose(f.weights[1], [3, 1], atol=1e-3)
    assert not any(layer.biases.any() or layer.parameters.any() for layer in f.layers)


def test_a_users_curve_runs_compiled_and_is_saved(tmp_path):
    x = noise(6000)
    d = cascade(x, curve=lambda s: s / np.sqrt(1 + 3 * s * s))
    f = tw.WienerHammerstein((5, 10), activation=SoftClip())
    assert nmse_db(f.adapt(x, d).error[-500:], d[-500:]) < -60
    f.save(tmp_path / "model.json")
    np.testing.assert_array_equal(tw.load(tmp_path / "model.json").predict(x), f.predict(x))


@pytest.mark.parametrize("way", ["adapt", "fit"])
def test_a_complex_amplifier_with_imbalance(way):
    def amplifier(x):
        s = lfilter([1, 0.3j], 1, x + 0.1j * x.conj())
        return lfilter([0.5 - 0.5j, 0.2, 0.1j], 1, s * np.exp(0.3j * abs(s)) / np.sqrt(1 + abs(s) ** 2 / 3))

    x, unseen = noise(15_000, 0, complex), noise(2000, 1, complex)
    f = tw.WienerHammerstein((2, 3), activation=tw.Spline(8), conjugate=True)
    getattr(f, way)(x, amplifier(x))
    assert nmse_db(f.predict(unseen) - amplifier(unseen), amplifier(unseen)) < -50


def test_a_robust_loss_shields_a_network_from_outliers():
    x = noise(20_000)
    d = cascade(x, taps=(2, 2))
    spoiled = d + 30 * (np.arange(len(x)) % 211 == 210)
    scores = {}
    for loss in ("square", "correntropy"):
        f = tw.WienerHammerstein((2, 2), activation=tw.LinearTanh(), rule=tw.Gradient(0.2, loss=loss))
        f.adapt(x, spoiled)
        scores[loss] = nmse_db(f.predict(x) - d, d)
    assert scores["correntropy"] < min(scores["square"] - 10, -25)
