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


class Figures(NamedTuple):
    """Of one drive and its response. None is what the captures cannot tell."""

    aclr_db: float | None  # the stronger adjacent channel's power over the channel's own
    in_band_error_db: float | None  # against the wanted response, at the best constant gain
    drive_papr_db: float  # peak to average power
    output_papr_db: float
    drive_peak: float
    measured: bool  # or else predicted through a model


class Channel(NamedTuple):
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
        own = abs(offsets) <= self.width / 2
        return ~own & (abs(offsets - neighbour * self.spacing) <= self.width / 2) if neighbour else own

    def aclr_db(self, y: Array) -> float | None:
        """None if less than a quarter of an adjacent channel lies below the Nyquist frequency."""
        grid, power = density(y)
        if self.holds(grid, 1).sum() < self.holds(grid).sum() / 4:
            return None
        return decibels(max(power[self.holds(grid, side)].sum() for side in (-1, 1)) / power[self.holds(grid)].sum())

    def error_db(self, y: Array, wanted: Array) -> float:
        y, wanted = y - y.mean(), wanted - wanted.mean()
        wanted = wanted * (np.vdot(wanted, y) / np.vdot(wanted, wanted))
        (grid, error), (_, power) = density(y - wanted), density(wanted)
        return decibels(error[self.holds(grid)].sum() / power[self.holds(grid)].sum())

    def figures(self, drive: Array, y: Array, wanted: Array | None, measured: bool) -> Figures:
        drive_papr, output_papr = (decibels(abs(s).max() ** 2 / np.mean(abs(s) ** 2)) for s in (drive, y))
        error = None if wanted is None else self.error_db(y, wanted)
        return Figures(self.aclr_db(y), error, drive_papr, output_papr, float(abs(drive).max()), measured)


def _wrapped(offsets: Array) -> Array:
    return (offsets + 0.5) % 1 - 0.5
