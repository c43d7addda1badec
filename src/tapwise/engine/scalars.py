"""Arithmetic on single numbers, real or complex, for kernels. It keeps each number's own precision."""

import math
from typing import Any

from numba.core import cgutils, types

from tapwise.engine.arrays import Scalar
from tapwise.engine.compiler import inline, intrinsic

# Lambert's continued fraction for tanh(u) / u to 15 terms, as polynomials in u^2: exact to rounding up to 4.5.
TANH_ABOVE = (
    6190283353629375.0,
    924984868933125.0,
    34785755754750.0,
    496939367925.0,
    3055402350.0,
    7936110.0,
    7140.0,
    1.0,
)
TANH_BELOW = (
    6190283353629375.0,
    2988412653476250.0,
    205552193096250.0,
    4638100767300.0,
    43212118950.0,
    174594420.0,
    278460.0,
    120.0,
)


@intrinsic
def like(typing_context: Any, model: Any, value: Any) -> Any:
    """The value in the type of an array or another number, so that single precision stays single."""
    kind = getattr(model, "dtype", model)
    return kind(model, kind), lambda context, builder, signature, values: values[1]


@intrinsic
def widened(typing_context: Any, value: Any) -> Any:
    """The value in double precision."""
    kind = types.complex128 if isinstance(value, types.Complex) else types.float64
    return kind(kind), lambda context, builder, signature, values: values[0]


@intrinsic
def times(typing_context: Any, value: Any, factor: Any) -> Any:
    """value * factor for a real factor, in the value's own type."""
    real = getattr(value, "underlying_float", value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if real is value:
            return builder.fmul(*values)
        parts = [builder.fmul(item, values[1]) for item in cgutils.unpack_tuple(builder, values[0], 2)]
        return cgutils.make_anonymous_struct(builder, parts)

    return value(value, real), emit


@intrinsic
def is_complex(typing_context: Any, value: Any) -> Any:
    """Of a number or an array, as a constant."""
    answer = isinstance(getattr(value, "dtype", value), types.Complex)
    return types.boolean(value), lambda context, *_: context.get_constant(types.boolean, answer)


@intrinsic
def imaginary_unit(typing_context: Any, array: Any) -> Any:
    """1j in the array's type, or 0 if that is real."""
    unit = 1j if isinstance(array.dtype, types.Complex) else 0.0
    return array.dtype(array), lambda context, builder, *_: context.get_constant_generic(builder, array.dtype, unit)


@inline
def square(value: Scalar) -> float:
    """|value|^2, without the square root of `abs`."""
    return value.real * value.real + value.imag * value.imag if is_complex(value) else value.real * value.real


@inline
def magnitude(value: Scalar) -> float:
    """|value|, without the slow guard against overflow that complex `abs` has."""
    return math.sqrt(square(widened(value))) if is_complex(value) else abs(value.real)


@inline
def resized(value: Scalar, size: float) -> Scalar:
    """A value that is not zero, with its sign or phase and another magnitude."""
    if is_complex(value):
        return times(value, size / magnitude(value))
    return like(value, math.copysign(size, value.real))


@inline
def _polynomial(c: tuple[float, ...], z: float, scale: float) -> float:
    """scale * (c[0] + ... + c[7] z^7) by Estrin's scheme, which is three steps deep where Horner's is seven."""
    low = scale * c[0] + scale * c[1] * z + (scale * c[2] + scale * c[3] * z) * (z * z)
    high = scale * c[4] + scale * c[5] * z + (scale * c[6] + scale * c[7] * z) * (z * z)
    return low + high * ((z * z) * (z * z))


@inline
def tanh(u: float) -> float:
    """Ready far sooner than the C library's, which matters where each sample waits for it."""
    if abs(u) < 4.5:
        return _polynomial(TANH_ABOVE, u * u, u) / _polynomial(TANH_BELOW, u * u, 1.0)
    return 1 - 2 / (math.exp(2 * u) + 1)
