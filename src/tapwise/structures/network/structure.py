"""A network with FIR synapses and adaptive activations (Birkett and Goubran), as a structure."""

import math
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, State
from tapwise.engine.compiler import part, part_of
from tapwise.engine.delay_line import ROOM, DelayLine
from tapwise.engine.drivers import simulate
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable
from tapwise.engine.scalars import imaginary_unit, is_complex, like, square
from tapwise.engine.vectors import energy, fill, row, set_scaled, span
from tapwise.structures.network.layer import FIRST, PARTIALS, Layer, Source

TAP_VARIANCE = 0.1


@part
class Exact(NamedTuple):
    """The true gradient of the present error, cut short by the window."""

    full: bool

    def propagate(self, network: "Network", errors: Array) -> tuple[Scalar, Array, float]:
        seeds = span(network.top.incoming, 0, errors.size)
        if errors.size == 1 and not is_complex(errors):  # the row need not wait for the error
            amount = errors[0] * (1 / network.scale[0])
            seeds[0] = 1
        else:
            amount = like(errors, network.seed(errors) ** 0.5)
            if amount != 0:
                set_scaled(seeds, 1 / amount, seeds)
        power = network.top.descend(1, self.full)
        return like(errors, amount), network.slopes, energy(network.slopes) if network.top.has_spline() else power


@part
class Streamed(NamedTuple):
    """Past errors filtered through the taps: in Wan's delayed form, or as the paper prints it."""

    delayed: bool

    def propagate(self, network: "Network", errors: Array) -> tuple[Scalar, Array, float]:
        network.seed(errors)
        fill(network.top.path_gains, 0)
        for unit in range(errors.size):
            network.top.add_path(unit, 0, 1.0)
        return like(errors, 1), network.slopes, network.top.stream(self.delayed)


