"""Arithmetic on whole vector registers, written as Python and emitted as portable LLVM."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils, types

from tapwise.engine.compiler import config
from tapwise.engine.numba_internals import foreign_register_bytes

_features = config.CPU_FEATURES
if _features is None:
    _features = llvmlite.binding.get_host_cpu_features().flatten()
_wide = {"+avx512f": 64, "+avx": 32} if config.ENABLE_AVX else {}
REGISTER_BYTES = max(_wide.get(feature, 16) for feature in _features.split(","))  # NEON's and SSE's hold 16.

INT32 = ir.IntType(32)


def lane_count(dtype: Any) -> int:
    """How many numbers of this Numba type fill a register. Several registers act as one where that is under four.

    An intrinsic must ask as it emits code and not as it is typed, since Numba types it once for all processors.
    """
    return max(int((foreign_register_bytes.get() or REGISTER_BYTES) * 8 // dtype.bitwidth), 4)


class Registers:
    """Emits code for vectors of `count` numbers of one type. Complex numbers stay interleaved."""

    def __init__(self, context: Any, builder: Any, dtype: Any, count: int) -> None:
        self.context, self.builder, self.dtype, self.count = context, builder, dtype, count
        self.complex = isinstance(dtype, types.Complex)
        self.real = dtype.underlying_float if self.complex else dtype
        self.width = count * (2 if self.complex else 1)
        self.alignment = self.real.bitwidth // 8  # without it, a processor may load floats as integers and move them
        self.type = ir.VectorType(context.get_value_type(self.real), self.width)

    def index(self, number: int) -> Any:
        return self.context.get_constant(types.intp, number)

    @contextlib.contextmanager
    def loop(self, start: Any, stop: Any, registers: int = 1) -> Iterator[Any]:
        """Yields the position of each step, which covers so many registers."""
        with cgutils.for_range_slice(self.builder, start, stop, self.index(registers * self.count)) as (at, _):
            yield at

    def shuffle(self, vector: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(order))(order))

    def repeat(self, *items: Any) -> Any:
        vector = ir.VectorType(items[0].type, len(items))(None)
        for position, item in enumerate(items):
            vector = self.builder.insert_element(vector, item, INT32(position))
        return self.shuffle(vector, [lane % len(items) for lane in range(self.width)])

    def splat(self, value: Any, kind: Any) -> "Vector":
        value = self.context.cast(self.builder, value, kind, self.dtype)
        items = cgutils.unpack_tuple(self.builder, value, 2) if self.complex else [value]
        return Vector(self, self.repeat(*items))

    def converted(self, vector: "Vector") -> "Vector":
        """From the other precision."""
        convert = self.builder.fpext if self.real.bitwidth == 64 else self.builder.fptrunc
        return Vector(self, convert(vector.value, self.type))

    def first(self, count: Any) -> Any:
        """A mask of the first `count` numbers."""
        positions = [lane * self.count // self.width for lane in range(self.width)]
        limit = self.repeat(self.builder.trunc(count, INT32))
        return self.builder.icmp_signed("<", limit.type(positions), limit)

    def element(self, data: Any, at: Any) -> "Vector":
        """One number from memory, in every lane."""
        return self.splat(self.builder.load(self.builder.gep(data, [at])), self.dtype)

    def load(self, data: Any, at: Any, mask: Any = None) -> "Vector":
        if mask is None:
            return Vector(self, self.builder.load(self._pointer(data, at), align=self.alignment, typ=self.type))
        arguments = (self._pointer(data, at), INT32(self.alignment), mask, self.type(None))
        return Vector(self, self.call("masked.load", self.type, arguments, ".p0"))

    def store(self, data: Any, at: Any, vector: "Vector", mask: Any = None) -> None:
        if mask is None:
            self.builder.store(vector.value, self._pointer(data, at), align=self.alignment)
        else:
            arguments = (vector.value, self._pointer(data, at), INT32(self.alignment), mask)
            self.call("masked.store", ir.VoidType(), arguments, ".p0")

    def totals(self, vectors: list["Vector"]) -> "Vector":
        """The sums over the lanes of `count` vectors, side by side in one."""
        size = self.width // self.count
        even = [lane for lane in range(2 * self.width) if lane // size % 2 == 0]
        odd = [lane + size for lane in even]
        while len(vectors) > 1:
            vectors = [a.mixed(b, even) + a.mixed(b, odd) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
        return vectors[0]

    def _pointer(self, data: Any, at: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(data, [at]), self.type.as_pointer())

    def call(self, function: str, result: Any, arguments: Sequence[Any], suffix: str = "") -> Any:
        """One of LLVM's functions of vectors."""
        name = f"llvm.{function}.v{self.width}f{self.real.bitwidth}{suffix}"
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)


