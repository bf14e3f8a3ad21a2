"""The pass that replaces those of Warp's built-in functions that give wrong values with the ones in `device`."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.reading.syntax import PREFIX, expression, statements

_SIGNED = ("mesh_query_point", "mesh_query_point_sign_normal", "mesh_query_point_sign_winding_number")
_MODULES = {
    **dict.fromkeys(("svd2", "svd3", "qr3", "eig3"), "decompositions"),
    **dict.fromkeys(("inverse", "intersect_tri_tri"), "scaling"),
    **dict.fromkeys(_SIGNED, "solids"),
    "quat_to_rpy": "rotations",
}
# The parameters of the forms that give their results through their arguments.
_FILLING = {
    "svd2": ("A", "U", "sigma", "V"),
    "svd3": ("A", "U", "sigma", "V"),
    "qr3": ("A", "Q", "R"),
    "eig3": ("A", "Q", "d"),
    "quat_to_axis_angle": ("quat", "axis", "angle"),
}
# Of all that get a generic replacement, which Warp cannot call with keywords.
_PARAMETERS = _FILLING | {
    "inverse": ("a",),
    "normalize": ("a",),
    "quat_slerp": ("a", "b", "t"),
    "intersect_tri_tri": ("v0", "v1", "v2", "u0", "u1", "u2"),
}
_QUERY_RESULTS = ("inside", "face", "bary_u", "bary_v")


def called(node: ast.AST, function: Function, names: Names) -> str:
    """The name of the built-in function that `node` calls, or nothing."""
    if not isinstance(node, ast.Call):
        return ""
    owner, _, name = names.resolve(node.func, function).rpartition(".")
    return name if owner == "warp" else ""


def rewrite(function: Function, names: Names, change: Callable[[Any, Function, Names], Any]) -> None:
    """Applies `change` to each node, from the innermost outwards, except in `wp.static`, which Python evaluates."""

    class Rewrite(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if called(node, function, names) == "static":
                return node
            return change(self.generic_visit(node), function, names)

    function.tree.body = Rewrite().visit(ast.Module(function.tree.body, [])).body


@functools.lru_cache(maxsize=256)
def asks_for_sign(sources: Sources) -> bool:
    """Whether the code may ask what is inside a mesh."""
    nodes = (node for tree in sources.parse().values() for node in ast.walk(tree))
    return any(getattr(node, field, None) in _SIGNED for node in nodes for field in ("attr", "id", "name"))


def assign_results(names: Names) -> None:
    """Writes `wp.svd3(A, U, s, V)` as an assignment, for the analysis to see. `names` is then out of date."""
    for function in names.functions:
        rewrite(function, names, _assigned)


def replace(names: Names) -> None:
    used = {called(node, function, names) for function in names.functions for node in ast.walk(function.tree)}
    # Normals go with signs. To a kernel that asks for none, a mesh is a surface and not a solid.
    modules = _MODULES | ({} if used.isdisjoint(_SIGNED) else {"mesh_eval_face_normal": "solids"})
    if not used.isdisjoint([*modules, "normalize"]):
        for function in names.functions:
            rewrite(function, names, functools.partial(_replaced, modules))


def _assigned(node: ast.AST, function: Function, names: Names) -> ast.AST | list[ast.stmt]:
    if isinstance(node, ast.Call):
        for parameter in _PARAMETERS.get(called(node, function, names), ())[len(node.args) :]:
            if not (keyword := next((each for each in node.keywords if each.arg == parameter), None)):
                break
            node.keywords.remove(keyword)
            node.args.append(keyword.value)
    if not (isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call)):
        return node
    targets = call.args[1:]
    is_whole = len(call.args) == len(_FILLING.get(called(call, function, names), ())) and not call.keywords
    if not (targets and is_whole and all(isinstance(t, ast.Name | ast.Attribute | ast.Subscript) for t in targets)):
        return node
    del call.args[1:]
    # Warp unpacks only into variables.
    places = [ast.unparse(target) for target in targets]
    results = [
        p if p.isidentifier() else f"{PREFIX}result{k}_{node.lineno}_{node.col_offset}" for k, p in enumerate(places)
    ]
    copies = [f"{place} = {result}" for place, result in zip(places, results, strict=True) if place != result]
    return statements(
        "\n".join([f"{', '.join(results)} = {PREFIX}call", *copies]), node.lineno, **{f"{PREFIX}call": call}
    )


def _replaced(modules: dict[str, str], node: ast.AST, function: Function, names: Names) -> ast.AST:
    name = called(node, function, names)
    if not isinstance(node, ast.Call):
        return node
    if name == "normalize":
        node.args = [_in_range(argument) for argument in node.args]
    if name in modules:
        node.func = expression(f"{PREFIX}{modules[name]}.{name}", node.lineno)
    if name in _SIGNED and len(node.args) + len(node.keywords) >= 3 + len(_QUERY_RESULTS):
        unpack = ast.Call(expression(f"{PREFIX}solids.unpack", node.lineno), [node, *node.args[3:7]], [])
        unpack.keywords = [keyword for keyword in node.keywords if keyword.arg in _QUERY_RESULTS]
        node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _QUERY_RESULTS]
        del node.args[3:7]
        return ast.copy_location(unpack, node)
    return node


def _in_range(vector: ast.expr) -> ast.expr:
    return expression(f"{PREFIX}scaling.in_range(X)", getattr(vector, "lineno", 0), X=vector)
