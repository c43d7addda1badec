import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import tapwise as tw
from tapwise.experiments import CascadePlant, LinearPlant


def test_a_linear_plant_has_gaussian_input_and_independent_gaussian_noise():
    plant = LinearPlant([1, 0.5], input_power=4, noise_power=0.25)
    x, d, clean = plant(np.random.default_rng(0), 200_000)
    np.testing.assert_allclose(clean, lfilter([1, 0.5], 1, x), atol=1e-12)
    x, noise = x / 2, (d - clean) / 0.5
    assert min(stats.kstest(signal, "norm").pvalue for signal in (x, noise)) > 0.01
    assert abs(np.corrcoef([x, noise, x**2, noise**2]) - np.eye(4)).max() < 0.01


def test_coloured_input_is_stationary_from_the_first_sample():
    plant, generator = LinearPlant(1, correlation=0.9), np.random.default_rng(0)
    x = np.array([plant(generator, 3)[0] for _ in range(4000)])
    np.testing.assert_allclose(np.cov(x.T), [[1, 0.9, 0.81], [0.9, 1, 0.9], [0.81, 0.9, 1]], atol=0.07)


def test_the_cascade_is_the_papers_plant():
    x, d, _ = CascadePlant()(np.random.default_rng(3), 300)
    first, second, biases = np.split(np.random.default_rng(3).uniform(-1, 1, 17), [5, 15])
    s = biases[0] + lfilter(first, 1, x)
    z = np.where(abs(s) <= 0.5, s, np.sign(s) * (0.5 + 0.5 * np.tanh(2 * abs(s) - 1)))
    expected = biases[1] + lfilter(second, 1, z)
    np.testing.assert_allclose(d[13:], expected[13:], atol=1e-12)
    assert abs(d[0] - expected[0]) > 1e-3  # it was already running


def test_drive_sets_the_level_at_the_curve():
    straight = tw.ScaledTanh(0, adaptive=False)
    plant = CascadePlant((50, 1), activation=straight, drive=0.75, decay=0.5, biases=False)
    assert plant(np.random.default_rng(0), 20_000)[1].std() == pytest.approx(0.75, rel=0.01)


@pytest.mark.parametrize("kind", [LinearPlant, CascadePlant])
def test_every_setting_refuses_nonsense_by_name(kind):
    for name in kind.__dataclass_fields__:
        with pytest.raises(ValueError, match=name):
            kind(**{"taps": (1, 2), name: "nonsense"})
