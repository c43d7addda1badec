"""How Python becomes code that kernels can call: `part`, `inline` and `intrinsic`.

A part is a NamedTuple of arrays and numbers whose methods are compiled into whichever kernel calls
them. Methods are picked by the part's type, so composing parts costs nothing at run time.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numba
import numba.extending
from numba.core import types

from tapwise.engine.numba_internals import inlining_options

# Numba's type stubs leave out options that it documents.
extending: Any = numba.extending
config: Any = numba.config
Definition = TypeVar("Definition", bound=Callable[..., Any])

# Multiplies and adds may fuse, but keep their order: LLVM's reordering moves divisions to where each sample must wait.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
INLINED: dict[str, Any] = {**OPTIONS, "forceinline": True, **inlining_options()}

_method_parameters: dict[str, list[str]] = {}


def intrinsic(typer: Callable[..., Any]) -> Any:
    """Numba's decorator for a function that emits LLVM itself. Kernels call it without the first argument."""
    return extending.intrinsic(typer)


def inline(function: Definition) -> Definition:
    """Make a function callable from kernels. It stays callable from Python."""
    extending.overload(function, jit_options=INLINED, strict=False)(lambda *arguments: function)
    return function


def shared(function: Definition) -> Definition:
    """Like `inline`, but a kernel holds one copy however often it calls it, and so compiles far sooner."""
    extending.overload(function, jit_options={**INLINED, "forceinline": False}, strict=False)(lambda *_: function)
    return function


def part(cls: Definition) -> Definition:
    """Make a NamedTuple's methods callable from kernels. Those that begin with an underscore run in Python."""
    if not (isinstance(cls, type) and issubclass(cls, tuple)):
        raise TypeError(f"@part needs a NamedTuple, which {cls.__name__} is not")
    for name, method in vars(cls).items():
        if isinstance(method, FunctionType) and _is_compiled(name):
            _register(name, method)
    return cls


def part_of(protocol: type) -> Callable[[Definition], Definition]:
    """`part`, for one that plays a role in `engine.protocols`. What it lacks is reported where it is defined."""
    return lambda cls: complete(part(cls), protocol)


def complete(cls: Definition, protocol: type) -> Definition:
    """Give a part the protocol's default methods, and refuse it if it lacks any other member."""
    members: dict[str, Any] = {}
    for base in reversed(protocol.__mro__[:-3]):  # all but Protocol, Generic and object
        members |= {name: member for name, member in vars(base).items() if isinstance(member, FunctionType | property)}
    absent = {name: member for name, member in members.items() if getattr(cls, name, member) is member}
    if lacking := [name for name, member in absent.items() if getattr(member, "__isabstractmethod__", False)]:
        raise TypeError(f"{cls.__name__} lacks {', '.join(lacking)}, which every {protocol.__name__} needs")
    for name, member in absent.items():
        setattr(cls, name, member)
        if _is_compiled(name):
            _register(name, member)
    return cls


def _is_compiled(method: str) -> bool:
    return not method.startswith("_") or method == "_begin"


def _register(name: str, method: FunctionType) -> None:
    signature = inspect.signature(method)
    parameters = list(signature.parameters)
    if name in _method_parameters:
        if len(parameters) != len(_method_parameters[name]):
            raise TypeError(f"{method.__qualname__} must take the arguments {_method_parameters[name]}")
        return
    _method_parameters[name] = parameters

    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(getattr(self, "instance_class", None), name, None)

    choose.__signature__ = signature  # type: ignore[attr-defined]
    # Numba looks at a named tuple's fields before the methods of tuples, so one part's field can be another's method.
    extending.overload_method(types.BaseTuple, name, jit_options=INLINED, strict=False)(choose)
