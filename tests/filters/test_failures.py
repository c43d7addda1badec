"""Inputs that break adaptive filters, each with the right result."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import cascade, nmse_db, noise, path, through

import tapwise as tw

H = path()
OTHER = path(seed=101)


def gradient(**options):
    return lambda taps=16: tw.FIRFilter(taps, rule=tw.Gradient(**options))


LINEAR = {
    "NLMS": lambda taps=16: tw.NLMS(taps),
    "NLMS with a bias": lambda taps=16: tw.NLMS(taps, bias=True),
    "RLS": lambda taps=16: tw.RLS(taps, forgetting=0.99),
    "RLS with a bias": lambda taps=16: tw.RLS(taps, forgetting=0.99, bias=True),
    "Kalman": lambda taps=16: tw.FIRFilter(taps, rule=tw.Kalman(drift=1e-4)),
    "AffineProjection": lambda taps=16: tw.AffineProjection(taps),
    "IPNLMS": lambda taps=16: tw.IPNLMS(taps),
    "log": lambda taps=16: tw.FIRFilter(taps, rule=tw.Proportionate(share=0.25, exponent=2)),
    "FrequencyDomainFilter": lambda taps=16: tw.FrequencyDomainFilter(taps),
    "leaky": gradient(leakage=1e-6),
    "sign data": gradient(sign_data=True),
    **{loss: gradient(loss=loss) for loss in ("sign", "fourth", "log-cosh", "correntropy")},
    **{vary: gradient(vary=vary) for vary in ("gngd", "mathews")},
}
NONLINEAR = {"WienerHammerstein": lambda taps=16: tw.WienerHammerstein((2, taps))}

linear = pytest.mark.parametrize("make", LINEAR.values(), ids=LINEAR)
every = pytest.mark.parametrize("make", [*LINEAR.values(), *NONLINEAR.values()], ids=[*LINEAR, *NONLINEAR])


def tail_db(f, x, d, samples=1000):
    return nmse_db(f.adapt(x, d).error[-samples:], d[-samples:])


@every
@pytest.mark.parametrize("opening", ["zeros", "noise in the target", "near-silence"])
def test_a_long_silence_first_changes_nothing(make, opening):
    f, x = make(), noise(6000)
    d = through(H, x)
    f.adapt(noise(80_000, 1) * 1e-7 * (opening == "near-silence"), noise(80_000, 2) * 1e-3 * (opening != "zeros"))
    error, fresh = f.adapt(x, d).error, make().adapt(x, d).error
    assert abs(error).max() < 1.5 * max(abs(d).max(), abs(fresh).max())
    assert nmse_db(error[2000:], d[2000:]) < nmse_db(fresh[2000:], d[2000:]) + 3


@every
def test_a_tone_winds_nothing_up(make):
    x = np.r_[noise(8000), np.sin(0.3 * np.arange(16_000)), noise(4000, 1)]
    d = through(H, x)
    error = make().adapt(x, d).error
    assert nmse_db(error[24_000:], d[24_000:]) < -20
    assert nmse_db(error[-1000:], d[-1000:]) < -50
    if isinstance(make(), tw.RLS):
        assert nmse_db(error[24_200:24_400], d[24_200:24_400]) < -50


@every
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_million_samples_stay_at_the_noise_floor(make, dtype):
    x = noise(1_000_000, dtype=dtype)
    assert tail_db(make(), x, through(H, x).astype(dtype), 10_000) < -55


@every
@pytest.mark.parametrize(("level", "samples"), [(1e-7, 8000), (1e-4, 100_000)], ids=["vanishing", "noise floor"])
def test_a_pause_in_the_input_leaves_the_model_alone(make, level, samples):
    f, x = make(), np.r_[noise(8000), level * noise(samples, 1)]
    f.adapt(x, through(H, x))
    probe = noise(2000, 2)
    assert nmse_db(f.predict(probe) - lfilter(H, 1, probe), probe) < -30


@every
@pytest.mark.parametrize("event", ["click in x", "click in d", "click in both", "fall"])
def test_a_change_of_path_is_followed_after(make, event):
    x, floor = noise(40_000), 1e-3 * noise(40_000, 1)
    if event == "fall":
        x[8000:] *= 1e-3
        floor[8000:] *= 1e-3
    x[8000] += 1e4 * (event == "click in both")
    d = np.r_[lfilter(H, 1, x)[:20_000], lfilter(OTHER, 1, x)[20_000:]] + floor
    x[8000] += 1e4 * (event == "click in x")
    d[8000] += 1e4 * (event == "click in d")
    assert tail_db(make(), x, d) < -50


@every
@pytest.mark.parametrize("scale", [2.0**-20, 32768])
def test_units_do_not_matter(make, scale):
    """The scales are powers of two, since a network amplifies the rounding of any other into tenths of a decibel."""
    x = noise(6000)
    d = through(H, x)
    assert tail_db(make(), scale * x, scale * d) == pytest.approx(tail_db(make(), x, d), abs=0.1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_plain_lms_diverges_with_advice(dtype):
    f, x = tw.LMS(16, step=0.1), 6000 * noise(1000, dtype=dtype)
    with pytest.raises(tw.DivergenceError, match=r"at sample \d+: lower step \(now 0.1\).*NLMS") as caught:
        f.adapt(x, through(H, x).astype(dtype))
    assert f"sample {f.samples - 1}:" in str(caught.value)
    assert np.isfinite(f.weights).all()


def test_a_network_diverges_with_finite_weights():
    f, x = tw.WienerHammerstein((5, 10), rule=tw.Gradient(50.0, normalised=False)), noise(5000)
    with pytest.raises(tw.DivergenceError, match="lower step"):
        f.adapt(x, cascade(x))
    assert all(np.isfinite(taps).all() for taps in f.weights)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tw.NLMS(16, step=2.5), r"step must be a number in \(0, 2\)"),
        (lambda: tw.NLMS(16, step=-0.1), r"step must be a number in \(0, 2\)"),
        (lambda: tw.RLS(16, forgetting=1.5), r"forgetting must be a number in \[0.5, 1\]"),
        (lambda: tw.NLMS(10**9), "taps must be a whole number from 1 to"),
        (lambda: tw.FIRFilter(4000, tw.Kalman()).adapt(np.ones(9), np.ones((9, 200))), "200 covariances"),
        (lambda: tw.RLS(100_000), "at most 4,096 parameters"),
        (lambda: tw.WienerHammerstein((5000, 5000)), "at most 4,096 parameters"),
        (lambda: tw.WienerHammerstein((5, 5), rule=tw.Projection()), "needs a linear filter"),
        (lambda: tw.FIRFilter(5, rule=tw.Gradient(window=3)), "window applies only to networks"),
    ],
)
def test_impossible_settings_are_refused_with_their_range(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@linear
def test_complex_taps_are_not_conjugated(make):
    f, x = make(2), np.exp(0.5j * np.pi * np.random.default_rng(0).integers(4, size=20_000))
    f.adapt(x, lfilter([1, 0.3 + 0.4j], 1, x))
    np.testing.assert_allclose(f.weights, [1, 0.3 + 0.4j], atol=1e-3)


@linear
def test_taps_are_in_time_order(make):
    f, x = make(3), noise(20_000)
    f.adapt(x, lfilter([1, 0.5, 0], 1, x))
    np.testing.assert_allclose(f.weights, [1, 0.5, 0], atol=1e-3)


@every
@pytest.mark.parametrize("size", [1, 7, 160])
def test_blocks_give_the_output_of_one_call(make, size):
    f, x = make(), noise(1120)
    d = through(H, x)
    blocks = [f.adapt(*pair).output for pair in zip(x.reshape(-1, size), d.reshape(-1, size), strict=True)]
    np.testing.assert_allclose(np.concatenate(blocks), make().adapt(x, d).output, atol=1e-8)


def test_a_nonlinear_model_predicts_as_well_as_it_trained():
    f, x, unseen = tw.WienerHammerstein((5, 10)), noise(20_000), noise(5000, 1)
    trained = tail_db(f, x, cascade(x) + 1e-2 * noise(20_000, 2))
    d = cascade(unseen) + 1e-2 * noise(5000, 3)
    assert nmse_db(f.predict(unseen) - d, d) < trained + 1 < -30


@linear
def test_all_four_stereo_paths_are_found(make):
    f, x, paths = make(), noise((30_000, 2)), noise((2, 2, 16), 1) / 4
    d = np.stack([sum(lfilter(paths[o, i], 1, x[:, i]) for i in range(2)) for o in range(2)], axis=1)
    f.adapt(x, d)
    np.testing.assert_allclose(f.weights, paths, atol=1e-3)


def test_the_error_is_the_cleaned_signal():
    x, sine = noise(40_000), np.sin(0.05 * np.arange(40_000))
    error = tw.NLMS(16, step=0.01).adapt(x, sine + lfilter(H, 1, x)).error
    assert nmse_db((error - sine)[-10_000:], sine[-10_000:]) < -20


@pytest.mark.parametrize("name", [name for name in LINEAR if "bias" not in name])
def test_without_input_the_error_is_the_target(name):
    d = noise(5000) * np.hanning(5000)
    np.testing.assert_array_equal(LINEAR[name]().adapt(np.zeros(5000), d).error, d)


@pytest.mark.parametrize("make", [LINEAR["NLMS"], LINEAR["AffineProjection"], NONLINEAR["WienerHammerstein"]])
def test_only_the_results_are_allocated(make):
    f, x = make(64), noise(1_000_000)
    d = through(H, x)
    f.adapt(x[:20_000], d[:20_000])
    tracemalloc.start()
    f.adapt(x, d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes


@pytest.mark.parametrize("rule", [tw.Kalman(), tw.Gradient()])
def test_a_talker_in_a_pause_leaves_a_network_alone(rule):
    f, x = tw.WienerHammerstein((5, 10), rule=rule), noise(12_000)
    f.adapt(x, cascade(x) + 1e-3 * noise(12_000, 1))
    f.adapt(np.zeros(100), cascade(np.r_[x, np.zeros(100)])[-100:])
    before = f.predict(x)
    f.adapt(np.zeros(48_000), lfilter([0.1], [1, -0.9], noise(48_000, 2)))
    np.testing.assert_array_equal(f.predict(x), before)


def test_a_network_learns_from_recordings_shorter_than_its_opening():
    f = tw.WienerHammerstein((5, 10))
    for x in noise((100, 80)):
        error = f.adapt(x, cascade(x)).error
        f.restart()
    assert nmse_db(error, cascade(x)) < -40


@pytest.mark.parametrize("name", ["NLMS with a bias", "RLS with a bias"])
@pytest.mark.parametrize("way", ["adapt", "fit"])
def test_large_offsets_cost_a_filter_with_a_bias_nothing(name, way):
    f, x = LINEAR[name](), noise(4000)
    d = through(H, x)
    getattr(f, way)(2048 + x[:2000], 500 + d[:2000])
    assert nmse_db(f.adapt(2048 + x[2000:], 500 + d[2000:]).error, d[2000:]) < -55
    assert nmse_db(f.predict(2048 + x) - 500 - d, d) < -35  # rest is under the offset
    np.testing.assert_allclose(f.biases, 500 - 2048 * f.weights.sum(), atol=0.01)


def test_rls_goes_on_from_a_fit_to_a_tone():
    tone, wanted = np.sin(np.pi / 10 * np.arange(20_000)), 0.1 * noise(20_000)
    d = np.roll(tone, 3) + wanted
    assert nmse_db(tw.RLS(16).fit(tone, d).adapt(tone, d).error - wanted, tone) < -35


def test_a_setting_that_a_filter_lacks_cannot_be_assigned():
    with pytest.raises(AttributeError, match="has no step; it can change rule"):
        tw.FIRFilter(4).step = 0.1


@pytest.mark.parametrize("seed", range(12))
def test_a_networks_own_offset_hides_no_change_after_a_fall(seed):
    level = np.where(np.arange(32_000) < 8000, 1, 1e-3)
    x = level * noise(32_000, 2 * seed)
    d = np.r_[lfilter(H, 1, x)[:20_000], lfilter(OTHER, 1, x)[20_000:]] + 1e-3 * level * noise(32_000, 2 * seed + 1)
    assert tail_db(tw.WienerHammerstein((2, 16)), x, d) < -45
