"""Any differentiable structure with a frozen plant behind it: temporal backpropagation, run forwards."""

from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, State, aligned_rows, aligned_zeros, fields_of, real_view
from tapwise.engine.compiler import part_of
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable
from tapwise.engine.scalars import imaginary_unit, is_complex, like
from tapwise.engine.vectors import add_scaled, dot, energy, fill, row, span
from tapwise.model.stages import compiled
from tapwise.through.centring import RunningMean, running_mean
from tapwise.through.plant import Plant
from tapwise.through.port import Port

DRIVE, TOTAL, SLOPES = 0, 1, 2  # a bundle's columns: the signal, J w and then J


@part_of(Differentiable)
class Behind(NamedTuple):
    """Its output is the plant's.

    That still holds the drives of earlier weights, and a rule that took its error for the present weights' would
    overshoot by the plant's delay. If `compensated`, it is corrected to first order for what the weights have done
    since: by J' w less the filtered J w. For a linear filter this is Bjarnason's modified filtered-x.
    """

    inner: Any
    plant: Any  # the last of its `stages`
    port: Port
    mean: RunningMean  # of what leaves the plant
    compensated: bool
    weights: Array
    scale: Array  # the unit of each error
    drive: Array
    ones: Array  # one for each drive
    bundle: Array
    slopes: Array  # the Jacobian, (equations, unknowns)
    gradient: Array
    real_gradient: Array  # the same memory

    def forward(self, x: Array, y: Array) -> None:
        drives, unknowns, j = self.drive.size, self.inner.unknowns(), imaginary_unit(self.drive)
        self.inner.forward(self.port.reference(x), self.drive)
        learning = self.port.is_learning()
        self.port.send(self.drive)
        fill(span(self.bundle, 0, self.bundle.size), 0)
        for index in range(self.inner.equations()):
            channel, jacobian = index % drives, self.inner.jacobian(index)
            unit = like(y, (j if index >= drives else 1) / self.inner.residual(self.ones, channel).real)
            slopes = span(row(self.bundle, channel), SLOPES, unknowns.size)
            for k in range(unknowns.size):
                slopes[k] += unit * jacobian[k]
            self.bundle[channel, DRIVE] = self.drive[channel]
            self.bundle[channel, TOTAL] += unit * dot(jacobian, unknowns)
        passed = self.plant.carry(self.bundle)
        self.mean.remove(span(passed, 0, passed.size), learning)
        for target in range(y.size):
            y[target] = passed[target, DRIVE] - (passed[target, TOTAL] if self.compensated else 0)
        for index in range(len(self.slopes)):
            target, imaginary, jacobian = index % y.size, index >= y.size, row(self.slopes, index)
            slopes, gain = span(row(passed, target), SLOPES, unknowns.size), 1 / self.scale[target]
            for k in range(unknowns.size):
                jacobian[k] = (slopes[k].imag if imaginary else slopes[k].real) * gain
            if self.compensated:
                y[target] += (j if imaginary else 1) * self.scale[target] * dot(jacobian, unknowns)

    def unknowns(self) -> Array:
        return self.inner.unknowns()

    def equations(self) -> int:
        return len(self.slopes)

    def jacobian(self, index: int) -> Array:
        return row(self.slopes, index)

    def residual(self, errors: Array, index: int) -> Scalar:
        target = index % self.scale.size
        return (errors[target].imag if index >= self.scale.size else errors[target].real) / self.scale[target]

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        """The power is that of all the equations, which a step must not overshoot."""
        amount = 0.0
        for index in range(len(self.slopes)):
            amount += self.residual(errors, index) ** 2
        amount = amount**0.5
        fill(self.real_gradient, 0)
        for index in range(len(self.slopes) if amount else 0):
            add_scaled(self.real_gradient, self.residual(errors, index) / amount, self.jacobian(index))
        for k in range(self.gradient.size if is_complex(errors) else 0):
            self.gradient[k] = self.gradient[k].conjugate()
        power = energy(span(self.slopes, 0, self.slopes.size)) * self.scale.size / len(self.slopes)
        return like(errors, amount), self.gradient, power

    def paused(self, meter: Meter) -> bool:
        if meter.guarding:
            return energy(span(self.slopes, 0, self.slopes.size)) < meter.levels[0].floor * self.slopes.size
        return self.inner.paused(meter)

    def constraints(self) -> int:
        return self.inner.constraints()

    def constraint(self, index: int, jacobian: Array) -> float:
        return self.inner.constraint(index, jacobian)

    def constrain(self) -> None:
        self.inner.constrain()

    def follow(self, meter: Meter) -> None:
        self.port.follow(meter)

    def _linear(self) -> bool:
        """A linear filter keeps its rules, which then take Gauss-Newton steps through the plant's slopes."""
        return bool(self.inner._linear())

    def _prior(self) -> Array:
        return self.inner._prior()

    def _rest(self) -> None:
        self.inner._rest()
        self.plant._rest()

    def _verify(self) -> None:
        self.inner._verify()
        if not self.scale.all():
            raise ValueError("its errors have no unit")

    def _state(self) -> State:
        own = {
            "plant": self.plant._state(),
            "mean": self.mean._state(),
            "error_scale": self.scale,
            "ceiling": fields_of(self.port.status)["ceiling"],
        }
        return self.inner._state() | own


def behind(inner: Any, plant: Plant, port: Port, scale: Array | float = 1.0, compensated: bool = True) -> Any:
    dtype, size = inner.weights.dtype, inner.unknowns().size
    gradient, real = aligned_zeros(inner.weights.size, dtype), inner.weights.real.dtype
    return Behind(
        inner=inner,
        plant=compiled(plant.stages, plant.rest, SLOPES + size, dtype),
        port=port,
        mean=running_mean(plant.targets * (SLOPES + size), dtype),
        compensated=compensated,
        weights=inner.weights,
        scale=np.full(plant.targets, scale, real),
        drive=np.zeros(plant.drives, dtype),
        ones=np.ones(plant.drives, dtype),
        bundle=aligned_rows(plant.drives, SLOPES + size, dtype),
        slopes=aligned_rows(plant.targets * (1 + (dtype.kind == "c")), size, real),
        gradient=gradient,
        real_gradient=real_view(gradient),
    )
