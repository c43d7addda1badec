"""Records as engineers really take them, and whether the score is true of new input."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import butter, firwin, lfilter
from signals import cascade, nmse_db, noise

import tapwise as tw
from tapwise.fitting.records import Record
from tapwise.identification.repeats import find_repeats

X, NEW = 0.6 * noise(3000), 0.6 * noise(3000, 1)


def plant(x):
    return cascade(x, taps=(3, 4))


def lag(u, gain=3.0, tau=25.0, dead=7):
    """Sampled exactly, with the input held between samples."""
    pole = np.exp(-1 / tau)
    return gain * lfilter(np.r_[np.zeros(dead + 1), 1 - pole], [1, -pole], u)


def noisy(d, size=1e-3):
    return d + size * noise(d.shape, 77, d.dtype)


def identify(*signals, **options):
    return tw.identify(*signals, **{"effort": 0.15, **options})


def true_db(found, system=plant, x=NEW):
    return nmse_db((found.model.predict(x) - system(x))[300:], system(x)[300:] - system(x).mean())


def says(found, *words):
    return any(all(word in note for word in words) for note in found.notes)


pytestmark = pytest.mark.filterwarnings("ignore::tapwise.OutOfRangeWarning")


# The family


def test_feedback_gets_the_state_space_family_and_an_option_can_forbid_it():
    def ringing(x):
        y = np.zeros(len(x) + 2)
        for n, u in enumerate(x):
            y[n + 2] = 1.7 * y[n + 1] - 0.9 * y[n] - 0.3 * np.tanh(y[n + 1]) ** 3 + 0.3 * u
        return y[2:]

    found = identify(X, noisy(ringing(X)), effort=0.4)
    assert found.choices["family"] == "state-space"
    # At full size NEW rings a third higher than X ever did, and its one peak would score the guess beyond the data.
    assert true_db(found, ringing, 0.7 * NEW) < -55
    assert identify(X, noisy(ringing(X)), family="fir", effort=0.05).choices["family"] == "fir"
    assert identify(X, plant(X), order=2, curves=1).model.settings().items() >= {"order": 2, "curves": 1}.items()


@pytest.mark.parametrize("family", ["fir", "state-space"])
def test_a_rectifier_behind_a_resonance_in_a_short_record(family):
    def drive(u):
        return abs(lfilter(*butter(2, 0.15), u))

    u = np.repeat(np.sign(noise(300)), 4)
    assert true_db(identify(u[:500], noisy(drive(u[:500]), 0.01), family=family, effort=1), drive, u) < -20


@pytest.mark.parametrize("count", [2, 12])
def test_several_records_each_start_anew(count):
    def slow(x):
        return lag(np.tanh(2 * x), dead=0)

    records = [(x[200:], noisy(slow(x))[200:]) for x in 0.6 * noise((count, 200 + 3000 // count))]
    found = identify(records=records)
    assert true_db(found, slow) < -40
    assert found.model.samples == 3000
    assert {record for record, _, _ in found.scored_samples} >= {count - 1}


# Steps


@pytest.mark.parametrize(
    "u",
    [
        np.repeat([40, 50], [50, 350]),
        np.repeat([0, 1, -0.5, 2], 120),
        np.repeat([0, 1] * 5, 130),
        0.3 + np.repeat([0, -1], 200) + 1e-3 * noise(400),
    ],
    ids=["one step", "levels", "square wave", "a measured step"],
)
def test_a_step_test_gives_gain_lag_and_dead_time_in_the_users_units(u):
    d = noisy(80 + lag(u - u[0]), 0.005 * np.ptp(u))
    found = identify(u, d, rate=2)
    assert found.in_sample
    assert says(found, "in-sample")
    assert not says(found, "swapped")
    assert found.gain[0, 0] == pytest.approx(3, rel=0.01)
    assert found.time_constants[0] == pytest.approx(12.5, rel=0.03)
    assert found.dead_time == pytest.approx(3.5, abs=0.25)
    assert abs(found.model.predict(u) - d).max() < 0.05 * np.ptp(u)


@pytest.mark.parametrize("dead", [23, 45])
def test_dead_time_before_a_resonance_is_found_though_the_record_begins_in_mid_run(dead):
    x = np.random.default_rng(dead).normal(size=2500)
    clean = lfilter(np.r_[np.zeros(dead), 0.02, 0.02], [1, -1.9, 0.94], x)
    found = identify(x[500:], noisy(clean[500:], 0.05))
    assert (found.choices["order"], found.choices["curves"]) == (2, 0)
    assert abs(found.choices["delay"] - dead) <= 1
    assert np.std((found.model.predict(x) - clean)[200:]) < 0.02 * clean.std()


def test_an_integrator_has_no_finite_gain():
    found = identify(X, noisy(np.cumsum(X)))
    assert found.gain[0, 0] == np.inf
    assert found.summary()["gain"] == [[None]]


# Repeats and delay


@pytest.mark.parametrize("how", ["periods", "records", "a measured input"])
def test_repeats_count_once_and_measure_the_noise(how):
    x = np.tile(X[:400], 8)
    d = noisy(plant(x))
    x = x + 1e-4 * noise(3200, 5) * (how == "a measured input")
    found = (
        identify(records=list(zip(np.split(x, 8), np.split(d, 8), strict=True))) if how == "records" else identify(x, d)
    )
    assert says(found, "repeats after 400")
    assert found.noise_rms == pytest.approx(1e-3, rel=0.1)
    assert true_db(found) < min(found.error_db + 10, -35)
    assert abs(found.choices["delay"]) < 5


@pytest.mark.parametrize("period", [150, 1000])
def test_unrelated_periodic_signals_teach_nothing(period):
    x, d = np.tile(noise((2, period), period), 6)
    found = identify(x, noisy(d))
    assert not found.learned
    assert found.error_db > -1


@pytest.mark.parametrize("count", [1, 3])
def test_steady_tones_are_never_new_input(count):
    x = np.sin(np.outer(np.arange(2000), 0.1 * np.sqrt([2, 11, 29][:count]))).sum(1) / count
    found = identify(x, noisy(plant(x)), effort=0.05)
    assert found.in_sample
    assert says(found, f"only {count} steady tone")


def test_slow_random_steps_do_not_repeat_by_chance():
    for seed in range(30):
        x = np.repeat(np.sign(noise((75, 1), seed)), 40, axis=0)
        assert find_repeats([Record(x, x)]).period == 0


def test_a_test_record_that_was_fitted_is_not_called_unseen():
    d = noisy(plant(X))
    assert identify(X, d, test=(X[1000:1500], d[1000:1500]), branches=0).in_sample
    half = identify(X, d, test=(x := np.r_[X[:800], NEW[:700]], plant(x)), branches=0)
    assert not half.in_sample
    assert min(start for _, start, _ in half.scored_samples) >= 790
    assert says(half, "of the test record", "repeats")


def test_a_pitch_is_not_taken_for_a_delay():
    time = np.arange(8000)
    x = sum(np.sin(0.06 * k * time + 3e-7 * k * time**2) / k for k in range(1, 6)) + 0.02 * noise(8000)
    found = identify(x, noisy(plant(x)), effort=0.05)
    assert 0 <= found.choices["delay"] < 5


@pytest.mark.parametrize("ahead", [0, 2])
def test_a_model_looks_ahead_only_where_that_pays_and_says_so(ahead):
    x = lfilter([0.3], [1, -0.9], noise(4000))
    found = identify(x, noisy(np.roll(plant(x), -ahead), 0.01))
    assert (found.model.latency >= ahead) and bool(found.model.latency) == says(found, "looks ahead") == bool(ahead)


def test_a_past_target_among_the_inputs_is_not_copied():
    d = noisy(lag(X, tau=5, dead=0), 0.05)
    found = identify(np.c_[X, 10 * np.r_[0, 0, d[:-2]]], d)
    assert found.model.latency == 0
    assert found.rmse[0] > 0.04


# Bad samples


@pytest.mark.parametrize(
    ("signal", "where", "value", "words"),
    [
        (1, 2900, 30.0, ("an outlier", "2,900")),
        (1, [400, 1500, 2700], [0.9, -1.0, 0.8], ("3 outliers", "1,500")),
        (1, slice(700, 1000), -999.0, ("-999", "marker", "700 to 1,000")),
        (0, slice(700, 720), 32767.0, ("input is 32767", "marker")),
        (1, slice(None, None, 3), np.nan, ("target is missing",)),
        (0, slice(1200, 1300), np.nan, ("input is missing", "cut")),
    ],
    ids=["click", "clicks within the range", "marker", "marker in the input", "missing", "gap"],
)
def test_bad_samples_are_left_out_and_named(signal, where, value, words):
    signals = [X.copy(), noisy(plant(X))]
    signals[signal][where] = value
    found = identify(*signals)
    assert says(found, *words)
    assert true_db(found) < -50
    assert found.error_db < -40  # what was held back may pass the peaks that were fitted


@pytest.mark.parametrize("kind", ["pulse", "limiter"])
def test_rare_peaks_of_the_plants_own_are_no_outliers(kind):
    x = np.where(np.arange(3000) % 1100 == 500, 20, X) if kind == "pulse" else X
    found = identify(x, noisy(lfilter([1, 0.5], 1, x if kind == "pulse" else x.clip(-1.5, 1.5))), effort=0.1)
    assert not says(found, "outlier")


def test_each_target_counts_by_its_own_noise():
    found = identify(X, np.c_[noisy(plant(X)), 1e5 * noisy(np.roll(X, 1), 1.0)])
    assert found.fit_percent[0] > 99
    assert found.rmse[1] == pytest.approx(1e5, rel=0.15)


@pytest.mark.parametrize("offset", [0, 2e-6, -0.013])
def test_a_carrier_offset_is_found_and_taken_out(offset):
    x = lfilter(firwin(31, 0.4), 1, noise(8000, 0, complex))
    d = np.roll(x / np.sqrt(1 + abs(x) ** 2), 40) * np.exp(2j * np.pi * offset * np.arange(8000))
    found = identify(x, noisy(d), rate=1e6, effort=0.05)
    assert found.error_db < -45
    stated = [float(note.split("off by ")[1].split()[0]) for note in found.notes if "carrier" in note]
    assert stated == pytest.approx([1e6 * offset] * bool(offset), rel=0.02)


def test_a_controller_is_not_taken_for_the_plant():
    disturbance, wanted = lfilter([0.1], [1, -0.9], noise(5000)), 0.2 * np.repeat(noise(200, 1), 25)
    u, y, state = np.zeros(5000), np.zeros(5000), 0.0
    for n in range(1, 5000):
        state = 0.9 * state + 0.1 * u[n - 1]
        y[n] = state + disturbance[n]
        u[n] = 2 * (wanted[n] - y[n - 1])
    found = identify(u, y, effort=0.1)
    assert says(found, "controller")
    assert found.gain[0, 0] == pytest.approx(1, abs=0.3)


# Scores


def test_the_headline_is_about_the_mean():
    found = identify(X, 100 + noisy(X, 0.3), branches=0)
    error = found.measured - found.predicted
    assert found.nmse_db < -45
    variance = np.var(100 + noisy(X, 0.3))  # of the whole record, so that a quiet fold is not held against the model
    assert found.error_db == pytest.approx(10 * np.log10(np.mean(error**2) / variance))
    assert found.rmse == pytest.approx([np.sqrt(np.mean(error**2))])
    assert found.fit_percent == pytest.approx([100 * (1 - np.sqrt(np.mean(error**2) / variance))])


@pytest.mark.parametrize(
    ("extra", "verdict"),
    [
        (0 * X, "white noise"),
        (lfilter([0.1], [1, -0.8], noise(3000, 4)), "coloured noise"),
        (0.1 * np.roll(X, 9), "unmodelled dynamics"),
        (0.1 * np.roll(X, 1) ** 2, "unmodelled nonlinearity"),
    ],
)
def test_compare_says_what_is_left(extra, verdict):
    f = tw.NLMS(2, initial_weights=[1, 0.5])
    found = tw.compare(f, X, noisy(lfilter([1, 0.5], 1, X), 0.1) + extra)
    assert found.residuals.verdict == verdict
    assert found.scored_samples == ((0, 1, 3000),)
    lags, _, _, correlation, bound, _ = found.residuals
    assert lags[abs(correlation) > bound].tolist() == [9] * (verdict == "unmodelled dynamics")
    assert len(found.plot().axes) == 3
    assert f.samples == 0


def test_noise_is_seldom_called_unmodelled():
    f, verdicts = tw.NLMS(1, initial_weights=[1.0]), []
    for seed in range(60):
        x, disturbance = lfilter([1], [1, -0.9], noise((2, 600), seed))
        verdicts.append(tw.compare(f, x, x + disturbance).residuals.verdict)
    assert verdicts.count("coloured noise") >= 58


def test_compare_sets_the_state_and_takes_gaps():
    f, d = tw.StateSpace(1).fit(X, lag(X, dead=0)), lag(NEW + 2, dead=0)
    found = tw.compare(f, np.where(np.arange(3000) == 1500, np.nan, NEW + 2)[500:], d[500:])
    assert found.error_db < -80
    assert found.scored_samples == ((0, 50, 1000), (0, 1051, 2500))


def test_a_model_says_when_its_input_leaves_the_range():
    f = tw.WienerHammerstein((1, 1)).fit(X, np.tanh(X))
    for call in (f.predict, f.filter):
        with pytest.warns(tw.OutOfRangeWarning, match="leaves the model's range"):
            call(3 * X)
    assert says(tw.compare(f, 3 * X, np.tanh(3 * X)), "leaves the model's range")
    assert not says(tw.compare(f, NEW, np.tanh(NEW)), "range")


def test_a_table_gives_its_names_and_rate():
    log = pd.DataFrame({"a": X, "b": NEW, "level": lag(X - NEW)}, pd.to_timedelta(np.arange(3000) / 4, "s"))
    found = identify(log[["a", "b"]], log["level"], curves=0)
    assert found.time_constants[0] == pytest.approx(25 / 4, rel=1e-3)
    assert tw.compare(found.model, log[["b", "a"]], log["level"]).error_db < -80
    assert "time constants" in found._repr_html_()
