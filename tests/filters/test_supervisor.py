"""A filter at its defaults never bursts, keeps weights that were right, and does not stall."""

import copy
import itertools

import numpy as np
import pytest
from filters.random_scenes import FILTERS, scene, speech, worst_peak
from scipy.signal import lfilter
from signals import cascade, nmse_db, noise, path, through

import tapwise as tw

LINEAR = [tw.NLMS, tw.AffineProjection, tw.IPNLMS, tw.FrequencyDomainFilter, tw.RLS]
H = path()


def talk(samples, seed=0):
    return speech(np.random.default_rng(seed), samples)


def misalignment(f, h=H):
    return nmse_db(f.weights - h, h)


# Bursts


@pytest.mark.parametrize("make", FILTERS.values(), ids=FILTERS)
def test_no_scene_gives_a_burst(make):
    for seed in range(30):
        x, d, taps = scene(seed)
        output, error = make(taps).adapt(x, d)
        assert worst_peak(error, d) <= 3, seed
        np.testing.assert_allclose(output + error, d, atol=1e-9)


def test_a_model_of_a_noise_floor_gives_way_when_a_click_drives_it_away():
    x, d, _ = scene(10650)  # a floor of 1e-7, then a click of 44
    assert worst_peak(tw.StateSpace(2, 1).adapt(x, d).error, d) <= 3


@pytest.mark.parametrize("suppress", [False, True])
def test_no_scene_gives_a_burst_from_the_echo_canceller(suppress):
    for seed in range(40):
        (x, d, _), f = scene(seed), tw.EchoCanceller(16000, suppress=suppress)
        assert worst_peak(np.r_[f.adapt(x, d).error, f.flush().error][f.latency :], d) <= 3, seed


@pytest.mark.parametrize("make", [*LINEAR, lambda taps: tw.NLMS(taps, bias=True)])
def test_bursts_fall_on_the_same_samples_across_calls_and_copies(make):
    (x, d, _), (other, _, _) = scene(4), scene(5)
    x = np.c_[x, 1e-2 * np.resize(other, len(x))]
    whole, f, errors = make(16).adapt(x, d), make(16), []
    for start, stop in itertools.pairwise([*range(300), *range(300, len(x), 997), len(x)]):
        errors.append(f.adapt(x[start:stop], d[start:stop]).error)
        f = copy.deepcopy(f) if start > 290 else f
    assert worst_peak(whole.error, d) <= 3
    np.testing.assert_allclose(np.concatenate(errors), whole.error, atol=1e-6 * abs(d).max())


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("rise", [1, 1600], ids=["abrupt", "faded"])
def test_a_filter_that_heard_only_the_near_end_then_learns_like_a_new_one(kind, rise):
    far = 0.1 * noise(12_000) * 1000 ** np.minimum(np.arange(1, 12_001) / rise - 1, 0)
    x = np.r_[np.zeros(16_000), far] + 1e-4 * noise(28_000, 1)
    d = through(path(64), x, floor=1e-4) + np.r_[talk(16_000), np.zeros(12_000)]
    error, fresh = kind(64).adapt(x, d).error, kind(64).adapt(x[16_000:], d[16_000:]).error
    assert worst_peak(error, d) <= 3
    assert nmse_db(error[-4000:], fresh[-4000:]) < 3


def test_a_click_in_the_target_does_not_hide_weights_that_are_noise():
    x = np.r_[1e-3 * noise(8000), noise(4000, 1)]
    d = through(path(256), x) + np.r_[0.1 * noise(8000, 2), np.zeros(4000)]
    d[100] = 1e4
    assert nmse_db(tw.NLMS(256).adapt(x, d).error[9000:10_000], d[9000:10_000]) < -3


def test_nothing_is_withheld_where_nothing_is_learned():
    x = noise(1000)
    output = tw.NLMS(16, initial_weights=H).adapt(x, 0 * x, learn=False).output
    np.testing.assert_allclose(output, lfilter(H, 1, x), atol=1e-12)


# Forgetting


@pytest.mark.parametrize("f", [tw.NLMS(16, step=0.002), tw.RLS(16, 0.9999), tw.FrequencyDomainFilter(16, step=0.005)])
@pytest.mark.parametrize(("snr", "rise"), [(-5, 10), (-5, 1000), (-15, 10)])
def test_right_weights_outlast_a_louder_input_under_a_loud_wanted_signal(f, snr, rise):
    x = noise(60_100) * np.r_[np.ones(60_000), np.full(100, rise)]
    f.reset()
    history = f.adapt(x, through(H, x, floor=10 ** (-snr / 20)), history=10).history[5999:]
    before, *after = (nmse_db(weights - H, H) for weights in history)
    assert max(after) < before + 3 < -7


