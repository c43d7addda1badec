"""All that reaches into Numba's compiler and cache: for speed, and to take a kernel's code out of Python.

Where Numba is not as expected here, kernels go through its stock pipeline or are not cached, and cannot be exported.
"""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba

# The register width of the processor that an object is being built for, or 0 for this machine.
foreign_register_bytes: ContextVar[int] = ContextVar("foreign_register_bytes", default=0)


def inlining_options() -> dict[str, Any]:
    """Options for a function that is only ever inlined into a kernel."""
    try:
        return {"pipeline_class": _inlining_pipeline()}
    except Exception:  # Any name may have moved.
        return {}


def _inlining_pipeline() -> type:
    from numba.core import codegen, compiler, compiler_machinery, targetconfig, typed_passes

    @compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
    class InferenceWithViews(typed_passes.NopythonTypeInference):
        """Without reference counting Numba lets no function return an array. Ours are views that own nothing."""

        _name = "inference_with_views"

        def run_pass(self, state: Any) -> Any:
            context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
            try:
                return super().run_pass(state)
            finally:
                state.targetctx = context

    class ForeignFlags(compiler.Flags):
        """Numba keeps what a function calls apart for each set of its flags, and so for each register width."""

        register_bytes = targetconfig.Option(type=int, default=0, doc="of the processor that the code is for")

    class LinkOnlyLibrary(codegen.JITCodeLibrary):
        def _optimize_functions(self, module: Any) -> None:
            if not foreign_register_bytes.get():  # It would build the size of this machine's pointers into the code.
                super()._optimize_functions(module)

        def _optimize_final_module(self) -> None:
            """The kernel's own optimiser sees all of it. To run one at each level of inlining doubles the wait."""

        def _finalize_final_module(self) -> None:
            self._finalized = True

    @compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
    class LoweringForLinking(typed_passes.NativeLowering):
        """A function that is only ever inlined needs no machine code of its own, which takes long to make."""

        _name = "lowering_for_linking"

        def run_pass(self, state: Any) -> Any:
            state.library = LinkOnlyLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            # Numba files the function under its entry point, for which any distinct built-in will do.
            state.targetctx = state.targetctx.subtarget(get_executable=lambda *arguments: object().__sizeof__)
            return super().run_pass(state)

    ours = {typed_passes.NopythonTypeInference: InferenceWithViews, typed_passes.NativeLowering: LoweringForLinking}

    class InliningPipeline(compiler.Compiler):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            if width := foreign_register_bytes.get():
                self.state.flags = ForeignFlags(self.state.flags)
                self.state.flags.register_bytes = width

        def define_pipelines(self) -> Any:
            if self.state.flags.nrt:  # Inherited from a kernel that asks for the stock pipeline.
                return super().define_pipelines()
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [(ours.get(step, step), name) for step, name in pipeline.passes]
            pipeline.finalize()
            return [pipeline]

    return InliningPipeline


class PortableKernel:
    """A kernel as LLVM that is not yet bound to a processor, and the means to call it from more LLVM."""

    def __init__(self, function: Callable[..., Any], kinds: Sequence[Any], options: dict[str, Any]) -> None:
        njit: Any = numba.njit
        dispatcher = njit(_nrt=False, no_cpython_wrapper=True, boundscheck=False, **options)(function)
        dispatcher.compile(tuple(kinds))
        (self._result,) = dispatcher.overloads.values()
        self._context = self._result.target_context

    def module(self) -> Any:
        """A copy that holds the kernel and all that it calls."""
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            return self._result.library._get_module_for_linking().clone()

    def number(self, builder: Any, kind: Any, value: Any) -> Any:
        return self._context.get_constant_generic(builder, kind, value)

    def tuple_of(self, builder: Any, kind: Any, items: Sequence[Any]) -> Any:
        return self._context.make_tuple(builder, kind, items)

    def array(self, builder: Any, kind: Any, address: Any, shape: Sequence[Any], strides: Sequence[Any]) -> Any:
        from numba.np.arrayobj import populate_array

        array = self._context.make_array(kind)(self._context, builder)
        size = self._context.get_abi_sizeof(self._context.get_data_type(kind.dtype))
        populate_array(array, builder.bitcast(address, array.data.type), list(shape), list(strides), size, None)
        return array._getvalue()

    def call(self, builder: Any, arguments: Sequence[Any]) -> Any:
        """Emit a call, and return its result. Kernels raise only what they assert of their parts' sizes."""
        context, signature = self._context, self._result.signature
        callee = context.declare_function(builder.module, self._result.fndesc)
        _, result = context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)
        return result


def cache_on_disk(dispatcher: Any, is_stock: bool) -> None:
    """Keep the one kernel of this dispatcher, if a folder is writable or was filled ahead."""
    with contextlib.suppress(Exception):
        from numba.core import caching

        class FilledAhead(caching.UserProvidedCacheLocator):
            """Numba passes over a NUMBA_CACHE_DIR that is read-only, as one in a container's image often is."""

            def ensure_cache_path(self) -> None:
                Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

        class Codec(caching.CompileResultCacheImpl):
            _locator_classes = [FilledAhead, *caching.CompileResultCacheImpl._locator_classes]  # noqa: RUF012

        dispatcher._cache = _Cache(Codec(dispatcher.py_func), dispatcher.targetctx, is_stock)


class _Cache:
    """One file for a kernel and a processor, with a checksum. Any failure costs a recompilation and nothing else.

    Numba's own index numbers the files, so two machines that share a folder can take the same number. It also loads
    damaged machine code, and first imports the rest of Numba, which takes most of a start-up.
    """

    def __init__(self, codec: Any, context: Any, is_stock: bool) -> None:
        machine = hashlib.sha256(f"{context.codegen().magic_tuple()}{numba.__version__}{is_stock}".encode())
        self.codec, self.is_stock = codec, is_stock
        self.path = Path(codec.locator.get_cache_path(), f"{self.codec.filename_base}.{machine.hexdigest()[:16]}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            saved = self.path.read_bytes()
            if saved[:32] == self._checksum(saved[32:]):
                if self.is_stock:  # Its code calls Numba's runtime.
                    context.refresh()
                return self.codec.rebuild(context, pickle.loads(saved[32:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        temporary = self.path.with_suffix(f".{os.urandom(6).hex()}")
        with contextlib.suppress(Exception):
            try:
                from numba.core.serialize import dumps

                if self.codec.check_cachable(result):
                    code = dumps(self.codec.reduce(result))
                    temporary.write_bytes(self._checksum(code) + code)
                    temporary.replace(self.path)
            finally:
                temporary.unlink(missing_ok=True)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + code).digest()
