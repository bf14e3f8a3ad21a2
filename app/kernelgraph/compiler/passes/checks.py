"""The pass that makes a run checked: it guards indices, integer divisions and assertions."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass

from kernelgraph.compiler.reading.analysis import Analysis
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.symbols import View
from kernelgraph.compiler.reading.syntax import PREFIX, chain, cloned, expression, statements
from kernelgraph.compiler.reading.types import Types, WarpType

CHECKS = f"{PREFIX}checks"
ASSERTION = "assertion failed: "
REPORT_KERNEL = f"{PREFIX}report"
REPORT = f"""
@{PREFIX}wp.kernel
def {REPORT_KERNEL}(address: {PREFIX}wp.uint64):
    {CHECKS}.take(address)
"""
_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)
# The built-ins that take an index into a structure: that parameter, the structure, and what the index counts.
_INDEXED_BY = {
    **{f"mesh_eval_{x}": ("face", "mesh", "triangles") for x in ("position", "velocity", "face_normal")},
    **{f"mesh_get_{x}": ("index", "mesh", "corners") for x in ("point", "velocity", "index")},
    "hash_grid_point_id": ("index", "grid", "points"),
}


@dataclass(frozen=True)
class Site:
    """One check. A fault names it by its position in the list, counted from 1."""

    line: int
    message: str = ""  # for a check that is not of an index
    array: str = ""  # as the code spells it
    axis: int = 0
    views: frozenset[View] = frozenset()  # the attributes that it can be

    def describe(self, index: int, size: int, shapes: Mapping[str, tuple[int, ...]]) -> str:
        if self.message:
            return self.message
        axes = {
            view.port: axis
            for view in self.views
            if not view.sliced and shapes[view.port][(axis := len(view.indices) + self.axis) :][:1] == (size,)
        }
        if len({shapes[port] for port in axes}) != 1:
            return f"index {index} is outside {self.array}, which has {size} elements there"
        port, axis = min(axes.items())
        place = f" on axis {axis}" if len(shapes[port]) > 1 else ""
        return f"index {index}{place} is outside {port if len(axes) == 1 else self.array}, of shape {shapes[port]}"


def insert_checks(names: Names, analysis: Analysis, types: Types, sites: list[Site]) -> None:
    """Guard every Warp function in place, and add to `sites`."""
    for function in names.functions:
        guard = _Guard(function, names, analysis, types, sites)
        function.tree.body = guard.visit(ast.Module(function.tree.body, [])).body


def requirement(test: str, message: str, line: int) -> list[ast.stmt]:
    """An assertion of the compiler's own, whose message is given as it is."""
    return statements(f"assert {test}, {PREFIX + message!r}", line)


