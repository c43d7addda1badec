"""The echo canceller on calls whose parts are known. The contract suite covers the rest."""

import copy

import numpy as np
import pytest
import soundfile
from calls import cleaned, echo, room, talk, voice
from scipy.signal import butter, resample, resample_poly, sosfilt
from signals import nmse_db, noise

import tapwise as tw

RATE = 16000
X = talk(12)
HALF = len(X) // 2
END = slice(-3 * RATE, None)


def left_db(f, x, d, span=END):
    return nmse_db(cleaned(f, x, d)[span], d[span])


def drifted(signal, ppm):
    dense = resample(signal, 32 * len(signal))
    return np.interp(32 * np.arange(len(signal)) / (1 + ppm * 1e-6), np.arange(len(dense)), dense)


@pytest.mark.parametrize(
    ("rate", "seconds"), [(8000, 0.3), (16000, 0), (16000, 2), (44100, 0.05), (48000, 0.6), (96000, 0.02)]
)
def test_the_delay_is_found_and_the_echo_removed(rate, seconds):
    f, x = tw.EchoCanceller(rate), talk(8, rate)
    assert np.isnan(f.echo_delay)
    assert left_db(f, x, echo(x, room(round(seconds * rate), rate)), slice(-2 * rate, None)) < -35
    assert f.echo_delay == pytest.approx(seconds, abs=1.5 / rate)


def test_the_weights_are_the_room():
    f, response = tw.EchoCanceller(RATE), room(0)
    f.adapt(X, echo(X, response))
    start = abs(f.weights).argmax()
    spectra = (np.fft.rfft(taps, 1024)[:256] for taps in (f.weights[start:], response))  # where X is loud
    assert nmse_db(next(spectra) - (truth := next(spectra)), truth) < -15


def test_the_curve_is_what_cancels_a_clipping_loudspeaker():
    d = echo(np.clip(X, -0.12, 0.12), room(500))
    curved, linear = (left_db(tw.EchoCanceller(RATE, activation=kind), X, d) for kind in ("hinges", None))
    assert curved < linear - 12


def test_a_near_end_talker_passes_undistorted():
    near = np.r_[np.zeros(HALF), talk(6, seed=1)]
    result = cleaned(tw.EchoCanceller(RATE), X, echo(X, room(700)) + near)
    assert nmse_db((result - near)[HALF:], near[HALF:]) < -25


@pytest.mark.parametrize("reference", [np.zeros(len(X)), talk(12, seed=1)], ids=["silent", "unrelated"])
def test_without_echo_the_microphone_is_untouched(reference):
    f = tw.EchoCanceller(RATE)
    np.testing.assert_array_equal(cleaned(f, reference, X), X)
    assert np.isnan(f.echo_delay)


@pytest.mark.parametrize("ppm", [-100, 100])
def test_clock_drift_is_measured_and_followed(ppm):
    f = tw.EchoCanceller(RATE)
    assert left_db(f, X, drifted(echo(X, room(900)), ppm)) < -35
    assert f.drift_ppm == pytest.approx(ppm, abs=3)


