"""Loops over arrays, a register at a time, made from plain functions of vectors.

Left to itself LLVM ends each loop with up to 31 scalar steps, which is most of a short filter.
These loops end with one masked step.
"""

import inspect
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types

from tapwise.engine.compiler import intrinsic
from tapwise.engine.registers import Registers, Variable, Vector, arrays, lane_count, require_length


class Stretch(Vector):
    """The part of an array that one step of a loop covers."""

    def __init__(self, registers: Registers, data: Any, at: Any, mask: Any, length: Any) -> None:
        super().__init__(registers, registers.load(data, at, mask).value)
        self.place, self.length = (data, at, mask), length

    def section(self, number: int) -> "Stretch":
        """The same place in a later section of an array that is several loops long."""
        (data, at, mask), builder = self.place, self.registers.builder
        later = builder.gep(data, [builder.mul(self.length, self.registers.index(number))])
        return Stretch(self.registers, later, at, mask, self.length)

    def store(self, vector: Vector) -> None:
        data, at, mask = self.place
        self.registers.store(data, at, vector, mask)


def lanewise(sums: int = 0, sections: int = 1) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function of vectors into a loop over arrays, callable from kernels.

    The first argument sets the length and type. An array arrives as a `Stretch` (which can only be read if
    its precision differs), a number as a `Vector` and a tuple of numbers as a list. The function returns
    `sums` vectors, each summed over the whole loop.
    With `sections`, the loop covers only the first of so many equal parts, which must be whole registers
    long; `Stretch.section` reaches the others.
    """

    def decorate(body: Callable[..., Any]) -> Any:
        def typer(typing_context: Any, *kinds: Any) -> Any:
            dtype = kinds[0].dtype
            for kind in kinds:
                if isinstance(kind, types.Array) and (type(kind.dtype) is not type(dtype) or kind.layout != "C"):
                    raise TypeError(f"{body.__name__} needs contiguous arrays like {dtype}, not {kind}")
            result = types.UniTuple(dtype, sums) if sums > 1 else (types.none, dtype)[sums]
            return result(*kinds), lambda *arguments: _emit_loop(body, sums, sections, *arguments)

        context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [context, *inspect.signature(body).parameters.values()]
        typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        typer.__name__, typer.__doc__ = body.__name__, body.__doc__
        return intrinsic(typer)

    return decorate


def _emit_loop(body: Any, sums: int, sections: int, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    registers = Registers(context, builder, signature.args[0].dtype, lane_count(signature.args[0].dtype))
    index, signals = registers.index, arrays(context, builder, signature, values)
    length = builder.udiv(signals[0].nitems, index(sections))
    for signal in signals:
        require_length(context, builder, signal.nitems, length)

    def step(at: Any, mask: Any, totals: list[Variable]) -> None:
        places = (signal.data for signal in signals)

        def operand(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.UniTuple):
                return [registers.splat(item, kind.dtype) for item in cgutils.unpack_tuple(builder, value)]
            if not isinstance(kind, types.Array):
                return registers.splat(value, kind)
            own = Registers(context, builder, kind.dtype, registers.count)
            stretch = Stretch(own, next(places), at, mask, length)
            return stretch if kind.dtype == registers.dtype else registers.converted(stretch)

        terms = body(*map(operand, signature.args, values))
        for total, term in zip(totals, terms if sums > 1 else [terms], strict=False):
            total.add(term)

    totals = [Variable(registers) for _ in range(sums)]
    wide, whole = index(0), builder.and_(length, index(-registers.count))
    if sums:  # four independent parts of each sum hide the latency of a multiply-add
        wide = builder.and_(length, index(-4 * registers.count))
        with builder.if_then(builder.icmp_unsigned("!=", wide, index(0))):
            parts = [[Variable(registers) for _ in totals] for _ in range(4)]
            with registers.loop(index(0), wide, 4) as at:
                for k, partial in enumerate(parts):
                    step(builder.add(at, index(k * registers.count)), None, partial)
            for total, a, b, c, d in zip(totals, *parts, strict=True):
                total.set((a.get() + b.get()) + (c.get() + d.get()))
    with registers.loop(wide, whole) as at:
        step(at, None, totals)
    if sections == 1:
        with builder.if_then(builder.icmp_unsigned("!=", whole, length)):
            step(whole, registers.first(builder.sub(length, whole)), totals)
    answers = [total.get().total() for total in totals]
    if sums > 1:
        return context.make_tuple(builder, signature.return_type, answers)
    return answers[0] if sums else context.get_dummy_value()
