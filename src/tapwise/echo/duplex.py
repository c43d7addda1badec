"""A canceller for programs that get their playback apart from their microphone."""

import threading
from collections import deque
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array

ZERO_CROSSINGS = 16  # on each side of the resampling filter, which delays by as many samples of the lower rate
LARGEST_PERIOD = 1000  # samples of playback after which the two rates are in step again


class Duplex:
    """Playback waits in a queue, which the microphone's samples use up as time passes. See `EchoCanceller.duplex`.

    One thread may call `play` and `interrupt` while another calls `clean`.
    """

    def __init__(self, adapt: Callable[[Array, Array], Any], rate: float, playback_rate: float, channels: int) -> None:
        from scipy.signal import firwin

        self._adapt, self._playback_rate, self._lock = adapt, playback_rate, threading.Lock()
        self._up, self._down = Fraction(rate / playback_rate).limit_denominator(LARGEST_PERIOD).as_integer_ratio()
        spacing = max(self._up, self._down)
        self._taps = np.ones(1)
        if spacing > 1:
            self._taps = self._up * firwin(2 * ZERO_CROSSINGS * spacing + 1, 1 / spacing, window=("kaiser", 7.0))
        self._queue: deque[Array] = deque()
        self._played = np.zeros((0, channels))  # as much as the resampling filter still needs
        self._position = 0  # of the microphone's next sample, counted from the start of that

    @property
    def queued(self) -> float:
        """Seconds of playback that the microphone has not yet reached."""
        with self._lock:
            return sum(map(len, self._queue)) / self._playback_rate

    def play(self, samples: ArrayLike) -> None:
        """Queue what is being handed to the loudspeaker: (samples,) or (samples, channels), of any length."""
        samples, channels = _audio("playback", samples), self._played.shape[1]
        if (samples.shape[1:] or (1,)) != (channels,):
            raise ValueError(f"the playback has the shape {samples.shape}, but channels={channels}")
        silence, full_scale = 0.0, 1.0
        if samples.dtype.kind in "iu":
            full_scale = 2.0 ** (8 * samples.itemsize - 1)
            silence = np.iinfo(samples.dtype).min + full_scale
        with self._lock:
            self._queue.append((samples.reshape(-1, channels).astype(float) - silence) / full_scale)

    def interrupt(self) -> None:
        """Drop the queue. Call this when the loudspeaker's own queue is dropped."""
        with self._lock:
            self._queue.clear()

    def clean(self, microphone: ArrayLike) -> Array:
        """As many samples without the echo, of the same type. They are the canceller's `latency` late."""
        from scipy.signal import upfirdn

        microphone = _audio("microphone", microphone)
        if not len(microphone):
            return microphone.copy()
        up, down, stop = self._up, self._down, self._position + len(microphone)
        # What is taken from the queue stays in `_played`, so a call that is refused loses nothing.
        self._played = np.concatenate([self._played, *self._take(-(-stop * down // up) - len(self._played))])
        reference = upfirdn(self._taps, self._played, up, down, axis=0)[self._position : stop]
        cleaned = self._adapt(reference, microphone.astype(float)).error
        periods = max((stop * down - len(self._taps)) // (up * down), 0)
        self._played, self._position = self._played[periods * down :], stop - periods * up
        if microphone.dtype.kind in "iu":
            limits = np.iinfo(microphone.dtype)
            cleaned = cleaned.round().clip(limits.min, limits.max)
        return np.asarray(cleaned, microphone.dtype)

    def _take(self, count: int) -> list[Array]:
        """The next samples of the queue, and silence when it runs out."""
        taken = []
        with self._lock:
            while count > 0 and self._queue:
                piece = self._queue.popleft()
                if len(piece) > count:
                    self._queue.appendleft(piece[count:])
                taken.append(piece[:count])
                count -= len(piece)
        return [*taken, np.zeros((max(count, 0), self._played.shape[1]))]


def _audio(name: str, samples: ArrayLike) -> Array:
    samples = np.asarray(samples)
    if samples.dtype.kind not in "iuf" or samples.ndim not in (1, 2):
        raise ValueError(f"the {name} must be an array of real samples; for bytes, use np.frombuffer(data, np.int16)")
    if not np.isfinite(samples).all():
        raise ValueError(f"the {name} holds a sample that is not finite")
    return samples