@pytest.mark.parametrize(("low_latency", "seconds"), [(True, 9), (False, 24)])  # to 2.5 and 6.7 ms
def test_drift_is_followed_until_the_echo_leads(low_latency, seconds):
    f, x = tw.EchoCanceller(RATE, low_latency=low_latency), talk(seconds)
    assert left_db(f, x, drifted(echo(x, room(0)), -280), slice(-3 * RATE, -RATE // 10)) < -35
    assert f.echo_delay * RATE == pytest.approx(-280e-6 * len(x), abs=1)


def test_looking_ahead_cancels_an_echo_that_comes_first():
    f = tw.EchoCanceller(RATE, delay=-2000)
    assert left_db(f, np.r_[np.zeros(1500), X[:-1500]], echo(X, room(0)), slice(HALF, -RATE)) < -35
    assert f.echo_delay * RATE == pytest.approx(-1500, abs=1)


@pytest.mark.parametrize("jump", [-3000, 40, 3200])
def test_a_jump_in_delay_costs_no_relearning(jump):
    d = np.r_[echo(X, room(4000))[:HALF], echo(X, room(4000 + jump))[HALF:]]
    result = cleaned(tw.EchoCanceller(RATE), X[: HALF + RATE], d[: HALF + RATE])
    for after, bound in ((RATE // 10, -25), (RATE // 4, -30)):
        span = slice(HALF + after, HALF + RATE // 2)
        assert nmse_db(result[span], d[span]) < bound


@pytest.mark.parametrize(("before", "after"), [(500, 30_000), (25_000, 900)])
def test_a_jump_across_the_whole_range_takes_a_few_more_looks(before, after):
    d = np.r_[echo(X, room(before))[:HALF], echo(X, room(after))[HALF:]]
    assert left_db(tw.EchoCanceller(RATE), X, d, slice(HALF + RATE // 4, HALF + RATE // 2)) < -30


def test_splits_and_copies_go_through_a_jump_alike():
    d = np.r_[echo(X, room(4000))[:HALF], echo(X, room(6000))[HALF:]]
    f = tw.EchoCanceller(RATE)
    pieces = [f.adapt(X[:HALF], d[:HALF]).error]
    for start in range(HALF, HALF + 4096, 256):
        f = copy.deepcopy(f)
        pieces.append(f.adapt(X[start : start + 256], d[start : start + 256]).error)
    whole = tw.EchoCanceller(RATE).adapt(X, d).error
    np.testing.assert_allclose(np.concatenate(pieces), whole[: HALF + 4096], atol=1e-12)
    np.testing.assert_array_equal(tw.EchoCanceller(RATE).adapt(X, d, learn=True).error, whole)


@pytest.mark.parametrize("event", ["nothing", "click in x", "click in d", "fall"])
def test_a_new_room_is_learned_and_nothing_is_louder_for_long(event):
    x = np.r_[X, X] * np.where(np.arange(2 * len(X)) > HALF, 1e-3 if event == "fall" else 1, 1)
    d = np.r_[np.convolve(x, room(600))[: len(X)], np.convolve(x, room(650, seed=1))[len(X) : len(x)]]
    x[HALF] += 5e3 * (event == "click in x")
    d[HALF] += 5e3 * (event == "click in d")
    result = cleaned(tw.EchoCanceller(RATE), x, d)
    assert nmse_db(result[END], d[END]) < -35
    assert max(map(nmse_db, result.reshape(-1, RATE // 4), d.reshape(-1, RATE // 4))) < 3


@pytest.mark.parametrize("pause", [np.zeros(80_000), 1e-7 * noise(80_000), 0.2 * np.sin(0.3 * np.arange(80_000))])
def test_silence_and_tones_wind_nothing_up(pause):
    x = np.r_[pause, X, pause, X[:RATE]]
    assert left_db(tw.EchoCanceller(RATE), x, echo(x, room(600)), slice(-RATE, None)) < -25


def test_a_fade_from_the_smallest_numbers_is_harmless():
    x = np.r_[np.repeat([5e-324, 1e-323, 1e-200, 1e-100], 1000) * np.sign(noise(4000)), X]
    assert left_db(tw.EchoCanceller(RATE), x, echo(x, room(600))) < -35


def test_each_reference_has_its_own_delay_at_each_microphone():
    x, delays = np.c_[X, talk(12, seed=1)], np.array([[900, 2500], [1700, 300]])
    d = np.transpose([sum(echo(x[:, k], room(row[k], seed=row[k])) for k in range(2)) for row in delays])
    f = tw.EchoCanceller(RATE)
    assert left_db(f, x, d) < -28
    np.testing.assert_allclose(f.echo_delay * RATE, delays, atol=1)
    assert f.weights.shape == (2, 2, 4096)


def test_recorded_calls_are_quieter(records):
    high_pass = butter(4, 200, "highpass", fs=RATE, output="sos")
    calls = sorted((records / "echo").glob("*farend*_mic.wav"))
    assert calls
    for file in calls:
        x, d = (soundfile.read(name)[0] for name in (str(file).replace("_mic", "_lpb"), file))
        x, d = x[: len(d)], d[: len(x)]
        assert nmse_db(*sosfilt(high_pass, [cleaned(tw.EchoCanceller(RATE), x, d), d])) < -10


def test_a_file_with_an_impossible_delay_is_refused(tmp_path):
    f, file = tw.EchoCanceller(8000), tmp_path / "call.json"
    f.adapt(X[:10], X[:10])
    f.save(file)
    file.write_text(file.read_text().replace('"offsets": [0]', '"offsets": [99999]'))
    with pytest.raises(ValueError, match="delays are impossible"):
        tw.load(file)


def test_an_offset_at_the_microphone_passes_and_hides_no_echo():
    d = echo(X, room(800))
    left = cleaned(tw.EchoCanceller(RATE), X, d + d.std()) - d.std()
    assert nmse_db(left[END], d[END]) < left_db(tw.EchoCanceller(RATE), X, d) + 3


@pytest.mark.parametrize("change", ["none", "after zeros", "step", "delayed"])
def test_an_offset_in_the_reference_costs_nothing(change):
    x, time = voice(8, 120), np.arange(8 * RATE) / RATE
    x *= time > 0.3
    d, last = echo(x, room(1800)), slice(-2 * RATE, None)  # the padding that ends the call counts too
    offset = {"after zeros": time > 0.1, "step": np.where(time > 4, 0.5, -0.2)}.get(change, 1.0)
    f, plain = (tw.EchoCanceller(RATE, delay=1000 * (change == "delayed")) for _ in range(2))
    allowed = 2 if change == "none" else 3  # where the offset changes, that block holds a click
    assert left_db(f, x + offset, d, last) < left_db(plain, x, d, last) + allowed
    assert nmse_db(f.predict(x + np.ravel(offset)[-1]) - d, d) < -30


@pytest.mark.parametrize("gain", [0, 0.01, 0.3, 4])
def test_the_room_returns_at_once_after_a_change_of_volume(gain):
    pure = np.convolve(X, room(800))[: len(X)]
    d = echo(X, room(800))
    d[4 * RATE : 9 * RATE + 77] += (gain - 1) * pure[4 * RATE : 9 * RATE + 77]
    result = cleaned(tw.EchoCanceller(RATE), X, d)
    soon = slice(9 * RATE + RATE // 10, 9 * RATE + RATE // 2)
    assert nmse_db(result[soon], d[soon]) < -30


def test_a_muted_microphone_stays_silent_and_costs_nothing():
    d, muted = echo(X, room(800)), slice(5 * RATE + 33, 9 * RATE + 77)
    d[muted] = 0
    result = cleaned(tw.EchoCanceller(RATE), X, d)
    assert not result[muted].any()
    assert nmse_db(*(signal[muted.stop :][: RATE // 4] for signal in (result, d))) < -35


def test_after_a_silent_loudspeaker_a_new_room_is_learned_as_fast_as_from_new():
    time = np.arange(len(X)) / RATE
    d = echo(X, room(800)) * (time < 4) + echo(X, room(5000, seed=1)) * (time >= 8) + 1e-4 * noise(len(X), 5)
    fresh = left_db(tw.EchoCanceller(RATE), X[8 * RATE :], d[8 * RATE :], slice(-2 * RATE, None))
    assert left_db(tw.EchoCanceller(RATE), X, d, slice(-2 * RATE, None)) < min(fresh + 3, -25)


def test_a_deep_voice_after_a_high_one_is_soon_cancelled():
    high = sosfilt(butter(8, 220, "highpass", fs=RATE, output="sos"), talk(10, seed=3))
    x = np.r_[high, sosfilt(butter(2, (70, 400), "bandpass", fs=RATE, output="sos"), talk(2, seed=4))]
    assert left_db(tw.EchoCanceller(RATE), x, echo(x, room(800)), slice(-RATE, None)) < -20


def test_a_clipped_microphone_teaches_nothing_false_and_stays_in_range():
    sound = echo(X, room(800))
    sound *= 1.2 / sound.std()
    f, d = tw.EchoCanceller(RATE), np.clip(sound, -1, 1)
    result = cleaned(f, X, d)
    assert np.mean(abs(d) == 1) > 0.25
    assert abs(result).max() <= 1
    assert nmse_db(result[END], d[END]) < -30
    assert nmse_db(f.predict(X) - sound, sound) < -25  # the sound itself, which it never saw whole


def test_noise_above_the_speech_band_does_not_hinder_a_high_rate():
    x, d = X[:HALF], echo(X, room(800))[:HALF]
    hiss = sosfilt(butter(12, 14000, "highpass", fs=48000, output="sos"), 3 * d.std() * noise(3 * HALF, 7))
    fast = cleaned(tw.EchoCanceller(48000), resample_poly(x, 3, 1), resample_poly(d, 3, 1) + hiss)
    assert nmse_db(resample_poly(fast - hiss, 1, 3)[-RATE:-99], d[-RATE:-99]) < -25


def test_a_call_fares_alike_at_16_and_48_khz():
    x, d = X[:HALF], echo(X, room(800))[:HALF] + 0.1 * talk(6, seed=1)
    fast = resample_poly(cleaned(tw.EchoCanceller(48000), *resample_poly([x, d], 3, 1, axis=1)), 1, 3)
    assert nmse_db(fast[RATE:], cleaned(tw.EchoCanceller(RATE), x, d)[RATE:]) < 1


def test_a_path_that_changes_under_a_talker_is_learned_again():
    far, near = voice(8, 110), voice(8, 190, seed=1)
    heard = np.r_[echo(far, room(100))[: 4 * RATE], echo(far, room(130, seed=1))[4 * RATE :]]
    near *= heard.std() / near.std()
    left = cleaned(tw.EchoCanceller(RATE), far, heard + near) - near
    assert nmse_db(left[5 * RATE :], heard[5 * RATE :]) < -12  # from a second after the change
