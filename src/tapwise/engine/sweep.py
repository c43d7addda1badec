"""The block sweep: an exact short cut for FIR filters whose rule is `w += gain * conj(x)`.

One pass over the taps applies the last block's updates and forms the next block's outputs. Within
a block, each output is then corrected for the updates before it with the input's running
correlations, since an update by `gain` changes the output `lag` samples later by `gain * r[lag]`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Part, aligned_zeros
from tapwise.engine.compiler import inline, intrinsic, part
from tapwise.engine.drivers import NarrowLoop
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.meter import Meter
from tapwise.engine.registers import Registers, Variable, Vector, arrays, lane_count, require_length, two_chains
from tapwise.engine.scalars import like, square, times
from tapwise.engine.vectors import add, copy, energy, fill, lanes, register, set_scaled, span

LONGEST_BLOCK = 16
FADE = 1 / 256  # running sums are formed anew once the power falls this far, before rounding shows


@intrinsic
def _pass(typing_context: Any, weights: Any, gains: Any, x: Any, stride: Any, outputs: Any, heading: Any) -> Any:
    """With B lanes and window k starting at x[k * stride]:
    weights += sum_k gains[k] * conj(window B + k, as the heading steers it);
    then outputs[k] = weights . window k.

    Window B + k is window k moved along by whole registers, so going through the taps backwards lets
    each load serve twice. The weights must be padded with zeros to a whole register.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = lane_count(weights.dtype)
        registers = Registers(context, builder, weights.dtype, block)
        index, stride = registers.index, values[3]
        w, g, data, out = arrays(context, builder, signature, values)
        shift = builder.mul(stride, index(block))
        padded = builder.and_(builder.add(w.nitems, index(block - 1)), index(-block))
        reach = builder.add(padded, builder.sub(builder.add(shift, shift), stride))
        require_length(context, builder, data.nitems, reach)
        factors = [registers.element(g.data, index(k)) for k in range(block)]
        totals = [Variable(registers) for _ in range(block)]

        def backwards(high: Any, low: Any, update: bool, output: bool) -> None:
            top, down = builder.sub(high, index(block)), index(-block)
            with cgutils.for_range_slice(builder, top, builder.sub(low, index(1)), down, inc=False) as (at, _):
                windows = [
                    registers.load(data.data, builder.add(at, builder.mul(stride, index(k)))) for k in range(block)
                ]
                if output:
                    current = registers.load(w.data, at)
                    for total, window in zip(totals, windows, strict=True):
                        total.add(current * window)
                if update:
                    behind = builder.sub(at, shift)
                    moved: Vector = registers.load(w.data, behind)
                    steered = (heading.instance_class._bearings(window).conjugate() for window in windows)
                    terms = [factor * window for factor, window in zip(factors, steered, strict=True)]
                    moved = two_chains([moved, *terms[::-1]])  # the newest gains last
                    if not output:
                        inside = registers.first(builder.sub(w.nitems, behind))
                        moved = Vector(registers, builder.select(inside, moved.value, registers.type(None)))
                    registers.store(w.data, behind, moved)

        longer = builder.icmp_signed(">", padded, shift)
        backwards(builder.add(padded, shift), builder.select(longer, padded, shift), True, False)
        backwards(padded, shift, True, True)
        backwards(builder.select(longer, shift, padded), index(0), False, True)
        registers.store(out.data, index(0), registers.totals([total.get() for total in totals]))
        return context.get_dummy_value()

    return types.none(weights, gains, x, types.intp, outputs, heading), emit


@lanewise()
def _slide(sums: Stretch, newest: Vector, ahead: Stretch, oldest: Vector, behind: Stretch) -> None:
    sums.store(sums + newest.conjugate() * ahead - oldest.conjugate() * behind)


@lanewise()
def _correct(outputs: Stretch, gain: Vector, correlations: Stretch) -> None:
    outputs.store(outputs.moved_up() + gain * correlations.moved_up())


