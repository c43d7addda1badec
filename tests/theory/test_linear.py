import numpy as np
import pytest
from pytest import approx
from scipy.linalg import toeplitz

from tapwise import theory

NOISE_POWER = 0.01


def gaussian(rng, shape, is_complex):
    if is_complex:
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5
    return rng.standard_normal(shape)


def simulate(plant, step, samples, runs, pole, regulariser=None, independent=False):
    """LMS, or NLMS given a regulariser, on unit AR(1) input: excess MSE, deviation and mean weights."""
    rng = np.random.default_rng(0)
    is_complex, shape = np.iscomplexobj(pole), (len(plant), runs)
    colouring = np.linalg.cholesky(toeplitz(pole ** np.arange(len(plant)))).conj()
    x = colouring @ gaussian(rng, shape, is_complex)
    offset = np.tile(plant[:, None], runs).astype(x.dtype)
    rows = []
    for _ in range(samples):
        if independent:
            x = colouring @ gaussian(rng, shape, is_complex)
        else:
            x = np.vstack([pole * x[0] + (1 - abs(pole) ** 2) ** 0.5 * gaussian(rng, runs, is_complex), x[:-1]])
        excess = (offset * x).sum(axis=0)
        rows.append([np.vdot(excess, excess).real, np.vdot(offset, offset).real, offset.sum(axis=1)])
        error = excess + NOISE_POWER**0.5 * gaussian(rng, runs, is_complex)
        if regulariser is not None:
            error /= regulariser + (abs(x) ** 2).sum(axis=0)
        offset -= step * error * x.conj()
    excess_mse, deviation, mean_offset = (np.array(column) / runs for column in zip(*rows, strict=True))
    return excess_mse, deviation, plant - mean_offset


def predict(plant, step, samples, pole, regulariser):
    settings = {"autocorrelation": pole ** np.arange(len(plant)), "noise_power": NOISE_POWER}
    if regulariser is None:
        return theory.lms(plant, step, samples, **settings)
    return theory.nlms(plant, step, samples, regulariser=regulariser, **settings)


def worst_gap_db(predicted, simulated):
    """Over 20 stretches of the curves, each averaged to calm the simulation's scatter."""
    return abs(10 * np.log10(predicted.reshape(20, -1).mean(1) / simulated.reshape(20, -1).mean(1))).max()


@pytest.mark.parametrize(
    ("taps", "pole", "step", "regulariser"),
    [
        (1, 0.0, 0.01, None),
        (16, 0.0, 0.002, None),
        (2, 0.95, 0.0005, None),
        (4, 0.95, 0.001, None),
        (16, 0.9, 0.001, None),
        (3, 0.6 + 0.6j, 0.003, None),
        (1, 0.0, 0.01, 0.01),
        (4, 0.0, 0.02, 0.0),
        (16, 0.0, 0.05, 0.0),
        (2, 0.95, 0.003, 0.02),
        (4, 0.95, 0.004, 0.04),
        (16, 0.9, 0.02, 0.0),
        (3, 0.6 + 0.6j, 0.01, 0.0),
    ],
)
def test_small_steps_match_a_delay_line(taps, pole, step, regulariser):
    plant = gaussian(np.random.default_rng(1), taps, np.iscomplexobj(pole)) / taps**0.5
    prediction = predict(plant, step, 4000, pole, regulariser)
    excess_mse, deviation, mean_weights = simulate(plant, step, 4000, 1000, pole, regulariser)
    assert worst_gap_db(prediction.excess_mse, excess_mse) < 0.5
    assert worst_gap_db(prediction.deviation, deviation) < 0.5
    assert abs(prediction.mean_weights(np.arange(4000)) - mean_weights).max() < 0.03


@pytest.mark.parametrize(("taps", "pole", "step"), [(2, 0.9, 0.005), (4, 0.9, 0.01)])
def test_nlms_misadjustment_with_few_coloured_taps(taps, pole, step):
    """Here the textbook step / (2 - step) is several decibels low."""
    simulated = simulate(np.zeros(taps), step, 12_000, 200, pole, 0.02)[0][6000:].mean() / NOISE_POWER
    lags = pole ** np.arange(taps)
    predicted = theory.nlms_misadjustment(taps, step, autocorrelation=lags, regulariser=0.02)
    assert abs(10 * np.log10(predicted / simulated)) < 0.5
    assert simulated > 1.5 * step / (2 - step)


