"""The block sweep: an exact short cut for FIR filters whose rule is `w += gain * conj(x)`.

One pass over the taps applies the last block's updates and forms the next block's outputs. Within
a block, each output is then corrected for the updates before it with the input's running
correlations, since an update by `gain` changes the output `lag` samples later by `gain * r[lag]`.
"""

from typing import Any, NamedTuple

from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Part, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.lanes import Registers, Stretch, Variable, Vector, lane_count, lanewise, require_length
from tapwise.engine.meter import Meter
from tapwise.engine.vectors import fill, inner, lanes, like, set_scaled, span

LONGEST_BLOCK = 16
FADE = 1 / 256  # running sums are formed anew once the power falls this far, before rounding shows


@intrinsic
def _pass(typing_context: Any, weights: Any, gains: Any, x: Any, stride: Any, outputs: Any) -> Any:
    """With B lanes and window k starting at x[k * stride]:
    weights += sum_k gains[k] * conj(window B + k); then outputs[k] = weights . window k.

    Window B + k is window k moved along by whole registers, so going through the taps backwards lets
    each load serve twice. The weights must be padded with zeros to a whole register.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = lane_count(weights.dtype)
        registers = Registers(context, builder, weights.dtype, block)
        index, stride = registers.index, values[3]
        w, g, data, out = (
            context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 1, 2, 4)
        )
        shift = builder.mul(stride, index(block))
        padded = builder.and_(builder.add(w.nitems, index(block - 1)), index(-block))
        reach = builder.add(padded, builder.sub(builder.add(shift, shift), stride))
        require_length(context, builder, data.nitems, reach)
        factors = [
            registers.splat(builder.load(builder.gep(g.data, [index(k)])), gains.dtype) for k in range(block)
        ]
        totals = [Variable(registers) for _ in range(block)]

        def backwards(high: Any, low: Any, update: bool, output: bool) -> None:
            top, down = builder.sub(high, index(block)), index(-block)
            with cgutils.for_range_slice(builder, top, builder.sub(low, index(1)), down, inc=False) as (
                at,
                _,
            ):
                windows = [
                    registers.load(data.data, builder.add(at, builder.mul(stride, index(k))))
                    for k in range(block)
                ]
                if output:
                    current = registers.load(w.data, at)
                    for total, window in zip(totals, windows, strict=True):
                        total.add(current * window)
                if update:
                    behind = builder.sub(at, shift)
                    moved: Vector = registers.load(w.data, behind)
                    for factor, window in zip(factors[::-1], windows[::-1], strict=True):
                        moved = moved + factor * window.conjugate()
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

    return types.none(weights, gains, x, types.intp, outputs), emit


@lanewise()
def _slide(sums: Stretch, newest: Vector, recent: Stretch, oldest: Vector, old: Stretch) -> None:
    sums.store(sums + (newest * recent.conjugate() - oldest * old.conjugate()))


@part
class BlockSweep(NamedTuple):
    scratch: Array

    def sweep(
        self, fir: Part, rule: Part, meter: Meter, signals: tuple[Array, ...], start: int, stop: int
    ) -> int:
        """Learn from as many samples as it safely can, and return where it stopped."""
        x, d, y, e = signals
        samples, block = stop - start, lanes(x)
        if 2 * samples < block + 2:
            return start
        weights, channels = fir.weights, x.shape[1]
        size, buffer = weights.size, fir.line.buffer
        outputs, lags = span(self.scratch, 0, block), span(self.scratch, block, block)
        gains = span(self.scratch, 2 * block, 2 * block)  # newest first; the second half stays zero
        fir.take(x, start, samples)
        at = fir.line.head[0] + samples * channels  # the window of the sample before
        for lag in range(block):
            lags[lag] = inner(span(buffer, at, size), span(buffer, at + lag * channels, size))
        reach = size + 2 * block * channels + block

        fill(gains, 0)
        loudest, kept = lags[0].real, 1.0  # the true weights are `kept` times the stored ones
        n, running = start, True
        while True:
            _pass(weights, gains, span(buffer, at - block * channels, reach), channels, outputs)
            if not running:
                break
            fill(span(gains, 0, block), 0)
            gain = like(gains, 0)
            for k in range(block - 1, -1, -1):
                at -= channels
                if not running:
                    continue
                if channels == 1:
                    _slide(
                        lags,
                        buffer[at],
                        span(buffer, at, block),
                        buffer[at + size],
                        span(buffer, at + size, block),
                    )
                else:
                    for new in range(at, at + channels):
                        for lag in range(block):
                            lags[lag] += buffer[new] * buffer[new + lag * channels].conjugate()
                            lags[lag] -= buffer[new + size] * buffer[new + size + lag * channels].conjugate()
                power = lags[0].real
                loudest = max(loudest, power)
                output = outputs[k]
                for lag in range(block - 1, 1, -1):
                    output += gains[k + lag] * lags[lag]
                output += gain * lags[1]
                if rule.leakage:
                    output *= like(gains, kept)
                error = d[n, 0] - output
                running = power >= FADE * loudest and meter.sound(error)
                if running:
                    gain, running = rule.step_for(rule.loss.influence(error, meter), power, lags[1], meter)
                if running:
                    if rule.leakage:
                        kept *= rule.retention(power, meter)
                        gain *= like(gains, 1 / kept)
                    gains[k], y[n, 0], e[n, 0] = gain, output, error
                    n += 1
                    running = n < stop
        if rule.leakage:
            set_scaled(weights, kept, weights)
        fir.line.retreat(stop - n)
        return n


def block_sweep(dtype: DTypeLike) -> BlockSweep:
    return BlockSweep(aligned_zeros(4 * LONGEST_BLOCK, dtype))
