"""Predistorters, judged on the plants themselves with signals that no fit has seen."""

import numpy as np
import pytest
from compiling import built, mismatch_db, needs_compiler
from scipy.signal import butter, firwin, lfilter, welch

import tapwise as tw
from tapwise.model.playback import Series
from tapwise.model.stages import Polynomial, interleaved
from tapwise.predistortion.spectra import Band, Trace

SAMPLES = 3600


def carrier(seed):
    generator, inside = np.random.default_rng(seed), abs(np.fft.fftfreq(SAMPLES)) < 0.098
    x = generator.normal(size=(SAMPLES, 2)) @ [1, 1j]
    for _ in range(6):  # cut the peaks, as a transmitter does
        x = np.fft.ifft(np.fft.fft(x / np.maximum(abs(x) / x.std() / 2.5, 1)) * inside)
    return x / abs(x).max()


def amplifier(u):
    s = lfilter([0.85, 0.15 + 0.1j, -0.06j], 1, u)
    sag = 1 - 0.2 * lfilter([0.1], [1, -0.9], abs(s) ** 2)
    return lfilter([20, -2 + 1j], 1, s * sag / (1 + abs(s) ** 4) ** 0.25 * np.exp(0.3j * abs(s) ** 2))


def bench(u, delay, gain, offset):
    """The amplifier's response as a receiver has it: late, turned, noisy and longer."""
    y = np.pad(amplifier(u), (0, 600))
    y = np.fft.ifft(np.fft.fft(y) * np.exp(-2j * np.pi * np.fft.fftfreq(len(y)) * delay))
    y += 5e-4 * y.std() * (np.random.default_rng(int(delay)).normal(size=(len(y), 2)) @ [1, 1j])
    return gain * y * np.exp(2j * np.pi * offset * np.arange(len(y)))


def aclr_db(y):
    f, power = welch(y[100:-100], 1, "blackmanharris", 1024, return_onesided=False, detrend=False)
    own, *others = (power[abs(f - centre) < 0.103].sum() for centre in (0, 0.206, -0.206))
    return 10 * np.log10(max(others) / own)


X, UNSEEN = carrier(0), carrier(1)
FIRST = X, bench(X, 137.3, 0.5j, 2e-4)


@pytest.fixture(scope="module")
def first():
    return tw.predistort(*FIRST, rate=1e9)


def test_one_capture_is_aligned_and_linearises_at_the_stated_gain(first):
    y = amplifier(first.model.predict(UNSEEN))
    assert aclr_db(y) < aclr_db(amplifier(UNSEEN)) - 15
    assert 0.5 * y.std() / UNSEEN.std() == pytest.approx(first.gain, rel=0.01)
    assert first.alignments[0].delay == pytest.approx(137.3, abs=0.15)  # the amplifier has a little of its own
    assert first.alignments[0].carrier_offset == pytest.approx(2e-4, abs=1e-6)
    assert first.model_error_db < -50
    assert first.bandwidth == pytest.approx(2e8, rel=0.06)
    assert first.before.aclr_db == pytest.approx(aclr_db(amplifier(X)), abs=1)
    assert (first.before.measured, first.latest, first.after.measured) == (True, None, False)


def test_a_second_capture_improves_it_whatever_its_delay_and_gain(first):
    drive = first.model.predict(X)
    second = tw.predistort(records=[FIRST, (drive, bench(drive, 20.8, -3.0, -1e-4))])
    assert second.latest.measured and second.latest.aclr_db == pytest.approx(aclr_db(amplifier(drive)), abs=2)
    better, good = (aclr_db(amplifier(each.model.predict(UNSEEN))) for each in (second, first))
    assert better < min(good - 2, -58)
    assert first.after.aclr_db == pytest.approx(second.latest.aclr_db, abs=6)


def test_what_the_model_cannot_explain_is_not_promised():
    def coarse(u):
        return amplifier(np.round(abs(u) * 48) / 48 * np.sign(u))

    result = tw.predistort(X, coarse(X))
    assert result.after.aclr_db == pytest.approx(aclr_db(coarse(result.model.predict(X))), abs=3)


def test_bad_samples_of_every_kind_are_left_out_of_the_fit_and_the_gain(first):
    y = FIRST[1].copy()
    rail = np.quantile(abs(y.view(float)), 0.99)
    y = y.view(float).clip(-rail, rail).view(complex)
    y[600:604], y[1500:1580], y[2000:2010], y[2600:2630] = rail * (1 - 1j), 0, np.nan, y[2599]
    result = tw.predistort(X, y)
    assert result.left_out[0] == pytest.approx(np.sum(y != FIRST[1]), abs=40)
    assert result.gain == pytest.approx(first.gain, rel=0.02)
    assert result.before.aclr_db == pytest.approx(first.before.aclr_db, abs=0.5)
    assert aclr_db(amplifier(result.model.predict(UNSEEN))) < aclr_db(amplifier(first.model.predict(UNSEEN))) + 4
    assert "bad samples" in repr(result) and "bad sample" not in repr(first)


