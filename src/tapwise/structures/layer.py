"""One layer of a network with FIR synapses. Each layer holds the one below it.

Derivatives travel down as `deltas`: dy = Re(delta * dz), which covers complex signals too. Through an
activation with dz = slope ds + mirror conj(ds), a delta becomes delta * slope + conj(delta * mirror).
"""

from typing import NamedTuple

from tapwise.engine.arrays import Array, Part, Scalar
from tapwise.engine.compiler import part
from tapwise.engine.delay_line import DelayLine
from tapwise.engine.vectors import (
    add_scaled,
    correlate,
    dot,
    energy,
    fill,
    is_complex,
    like,
    row,
    set_scaled,
    span,
    square,
)

# A unit remembers its derivatives as first computed, in this order, followed by the partials.
SLOPE, MIRROR, FIRST, PARTIALS = 0, 1, 2, 3
POWER_MEMORY = 256


@part
class Source(NamedTuple):
    """The bottom of a network: scales the inputs, and appends their conjugates if there is room."""

    offset: Array
    gain: Array

    def forward(self, x: Array, y: Array) -> None:
        for channel in range(x.size):
            y[channel] = (x[channel] - self.offset[channel]) * self.gain[channel]
        if is_complex(x) and y.size > x.size:
            for channel in range(x.size):
                y[x.size + channel] = y[channel].conjugate()

    def gather(self, above: Part, ages: int, full: bool) -> None:
        pass

    def relay(self, above: Part, delayed: bool) -> float:
        return 0.0

    def constrain(self) -> None:
        pass


