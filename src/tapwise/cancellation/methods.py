"""The two ways of cancelling: the echo canceller for sound, and multichannel RLS for all else.

A file can be read twice, so both first learn from its opening. The result is then clean from the start.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tapwise.cancellation.inputs import Inputs
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count, check_number
from tapwise.filters.echo import HIGHEST_RATE, LOWEST_RATE, EchoCanceller
from tapwise.filters.linear import RLS
from tapwise.fitting.linear import lagged_products
from tapwise.fitting.records import Record
from tapwise.structures.levels import large_offset

DRIFT_ALLOWED = 200e-6  # the canceller looks far enough ahead to follow this for the whole file
FARTHEST_AHEAD = 1.0  # seconds
REHEARSAL = 8.0  # seconds
TAPS = 16
RIDGE = 1e-6  # a pure hum leaves most of the taps undetermined
SAMPLES_PER_WEIGHT = 10  # with fewer, a filter would fit the wanted signal away too
MEMORY_PER_WEIGHT = 200  # samples; tracking then adds noise 26 dB below the wanted signal


class Method:
    """A filter, and what it has found. `delays` is in samples, (signals, references), and NaN for none."""

    model: Any
    label: str
    delays: Array
    drift_ppm: float | None = None
    gains: Array | float = 1.0  # on the references

    def results(self, inputs: Inputs, piece: int | None = None) -> Iterator[Any]:
        """The filter's results, `latency` late, with findings renewed at least every `piece` samples."""
        for x, d in inputs.blocks():
            size = piece or len(x)
            for start in range(0, len(x), size):
                result = self.model.adapt(self.gains * x[start : start + size], d[start : start + size])
                self.observe()
                yield result
        yield self.model.flush()

    def observe(self) -> None:
        pass


class Acoustic(Method):
    def __init__(self, inputs: Inputs, rate: float, tail: float | None, delay: int) -> None:
        length = inputs.signal.length or 600 * rate
        ahead = round(min(DRIFT_ALLOWED * length, FARTHEST_AHEAD * rate))
        tail = EchoCanceller.tail if tail is None else tail
        self.model = EchoCanceller(rate, tail=tail, delay=delay - ahead)
        self.label = f"Echo canceller with a tail of {1000 * tail:g} ms"
        self.delays = np.full((1, 1), np.nan)
        for x, d in inputs.blocks():
            self.model.adapt(x, d)
            if self.model.samples >= REHEARSAL * rate:
                break
        self.model.restart()

    def observe(self) -> None:
        """Keep the last that was known: a recording may end while no echo is being cancelled."""
        found = np.atleast_2d(self.model.echo_delay) * self.model.rate
        self.delays = np.where(np.isnan(found), self.delays, found)
        if not np.isnan(found).all():
            self.drift_ppm = float(np.mean(self.model.drift_ppm))


class LeastSquares(Method):
    def __init__(self, inputs: Inputs, taps: int | None, delay: int) -> None:
        x, d = next(inputs.blocks())
        references, usable = x.shape[1], max(len(x) - abs(delay), 0)
        most = usable // (SAMPLES_PER_WEIGHT * references)
        taps = max(min(TAPS, most), 1) if taps is None else taps
        check_count("--taps", taps, 1, 4096)
        if taps > most:
            needed = SAMPLES_PER_WEIGHT * references * taps
            raise ValueError(f"{references * taps:,} weights need {needed:,} samples, but there are {usable:,}")
        delay -= taps // 4  # sensors on one body or circuit may lead each other as well as lag
        memory = MEMORY_PER_WEIGHT * references * taps
        self.gains = 1 / np.where(x.std(0) > 0, x.std(0), 1.0)  # references may come in different units
        # Offsets would dominate the fit, but a bias would take the signal's own away if the references have none.
        self.model = RLS(taps, forgetting=1 - 1 / memory, delay=delay, bias=bool(large_offset(x).any()))
        self.model.fit(self.gains * x, d, ridge=RIDGE).restart()
        self.label = f"RLS with {taps} tap{'s' * (taps > 1)} on each reference"

        x, d = Record(x - x.mean(0), d.reshape(len(d), -1)).aligned(delay)
        products = abs(lagged_products(x, d, taps))
        chance = np.outer(x.std(0), d.std(0)) * len(x) ** 0.5
        self.delays = np.where(products.max(0) > 5 * chance, products.argmax(0) + delay, np.nan).T


def choose_method(inputs: Inputs, taps: int | None, tail: float | None, delay: float) -> Method:
    """`delay` is in seconds, or in samples if the rate is not known."""
    rate = inputs.rate
    check_number("--delay", delay, -1e6, 1e6)
    samples = round(delay * (rate or 1))
    if taps is None and rate and LOWEST_RATE <= rate <= HIGHEST_RATE and not inputs.is_complex:
        return Acoustic(inputs, rate, tail, samples)
    if tail is not None:
        raise ValueError(
            f"--tail is for real signals at {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz, without --taps; "
            "here the length is set by --taps"
        )
    return LeastSquares(inputs, taps, samples)
