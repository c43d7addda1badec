"""FIR filters before FIR paths. The two commute, so the Jacobian is a delay line of the filtered input, x'."""

from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros, fields_of, real_view
from tapwise.engine.compiler import part, part_of
from tapwise.engine.delay_line import DelayLine, delay_line
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.masks import learns
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable, Signals
from tapwise.engine.registers import Vector
from tapwise.engine.scalars import imaginary_unit, is_complex, like, square, times
from tapwise.engine.vectors import add_conjugate, add_scaled, copy, dot, energy, fill, row, span
from tapwise.model.stages import compiled
from tapwise.rules.gradient import GradientUpdate
from tapwise.structures.sweep import FADE
from tapwise.through.plant import Plant
from tapwise.through.port import Port


@part_of(Differentiable)
class Controller(NamedTuple):
    """An FIR filter from each input to each drive. Weights are (drives, taps, inputs)."""

    weights: Array
    coordinates: Array  # the same memory as real numbers
    line: DelayLine
    slopes: Array
    real_slopes: Array  # the same memory

    def forward(self, x: Array, y: Array) -> None:
        newest = self.line.advance(1)
        for channel in range(x.size):
            newest[channel] = x[channel]
        window = self.line.past(0, self.line.length)
        for drive in range(y.size):
            y[drive] = dot(window, span(self.weights, drive * window.size, window.size))

    def unknowns(self) -> Array:
        return self.coordinates

    def equations(self) -> int:
        return self.coordinates.size // (self.line.length * self.line.channels)

    def jacobian(self, index: int) -> Array:
        window = self.line.past(0, self.line.length)
        drives = self.weights.size // window.size
        fill(self.slopes, 0)
        unit = imaginary_unit(window) if is_complex(window) and index >= drives else like(window, 1)
        add_conjugate(span(self.slopes, index % drives * window.size, window.size), unit, window)
        return self.real_slopes

    def _taps(self) -> Array:
        """A live view, (drives, inputs, taps)."""
        return self.weights.reshape(-1, self.line.length, self.line.channels).swapaxes(1, 2)

    def _begin(self, meter: Meter) -> None:
        pass

    def _linear(self) -> bool:
        return True

    def _rest(self) -> None:
        self.line.buffer[:] = 0

    def _state(self) -> State:
        return {"taps": self._taps(), "inputs": self.line._state()}


def controller(taps: int, inputs: int, drives: int, dtype: np.dtype) -> Controller:
    weights, slopes = (aligned_zeros(drives * taps * inputs, dtype) for _ in range(2))
    return Controller(weights, real_view(weights), delay_line(taps, inputs, dtype), slopes, real_view(slopes))


