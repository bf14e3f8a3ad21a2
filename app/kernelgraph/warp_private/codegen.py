"""Running Warp's code generator with hooks, which report what it finds. No C++ is compiled.

Warp has no typed tree to read, but its generator returns a typed variable for each expression that it visits.
"""

import ast
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import warp as wp
from warp._src import codegen, context

Span: TypeAlias = tuple[int, ...]  # first line, column, last line, end column
# The lines of each file, and for each span of interest in it, the span by which to report it.
Files: TypeAlias = Mapping[str, tuple[list[str], Mapping[Span, Span]]]


class Observer(Protocol):
    """Is told of each visit. An unrolled loop or a generic function has its code visited several times."""

    def function(self, span: Span) -> None: ...

    def value(self, span: Span, kind: Any, constant: object) -> None:
        """`kind` is one of Warp's types. `constant` is None for a value that is computed at run time."""

    def call(self, span: Span, name: str, is_builtin: bool, is_substitute: bool) -> None:
        """A call, or an operator that the user has overloaded.

        `is_substitute` means that the code names a Python function, and Warp takes its own of that name.
        """

    def loop(self, span: Span, is_unrolled: bool) -> None: ...

    def structure_write(self, span: Span) -> None:
        """Code that writes to a mesh or a volume, or calls a function in another file that does."""


def observe(kernel: Any, block_dim: int, files: Files, observer: Observer) -> None:
    """Generate the code of a kernel and its helpers, and discard it. Raises Warp's error for code that it refuses."""
    with codegen._codegen_lock, _Hooks(files, observer).installed():
        build(kernel, block_dim)


def build(kernel: Any, block_dim: int) -> Any:
    """Warp's builder, once it has generated the code of this kernel alone."""
    options = kernel.module.resolve_options(wp.config, block_dim=block_dim)
    options |= {"output_arch": None, "block_dim": block_dim}
    return context.ModuleBuilder(kernel.module, options, _Unhashed(kernel))


class _Unhashed:
    """Stands in for Warp's hasher, whose work only a compile needs. It hides the module's other kernels."""

    def __init__(self, kernel: Any) -> None:
        self.unique_kernels = {b"0": kernel}
        self.get_unique_kernels = self.unique_kernels.values


class _Hooks:
    def __init__(self, files: Files, observer: Observer) -> None:
        self.files, self.observer = files, observer
        self.path: list[tuple[ast.AST, Span | None]] = []  # the nodes that are being visited, outermost first

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Generic functions get new generators as they are met, so it is their class that is changed."""
        hooks: dict[str, Callable[..., Any]] = {
            "eval": self._visit,
            "emit_Call": self._visit,  # `eval` does not lead here for a statement
            "emit_Attribute": self._visit_target,  # nor here for a store's target
            "resolve_call": self._resolve_call,
            "get_unroll_range": self._unroll,
        }
        originals = {name: getattr(codegen.Adjoint, name) for name in hooks}
        for name, hook in hooks.items():
            setattr(codegen.Adjoint, name, functools.partialmethod(_hooked, hook, originals[name]))
        try:
            yield
        finally:
            for name, original in originals.items():
                setattr(codegen.Adjoint, name, original)

    def _span(self, generator: Any, node: ast.expr | ast.stmt) -> Span | None:
        """Warp has parsed the function on its own, without its indentation."""
        if generator.filename not in self.files or getattr(node, "end_lineno", None) is None:
            return None
        lines, spans = self.files[generator.filename]
        down = generator.func.__code__.co_firstlineno - 1
        across = len(lines[down]) - len(generator.source_lines[0])
        last, end = node.end_lineno or 0, node.end_col_offset or 0
        return spans.get((node.lineno + down, node.col_offset + across, last + down, end + across))

    def _visit(self, original: Callable[..., Any], generator: Any, node: Any, *rest: Any, **named: Any) -> Any:
        self.path.append((node, place := self._span(generator, node)))
        value = original(generator, node, *rest, **named)
        self.path.pop()
        if place and isinstance(node, ast.FunctionDef):
            self.observer.function(place)
        if place and isinstance(node, ast.expr) and isinstance(value, codegen.Var):
            self.observer.value(place, value.type, value.constant)
        return value

    def _visit_target(self, original: Callable[..., Any], generator: Any, node: Any, **named: Any) -> Any:
        if named.get("as_target") and getattr(named.get("aggregate"), "type", None) is wp.Mesh:
            self._note_write()
        return self._visit(original, generator, node, **named)

    def _resolve_call(self, original: Callable[..., Any], generator: Any, *given: Any, **named: Any) -> Any:
        function = (resolved := original(generator, *given, **named))[0]
        node, place = self.path[-1]
        if function.key.startswith("volume_store") and function.is_builtin():
            self._note_write()
        if place and isinstance(node, ast.Call) and named.get("arg_nodes") is not None:
            is_named = not isinstance(node.func, ast.Call) and not hasattr(node.func, "warp_func")
            written = is_named and generator.resolve_static_expression(node.func, eval_types=False)[0]
            is_python = inspect.isfunction(written) and written.__module__.partition(".")[0] not in ("warp", "numpy")
            self.observer.call(place, function.key, function.is_builtin(), is_python)
        elif place and isinstance(node, ast.BinOp | ast.AugAssign) and not function.is_builtin():
            self.observer.call(place, function.key, is_builtin=False, is_substitute=False)
        return resolved

    def _unroll(self, original: Callable[..., Any], generator: Any, loop: ast.For) -> Any:
        steps = original(generator, loop)
        if isinstance(steps, range) and generator.contains_loop_control(loop.body, ast.Break):  # it would leave another
            raise codegen.WarpCodegenError(
                "break cannot leave a loop that wp.static unrolls; set a flag, and test that"
            )
        self.observer.loop(self._span(generator, loop) or (), isinstance(steps, range))
        return steps

    def _note_write(self) -> None:
        self.observer.structure_write(next(place for _, place in reversed(self.path) if place))


def _hooked(generator: Any, hook: Callable[..., Any], original: Callable[..., Any], *given: Any, **named: Any) -> Any:
    return hook(original, generator, *given, **named)
