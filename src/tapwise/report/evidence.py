"""A few kilobytes that show how well a model predicted, small enough to keep in its file."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

EXCERPT, MOST_CHANNELS, LONGEST_SEGMENT, BATCH = 240, 3, 512, 256


class Evidence(NamedTuple):
    start: int  # the excerpt's first sample
    excerpt: np.ndarray  # (3, channels, samples): real parts of the target, the model and the linear model
    frequencies: np.ndarray  # in cycles a sample
    spectra: np.ndarray  # (3, frequencies): power densities of the target and of the two models' errors

    @classmethod
    def of(cls, measured: np.ndarray, predicted: np.ndarray, linear: np.ndarray, start: int = 0) -> Self:
        """Signals are (samples,) or (samples, channels), and begin at sample `start` of their record."""
        signals = [signal.reshape(len(signal), -1) for signal in (measured, predicted, linear)]
        target, swing = signals[0], signals[0] - signals[0].mean(0)
        # The greatest swing is where a curve matters most.
        peak = int(abs(swing[:, 0]).argmax())
        first = max(min(peak - EXCERPT // 2, len(target) - EXCERPT), 0)
        excerpt = np.array([signal[first : first + EXCERPT, :MOST_CHANNELS].real.T for signal in signals])

        size = min(int(np.clip(2 ** int(np.log2(len(target) / 6)), 16, LONGEST_SEGMENT)), len(target))
        spectra = np.array([_density(s, size) for s in (swing, target - signals[1], target - signals[2])])
        if np.iscomplexobj(target):
            frequencies, spectra = np.fft.fftshift(np.fft.fftfreq(size)), np.fft.fftshift(spectra, axes=1)
        else:
            frequencies, spectra = np.fft.rfftfreq(size), 2 * spectra[:, : size // 2 + 1]
        return cls(start + first, excerpt, frequencies, spectra)

    def packed(self) -> dict[str, Any]:
        """As JSON values, with no more digits than a figure can show."""
        rounded = np.vectorize(lambda value, digits: float(f"{value:.{digits}g}"))
        return {
            "start": self.start,
            "excerpt": rounded(self.excerpt, 8).tolist(),
            "frequencies": rounded(self.frequencies, 4).tolist(),
            "spectra": rounded(self.spectra, 3).tolist(),
        }

    @classmethod
    def unpacked(cls, packed: dict[str, Any]) -> Self:
        excerpt, frequencies, spectra = (np.array(packed[name], float) for name in cls._fields[1:])
        if excerpt.ndim != 3 or not excerpt.size or spectra.shape != (len(excerpt), *frequencies.shape):
            raise ValueError("the excerpt and the spectra have the wrong shapes")
        return cls(int(packed["start"]), excerpt, frequencies, spectra)


def _density(signal: np.ndarray, size: int) -> np.ndarray:
    """Welch's two-sided estimate, summed over channels. Importing scipy.signal would outlast a small job."""
    window = np.hanning(size + 1)[:-1]
    segments = sliding_window_view(signal, size, axis=0)[:: size // 2]
    power: Any = sum(
        np.sum(abs(np.fft.fft(segments[at : at + BATCH] * window)) ** 2, axis=(0, 1))
        for at in range(0, len(segments), BATCH)
    )
    return power / (len(segments) * np.sum(window**2))
