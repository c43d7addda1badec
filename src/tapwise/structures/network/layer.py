"""One layer of a network with FIR synapses. Each layer holds the one below it.

Derivatives travel down as `deltas`: dy = Re(delta * dz), which covers complex signals too. Through an
activation with dz = slope ds + mirror conj(ds), a delta becomes delta * slope + conj(delta * mirror).
"""

from typing import Any, NamedTuple

from tapwise.engine.arrays import Array, Scalar
from tapwise.engine.compiler import part
from tapwise.engine.delay_line import DelayLine
from tapwise.engine.protocols import Nonlinearity
from tapwise.engine.scalars import is_complex, like, square
from tapwise.engine.vectors import add_scaled, correlate, dot, energy, fill, row, span

# A unit remembers its derivatives as first computed, in this order, followed by the partials.
SLOPE, MIRROR, FIRST, PARTIALS = 0, 1, 2, 3
POWER_MEMORY = 256
FEW_INPUTS = 8  # summed sooner one by one than across a register


@part
class Source(NamedTuple):
    """The bottom of a network: scales the inputs, and appends their conjugates if there is room."""

    offset: Array
    gain: Array

    def emit(self, x: Array, samples: int, y: Array, learning: bool) -> None:
        inputs = self.gain.size
        width = y.size // samples
        for age in range(samples):
            sample, scaled = span(x, (samples - 1 - age) * inputs, inputs), span(y, age * width, width)
            for channel in range(inputs):
                scaled[channel] = (sample[channel] - self.offset[channel]) * self.gain[channel]
                if is_complex(x) and width > inputs:
                    scaled[inputs + channel] = scaled[channel].conjugate()

    def narrow(self) -> bool:
        return self.gain.size == 1

    def has_spline(self) -> bool:
        return False

    def gather(self, above: "Layer", ages: int, full: bool) -> float:
        return 0.0

    def relay(self, above: "Layer", delayed: bool) -> float:
        return 0.0

    def constrain(self) -> None:
        pass


