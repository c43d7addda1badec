"""A long FIR filter that learns a block at a time in the frequency domain, and yet has no latency.

The first partition is convolved directly as samples arrive. The others need only blocks that are already
complete, so their share of the next block's output is ready before it begins.

Dividing the gradient by each bin's power, as textbooks do, diverges on tones and on voiced speech. Two
things prevent that here: the power is smoothed to the resolution of a partition, and no step goes beyond
the point where the block's own error is least.

A real filter is folded into a complex one of half the length: its later taps become imaginary parts, and
meet the input of as long ago. (The twisted transform has no bin at zero frequency, so it would smear an
offset over all the others.)
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros, record
from tapwise.engine.blocks import progress
from tapwise.engine.compiler import inline, part
from tapwise.engine.delay_line import delay_line
from tapwise.engine.fourier import FEWEST_BINS, Bins, Fourier, add_product, binwise, fourier
from tapwise.engine.lanes import Stretch
from tapwise.engine.masks import ALWAYS
from tapwise.engine.meter import DIVERGED, RUNNING, Meter
from tapwise.engine.registers import Vector
from tapwise.engine.scalars import imaginary_unit, is_complex, like
from tapwise.engine.vectors import add_scaled, energy, fill, inner, row, rows, set_product, set_scaled, span
from tapwise.structures.fir import FIR
from tapwise.structures.frequency.partitioned import Partitions, partitions

MEMORY = 8  # frames over which a bin's power is averaged, if the filter itself spans fewer
LEAKAGE = 4.0  # strong bins leak into weak ones, so each is given the mean power times this over the block


@inline
def _lay(frame: Array, at: int, source: Array, first: int, stride: int, count: int) -> None:
    """Copy real or complex samples into a frame."""
    for n in range(count):
        frame[np.uintp(at + n)] = source[np.uintp(first + n * stride)].real  # unsigned, so never wrapped
    if is_complex(source):
        for n in range(count):
            frame[np.uintp(frame.size // 2 + at + n)] = source[np.uintp(first + n * stride)].imag


@inline
def _lift(frame: Array, at: int, target: Array, first: int, stride: int, count: int) -> None:
    """The reverse of `_lay`."""
    for n in range(count):
        value = like(target, frame[np.uintp(at + n)])
        if is_complex(target):
            value += imaginary_unit(target) * frame[np.uintp(frame.size // 2 + at + n)]
        target[np.uintp(first + n * stride)] = value


@binwise()
def _add_power(total: Bins, spectrum: Bins) -> None:
    total.real.store(total.real + spectrum.power())


@binwise(sums=1)
def _average(power: Bins, usual: Stretch, rate: Vector) -> Vector:
    """Leave in `power` the greater of itself and its average, so that no onset is stepped over."""
    average = usual + rate * (power.real - usual)
    usual.store(average)
    power.real.store(power.real.at_least(average))
    return power.real.at_least(average)


@binwise()
def _normalise(error: Bins, power: Bins, floor: Vector, gain: Vector) -> None:
    error.store(error * (gain / (power.real + floor)))


@binwise()
def _correlate(target: Bins, error: Bins, spectrum: Bins) -> None:
    target.store(error.against(spectrum))


@part
class LongFIR(NamedTuple):
    """A process for `adapt_in_blocks`. The taps are the truth; their spectra are formed from them."""

    weights: Array  # (taps, inputs), flat
    change: Array
    direct: FIR  # the first partition of `weights`
    spectra: Partitions
    responses: Array  # the spectra of the other partitions
    transform: Fourier
    errors: Array  # of this block, and zero where it does not learn
    ahead: Array  # the other partitions' output for this block
    usual_power: Array  # of each bin
    lag_window: Array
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
            samples = meter.admit(x, ALWAYS)
            if not samples:
                now.halt = meter.levels[0].halt
                return 0
        if not self.flags[0].prepared:
            self.prepare_block()
        self.direct.respond(rows(x, 0, samples), rows(y, 0, samples))
        filled, sound = now.filled, True
        for n in range(samples):
            y[n, 0] += self.ahead[filled + n]
            e[n, 0] = d[n, 0] - y[n, 0]
        if not learning:
            return samples
        for n in range(samples):
            self.errors[filled + n] = e[n, 0]
            sound &= meter.sound(e[n, 0])
        if not sound:
            samples = self.screen(x, d, y, e, samples)
        meter.listen(rows(x, 0, samples), rows(d, 0, samples), ALWAYS)
        if not now.halt:
            meter.score(rows(e, 0, samples), ALWAYS)
            now.halt = meter.levels[0].halt
        return samples

    def screen(self, x: Array, d: Array, y: Array, e: Array, samples: int) -> int:
        """Withhold the bursts among these samples. Returns how many are taken, which is fewer after a halt."""
        now, meter = self.progress[0], self.meter
        for n in range(samples):
            verdict = meter.examine(rows(x, n, 1), rows(d, n, 1), ALWAYS, row(e, n))
            if verdict == RUNNING:
                continue
            self.errors[now.filled + n] = 0
            if verdict == DIVERGED or meter.withhold(verdict, row(d, n), row(y, n), row(e, n)):
                fill(self.errors, 0)
                self.direct.line.retreat(samples - n - 1)
                now.halt = verdict
                return n + 1
        return samples

    def complete(self) -> None:
        line, channels = self.direct.line, self.spectra.channels
        self.spectra.rotate()
        for channel in range(channels):
            frame, length = self.spectra.facing(channel), self.usual_power.size
            oldest = line.head[0] + (length - 1) * channels + channel
            _lay(frame, 0, line.buffer, oldest, -channels, length)
            if not is_complex(self.weights):
                _lay(frame, length, line.buffer, oldest + len(self.spectra.ring) * self.block, -channels, length)
                set_scaled(span(frame, length, length), -1, span(frame, length, length))
            self.transform.analyse(frame, frame)
        if energy(self.errors) > 0 and self.weigh_errors():
            self.step_down()
        fill(self.errors, 0)
        self.flags[0].prepared = False

    def weigh_errors(self) -> bool:
        """Put the errors' spectrum, divided by the input's power, in the scratch. False in silence."""
        error, power = row(self.scratch, 0), row(self.scratch, 1)
        count, length = len(self.spectra.ring), self.usual_power.size
        terms = count * length * (1 if is_complex(self.weights) else 2)  # samples in each bin's power
        fill(power, 0)
        for index in range(count):
            _add_power(power, self.spectra.facing(index))
        rate = min(count / self.spectra.channels * self.block / (MEMORY * length), 1.0)
        mean = _average(power, self.usual_power, rate) / length
        floor = LEAKAGE / self.block * mean + terms * (self.meter.levels[0].floor + self.regulariser)
        # For white input this is NLMS, but with the block's own length added to the number of weights.
        gain = terms / (self.weights.size + self.block)
        if not 0 < like(power, gain / floor) < np.inf:
            return False
        self.transform.synthesise(power, power)
        set_product(power, power, self.lag_window)
        self.transform.analyse(power, power)
        fill(error, 0)
        _lay(error, length - self.block, self.errors, 0, 1, self.block)
        self.transform.analyse(error, error)
        _normalise(error, power, floor, gain)
        return True

    def step_down(self) -> None:
        error, frame, effect = row(self.scratch, 0), row(self.scratch, 1), row(self.scratch, 2)
        fill(effect, 0)
        for index in range(len(self.spectra.ring)):
            _correlate(frame, error, self.spectra.facing(index))
            self.transform.synthesise(frame, frame)
            for plane in range(1 if is_complex(self.weights) else 2):
                first, taps = self.taps_of(index + plane * len(self.spectra.ring))
                _lift(frame, plane * frame.size // 2, self.change, first, self.spectra.channels, taps)
            self.respond_with(frame, self.change, index)
            add_product(effect, frame, self.spectra.facing(index))
        self.output_of(effect)
        best = inner(self.errors, self.ahead).real / energy(self.ahead)
        if best > 0:  # and not NaN
            add_scaled(self.weights, self.step * min(best, 1.0), self.change)
            self.flags[0].transformed = False

    def prepare_block(self) -> None:
        if not self.flags[0].transformed:
            for index in range(len(self.responses)):
                self.respond_with(row(self.responses, index), self.weights, self.spectra.channels + index)
        total = row(self.scratch, 0)
        fill(total, 0)
        self.spectra.accumulate(total, self.responses, 0)
        self.output_of(total)
        self.flags[0].prepared = self.flags[0].transformed = True

    def respond_with(self, response: Array, weights: Array, index: int) -> None:
        """Form the spectrum of one row of the partitions."""
        fill(response, 0)
        for plane in range(1 if is_complex(weights) else 2):
            first, taps = self.taps_of(index + plane * len(self.spectra.ring))
            _lay(response, plane * response.size // 2, weights, first, self.spectra.channels, taps)
        self.transform.analyse(response, response)

    def output_of(self, products: Array) -> None:
        """Overlap-save, into `ahead`."""
        self.transform.synthesise(products, products)
        _lift(products, self.usual_power.size - self.block, self.ahead, 0, 1, self.block)

    def taps_of(self, index: int) -> tuple[int, int]:
        """Where in `weights` a row of the partitions starts, and how many taps it has, if any."""
        channels = self.spectra.channels
        start = index // channels * self.block
        return start * channels + index % channels, min(self.block, self.weights.size // channels - start)

    def _begin(self, meter: Meter) -> None:
        self.errors[:] = self.usual_power[:] = 0
        self.flags[0]["prepared"] = self.flags[0]["transformed"] = False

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
            "power": self.usual_power,
            "levels": self.meter._state(),
        }


def long_fir(whole: FIR, block: int, step: float, meter: Meter, regulariser: float) -> LongFIR:
    """The process that trains the weights of `whole`. `regulariser` is a power for each tap."""
    dtype, real, channels = whole.weights.dtype, whole.weights.real.dtype, whole.line.channels
    bins = max(2 << (block - 1).bit_length(), FEWEST_BINS)
    folded, every = dtype.kind != "c", -(-whole.weights.size // (channels * block))
    count = -(-every // 2) if folded else every
    lags = np.minimum(np.arange(bins), bins - np.arange(bins))
    triangle = np.maximum(1 - lags / block, 0)
    line = delay_line(bins + folded * count * block, channels, dtype)
    direct = whole._replace(weights=whole.weights[: block * channels], line=line)
    return LongFIR(
        weights=whole.weights,
        change=aligned_zeros(whole.weights.size, dtype),
        direct=direct,
        spectra=partitions(count, channels, bins, real),
        responses=aligned_rows(min(count, every - 1) * channels, 2 * bins, real),
        transform=fourier(bins, real, twisted=False),
        errors=aligned_zeros(block, dtype),
        ahead=aligned_zeros(block, dtype),
        usual_power=aligned_zeros(bins, real),
        lag_window=np.append(triangle, triangle * (not folded)).astype(real),
        scratch=aligned_rows(3, 2 * bins, real),
        flags=record(prepared=bool, transformed=bool),
        progress=progress(),
        meter=meter,
        block=block,
        step=step,
        regulariser=regulariser,
    )
