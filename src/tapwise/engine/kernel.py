"""Functions that Python calls, compiled for each combination of parts and cached on disk."""

import contextvars
import functools
import hashlib
import logging
import re
import threading
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import event

from tapwise.engine.compiler import OPTIONS, config
from tapwise.engine.numba_internals import cache_on_disk

njit: Any = numba.njit  # Numba's type stubs leave out options that it documents
IMPORT = re.compile(rb"^from (tapwise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

log = logging.getLogger("tapwise.compiler")
_compiling = threading.Lock()


class Kernel:
    """Marks a function that Python calls. Its arguments are parts, contiguous arrays and numbers."""

    needs_stock = False  # Whether this Numba has been found to need its stock pipeline.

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
                    # In an empty context, so that it is for this machine even in the course of an export.
                    self.compiled[key] = contextvars.Context().run(self._compile, key, examples)
        return self.compiled[key]

    def _compile(self, key: tuple[Any, ...], examples: tuple[Any, ...]) -> Callable[..., Any]:
        # Numba names cache files after the function. A name for each signature and state of the sources
        # means that edits in other files are seen.
        modules = {self.function.__module__, *(kind.__module__ for kind in key if isinstance(kind, type))}
        digest = hashlib.sha256(f"{_source_digests(modules)}{key}{config.BOUNDSCHECK}".encode()).hexdigest()
        function = FunctionType(self.function.__code__, self.function.__globals__)
        function.__qualname__ = f"{self.function.__name__}_{digest[:20]}"
        # A user's own code is outside the digest, so its kernels are not cached.
        is_ours = {module.partition(".")[0] for module in modules} <= {"tapwise", "builtins", "numpy"}
        signature = tuple(
            numba.typeof(example[:0].copy() if isinstance(example, np.ndarray) else example) for example in examples
        )

        def compiled(is_stock: bool) -> Callable[..., Any]:
            # Kernels never allocate, so they need no reference counting. All that they call inherits the choice.
            dispatcher = njit(nogil=True, **OPTIONS, **({} if is_stock else {"_nrt": False}))(function)
            if is_ours:
                cache_on_disk(dispatcher, is_stock)
            with event.install_listener("numba:compile", _Announcer(dispatcher)):
                return dispatcher.compile(signature)

        if not Kernel.needs_stock:
            try:
                return compiled(is_stock=False)
            except Exception as error:  # A fault of the kernel's own is raised again below.
                log.debug("trying Numba's stock pipeline after: %s", error)
        code = compiled(is_stock=True)
        if is_ours and not Kernel.needs_stock:
            Kernel.needs_stock = True
            warnings.warn(f"Numba {numba.__version__} is not as tapwise expects, so filters run slower", stacklevel=2)
        return code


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


def _source_digests(modules: Iterable[str]) -> list[str]:
    """Of these modules of the package and all that they import from it, which is all that their code can call."""
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imported = _read_module(module)
            waiting += imported
    return sorted(filter(None, digests.values()))


@functools.cache
def _read_module(module: str) -> tuple[str, list[str]]:
    """Its digest and the modules that it may import. Both are empty if it is no module of the package."""
    top, *inner = module.split(".")
    place = Path(__file__).parents[1].joinpath(*inner)
    file = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    if top != "tapwise" or not file.is_file():
        return "", []
    source, imported = file.read_bytes(), []
    for parent, names in IMPORT.findall(source):
        imported.append(parent.decode())
        if Path(__file__).parents[2].joinpath(*imported[-1].split(".")).is_dir():  # the names may be modules
            imported += [f"{parent.decode()}.{name}" for name in re.findall(r"\w+", names.decode())]
    return hashlib.sha256(source).hexdigest(), imported
