"""From a device and its kernels to machine code that C can call.

Each C function builds the device from the state's address and constants, and hands it to a kernel. So every size and
setting is known to the optimiser, and the state holds no pointers.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core.errors import NumbaError

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import INLINED
from tapwise.engine.numba_internals import PortableKernel, foreign_register_bytes
from tapwise.exporting.objects.memory import Memory, stretches
from tapwise.exporting.objects.narrowing import has_double_vectors, narrowed
from tapwise.exporting.objects.targets import Target

BYTE, INT, INDEX = ir.IntType(8), ir.IntType(32), ir.IntType(64)
ADDRESS = BYTE.as_pointer()
UNBOUNDED = 1 << 40  # the length that a kernel sees of the caller's array, unless that is NULL
LIBM = re.compile(r"(a?(sin|cos|tan)h?|atan2|exp2?|expm1|log(2|10|1p)?|pow|sqrt|cbrt|hypot|fmod|ldexp|erfc?|rint)f?")


class Function(NamedTuple):
    """`int name(state, ...)` in C, which calls `kernel(device, ...)`.

    Each of the kernel's further arguments is the caller's "samples", a "count" or an "int", or is "null" and not
    among the C function's.
    """

    name: str
    kernel: Callable[..., int]
    arguments: tuple[str, ...] = ()


class Emitted(NamedTuple):
    code: bytes
    state_bytes: int
    uses_double: bool


def emit(
    device: Any, functions: Sequence[Function], prefix: str, sample: np.dtype, target: Target, precision: str | None
) -> Emitted:
    """`sample` is the type of the caller's numbers."""
    machine, memory = target.machine(), Memory(device)
    entries = _Entries(device, memory, sample, target)
    for function in functions:
        entries.add(f"{prefix}_{function.name}", function)
    module = llvm.parse_assembly(str(entries.module))
    for kernel in entries.callers:
        module.link_in(kernel.module())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    public = {f"{prefix}_{function.name}" for function in functions}
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in public:
            symbol.linkage = "internal"
    _optimise(module, machine, target)

    code, narrow = str(module), None
    if not target.has_double and (precision == "single" or (precision is None and not has_double_vectors(code))):
        narrow = narrowed(code)
    if narrow:
        module = llvm.parse_assembly(narrow)
        _optimise(module, machine, target)
    _check_imports(module)
    start = llvm.parse_assembly(str(_initialiser(prefix, memory.image(bool(narrow)), target)))
    start.triple, start.data_layout = module.triple, module.data_layout
    module.link_in(start)
    module.verify()
    return Emitted(machine.emit_object(module), memory.size, bool(re.search(r"\bdouble\b", str(module))))


class _Entries:
    """A module of the C functions. Those that share a kernel share one copy of it."""

    def __init__(self, device: Any, memory: Memory, sample: np.dtype, target: Target) -> None:
        self.device, self.memory, self.samples = device, memory, np.zeros(0, sample)
        self.types = {"samples": ADDRESS, "null": ADDRESS, "count": ir.IntType(target.pointer_bits), "int": INT}
        self.module = ir.Module()
        self.callers: dict[PortableKernel, ir.Function] = {}

    def add(self, name: str, function: Function) -> None:
        types = [self.types[kind] for kind in function.arguments]
        examples = [self.samples if each is ADDRESS else 0 for each in types]
        kinds = tuple(map(numba.typeof, (self.device, *examples)))
        kernel = _compiled(function.kernel, kinds, foreign_register_bytes.get())
        if kernel not in self.callers:
            self.callers[kernel] = self._caller(f"{name}.kernel", kernel, types)
        entry, builder = _function(self.module, name, INT, [self.types[k] for k in function.arguments if k != "null"])
        state, *given = entry.args
        arguments = [ADDRESS(None) if kind == "null" else given.pop(0) for kind in function.arguments]
        builder.ret(builder.call(self.callers[kernel], [state, *arguments]))

    def _caller(self, name: str, kernel: PortableKernel, types: list[ir.Type]) -> ir.Function:
        caller, builder = _function(self.module, name, INT, types)
        state, *given = caller.args
        state.add_attribute("noalias")

        def built(part: Any) -> Any:
            kind = numba.typeof(part)
            if isinstance(part, tuple):
                return kernel.tuple_of(builder, kind, [built(item) for item in part])
            if isinstance(part, np.ndarray):
                address = builder.gep(state, [INDEX(self.memory.offset(part))], inbounds=True)
                return kernel.array(builder, kind, address, [*map(INDEX, part.shape)], [*map(INDEX, part.strides)])
            return kernel.number(builder, kind, part)

        def received(value: Any) -> Any:
            if value.type is not ADDRESS:
                return builder.zext(value, INDEX)
            length = builder.select(builder.icmp_unsigned("==", value, ADDRESS(None)), INDEX(0), INDEX(UNBOUNDED))
            return kernel.array(builder, numba.typeof(self.samples), value, [length], [INDEX(self.samples.itemsize)])

        result = kernel.call(builder, [built(self.device), *map(received, given)])
        builder.ret(builder.trunc(result, INT))
        return caller


