"""Learning through a plant, against transcriptions of the equations and plants that are run by SciPy."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter
from signals import nmse_db, noise

import tapwise as tw
from tapwise.filters.frozen import FrozenFilter
from tapwise.fitting.records import Record, Records
from tapwise.model.stages import Curves, StateEquations, Taps
from tapwise.through.filtered_x import controller
from tapwise.through.fitting import PlantError, fit_linear
from tapwise.through.plant import Plant, as_setting

PATH = np.r_[np.zeros(6), 0.2, 0.9, -0.4, 0.15]
BEFORE, AFTER = np.array([0, 1, 0.3]), np.array([0.8, 0.3, -0.1])


def duct(samples=8000, floor=0.03):
    x = lfilter([1], [1, -0.5], noise(samples))
    return x, lfilter(np.r_[np.zeros(12), 0.5, 0.3, -0.6, 0.2], 1, x) + floor * noise(samples, 1)


def room(samples=6000, drives=2, targets=3):
    """Two references, and a target that some filter cancels."""
    generator = np.random.default_rng(3)
    paths, x = np.pad(generator.normal(size=(targets, drives, 4)), ((0, 0), (0, 0), (3, 0))), noise((samples, 2))
    best = generator.normal(size=(drives, 2, 5))
    return paths, best, x, passed(paths, passed(best, x))


def passed(paths, x):
    return np.array([sum(lfilter(taps, 1, signal) for taps, signal in zip(row, x.T, strict=True)) for row in paths]).T


def textbook(x, d, path, taps, step):
    filtered, w, y, e = lfilter(path, 1, x), np.zeros(taps), np.zeros(len(path) + len(x)), np.zeros(len(x))
    x, filtered = (np.r_[np.zeros(taps), signal] for signal in (x, filtered))
    for n in range(len(d)):
        y[len(path) + n] = w @ x[n + taps : n : -1]
        e[n] = d[n] - path @ y[len(path) + n : n : -1]
        window = filtered[n + taps : n : -1]
        w += step * e[n] * window / (1e-3 + window @ window)
    return y[len(path) :], e


def model(*stages, limit=3.0):
    rest = np.zeros(1, getattr(stages[0], "taps", np.zeros(1)).dtype)
    common = {"origin": FrozenFilter(), "parameter_count": 1, "samples": 0, "latency": 0, "resting_input": rest}
    limits = np.array([[0 if np.iscomplexobj(rest) else -limit], [limit]])
    return FrozenFilter.of(tw.FrozenModel(stages=stages, input_range=limits, **common), {})


def speaker(lag=0):
    """BEFORE, tanh and AFTER."""
    curve = Curves(tw.LinearTanh(), np.zeros((1, 1)))
    return model(Taps(BEFORE[None, None], np.zeros(1), lag), curve, Taps(AFTER[None, None], np.zeros(1)))


def sound(drive):
    return lfilter(AFTER, 1, np.tanh(lfilter(BEFORE, 1, drive)))


def music(samples=12000):
    x = np.random.default_rng(0).uniform(-0.93, 0.93, samples)
    return x, lfilter(np.r_[0, 0, AFTER], 1, x)


def on_hardware(f, x, d, path, block):
    state, error, errors = np.zeros(len(path) - 1), None, []
    for start in range(0, len(x), block):
        heard, state = lfilter(path, 1, f.control(x[start : start + block], error), zi=state)
        errors.append(error := d[start : start + block] - heard)
    return np.concatenate(errors)


# Filtered-x


def test_it_is_the_textbook_s_without_scaling_and_ends_as_low_with_it():
    x, d = duct()
    y, e = textbook(x, d, PATH, 32, 0.05)
    np.testing.assert_allclose(tw.NLMS(32, 0.05, through=PATH, scale=None).adapt(x, d), (y, e), atol=1e-10)
    for f in (tw.NLMS(32, 0.05, through=PATH), tw.NLMS(32, through=PATH)):
        output, error = f.adapt(x, d)
        np.testing.assert_allclose(error, d - lfilter(PATH, 1, output), atol=1e-12)
        assert nmse_db(error[-2000:], e[-2000:]) < 1


@pytest.mark.parametrize("scale", ["auto", None])
def test_the_default_step_is_stable_behind_a_long_delay(scale):
    x, path = np.sin(0.3 * np.arange(12000)), np.r_[np.zeros(150), 1]
    d = np.roll(x, 3)
    assert nmse_db(tw.NLMS(16, through=path, scale=scale).adapt(x, d).error[-1000:], d[-1000:]) < -40


def test_the_textbook_s_divergence_is_reported():
    x = np.sin(0.3 * np.arange(20000))
    with pytest.raises(tw.DivergenceError, match="lower step"):
        tw.NLMS(16, 0.5, through=np.r_[np.zeros(150), 1], scale=None).adapt(x, x)


@pytest.mark.parametrize("degrees", [-45, 45])
def test_hardware_converges_with_the_path_s_phase_wrong(degrees):
    x = np.sin(np.pi / 4 * np.arange(4000))  # a sample is 45 degrees
    d, true = 0.7 * np.roll(x, 3), np.eye(50)[40 + degrees // 45]
    assert nmse_db(on_hardware(tw.NLMS(16, through=np.eye(50)[40]), x, d, true, 8)[-500:], d[-500:]) < -40


@pytest.mark.parametrize("scale", ["auto", None])
def test_hardware_sample_by_sample_is_the_simulation(scale):
    x, d = duct(700)
    f, g = (tw.NLMS(16, 0.05, through=PATH, delay=2, scale=scale) for _ in range(2))
    np.testing.assert_allclose(on_hardware(f, x, d, PATH, 1), g.adapt(x, d).error, atol=1e-9)
    assert f.samples == g.samples


def test_hardware_is_saved_while_its_drive_awaits_an_error(tmp_path):
    (x, d), f = duct(700), tw.NLMS(16, through=PATH)
    error = on_hardware(f, x, d, PATH, 50)[-50:]
    f.save(tmp_path / "f.json")
    for bad, cause in ((error[1:], "last drive had 50"), (error * np.nan, r"error\[0\]")):
        with pytest.raises(ValueError, match=cause):
            f.control(x[:9], bad)
    np.testing.assert_allclose(tw.load(tmp_path / "f.json").control(x[:9], error), f.control(x[:9], error), rtol=1e-12)


@pytest.mark.parametrize(("kind", "settings"), [(tw.NLMS, {"step": 0.8}), (tw.RLS, {})])
@pytest.mark.parametrize(("drives", "targets"), [(2, 3), (1, 2)])
def test_several_references_loudspeakers_and_microphones(kind, settings, drives, targets):
    paths, best, x, d = room(drives=drives, targets=targets)
    f = kind(5, through=paths, **settings)
    output, error = f.adapt(x, d)
    np.testing.assert_allclose(error, d - passed(paths, output.reshape(len(x), -1)), atol=1e-10)
    np.testing.assert_allclose(f.weights, best, atol=1e-3)
    np.testing.assert_allclose(f.fit(x[500:2000], d[500:2000]).weights, best, atol=1e-8)
    assert abs(f.adapt(x[2000:2050], d[2000:2050]).error).max() < 1e-6


def test_weights_from_noise_send_no_burst_to_the_loudspeaker():
    (x, d), f = duct(), tw.NLMS(32, through=PATH)
    f.adapt(1e-5 * noise(3000, 2), 1e-3 * noise(3000, 3))
    error = f.adapt(x, d).error
    assert abs(error).max() < 3 * abs(d).max()
    assert nmse_db(error[-1000:], d[-1000:]) < -25


# Units and offsets


@pytest.mark.parametrize("kind", [tw.NLMS, tw.RLS])
def test_references_may_have_unlike_units(kind):
    x = noise((12000, 2))
    d = passed(np.array([[np.r_[np.zeros(8), 0.5, 0.4], np.r_[np.zeros(8), 0.5, -0.4]]]), x)[:, 0]
    f, path = kind(16, through=[0, 0, 1, 0.3]), [0, 0, 1, 0.3]
    _, error, history = f.adapt(x * [1, 1e-3], d + 1e-3 * noise(len(d), 1), history=6000)
    assert nmse_db(error[-2000:], d[-2000:]) < -50
    np.testing.assert_allclose(history[-1], f.weights)
    assert nmse_db((d - lfilter(path, 1, f.predict(x * [1, 1e-3])))[50:], d) < -50


@pytest.mark.parametrize("path", [np.convolve(PATH, [1, -0.9]), np.convolve(PATH, [1, -1])], ids=["weak", "none"])
@pytest.mark.parametrize(("x_offset", "d_offset"), [(0.5, -0.5), (0, 3), (2, 0)])
def test_converters_offsets_do_not_spoil_noise_control(path, x_offset, d_offset):
    x = duct(16000)[0]
    d = lfilter(np.convolve(path, [0, 0.5, 0.3, -0.6]), 1, x) + 1e-3 * noise(len(x), 1)
    error = on_hardware(tw.NLMS(16, through=path), x + x_offset, d + d_offset, path, 20)[-3000:]
    assert nmse_db(error - error.mean(), d[-3000:]) < -35


def test_a_constant_reference_still_cancels_a_constant():
    x = np.c_[np.sin(0.3 * np.arange(12000)), np.ones(12000)]
    d = 2 + np.roll(x[:, 0], 1)
    assert abs(tw.NLMS(4, 0.02, through=PATH).adapt(x, d).error[-500:]).max() < 1e-3


@pytest.mark.parametrize("dtype", [float, complex])
def test_with_a_bias_offsets_of_any_size_are_cancelled(dtype, tmp_path):
    x = noise(9000, 0, dtype)
    d = 50 + lfilter(np.convolve(PATH, [0.5, -0.3]), 1, x) + 1e-3 * noise(len(x), 1)
    f = tw.NLMS(8, through=PATH, bias=True)
    f.adapt(x[:6000] + 300, d[:6000])
    f.save(tmp_path / "f.json")
    for each in (tw.load(tmp_path / "f.json"), f.fit(x[:6000] + 300, d[:6000])):
        assert abs(each.adapt(x[6000:] + 300, d[6000:]).error).max() < 0.02
        assert abs(d - lfilter(PATH, 1, each.predict(x + 300)))[50:].max() < 0.02


# Models


def test_an_offset_that_the_plant_cannot_pass_does_not_mislead_a_nonlinear_filter():
    curve, after = Curves(tw.LinearTanh(), np.zeros((1, 1))), np.array([0.6, 0.2, -0.8])
    plant = model(Taps(BEFORE[None, None], np.zeros(1)), curve, Taps(after[None, None], np.zeros(1)))
    x = music()[0]
    d = lfilter(np.r_[0, 0, after], 1, x)
    plain, offset = (tw.WienerHammerstein((3, 8), through=plant).adapt(x, d + c).error[-2000:] - c for c in (0, 0.5))
    assert nmse_db(offset, plain) < 3
    assert nmse_db(plain, d[-2000:]) < -35


def test_a_nonlinear_filter_undoes_a_saturating_loudspeaker():
    x, d = music()
    linear = least_squares(lambda taps: d[:3000] - sound(lfilter(taps, 1, x[:3000])), np.zeros(24))
    best_linear = nmse_db(linear.fun, d[:3000])
    f = tw.WienerHammerstein((3, 8), through=speaker())
    output, error = f.adapt(x, d)
    np.testing.assert_allclose(error, d - sound(output), atol=1e-10)
    assert nmse_db(error[-2000:], d[-2000:]) < best_linear - 15
    assert nmse_db(d - sound(f.fit(x[:3000], d[:3000]).predict(x)), d) < best_linear - 25
    assert nmse_db(f.adapt(x[3000:3050], d[3000:3050]).error, d[3000:3050]) < best_linear - 20


def test_a_model_that_looks_ahead_makes_the_error_late():
    (x, d), plant = music(3000), speaker(lag=-1)
    output, error = tw.WienerHammerstein((3, 8), through=plant).adapt(x, d)
    np.testing.assert_allclose(error[1:], (d - plant.predict(output))[:-1], atol=1e-10)
    assert nmse_db(error[-500:], d[-500:]) < -15


def poles():
    matrix = np.array([[0.1, 0.5, 1, 0], [0, 1, 0.6, -0.3], [0.2, 0.3, 1, 0.2]])
    curves = Curves(tw.LinearTanh(), np.zeros((1, 1)))
    return model(StateEquations(matrix, np.zeros(1), np.zeros(1), curves, np.array([2.0]), 4.0, 2))


def amplifier():
    taps = np.array([[[1, 0.3j], [0.1, 0]]])
    return model(Taps(taps, np.zeros(1, complex), 1, True), Curves(tw.LinearTanh(), np.zeros((1, 1), complex)))


@pytest.mark.parametrize("make", [poles, amplifier])
def test_the_gradient_is_that_of_the_played_plant(make):
    plant = Plant(as_setting(make()))
    x, d = (noise((200, 1), seed, dtype=plant.rest.dtype) for seed in (0, 1))
    inner = controller(3, 1, 1, plant.rest.dtype)
    inner.coordinates[:] = np.linspace(0.5, -0.2, inner.coordinates.size)
    objective = PlantError(inner, plant, Records.whole([Record(x, d)], 0))
    gradient, error = objective.linearise()[1], objective.error()
    for k, expected in enumerate(gradient):
        inner.coordinates[k] += 1e-7
        assert (error - objective.error()) / 2e-7 == pytest.approx(expected, rel=1e-4, abs=1e-4)
        inner.coordinates[k] -= 1e-7


def test_a_linear_filter_is_fitted_through_poles_and_a_curve():
    x, plant, best = noise(600), poles(), [0.5, -0.3, 0.2]
    found = fit_linear(
        Plant(as_setting(plant)), [Record(x[:, None], plant.predict(lfilter(best, 1, x))[:, None])], 3, 0
    )
    np.testing.assert_allclose(found.taps.ravel(), best, atol=1e-6)


# Streams

STREAMS = {
    "one path": lambda gain=1: (tw.NLMS(32, through=gain * PATH, delay=-2), *duct(3000)),
    "several": lambda gain=1: (tw.RLS(5, through=gain * room()[0], delay=1), *room(1500)[2:]),
    "a model": lambda gain=1: (tw.WienerHammerstein((3, 8), through=speaker(-1), starts=3), *music(3000)),
}


@pytest.mark.parametrize("scene", STREAMS.values(), ids=STREAMS)
def test_splits_and_copies_go_on_the_same(scene, tmp_path):
    f, x, d = scene()
    whole, pieces, start = copy.deepcopy(f).adapt(x, d), [], 0
    ways = itertools.cycle([copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f)), None])
    for size, way in zip([1, 2, 37, 1, 257, 1000, 7, 3000], ways, strict=False):
        pieces.append(f.adapt(x[start : start + size], d[start : start + size]))
        start += size
        f.save(tmp_path / "f.json")
        f = way(f) if way else tw.load(tmp_path / "f.json")
    for joined, expected in zip(zip(*pieces, strict=True), whole, strict=True):
        np.testing.assert_allclose(np.concatenate(joined), expected, atol=1e-7)
    drive, samples = f.predict(x), f.samples
    f.restart()
    np.testing.assert_allclose(np.r_[f.filter(x), f.flush()][f.latency :], drive, atol=1e-9)
    assert f.samples == samples + len(x)


@pytest.mark.parametrize("scene", STREAMS.values(), ids=STREAMS)
def test_units_do_not_matter(scene):
    f, x, d = scene()
    usual, gain = f.adapt(x, d).error, 1 if isinstance(f, tw.WienerHammerstein) else 2.0**-12
    np.testing.assert_allclose(scene(gain)[0].adapt(x * 2.0**15, d * gain**2).error / gain**2, usual, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.NLMS(4, through=np.zeros(8)), "no gain"),
        (lambda: tw.NLMS(4, through=tw.NLMS(3)), "no gain"),
        (lambda: tw.NLMS(4, through=[1, np.nan]), "through must be finite"),
        (lambda: tw.NLMS(4, through=np.ones((2, 2))), "through must have shape"),
        (lambda: tw.NLMS(4, through=speaker(), bias=True).adapt(1.0, 1.0), "a bias needs FIR paths"),
        (lambda: tw.IPNLMS(4, through=np.ones((2, 1, 3))), "2 outputs"),
        (lambda: tw.FIRNetwork((1, 2), (3,), through=PATH).adapt([1.0], [1.0]), "takes 1 drives"),
        (lambda: tw.NLMS(4, through=PATH).adapt([1.0], [[1.0, 2.0]]), "d has 2 channels"),
        (lambda: tw.NLMS(4, through=speaker()).adapt([1j], [1j]), "both real or both complex"),
        (lambda: tw.NLMS(4).control(1.0), "through="),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