@inline
def _move_window(correlations: Array, buffer: Array, at: int, size: int, channels: int, heading: Part) -> None:
    """Running sums: the sample at `at` enters the window, and the one `size` beyond it leaves."""
    now = lanes(buffer) - 1
    if channels == 1:
        ahead, behind = span(buffer, at - now, now + 1), span(buffer, at + size - now, now + 1)
        _slide(correlations, heading.bearing(ahead, now), ahead, heading.bearing(behind, now), behind)
        return
    for channel in range(channels):
        ahead = span(buffer, at + channel - now * channels, size + now * channels + 1)
        newest, oldest = heading.bearing(ahead, now * channels), heading.bearing(ahead, now * channels + size)
        for lane in range(now + 1):
            correlations[lane] += newest.conjugate() * ahead[lane * channels]
            correlations[lane] -= oldest.conjugate() * ahead[lane * channels + size]


@part
class BlockSweep(NamedTuple):
    gains: Array  # of the last block, newest first

    def confirm(self, fir: Part, signals: tuple[Array, ...]) -> None:
        pass

    def sweep(self, fir: Part, rule: Part, meter: Meter, signals: tuple[Array, ...], start: int, stop: int) -> int:
        """Learn from as many samples as it safely can, and return where it stopped."""
        x, samples, block = signals[0], stop - start, lanes(self.gains)
        if 2 * samples < block + 2:
            return start
        d, y, e = (span(signals[1], start, samples), span(signals[2], start, samples), span(signals[3], start, samples))
        taps, channels, buffer = fir.synapses(), x.shape[1], fir.line.buffer
        heading, constant, lever = rule.heading, like(taps, 0), like(taps, 0)
        if fir.constant.size:
            constant, lever = fir.constant[0], heading.bearing(fir.constant, 0)
        fir.take(x, start, samples)
        at = fir.line.head[0] + samples * channels  # the window of the sample before

        # In both registers the top lane is the present sample, and each lower lane is one sample later.
        now, outputs, correlations = block - 1, register(taps), register(taps)
        gains = span(self.gains, 0, block)
        for lag in range(block):
            gains[now - lag] = heading.effect(span(buffer, at - lag * channels, taps.size), span(buffer, at, taps.size))
        copy(correlations, gains)
        add(correlations, constant * lever)
        fill(gains, 0)

        power = loudest = energy(span(buffer, at, taps.size)) + square(constant)
        kept = 1.0  # the true weights are `kept` times the stored ones
        bias = fir.weights[0] if fir.constant.size else like(taps, 0)
        n, running = np.uintp(0), True  # unsigned, to spare the tests for a negative index
        while True:
            windows = span(buffer, at - block * channels, taps.size + (2 * channels + 1) * block)
            _pass(taps, gains, windows, channels, outputs, heading)
            if not running:
                break
            fill(gains, 0)
            add(outputs, bias * constant)
            output = outputs[now]
            for k in range(now, -1, -1):
                overlap = correlations[now - 1]
                place = at - (block - k) * channels
                _move_window(correlations, buffer, place, taps.size, channels, heading)
                if heading.bends():
                    for channel in range(channels):
                        window = span(buffer, place + channel, taps.size + 1)
                        power += square(window[0]) - square(window[taps.size])
                else:
                    power = correlations[now].real
                loudest = max(loudest, power)
                if rule.leaks():
                    output = times(output, kept)
                error = d[n] - output
                running = meter.sound(error) & (power >= FADE * loudest)
                if not running:
                    break
                gain, running = rule.step_for(rule.loss.influence(error, meter), power, overlap, meter)
                if not running:
                    break
                if rule.leaks():
                    kept *= rule.retention(power, meter)
                    gain = times(gain, 1 / kept)
                gains[k], y[n], e[n] = gain, output, error
                bias += gain * lever
                n += np.uintp(1)
                running = bool(np.intp(n) < samples)
                if not running:
                    break
                output = outputs[now - 1] + gain * correlations[now - 1]  # sooner than through the register
                _correct(outputs, gain, correlations)
            at -= block * channels
        if fir.constant.size:
            fir.weights[0] = bias
        if rule.leaks():
            set_scaled(fir.weights, kept, fir.weights)
        fir.line.retreat(samples - np.intp(n))
        return int(start + np.intp(n))


class NarrowSweep(BlockSweep):
    confirm = NarrowLoop.confirm  # type: ignore[assignment]


def block_sweep(dtype: DTypeLike, inputs: int) -> BlockSweep:
    return (NarrowSweep if inputs == 1 else BlockSweep)(aligned_zeros(LONGEST_BLOCK, dtype))
