"""Systems to identify.

A plant is any function `plant(generator, samples)` that returns `(x, d)` for one trial, or `(x, d, clean)`
where `clean` is d without its noise. It must take all its randomness from the NumPy generator.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from tapwise.activations import Activation, LinearTanh
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count, check_flag, check_number
from tapwise.signals.checks import fixed_numbers

Plant = Callable[[np.random.Generator, int], tuple[ArrayLike, ...]]
WARM_UP = 100


@dataclass(frozen=True, eq=False)
class LinearPlant:
    """A fixed FIR path, from rest, with Gaussian input and white Gaussian noise.

    With one tap it is the plant of Rakijas and Bershad: `LinearPlant(7)`.

    Args:
        taps: A real gain, or real taps in `scipy.signal.lfilter` order.
        correlation: Between neighbouring input samples, in (-1, 1). The input is stationary AR(1).
    """

    taps: ArrayLike
    _: KW_ONLY
    input_power: float = 1.0
    noise_power: float = 1.0
    correlation: float = 0.0

    def __post_init__(self) -> None:
        taps = fixed_numbers("taps", self.taps)
        if taps.ndim > 1 or not taps.size or np.iscomplexobj(taps):
            raise ValueError(f"taps must be a real number or a row of them, not {self.taps!r}")
        object.__setattr__(self, "taps", taps)
        check_number("input_power", self.input_power, 0, ends="()")
        check_number("noise_power", self.noise_power, 0)
        check_number("correlation", self.correlation, -1, 1, "()")

    def __call__(self, generator: np.random.Generator, samples: int) -> tuple[Array, ...]:
        return tuple(signal[0] for signal in self._batch(generator, 1, samples))

    def _batch(self, generator: np.random.Generator, trials: int, samples: int) -> tuple[Array, ...]:
        """Many trials at once, as (trials, samples)."""
        (x, d), taps = _gaussian_pair(generator, (samples, trials)), np.ravel(self.taps)
        x, d = _colour(x.T, self.correlation), d.T
        x *= self.input_power**0.5
        clean = taps[0] * x if len(taps) == 1 else np.array([_convolve(taps, trial) for trial in x])
        d *= self.noise_power**0.5
        d += clean
        return x, d, clean


@dataclass(frozen=True)
class CascadePlant:
    """Random FIR filters with a curve between each and the next, drawn anew for every trial.

    The defaults are Birkett and Goubran's plant: input, taps and biases uniform in (-1, 1), their
    activation at a = 0.5, and no noise. The plant runs for 100 samples before the trial begins.

    Args:
        taps: The length of each filter.
        drive: Scale the taps before each curve so that its input has this standard deviation.
        decay: Multiply the last filter's tap k by decay^k, then scale it to unit norm.
        biases: Whether each filter has a bias.
        gaussian: Make the input unit Gaussian.
        correlation: Between neighbouring input samples, in (-1, 1).
    """

    taps: Sequence[int] = (5, 10)
    _: KW_ONLY
    activation: Activation = LinearTanh(0.5, adaptive=False)  # noqa: RUF009 (it is frozen)
    drive: float | None = None
    decay: float | None = None
    biases: bool = True
    gaussian: bool = False
    correlation: float = 0.0
    noise_power: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.taps, Sequence) or not self.taps:
            raise ValueError(f"taps must be a sequence of lengths such as (5, 10), not {self.taps!r}")
        for length in self.taps:
            check_count("taps", length, 1, 1 << 16)
        if not isinstance(self.activation, Activation):
            raise ValueError(f"activation must be one such as LinearTanh(0.5), not {self.activation!r}")
        if self.drive is not None:
            check_number("drive", self.drive, 0, ends="()")
        if self.decay is not None:
            check_number("decay", self.decay, 0, 1, "(]")
        check_flag("biases", self.biases)
        check_flag("gaussian", self.gaussian)
        check_number("correlation", self.correlation, -1, 1, "()")
        check_number("noise_power", self.noise_power, 0)

    def __call__(self, generator: np.random.Generator, samples: int) -> tuple[Array, ...]:
        filters = [generator.uniform(-1, 1, length) for length in self.taps]
        biases = generator.uniform(-1, 1, len(filters)) * self.biases
        if self.decay is not None:
            filters[-1] *= self.decay ** np.arange(self.taps[-1])
            filters[-1] /= np.linalg.norm(filters[-1])
        length = samples + max(WARM_UP, sum(self.taps))
        white = generator.standard_normal(length) if self.gaussian else generator.uniform(-1, 1, length)
        x = signal = _colour(white, self.correlation)
        for taps, bias in zip(filters[:-1], biases, strict=False):
            signal = _convolve(taps, signal)
            signal = self.activation(bias + signal * (self.drive / (signal.std() or 1) if self.drive else 1))
        clean = (_convolve(filters[-1], signal) + biases[-1])[-samples:]
        noise = generator.normal(0, self.noise_power**0.5, samples) if self.noise_power else 0
        return x[-samples:], clean + noise, clean


def _gaussian_pair(generator: np.random.Generator, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Box and Muller's method, at half the cost of `standard_normal`. Only the angle is single precision."""
    radius = np.sqrt(2 * generator.standard_exponential(shape))
    angle = generator.random(shape, np.float32) * np.float32(2 * np.pi)
    return radius * np.cos(angle), radius * np.sin(angle)


def _convolve(taps: Array, signal: Array) -> Array:
    return np.convolve(signal, taps)[: len(signal)]


def _colour(white: Array, correlation: float) -> Array:
    """AR(1) along the last axis, at the same power from the first sample on."""
    if not correlation:
        return white
    from scipy.signal import lfilter

    gain = (1 - correlation**2) ** 0.5
    return lfilter([gain], [1, -correlation], white, zi=(1 - gain) * white[..., :1])[0]
