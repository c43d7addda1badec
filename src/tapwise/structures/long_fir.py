"""A long FIR filter that learns a block at a time in the frequency domain, and yet has no latency.

The first partition is convolved directly as samples arrive. The others need only blocks that are already
complete, so their share of the next block's output is ready before it begins.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros, record
from tapwise.engine.blocks import progress
from tapwise.engine.compiler import inline, part
from tapwise.engine.delay_line import delay_line
from tapwise.engine.fourier import FEWEST_BINS, Bins, Fourier, binwise, fourier
from tapwise.engine.lanes import Stretch, Vector
from tapwise.engine.meter import DIVERGED, Meter
from tapwise.engine.vectors import energy, fill, imaginary_unit, is_complex, like, row, rows
from tapwise.structures.fir import FIR
from tapwise.structures.partitioned import Partitions, partitions

MEMORY = 8  # frames over which a bin's power is averaged, if the filter itself spans fewer
LEVELLING = 0.01  # share of the mean power added to every bin, since strong bins leak into weak ones


@inline
def _lay(frame: Array, at: int, source: Array, first: int, stride: int, count: int) -> None:
    """Copy real or complex samples into a frame."""
    for n in range(count):
        frame[at + n] = source[first + n * stride].real
    if is_complex(source):
        for n in range(count):
            frame[frame.size // 2 + at + n] = source[first + n * stride].imag


@inline
def _add_from(frame: Array, at: int, target: Array, first: int, stride: int, count: int) -> None:
    """The reverse of `_lay`, adding to the target."""
    for n in range(count):
        value = like(target, frame[at + n])
        if is_complex(target):
            value += imaginary_unit(target) * frame[frame.size // 2 + at + n]
        target[first + n * stride] += value


@binwise()
def _add_power(spectrum: Bins, total: Stretch) -> None:
    total.store(total + spectrum.power())


@binwise(sums=1)
def _average(spectrum: Bins, usual: Stretch, power: Stretch, rate: Vector) -> Vector:
    """Leave in `power` the greater of itself and its average, so that no onset is stepped over."""
    average = usual + rate * (power - usual)
    usual.store(average)
    power.store(power.at_least(average))
    return power.at_least(average)


@binwise()
def _normalise(error: Bins, power: Stretch, floor: Vector, step: Vector) -> None:
    error.store(error * (step / (power + floor)))


@binwise()
def _correlate(target: Bins, error: Bins, spectrum: Bins) -> None:
    target.store(error.against(spectrum))


@part
class LongFIR(NamedTuple):
    """A process for `adapt_in_blocks`. The taps are the truth; their spectra are formed from them."""

    weights: Array  # (taps, inputs), flat
    direct: FIR  # the first partition of `weights`
    spectra: Partitions
    responses: Array  # the spectra of the other partitions
    transform: Fourier
    errors: Array  # of this block, and zero where it does not learn
    ahead: Array  # the other partitions' output for this block
    power: Array  # of each bin: its average, and the normaliser
    scratch: Array
    flags: Array
    progress: Array
    meter: Meter
    block: int
    step: float
    regulariser: float

    def exchange(self, x: Array, d: Array, y: Array, e: Array, learning: bool) -> int:
        now, meter, samples = self.progress[0], self.meter, len(x)
        if learning:
            samples = meter.admit(x, samples)
            if not samples:
                now.halt = meter.levels[0].halt
                return 0
            meter.listen(rows(x, 0, samples), rows(d, 0, samples))
        if not self.flags[0].prepared:
            self.prepare_block()
        self.direct.respond(rows(x, 0, samples), rows(y, 0, samples))
        filled, sound = now.filled, True
        for n in range(samples):
            y[n, 0] += self.ahead[filled + n]
            e[n, 0] = d[n, 0] - y[n, 0]
        if learning:
            for n in range(samples):
                self.errors[filled + n] = e[n, 0]
                sound &= meter.sound(e[n, 0])
            if sound:
                meter.score(rows(e, 0, samples))
            else:
                fill(self.errors, 0)
                now.halt = DIVERGED
        return samples

    def complete(self) -> None:
        line, channels = self.direct.line, self.spectra.channels
        self.spectra.rotate()
        for channel in range(channels):
            frame, oldest = self.spectra.facing(channel), line.head[0] + (line.length - 1) * channels
            _lay(frame, 0, line.buffer, oldest + channel, -channels, line.length)
            self.transform.analyse(frame, frame)
        if energy(self.errors) > 0:
            self.step_down()
            fill(self.errors, 0)
        self.flags[0].prepared = False

    def step_down(self) -> None:
        """One step down the block's gradient, normalised by the input's power in each bin."""
        error, gradient, power = row(self.scratch, 0), row(self.scratch, 1), row(self.power, 1)
        count, channels, length = len(self.spectra.ring), self.spectra.channels, self.direct.line.length
        fill(power, 0)
        for index in range(count):
            _add_power(self.spectra.facing(index), power)
        rate = min(count / channels * self.block / (MEMORY * length), 1.0)
        mean = _average(error, row(self.power, 0), power, rate) / power.size
        floor = LEVELLING * mean + count * length * (self.meter.levels[0].floor + self.regulariser)
        # For white input this is NLMS, but with the block's own length added to the number of weights.
        step = self.step * count * length / (self.weights.size + self.block)
        if not 0 < like(power, step / floor) < np.inf:  # silence
            return
        fill(error, 0)
        _lay(error, length - self.block, self.errors, 0, 1, self.block)
        self.transform.analyse(error, error)
        _normalise(error, power, floor, step)
        for index in range(count):
            _correlate(gradient, error, self.spectra.facing(index))
            self.transform.synthesise(gradient, gradient)
            first, taps = self.taps_of(index)
            _add_from(gradient, 0, self.weights, first, channels, taps)
        self.flags[0].transformed = False

    def prepare_block(self) -> None:
        channels, total = self.spectra.channels, row(self.scratch, 0)
        if not self.flags[0].transformed:
            for index in range(len(self.responses)):
                response = row(self.responses, index)
                first, taps = self.taps_of(channels + index)
                fill(response, 0)
                _lay(response, 0, self.weights, first, channels, taps)
                self.transform.analyse(response, response)
        fill(total, 0)
        self.spectra.accumulate(total, self.responses, 0)
        self.transform.synthesise(total, total)
        fill(self.ahead, 0)
        _add_from(total, self.direct.line.length - self.block, self.ahead, 0, 1, self.block)
        self.flags[0].prepared = self.flags[0].transformed = True

    def taps_of(self, index: int) -> tuple[int, int]:
        """Where in `weights` a row of the partitions starts, and how many taps it has."""
        channels = self.spectra.channels
        start = index // channels * self.block
        return start * channels + index % channels, min(self.block, self.weights.size // channels - start)

    def _begin(self, meter: Meter) -> None:
        self.errors[:] = self.power[:] = self.flags[:] = 0

    def _fitted(self, information: Callable[[], Array], noise: float, samples: int) -> None:
        pass

    def _rest(self) -> None:
        self.direct._rest()
        self.spectra.ring[:] = self.errors[:] = self.flags[:] = self.progress["filled"] = 0

    def _verify(self) -> None:
        self.meter._verify()

    def _state(self) -> State:
        return {
            "taps": self.weights.reshape(-1, self.spectra.channels).T,
            "inputs": self.direct.line._state(),
            "spectra": self.spectra._state(),
            "errors": self.errors,
            "power": self.power[0],
            "levels": self.meter._state(),
        }


def long_fir(whole: FIR, block: int, step: float, meter: Meter, regulariser: float) -> LongFIR:
    """The process that trains the weights of `whole`. `regulariser` is a power for each tap."""
    dtype, real, channels = whole.weights.dtype, whole.weights.real.dtype, whole.line.channels
    length = 2 * max(1 << (block - 1).bit_length(), FEWEST_BINS)
    bins = length if dtype.kind == "c" else length // 2
    count = -(-whole.weights.size // (channels * block))
    return LongFIR(
        weights=whole.weights,
        direct=whole._replace(
            weights=whole.weights[: block * channels], line=delay_line(length, channels, dtype)
        ),
        spectra=partitions(count, channels, bins, real),
        responses=aligned_rows((count - 1) * channels, 2 * bins, real),
        transform=fourier(bins, real),
        errors=aligned_zeros(block, dtype),
        ahead=aligned_zeros(block, dtype),
        power=aligned_rows(2, bins, real),
        scratch=aligned_rows(2, 2 * bins, real),
        flags=record(prepared=bool, transformed=bool),
        progress=progress(),
        meter=meter,
        block=block,
        step=step,
        regulariser=regulariser,
    )
