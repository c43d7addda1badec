"""A few kilobytes that show how well a model predicted, small enough to keep in its file."""

from typing import Any, NamedTuple, Self

import numpy as np

from tapwise.signals.spectra import power_density

EXCERPT, MOST_CHANNELS, LONGEST_SEGMENT = 240, 3, 512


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
        errors = target - signals[1], target - signals[2]
        densities = [power_density(each, size, one_sided=np.isrealobj(target)) for each in (swing, *errors)]
        frequencies, spectra = densities[0][0], np.array([power for _, power in densities])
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