@dataclass
class Vector:
    """A register's worth of numbers. Its operators emit code."""

    registers: Registers
    value: Any

    def _emit(self, operation: str, other: "Vector") -> "Vector":
        emit = getattr(self.registers.builder, operation)
        return Vector(self.registers, emit(self.value, other.value, flags=("contract",)))

    def _call(self, function: str, *others: "Vector") -> "Vector":
        values = [vector.value for vector in (self, *others)]
        return Vector(self.registers, self.registers.call(function, self.registers.type, values))

    def _pairs(self, first: int, second: int) -> "Vector":
        order = [lane + pick for lane in range(0, self.registers.width, 2) for pick in (first, second)]
        return self.mixed(self, order)

    def _negated(self, part: int) -> "Vector":
        """With the sign of each real (0) or imaginary (1) part changed."""
        builder, width = self.registers.builder, self.registers.width
        order = [lane + width * (lane % 2 == part) for lane in range(width)]
        return self.mixed(Vector(self.registers, builder.fneg(self.value)), order)

    def _terms(self) -> list["Vector"]:
        return [self]

    def __add__(self, other: "Vector") -> "Vector":
        return functools.reduce(lambda result, term: result._emit("fadd", term), other._terms(), self)

    def __sub__(self, other: "Vector") -> "Vector":
        return functools.reduce(lambda result, term: result._emit("fsub", term), other._terms(), self)

    def __mul__(self, other: "Vector") -> "Vector":
        """Complex products shuffle `self` most, so put the factor that a loop holds fixed first."""
        if not self.registers.complex:
            return self._emit("fmul", other)
        real, imaginary = self._pairs(0, 0), self._pairs(1, 1)
        if isinstance(other, Conjugate):
            real, other = real._negated(1), other.original
        else:
            imaginary = imaginary._negated(0)
        terms = [real._emit("fmul", other), imaginary._emit("fmul", other._pairs(1, 0))]
        return ComplexProduct(self.registers, (terms[0] + terms[1]).value, terms)

    def __truediv__(self, other: "Vector") -> "Vector":
        """For real numbers only, as are `at_most` and `at_least`."""
        return self._emit("fdiv", other)

    def root(self) -> "Vector":
        return self._call("sqrt")

    def at_most(self, limit: "Vector") -> "Vector":
        return self._keep_if("<", limit)

    def at_least(self, limit: "Vector") -> "Vector":
        return self._keep_if(">", limit)

    def _keep_if(self, test: str, other: "Vector") -> "Vector":
        builder, pair = self.registers.builder, (self.value, other.value)
        return Vector(self.registers, builder.select(builder.fcmp_ordered(test, *pair), *pair))

    def conjugate(self) -> "Vector":
        return Conjugate(self.registers, self._negated(1).value, self) if self.registers.complex else self

    def moved_up(self, lowest: "Vector") -> "Vector":
        """Each number in the next lane up, above the lowest lane of another vector."""
        width, size = self.registers.width, self.registers.width // self.registers.count
        return self.mixed(lowest, [*range(width, width + size), *range(width - size)])

    def mixed(self, other: "Vector", order: list[int]) -> "Vector":
        """These lanes of the two vectors laid end to end."""
        picks = ir.VectorType(INT32, len(order))(order)
        return Vector(self.registers, self.registers.builder.shuffle_vector(self.value, other.value, picks))

    def scaled(self, factors: "Vector") -> "Vector":
        """Times real factors, which a complex vector holds in both parts, as `squares` gives them."""
        return self._emit("fmul", factors)

    def squares(self) -> "Vector":
        parts = self.scaled(self)
        return parts + parts._pairs(1, 0) if self.registers.complex else parts

    def magnitudes(self) -> "Vector":
        return self.squares().root() if self.registers.complex else self._call("fabs")

    def sign(self) -> "Vector":
        """-1, 0 or 1, for real and imaginary parts apart."""
        builder, kind = self.registers.builder, self.registers.type
        signs = Vector(self.registers, kind([1.0] * self.registers.width))._call("copysign", self).value
        nonzero = builder.fcmp_ordered("!=", self.value, kind(None))
        return Vector(self.registers, builder.select(nonzero, signs, kind(None)))

    def total(self) -> Any:
        """The sum over the lanes, as a Numba scalar."""
        registers, builder = self.registers, self.registers.builder
        value, width = self.value, registers.width
        while width > registers.width // registers.count:
            width //= 2
            halves = [registers.shuffle(value, list(range(at, at + width))) for at in (0, width)]
            value = builder.fadd(*halves)
        items = [builder.extract_element(value, INT32(lane)) for lane in range(width)]
        return cgutils.make_anonymous_struct(builder, items) if registers.complex else items[0]


@dataclass
class Conjugate(Vector):
    """It remembers the original, since to multiply by a conjugate costs no more than by that."""

    original: Vector


@dataclass
class ComplexProduct(Vector):
    """It remembers its two terms, so that to add it takes two fused multiply-adds."""

    terms: list[Vector]

    def _terms(self) -> list[Vector]:
        return self.terms


def two_chains(terms: list[Vector]) -> Vector:
    """Their sum, in half the time that one chain of multiply-adds would take."""
    return sum(terms[2::2], terms[0]) + sum(terms[3::2], terms[1])


class Variable:
    """A vector that a loop carries from step to step, zero at first."""

    def __init__(self, registers: Registers) -> None:
        self.registers = registers
        self.slot = cgutils.alloca_once(registers.builder, registers.type)
        registers.builder.store(registers.type(None), self.slot)

    def get(self) -> Vector:
        return Vector(self.registers, self.registers.builder.load(self.slot))

    def set(self, vector: Vector) -> None:
        self.registers.builder.store(vector.value, self.slot)

    def add(self, vector: Vector) -> None:
        self.set(self.get() + vector)


def arrays(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """An intrinsic's array arguments, each with its `data` and `nitems`."""
    pairs = zip(signature.args, values, strict=True)
    return [context.make_array(kind)(context, builder, value) for kind, value in pairs if isinstance(kind, types.Array)]


def require_length(context: Any, builder: Any, length: Any, needed: Any) -> None:
    """Under NUMBA_BOUNDSCHECK=1, raise IndexError as ordinary indexing would."""
    if context.enable_boundscheck:
        with builder.if_then(builder.icmp_unsigned(">", needed, length), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
