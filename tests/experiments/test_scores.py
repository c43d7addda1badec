import numpy as np
import pytest
from signals import nmse_db, noise

from tapwise.experiments import first_crossing, windowed_nmse


@pytest.mark.parametrize("window", [1, 7, 50, 120, 1000])
@pytest.mark.parametrize(("shape", "dtype"), [(120, float), ((120, 2), complex), (120, np.float32)])
def test_it_is_the_ratio_of_energies_in_a_trailing_window(window, shape, dtype):
    error, d = noise(shape, 0, dtype), noise(shape, 1, dtype)
    stretches = [slice(max(end - window, 0), end) for end in range(1, 121)]
    expected = [nmse_db(error[stretch], d[stretch]) for stretch in stretches]
    np.testing.assert_allclose(windowed_nmse(error, d, window), expected, atol=1e-4)


def test_a_quiet_error_keeps_its_precision_after_a_loud_one():
    error = np.r_[np.full(1000, 1e6), np.full(1000, 1e-15)]
    assert windowed_nmse(error, np.ones(2000))[1499:] == pytest.approx(-300)


def test_silence_gives_no_nan():
    assert windowed_nmse([0, 1, 0], [0, 0, 1], 1).tolist() == [-np.inf, np.inf, -np.inf]
    assert windowed_nmse([], []).shape == (0,)


def test_bad_signals_are_refused():
    with pytest.raises(ValueError, match="shape"):
        windowed_nmse([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match=r"d\[1\]"):
        windowed_nmse([1, 2], [1, np.nan])


def test_first_crossing_counts_samples():
    curve = [-30, -5, -20, -40]
    assert [first_crossing(curve, -20), first_crossing(curve, -20, earliest=2)] == [1, 3]
    assert first_crossing(curve, -50) == np.inf
