"""Compiles the parts of a kernel only as far as LLVM's IR, which is then linked into the kernel.

Numba would optimise each part together with all that it calls, and make machine code of it that
nothing runs. In a deep tree of calls that is most of the time that compiling takes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:  # or its wrapper for Python would hold a second copy
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        """Nothing else calls the parts, so LLVM may change how they are called, or inline them."""
        for function in self.get_defined_functions():
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class KernelCompiler(Compiler):  # type: ignore[misc]
    """Numba's pipeline, for a kernel whose parts are its own."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def link(
    function: Any, body: Any, options: dict[str, Any], as_passed: Callable[[Any], Any]
) -> None:
    """Let kernels call ``function``, as ``body`` compiled with these options of Numba's.

    ``as_passed`` gives the type in which the body receives an argument of some type.
    """
    function.compiled = body

    @cache
    def compiled(*passed: Any) -> Any:
        flags, target = Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Unoptimised(target.codegen(), body.__name__)
        return compile_extra(target.typing_context, target, body, passed, None, flags, {}, library)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return compiled(*map(as_passed, arguments)).signature.replace(args=arguments)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = compiled(*map(as_passed, signature.args))
        passed = _convert(context, builder, arguments, signature.args, found.signature.args)
        context.add_linking_libs([found.library])
        return context.call_internal(builder, found.fndesc, found.signature, passed)


def _convert(context: Any, builder: Any, values: Any, kinds: Any, wanted: Any) -> list[Any]:
    """Cast each value, going into named tuples, between which Numba has no cast."""
    converted = []
    for value, kind, target in zip(values, kinds, wanted, strict=True):
        if isinstance(kind, types.BaseNamedTuple):
            fields = [builder.extract_value(value, i) for i in range(len(kind))]
            fields = _convert(context, builder, fields, kind, target)
            converted.append(context.make_tuple(builder, target, fields))
        else:
            converted.append(context.cast(builder, value, kind, target))
    return converted
