import copy

import numpy as np
import pytest
from signals import cascade, nmse_db, noise

import tapwise as tw


def last_db(f, x, d, floor=0.0):
    error = f.adapt(x, d + floor * noise(len(d), 99)).error
    return nmse_db(error[-1000:], d[-1000:] - d.mean())


def test_the_race_cures_the_stalls_of_one_start():
    x = noise(8000)
    stalls = {
        starts: sum(
            last_db(tw.WienerHammerstein((5, 10), starts=starts), x, cascade(x, seed)) > -20 for seed in range(30)
        )
        for starts in (1, 8)
    }
    assert stalls[8] <= 1
    assert stalls[1] >= 6


@pytest.mark.parametrize("seed", range(3))
def test_an_old_filter_follows_a_change_of_plant(seed):
    f, x = tw.WienerHammerstein((5, 10)), noise(1_000_000)
    before = last_db(f, x, cascade(x, seed), 1e-2)
    assert last_db(f, x[:20_000], cascade(x[:20_000], seed + 50), 1e-2) < before + 6 < -25


@pytest.mark.parametrize("disturbance", ["talker", "silence", "quiet", "click"])
def test_a_fitted_model_outlasts_a_disturbance(disturbance):
    x, unseen = noise(20_000), noise(3000, 1)
    f = tw.WienerHammerstein((5, 10)).fit(x, cascade(x) + 1e-3 * noise(20_000, 2))
    x = noise(15_000, 3) * {"silence": 0, "quiet": 0.01}.get(disturbance, 1)
    d = cascade(x) + (1.0 if disturbance == "talker" else 1e-3) * noise(15_000, 4)
    x[500] += 1e4 * (disturbance == "click")
    f.adapt(x, d)
    assert nmse_db(f.predict(unseen) - cascade(unseen), cascade(unseen)) < (-25 if disturbance == "talker" else -40)


@pytest.mark.parametrize("opening", ["click", "constant", "fade"])
def test_an_odd_opening_does_not_spoil_the_levels(opening):
    x = noise(25_000)
    if opening == "fade":
        x[:5000] *= np.geomspace(1e-4, 1, 5000)
    elif opening == "constant":
        x[:700] = 0.3
    d = cascade(x)
    x[20] += 1e4 * (opening == "click")
    assert last_db(tw.WienerHammerstein((5, 10)), x, d, 1e-3) < -45


def test_offsets_are_taken_out():
    x = noise(10_000)
    assert last_db(tw.WienerHammerstein((5, 10)), 1e4 + x, 1e6 + cascade(x), 1e-3) < -45


@pytest.mark.filterwarnings("ignore:the input leaves")
def test_the_input_range_is_what_was_learned_from():
    f, x = tw.WienerHammerstein((2, 2)), noise(3000)
    assert f.input_range is None
    f.fit(x, np.tanh(x))
    f.filter(10 * x)
    np.testing.assert_allclose(f.input_range[:, 0], [x.min(), x.max()])


def test_the_rule_can_be_retuned_in_mid_race():
    f, x = tw.WienerHammerstein((2, 2)), noise(600)
    f.adapt(x, np.tanh(x))
    twin = copy.deepcopy(f)
    f.rule = tw.Kalman(drift=1e-2)
    np.testing.assert_array_equal(f.predict(x), twin.predict(x))
    assert not np.allclose(f.adapt(x, -x).error, twin.adapt(x, -x).error)
