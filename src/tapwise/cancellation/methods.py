"""The ways of cancelling a file: the echo canceller and the removal of hum, and in `sensors` multichannel RLS.

A file can be read twice, so each first learns from its opening. The result is then clean from the start.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tapwise.cancellation.conditioning import own_offset
from tapwise.cancellation.continuation import continued
from tapwise.cancellation.hum import without_hum, without_mains
from tapwise.cancellation.inputs import PIECE, Inputs
from tapwise.engine.arrays import Array
from tapwise.filters.echo import EARLIEST, EchoCanceller
from tapwise.io.blocks import BLOCK

DRIFT_ALLOWED = 200e-6  # the canceller looks far enough ahead to follow this for the whole file
FARTHEST_AHEAD = 1.0  # seconds, for drift
REHEARSAL = 8.0  # seconds
OVERLAP = PIECE // 8  # of the pieces in which hum is found

Pieces = Iterable[tuple[Array, Array]]  # of the references and the signal


class Method:
    """A way of cancelling, and what it has found. `delays` is in samples, for each reference, and NaN for none."""

    name: str
    label: str
    delays: Array
    drift_ppm: float | None = None
    tones: tuple[float, ...] = ()  # in cycles a sample

    def results(self, pieces: Pieces, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        """Blocks of what was removed and what is left. Findings are renewed at least every `most` samples."""
        raise NotImplementedError

    def rehearse(self, piece: tuple[Array, Array]) -> Array:
        """What a copy leaves of the record's first piece."""
        return np.concatenate([left for _, left in copy.deepcopy(self).results([piece])])


class Adaptive(Method):
    """A filter, which learns from `conditioned` signals. Its output is subtracted from the signal as it was."""

    model: Any
    learning = True
    mean_output: Array | float = 0.0  # for the part of the references' means that is signal and not offset

    def conditioned(self, x: Array, d: Array) -> tuple[Array, Array, Array]:
        """The filter's input and target, and a mask of the samples to learn from."""
        raise NotImplementedError

    def results(self, pieces: Pieces, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        early, held = self.model.latency, None  # results that precede the recording, and its samples
        for d, removed in self.outputs(pieces, most):
            held = d if held is None else np.concatenate([held, d])
            removed, early = removed[early:], max(early - len(removed), 0)
            yield removed, held[: len(removed)] - removed
            held = held[len(removed) :]

    def outputs(self, pieces: Pieces, most: int | None) -> Iterator[tuple[Array, Array]]:
        """Each block of the signal, with the filter's output. That is late, so more of it follows the last."""
        for references, d in pieces:
            x, target, good = self.conditioned(references, d)
            step = most or BLOCK
            for start in range(0, len(x), step):
                part = slice(start, start + step)
                yield d[part], self.output(x[part], target[part], good[part] & self.learning)
                self.observe()
        x = continued(x, self.model.latency)
        yield d[:0], self.output(x, np.zeros((len(x), d.shape[1])), False)

    def output(self, x: Array, d: Array, learn: Array | bool) -> Array:
        return self.mean_output + self.model.adapt(x, d, learn=learn).output

    def observe(self) -> None:
        pass


class Acoustic(Adaptive):
    name = "EchoCanceller"

    def __init__(self, inputs: Inputs, rate: float, tail: float | None, delay: int, suppress: bool) -> None:
        self.x_offset = own_offset(inputs.opening[0])
        ahead = round(min(DRIFT_ALLOWED * inputs.signal.length, FARTHEST_AHEAD * rate))
        ahead = max(min(ahead, delay + int(EARLIEST * rate)), 0)
        tail = EchoCanceller.tail if tail is None else tail
        self.model = EchoCanceller(rate, tail=tail, delay=delay - ahead, suppress=suppress, low_latency=False)
        self.label = f"Echo canceller with a tail of {tail * rate / (inputs.rate or rate) * 1000:g} ms"
        self.label += ", and suppressor" * suppress
        self.delays = np.full(len(self.x_offset), np.nan)
        x, d = (signal[: int(REHEARSAL * rate) + abs(delay)] for signal in inputs.opening)
        self.model.adapt(x - self.x_offset, d)
        self.model.restart()

    def conditioned(self, x: Array, d: Array) -> tuple[Array, Array, Array]:
        """The canceller must see the microphone's full scale and its mutes as they are."""
        return x - self.x_offset, d, np.ones(len(d), bool)

    def observe(self) -> None:
        """Keep the last that was known: a recording may end while no echo is being cancelled."""
        found = np.atleast_2d(self.model.echo_delay) * self.model.rate
        self.delays = np.where(np.isnan(found[0]), self.delays, found[0])
        if not np.isnan(found).all():
            self.drift_ppm = float(np.mean(self.model.drift_ppm))


class Hum(Method):
    name, label = "Hum", "Hum remover, for a tone and its harmonics"

    def __init__(self, references: int, rate: float | None) -> None:
        self.delays, self.rate = np.full(references, np.nan), rate

    def results(self, pieces: Pieces, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        """Each piece is solved with the end of the one before, and the two estimates are cross-faded there."""
        before = None
        for piece in pieces:
            if before is None:
                (x, d), before = piece, piece[1][:0]
            else:
                x, d = np.concatenate([x[-OVERLAP:], piece[0]]), np.concatenate([d[-OVERLAP:], piece[1]])
            left, tones = without_hum(x, d) if x.size else without_mains(d, self.rate or 1)
            hum, self.tones = d - left, self.tones or tuple(tone / (2 * np.pi) for tone in tones)
            fade = np.linspace(1, 0, len(before))[:, None]
            hum[: len(before)] += fade * (before - hum[: len(before)])
            yield hum[:-OVERLAP], (d - hum)[:-OVERLAP]
            before = hum[-OVERLAP:]
        yield hum[-OVERLAP:], (d - hum)[-OVERLAP:]
