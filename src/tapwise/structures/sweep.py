"""The block sweep: an exact short cut for FIR filters whose rule is `w += gain * conj(x)`.

One pass over the taps applies the last block's updates and forms the next block's outputs. Within
a block, each output is then corrected for the updates before it with the input's running
correlations, since an update by `gain` changes the output `lag` samples later by `gain * r[lag]`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import intrinsic, part
from tapwise.engine.drivers import confirm_narrow
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.masks import learns, within
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Signals
from tapwise.engine.registers import Registers, Variable, Vector, arrays, lane_count, require_length
from tapwise.engine.scalars import like, square, times
from tapwise.engine.vectors import add, copy, energy, fill, lanes, register, row, set_scaled, span
from tapwise.rules.directions import AlongGradient
from tapwise.rules.gradient import GradientUpdate
from tapwise.structures.fir import FIR, LONGEST_BLOCK

FADE = 1 / 256  # running sums are formed anew once the power falls this far, before rounding shows
LEAST_KEPT = 1e-12  # leakage is applied to the stored weights before they could overflow


@intrinsic
def _pass(typing_context: Any, weights: Any, gains: Any, x: Any, stride: Any, outputs: Any, direction: Any) -> Any:
    """With B lanes and window k starting at x[k * stride]:
    weights += sum_k gains[k] * conj(window B + k, as the direction steers it);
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
        needed = builder.add(padded, builder.sub(builder.add(shift, shift), stride))
        require_length(context, builder, data.nitems, needed)
        factors = [registers.element(g.data, index(k)) for k in range(block)]
        totals = [Variable(registers) for _ in range(block)]

        def backwards(high: Any, low: Any, update: bool, output: bool) -> None:
            top, down = builder.sub(high, index(block)), index(-block)
            with cgutils.for_range_slice(builder, top, builder.sub(low, index(1)), down, inc=False) as (at, _):
                behind = builder.sub(at, shift)
                chains = [registers.load(w.data, behind)] if update else []
                current = registers.load(w.data, at) if output else None
                for k in reversed(range(block)):  # the newest gains last, and one window at a time to spare registers
                    window = registers.load(data.data, builder.add(at, builder.mul(stride, index(k))))
                    if current:
                        totals[k].add(current * window)
                    if update:  # two chains of multiply-adds take turns, which halves the wait
                        term = factors[k] * direction.instance_class._of_vector(window).conjugate()
                        chains = [chains[1] + term if chains[1:] else term, chains[0]]
                if update:
                    moved = chains[1] + chains[0]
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

    return types.none(weights, gains, x, types.intp, outputs, direction), emit


@lanewise()
def _slide(sums: Stretch, newest: Vector, ahead: Stretch, oldest: Vector, behind: Stretch) -> None:
    sums.store(sums + newest.conjugate() * ahead - oldest.conjugate() * behind)


@lanewise()
def _correct(outputs: Stretch, gain: Vector, correlations: Stretch) -> None:
    outputs.store(outputs.moved_up(outputs) + gain * correlations.moved_up(correlations))


@lanewise()
def _push(samples: Stretch, latest: Vector) -> None:
    samples.store(samples.moved_up(latest))


