"""All that reaches into Numba's compiler and cache. pyproject.toml names the versions that it is tested with."""

from typing import Any

from numba.core import caching, codegen, compiler, compiler_machinery, typed_passes


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _InferenceWithViews(typed_passes.NopythonTypeInference):
    """Without reference counting Numba lets no function return an array. Ours are views that own nothing."""

    _name = "inference_with_views"

    def run_pass(self, state: Any) -> Any:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    def _finalize_final_module(self) -> None:
        self._finalized = True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringForLinking(typed_passes.NativeLowering):
    """A function that is only ever inlined needs no machine code of its own, which takes long to make."""

    _name = "lowering_for_linking"

    def run_pass(self, state: Any) -> Any:
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        # Numba files the function under its entry point, for which any distinct built-in will do.
        state.targetctx = state.targetctx.subtarget(get_executable=lambda *arguments: object().__sizeof__)
        return super().run_pass(state)


class InliningPipeline(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        ours = {
            typed_passes.NopythonTypeInference: _InferenceWithViews,
            typed_passes.NativeLowering: _LoweringForLinking,
        }
        pipeline.passes = [(ours.get(step, step), name) for step, name in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


class QuickCache(caching.FunctionCache):
    """Loads machine code without first importing the rest of Numba, which takes most of a start-up."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)
