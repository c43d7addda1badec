"""`EchoCanceller(suppress=True)`, on calls whose parts are known."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from calls import cleaned, echo, room, voice
from signals import nmse_db, noise

import tapwise as tw

RATE = 16000
FAR = np.r_[np.zeros(RATE // 4), voice(7.75, 115)]
NEAR = voice(8, 205, seed=1)
TIME = np.arange(len(FAR)) / RATE


def suppressor(rate=RATE, **settings):
    return tw.EchoCanceller(rate, suppress=True, **settings)


def rattling(far, delay=900, rate=RATE):
    """An echo that subtracting can lower by only 15 dB."""
    return echo(far * (1 + 0.15 * noise(len(far), 9)), room(delay, rate))


HEARD = rattling(FAR)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100, 48000])
def test_what_subtracting_leaves_is_removed_within_20_ms(rate):
    far = np.r_[np.zeros(rate // 4), voice(3, 115, rate)]
    plain, f, d = tw.EchoCanceller(rate), suppressor(rate), rattling(far, rate // 20, rate)
    assert max(f.latency, plain.latency) <= (0.021 if rate == 8000 else 0.02) * rate
    assert nmse_db(cleaned(f, far, d), cleaned(plain, far, d)) < -15


@pytest.mark.parametrize("delay", [200, 8000, 30_000])
def test_the_first_second_is_protected(delay):
    d = rattling(FAR, delay)
    first = slice(RATE + RATE // 4 + delay)
    assert nmse_db(cleaned(suppressor(), FAR, d)[first], d[first]) < -25


@pytest.mark.parametrize("rate", [16000, 48000])
def test_with_a_silent_reference_the_microphone_passes_exactly(rate):
    d = NEAR + 1e-3 * noise(len(NEAR))
    np.testing.assert_allclose(cleaned(suppressor(rate), np.zeros(len(d)), d), d, atol=1e-12)


def test_a_talker_in_a_headset_keeps_their_level():
    d = NEAR * (TIME > 1) + 1e-3 * noise(len(NEAR))
    assert nmse_db(cleaned(suppressor(), FAR, d) - d, d) < -20


def test_a_talker_who_barges_in_is_heard_and_reported():
    near = NEAR * (TIME > 4) * (TIME < 6)
    f, d, results, talking = suppressor(), echo(FAR, room(900)) + near, [], []
    for x_now, d_now in zip(FAR.reshape(-1, 160), d.reshape(-1, 160), strict=True):
        results.append(f.adapt(x_now, d_now).error)
        talking.append(f.near_end_talking)
    result = np.concatenate([*results, f.flush().error])[f.latency :]
    talk = near != 0
    assert abs(nmse_db(result[talk], near[talk])) < 0.5  # they keep their level
    assert nmse_db((result - near)[talk], near[talk]) < -25
    # They are clearer than by subtracting alone. Only at the longer latency do the two have the same blocks and rooms.
    suppressed, subtracted = (
        cleaned(tw.EchoCanceller(RATE, suppress=s, low_latency=False), FAR, d) for s in (True, False)
    )
    assert nmse_db((suppressed - near)[talk], (subtracted - near)[talk]) < 0
    began = np.flatnonzero(abs(near) > 0.02)[0] // 160
    assert not any(talking[:began]) and not any(talking[680:])
    assert any(talking[began : began + 25]) and np.mean(talking[began + 25 : 600]) > 0.8


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize("kind", ["dull", "ringing", "rapid"])
def test_knocks_are_no_barge_in(kind, rate):
    far, time = voice(5, 115, rate), np.arange(rate // 2) / rate
    sound = np.sin(2 * np.pi * 380 * time) + np.sin(2 * np.pi * 910 * time) if kind == "ringing" else noise(len(time))
    f, d, talking = suppressor(rate), echo(far, room(rate // 20, rate)), []
    for second in (3, 3.17, 3.35, 3.5) if kind == "rapid" else (3, 4):
        d[round(second * rate) :][: len(time)] += 0.2 * sound * np.exp(-time / 0.04)
    for pieces in zip(far.reshape(500, -1), d.reshape(500, -1), strict=True):
        f.adapt(*pieces)
        talking.append(f.near_end_talking)
    assert not any(talking)


@pytest.mark.parametrize("hertz", [[425], [440, 480], [1000]])
def test_a_ringing_tone_is_removed_and_whoever_answers_is_not(hertz):
    time = np.arange(10 * RATE) / RATE
    far = 0.1 * np.sin(2 * np.pi * np.outer(time, hertz)).sum(1) * (time % 3 < 1) * (time < 8)
    heard, near = echo(far, room(800)), np.r_[np.zeros(8 * RATE), NEAR[: 2 * RATE]]
    result, rings = cleaned(suppressor(), far, heard + near), slice(3 * RATE, 7 * RATE + RATE // 2)
    assert nmse_db(result[rings], heard[rings]) < -25
    assert nmse_db((result - near)[8 * RATE :], near[8 * RATE :]) < -30


def test_comfort_noise_stands_in_for_the_background():
    background = 2e-3 * noise(len(FAR), 4)
    result = cleaned(suppressor(), FAR, HEARD + background)
    quiet = (HEARD + background)[: RATE // 4].var()  # before the far end speaks
    levels = 10 * np.log10(result[RATE:].reshape(-1, RATE // 4).var(1) / quiet)
    assert abs(np.median(levels)) < 2 and levels.min() > -2  # the line never goes dead


def test_each_microphone_has_its_own_suppressor():
    f = suppressor()
    d = np.c_[HEARD, rattling(FAR, 3000) + NEAR * (TIME > 5)][: 7 * RATE]
    output, error = f.adapt(FAR[: len(d)], d)
    np.testing.assert_array_equal(f.near_end_talking, [False, True])
    assert nmse_db(error[:, 0], d[:, 0]) < -30
    np.testing.assert_allclose((output + error)[f.latency :], d[: -f.latency], atol=1e-12)


def test_an_offset_and_a_mute_pass_as_they_are():
    assert nmse_db(cleaned(suppressor(), FAR, HEARD + 37) - 37, HEARD) < -25
    muted = cleaned(suppressor(), FAR, HEARD * (TIME < 5))
    assert not muted[TIME > 5.05].any()


def test_the_talker_is_reported_only_when_suppressing():
    with pytest.raises(AttributeError, match="suppress=True"):
        _ = tw.EchoCanceller(RATE).near_end_talking


# The contract of every filter.

X, D = FAR[: 3 * RATE], (HEARD + NEAR * (TIME > 2))[: 3 * RATE]


@pytest.mark.parametrize("rate", [16000, 48000])
def test_any_split_and_any_copy_give_the_result_of_one_call(rate, tmp_path):
    def reloaded(f):
        f.save(tmp_path / "call.json")
        return tw.load(tmp_path / "call.json")

    f, pieces = suppressor(rate), []
    ways = itertools.cycle([copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f)), reloaded])
    edges = [0, 1, 8, 300, 7000, 7001, 20_011, 33_333, 40_000, len(X)]
    for (start, stop), way in zip(itertools.pairwise(edges), ways, strict=False):
        pieces.append(f.adapt(X[start:stop], D[start:stop]).error)
        f = way(f)
    np.testing.assert_allclose(np.concatenate(pieces), suppressor(rate).adapt(X, D).error, atol=1e-12)


@pytest.mark.parametrize(("x_scale", "d_scale"), [(1e-6, 1), (1, 1e-6), (32768, 32768)])
def test_units_do_not_matter(x_scale, d_scale):
    usual = cleaned(suppressor(), X, D)
    assert nmse_db(cleaned(suppressor(), x_scale * X, d_scale * D) / d_scale - usual, usual) < -60


def test_flush_returns_what_latency_held_back_in_single_precision_too():
    f, x, d = suppressor(delay=-100), X.astype(np.float32), D.astype(np.float32)
    first, rest = f.adapt(x, d), f.flush()
    assert len(rest.error) == f.latency and rest.error.dtype == np.float32
    np.testing.assert_allclose(np.r_[first.output + first.error, rest.output + rest.error][f.latency :], d, atol=1e-6)


def test_a_mask_pauses_learning_but_not_suppressing():
    f, learn = suppressor(), TIME < 5
    subtracted = tw.EchoCanceller(RATE).adapt(FAR, HEARD, learn=learn).error[~learn]
    f.adapt(FAR[learn], HEARD[learn])
    before = f.weights
    error = f.adapt(FAR[~learn], HEARD[~learn], learn=False).error
    np.testing.assert_array_equal(f.weights, before)
    assert nmse_db(error, subtracted) < -10
    np.testing.assert_array_equal(suppressor().adapt(X, D, learn=False).output, 0)


def test_predict_and_filter_give_the_echo_as_they_do_without_it():
    f, plain = suppressor(low_latency=False), tw.EchoCanceller(RATE, low_latency=False)  # whose blocks fall alike
    for each in (f, plain):
        each.adapt(X, D)
    np.testing.assert_allclose(f.predict(X), plain.predict(X), atol=1e-12)
    f.restart()
    np.testing.assert_allclose(np.r_[f.filter(X), f.flush()][f.latency :], plain.predict(X), atol=1e-12)
