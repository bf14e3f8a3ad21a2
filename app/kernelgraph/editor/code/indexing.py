"""Chooses a launch shape by how a kernel's code indexes its arrays."""

import ast
import re

from kernelgraph.editor.code.guesses import Guesses, indices
from kernelgraph.editor.code.reference import parse
from kernelgraph.model.editing import attributes
from kernelgraph.model.editing.attributes import LAUNCH_SIZES, SIDES
from kernelgraph.model.graph import Graph
from kernelgraph.model.specs import NodeSpec

_LOOKED_INTO, _NEAR, _OWN = range(3)  # as `x[k]`, as `x[i + 1]`, as `x[i]`
_KEEPING = ("min", "max", "clamp", "int", "float", "hash_grid_point_id")  # calls whose result stays near an argument


def launch_shape(graph: Graph, name: str) -> object:
    """The node's `dim` or, if it has none, the first array that it needs."""
    return graph.nodes[name].get("dim", next(iter(_needed(graph.spec(name, {}))), None))


def best_launch_shape(graph: Graph, name: str, code: str, before: object, new: list[str]) -> object:
    """The `new` array in which each thread has its own element, or else sizes, unless `before` may be on purpose."""
    spec = graph.spec(name, {})
    kernel = spec.signature.kernel if spec.signature else "compute"
    functions = [top for top in getattr(parse(code), "body", []) if getattr(top, "name", "") == kernel]
    if not functions or ".tid()" not in (text := ast.unparse(functions[-1])):
        return launch_shape(graph, name)
    uses, threads = _Uses(functions[-1], code), attributes.thread_axes(text)
    sizes = [LAUNCH_SIZES[threads]] * threads
    is_usual = before in (None, sizes, attributes.STARTER["dim"])
    if not is_usual and uses.scores.get(str(before)) != _LOOKED_INTO:
        return before
    # A picture that is read at computed places, as by a lens, still gives its size to the result.
    least = _NEAR if threads > 1 else _LOOKED_INTO
    arrays = [array for array, rank in _needed(spec).items() if rank == threads and array in (before, *new)]
    scores = {array: max(uses.scores.get(array, 0), least) for array in sorted(arrays, key=lambda name: name != before)}
    best = max(scores, key=scores.__getitem__, default="")
    return best if scores.get(best) else before if isinstance(before, str) else sizes


def _needed(spec: NodeSpec) -> dict[str, int]:
    """The rank of each array that a kernel cannot do without."""
    ranks = {}
    for array in attributes.launch_shapes(spec):
        name, _, key = array.partition(".")
        port = (spec.inputs[name].attributes or {}).get(key) if key else spec.inputs[name]
        if not (port and port.optional):
            ranks[array] = port.type.rank if port else 1
    return ranks


class _Uses:
    def __init__(self, kernel: ast.FunctionDef, code: str) -> None:
        self.local, self.scores = Guesses(kernel, {}, code), dict[str, int]()
        owners = "|".join(owner for side in SIDES for owner in attributes.code_names(code, side))
        for node in ast.walk(kernel):
            for array, score in self._used(node):
                for value in [array, *(self.local.values(array.id) if isinstance(array, ast.Name) else ())]:
                    name = re.sub(rf"^({owners})\.", "", ast.unparse(value))
                    self.scores[name] = max(score, self.scores.get(name, 0))

    def _used(self, node: ast.AST) -> list[tuple[ast.expr, int]]:
        if isinstance(node, ast.Subscript):
            return [(node.value, min(map(self._score, indices(node)), default=0))]
        if isinstance(node, ast.Call) and any(map(self._score, node.args)):  # as in `sample(inputs.x, i)`
            return [(argument, _NEAR) for argument in node.args]
        return []

    def _score(self, index: ast.expr, following: frozenset[str] = frozenset()) -> int:
        match index:
            case ast.Call(ast.Attribute(_, "tid")):
                return _OWN
            case ast.Name(name) if name not in following:
                return max((self._score(value, following | {name}) for value in self.local.values(name)), default=0)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                parts = [left, right]
            case ast.BinOp(left, ast.Mod(), right) if not isinstance(right, ast.Constant):
                parts = [left] * isinstance(left, ast.BinOp)  # `(i + 1) % n` wraps, and `i % n` repeats a table
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments) if name in _KEEPING:
                parts = arguments
            case _:
                parts = []
        return _NEAR if any(self._score(part, following) for part in parts) else _LOOKED_INTO
