"""Forecasts, the live observer and the engineer's figures, on plants whose truth is known."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import cont2discrete, dlsim, lfilter, tf2ss
from signals import noise
from stages import equations, frozen

import tapwise as tw
from tapwise.filters.frozen import FrozenFilter
from tapwise.identification.figures import Figures
from tapwise.model.stages import Sum


def steps(samples, seed, hold=25):
    return np.random.default_rng(seed).uniform(-1, 1, samples // hold).repeat(hold)


def lag(u, gain=2.0):
    return gain * lfilter([0, 0, 0.1], [1, -0.9], u)


def drift(samples, seed, dtype=float):
    return lfilter([0.02], [1, -0.9], noise(samples, seed, dtype))


def calibrated(first_lag=1):
    """The true model of `lag`, under a disturbance that is a first-order process."""
    model, u = frozen(equations([[0, 0.2, 0.9], [0, 0, 1]], 1, first_lag=first_lag)), steps(5000, 0)
    return FrozenFilter.of(model).calibrate(u, model.predict(u) + drift(5000, 1))


U = steps(4000, 2)
D = lag(U) + drift(4000, 3)


@pytest.mark.parametrize("ahead", [1, 5, 100])
def test_a_forecast_is_the_optimal_predictor_and_its_band_holds_its_share(ahead):
    band = calibrated().forecast(U, D, ahead=ahead, level=0.8)
    best = 0.02 * np.sqrt((1 - 0.81**ahead) / 0.19)
    assert np.std((band.mean - D)[200:]) == pytest.approx(best, rel=0.1)
    assert np.mean((band.low < D) & (band.high > D)) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("ahead", [1, 7])
@pytest.mark.parametrize("known", [2, 10, 40, 300])
def test_no_forecast_sees_a_target_that_is_too_young(ahead, known):
    whole, cut = (calibrated().forecast(U[:400], d, ahead=ahead) for d in (D[:400] + 1, D[:known] + 1))
    np.testing.assert_allclose(
        np.array(whole)[:, : known + ahead - 1], np.array(cut)[:, : known + ahead - 1], atol=1e-12
    )


def test_without_targets_it_is_the_free_run_and_a_gap_widens_the_band():
    f, d = calibrated(), D.copy()
    np.testing.assert_array_equal(f.forecast(U).mean, f.predict(U))
    d[500:560] = np.nan
    band = f.forecast(U, d)
    widths = (band.high - band.low) / (2 * 1.645)
    np.testing.assert_allclose(widths[[500, 503, 560, 562]], 0.02 * np.sqrt([1, 3, 5.26, 1]), rtol=0.1)


def test_complex_signals_have_a_band_in_each_part():
    x = noise(6000, 0, complex)
    d = lfilter([1, 0.5j], 1, x) + drift(6000, 1, complex)
    band = tw.NLMS(2).fit(x[:2000], d[:2000]).calibrate(x[2000:4000], d[2000:4000]).forecast(x[4000:], d[4000:])
    for part in (np.real, np.imag):
        assert np.mean((part(band.low) < part(d[4000:])) & (part(d[4000:]) < part(band.high))) == pytest.approx(
            0.9, abs=0.03
        )


def test_the_evidence_goes_with_the_model_until_it_learns(tmp_path):
    f = tw.NLMS(40).fit(U, D)
    with pytest.raises(ValueError, match=r"no record of its errors.*calibrate"):
        f.forecast(U)
    f.calibrate(U, D).save(tmp_path / "saved.json")
    tw.export(f, tmp_path / "exported.json")
    for each in (f.freeze(), tw.load(tmp_path / "saved.json"), tw.load(tmp_path / "exported.json")):
        np.testing.assert_allclose(each.forecast(U, D, ahead=3), f.forecast(U, D, ahead=3), atol=1e-10)
    for options, cause in (({"ahead": 0}, "ahead"), ({"level": 90}, "level"), ({"d": np.r_[D, 1]}, "d has 4001")):
        with pytest.raises(ValueError, match=cause):
            f.forecast(U, **options)
    f.adapt(U[:5], D[:5])
    with pytest.raises(ValueError, match="no record of its errors"):
        f.observer()


@pytest.mark.parametrize("first_lag", [1, -2])
def test_the_observer_is_the_forecast_however_the_stream_is_cut(first_lag):
    f, d = calibrated(first_lag), np.where(np.arange(600) % 7, D[:600], np.nan)
    observer = f.observer(U[:100], d[:100])
    results = [np.array(observer.update(U[100], d[100]))[:, None], np.array(observer.update(U[101:300], d[101:300]))]
    future = observer.forecast(U[300:320])
    observer = pickle.loads(pickle.dumps(observer))
    live = np.hstack([*results, observer.update(U[300:600], d[300:])])
    whole = np.array(f.forecast(U[:600], d))[:, 100 - observer.latency : 600 - observer.latency]
    np.testing.assert_allclose(live, whole, atol=1e-9)
    assert future.mean[0] == pytest.approx(live[0, 200])


def test_the_observer_finds_a_loss_of_gain_and_nothing_else():
    f = calibrated()
    for seed in range(10, 20):
        u, disturbance = steps(2000, seed), drift(2000, seed + 10)
        disturbance[500] += 5
        assert f.observer(u, lag(u) + disturbance).changed_at is None
        changed = lag(u * np.where(np.arange(2000) < 1200, 1, 0.9)) + drift(2000, seed + 10)
        assert f.observer(u, changed).changed_at == pytest.approx(1200, abs=150)


def sampled(numerator, denominator, dead_time):
    b, a, _ = cont2discrete((numerator, denominator), 1)
    a, b, c, d = tf2ss(b[0, 1:], a)
    return frozen(equations(np.block([[0 * b, b, a], [0 * d, d, c]]), len(a), first_lag=dead_time))


@pytest.mark.parametrize(
    ("numerator", "denominator", "formula"),
    [
        ([3], [20, 1], "3 exp(-2 s) / (10 s + 1)"),
        ([-3], np.polymul([20, 1], [8, 1]), "-3 exp(-2 s) / ((10 s + 1)(4 s + 1))"),
        ([3], [100, 4, 1], "3 exp(-2 s) / (25 s^2 + 2 s + 1)"),
        ([0.1], [20, 1, 0], "0.2 exp(-2 s) / (s(10 s + 1))"),
    ],
)
def test_a_low_order_plant_is_named_in_its_own_terms(numerator, denominator, formula):
    figures = Figures.of(sampled(numerator, denominator, 4), 1000)
    assert figures.low_order.formula(2, bool(figures.slope.any())) == formula
    assert figures.gain.item() == pytest.approx(numerator[0] if denominator[-1] else np.inf)


def test_a_rival_has_as_many_time_constants_even_if_it_rings_or_runs_away():
    own = Figures.of(sampled([3], np.polymul([20, 1], [8, 1]), 0), 1000)
    for denominator in ([160, 10, 1], [1, -2]):
        assert Figures.of(sampled([3], denominator, 0), 1000, own).time_constants.shape == (2,)


def test_an_average_and_resonances_are_described():
    members = sampled([2], [19, 1], 3), sampled([4], [21, 1], 3)
    figures = Figures.of(frozen(Sum(members, np.array([0.5, 0.5]))), 1000)
    assert (figures.gain.item(), *figures.time_constants, figures.dead_time) == pytest.approx((3, 20.3, 3), rel=0.01)
    ringing = sampled(np.polyadd([100, 1, 1], [4, 0.08, 1]), np.polymul([100, 1, 1], [4, 0.08, 1]), 0)
    truth = [(0.1 / (2 * np.pi), 0.05), (0.5 / (2 * np.pi), 0.02)]
    np.testing.assert_allclose(Figures.of(ringing, 5000).resonances(), truth, rtol=1e-6)


@pytest.fixture(scope="module")
def motor():
    u = np.r_[np.zeros(30), steps(1000, 5, 20)]
    return u, tw.identify(
        u, lag(np.sign(u) * np.maximum(abs(u) - 0.2, 0), 10) + 0.03 * noise(len(u)), rate=10, effort=0.3
    )


def test_behind_a_dead_zone_the_figures_are_typical_of_the_record(motor):
    u, found = motor
    swallowed = np.polyfit(u, np.sign(u) * np.maximum(abs(u) - 0.2, 0), 1)[0]
    assert found.gain.item() == pytest.approx(10 * swallowed, rel=0.1)
    assert (found.time_constants[0], found.dead_time) == pytest.approx((0.95, 0.1), abs=0.1)
    low, high = found.confidence["gain"]
    assert 0.7 * found.gain < low <= found.gain <= high < 1.3 * found.gain
    assert dlsim(found.model.linearise("typical"), np.ones(200))[1][-1] == pytest.approx(found.gain[0], rel=0.01)
    with pytest.warns(UserWarning, match="far from typical"):
        found.model.linearise()
    assert found.transfer_function in str(found)
    assert {"Steady state", "Step response"} <= {axes.get_title("left") for axes in found.plot().axes}


def test_the_band_widens_beyond_the_data(motor):
    u, found = motor
    near, far = (np.mean((band := found.model.forecast(level * u)).high - band.low) for level in (1, 4))
    assert far > 2 * near


def test_compare_names_a_changed_gain_and_leaves_out_markers():
    model, u = replace(calibrated().freeze(), findings={}), np.round(np.sin(np.arange(42) * np.pi / 20), 1).repeat(25)
    d = lag(u) + 0.01 * noise(len(u))
    assert tw.compare(model, u, 0.9 * d).residuals.verdict == "unmodelled gain"
    clean, x = tw.compare(model, u, d), u.copy()
    assert clean.residuals.verdict == "white noise"
    d[[3, 700, 701]], x[400] = -9999, 9999
    marked = tw.compare(model, x, d)
    assert marked.error_db == pytest.approx(clean.error_db, abs=1)
    assert "input has outliers" in marked.notes[0] and "samples 3 and 700 to 702" in marked.notes[1]
