"""Spectra. Frequencies are in cycles a sample."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from tapwise.engine.arrays import Array

BATCH = 256  # segments that are transformed at once
# Windows as sums of cosines. Blackman-Harris leaks 92 dB less than its peak, which shows what lies beside a channel.
WINDOWS = {"hann": (0.5, -0.5), "blackmanharris": (0.35875, -0.48829, 0.14128, -0.01168)}


def transform(x: Array) -> Array:
    """Along the last axis. Of a real signal only the frequencies from zero up."""
    return fft.fft(x) if np.iscomplexobj(x) else fft.rfft(x)


def inverse(spectrum: Array, like: Array) -> Array:
    """The reverse of `transform`, for signals of the same length and kind as `like`."""
    return fft.ifft(spectrum) if np.iscomplexobj(like) else fft.irfft(spectrum, like.shape[-1])


def frequencies(like: Array) -> Array:
    """Of `transform`."""
    return (fft.fftfreq if np.iscomplexobj(like) else fft.rfftfreq)(like.shape[-1])


def power_density(x: Array, size: int, window: str = "hann", one_sided: bool = False) -> tuple[Array, Array]:
    """Rising frequencies, and Welch's estimate there from segments of `size` samples, summed over any channels.

    The mean is left in. Importing scipy.signal for this would outlast a small job.
    """
    taper = np.cos(2 * np.pi * np.outer(np.arange(size) / size, np.arange(len(WINDOWS[window])))) @ WINDOWS[window]
    segments = sliding_window_view(x.reshape(len(x), -1), size, axis=0)[:: size - size // 2]
    power: Any = sum(
        np.sum(abs(fft.fft(segments[at : at + BATCH] * taper)) ** 2, axis=(0, 1))
        for at in range(0, len(segments), BATCH)
    )
    power /= len(segments) * np.sum(taper**2)
    if one_sided:
        return fft.rfftfreq(size), 2 * power[: size // 2 + 1]
    return fft.fftshift(fft.fftfreq(size)), fft.fftshift(power)


def whitened(spectra: Array, depth_db: float = 30) -> Array:
    """Divided by their smoothed size along the last axis, down to so far below its mean."""
    from scipy.ndimage import uniform_filter1d

    power = uniform_filter1d(abs(spectra) ** 2, max(spectra.shape[-1] // 2048, 16), axis=-1, mode="wrap")
    return spectra / np.sqrt(abs(power) + 10 ** (-depth_db / 10) * power.mean() + 1e-30)


def minimum_phase(magnitude: Array, like: Array) -> Array:
    """The spectrum of least delay that has this positive magnitude, on the grid of `transform(like)`."""
    cepstrum = inverse(np.log(magnitude), like)
    return np.exp(transform(cepstrum * (1 + np.sign(fft.fftfreq(like.shape[-1])))))
