"""The three ways of cancelling a file: the echo canceller, multichannel RLS, and the removal of hum.

A file can be read twice, so each first learns from its opening. The result is then clean from the start.
"""

import copy
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from tapwise.cancellation.conditioning import own_offset, without_baseline, without_outliers
from tapwise.cancellation.continuation import FITTED, continued
from tapwise.cancellation.hum import without_hum
from tapwise.cancellation.inputs import PIECE, Inputs
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count
from tapwise.filters.echo import EARLIEST, EchoCanceller
from tapwise.filters.linear import RLS
from tapwise.fitting.linear import lagged_products
from tapwise.fitting.records import Record

DRIFT_ALLOWED = 200e-6  # the canceller looks far enough ahead to follow this for the whole file
FARTHEST_AHEAD = 1.0  # seconds, for drift
REHEARSAL = 8.0  # seconds
TAPS = 16
FIT_SAMPLES = 1 << 16
RIDGE = 1e-6  # a narrow reference leaves most of the taps undetermined
SAMPLES_PER_WEIGHT = 10  # with fewer, a filter would fit the wanted signal away too
MEMORY_PER_WEIGHT = 200  # samples; tracking then adds noise 26 dB below the wanted signal
RACED_BLOCKS = 64
OVERLAP = PIECE // 8  # of the pieces in which hum is found

Blocks = Iterable[tuple[Array, Array]]


