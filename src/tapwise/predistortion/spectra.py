"""The channel that a signal occupies, and the figures by which a response is judged."""

from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.signals.spectra import power_density

EDGE = 1e-3  # of the density in the band: where the band is found to end
LONGEST_WINDOW = 2048


def density(x: Array, at: Array | None = None) -> tuple[Array, Array]:
    """Rising frequencies from -0.5, or those asked for, and the two-sided power density there."""
    size = min(LONGEST_WINDOW, 2 ** ((len(x) // 4).bit_length() - 1))
    grid, power = power_density(x - x.mean(), size, "blackmanharris")
    return (grid, power) if at is None else (at, np.interp(at, grid, power, period=1))


def usual(power: Array) -> float:
    """The density at which most of the power lies."""
    return float(np.quantile(power, 0.5, weights=power, method="inverted_cdf"))


def decibels(ratio: float) -> float:
    return float(10 * np.log10(max(ratio, 1e-30)))


class Trace(NamedTuple):
    """A drive and its response, in step with each other."""

    drive: Array
    output: Array
    wanted: Array | None  # the output at unit gain, had the plant been linear
    doubt: tuple[Array, Array] | None = None  # of a predicted output: frequencies, and its likely error's density

    def in_units(self, peak: float, gain: float, margin: int) -> "Trace":
        """From those of the peak limit, and without the ends, in which what came before the capture plays a part."""
        kept = slice(margin, -margin)
        wanted = None if self.wanted is None else peak * self.wanted[kept]
        doubt = self.doubt and (self.doubt[0], (peak * gain) ** 2 * self.doubt[1])
        return Trace(peak * self.drive[kept], peak * gain * self.output[kept], wanted, doubt)

    def density(self, less: Array | float = 0.0) -> tuple[Array, Array]:
        """Of the output less some signal, with the likely error added."""
        grid, power = density(self.output - less)
        if self.doubt:
            power = power + np.interp(grid if np.iscomplexobj(self.output) else abs(grid), *self.doubt, period=1)
        return grid, power


class Figures(NamedTuple):
    """Of one drive and its response. None is what the captures cannot tell."""

    aclr_db: float | None  # the stronger adjacent channel's power over the channel's own
    in_band_error_db: float | None  # against the wanted response, at the best constant gain
    drive_papr_db: float  # peak to average power
    output_papr_db: float
    drive_peak: float
    measured: bool  # or else predicted through a model


class Band(NamedTuple):
    """In cycles a sample. A real signal's lies about zero, and so is twice as wide as its highest frequency."""

    centre: float
    width: float
    spacing: float  # to the centre of each adjacent channel

    @classmethod
    def of(cls, x: Array, width: float | None = None, spacing: float | None = None) -> Self:
        grid, power = density(x)
        middle = np.angle(power @ np.exp(2j * np.pi * grid)) / (2 * np.pi) if np.iscomplexobj(x) else 0.0
        occupied = _wrapped(grid[power > EDGE * usual(power)] - middle)
        low, high = occupied.min(), occupied.max()
        width = width or min(float(high - low + 2 * (grid[1] - grid[0])), 1.0)
        return cls(float(middle + (low + high) / 2) if np.iscomplexobj(x) else 0.0, width, spacing or width)

    def holds(self, grid: Array, neighbour: int = 0) -> Array:
        """Which frequencies are in the channel, or in as much of a neighbour as the rate has room for."""
        offsets = _wrapped(grid - self.centre)
        half = self.width / 2 + 1e-9  # an edge that was found lies on the grid, where rounding must not decide
        own = abs(offsets) <= half
        return ~own & (abs(offsets - neighbour * self.spacing) <= half) if neighbour else own

    def aclr_db(self, trace: Trace) -> float | None:
        """None if less than a quarter of an adjacent channel lies below the Nyquist frequency."""
        grid, power = trace.density()
        if self.holds(grid, 1).sum() < self.holds(grid).sum() / 4:
            return None
        return decibels(max(power[self.holds(grid, side)].sum() for side in (-1, 1)) / power[self.holds(grid)].sum())

    def error_db(self, trace: Trace) -> float | None:
        if trace.wanted is None:
            return None
        wanted = trace.wanted - trace.wanted.mean()
        wanted = wanted * (np.vdot(wanted, trace.output) / np.vdot(wanted, wanted))
        (grid, error), (_, power) = trace.density(less=wanted), density(wanted)
        return decibels(error[self.holds(grid)].sum() / power[self.holds(grid)].sum())

    def figures(self, trace: Trace) -> Figures:
        drive_papr, output_papr = (decibels(abs(s).max() ** 2 / np.mean(abs(s) ** 2)) for s in trace[:2])
        peak = float(abs(trace.drive).max())
        return Figures(self.aclr_db(trace), self.error_db(trace), drive_papr, output_papr, peak, not trace.doubt)


def _wrapped(offsets: Array) -> Array:
    return (offsets + 0.5) % 1 - 0.5
