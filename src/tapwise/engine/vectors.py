"""The vector primitives that kernels are written in. They are callable from kernels only."""

from typing import Any

from numba.core import cgutils, types

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline, intrinsic
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Registers, Variable, Vector, arrays, lane_count, require_length


@lanewise(sums=1)
def total(a: Stretch) -> Vector:
    """sum(a)."""
    return a


@lanewise(sums=1)
def dot(a: Stretch, b: Stretch) -> Vector:
    """sum(a * b), over the length of a."""
    return a * b


@lanewise(sums=1)
def inner(a: Stretch, b: Stretch) -> Vector:
    """sum(a * conj(b)), over the length of a."""
    return a * b.conjugate()


@lanewise()
def add_scaled(target: Stretch, gain: Vector, source: Stretch) -> None:
    """target += gain * source."""
    target.store(target + gain * source)


@lanewise()
def add_conjugate(target: Stretch, gain: Vector, source: Stretch) -> None:
    """target += gain * conj(source)."""
    target.store(target + gain * source.conjugate())


@lanewise()
def set_scaled(target: Stretch, gain: Vector, source: Stretch) -> None:
    """target = gain * source."""
    target.store(gain * source)


@lanewise()
def add(target: Stretch, amount: Vector) -> None:
    """target += amount."""
    target.store(target + amount)


@lanewise()
def set_product(target: Stretch, a: Stretch, b: Stretch) -> None:
    """target = a * b."""
    target.store(a * b)


@lanewise()
def copy(target: Stretch, source: Stretch) -> None:
    """target = source. An overlapping source must lie ahead of the target."""
    target.store(source)


@lanewise()
def fill(target: Stretch, value: Vector) -> None:
    """target = value."""
    target.store(value)


@inline
def energy(a: Any) -> float:
    return inner(a, a).real


def _view(context: Any, builder: Any, signature: Any, whole: Any, start: Any, shape: list[Any]) -> Any:
    from numba.np.arrayobj import populate_array  # slow to import, and not needed for a cached kernel

    kind = signature.return_type
    size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [size] if len(shape) == 1 else [builder.mul(shape[1], size), size]
    view = context.make_array(kind)(context, builder)
    populate_array(view, builder.gep(whole.data, [start]), shape, strides, size, None)
    require_length(context, builder, whole.nitems, start)
    require_length(context, builder, whole.nitems, builder.add(start, view.nitems))
    return view._getvalue()


@intrinsic
def span(typing_context: Any, array: Any, start: Any, length: Any) -> Any:
    """array.flat[start : start + length], without the clamping that makes slices slow."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        return _view(context, builder, signature, whole, values[1], [values[2]])

    return types.Array(array.dtype, 1, "C")(array, types.intp, types.intp), emit


@intrinsic
def register(typing_context: Any, array: Any) -> Any:
    """An array of one register's length, of the same type. With constant indices it stays in a register."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = Registers(context, builder, array.dtype, lane_count(array.dtype))
        whole = context.make_array(signature.return_type)(context, builder)
        whole.data = builder.bitcast(Variable(registers).slot, whole.data.type)
        whole.nitems = registers.index(registers.count)
        return _view(context, builder, signature, whole, registers.index(0), [whole.nitems])

    return types.Array(array.dtype, 1, "C")(array), emit


@intrinsic
def rows(typing_context: Any, matrix: Any, start: Any, count: Any) -> Any:
    """matrix[start : start + count], likewise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(matrix)(context, builder, values[0])
        width = builder.extract_value(whole.shape, 1)
        return _view(context, builder, signature, whole, builder.mul(values[1], width), [values[2], width])

    return matrix(matrix, types.intp, types.intp), emit


@inline
def row(matrix: Array, index: int) -> Array:
    return span(matrix, index * matrix.shape[1], matrix.shape[1])


@intrinsic
def lanes(typing_context: Any, array: Any) -> Any:
    """How many of the array's numbers fill a register, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lane_count(array.dtype))


@intrinsic
def correlate(typing_context: Any, target: Any, gains: Any, source: Any, stride: Any) -> Any:
    """target[i] = sum over r of gains[r] * source[i + r * stride], with the sums held in registers.

    Returns the target's energy. gains[0] is used last, since it is often the last to be known.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = Registers(context, builder, target.dtype, lane_count(target.dtype))
        index, count = registers.index, registers.count
        out, weights, data = arrays(context, builder, signature, values)
        last, power = builder.sub(weights.nitems, index(1)), Variable(registers)
        longest_shift = builder.mul(last, values[3])
        require_length(context, builder, data.nitems, builder.add(out.nitems, longest_shift))

        def block(at: Any, masks: list[Any]) -> None:
            places = [builder.add(at, index(k * count)) for k in range(len(masks))]
            totals = [Variable(registers) for _ in masks]
            with cgutils.for_range(builder, weights.nitems) as loop:
                r = builder.sub(last, loop.index)
                gain, shifted = registers.element(weights.data, r), builder.gep(data.data, [builder.mul(r, values[3])])
                for running, place, mask in zip(totals, places, masks, strict=True):
                    running.add(gain * registers.load(shifted, place, mask))
            for running, place, mask in zip(totals, places, masks, strict=True):
                registers.store(out.data, place, running.get(), mask)
                power.add(running.get() * running.get().conjugate())

        # Four independent sums hide the latency of a multiply-add.
        wide = builder.and_(out.nitems, index(-4 * count))
        with registers.loop(index(0), wide, 4) as at:
            block(at, [None] * 4)
        with registers.loop(wide, out.nitems) as at:
            block(at, [registers.first(builder.sub(out.nitems, at))])
        return power.get().total()

    return target.dtype(target, gains, source, types.intp), emit
