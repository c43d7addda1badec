"""Calls with echo: recorded ones, and made-up ones whose parts are known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

RATE = 16000
SECONDS = 30
PEAK = 0.5  # of the reference and of the echo, so that double talk fits in 16 bits
NOISE_DB = -50


@dataclass(frozen=True)
class Scene:
    reference: np.ndarray
    microphone: np.ndarray
    near_end: np.ndarray


@dataclass(frozen=True)
class Call:
    rate: int
    reference: np.ndarray
    microphone: np.ndarray
    near_end: np.ndarray | None = None


def read(path: Path) -> np.ndarray:
    """The file's first channel at RATE."""
    samples, rate = soundfile.read(path, always_2d=True)
    return signal.resample_poly(samples[:, 0], RATE, rate)


def recorded_calls(records: Path, pattern: str) -> dict[str, Call]:
    """The calls whose microphone files match, at their own rates and cut to the overlap of their signals."""
    calls = {}
    for path in sorted((records / "echo").glob(pattern)):
        files = [path.with_name(path.name.replace("_mic", part)) for part in ("_lpb", "_mic", "_near")]
        signals = [soundfile.read(file)[0] for file in files if file.exists()]
        length = min(map(len, signals))
        calls[path.name[:4].split("_")[0]] = Call(soundfile.info(path).samplerate, *(each[:length] for each in signals))
    return calls


def speech(records: Path, talker: str) -> np.ndarray:
    """One talker's sentences, repeated to fill SECONDS."""
    sentences = [read(path) for path in sorted((records / "speech").glob(f"*_{talker}_*.wav"))]
    return np.resize(np.concatenate(sentences), SECONDS * RATE)


def make_scene(
    far_end: np.ndarray,
    room: np.ndarray,
    *,
    near_end: np.ndarray | None = None,
    clip: float = 1.0,
    drift_ppm: float = 0.0,
    jump_seconds: float = 0.0,
    seed: int = 0,
) -> Scene:
    """Play `far_end` into `room`, and add noise NOISE_DB below the echo.

    The loudspeaker clips at `clip` times the peak, and the microphone's clock is fast by `drift_ppm`.
    Half-way through, the delay grows by `jump_seconds`, and `near_end` joins at the echo's level.
    """
    length, half = len(far_end), len(far_end) // 2
    reference = far_end * PEAK / np.abs(far_end).max()
    echo = signal.fftconvolve(np.clip(reference, -clip * PEAK, clip * PEAK), room)[:length]
    if drift_ppm:
        echo = _sample_at(echo, np.arange(length) / (1 + drift_ppm * 1e-6))
    jump = round(jump_seconds * RATE)
    echo = np.concatenate([echo[:half], np.pad(echo, (0, abs(jump)))[half - jump : length - jump]])
    echo *= PEAK / np.abs(echo).max()

    talk = np.zeros(length)
    if near_end is not None:
        talk[half:] = near_end[half:] * echo[half:].std() / near_end[half:].std()
    noise = np.random.default_rng(seed).standard_normal(length) * echo.std() * 10 ** (NOISE_DB / 20)
    return Scene(reference, echo + talk + noise, talk)


def _sample_at(samples: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Band-limited interpolation: straight lines between samples 32 times as dense."""
    dense = signal.resample(samples, 32 * len(samples))
    return np.interp(32 * times, np.arange(len(dense)), dense)
