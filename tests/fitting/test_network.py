import tracemalloc

import numpy as np
import pytest
from scipy.signal import butter, lfilter
from signals import cascade, nmse_db, noise

import tapwise as tw

X, UNSEEN = noise(6000), noise(2000, 1)


def score(f, system):
    return nmse_db(f.predict(UNSEEN) - system(UNSEEN), system(UNSEEN))


@pytest.mark.parametrize("seed", range(8))
def test_random_plants_are_found(seed):
    f = tw.WienerHammerstein((5, 10)).fit(X, cascade(X, seed))
    assert score(f, lambda x: cascade(x, seed)) < -50


def test_a_plant_of_the_models_own_form_is_recovered_to_rounding():
    def system(x):
        return cascade(x, curve=tw.LinearTanh(0.4))

    f = tw.WienerHammerstein((5, 10), activation=tw.LinearTanh()).fit(X, system(X))
    assert score(f, system) < -150
    assert f.layers[0].parameters[0, 0] == pytest.approx(0.4)


def test_two_branches_find_two_curves():
    def system(x):
        return cascade(x, taps=(3, 3)) + 0.3 * cascade(x, 7, np.square, (3, 3))

    # Dropping a few samples moves this fit between -43 and -58 dB, so the bound is for the median of three.
    one, two = (
        np.median(
            [score(tw.WienerHammerstein((3, 3), branches=n).fit(x, system(x)), system) for x in (X, X[:-1], X[:-2])]
        )
        for n in (1, 2)
    )
    assert two < -45 < -15 < one


def test_a_deep_network_fits_two_curves_in_cascade():
    def system(x):
        return cascade(2 * cascade(x, taps=(2, 2)), 4, taps=(1, 2))

    deep, shallow = tw.FIRNetwork((1, 1, 1, 1), (2, 2, 2)), tw.WienerHammerstein((3, 3))
    assert score(deep.fit(X, system(X)), system) < score(shallow.fit(X, system(X)), system) - 20


def test_a_band_that_the_input_leaves_empty_gets_no_gain():
    x = lfilter(*butter(10, 0.3), noise(20_000))
    d = lfilter(*butter(2, 0.2), np.tanh(2 * lfilter(*butter(2, 0.2), x))) + 1e-3 * noise(20_000, 2)
    gain = abs(np.fft.rfft(tw.WienerHammerstein((30, 30)).fit(x, d).weights[0], 200))
    assert gain[60:].max() < gain[:20].max()


def test_memory_does_not_grow_with_samples_times_parameters():
    x = noise(300_000)
    d = cascade(x) + 0.01 * noise(len(x), 2)
    f = tw.WienerHammerstein((5, 10)).fit(x[:2000], d[:2000])
    tracemalloc.start()
    f.fit(x, d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * x.nbytes < f.parameter_count * x.nbytes / 7


@pytest.mark.parametrize(("x", "cause"), [(X[:40], "needs 57"), (np.ones(500), "x is constant")])
def test_a_hopeless_record_is_refused_and_nothing_changes(x, cause):
    f = tw.WienerHammerstein((5, 10)).fit(X, cascade(X))
    before = f.predict(UNSEEN)
    with pytest.raises(ValueError, match=cause):
        f.fit(x, x)
    np.testing.assert_array_equal(f.predict(UNSEEN), before)


def test_a_deep_network_of_formula_curves_fits_the_laser(records):
    intensity = np.loadtxt(records / "small" / "santafe.dat")[:1000]
    f = tw.FIRNetwork((1, 4, 3, 1), (8, 2, 1), activation=tw.LinearTanh(), delay=1).fit(intensity, intensity)
    assert nmse_db((f.predict(intensity) - intensity)[20:], intensity - intensity.mean()) < -24
