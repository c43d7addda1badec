"""The equaliser, against the symbols that were sent and the least-squares equaliser."""

import copy
import itertools
import json
import pickle

import numpy as np
import pytest
from channels import blind_error_db, error_db, least_squares_db, multipath, qam, transmit, with_offset

import tapwise as tw

QPSK, QAM16, PAM4 = qam(4), qam(16), np.array([-3.0, -1, 1, 3])
APSK = np.r_[np.exp(0.5j * np.pi * (np.arange(4) + 0.5)), 2.7 * np.exp(1j * np.pi / 6 * (np.arange(12) + 0.5))]
MILD = np.array([0.1, 0.3 + 0.2j, 1, 0.8, -0.2 + 0.3j, 0.1j, 0.2])


def link(points=QAM16, symbols=6000, response=MILD, snr_db=28, offset=1e-3, seed=0, samples_per_symbol=2):
    rng = np.random.default_rng(seed)
    sent = rng.choice(points, symbols)
    received = transmit(rng, sent, response, snr_db, samples_per_symbol)
    return sent, with_offset(received, offset, samples_per_symbol) if offset else received


@pytest.mark.parametrize(("order", "snr_db", "training"), [(4, 15, 500), (16, 25, 500), (64, 32, 500), (16, 25, 0)])
def test_it_ends_near_the_least_squares_equaliser_on_random_channels(order, snr_db, training):
    excess = []
    for seed in range(1000, 1010):
        sent, received = link(qam(order), 9000, multipath(np.random.default_rng([seed, 1])), snr_db, 0, seed)
        output = tw.Equaliser(qam(order)).equalise(with_offset(received, 2e-3), sent[:training]).output
        error = (error_db if training else blind_error_db)(output, sent, 2000)
        excess.append(error - least_squares_db(received, sent, symbols=2000))
    assert np.median(excess) < 1
    assert training or np.mean(np.array(excess) < 2) >= 0.9


@pytest.mark.parametrize(("samples_per_symbol", "delay"), [(1, 0), (1, 27), (2, 0), (2, 13), (2, 27), (3, 20)])
def test_output_k_is_symbol_k_at_any_delay_and_flush_gives_the_last(samples_per_symbol, delay):
    sent, received = link(
        symbols=1500, response=np.r_[np.zeros(delay), MILD[1:5]], samples_per_symbol=samples_per_symbol
    )
    equaliser = tw.Equaliser(QAM16, samples_per_symbol=samples_per_symbol)
    first, last = equaliser.equalise(received, sent[:300]), equaliser.flush()
    assert len(last.symbols) == equaliser.latency
    symbols = np.r_[first.symbols, last.symbols]
    assert len(symbols) == len(sent) and not len(equaliser.flush().symbols)
    np.testing.assert_allclose(symbols[300 : -10 - delay], sent[300 : -10 - delay])


def test_feedback_beats_a_linear_equaliser_on_a_channel_with_a_null():
    sent, received = link(QPSK, response=np.array([0.407, 0.815, 0.407]), snr_db=18, offset=0, samples_per_symbol=1)
    output = tw.Equaliser(QPSK, 31, 1, feedback=4).equalise(with_offset(received, 1e-3, 1), sent[:500]).output
    assert error_db(output, sent) < least_squares_db(received, sent, 31, 1) - 4


@pytest.mark.parametrize("training", [0, 300])
@pytest.mark.parametrize(("points", "turns"), [(PAM4, 2), (np.exp(0.25j * np.pi * np.arange(8)), 8), (APSK, 4)])
def test_any_constellation_and_a_large_offset(points, turns, training):
    sent, received = link(points, offset=-0.01)
    equaliser, unit = tw.Equaliser(points), np.sqrt(np.mean(abs(points) ** 2))
    output, symbols = equaliser.equalise(received, sent[:training])
    assert blind_error_db(output / unit, sent / unit, 1000, turns) < -23
    assert equaliser.locked and equaliser.carrier_offset == pytest.approx(-0.01, abs=1e-4)
    np.testing.assert_array_equal(symbols, points[abs(output[:, None] - points).argmin(1)])


def test_real_signals_stay_real_and_the_weights_are_the_filter():
    sent, received = link(PAM4, response=MILD.real, offset=0)
    equaliser = tw.Equaliser(PAM4)
    equaliser.equalise(received[:8000], sent[:300])
    weights, output = equaliser.weights, equaliser.equalise(received[8000:], learn=False).output
    assert output.dtype == weights.dtype == float
    np.testing.assert_array_equal(equaliser.weights, weights)
    filtered = np.lib.stride_tricks.sliding_window_view(np.convolve(received, weights)[7800:], 400)[:400, ::2]
    assert abs(filtered - output[:200]).max(1).min() < 1e-9