@part
class BlockSweep(NamedTuple):
    gains: Array  # of the last block, newest first
    edges: Array  # rows: a register of each channel's samples at the window's front, then at its back

    def confirm(self, fir: FIR, signals: Signals) -> None:
        assert fir.outputs == 1

    def edge(self, buffer: Array, at: int, channels: int, index: int) -> Array:
        """One channel's samples from `at` onwards in time. Interleaved ones are gathered as the window moves."""
        block = lanes(buffer)
        latest = span(buffer, at - (block - 1) * channels, block)
        if channels == 1:
            return latest
        gathered = span(row(self.edges, index), 0, block)
        _push(gathered, latest[0])
        return gathered

    def move_window(self, correlations: Array, fir: FIR, at: int, direction: AlongGradient) -> float:
        """Running sums: the samples at `at` enter the window, and its oldest leave. Returns the change in power."""
        buffer, channels, now, change = fir.line.buffer, fir.line.channels, lanes(correlations) - 1, 0.0
        for channel in range(channels):
            front = self.edge(buffer, at + channel, channels, 2 * channel)
            back = self.edge(buffer, at + channel + fir.synapses(0).size, channels, 2 * channel + 1)
            _slide(correlations, direction.component(front, now), front, direction.component(back, now), back)
            change += square(front[now]) - square(back[now])
        return change

    def open_window(self, correlations: Array, fir: FIR, at: int, direction: AlongGradient) -> None:
        """Form the running sums in full, for the window at `at`."""
        buffer, channels, size, now = fir.line.buffer, fir.line.channels, fir.synapses(0).size, lanes(correlations) - 1
        if channels > 1:  # only to fill the edges
            for age in range(now, -1, -1):
                self.move_window(correlations, fir, at + age * channels, direction)
        sums = span(self.gains, 0, now + 1)  # in memory, since a register takes only constant indices
        for lag in range(now + 1):
            sums[now - lag] = direction.effect(span(buffer, at - lag * channels, size), span(buffer, at, size))
        copy(correlations, sums)

    def sweep(self, fir: FIR, rule: GradientUpdate, meter: Meter, signals: Signals, start: int, stop: int) -> int:
        """Learn from as many samples as it safely can, and return where it stopped."""
        x, samples, block = signals[0], stop - start, lanes(self.gains)
        if 2 * samples < block + 2:  # too few to repay the running sums
            return start
        d, y, e = (span(signals[1], start, samples), span(signals[2], start, samples), span(signals[3], start, samples))
        learn = within(signals[4], start, samples)
        taps, channels, buffer = fir.synapses(0), fir.line.channels, fir.line.buffer
        direction, constant, bias_direction, bias = rule.direction, like(taps, 0), like(taps, 0), like(taps, 0)
        if fir.constant.size:  # the bias is a tap on a constant input, and moves by `bias_direction` for a unit gain
            constant, bias_direction, bias = fir.constant[0], direction.component(fir.constant, 0), fir.weights[0]
        fir.take(x, start, samples)
        at = fir.line.head[0] + samples * channels  # the window of the sample before

        # In both registers the top lane is the present sample, and each lower lane is one sample later.
        now, outputs, correlations = block - 1, register(taps), register(taps)
        gains = span(self.gains, 0, block)
        self.open_window(correlations, fir, at, direction)
        add(correlations, constant * bias_direction)
        fill(gains, 0)

        power = loudest = energy(span(buffer, at, taps.size)) + square(constant)
        kept = 1.0  # the true weights are `kept` times the stored ones
        n, running = np.uintp(0), True  # unsigned, to spare the tests for a negative index
        while True:
            windows = span(buffer, at - block * channels, taps.size + (2 * channels + 1) * block)
            _pass(taps, gains, windows, channels, outputs, direction)
            if not running:  # that pass only applied the last gains
                break
            fill(gains, 0)
            add(outputs, bias * constant)
            output = outputs[now]
            for k in range(now, -1, -1):
                overlap = correlations[now - 1]
                change = self.move_window(correlations, fir, at - (block - k) * channels, direction)
                power = power + change if direction.takes_signs() else correlations[now].real
                loudest = max(loudest, power)
                if rule.leaks():
                    output = times(output, kept)
                error = d[n] - output
                running, amount, rate = power >= FADE * loudest, like(taps, 0), 0.0
                if learns(learn, n):
                    running &= meter.sound(error)
                    if rule.leaks():
                        running &= kept * (1 - rule.leakage) > LEAST_KEPT
                    if not running:
                        break
                    amount = rule.loss.influence(error, meter)
                    rate, running = rule.rate_for(amount, power, overlap, meter)
                    if running and rule.leaks():
                        kept *= rule.retention(power, meter)
                        rate /= kept
                if not running:
                    break
                gain = times(amount, rate)
                gains[k], y[n], e[n] = gain, output, error
                bias += gain * bias_direction
                n += np.uintp(1)
                running = bool(np.intp(n) < samples)
                if not running:
                    break
                output = outputs[now - 1] + amount * times(correlations[now - 1], rate)  # sooner than by the register
                _correct(outputs, gain, correlations)
            at -= block * channels
        if fir.constant.size:
            fir.weights[0] = bias
        if rule.leaks():
            set_scaled(fir.weights, kept, fir.weights)
        fir.line.retreat(int(samples - np.intp(n)))
        return int(start + np.intp(n))


class NarrowSweep(BlockSweep):
    def confirm(self, fir: FIR, signals: Signals) -> None:
        confirm_narrow(fir, signals)


def block_sweep(dtype: DTypeLike, inputs: int) -> BlockSweep:
    registers = aligned_rows(1 + 2 * inputs, LONGEST_BLOCK, dtype)
    return (NarrowSweep if inputs == 1 else BlockSweep)(registers[0], registers[1:])
