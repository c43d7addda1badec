import json

import numpy as np
import pytest
from scipy.signal import freqz, welch
from signals import noise

from tapwise.report.evidence import Evidence
from tapwise.report.learning import BINS, LearningCurve
from tapwise.report.stages import response


@pytest.mark.parametrize("dtype", [float, complex])
def test_spectra_are_welch_s(dtype):
    measured = noise((100_000, 2), dtype=dtype)
    evidence = Evidence.of(measured, 0.9 * measured, 0.5 * measured)
    frequencies, density = welch(measured, nperseg=512, detrend=False, axis=0, return_onesided=dtype is float)
    expected = np.interp(evidence.frequencies, np.sort(frequencies), density.sum(1)[frequencies.argsort()])
    np.testing.assert_allclose(evidence.spectra[1:, 1:-1], np.outer([0.01, 0.25], expected[1:-1]))


def test_the_excerpt_is_small_and_holds_the_greatest_swing():
    measured = noise(50_000)
    measured[30_000] = -20
    text = json.dumps(Evidence.of(measured, 0.9 * measured, 0 * measured, start=1000).packed())
    evidence = Evidence.unpacked(json.loads(text))
    assert len(text) < 20_000
    assert evidence.excerpt[:, 0, 31_000 - evidence.start].tolist() == [-20, -18, 0]


@pytest.mark.parametrize("taps", [noise(9), noise(9, dtype=complex), noise(20_000)])
def test_responses_are_freqz_s(taps):
    frequencies, gain = response(taps)
    np.testing.assert_allclose(gain, 20 * np.log10(abs(freqz(taps, worN=frequencies, fs=1)[1])), atol=1e-6)


def test_the_learning_curve_is_exact_in_constant_memory():
    target = noise(100_003, dtype=complex)
    error = target * np.geomspace(1, 1e-3, len(target))
    curve = LearningCurve()
    for part in np.split(np.arange(len(target)), [0, 1, 700, 70_000]):
        curve.add(target[part], error[part])
    assert curve.energies.shape == (2, BINS)
    pieces = np.split(error, range(curve.width, len(error), curve.width))
    drawn = curve.figure("", "", None).axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(drawn, [10 * np.log10(np.mean(abs(piece) ** 2)) for piece in pieces])
    assert curve.scores()[0] == pytest.approx(20 * np.log10(np.linalg.norm(error) / np.linalg.norm(target)))


def test_a_silent_target_has_no_score(tmp_path):
    curve = LearningCurve()
    curve.add(np.zeros(40), np.zeros(40))
    assert curve.scores() == (None, None)
    curve.figure("", "", 8000).savefig(tmp_path / "curve.png")