@part_of(Differentiable)
class FilteredX(NamedTuple):
    """The loop's input is x', (targets, drives, inputs). The output is as `Behind` has it."""

    inner: Controller
    plant: Any  # its one stage, which runs only if the output is not `compensated`
    port: Port
    compensated: bool
    weights: Array
    drive: Array  # (drives, 1)
    line: DelayLine  # of x'
    slopes: Array  # (targets, weights), if there are several paths
    gradient: Array

    def forward(self, x: Array, y: Array) -> None:
        drive, inputs, taps = span(self.drive, 0, self.drive.size), self.inner.line.channels, self.inner.line.length
        self.inner.forward(self.port.reference(x), drive)
        self.port.send(drive)
        newest = self.line.advance(1)
        for channel in range(x.size):
            newest[channel] = x[channel]
        past = self.line.past(0, taps)
        for path in range(x.size // inputs if self.slopes.size else 0):
            gathered = span(self.slopes, path * taps * inputs, taps * inputs)
            for channel in range(inputs):
                for lag in range(taps):
                    gathered[np.uintp(lag * inputs + channel)] = past[np.uintp(lag * x.size + path * inputs + channel)]
        if self.compensated:
            for target in range(y.size):
                y[target] = dot(self.weights, self.jacobian(target)) + self.plant.biases[target]
        else:
            copy(y, span(self.plant.carry(self.drive), 0, y.size))

    def equations(self) -> int:
        return len(self.slopes)

    def jacobian(self, index: int) -> Array:
        return row(self.slopes, index) if self.slopes.size else self.line.past(0, self.inner.line.length)

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        power = energy(self.line.past(0, self.inner.line.length))
        if errors.size == 1:
            return errors[0], self.jacobian(0), power
        amount = energy(errors) ** 0.5
        fill(self.gradient, 0)
        for target in range(errors.size if amount else 0):
            add_scaled(self.gradient, errors[target].conjugate() / amount, self.jacobian(target))
        return like(errors, amount), self.gradient, power

    def paused(self, meter: Meter) -> bool:
        past = self.line.past(0, self.inner.line.length)
        return energy(past) < meter.levels[0].floor * past.size

    def follow(self, meter: Meter) -> None:
        self.port.follow(meter)

    def _linear(self) -> bool:
        return True

    def _rest(self) -> None:
        self.inner._rest()
        self.plant._rest()
        self.line.buffer[:] = 0

    def _state(self) -> State:
        own = {"plant": self.plant._state(), "filtered": self.line._state()}
        return self.inner._state() | own | {"ceiling": fields_of(self.port.status)["ceiling"]}


def filtered_x(inner: Controller, plant: Plant, port: Port, compensated: bool) -> FilteredX:
    dtype, size, paths = inner.weights.dtype, inner.weights.size, plant.targets * plant.drives
    return FilteredX(
        inner=inner,
        plant=compiled(plant.stages, plant.rest, 1, dtype),
        port=port,
        compensated=compensated,
        weights=inner.weights,
        drive=np.zeros((plant.drives, 1), dtype),
        line=delay_line(inner.line.length, paths * inner.line.channels, dtype),
        slopes=np.zeros((plant.targets, size * (paths > 1)), dtype),
        gradient=aligned_zeros(size, dtype),
    )


@lanewise(sums=1)
def _drive(weights: Stretch, gain: Vector, last: Stretch, x: Stretch) -> Vector:
    """Apply the last sample's update, and form this one's drive."""
    weights.store(moved := weights + gain * last.conjugate())
    return moved * x


@lanewise(sums=2)
def _drive_and_output(weights: Stretch, gain: Vector, last: Stretch, x: Stretch, filtered: Stretch) -> list[Vector]:
    weights.store(moved := weights + gain * last.conjugate())
    return [moved * x, moved * filtered]


@part
class FusedSweep(NamedTuple):
    """The driver for one input and one path under plain `Gradient`: each sample makes one pass over the taps."""

    unused: int = 0  # a part needs a field

    def confirm(self, structure: FilteredX, signals: Signals) -> None:
        pass

    def sweep(
        self, structure: FilteredX, rule: GradientUpdate, meter: Meter, signals: Signals, start: int, stop: int
    ) -> int:
        weights, plant, port, samples = structure.weights, structure.plant, structure.port, stop - start
        taps, now = weights.size, port.status[0]
        d, e = span(signals[1], start, samples), span(signals[3], start, samples)
        inputs, drives = span(port.inputs, now.at, samples), span(port.drives, now.at, samples)
        x, filtered = structure.inner.line.advance(samples), structure.line.advance(samples)
        sent, path = plant.line.advance(samples), row(plant.taps, 0)
        for n in range(samples):
            x[samples - 1 - n], filtered[samples - 1 - n] = inputs[n], signals[0][start + n, 0]
        gain, done = like(weights, 0), 0
        power = loudest = energy(structure.line.past(samples, taps))
        while done < samples:
            age = samples - 1 - done
            window, last = structure.line.past(age, taps), structure.line.past(age + 1, taps)
            power += square(window[0]) - square(last[np.uintp(taps - 1)])
            loudest = max(loudest, power)
            if structure.compensated:
                drive, output = _drive_and_output(weights, gain, last, structure.inner.line.past(age, taps), window)
                sent[np.uintp(age)], output = drive, output + plant.biases[0]
            else:
                sent[np.uintp(age)] = drive = _drive(weights, gain, last, structure.inner.line.past(age, taps))
                output = dot(path, plant.line.past(age + plant.silent, path.size)) + plant.biases[0]
            gain, error = like(weights, 0), d[np.uintp(done)] - output
            if learns(signals[4], start + done):
                amount = rule.loss.influence(error, meter)
                rate, sound = rule.rate_for(amount, power, 0.0, meter)
                if not (sound and meter.sound(error) and power >= FADE * loudest):
                    break
                gain = times(amount, rate)
            e[np.uintp(done)] = error
            drives[np.uintp(done)] = port.allowed(drive)
            done += 1
        for line in (structure.inner.line, structure.line, plant.line):
            line.retreat(samples - done)
        add_conjugate(weights, gain, structure.line.past(0, taps))
        now.at += done
        return start + done
