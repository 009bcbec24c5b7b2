"""numba's compiler, less the work that kernels do not need. Importing this imports numba.

Left to itself, numba optimises every function and makes machine code of it, with all its callees,
at each level of the calls. Here a callee is left as it is until its entry point is made.
"""

from collections.abc import Iterator
from types import CodeType
from typing import Any

import numba
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass
from numba.core.runtime import rtsys


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def add_linking_library(self, library: Any) -> None:
        """Kernels count no references, so they need nothing of numba's runtime."""
        if library is not rtsys.library:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """numba would also set up the optimiser for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)


class _EntryLibrary(_Library):
    def finalize(self) -> None:
        self._linking_libraries = list(_callers_first(self))[1:]
        super().finalize()


def _callers_first(entry: Any) -> Iterator[Any]:
    """The linker takes from a library only what those before it have asked for."""
    finished: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in finished:
            is_unlinked = library is entry or isinstance(library, _CalleeLibrary)
            for callee in library._linking_libraries if is_unlinked else ():
                visit(callee)
            finished[library] = None

    visit(entry)
    yield from reversed(finished)


class _CalleeLibrary(_Library):
    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return _NoMachineCode() if self._finalized else self._codegen


class _OutOfLineLibrary(_CalleeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class _NoMachineCode:
    def set_env(self, name: str, environment: object) -> None:
        """There is no code to tell of its environment."""


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrites(typed_passes.NopythonRewrites):  # type: ignore[misc]
    """Only the rewriting of fields' names concerns a kernel. The rest is for new arrays."""

    _name = "kernel_rewrites"

    def run_pass(self, state: Any) -> bool:
        has_names = any(isinstance(t, numba.types.StringLiteral) for t in state.typemap.values())
        return has_names and super().run_pass(state)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    library_class: type[_Library]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        # Legalising marks where each variable dies, for the sake of reference counts.
        needless = {typed_passes.IRLegalization}
        if not any(isinstance(part, CodeType) for part in self.state.func_id.code.co_consts):
            needless.add(untyped_passes.InlineClosureLikes)
        ours = {typed_passes.NopythonRewrites: _Rewrites}
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (ours.get(step, step), text) for step, text in manager.passes if step not in needless
        ]
        manager.finalize()
        return [manager]


class EntryCompiler(_Compiler):
    library_class = _EntryLibrary


class CalleeCompiler(_Compiler):
    library_class = _CalleeLibrary


class OutOfLineCompiler(_Compiler):
    library_class = _OutOfLineLibrary