@pytest.mark.parametrize("level", [1e-9, 32768])
def test_the_level_does_not_matter(level):
    sent, received = link()
    usual, scaled = (
        tw.Equaliser(QAM16, feedback=2).equalise(x, sent[:200]).output for x in (received, level * received)
    )
    np.testing.assert_allclose(scaled, usual, atol=1e-6)


@pytest.mark.parametrize("feedback", [0, 3])
def test_it_says_when_the_signal_is_gone_and_finds_another_channel_blind(feedback):
    equaliser, (sent, received) = tw.Equaliser(QAM16, feedback=feedback), link()
    assert not equaliser.locked
    equaliser.equalise(received, sent[:300])
    noise = np.random.default_rng(1).normal(size=(20_000, 2)) @ [1, 1j]
    for nothing in (0 * noise, 0.01 * noise, noise):
        equaliser.equalise(nothing)
        assert not equaliser.locked
    sent, received = link(response=30 * MILD[::-1], offset=-2e-3, symbols=9000, seed=2)
    assert blind_error_db(equaliser.equalise(received).output, sent, 2000) < -23
    assert equaliser.locked


def test_a_click_and_a_dropout_cost_only_their_own_symbols():
    sent, received = link()
    received[4000], received[8000:8600] = 1e6, 0
    symbols = tw.Equaliser(QAM16).equalise(received, sent[:300]).symbols
    for part in (slice(2100, 3950), slice(4400, 5900)):
        np.testing.assert_allclose(symbols[part], sent[part])


def test_later_training_gives_a_blind_lock_its_delay_and_phase():
    sent, received = link()
    training = np.where((np.arange(6000) >= 4000) & (np.arange(6000) < 4300), sent, np.nan)
    symbols = tw.Equaliser(QAM16).equalise(received, training).symbols
    assert np.mean(np.isclose(symbols[3000:4000], sent[3000:4000])) < 0.5
    np.testing.assert_allclose(symbols[4300:], sent[4300 : len(symbols)])


@pytest.mark.parametrize("training", [0, 301])
def test_any_split_and_any_copy_give_the_result_of_one_call(training, tmp_path):
    def reloaded(equaliser):
        equaliser.save(tmp_path / "equaliser.json")
        return tw.load(tmp_path / "equaliser.json")

    sent, received = link(symbols=3000)
    whole = tw.Equaliser(QAM16, feedback=2).equalise(received, sent[:training]).output
    equaliser, pieces = reloaded(tw.Equaliser(QAM16, feedback=2)), []
    ways = itertools.cycle([reloaded, copy.deepcopy, lambda equaliser: pickle.loads(pickle.dumps(equaliser))])
    for start, stop in itertools.pairwise([0, 1, 1, 8, 259, 700, 2001, 4000, 6000]):
        pieces.append(equaliser.equalise(received[start:stop], None if start else sent[:training]).output)
        equaliser = next(ways)(equaliser)
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-6)
    assert equaliser.samples == 6000


def test_bad_input_is_refused_and_changes_nothing(tmp_path):
    (sent, received), equaliser = link(symbols=1000), tw.Equaliser(QAM16)
    equaliser.equalise(received[:500], sent[:400])
    twin = copy.deepcopy(equaliser)
    for arguments, cause in [
        (([0, np.nan],), r"received\[1\]"),
        ((np.ones((4, 2)),), "2 channels"),
        ((received, [np.inf]), "constellation's units"),
        ((received, np.ones((3, 2))), "training must have shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            equaliser.equalise(*arguments)
    np.testing.assert_allclose(equaliser.equalise(received[500:]).output, twin.equalise(received[500:]).output)
    for name in equaliser.settings():
        with pytest.raises(ValueError, match=name):
            tw.Equaliser(**equaliser.settings() | {name: "nonsense"})
        with pytest.raises(AttributeError, match=name):
            setattr(equaliser, name, 1)

    equaliser.save(path := tmp_path / "equaliser.json")
    contents = json.loads(path.read_text())
    contents["state"]["lookahead"] = 10**6
    path.write_text(json.dumps(contents))
    with pytest.raises(ValueError, match="impossible"):
        tw.load(path)