@part
class Layer(NamedTuple):
    below: Any  # a Layer, or the Source
    activation: Nonlinearity
    line: DelayLine  # the layer's inputs
    memory: DelayLine  # each unit's derivatives
    table: Array  # a view of the weights, a row for each unit: bias, (taps, inputs), curve parameters
    slopes: Array  # the output's derivative by each entry of `table`
    powers: Array  # running powers of each unit's input and its sum, if the curve has a span
    deltas: Array  # (units, ages)
    incoming: Array  # scratch: deltas before the activation
    past_deltas: DelayLine  # for the readings that filter past errors
    path_gains: Array  # for those readings: each unit's power gain to the output
    curve_prior: Array  # the covariance of a unit's curve parameters before any data
    taps: int
    window: int  # how many taps carry deltas down
    lag: int  # how late the delayed reading updates this layer
    free: tuple[bool, bool, bool]  # whether taps, biases and curves are learned

    def emit(self, x: Array, samples: int, y: Array, learning: bool) -> None:
        """Run the network's inputs x through this layer. y is (samples, units), newest first."""
        units, inputs = len(self.table), self.line.channels
        if self.past_deltas.length:
            fill(self.past_deltas.advance(samples), 0)  # stays zero if the sample is not learned from
        self.below.emit(x, samples, self.line.advance(samples), learning)
        together = not learning and units == inputs == 1 and samples >= 32
        if together:
            correlate(y, span(self.table, 1, self.taps), self.line.past(0, samples + self.taps - 1), 1)
        if self.activation.width():
            self.memory.advance(samples)
        for age in range(samples):
            outputs = span(y, age * units, units)
            for unit in range(units):
                weights = row(self.table, unit)
                s = outputs[unit] if together else self.weighted_sum(weights, age)
                outputs[unit] = self.activate(unit, age, s + weights[0])
                if learning and self.activation.width() and self.powers.size:
                    self.track_powers(unit, s)

    def narrow(self) -> bool:
        one_unit = len(self.table) == 1 and self.memory.channels == PARTIALS + self.activation.width()
        return one_unit and self.line.channels == 1 and self.below.narrow()

    def has_spline(self) -> bool:
        return self.activation.width() > 1 or self.below.has_spline()

    def weighted_sum(self, weights: Array, age: int) -> Scalar:
        # A vector load would wait for the stores that wrote the newest inputs, so those go one by one.
        inputs, s = self.line.past(age, self.taps), like(weights, 0)
        singly = inputs.size if inputs.size <= FEW_INPUTS else self.line.channels
        for k in range(singly):
            s += weights[1 + k] * inputs[k]
        rest = inputs.size - singly
        if rest:
            s += dot(span(inputs, singly, rest), span(weights, 1 + singly, rest))
        return s

    def activate(self, unit: int, age: int, s: Scalar) -> Scalar:
        if not self.activation.width():
            return s
        kept = self.derivatives(unit, age)
        curve, partials = self.curve(row(self.table, unit)), span(kept, PARTIALS, self.activation.width())
        z, kept[SLOPE], kept[MIRROR], kept[FIRST] = self.activation.evaluate(s, curve, partials)
        return z

    def track_powers(self, unit: int, s: Scalar) -> None:
        newest, powers, input_power = self.line.past(0, 1), row(self.powers, unit), 0.0
        for channel in range(newest.size):
            input_power += square(newest[channel])
        powers[0] += (input_power / newest.size - powers[0]) / POWER_MEMORY
        powers[1] += (square(s) - powers[1]) / POWER_MEMORY

    def curve(self, weights: Array) -> Array:
        start = 1 + self.taps * self.line.channels
        return span(weights, start, weights.size - start)

    def derivatives(self, unit: int, age: int) -> Array:
        size = self.activation.width() + PARTIALS
        return span(self.memory.past(age, 1), unit * size, size)

    def backpropagate_unit(self, unit: int, ages: int, lag: int) -> float:
        """Take `incoming`, which begins `lag` samples ago, back through a unit, to its `deltas` and `slopes`.

        Returns the energy of all but a spline's slopes. To read it back from memory would wait for the stores.
        """
        slopes, deltas = row(self.slopes, unit), span(row(self.deltas, unit), 0, ages)
        curve, width = self.curve(slopes), self.activation.width()
        if width > 1:
            fill(curve, 0)
        bias, single = like(slopes, 0), like(slopes, 0)
        for age in range(ages - 1, -1, -1):
            delta = span(self.incoming, age * len(self.table) + unit, 1)[0]
            if width:
                kept = self.derivatives(unit, lag + age)
                if width == 1:
                    single += delta * kept[PARTIALS]
                elif self.free[2]:
                    touched = span(curve, int(kept[FIRST].real), width)
                    for j in range(width):
                        touched[j] += delta * kept[PARTIALS + j]
                if is_complex(slopes):
                    delta = delta * kept[SLOPE] + (delta * kept[MIRROR]).conjugate()
                else:
                    delta *= kept[SLOPE]
            deltas[age] = delta
            bias += delta
        slopes[0] = bias if self.free[1] else like(slopes, 0)
        power = square(slopes[0])
        if width == 1:
            curve[0] = single.real if self.free[2] else 0  # a formula's parameter is real
            power += square(curve[0])
        if self.free[0]:
            channels, inputs = self.line.channels, self.line.past(lag, self.taps + ages - 1)
            power += correlate(span(slopes, 1, self.taps * channels), deltas, inputs, channels).real
        return power

    def descend(self, ages: int, full: bool) -> float:
        """The exact gradient, given `incoming` as (ages, units): through the window, or all taps. Returns its power."""
        power = 0.0
        for unit in range(len(self.table)):
            power += self.backpropagate_unit(unit, ages, 0)
        return power + self.below.gather(self, ages, full)

    def gather(self, above: "Layer", ages: int, full: bool) -> float:
        """Convolve the deltas of the layer above with its taps, into `incoming`, and go on down."""
        units, window = len(self.table), above.taps if full else above.window
        size = window * units
        if ages == 1 and len(above.table) == 1:
            delta, synapses = above.deltas[0, 0], span(above.table, 1, size)
            for k in range(size):
                self.incoming[k] = delta * synapses[k]
        else:
            fill(span(self.incoming, 0, size + (ages - 1) * units), 0)
            for age in range(ages):
                reached = span(self.incoming, age * units, size)
                for unit in range(len(above.table)):
                    add_scaled(reached, above.deltas[unit, age], span(row(above.table, unit), 1, size))
        return self.descend(ages + window - 1, full)

    def stream(self, delayed: bool) -> float:
        """One delta a unit, given `incoming` and `path_gains`. Returns the power that normalises the step."""
        age = self.lag if delayed else 0
        newest = self.past_deltas.past(0, 1)
        for unit in range(newest.size):
            self.backpropagate_unit(unit, 1, age)
            newest[unit] = self.deltas[unit, 0]
        input_power = self.free[0] * energy(self.line.past(age, self.taps)) + self.free[1]
        power = 0.0
        for unit in range(newest.size):
            power += self.path_gains[unit, 0] * input_power + self.path_gains[unit, 1] * self.free[2]
        return power + self.below.relay(self, delayed)

    def add_path(self, unit: int, age: int, gain: float) -> None:
        """Add a path of this power gain, through the unit as it was `age` samples ago, to `path_gains`."""
        if not self.activation.width():
            self.path_gains[unit, 0] += gain
            return
        kept = self.derivatives(unit, age)
        self.path_gains[unit, 0] += gain * (square(kept[SLOPE]) + square(kept[MIRROR]))
        for j in range(self.activation.width()):
            self.path_gains[unit, 1] += gain * square(kept[PARTIALS + j])

    def relay(self, above: "Layer", delayed: bool) -> float:
        """Filter the past deltas of the layer above through its taps: time-reversed if delayed."""
        units = len(self.table)
        fill(self.path_gains, 0)
        for unit in range(units):
            delta: Scalar = like(self.table, 0)
            for k in range(above.window):
                earlier = above.past_deltas.past(above.window - 1 - k if delayed else k, 1)
                gain = 0.0
                for upper in range(earlier.size):
                    tap = above.table[upper, 1 + k * units + unit]
                    delta += tap * earlier[upper]
                    gain += square(tap) * above.path_gains[upper, 0]
                self.add_path(unit, k, gain)
            self.incoming[unit] = delta
        return self.stream(delayed)

    def constrain(self) -> None:
        if self.activation.width() == 1:
            for unit in range(len(self.table)):
                self.activation.clamp(self.curve(row(self.table, unit)))
        self.below.constrain()