@pytest.mark.parametrize("kind", LINEAR)
def test_right_weights_outlast_a_click_that_the_target_never_heard(kind):
    f, x = kind(16), noise(4020)
    d = through(H, x)
    x[4000] = 1e5
    assert worst_peak(f.adapt(x, d).error, d) <= 3
    assert misalignment(f) < -50


@pytest.mark.parametrize("kind", LINEAR)
def test_right_weights_serve_at_once_after_a_long_pause_or_a_leap(kind):
    x = np.r_[noise(4000), 1e-7 * noise(50_000, 1), 100 * noise(20, 2)]
    d = through(H, x)
    assert nmse_db(kind(16).adapt(x, d).error[-20:], d[-20:]) < -45


def test_a_click_under_a_loud_wanted_signal_does_not_stop_learning():
    x = noise(40_000)
    x[1000] = 1e4
    f, other = tw.NLMS(16, step=0.01), path(seed=101)
    f.adapt(x, np.r_[lfilter(H, 1, x)[:20_000], lfilter(other, 1, x)[20_000:]] + 2 * noise(40_000, 1))
    assert misalignment(f, other) < -12


@pytest.mark.parametrize("kind", [tw.NLMS, tw.RLS])
def test_a_bias_is_learned_after_a_faint_opening(kind):
    x = noise(16_000) * np.where(np.arange(16_000) < 2000, 1e-6, 1)
    d = lfilter(H, 1, x) + 0.5 * (np.arange(16_000) > 4000)
    f = kind(16, bias=True)
    f.adapt(x, d)
    np.testing.assert_allclose(f.biases, 0.5, atol=1e-3)


def test_a_network_keeps_its_model_when_the_input_grows_under_a_loud_wanted_signal():
    x, probe = noise(40_050) * np.r_[np.ones(40_000), np.full(50, 8)], noise(2000, 2)
    f = tw.WienerHammerstein((1, 4))
    f.adapt(x, cascade(x, taps=(1, 4)) + noise(len(x), 1))
    assert nmse_db(f.predict(probe) - cascade(probe, taps=(1, 4)), cascade(probe, taps=(1, 4))) < -10


@pytest.mark.parametrize("seed", range(4))
def test_no_challenger_wins_in_a_pause(seed):
    """There the old model's small error at rest is far above the noise, and a new one has none."""
    f, x = tw.WienerHammerstein((2, 3)), np.r_[noise(4000, seed), 1e-7 * noise(12_000, 9)]
    d = cascade(x, seed, taps=(2, 3))
    f.adapt(x, d + np.r_[1e-2 * noise(4000, 8), 1e-5 * noise(12_000, 8)])
    f.adapt(1e-7 * noise(40_000, 7), 1e-5 * noise(40_000, 6))
    assert nmse_db(f.predict(x) - d, d) < -30


@pytest.mark.parametrize("kind", [tw.NLMS, tw.RLS])
def test_offsets_that_come_late_are_taken_out(kind):
    x = np.r_[1e-3 * noise(3000, 1), 1000 + noise(5000)]
    d = through(H, x) - 300 * (np.arange(8000) >= 3000)
    assert nmse_db(kind(16, bias=True).adapt(x, d).error[-1000:], noise(1000)) < -55


@pytest.mark.parametrize("kind", [tw.NLMS, tw.RLS])
def test_a_held_input_is_not_a_reason_to_forget(kind):
    f, x = kind(16, bias=True), np.r_[noise(3000), np.repeat(30 * noise(6, 1), 2000)]
    f.adapt(x, through(H, x))
    assert misalignment(f) < -30


# Speech

OPTIONS = [{"loss": loss} for loss in ("square", "sign", "fourth", "log-cosh", "correntropy")]
OPTIONS += [{"sign_data": True}, {"sign_data": True, "loss": "sign"}, {"sign_data": True, "step": 1.9}]
OPTIONS += [{"vary": "gngd"}, {"vary": "mathews"}, {"leakage": 1e-6}]
RULES = [*(tw.Gradient(**options) for options in OPTIONS), tw.Kalman(), tw.Projection(), tw.Proportionate()]


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("taps", [32, 128])
def test_every_rule_converges_on_speech(rule, taps):
    x = talk(100_000, taps)
    d = through(path(taps) * np.exp(-5 * np.arange(taps) / taps), x, floor=1e-4)
    assert nmse_db(tw.FIRFilter(taps, rule).adapt(x, d).error[-30_000:], d[-30_000:]) < -20


