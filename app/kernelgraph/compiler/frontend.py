"""Warp's own front end, run on a kernel as it is written, to learn the type of each expression.

Warp has no typed tree to read. Its code generator returns a typed variable for each expression that it visits, so those
visits are watched. No C++ is compiled.
"""

import ast
import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import warp as wp
from warp._src import codegen, context, types

from kernelgraph.compiler import importing
from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.local_finder import packages_from
from kernelgraph.compiler.normalising.desugaring import desugar
from kernelgraph.compiler.passes import lowering
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import Span, line_origins, render, statements
from kernelgraph.compiler.reading.types import Callee, Sighting, Types, WarpType

_RUNS = itertools.count()
_COMPOSITES = {
    "quaternion": types.type_is_quaternion,
    "transformation": types.type_is_transformation,
    "vector": types.type_is_vector,
    "matrix": types.type_is_matrix,
}


@dataclass(frozen=True)
class _Modules:
    kernel_key: KernelKey
    name: str
    origins: dict[str, dict[int, int]]


class _Unhashed:
    """Stands in for Warp's hasher, whose work only a compile needs."""

    def __init__(self, module: Any) -> None:
        self.unique_kernels = {bytes([k]): kernel for k, kernel in enumerate(module.kernels.values())}
        self.get_unique_kernels = self.unique_kernels.values


@functools.lru_cache(maxsize=128)
def find_types(kernel_key: KernelKey) -> Types:
    """Raises for code that Warp refuses."""
    trees = kernel_key.sources.parse()
    names = desugar(trees, kernel_key.sources)
    lowering.pass_directly(
        trees[NODE_MODULE], names.compute(kernel_key.sources), names, kernel_key.attributes, kernel_key.bundles
    )
    trees[NODE_MODULE].body[:0] = statements("import warp as wp")
    texts, spans = {}, {}
    for module, tree in trees.items():
        tree.body[:0] = statements(lowering.IMPORT)
        tree.body.sort(key=lambda node: getattr(node, "module", None) != "__future__")  # Python wants those first
        texts[module], spans[module] = render(tree)

    importer = importing.Importer(f"kg_types_{next(_RUNS)}", texts, kernel_key.folder)
    watcher = _Watcher({importer.files[module]: (texts[module].split("\n"), spans[module]) for module in texts})
    try:
        with importing.lock, packages_from(kernel_key.folder, texts.values()), importer.running() as namespace:
            module = namespace.compute.module
        wp.set_module_options({"enable_backward": False}, module)
        options = module.resolve_options(wp.config, block_dim=kernel_key.block_dim)
        with codegen._codegen_lock, watcher.watching():
            context.ModuleBuilder(
                module, options | {"output_arch": None, "block_dim": kernel_key.block_dim}, _Unhashed(module)
            )
    except (Exception, SystemExit) as error:
        origins = {module: line_origins(found) for module, found in spans.items()}
        raise explain(error, _Modules(kernel_key, importer.name, origins)) from None
    finally:
        importer.forget()
    return watcher.types


class _Watcher:
    """`files` holds the lines of each module, and the map from its spans back to the user's."""

    def __init__(self, files: dict[str, tuple[list[str], dict[Span, Span]]]) -> None:
        self.files, self.types = files, Types()
        self.path: list[tuple[ast.AST, Span | None]] = []  # the nodes that are being visited, outermost first

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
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
            self.types.functions.add(place)
        if place and isinstance(node, ast.expr) and isinstance(value, codegen.Var):
            number = value.constant if type(value.constant) in (int, float) else None
            self.types.values[place].add(Sighting(_described(value.type), value.constant is not None, number))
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
            self.types.calls[place].add(Callee(function.key, function.is_builtin(), is_python))
        elif place and isinstance(node, ast.BinOp | ast.AugAssign) and not function.is_builtin():
            self.types.calls[place].add(Callee(function.key, is_builtin=False))
        return resolved

    def _unroll(self, original: Callable[..., Any], generator: Any, loop: ast.For) -> Any:
        steps = original(generator, loop)
        if isinstance(steps, range) and generator.contains_loop_control(loop.body, ast.Break):  # it would leave another
            raise codegen.WarpCodegenError(
                "break cannot leave a loop that wp.static unrolls; set a flag, and test that"
            )
        self.types.loops[self._span(generator, loop) or ()].add(isinstance(steps, range))
        return steps

    def _note_write(self) -> None:
        self.types.structure_writes.add(next(place for _, place in reversed(self.path) if place))


def _hooked(generator: Any, hook: Callable[..., Any], original: Callable[..., Any], *given: Any, **named: Any) -> Any:
    return hook(original, generator, *given, **named)


def _described(kind: Any) -> WarpType:
    kind = types.type_to_warp(codegen.strip_reference(kind))
    if types.is_array(kind) or types.is_tile(kind):
        element, is_tile = _described(kind.dtype), types.is_tile(kind)
        shape = tuple(kind.shape) if is_tile else (None,) * kind.ndim
        return WarpType("tile" if is_tile else "array", element.name, shape, element)
    if isinstance(kind, codegen.Struct):
        return WarpType("struct", kind.cls.__name__)
    if types.is_tuple(kind) or kind is types.shape_t:
        return WarpType("tuple" if types.is_tuple(kind) else "shape")
    if isinstance(kind, type) and kind in types.scalar_and_bool_types:
        return WarpType("scalar", kind.__name__)
    for family, holds in _COMPOSITES.items():
        if holds(kind):
            scalar = _described(kind._wp_scalar_type_)
            return WarpType(family, scalar.name, tuple(kind._shape_), scalar)
    return WarpType("other")