class _Guard(ast.NodeTransformer):
    def __init__(self, function: Function, names: Names, analysis: Analysis, types: Types, sites: list[Site]) -> None:
        self.function, self.names, self.analysis, self.types, self.sites = function, names, analysis, types, sites

    def site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites)

    def guard_arguments(self, node: ast.Call) -> ast.AST:
        callee = self.names.resolve(node.func, self.function)
        if callee == "warp.static":  # Python evaluates it, at compile time
            return node
        if callee.startswith("warp.atomic_") and len(node.args) > 1:
            operands = 0 if node.keywords else 2 if callee == "warp.atomic_cas" else 1
            count = len(node.args) - operands
            root, groups = chain(node.args[0])
            root = self.guard(root, [*groups, indices := node.args[1:count]])
            node.args = [_rebuilt(root, groups), *indices, *map(self.visit, node.args[count:])]
            node.keywords = list(map(self.visit, node.keywords))
            return node
        return self.generic_visit(node)

    def guard_indices(self, node: ast.Subscript) -> ast.AST:
        root, groups = chain(node)
        return ast.copy_location(_rebuilt(self.guard(root, groups), groups, node.ctx), node)

    def guard(self, root: ast.expr, groups: list[list[ast.expr]]) -> ast.expr:
        """Wrap, in place, the indices of `root[...][...]`. Gives the root, with its own checks."""
        views = frozenset(self.analysis.views.get(root, ()))
        places = [(group, position) for group in groups for position in range(len(group))]
        sizes = self.sizes(root, [group[position] for group, position in places])
        for axis, ((group, position), size) in enumerate(zip(places, sizes, strict=True)):
            line, group[position] = group[position].lineno, self.visit(group[position])
            if size:
                site = self.site(Site(line, array=ast.unparse(root), axis=axis, views=views))
                checked = f"{CHECKS}.index(I, SIZE, {site})"
                group[position] = expression(checked, line, I=group[position], SIZE=expression(size, line))
        visited: ast.expr = self.visit(root)
        return visited

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        said = str(node.msg.value) if isinstance(node.msg, ast.Constant) else ast.unparse(node.test)
        site = self.site(Site(node.lineno, said.removeprefix(PREFIX) if said.startswith(PREFIX) else ASSERTION + said))
        return statements(f"if not TEST: {CHECKS}.fail({site})", node.lineno, TEST=self.visit(node.test))[0]

    def visit_While(self, node: ast.While) -> ast.AST:
        # After a fault the values are wrong, and a loop that waits for the right one would never end.
        self.generic_visit(node)
        node.test = expression(f"{CHECKS}.healthy() and TEST", node.lineno, TEST=node.test)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        is_needed = isinstance(node.op, _DIVISIONS) and self.may_be_zero(node.right, node.left)
        self.generic_visit(node)
        node.right = self.divisor(node.right) if is_needed else node.right
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        is_needed = isinstance(node.op, _DIVISIONS) and self.may_be_zero(node.value, node.target)
        self.generic_visit(node)
        node.value = self.divisor(node.value) if is_needed else node.value
        return node

    def may_be_zero(self, divisor: ast.expr, dividend: ast.expr) -> bool:
        """Whether it is an integer that may be zero. One that a pass made has no types, and is checked."""
        has_float = any(isinstance(_literal(operand), float) for operand in (divisor, dividend))
        if has_float or self.names.integer(divisor, self.function):
            return False
        scalars, numbers = self.types.scalars(divisor), self.types.numbers(divisor)
        return (not scalars or any("int" in name for name in scalars)) and (not numbers or 0 in numbers)

    def divisor(self, node: ast.expr) -> ast.expr:
        site = self.site(Site(node.lineno, "integer division by zero"))
        return expression(f"{CHECKS}.divisor(VALUE, {site})", node.lineno, VALUE=node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = self.names.resolve(node.func, self.function).removeprefix("warp.")
        divides = name in ("div", "floordiv", "mod", "cw_div") and len(node.args) == 2
        is_needed = divides and self.may_be_zero(*reversed(node.args))
        self.guard_arguments(node)
        if is_needed:
            node.args[1] = self.divisor(node.args[1])
        if name in _INDEXED_BY:
            parameter, structure, items = _INDEXED_BY[name]
            site = self.site(Site(node.lineno, array=f"the {structure}'s list of {items}"))
            self.wrap(node, ("id", parameter), f"{CHECKS}.item(INDEX, {CHECKS}.{items}(FIRST), {site})")
        if name == "lower_bound" and len(node.args) + len(node.keywords) == 4:
            site = self.site(Site(node.lineno, array="the array that is searched"))
            self.wrap(node, ("arr", "arr_begin", "arr_end"), f"{CHECKS}.limit(INDEX, {PREFIX}wp.len(FIRST), {site})")
        return node

    def wrap(self, call: ast.Call, parameters: tuple[str, ...], template: str) -> None:
        """Checks the arguments for the later parameters against that for the first."""
        given = dict(zip(parameters, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
        if given.keys() >= set(parameters):
            first, *indices = (given[name] for name in parameters)
            checked = {i: expression(template, call.lineno, INDEX=i, FIRST=cloned(first)) for i in indices}
            call.args = [checked.get(argument, argument) for argument in call.args]
            for keyword in call.keywords:
                keyword.value = checked.get(keyword.value, keyword.value)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not (isinstance(node.value, ast.Attribute) and node.value.attr == "shape"):
            return self.guard_indices(node)
        # A shape has four numbers whatever the array's rank, and Warp does not count from its end.
        ranks = {view.rank for view in self.analysis.views.get(node.value.value, ())}
        if isinstance(axis := _literal(node.slice), int) and 0 <= axis < min(ranks, default=1):
            return self.generic_visit(node)
        if self.types.families(node.value) != {"shape"}:
            return self.guard_indices(node)
        text, array = ast.unparse(node.value), node.value.value
        rank = min(len(kind.shape) for kind in self.types.of(array))
        is_needed = not all(0 <= axis < rank for axis in self.types.numbers(node.slice) or [-1])
        self.generic_visit(node)
        if is_needed:
            checked = f"{CHECKS}.item(I, ARRAY.ndim, {self.site(Site(node.lineno, array=text))})"
            node.slice = expression(checked, node.lineno, I=node.slice, ARRAY=cloned(node.value.value))
        return node

    def sizes(self, root: ast.expr, indices: list[ast.expr]) -> list[str | None]:
        """The source of the size that each index is held to, or None if it needs no check."""
        ranks = [view.rank for view in self.analysis.views.get(root, ())]
        is_attribute = isinstance(root, ast.Attribute) or self.function.is_kernel  # a generic helper may get more
        if is_attribute and len(indices) <= min(ranks, default=0):
            are_plain = (not isinstance(index, ast.Slice | ast.Starred) for index in indices)
            return [_length(root, axis) if is_plain else None for axis, is_plain in enumerate(are_plain)]
        sizes, kinds = [], self.types.of(root)
        for axis, index in enumerate(indices):
            sizes.append(self.size(root, axis, index, kinds))
            kinds = {kind.indexed(ast.Constant(0)) for kind in kinds}
        return sizes

    def size(self, root: ast.expr, axis: int, index: ast.expr, kinds: set[WarpType]) -> str | None:
        """`kinds` are the types of what the earlier indices leave."""
        lengths = {kind.shape[0] for kind in kinds if kind.shape}
        if not lengths or isinstance(index, ast.Slice | ast.Starred) or "tile" in self.types.families(index):
            return None
        if None not in lengths:
            shortest = min(filter(None, lengths))
            if all(-shortest <= number < shortest for number in self.types.numbers(index) or [shortest]):
                return None
            if len(lengths) == 1:
                return str(shortest)
        if {kind.family for kind in kinds} == {"array"}:
            return _length(root, axis)
        return f"{PREFIX}wp.len({ast.unparse(root)}{'[0]' * axis})"


def _length(array: ast.expr, axis: int) -> str:
    return f"{ast.unparse(array)}.shape[{axis}]" if axis else f"{PREFIX}wp.len({ast.unparse(array)})"


def _rebuilt(root: ast.expr, groups: list[list[ast.expr]], context: ast.expr_context | None = None) -> ast.expr:
    for group in groups:
        index = group[0] if len(group) == 1 else ast.Tuple(group, ast.Load())
        root = ast.copy_location(ast.Subscript(root, index, context or ast.Load()), root)
    return root


def _literal(node: ast.expr) -> object:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
    return node.value if isinstance(node, ast.Constant) else None
