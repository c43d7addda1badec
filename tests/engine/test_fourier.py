import numpy as np
import pytest
from signals import noise

from tapwise.engine.fourier import fourier
from tapwise.engine.kernel import Kernel


@Kernel
def there_and_back(transform, frame, spectrum, again):
    transform.analyse(spectrum, frame)
    transform.synthesise(again, spectrum)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize("bins", [32, 64, 512])
def test_a_real_frame_gives_its_transform_at_the_stated_frequencies(bins, dtype, tolerance):
    transform, frame = fourier(bins, dtype), noise(2 * bins, dtype=dtype)
    spectrum, again = np.empty((2, 2 * bins), dtype)
    there_and_back(transform, frame, spectrum, again)
    frequencies = transform._frequencies()
    exact = np.exp(-1j * np.outer(frequencies, np.arange(2 * bins))) @ frame
    np.testing.assert_allclose(np.sort(abs(frequencies)), (np.arange(bins) + 0.5) * np.pi / bins)
    for found in (spectrum, transform._spectra(frame)):
        np.testing.assert_allclose(found, np.r_[exact.real, exact.imag], atol=tolerance)
    for found in (again, transform._frames(spectrum)):
        np.testing.assert_allclose(found, frame, atol=tolerance)
