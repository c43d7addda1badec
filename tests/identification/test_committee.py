"""What averaging is for, and the records that used to mislead the search."""

import numpy as np
import pytest
from scipy.signal import firwin, lfilter
from signals import nmse_db, noise

import tapwise as tw
from tapwise.identification.criterion import best_shares
from tapwise.signals.clock import clock_offset

pytestmark = pytest.mark.filterwarnings("ignore::tapwise.OutOfRangeWarning")


def lag(u, gain=2.0, tau=8.0):
    return gain * lfilter([0, 1 - np.exp(-1 / tau)], [1, -np.exp(-1 / tau)], u)


def tanks(u):
    upper, lower, levels = 1.0, 1.0, []
    for inflow in 1 + 0.6 * np.tanh(u):
        upper, lower = upper + 0.2 * (inflow - upper**0.5), lower + 0.15 * (upper**0.5 - lower**0.5)
        levels.append(lower)
    return np.array(levels)


U = np.repeat(noise(30), 10)
NEW = 0.8 * U[::-1]  # within the record's range, beyond which no model can be steady
LEVEL = tanks(U) + lfilter([0.005], [1, -0.8], noise(300, 3))


@pytest.fixture(scope="module")
def found():
    return tw.identify(U, LEVEL, effort=0.3)


def error_of(model):
    return np.std(model.predict(NEW, measured=tanks(NEW)[:10]) - tanks(NEW))


def test_a_nudge_changes_little(found):
    errors = [error_of(found.model), error_of(tw.identify(U[:-2], LEVEL[:-2], effort=0.3).model)]
    assert max(errors) < 1.6 * min(errors)
    assert max(errors) < error_of(found.linear_model)


def test_an_average_is_one_filter_that_saves_exports_linearises_and_adapts(found, tmp_path):
    assert isinstance(found.model, tw.Committee)
    members = [found.model.member(k).predict(NEW) for k in range(len(found.model.members))]
    np.testing.assert_allclose(found.model.predict(NEW), np.dot(found.model.shares, members), atol=1e-9)
    found.model.save(tmp_path / "saved.json")
    tw.export(found.model, tmp_path / "frozen.json")
    tw.export(found.model, tmp_path / "model.c")
    for name in ("saved.json", "frozen.json"):
        assert error_of(tw.load(tmp_path / name)) == pytest.approx(error_of(found.model))
    assert found.model.linearise().C.shape[1] >= len(members)
    more = tanks(np.r_[U, NEW])[300:]
    assert tw.load(tmp_path / "saved.json").adapt(NEW, more).error.std() < 0.2 * more.std()


def test_no_average_is_one_model():
    assert isinstance(tw.identify(U, LEVEL, average=False, effort=0.05).model, tw.StateSpace)


def test_shares_are_those_of_the_best_average():
    variances = np.array([1.0, 2.0, 4.0])
    np.testing.assert_allclose(best_shares(np.diag(variances)), 1 / variances / np.sum(1 / variances), rtol=1e-6)
    assert best_shares(np.array([[1.0, 1.5], [1.5, 4.0]])) == pytest.approx([1, 0])


def test_a_drift_is_not_a_slow_pole():
    u, drift = np.sign(noise(1500)), lfilter([1], [1, -0.998], noise(1500, 1))
    found = tw.identify(u, lag(u) + 0.2 * drift / drift.std(), effort=0.1)
    assert found.gain.item() == pytest.approx(2, rel=0.2)


def test_a_target_may_begin_late():
    x = noise(900)
    d = np.where(np.arange(900) < 500, np.nan, lag(x) + 0.01 * noise(900, 1))
    assert tw.identify(x, d, effort=0.05).gain.item() == pytest.approx(2, rel=0.03)


def test_the_trips_of_a_relay_are_no_outliers():
    x, new = noise((2, 1500))
    found = tw.identify(x, 0.3 * x + 5 * (x > 1.8) + 0.01 * noise(1500, 1), effort=0.05)
    assert not any("outlier" in note for note in found.notes)
    assert nmse_db(found.model.predict(new) - 0.3 * new - 5 * (new > 1.8), 5.0 * (new > 1.8)) < -6


def test_outliers_stay_if_the_user_says_so():
    x = noise(300)
    found = tw.identify(x, np.where(np.arange(300) == 280, 50, x), branches=0, outliers=False)
    assert found.rmse[0] > 1


@pytest.mark.parametrize("offset", [0, 3e-5, -2e-4])
def test_a_clock_offset_is_measured(offset):
    frequencies, phases, times = 1.2 * noise(150) % 1.2, 7 * noise(150, 1), np.arange(20_000)
    x, heard = (np.cos(np.outer(each, frequencies) + phases).sum(1) for each in (times, times / (1 + offset)))
    d = lfilter(firwin(9, 0.5), 1, heard) + 0.01 * noise(20_000, 2)
    assert clock_offset(x[:, None], d[:, None]) == pytest.approx(offset, rel=0.01)


def test_a_dead_time_is_not_invented_to_skip_the_hardest_samples():
    drives = [way * u for u in (0.02 * np.arange(200), np.repeat([0.0, 4.0], [5, 100])) for way in (1, -1)]
    records = [(u, lag(u - u.clip(-0.7, 0.7), tau=10) + 0.01 * noise(len(u), k)) for k, u in enumerate(drives)]
    assert tw.identify(records=records, effort=0.05).choices["delay"] <= 1


def test_switching_on_and_off_does_not_make_a_step_test():
    u = np.r_[np.zeros(100), 38 + lfilter([1.5], [1, -0.9], noise(700)), np.zeros(100)]
    assert not tw.identify(u, lag(u) + 0.3 * noise(900, 1), branches=0).in_sample
