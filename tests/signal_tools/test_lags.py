"""Lags, carrier offsets and spectra, against signals that were made with known ones."""

import numpy as np
import pytest
from scipy.signal import lfilter, welch
from signals import noise

from tapwise.signals.carrier import without_carrier_offsets
from tapwise.signals.lags import CLEAR, fractional_lag, likely_lags, strongest_lag
from tapwise.signals.spectra import minimum_phase, power_density


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("lag", [-700, 0, 3, 1500])
def test_a_lag_is_found_under_colour_noise_and_offsets(lag, dtype):
    x = lfilter([1], [1, -0.95], noise(9000, 0, dtype))
    d = 5 + x[2000 - lag :][:3000] + noise(3000, 1, dtype)
    peak = strongest_lag(x[2000:6000] - 7, d, range(-2000, 2001))
    assert peak.lag == lag
    assert peak.clarity > 2 * CLEAR


def test_unrelated_signals_have_no_clear_lag_even_with_the_same_hum():
    hum = 300 * np.sin(0.0393 * np.arange(20_000))
    for seed in range(5):
        x, d = noise((2, 20_000), seed)
        assert likely_lags(x, d) == []
        assert strongest_lag(x + hum, d + hum, range(-500, 501), 120).clarity < 8
        assert strongest_lag(x + hum, d + hum + 0.2 * np.roll(x, 40), range(-500, 501), 120).lag == 40


def test_a_lag_is_found_behind_a_rectifier_and_between_samples():
    x = noise(4096)
    assert likely_lags(x, np.roll(abs(x), 9)) == [9]
    late = np.fft.irfft(np.fft.rfft(x) * np.exp(-2j * np.pi * 0.3 * np.fft.rfftfreq(4096)))
    assert fractional_lag(x, late) == pytest.approx(0.3, abs=1e-3)


def test_records_are_turned_to_the_phase_of_the_first():
    xs, turns = noise((2, 3000, 1), 0, complex), (1e-3, -4e-3)
    truths = [lfilter([0, 0, 1, 0.3j], 1, x, axis=0) for x in xs]
    ds = [
        y * np.exp(2j * np.pi * turn * (np.arange(3000)[:, None] - 1500)) for y, turn in zip(truths, turns, strict=True)
    ]
    ds[1] *= 1j
    ds[1][100:150] = truths[1][100:150] = np.nan
    targets, offsets = without_carrier_offsets(list(zip(xs, ds, strict=True)))
    np.testing.assert_allclose(offsets, turns, atol=1e-6)
    np.testing.assert_allclose(targets, truths, atol=0.03)


@pytest.mark.parametrize("window", ["hann", "blackmanharris"])
def test_a_density_is_welch_s(window):
    x = noise(3000, 0, complex)
    truth = np.fft.fftshift(welch(x, 1, window, 256, detrend=False, return_onesided=False), axes=1)
    np.testing.assert_allclose(power_density(x, 256, window), truth, atol=1e-12)


def test_a_magnitude_gets_its_zeros_inside_the_circle():
    found = minimum_phase(abs(np.fft.rfft([0.5, 1], 256)), np.zeros(256))
    np.testing.assert_allclose(np.fft.irfft(found)[:3], [1, 0.5, 0], atol=1e-9)
