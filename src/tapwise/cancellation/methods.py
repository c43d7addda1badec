"""The three ways of cancelling a file: the echo canceller, multichannel RLS, and the removal of hum.

A file can be read twice, so each first learns from its opening. The result is then clean from the start.
"""

import copy
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from tapwise.cancellation.continuation import FITTED, continued
from tapwise.cancellation.hum import find_tones, hum_in, without_outliers
from tapwise.cancellation.inputs import PIECE, Inputs
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count
from tapwise.filters.echo import EchoCanceller
from tapwise.filters.linear import RLS
from tapwise.fitting.linear import lagged_products
from tapwise.fitting.records import Record

DRIFT_ALLOWED = 200e-6  # the canceller looks far enough ahead to follow this for the whole file
FARTHEST_AHEAD = 1.0  # seconds, for drift
EARLIEST = 10.0  # seconds, in all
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
    """A filter, on signals without the offsets that the opening has. The signal gets its own back."""

    model: Any
    learning = True
    mean_output: Array | float = 0.0  # for the part of the references' means that is signal and not offset

    def __init__(self, inputs: Inputs) -> None:
        x, d = inputs.opening
        self.x_offset, self.d_offset, self.gains = x.mean(0), d.mean(0), np.ones(x.shape[1])

    def results(self, inputs: Inputs, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        early, held = self.model.latency, inputs.opening[1][:0]  # results that precede the recording, and its samples
        for d, removed in self.outputs(inputs.blocks(), most):
            held, removed, early = np.concatenate([held, d]), removed[early:], max(early - len(removed), 0)
            yield removed, held[: len(removed)] - removed
            held = held[len(removed) :]

    def outputs(self, blocks: Blocks, most: int | None) -> Iterator[tuple[Array, Array]]:
        """Each block of the signal, with the filter's output. That is late, so more of it follows the last."""
        recent = np.zeros((0, len(self.gains)))
        for x, d in blocks:
            x = self.scaled(x)
            recent = np.concatenate([recent, x])[-FITTED:]
            for start in range(0, len(x), most or len(x)):
                part = slice(start, start + (most or len(x)))
                yield d[part], self.output(x[part], d[part], self.learning)
                self.observe()
        x = continued(recent, self.model.latency)
        yield d[:0], self.output(x, np.zeros((len(x), d.shape[1])), False)

    def output(self, x: Array, d: Array, learning: bool) -> Array:
        return self.mean_output + self.model.adapt(x, d - self.d_offset, learn=None if learning else False).output

    def energy_left(self, inputs: Inputs) -> float:
        """By a copy of the filter, in up to RACED_BLOCKS of the file."""
        results, offset = islice(copy.deepcopy(self).results(inputs), RACED_BLOCKS), inputs.opening[1].mean(0)
        return sum(np.sum(abs(cleaned - offset) ** 2) for _, cleaned in results)

    def scaled(self, x: Array) -> Array:
        return self.gains * (x - self.x_offset)

    def observe(self) -> None:
        pass


class Acoustic(Adaptive):
    name = "EchoCanceller"

    def __init__(self, inputs: Inputs, rate: float, tail: float | None, delay: int, suppress: bool) -> None:
        super().__init__(inputs)
        self.d_offset = (
            0 * self.d_offset
        )  # the canceller leaves it alone, and must see full scale and mutes as they are
        self.x_offset = _own_offset(inputs.opening[0])
        ahead = round(min(DRIFT_ALLOWED * (inputs.signal.length or 600 * rate), FARTHEST_AHEAD * rate))
        ahead = max(min(ahead, delay + int(EARLIEST * rate)), 0)
        tail = EchoCanceller.tail if tail is None else tail
        self.model = EchoCanceller(rate, tail=tail, delay=delay - ahead, suppress=suppress)
        self.label = f"Echo canceller with a tail of {tail * rate / (inputs.rate or rate) * 1000:g} ms"
        self.label += ", and suppressor" * suppress
        self.delays = np.full(len(self.gains), np.nan)
        x, d = (signal[: int(REHEARSAL * rate) + abs(delay)] for signal in inputs.opening)
        self.model.adapt(self.scaled(x), d)
        self.model.restart()

    def observe(self) -> None:
        """Keep the last that was known: a recording may end while no echo is being cancelled."""
        found = np.atleast_2d(self.model.echo_delay) * self.model.rate
        self.delays = np.where(np.isnan(found[0]), self.delays, found[0])
        if not np.isnan(found).all():
            self.drift_ppm = float(np.mean(self.model.drift_ppm))


class LeastSquares(Adaptive):
    name = "RLS"

    def __init__(self, inputs: Inputs, taps: int | None, delay: int) -> None:
        super().__init__(inputs)
        x, d = (signal[: FIT_SAMPLES + abs(delay)] for signal in inputs.opening)
        references, usable = x.shape[1], max(len(x) - abs(delay), 0)
        most = usable // (SAMPLES_PER_WEIGHT * references)
        taps = max(min(TAPS, most), 1) if taps is None else taps
        check_count("--taps", taps, 1, 4096)
        if taps > most:
            needed = SAMPLES_PER_WEIGHT * references * taps
            raise ValueError(f"{references * taps:,} weights need {needed:,} samples, but there are {usable:,}")
        delay -= taps // 4  # sensors on one body or circuit may lead each other as well as lag
        self.gains = 1 / np.where(x.std(0) > 0, x.std(0), 1.0)  # references may come in different units
        x, d = self.scaled(x), d - self.d_offset
        self.model = RLS(taps, forgetting=1 - 1 / (MEMORY_PER_WEIGHT * references * taps), delay=delay)
        self.model.fit(x, d, ridge=RIDGE).restart()
        self.left = d - self.model.predict(x)
        by_chance = self.gains * (self.x_offset - _own_offset(inputs.opening[0]))
        self.mean_output = self.model.weights.reshape(d.shape[1], references, taps).sum(2) @ by_chance
        self.model.filter(continued(x[:FITTED][::-1], taps + max(delay, 0))[::-1])
        if len(x) == len(inputs.opening[0]):  # the fit saw all, so tracking has to earn the noise that it adds
            self.learning = self.energy_left(inputs) < np.sum(abs(self.left - self.mean_output) ** 2)
        self.label = f"RLS with {taps} tap{'s' * (taps > 1)} on each reference"

        x, d = Record(x - x.mean(0), d[:, :1]).aligned(delay)
        products = abs(lagged_products(x, d, taps))[:, :, 0]
        chance = x.std(0) * d.std() * len(x) ** 0.5
        self.delays = np.where(products.max(0) > 5 * chance, products.argmax(0) + delay, np.nan)


def _own_offset(x: Array) -> Array:
    """Each channel's mean, or zero if the swings of the means of its parts could explain it."""
    means = np.array([part.mean(0) for part in np.array_split(x, min(len(x), 16))])
    return np.where(abs(x.mean(0)) > 4 * means.std(0) / len(means) ** 0.5, x.mean(0), 0)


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


def without_hum(x: Array, d: Array) -> tuple[Array, Array, list[float]]:
    """The references without their tones, the signal without the hum of those, and their frequencies."""
    rests, found = [], list[float]()
    for reference in map(without_outliers, x.T):
        tones, rest = find_tones(reference)
        rests.append(rest)
        for tone in tones:
            if not np.isclose(found, tone, rtol=0.01, atol=0).any():  # three phases of one supply are one tone
                d = d - hum_in(d, reference, tone)
                found.append(tone)
    return np.column_stack(rests), d, found