class Method:
    """A way of cancelling, and what it has found. `delays` is in samples, for each reference, and NaN for none."""

    name: str
    label: str
    delays: Array
    drift_ppm: float | None = None
    tones: tuple[float, ...] = ()  # in cycles a sample

    def results(self, inputs: Inputs, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        """Blocks of what was removed and what is left. Findings are renewed at least every `most` samples."""
        raise NotImplementedError


class Adaptive(Method):
    """A filter, which learns from `conditioned` signals. Its output is subtracted from the signal as it was."""

    model: Any
    learning = True
    mean_output: Array | float = 0.0  # for the part of the references' means that is signal and not offset

    def conditioned(self, x: Array, d: Array) -> tuple[Array, Array]:
        """The filter's input and target, for a block of the references and the signal."""
        raise NotImplementedError

    def results(self, inputs: Inputs, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        early, held = self.model.latency, inputs.opening[1][:0]  # results that precede the recording, and its samples
        for d, removed in self.outputs(inputs.blocks(), most):
            held, removed, early = np.concatenate([held, d]), removed[early:], max(early - len(removed), 0)
            yield removed, held[: len(removed)] - removed
            held = held[len(removed) :]

    def outputs(self, blocks: Blocks, most: int | None) -> Iterator[tuple[Array, Array]]:
        """Each block of the signal, with the filter's output. That is late, so more of it follows the last."""
        recent = np.zeros((0, len(self.delays)))
        for references, d in blocks:
            x, target = self.conditioned(references, d)
            recent = np.concatenate([recent, x])[-FITTED:]
            for start in range(0, len(x), most or len(x)):
                part = slice(start, start + (most or len(x)))
                yield d[part], self.output(x[part], target[part], self.learning)
                self.observe()
        x = continued(recent, self.model.latency)
        yield d[:0], self.output(x, np.zeros((len(x), d.shape[1])), False)

    def output(self, x: Array, d: Array, learning: bool) -> Array:
        return self.mean_output + self.model.adapt(x, d, learn=None if learning else False).output

    def energy_left(self, inputs: Inputs) -> float:
        """By a copy of the filter, in up to RACED_BLOCKS of the file."""
        results, offset = islice(copy.deepcopy(self).results(inputs), RACED_BLOCKS), inputs.opening[1].mean(0)
        return sum(np.sum(abs(cleaned - offset) ** 2) for _, cleaned in results)

    def observe(self) -> None:
        pass


class Acoustic(Adaptive):
    name = "EchoCanceller"

    def __init__(self, inputs: Inputs, rate: float, tail: float | None, delay: int, suppress: bool) -> None:
        self.x_offset = own_offset(inputs.opening[0])
        ahead = round(min(DRIFT_ALLOWED * (inputs.signal.length or 600 * rate), FARTHEST_AHEAD * rate))
        ahead = max(min(ahead, delay + int(EARLIEST * rate)), 0)
        tail = EchoCanceller.tail if tail is None else tail
        self.model = EchoCanceller(rate, tail=tail, delay=delay - ahead, suppress=suppress, low_latency=False)
        self.label = f"Echo canceller with a tail of {tail * rate / (inputs.rate or rate) * 1000:g} ms"
        self.label += ", and suppressor" * suppress
        self.delays = np.full(len(self.x_offset), np.nan)
        x, d = (signal[: int(REHEARSAL * rate) + abs(delay)] for signal in inputs.opening)
        self.model.adapt(*self.conditioned(x, d))
        self.model.restart()

    def conditioned(self, x: Array, d: Array) -> tuple[Array, Array]:
        """The canceller must see the microphone's full scale and its mutes as they are."""
        return x - self.x_offset, d

    def observe(self) -> None:
        """Keep the last that was known: a recording may end while no echo is being cancelled."""
        found = np.atleast_2d(self.model.echo_delay) * self.model.rate
        self.delays = np.where(np.isnan(found[0]), self.delays, found[0])
        if not np.isnan(found).all():
            self.drift_ppm = float(np.mean(self.model.drift_ppm))


class LeastSquares(Adaptive):
    """If `robust`, it learns without glitches and the signal's baseline, and its first fit is to differences."""

    name = "RLS"

    def __init__(self, inputs: Inputs, taps: int | None, delay: int, robust: bool = False) -> None:
        opening = without_outliers(inputs.opening[0]) if robust else inputs.opening[0]
        x, signal = (each[: FIT_SAMPLES + abs(delay)] for each in (opening, inputs.opening[1]))
        references = x.shape[1]
        taps = _affordable_taps(taps, references, max(len(x) - abs(delay), 0))
        delay -= taps // 4  # sensors on one body or circuit may lead each other as well as lag
        self.robust, self.x_offset, self.d_offset = robust, opening.mean(0), inputs.opening[1].mean(0)
        self.gains = 1 / np.where(x.std(0) > 0, x.std(0), 1.0)  # references may come in different units
        x, d = self.conditioned(x, signal)
        self.model = RLS(taps, forgetting=1 - 1 / (MEMORY_PER_WEIGHT * references * taps), delay=delay)
        fitted = (np.diff(x, axis=0), np.diff(d, axis=0)) if robust else (x, d)
        self.model.fit(*fitted, ridge=RIDGE).restart()
        self.left = signal - self.d_offset - self.model.predict(x)
        by_chance = self.gains * (self.x_offset - own_offset(opening))
        self.mean_output = self.model.weights.reshape(d.shape[1], references, taps).sum(2) @ by_chance
        self.model.filter(continued(x[:FITTED][::-1], taps + max(delay, 0))[::-1])
        self.label = f"RLS with {taps} tap{'s' * (taps > 1)} on each reference"
        self.delays = _strongest_lags(x, d, taps, delay)
        if len(x) == len(opening):  # the fit saw all, so tracking has to earn the noise that it adds
            self.learning = not robust and self.energy_left(inputs) < np.sum(abs(self.left - self.mean_output) ** 2)

    def conditioned(self, x: Array, d: Array) -> tuple[Array, Array]:
        if self.robust:
            return self.gains * (without_outliers(x) - self.x_offset), without_outliers(without_baseline(d))
        return self.gains * (x - self.x_offset), d - self.d_offset


def _affordable_taps(taps: int | None, references: int, samples: int) -> int:
    """Those that were asked for, or up to TAPS."""
    most = samples // (SAMPLES_PER_WEIGHT * references)
    taps = max(min(TAPS, most), 1) if taps is None else taps
    check_count("--taps", taps, 1, 4096)
    if taps > most:
        weights = "one weight needs" if references * taps == 1 else f"{references * taps:,} weights need"
        raise ValueError(f"{weights} {SAMPLES_PER_WEIGHT * references * taps:,} samples, but there are {samples:,}")
    return taps


def _strongest_lags(x: Array, d: Array, taps: int, delay: int) -> Array:
    """Where among the taps each reference correlates best with d's first channel, or NaN if only by chance."""
    x, d = Record(x - x.mean(0), d[:, :1]).aligned(delay)
    products = abs(lagged_products(x, d, taps))[:, :, 0]
    chance = x.std(0) * d.std() * len(x) ** 0.5
    return np.where(products.max(0) > 5 * chance, products.argmax(0) + delay, np.nan)


class Hum(Method):
    name, label = "Hum", "Hum remover, for a tone and its harmonics"

    def __init__(self, references: int, tones: list[float]) -> None:
        self.delays, self.tones = np.full(references, np.nan), tuple(tone / (2 * np.pi) for tone in tones)

    def results(self, inputs: Inputs, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        """Each piece is solved with the end of the one before, and the two estimates are cross-faded there."""
        x, d = (signal[:0] for signal in inputs.opening)
        before = d
        for more_x, more_d in inputs.pieces():
            x, d = np.concatenate([x[-OVERLAP:], more_x]), np.concatenate([d[-OVERLAP:], more_d])
            hum = d - without_hum(x, d)[1]
            fade = np.linspace(1, 0, len(before))[:, None]
            hum[: len(before)] += fade * (before - hum[: len(before)])
            yield hum[:-OVERLAP], (d - hum)[:-OVERLAP]
            before = hum[-OVERLAP:]
        yield before, d[-OVERLAP:] - before
