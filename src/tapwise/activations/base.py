"""What every activation offers, and `Curve`, which builds one from a formula."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar
from tapwise.engine.checks import check_flag, check_number
from tapwise.engine.compiler import inline, part_of
from tapwise.engine.kernel import Kernel
from tapwise.engine.protocols import Nonlinearity
from tapwise.engine.scalars import like
from tapwise.engine.settings import Settings
from tapwise.engine.vectors import row


class Activation(Settings):
    """A curve with parameters of which each unit has its own copy. It compiles to a `Nonlinearity`."""

    adaptive: bool
    span: float | None = None  # how far the curve is flexible, if a network must keep its input inside

    def compiled(self, complex_signals: bool) -> Nonlinearity:
        raise NotImplementedError

    def initial(self, complex_signals: bool) -> Array:
        raise NotImplementedError

    def prior(self, complex_signals: bool) -> Array:
        """The covariance of the parameters before any data."""
        return 0.1 * np.eye(len(self.initial(complex_signals)))

    def roughness(self, complex_signals: bool) -> Array:
        """The quadratic form by which a batch fit penalises the parameters."""
        return 0 * self.prior(complex_signals)

    def __call__(self, s: Any, parameters: Any = None) -> Array:
        """The curve at `s`, with a unit's learned `parameters` or else the initial ones."""
        return self._evaluate(s, parameters)[0].reshape(np.shape(s))

    def derivatives(self, s: Any, parameters: Any = None) -> tuple[Array, Array]:
        """The derivative by s, and the derivatives by each parameter (on a last axis)."""
        _, slope, partials, first = self._evaluate(s, parameters)
        table = np.zeros((len(slope), len(self.initial(np.iscomplexobj(slope)))), slope.dtype)
        np.put_along_axis(table, first[:, None] + np.arange(partials.shape[1]), partials, axis=1)
        return slope.reshape(np.shape(s)), table.reshape(*np.shape(s), -1)

    def _evaluate(self, s: Any, parameters: Any) -> tuple[Array, Array, Array, Array]:
        complex_signals = np.iscomplexobj(s) or np.iscomplexobj(parameters)
        s, initial = (np.ravel(np.array(s, complex if complex_signals else float)), self.initial(complex_signals))
        parameters = np.array(initial if parameters is None else parameters, s.dtype, ndmin=1)
        if parameters.shape != initial.shape:
            raise ValueError(f"parameters must have shape {initial.shape}, not {parameters.shape}")
        kernel = self.compiled(complex_signals)
        results = (
            np.empty_like(s),
            np.empty_like(s),
            np.empty((s.size, kernel.width()), s.dtype),
            np.empty(s.size, int),
        )
        _tabulate(kernel, s, parameters, *results)
        return results


@Kernel
def _tabulate(
    kernel: Nonlinearity, s: Array, parameters: Array, value: Array, slope: Array, partials: Array, first: Array
) -> None:
    for n in range(s.size):
        value[n], slope[n], _, first[n] = kernel.evaluate(s[n], parameters, row(partials, n))


@part_of(Nonlinearity)
class Identity(NamedTuple):
    """The activation of a linear layer."""

    slope: float = 1.0

    def width(self) -> int:
        return 0

    def evaluate(self, s: Scalar, parameters: Array, partials: Array) -> tuple[Scalar, Scalar, Scalar, int]:
        return s, like(parameters, 1), like(parameters, 0), 0

    def clamp(self, parameters: Array) -> None:
        pass


@part_of(Nonlinearity)
class RealCurve(NamedTuple):
    low: float
    high: float

    def formula(self, s: float, a: float) -> tuple[float, float, float]:
        raise NotImplementedError

    def width(self) -> int:
        return 1

    def evaluate(self, s: Scalar, parameters: Array, partials: Array) -> tuple[Scalar, Scalar, Scalar, int]:
        value, slope, partials[0] = self.formula(s, parameters[0])
        return like(parameters, value), like(parameters, slope), like(parameters, 0), 0

    def clamp(self, parameters: Array) -> None:
        parameters[0] = min(self.high, max(self.low, parameters[0].real))


class RadialCurve(RealCurve):
    """For complex signals the curve shapes the amplitude and leaves the phase."""

    def evaluate(self, s: Scalar, parameters: Array, partials: Array) -> tuple[Scalar, Scalar, Scalar, int]:
        amplitude = abs(s)
        value, slope, partial = self.formula(amplitude, parameters[0].real)
        phase, gain = (s / amplitude, value / amplitude) if amplitude > 0 else (s, slope)
        partials[0] = partial * phase
        mirror = (slope - gain) / 2 * phase * phase
        return like(parameters, gain * s), like(parameters, (slope + gain) / 2), like(parameters, mirror), 0


@dataclass(frozen=True)
class Curve(Activation):
    """An activation with one real parameter `a`. To define one, give its formula:

    >>> class SoftClip(Curve):
    ...     limits = (0.0, 10.0)
    ...     def curve(s, a):
    ...         gain = 1 / math.sqrt(1 + a * s * s)
    ...         return s * gain, gain**3, -0.5 * (s * gain) ** 3  # value, d/ds, d/da

    Args:
        a: The parameter's first value.
        adaptive: Whether `a` is learned. A learned `a` is kept within `limits`.
    """

    a: float = 1.0
    adaptive: bool = True

    limits: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    Real: ClassVar[type[RealCurve]]
    Radial: ClassVar[type[RealCurve]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        written: Any = cls.curve
        curve = inline(written)
        for name, base in (("Real", RealCurve), ("Radial", RadialCurve)):
            # Named so that pickle, and with it the cache of kernels, finds them again.
            names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.{name}"}
            members = {"formula": lambda self, s, a: curve(s, a), **names}
            setattr(cls, name, type(cls.__name__ + name, (base,), members))

    def __post_init__(self) -> None:
        check_flag("adaptive", self.adaptive)
        check_number("a", self.a, *self._range(), ends="[]")

    def _range(self) -> tuple[float, float]:
        return self.limits

    @staticmethod
    def curve(s: float, a: float) -> tuple[float, float, float]:
        """The value and its derivatives by s and by a."""
        raise NotImplementedError

    def compiled(self, complex_signals: bool) -> Nonlinearity:
        return (self.Radial if complex_signals else self.Real)(*map(float, self._range()))

    def initial(self, complex_signals: bool) -> Array:
        return np.array([float(self.a)])