def test_a_channel_s_edge_does_not_depend_on_rounding():
    for seed in range(20):
        x = carrier(seed)
        assert Band.of(x).aclr_db(Trace(x, x, None)) < -70


def test_the_drive_stays_under_its_limit_for_any_input(first):
    with pytest.warns(tw.OutOfRangeWarning):
        assert abs(first.model.predict(3 * UNSEEN)).max() <= first.peak <= abs(X).max()


@needs_compiler
def test_it_is_saved_streamed_and_exported(first, tmp_path):
    drive = first.model.predict(UNSEEN)
    first.model.save(tmp_path / "dpd.json")
    loaded = tw.load(tmp_path / "dpd.json")
    late = np.r_[loaded.filter(UNSEEN[:777]), loaded.filter(UNSEEN[777:])]
    np.testing.assert_allclose(late[loaded.latency :], drive[: -loaded.latency], atol=1e-9)
    assert mismatch_db(built(loaded, tmp_path)(UNSEEN), late) < -80


@needs_compiler
def test_a_loudspeaker_keeps_its_response_and_loses_its_distortion(tmp_path):
    def speaker(u):
        return lfilter(*butter(1, [0.15, 0.6], "bandpass"), np.tanh(lfilter([0.8, 0.3], 1, u) + 0.2))

    def distortion_db(x, y):
        lagged = np.array([np.roll(x, lag) for lag in range(-20, 60)] + [1 + 0 * x]).T[100:-100]
        return 10 * np.log10(np.linalg.lstsq(lagged, y[100:-100])[1][0] / len(lagged) / y.var())

    x, unseen = (np.random.default_rng(seed).uniform(-0.9, 0.9, 2000) for seed in (0, 1))
    result = tw.predistort(x, -speaker(x) + 1e4 * (np.arange(2000) == 700))  # with a click
    assert result.left_out == (1,)
    y = speaker(result.model.predict(unseen))
    assert not result.equalised and result.before.aclr_db is None
    assert distortion_db(unseen, y) < distortion_db(unseen, speaker(unseen)) - 15
    assert mismatch_db(built(result.model, tmp_path)(unseen), result.model.filter(unseen)) < -80


WIDE = np.random.default_rng(0).normal(size=SAMPLES)


@pytest.mark.parametrize(
    ("signals", "options", "cause"),
    [
        ((X, amplifier(UNSEEN)), {}, "unrelated"),
        ((WIDE, WIDE[::-1]), {}, "unrelated"),
        ((X, amplifier(X).conj()), {}, "mirrored"),
        ((WIDE + 1e4 * (np.arange(SAMPLES) == 70), np.tanh(WIDE)), {}, "was sent has outliers.* 70"),
        ((amplifier(X), X), {}, "swapped"),
        ((lfilter(firwin(5, 0.8), 1, np.tanh(WIDE)), WIDE), {}, "swapped"),
        ((X, 0 * X), {}, "no gain"),
        ((X[:1000], amplifier(X)[:1000]), {"peak": 0.1}, "peak=0.1 cannot be met"),
        ((X[:1000], amplifier(X)[:1000]), {"gain": 30}, "gain=30 cannot be met under a peak"),
        ((X, amplifier(X)), {"bandwidth": 2e8}, "no rate is known"),
        ((X, amplifier(X).real), {}, "all real or all complex"),
        ((X[:50], X[:50]), {}, "1,000 samples"),
        ((), {"records": [FIRST, (X, UNSEEN)]}, r"records\[1\].*unrelated"),
    ],
)
def test_refusals(signals, options, cause):
    with pytest.raises(ValueError, match=cause):
        tw.predistort(*signals, **options)


@pytest.mark.parametrize("level", [0.4, 0.3 - 0.2j])
def test_a_polynomial_stage_is_its_formula_and_has_its_slopes(level):
    stage = Polynomial(np.array([[1, 1, 0], [0, 2, 1], [2, 0, 3]]), np.array([1, 0.5, -0.3]))
    rest, x = np.array([level]), X[:40] if np.iscomplexobj(level) else X[:40].real
    e, y = abs(x) if np.iscomplexobj(x) else x, Series([stage], 0 * rest).play(x[:, None])
    np.testing.assert_allclose(y[2:, 0], x[1:-1] + 0.5 * x[2:] * e[:-2] - 0.3 * x[:-2] * e[2:] ** 3)
    change = interleaved(Series([stage], rest).play(rest + 1e-7 * x[:, None]) - stage.held(rest)) / 1e-7
    paths, small = stage.small_signal(rest), interleaved(x[:, None]).T
    expected = [sum(lfilter(taps, 1, signal) for taps, signal in zip(row, small, strict=True)) for row in paths]
    np.testing.assert_allclose(change.T, expected, atol=1e-5)
