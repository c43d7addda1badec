"""The roles that parts play. Abstract members are required, and the others have the default that is written here.

Methods are compiled into kernels, except those that begin with an underscore, which run in Python. `_begin` does both:
an exported object holds it compiled, so it keeps to what Numba can compile and NumPy can run.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tapwise.engine.arrays import Array, Scalar, State
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import like
from tapwise.engine.vectors import energy, row

# Input x, target d, output y and error e, each (samples, channels), and the mask of what is learned from.
Signals = tuple[Array, Array, Array, Array, Array]


class Structure(Protocol):
    """What a filter computes from its weights, with the one derivative that gradient descent needs."""

    @property
    @abstractmethod
    def weights(self) -> Array:
        """Flat. Rules change them in place."""

    @abstractmethod
    def forward(self, x: Array, y: Array) -> None:
        """Take one sample of each input, and write one of each output."""

    @abstractmethod
    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        """(amount, row, |row|^2) for the last sample, where the squared error falls along amount * conj(row)."""

    def respond(self, x: Array, y: Array) -> None:
        """`forward` for a block from which nothing is learned."""
        for n in range(len(x)):
            self.forward(row(x, n), row(y, n))

    def constrain(self) -> None:
        """Bring the weights back into their allowed range."""

    def follow(self, meter: Meter) -> None:
        """Called whenever the meter has new levels."""
        return

    def narrow(self) -> bool:
        """Whether all its widths are one. Kernels are then compiled without loops over channels."""
        return False

    @abstractmethod
    def _state(self) -> State:
        """Live views of all that a model file must hold."""

    @abstractmethod
    def _rest(self) -> None:
        """Set its memory of past samples to the state of rest."""

    def _begin(self, meter: Meter) -> None:
        """The signal has begun anew, at the meter's levels."""
        return

    def _model(self) -> State:
        """Live views of what decides the response from rest."""
        return {"weights": self.weights}

    def _linear(self) -> bool:
        """Whether the output is linear in the weights, so that least squares is exact."""
        return False

    def _offset(self) -> Array | float:
        """The input at rest."""
        return 0.0

    def _verify(self) -> None:
        """Raise ValueError if a state that came from a file would make a kernel leave its arrays."""
        return


class Differentiable(Structure, Protocol):
    """A structure with a Jacobian, which `Kalman` and batch fitting need. The defaults suit one real output."""

    @abstractmethod
    def jacobian(self, index: int) -> Array:
        """The derivative of equation `index` by each of the `unknowns`, at the last sample."""

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        gradient = self.jacobian(0)
        return like(gradient, errors[0]), gradient, energy(gradient)

    def unknowns(self) -> Array:
        """The weights' own memory: as real and imaginary parts, unless the output is holomorphic in them."""
        return self.weights

    def equations(self) -> int:
        """How many measurements of the unknowns each sample makes."""
        return 1

    def residual(self, errors: Array, index: int) -> Scalar:
        """The error of equation `index`, in the units of its Jacobian."""
        return errors[index]

    def paused(self, meter: Meter) -> bool:
        """Whether the input is so quiet that the target says nothing of the plant."""
        return False

    def constraints(self) -> int:
        """How many soft constraints pin the directions in which the weights can move without effect."""
        return 0

    def constraint(self, index: int, jacobian: Array) -> float:
        """Write a soft constraint's Jacobian, and return its residual."""
        return 0.0

    def _prior(self) -> Array:
        """The covariance of the unknowns before any data, for signals of order one."""
        return 0.1 * np.eye(self.unknowns().size)


class Update(Protocol):
    """A rule in its compiled form."""

    @abstractmethod
    def update(self, structure: Any, errors: Array, meter: Meter) -> bool:
        """Move the weights for the last sample's errors. False, with the weights unchanged, means divergence.

        `structure` is of whichever protocol the rule's `check` accepts.
        """

    def _state(self) -> State:
        """Live views of all that a model file must hold."""
        return {}

    def _begin(self, meter: Meter) -> None:
        """The signal has begun anew, so what was gathered of it no longer holds."""
        return

    def _fitted(self, information: Callable[[], Array], noise: float, samples: int) -> None:
        """A batch fit has set the weights. `information()` is its J'J, and `noise` its error power."""
        return


class Nonlinearity(Protocol):
    """An activation in its compiled form."""

    @abstractmethod
    def width(self) -> int:
        """How many neighbouring parameters one sample can depend on."""

    @abstractmethod
    def evaluate(self, s: Scalar, parameters: Array, partials: Array) -> tuple[Scalar, Scalar, Scalar, int]:
        """z, dz/ds, dz/d(conj s) and the index of the first such parameter. `partials` gets dz by each of them."""

    def clamp(self, parameters: Array) -> None:
        """Bring the parameters back into their allowed range."""