@part_of(Differentiable)
class Network(NamedTuple):
    """The layers work on signals of order one; `Source`, `offset` and `scale` convert."""

    top: Layer
    entrance: DelayLine  # the first layer's inputs
    quiet: Array  # their power below which nothing is learned
    reading: Exact | Streamed
    weights: Array
    coordinates: Array  # the same memory as real numbers
    slopes: Array  # the output's derivative by each weight
    real_slopes: Array  # the same memory as real numbers
    block: Array  # scratch for `respond`
    offset: Array
    scale: Array
    constrained: Array  # (start, length) in `coordinates` of the taps before each curve that has a span
    powers: Array  # their running powers, shared with the layers

    def forward(self, x: Array, y: Array) -> None:
        self.top.emit(x, 1, y, True)
        for channel in range(y.size):
            y[channel] = y[channel] * self.scale[channel] + self.offset[channel]

    def respond(self, x: Array, y: Array) -> None:
        outputs = self.scale.size
        for start in range(0, len(x), ROOM):
            samples = min(ROOM, len(x) - start)
            block = span(self.block, 0, samples * outputs)
            self.top.emit(span(x, start * x.shape[1], samples * x.shape[1]), samples, block, False)
            for channel in range(outputs):
                for age in range(samples):
                    value = span(block, age * outputs + channel, 1)[0]
                    row(y, start + samples - 1 - age)[channel] = value * self.scale[channel] + self.offset[channel]

    def narrow(self) -> bool:
        return self.scale.size == 1 and self.top.narrow()

    def seed(self, errors: Array) -> float:
        """Hand the errors to the top layer, and return their energy."""
        total = 0.0
        for channel in range(errors.size):
            self.top.incoming[channel] = errors[channel].conjugate() * (1 / self.scale[channel])
            total += square(self.top.incoming[channel])
        return total

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        amount, slopes, power = self.reading.propagate(self, errors)
        return like(errors, 0) if self.silent() else amount, slopes, power

    def paused(self, meter: Meter) -> bool:
        return self.silent()

    def silent(self) -> bool:
        """Without input, whatever is in the target is not the plant's doing."""
        if not self.quiet[0]:
            return False
        recent = self.entrance.past(0, self.entrance.length)
        return energy(recent) < self.quiet[0] * recent.size

    def unknowns(self) -> Array:
        return self.coordinates

    def equations(self) -> int:
        return self.scale.size * (2 if is_complex(self.weights) else 1)

    def jacobian(self, index: int) -> Array:
        output, imaginary = index % self.scale.size, index >= self.scale.size
        seeds = self.top.incoming
        for channel in range(self.scale.size):
            seeds[channel] = channel == output
        if imaginary:
            seeds[output] = -imaginary_unit(seeds)
        self.top.descend(1, True)
        if is_complex(seeds):
            for k in range(self.slopes.size):
                self.slopes[k] = self.slopes[k].conjugate()
        return self.real_slopes

    def residual(self, errors: Array, index: int) -> Scalar:
        output = index % self.scale.size
        return (errors[output].imag if index >= self.scale.size else errors[output].real) * (1 / self.scale[output])

    def constraints(self) -> int:
        return len(self.constrained)

    def constraint(self, index: int, jacobian: Array) -> float:
        """Holds a curve's input at unit rms, or the layer's input's if that is less.

        Scale can pass freely between taps and curve, and would drift off the curve's span.
        """
        start, length = self.constrained[index, 0], self.constrained[index, 1]
        norm = energy(span(self.coordinates, start, length))
        wanted, found = min(self.powers[index, 0], 1.0), self.powers[index, 1]
        fill(jacobian, 0)
        if wanted < 0.01 or found == 0 or norm == 0:
            return 0.0
        for k in range(start, start + length):
            jacobian[k] = self.coordinates[k] / norm
        return min(max(math.log(wanted / found) / 2, -0.5), 0.5)

    def constrain(self) -> None:
        self.top.constrain()

    def follow(self, meter: Meter) -> None:
        pass

    def _begin(self, meter: Meter) -> None:
        pass

    def _layers(self) -> list[Layer]:
        """From the input up."""
        layers = [self.top]
        while isinstance(layers[0].below, Layer):
            layers.insert(0, layers[0].below)
        return layers

    def _linear(self) -> bool:
        return False

    def _prior(self) -> Array:
        """Frozen parts have no variance."""
        prior, start = np.zeros((self.weights.size, self.weights.size)), 0
        for layer in self._layers():
            (taps, biases, curves), (units, width) = layer.free, layer.table.shape
            linear = width - len(layer.curve_prior)
            unit = np.diag([TAP_VARIANCE * biases] + [TAP_VARIANCE * taps] * (width - 1))
            unit[linear:, linear:] = curves * layer.curve_prior
            for _ in range(units):
                prior[start : start + width, start : start + width] = unit
                start += width
        return np.kron(prior, np.eye(2) / 2) if np.iscomplexobj(self.weights) else prior

    def _scaled(self, x: Array) -> Array:
        """What the first layer sees of these inputs."""
        first = self._layers()[0]
        x = (x - first.below.offset) * first.below.gain
        return np.hstack([x, x.conj()]) if first.line.channels > x.shape[1] else x

    def _offset(self) -> Array:
        return self._bottom().offset

    def _bottom(self) -> Source:
        return self._layers()[0].below

    def _rest(self) -> None:
        """Fill the delay lines with the steady state under the input's offset."""
        layers = self._layers()
        layers[0].line.buffer[:] = 0
        x = np.tile(self._bottom().offset, (sum(layer.line.length for layer in layers), 1))
        simulate(self, x, np.empty((len(x), self.scale.size), x.dtype))

    def _verify(self) -> None:
        for layer in self._layers():
            width = layer.activation.width()
            first = layer.memory._state()[:, FIRST :: PARTIALS + width].real
            parameters = layer.table.shape[1] - 1 - layer.taps * layer.line.channels
            if ((first < 0) | (first > parameters - width)).any():
                raise ValueError("its derivatives point outside the curve")

    def _model(self) -> State:
        """Live views of what decides the response."""
        source = self._bottom()
        return {
            "input_offset": source.offset,
            "input_gain": source.gain,
            "output_offset": self.offset,
            "output_scale": self.scale,
            "quiet": self.quiet.reshape(()),
            "weights": {str(number): layer.table for number, layer in enumerate(self._layers())},
        }

    def _state(self) -> State:
        past = {
            str(number): {
                "inputs": layer.line._state(),
                "derivatives": layer.memory._state(),
                "deltas": layer.past_deltas._state(),
                "powers": layer.powers,
            }
            for number, layer in enumerate(self._layers())
        }
        return {**self._model(), "past": past}