@part
class Layer(NamedTuple):
    below: Part
    activation: Part
    line: DelayLine  # the layer's inputs
    memory: DelayLine  # each unit's derivatives
    table: Array  # a view of the weights, a row for each unit: bias, (taps, inputs), curve parameters
    slopes: Array  # the output's derivative by each entry of `table`
    powers: Array  # running powers of each unit's input and its sum, if the curve has a span
    deltas: Array  # (units, ages)
    incoming: Array  # scratch: deltas before the activation
    past_deltas: DelayLine  # for the readings that filter past errors
    reach: Array  # for those readings: each unit's power gain to the output
    taps: int
    window: int  # how many taps carry deltas down
    lag: int  # how late the delayed reading updates this layer
    free: tuple[bool, bool, bool]  # whether taps, biases and curves are learned

    def forward(self, x: Array, y: Array) -> None:
        newest = self.line.advance(1)
        self.below.forward(x, newest)
        inputs = self.line.past(0, self.taps)
        size = self.activation.width() + PARTIALS
        memory = self.memory.advance(1) if self.activation.width() else y
        for unit in range(y.size):
            weights = row(self.table, unit)
            s = dot(inputs, span(weights, 1, inputs.size))
            if not self.activation.width():
                y[unit] = s + weights[0]
                continue
            kept = span(memory, unit * size, size)
            partials = span(kept, PARTIALS, size - PARTIALS)
            y[unit], kept[SLOPE], kept[MIRROR], kept[FIRST] = self.activation.evaluate(
                s + weights[0], self.curve(weights), partials
            )
            if self.powers.size:
                heard = 0.0
                for channel in range(newest.size):
                    heard += square(newest[channel])
                self.powers[unit, 0] += (heard / newest.size - self.powers[unit, 0]) / POWER_MEMORY
                self.powers[unit, 1] += (square(s) - self.powers[unit, 1]) / POWER_MEMORY
        if self.past_deltas.length:
            fill(self.past_deltas.advance(1), 0)  # stays zero if this sample is not learned from

    def curve(self, weights: Array) -> Array:
        start = 1 + self.taps * self.line.channels
        return span(weights, start, weights.size - start)

    def derivatives(self, unit: int, age: int) -> Array:
        size = self.activation.width() + PARTIALS
        return span(self.memory.past(age, 1), unit * size, size)

    def pull(self, unit: int, incoming: Array, age: int) -> Array:
        """Take deltas of consecutive ages back through a unit, and fill in its row of `slopes`."""
        slopes, deltas = row(self.slopes, unit), span(row(self.deltas, unit), 0, incoming.size)
        curve, width = self.curve(slopes), self.activation.width()
        if width > 1:
            fill(curve, 0)
        bias, single = like(slopes, 0), like(slopes, 0)
        for k in range(incoming.size):
            delta = incoming[k]
            if width:
                kept = self.derivatives(unit, age + k)
                if width == 1:
                    single += delta * kept[PARTIALS]
                elif self.free[2]:
                    touched = span(curve, int(kept[FIRST].real), width)
                    for j in range(width):
                        touched[j] += delta * kept[PARTIALS + j]
                turned = (delta * kept[MIRROR]).conjugate() if is_complex(slopes) else like(slopes, 0)
                delta = delta * kept[SLOPE] + turned
            deltas[k] = delta
            bias += delta
        slopes[0] = bias if self.free[1] else like(slopes, 0)
        if width == 1:
            curve[0] = single.real * self.free[2]  # a formula's parameter is real
        if self.free[0]:
            inputs = self.line.past(age, self.taps + incoming.size - 1)
            correlate(span(slopes, 1, self.taps * self.line.channels), deltas, inputs, self.line.channels)
        return deltas

    def descend(self, ages: int, full: bool) -> None:
        """The exact gradient, given `incoming` as (ages, units): through the window, or all taps."""
        units = len(self.table)
        for unit in range(units):
            deltas = span(row(self.deltas, unit), 0, ages)
            for age in range(ages):
                deltas[age] = self.incoming[age * units + unit]
            self.pull(unit, deltas, 0)
        self.below.gather(self, ages, full)

    def gather(self, above: Part, ages: int, full: bool) -> None:
        units, window = len(self.table), above.taps if full else above.window
        if ages == 1 and len(above.table) == 1:
            set_scaled(
                span(self.incoming, 0, window * units),
                above.deltas[0, 0],
                span(above.table, 1, window * units),
            )
        else:
            fill(span(self.incoming, 0, (ages + window - 1) * units), 0)
            for unit in range(len(above.table)):
                synapses = span(row(above.table, unit), 1, window * units)
                for age in range(ages):
                    add_scaled(
                        span(self.incoming, age * units, synapses.size), above.deltas[unit, age], synapses
                    )
        self.descend(ages + window - 1, full)

    def stream(self, delayed: bool) -> float:
        """One delta a unit, given `incoming` and `reach`. Returns the power that normalises the step."""
        age = self.lag if delayed else 0
        newest = self.past_deltas.past(0, 1)
        for unit in range(newest.size):
            newest[unit] = self.pull(unit, span(self.incoming, unit, 1), age)[0]
        heard = self.free[0] * energy(self.line.past(age, self.taps)) + self.free[1]
        power = 0.0
        for unit in range(newest.size):
            power += self.reach[unit, 0] * heard + self.reach[unit, 1] * self.free[2]
        return power + self.below.relay(self, delayed)

    def weigh(self, unit: int, age: int, gain: float) -> None:
        """Add a path of this power gain, through the unit as it was `age` samples ago, to `reach`."""
        if not self.activation.width():
            self.reach[unit, 0] += gain
            return
        kept = self.derivatives(unit, age)
        self.reach[unit, 0] += gain * (square(kept[SLOPE]) + square(kept[MIRROR]))
        for j in range(self.activation.width()):
            self.reach[unit, 1] += gain * square(kept[PARTIALS + j])

    def relay(self, above: Part, delayed: bool) -> float:
        """Filter the past deltas of the layer above through its taps: time-reversed if delayed."""
        units = len(self.table)
        fill(self.reach, 0)
        for unit in range(units):
            delta: Scalar = like(self.table, 0)
            for k in range(above.window):
                earlier = above.past_deltas.past(above.window - 1 - k if delayed else k, 1)
                gain = 0.0
                for upper in range(earlier.size):
                    tap = above.table[upper, 1 + k * units + unit]
                    delta += tap * earlier[upper]
                    gain += square(tap) * above.reach[upper, 0]
                self.weigh(unit, k, gain)
            self.incoming[unit] = delta
        return self.stream(delayed)

    def constrain(self) -> None:
        if self.activation.width() == 1:
            for unit in range(len(self.table)):
                self.activation.clamp(self.curve(row(self.table, unit)))
        self.below.constrain()
