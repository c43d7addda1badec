import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.signal import lfilter
from signals import cascade, nmse_db, noise, path

import tapwise as tw

X = noise(9000)


def system(x):
    return cascade(x, taps=(3, 4))


def identify(system, x=X, floor=3e-3, **options):
    """The findings on two thirds of a record, and the model's noise-free error on the rest."""
    d, cut = system(x), 2 * len(x) // 3
    noisy = d + floor * d.std(0) * noise(d.shape, 77, d.dtype)
    found = tw.identify(x[:cut], noisy[:cut], **{"effort": 0.1, **options})
    unseen = slice(cut, len(x) - found.model.latency)
    return found, nmse_db((found.model.predict(x) - d)[unseen], d[unseen] - d.mean(0))


def test_it_reaches_the_noise_floor_with_a_small_model_and_says_so():
    found, error = identify(system)
    assert error < -55
    assert found.nmse_db == pytest.approx(20 * np.log10(3e-3), abs=1)
    assert found.linear_nmse_db > -20
    assert found.model.parameter_count < 50
    assert found.nmse_db == pytest.approx(nmse_db(found.measured - found.predicted, found.measured))
    assert "cross-validation" in found.notes[-1]
    assert json.loads(json.dumps(found.summary())) == found.model.findings["identification"]
    found.model.adapt(0.0, 0.0)
    assert not found.model.findings


def test_the_score_is_not_of_what_was_fitted():
    """Forty weights on 300 noisy samples fit the noise by over half a decibel, which the score must not show."""
    scores = []
    for seed in range(8):
        x, disturbance = noise((2, 300), seed)
        found = tw.identify(x, lfilter(path(40, 1) * 10 + 1, 1, x) + disturbance, branches=0)
        scores.append(20 * np.log10(found.rmse[0] / disturbance.std()))
    assert np.mean(scores) > 0


@pytest.mark.parametrize("lag", [3000, -2000])
def test_a_far_delay_of_either_sign(lag):
    found, error = identify(lambda x: np.roll(system(x), lag), noise(30_000))
    assert error < -55
    assert found.nmse_db < -49
    assert abs(found.choices["delay"] - lag) < 8


@pytest.mark.parametrize("curve", [abs, np.square])
def test_an_even_curve_which_no_linear_model_sees(curve):
    assert identify(lambda x: np.roll(cascade(x, curve=curve, taps=(3, 4)), 200))[1] < -35


def test_offsets_and_units():
    assert identify(lambda x: 1e6 + 1e3 * system((x - 5) * 1e3), 5 + 1e-3 * X)[1] < -55


def test_silence_at_the_end_is_not_what_is_scored():
    x = np.r_[np.zeros(3000), X, np.zeros(5000)]
    assert tw.identify(x, system(x) + 1e-3 * noise(len(x), 1), effort=0.1).nmse_db < -45


def test_a_few_hundred_samples():
    assert identify(system, X[:450], floor=0.03)[1] < -27


def test_complex_signals_with_imbalance():
    def amplifier(x):
        s = lfilter([1, 0.3j], 1, x + 0.1 * x.conj())
        return lfilter([1j, 0.2], 1, s * np.exp(0.3j * abs(s)) / np.sqrt(1 + abs(s) ** 2 / 3))

    found, error = identify(amplifier, noise(9000, 0, complex))
    assert error < -50
    assert found.choices["conjugate"]


def test_several_inputs_and_outputs():
    found, error = identify(
        lambda x: np.c_[system(x[:, 0] + x[:, 1] / 2), 100 * system(x[:, 1])], noise((9000, 2)), effort=0.5
    )
    assert error < -45
    assert found.measured.shape[1] == 2


@pytest.mark.parametrize("samples", [300, 1000, 9000])
@pytest.mark.parametrize("seed", range(3))
def test_a_linear_system_gets_the_linear_model(samples, seed):
    found, _ = identify(lambda x: lfilter(path(6, seed), 1, x), noise(samples, seed), floor=0.1)
    assert found.model is found.linear_model
    assert "did not pay" in found.notes[0]


def test_each_choice_can_be_fixed():
    fixed = {"delay": 3, "lookahead": 5, "taps": [6, 7], "branches": 2, "intervals": 9, "regularisation": 2.0}
    found, _ = identify(system, **fixed)
    assert found.choices == {**fixed, "conjugate": False, "family": "fir", "order": None, "curves": None}
    assert (found.model.delay, found.model.taps, found.model.activation.intervals) == (-2, (6, 7), 9)