def test_textbook_growth_is_divergence_long_before_a_millionfold():
    x, f = 10 * talk(100_000), tw.FIRFilter(128, tw.Gradient(sign_data=True), scale=None)
    d = through(path(128), x)
    with pytest.raises(tw.DivergenceError, match="lower step"):
        f.adapt(x, d)
    errors = tw.FIRFilter(128, f.rule, scale=None).adapt(x[: f.samples - 1], d[: f.samples - 1]).error
    assert abs(errors).max() < 2e4 * abs(d).max()


# Networks


def test_plants_with_a_long_first_filter_seldom_stall():
    stalls = 0
    for seed in range(40):
        first, x = path(50, seed) * np.exp(-np.arange(50) / 15), noise(30_000, 1000 + seed)
        d = lfilter(path(10, 100 + seed), 1, np.tanh(lfilter(first / np.linalg.norm(first), 1, x)))
        error = tw.WienerHammerstein((50, 10)).adapt(x, d + 3e-3 * d.std() * noise(30_000, 2000)).error
        stalls += nmse_db(error[-3000:], d[-3000:]) > -30
    assert stalls <= 1


@pytest.mark.parametrize("curve", [np.tanh, lambda s: s, lambda s: s + 0.1 * s * s], ids=["tanh", "line", "parabola"])
def test_the_rarely_visited_ends_of_a_curve_cost_little(curve):
    """Spikes there would lift the error far above the noise, which is at -60 dB."""
    ends = []
    for seed in range(8):
        d = cascade(x := noise(20_000, 50 + seed), 300 + 2 * seed, curve)
        error = tw.WienerHammerstein((5, 10)).adapt(x, d + 1e-3 * d.std() * noise(20_000, 99)).error
        ends.append(nmse_db(error[6000:], d[6000:] - d.mean()))
    assert np.median(ends) < -57


def test_a_leader_that_diverges_gives_way_at_that_sample():
    f, x = tw.WienerHammerstein((5, 10)), noise(6000)
    f.adapt(x[:550], cascade(x)[:550])
    f._leader().structure.weights[:] = 1e200
    error = f.adapt(x[550:], d := cascade(x)[550:]).error
    assert error[0] == d[0]
    assert f.samples == 6000
    assert nmse_db(error[-1000:], d[-1000:]) < -30


# Assigning weights


@pytest.mark.parametrize("kind", [*LINEAR, tw.LMS])
@pytest.mark.parametrize("heard", [0, 1003])
def test_assigned_weights_are_used_at_once_and_learned_from(kind, heard):
    f, x, other = kind(16), noise(8000), path(seed=101)
    f.adapt(x[:heard], lfilter(other, 1, x)[:heard])
    f.weights = H
    np.testing.assert_array_equal(f.weights, H)
    assert f.samples == heard
    assert abs(f.adapt(x[heard:1500], lfilter(H, 1, x)[heard:1500]).error).max() < 1e-9
    f.adapt(x[1500:], lfilter(other, 1, x)[1500:])
    assert misalignment(f, other) < -30


@pytest.mark.parametrize("heard", [100, 300, 3000], ids=["listening", "racing", "settled"])
def test_assigned_weights_are_in_the_signals_units(heard):
    f, x, weights = tw.NLMS(4, bias=True), noise((heard, 2)), noise((2, 2, 4), 1)
    f.adapt((x + 50) * [1, 1e-3], x[:, ::-1] + 9)
    biases, f.weights = f.biases, weights
    expected = [sum(lfilter(weights[o, i], 1, x[:, i]) for i in (0, 1)) + biases[o] for o in (0, 1)]
    np.testing.assert_allclose(f.filter(x)[4:].T, np.array(expected)[:, 4:], atol=1e-9)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, 2], "shape"), (np.ones((2, 1, 3)), "shape"), ([1, 2, np.nan], "weights"), ([1j, 0, 0], "complex")],
)
def test_unfit_weights_are_refused_and_change_nothing(weights, cause):
    f = tw.NLMS(3)
    f.adapt(noise(50), noise(50, 1))
    before = f.weights
    with pytest.raises(ValueError, match=cause):
        f.weights = weights
    np.testing.assert_array_equal(f.weights, before)
