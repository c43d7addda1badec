"""The short cuts that a stream may take give what the long way does."""

import copy

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import nmse_db, noise

import tapwise as tw

UNITS = np.array([1.0, 1e-5, 1e3])


def three_outputs(x):
    mixed = x.reshape(len(x), -1) @ noise((x.size // len(x), 3), 1)
    return UNITS * (lfilter([1, -0.5, 0.2], 1, mixed, axis=0) + 1e-3 * noise((len(x), 3), 2))


@pytest.mark.parametrize("settings", [{}, {"bias": True}, {"scale": None}])
@pytest.mark.parametrize("inputs", [1, 2])
def test_outputs_that_share_a_covariance_learn_as_they_would_alone(inputs, settings):
    d = three_outputs(x := noise((3000, inputs)))
    together, alone = tw.RLS(6, **settings), [tw.RLS(6, **settings) for _ in UNITS]
    result = together.adapt(x, d, history=1000)
    errors = np.array([f.adapt(x, target).error for f, target in zip(alone, d.T, strict=True)]).T
    np.testing.assert_allclose((result.error / UNITS)[100:], (errors / UNITS)[100:], atol=1e-4)
    for taps, f, unit in zip(together.weights, alone, UNITS, strict=True):
        np.testing.assert_allclose(taps.ravel() / unit, f.weights.ravel() / unit, atol=1e-5)
    np.testing.assert_array_equal(result.history[-1], together.weights)


def test_a_faint_input_that_only_a_faint_output_hears_is_learned():
    x = noise((12_000, 2)) * [1, 1e-6]
    d = lfilter([1, -0.5, 0.2], 1, x + 1e-3 * x[::-1], axis=0)
    error = tw.RLS(4).adapt(x, d).error
    assert max(nmse_db(error[-2000:, k], d[-2000:, k]) for k in range(2)) < -55


def test_a_faint_output_does_not_burst_beneath_a_loud_ones_peak():
    x = noise(6000) * np.where(np.arange(6000) < 3000, 1e-3, 1)
    d = np.c_[1e3 * x, 1e-3 * noise(6000, 1)]  # the second is fitted to noise, and then the input leaps
    assert abs(tw.RLS(16).adapt(x, d).error[:, 1]).max() <= 2 * abs(d[:, 1]).max()


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
@pytest.mark.parametrize(
    "make",
    [
        lambda: tw.NLMS(40, bias=True, leakage=1e-4),
        lambda: tw.FIRFilter(40, tw.Gradient(vary="mathews")),
        lambda: tw.NLMS(20, through=[0, 1, 0.3]),
    ],
)
def test_a_scattered_mask_equals_calls_that_learn_or_not(make, share):
    x, learn = noise(2500), np.random.default_rng(0).random(2500) < share
    d = np.where(learn, lfilter([0, 1, -0.5], 1, x) + 1e-2 * noise(2500, 1), 1e6)
    whole, single = make(), make()
    errors = [single.adapt(x[n], d[n], learn=learn[n]).error for n in range(len(x))]
    np.testing.assert_allclose(whole.adapt(x, d, learn=learn).error, errors, atol=1e-7)
    np.testing.assert_allclose(whole.weights, single.weights, atol=1e-8)


@pytest.mark.parametrize("kind", [tw.LMS, tw.NLMS, tw.AffineProjection, tw.IPNLMS, tw.FrequencyDomainFilter])
@pytest.mark.parametrize("stop", [100, 350])
def test_a_step_set_in_place_reaches_every_learner_and_later_challenger(kind, stop):
    x = noise((4000, 2)) * [1, 1e-3]
    d, f = three_outputs(x * [1, 1e3]), kind(8)
    f.adapt(x[:stop], d[:stop])
    f.step = 0.03
    with pytest.raises(ValueError, match="step must be"):
        f.step = 0
    rebuilt = copy.deepcopy(f)
    assert rebuilt.step == 0.03
    np.testing.assert_allclose(f.adapt(x[stop:], d[stop:]).error, rebuilt.adapt(x[stop:], d[stop:]).error, atol=1e-7)