@pytest.mark.parametrize("pole", [0.8, 0.8j])
@pytest.mark.parametrize(("step", "regulariser"), [(0.024, None), (1.2, 0.1)])
def test_independent_regressors_match_at_large_steps(pole, step, regulariser):
    plant = np.array([1, -0.5, 0.2])
    prediction = predict(plant, step, 200, pole, regulariser)
    excess_mse, *_ = simulate(plant, step, 200, 10_000, pole, regulariser, independent=True)
    assert worst_gap_db(prediction.excess_mse, excess_mse) < 0.15


@pytest.mark.parametrize("taps", [3, 4, 64, 512])
def test_white_input_closed_forms(taps):
    load = 0.03 / taps
    assert theory.lms_largest_step(taps, autocorrelation=5) == approx(2 / (5 * (taps + 2)))
    assert theory.lms_largest_step(taps, autocorrelation=5 + 0j) == approx(2 / (5 * (taps + 1)))
    assert theory.lms_misadjustment(taps, load / 5, autocorrelation=5) == approx(0.03 / (2 - load * (taps + 2)))
    assert theory.nlms_misadjustment(taps, 1, autocorrelation=1e-12) == approx(taps / (taps - 2))
    assert theory.nlms_misadjustment(taps, 1, autocorrelation=1e9 + 0j) == approx(taps / (taps - 1))


def test_largest_steps_for_coloured_input():
    lags = 0.99 ** np.arange(8)
    loads = theory.lms_largest_step(8, autocorrelation=lags) * np.linalg.eigvalsh(toeplitz(lags))
    assert (loads / (1 - loads)).sum() == approx(2)
    assert theory.nlms_largest_step(8, autocorrelation=lags) == approx(2)
    assert theory.nlms_largest_step(8, autocorrelation=lags, regulariser=1) > 2.1


@pytest.mark.parametrize(("taps", "pole"), [(2, 0.0), (32, 0.0), (4, 0.95), (32, 0.99), (4, 0.9j)])
def test_a_delay_line_does_not_burst_at_the_safe_step(taps, pole):
    safe = theory.lms_safe_step(taps, autocorrelation=pole ** np.arange(taps))
    assert simulate(np.zeros(taps), safe, 2000, 200, pole)[0].max() < 2 * NOISE_POWER


def test_bursts_below_the_largest_step_are_warned_of():
    lags = 0.95 ** np.arange(4)
    step = theory.lms_largest_step(4, autocorrelation=lags) / 2
    assert simulate(np.zeros(4), step, 2000, 200, 0.95)[0].max() > 1e6
    with pytest.warns(RuntimeWarning, match="may burst"):
        theory.lms(np.ones(4), step, autocorrelation=lags)
    with pytest.warns(RuntimeWarning, match="may burst"):
        theory.lms_misadjustment(4, step, autocorrelation=lags)


def test_the_curve_starts_at_the_initial_weights_and_ends_at_the_misadjustment():
    prediction = theory.lms([1, 2], 0.01, 5000, autocorrelation=[2, 1], noise_power=3, initial_weights=[0, 1])
    assert prediction.mse[[0, -1]] == approx([3 + 6, 3 * (1 + prediction.misadjustment)])
    assert prediction.mean_weights([0, 5000]) == approx(np.array([[0, 1], [1, 2]]))


def test_a_tone_teaches_only_its_own_frequency():
    lags = np.cos(np.pi / 2 * np.arange(4))
    prediction = theory.lms([1, 0, 0, 0], 0.01, 3000, autocorrelation=lags, noise_power=0)
    assert prediction.mean_weights(3000) == approx([0.5, 0, -0.5, 0])
    assert (prediction.excess_mse[-1], prediction.deviation[-1]) == approx((0, 0.5))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"step": 2}, "below 2"),
        ({"step": 0}, "step"),
        ({"plant": [1, 2]}, "regulariser must be above 0"),
        ({"plant": []}, "plant"),
        ({"plant": [1, np.nan, 0]}, r"plant\[1\]"),
        ({"plant": np.ones(5000)}, "to 4,096"),
        ({"autocorrelation": 0}, "input's power"),
        ({"autocorrelation": [1, 0.9]}, "no signal has"),
        ({"autocorrelation": np.eye(3)}, "one row"),
        ({"initial_weights": [0]}, "initial_weights"),
        ({"regulariser": -1}, "regulariser"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        theory.nlms(**{"plant": [1, 2, 3], "step": 0.1, **settings})