def test_causal_never_looks_ahead():
    found, _ = identify(lambda x: np.roll(system(x), -1), causal=True)
    assert found.model.latency == found.linear_model.latency == 0


def test_a_test_record_is_scored_instead():
    other = noise(500, 5)
    found = tw.identify(X, system(X), test=(other, -system(other)), effort=0.1)
    assert found.scored_samples[0].stop <= 500
    assert found.nmse_db == pytest.approx(6.02, abs=0.05)


@pytest.mark.parametrize(
    ("x", "d", "cause"),
    [
        (X, noise(9000, 1), "no model predicted"),
        (np.ones(500), X[:500], "input is constant"),
        (X[:500], np.zeros(500), "target is constant"),
        (np.roll(system(X), 40), X, "swapped"),
    ],
)
def test_it_says_why_nothing_was_learned(x, d, cause):
    found = tw.identify(x, d, causal=True, effort=0.1)
    assert not found.learned
    assert cause in found.notes[0]


@settings(max_examples=15)
@given(
    lengths=st.lists(st.integers(1, 300), min_size=1, max_size=3),
    channels=st.tuples(st.integers(1, 3), st.integers(1, 2)),
    lag=st.integers(-40, 40),
    share=st.sampled_from([0, 1]),
    quiet=st.integers(0, 200),
    missing=st.sampled_from(["none", "late start", "early end", "sparse", "random", "one target"]),
    gap=st.integers(0, 400),
)
def test_any_records_get_a_model_or_a_reason(lengths, channels, lag, share, quiet, missing, gap):
    records = []
    for length in lengths:
        x, times = noise((length, channels[0]), length), np.arange(length)
        x[:quiet] = 0
        d = share * np.roll(np.tanh(x[:, :1]), lag) + 0.01 * noise((length, channels[1]), 1)
        patterns = {"late start": times < 0.6 * length, "early end": times > 0.3 * length, "sparse": times % 5 > 0}
        d[patterns.get(missing, noise(length, 2) > 0 if missing == "random" else times < 0)] = np.nan
        d[: length // 2 * (missing == "one target"), -1] = x[gap : gap + 3, 0] = np.nan
        records.append((x, d))
    try:
        found = tw.identify(records=records, effort=0.01)
    except ValueError as error:
        assert "usable samples" in str(error) or "too short" in str(error)
    else:
        assert np.isfinite(found.model.predict(np.nan_to_num(records[0][0]))).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": X[:20], "d": X[:20]}, "at least 24"),
        ({"d": X[:-1]}, "d has 8999"),
        ({"d": np.where(np.arange(9000) == 7, np.inf, X)}, r"d\[7\]"),
        ({"order": 2, "taps": (3, 3)}, "taps and order belong to different families"),
        ({"family": "state-space", "x": 1j * X}, "complex"),
        ({"family": "iir"}, "family must be"),
        ({"rate": 0}, "rate"),
        ({"records": [(X, X)]}, "either"),
        ({"effort": 0}, "effort"),
        ({"taps": 5}, "taps"),
        ({"taps": (3000, 3000)}, "too short, or the model too large"),
        ({"delay": -1, "causal": True}, "causal"),
        ({"conjugate": True}, "complex"),
        ({"test": (noise((100, 2)), X[:100])}, "test x has 2 channels"),
        ({"test": X}, "test must be"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        tw.identify(**{"x": X, "d": system(X), **arguments})


def test_the_measured_circuit_live_and_in_batch(records):
    signals = loadmat(records / "wiener-hammerstein" / "WienerHammerBenchMark.mat")
    x, d = signals["uBenchMark"].ravel(), signals["yBenchMark"].ravel()

    def millivolts(f):
        return 1000 * np.sqrt(np.mean((f.predict(x[105200:184000]) - d[105200:184000])[50:] ** 2))

    assert millivolts(tw.WienerHammerstein((48, 96)).fit(x[5200:105200], d[5200:105200])) < 0.29
    live = tw.WienerHammerstein((40, 64))
    live.adapt(x[:105200], d[:105200])
    assert millivolts(live) < 0.55