@functools.cache
def _compiled(kernel: Callable[..., int], kinds: tuple[Any, ...], register_bytes: int) -> PortableKernel:
    if "pipeline_class" not in INLINED:
        raise ValueError(f"Numba {numba.__version__} is not as tapwise expects, so it cannot export an object file")
    try:
        return PortableKernel(kernel, kinds, INLINED)
    except NumbaError as error:
        raise ValueError(
            "this filter cannot be compiled into an object file: a part of your own must keep its _begin to what "
            "Numba compiles, and allocate nothing"
        ) from error


def _function(module: ir.Module, name: str, result: ir.Type, types: list[ir.Type]) -> tuple[ir.Function, ir.IRBuilder]:
    """A function whose first argument is the state."""
    function = ir.Function(module, ir.FunctionType(result, [ADDRESS, *types]), name)
    function.attributes.add("nounwind")
    return function, ir.IRBuilder(function.append_basic_block())


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, target: Target) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = not target.is_microcontroller
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    pipeline = passes.getModulePassManager()
    pipeline.add_strip_symbols_pass()  # Numba's names spell out whole types, and are too long to be read back
    pipeline.run(module, passes)


def _check_imports(module: llvm.ModuleRef) -> None:
    names = (symbol.name for symbol in (*module.functions, *module.global_variables) if symbol.is_declaration)
    if foreign := [name for name in names if not (name.startswith("llvm.") or LIBM.fullmatch(name))]:
        raise ValueError(f"this filter cannot leave Python, since its code calls {', '.join(foreign)}")


def _initialiser(prefix: str, image: Array, target: Target) -> ir.Module:
    """`init` clears the state and copies in what is not zero. `state_size` serves callers without the header."""
    module, size = ir.Module(), ir.IntType(target.pointer_bits)
    clear, copy = (
        module.declare_intrinsic(f"llvm.{name}", types)
        for name, types in (("memset", [ADDRESS, size]), ("memcpy", [ADDRESS, ADDRESS, size]))
    )
    init, builder = _function(module, f"{prefix}_init", ir.VoidType(), [])
    state, volatile = init.args[0], ir.IntType(1)(0)
    builder.call(clear, [state, BYTE(0), size(len(image)), volatile])
    for start, length in stretches(image):
        values = ir.GlobalVariable(module, ir.ArrayType(BYTE, length), f"from.{start}")
        values.initializer = values.value_type(bytearray(image[start : start + length]))
        values.linkage, values.global_constant = "private", True
        builder.call(
            copy, [builder.gep(state, [size(start)]), builder.bitcast(values, ADDRESS), size(length), volatile]
        )
    builder.ret_void()
    measure = ir.Function(module, ir.FunctionType(size, []), f"{prefix}_state_size")
    measure.attributes.add("nounwind")
    ir.IRBuilder(measure.append_basic_block()).ret(size(len(image)))
    return module
