"""Linear filters whose inputs come in unlike units."""

import functools
import itertools
import json
import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from signals import nmse_db, noise, path, through

import tapwise as tw
from tapwise.runtime.runner import Diverged

PATHS = np.array([path(8, seed) for seed in (1, 2)])
KINDS = [tw.NLMS, tw.RLS, tw.AffineProjection, tw.IPNLMS, tw.FrequencyDomainFilter]


def mixed(x):
    return through(PATHS[0], x[:, 0]) + through(PATHS[1], x[:, 1], floor=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("units", [(1, 0.1), (1e-3, 1), (1e4, 1e-5)])
def test_each_input_is_learned_whatever_its_units(kind, units):
    x, f = noise((4000, 2)), kind(8)
    d = mixed(x)
    assert nmse_db(f.adapt(x * units, d).error[-500:], d[-500:]) < -58
    np.testing.assert_allclose(f.weights[0] * np.c_[list(units)], PATHS, atol=2e-3)
    assert nmse_db(f.predict(x * units) - d, d) < -55


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_with_offsets_several_outputs_and_other_precisions(dtype):
    x, f = noise((4000, 2), dtype=dtype), tw.NLMS(8, bias=True)
    d = np.c_[mixed(x), 100 * mixed(x[:, ::-1])].astype(dtype)
    error = f.adapt(((x + 20) * [1, 1e-4]).astype(dtype), d + dtype(5)).error
    assert error.dtype == dtype
    assert max(nmse_db(error[-500:, k], d[-500:, k]) for k in (0, 1)) < -55


def test_a_small_step_is_given_time_to_show_the_gain():
    x = noise((60_000, 2))
    d = mixed(x)
    assert nmse_db(tw.NLMS(8, step=0.005).adapt(x * [1, 1e-3], d).error[-500:], d[-500:]) < -50


def test_a_weak_input_that_starts_late_is_found():
    x = noise((20_000, 2))
    x[:10_000, 1] = 0
    d = mixed(x)
    assert nmse_db(tw.NLMS(8).adapt(x * [1, 1e-3], d).error[-500:], d[-500:]) < -58


@pytest.mark.parametrize("quiet", [slice(20_000), slice(3000, 20_000)], ids=["dead", "paused"])
def test_the_noise_of_a_silent_input_is_not_amplified(quiet):
    """If it were, its weights would wander, and the error would leap when the input woke."""
    x = noise((21_000, 2))
    x[quiet, 1] *= 1e-5
    d = mixed(x)
    error = tw.NLMS(8).adapt(x, d).error
    assert nmse_db(error[20_000:20_050], d[20_000:20_050]) < (-50 if quiet.start else 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cause", ["a weak neighbour", "a change of plant", "hum"])
def test_a_dead_input_that_was_raised_wakes_without_a_burst(kind, cause):
    x, hum = noise((12_000, 3)), np.sin(0.02 * np.arange(12_000)) * (cause == "hum")
    x[:8000, 2] = 1e-6 * (x[:8000, 2] + 10 * hum[:8000])
    d = mixed(x) + through(path(8, 3), x[:, 2], floor=0.03) + 0.3 * hum * (np.arange(12_000) < 8000)
    d[:200] *= -1 if cause == "a change of plant" else 1
    error = kind(8).adapt(x * [1, 0.01 if cause == "a weak neighbour" else 1, 1], d).error
    assert abs(error[8000:]).max() < 3 * abs(d).max()
    assert nmse_db(error[-1000:], d[-1000:]) < -29  # the noise is at -35


def test_a_copy_that_diverges_loses_its_trial_and_harms_nothing(monkeypatch):
    x, f = noise((12_000, 2)), tw.NLMS(8)
    x, d = x * [1, 1e-3], mixed(x)
    f.adapt(x[:400], d[:400])
    monkeypatch.setattr(f._stream.runner.members[1], "adapt", Mock(side_effect=Diverged))
    error = f.adapt(x[400:], d[400:]).error
    assert nmse_db(error[1000:2000], d[1400:2400]) > -10
    assert nmse_db(error[-500:], d[-500:]) < -58  # a later trial is won


def test_a_pause_in_learning_costs_no_trial():
    x = noise((102_000, 2))
    d, learn = mixed(x), abs(np.arange(102_000) - 50_050) > 49_950
    assert nmse_db(tw.NLMS(8).adapt(x * [1, 1e-3], d, learn=learn).error[-500:], d[-500:]) < -58


def test_a_rule_in_the_signals_units_can_take_over():
    x, f = noise((3000, 2)), tw.FIRFilter(8)
    d = mixed(x)
    f.adapt(x[:100], d[:100])
    f.rule = tw.Gradient(0.02, normalised=False)
    assert nmse_db(f.adapt(x[100:], d[100:]).error[-500:], d[-500:]) < -58


@pytest.mark.parametrize(
    ("place", "value"), [(("members", "0", "gains"), [1, 1e308]), (("levels",), [-1, 0]), (("race", "losses"), 1 << 62)]
)
def test_a_damaged_balance_is_refused(place, value, tmp_path):
    f, file = tw.NLMS(2), tmp_path / "f.json"
    f.adapt(noise((10, 2)), noise(10))
    f.save(file)
    contents = json.loads(file.read_text())
    functools.reduce(dict.get, place[:-1], contents["state"]["learned"])[place[-1]] = value
    file.write_text(json.dumps(contents))
    with pytest.raises(ValueError, match="impossible"):
        tw.load(file)


def test_calls_pauses_and_saving_change_nothing(tmp_path):
    x = noise((6000, 2)) * np.where(np.arange(6000)[:, None] < 1500, 1, [1, 30])  # so that one wakes
    x, d, learn = x * [1, 1e-3], mixed(x), np.arange(6000) % 100 < 90
    whole, f, parts = tw.NLMS(8, bias=True).adapt(x, d, learn=learn, history=10), tw.NLMS(8, bias=True), []
    for start, stop in itertools.pairwise([0, 1, 31, 32, 100, 290, 417, 500, 1200, 1501, 1900, 6000]):
        parts.append(f.adapt(x[start:stop], d[start:stop], learn=learn[start:stop], history=10))
        f.save(tmp_path / "f.json")
        f = pickle.loads(pickle.dumps(tw.load(tmp_path / "f.json")))
    np.testing.assert_allclose(np.concatenate([part.error for part in parts]), whole.error, atol=1e-9)
    np.testing.assert_allclose(np.concatenate([part.history for part in parts]), whole.history, atol=1e-6)
    np.testing.assert_allclose(whole.history[-1], f.weights, atol=1e-6)
    np.testing.assert_allclose(f.weights[0] * [[1], [1e-3]], PATHS, atol=2e-3)
