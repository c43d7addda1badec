"""`EchoCanceller.duplex`: playback that comes apart from the microphone."""

import numpy as np
import pytest
from calls import echo, room, talk
from scipy.signal import resample_poly
from signals import nmse_db

import tapwise as tw

RATE = 16000


def pcm(samples):
    return np.round(32768 * samples).astype(np.int16)


def cleaned_in_pieces(line, microphone, size=160):
    return np.concatenate([line.clean(microphone[at : at + size]) for at in range(0, len(microphone), size)])


def test_at_one_rate_it_is_adapt():
    x = np.c_[talk(2), talk(2, seed=1)]
    d, line = echo(x.sum(1), room(500)), tw.EchoCanceller(RATE).duplex(channels=2)
    for piece in np.split(x, [1, 1, 700, 9000]):
        line.play(piece)
    np.testing.assert_allclose(cleaned_in_pieces(line, d, 333), tw.EchoCanceller(RATE).adapt(x, d).error, atol=1e-12)


@pytest.mark.parametrize("playback_rate", [8000, 24000, 44100])
def test_playback_that_comes_just_in_time_at_another_rate(playback_rate):
    x = resample_poly(talk(5, 4000), 4, 1)  # which every rate can hold
    far, d = resample_poly(x, playback_rate, RATE), pcm(echo(x, room(800)))
    line, sent, results = tw.EchoCanceller(RATE).duplex(playback_rate), 0, []
    for at in range(0, len(d), 160):
        while sent * RATE < (at + 160) * playback_rate:
            line.play(pcm(far[sent : sent + 512]))
            sent += 512
        results.append(line.clean(d[at : at + 160]))
    result = np.concatenate(results)
    assert result.dtype == np.int16 and result.shape == d.shape
    assert nmse_db(1.0 * result[-RATE:], 1.0 * d[-RATE:]) < -35


def test_an_interrupted_sentence_and_one_that_starts_at_another_delay():
    first, second = talk(6, 24000), talk(2, 24000, seed=1)
    played = np.r_[first[: 4 * 24000], np.zeros(24000 + 171), second]  # the device takes 7 ms longer to start
    d, line = echo(resample_poly(played, 2, 3), room(800)), tw.EchoCanceller(RATE).duplex(24000)
    line.play(pcm(first))
    cleaned_in_pieces(line, d[: 4 * RATE])
    assert line.queued == pytest.approx(2)
    line.interrupt()
    cleaned_in_pieces(line, d[4 * RATE : 5 * RATE])
    line.play(second)
    assert nmse_db(cleaned_in_pieces(line, d[5 * RATE :])[RATE // 2 :], d[5 * RATE + RATE // 2 :]) < -30


def test_bad_input_names_its_cause_and_loses_nothing():
    x = talk(1)
    d, line = echo(x, room(300)), tw.EchoCanceller(RATE).duplex()
    line.play(x)
    first = line.clean(d[:4000])
    for call, samples, cause in [
        (line.play, b"\0\0", "np.frombuffer"),
        (line.play, np.zeros((9, 2)), "channels=1"),
        (line.clean, [0.0, np.nan], "not finite"),
        (line.clean, np.zeros((900, 2)), "channels"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(samples)
    whole = np.r_[first, cleaned_in_pieces(line, d[4000:])]
    np.testing.assert_allclose(whole, tw.EchoCanceller(RATE).adapt(x, d).error, atol=1e-12)
