"""How Python becomes machine code: `part`, `inline` and `Kernel`.

A part is a NamedTuple of arrays and numbers whose methods are compiled into whichever kernel calls
them. Methods are picked by the part's type, so composing parts costs nothing at run time.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numba.extending
import numpy as np
from numba.core import event, types

from tapwise.engine.numba_internals import InliningPipeline, QuickCache

# Numba's type stubs leave out options that it documents.
extending: Any = numba.extending
config: Any = numba.config
njit: Any = numba.njit

Definition = TypeVar("Definition", bound=Callable[..., Any])

# Kernels never allocate, so they run without Numba's reference counting (_nrt). Multiplies and adds may
# fuse, but keep their order: LLVM's reordering moves divisions to where each sample must wait for them.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
INLINED: dict[str, Any] = {**OPTIONS, "forceinline": True, "no_cfunc_wrapper": True, "pipeline_class": InliningPipeline}

log = logging.getLogger("tapwise.compiler")
_method_signatures: dict[str, list[str]] = {}
_field_names: set[str] = set()
_compiling = threading.Lock()


def intrinsic(typer: Callable[..., Any]) -> Any:
    """Numba's decorator for a function that emits LLVM itself. Kernels call it without the first argument."""
    return extending.intrinsic(typer)


def inline(function: Definition) -> Definition:
    """Make a function callable from kernels. It stays callable from Python."""
    extending.overload(function, jit_options=INLINED, strict=False)(lambda *arguments: function)
    return function


def part(cls: Definition) -> Definition:
    """Make a NamedTuple's methods callable from kernels. Those that no kernel calls are never compiled."""
    for name, method in vars(cls).items():
        if isinstance(method, FunctionType) and not name.startswith("_"):
            _register(name, method)
    _field_names.update(cls._fields)  # type: ignore[attr-defined]
    if clashes := _field_names & _method_signatures.keys():
        raise TypeError(f"a field of one part cannot be a method of another: {sorted(clashes)}")
    return cls


def _register(name: str, method: FunctionType) -> None:
    signature = inspect.signature(method)
    parameters = list(signature.parameters)
    if name in _method_signatures:
        if len(parameters) != len(_method_signatures[name]):
            raise TypeError(f"{method.__qualname__} must take the arguments {_method_signatures[name]}")
        return
    _method_signatures[name] = parameters

    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, None)

    choose.__signature__ = signature  # type: ignore[attr-defined]
    extending.overload_method(types.BaseNamedTuple, name, jit_options=INLINED, strict=False)(choose)


class Kernel:
    """A function that Python calls, compiled for each combination of parts and cached on disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.bind(*arguments)(*arguments)

    def bind(self, *examples: Any) -> Callable[..., Any]:
        """The machine code for arguments of exactly these types.

        Calling it skips Numba's dispatch, and with it every type check: arrays must keep their
        dtype and dimensions and stay C-contiguous.
        """
        kinds: list[Any] = []
        _describe(examples, kinds)
        key = tuple(kinds)
        if key not in self.compiled:
            with _compiling:
                if key not in self.compiled:
                    self.compiled[key] = self._compile(key, examples)
        return self.compiled[key]

    def _compile(self, key: tuple[Any, ...], examples: tuple[Any, ...]) -> Callable[..., Any]:
        # Numba names cache files after the function. A name for each signature and state of the sources
        # means that edits in other files are seen, and that processes never race for a shared index.
        digest = hashlib.sha256(f"{_sources()}{key}{config.BOUNDSCHECK}".encode()).hexdigest()
        function = FunctionType(self.function.__code__, self.function.__globals__)
        function.__qualname__ = f"{self.function.__name__}_{digest[:20]}"
        dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
        # A user's own part is outside the digest, so its kernels are not cached.
        modules = {kind.__module__.partition(".")[0] for kind in key if isinstance(kind, type)}
        if modules <= {"tapwise", "builtins", "numpy"}:
            with contextlib.suppress(RuntimeError):  # no folder is writable
                dispatcher._cache = QuickCache(function)
        signature = tuple(
            numba.typeof(example[:0].copy() if isinstance(example, np.ndarray) else example) for example in examples
        )
        with event.install_listener("numba:compile", _Announcer(dispatcher)):
            return dispatcher.compile(signature)


class _Announcer(event.Listener):
    """Logs a real compilation, as opposed to a load from the cache."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] is self.dispatcher:
            log.info("compiling %s", self.dispatcher.py_func.__name__)

    def on_end(self, event: Any) -> None:
        pass


def _describe(values: tuple[Any, ...], kinds: list[Any]) -> None:
    """List what decides the machine code; `numba.typeof` does the same far more slowly."""
    for value in values:
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take C-contiguous arrays")
            kinds += (value.dtype.char, value.ndim)
        else:
            kinds.append(type(value))
            if isinstance(value, tuple):
                kinds.append(len(value))
                _describe(value, kinds)


@functools.cache
def _sources() -> str:
    package = Path(__file__).parents[1]
    folders = ("engine", "activations", "rules", "structures")
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
