"""The lines at which Warp does something well defined that a reader of Python would not expect."""

import ast
import functools
from collections.abc import Iterator

from kernelgraph.compiler.diagnostics import columns
from kernelgraph.compiler.frontend import find_types
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.normalising.desugaring import desugar
from kernelgraph.compiler.reading.callees import changed_arguments, is_draw, is_unknown
from kernelgraph.compiler.reading.definitions import Loop, run_time_parts
from kernelgraph.compiler.reading.flow import walk
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.signs import Signs
from kernelgraph.compiler.reading.syntax import root_of, span, subscripts
from kernelgraph.model.errors import Error
from kernelgraph.model.signature.builtins import is_reference

_VALUES = {"vector", "matrix", "quaternion", "transformation", "struct"}  # which Python would share, and Warp copies
_UNLIKE_PYTHON = {
    "round": "rounds halves away from zero, not to even; wp.rint does as Python does",
    "numpy.round": "rounds halves away from zero, not to even; wp.rint does as NumPy does",
    "numpy.sign": "gives 1 for 0",
    "numpy.mod": "keeps the sign of its first argument",
}


@functools.lru_cache(maxsize=128)
def find_hints(kernel_key: KernelKey, not_negative: frozenset[str]) -> list[Error]:
    """`not_negative` names the inputs that are known to be so."""
    names, types = desugar(kernel_key.sources.parse(), kernel_key.sources), find_types(kernel_key.as_written)
    found, signs = {}, Signs(names, types, not_negative)
    for function in (function for function in names.functions if span(function.tree) in types.functions):
        for node, message in _Reader(function, kernel_key, signs).hints():
            hint = found[node.lineno, message] = kernel_key.sources.error(message, node.lineno)
            hint.columns = columns(node, node.lineno, hint.source or "") if node.col_offset >= 0 else None
    return [found[key] for key in sorted(found)]


class _Reader:
    def __init__(self, function: Function, kernel_key: KernelKey, signs: Signs) -> None:
        self.function, self.kernel_key, self.signs = function, kernel_key, signs
        self.names, self.types, self.parents = signs.names, signs.types, signs.parents
        self.definitions = signs.definitions(function)
        self.nodes = list(run_time_parts(ast.Module(function.tree.body, []), function, self.names))

    def hints(self) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
        for node in self.nodes:
            match node:
                case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                    yield from ((node, message) for message in self.operator(node, left, op, right))
                case ast.BoolOp(op, operands) if not self.is_test(node):
                    if any(self.types.scalars(operand) - {"bool"} for operand in operands):
                        word = type(op).__name__.lower()
                        yield node, f"`{word}` gives True or False in Warp, never one of its operands"
                case ast.Call():
                    yield from ((node, message) for message in self.call(node))
                case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) if self.is_lost(node):
                    name = ast.unparse(root_of(node))
                    advice = "return it, or declare it as wp.ref[...]" if self.is_parameter(name) else "store it back"
                    yield node, f"'{name}' is a copy, and nothing reads it after this change; {advice}"

    def operator(
        self, node: ast.BinOp | ast.AugAssign, left: ast.expr, op: ast.operator, right: ast.expr
    ) -> Iterator[str]:
        for callee in self.types.callees(node):
            if "struct" not in self.types.families(left) | self.types.families(right):
                yield f"Warp takes your function {callee.name} to be this operator; rename it if that is not meant"
        is_whole = any("int" in name for name in self.types.scalars(right))
        if isinstance(op, ast.Div) and is_whole:
            yield "/ on integers drops the remainder in Warp; write // if that is meant, or convert both with float()"
        if not isinstance(op, ast.Mod) or all("uint" in name for name in self.types.scalars(right)):
            return
        if self.signs.may_be_negative(left, right) and self.sign_matters(node, right):
            yield "% keeps the sign of its left side in Warp: -1 % 4 is -1, where Python gives 3; write (a % n + n) % n"

    def sign_matters(self, remainder: ast.BinOp | ast.AugAssign, modulus: ast.expr) -> bool:
        match self.parents.get(remainder):
            case ast.Compare(_, [ast.Eq() | ast.NotEq()], [ast.Constant(0)]):
                return False
            case ast.BinOp(a, ast.Add(), b):
                return ast.dump(modulus) not in (ast.dump(a), ast.dump(b))
            case ast.Subscript() | ast.Tuple() as parent:  # as an index, -1 is the last element of that many
                owner = parent if isinstance(parent, ast.Subscript) else self.parents.get(parent)
                if isinstance(owner, ast.Subscript) and remainder in (indices := subscripts(owner.slice)):
                    array, axis = ast.unparse(owner.value), indices.index(remainder)
                    return not {f"{array}.shape[{axis}]", f"len({array})"} & set(map(ast.unparse, self.values(modulus)))
        return True

    def values(self, node: ast.expr) -> list[ast.expr]:
        """What an expression stands for: itself or, for a variable, whatever may have been assigned to it."""
        stores = self.definitions.reaching.get(node, ()) if isinstance(node, ast.Name) else ()
        assignments = [self.parents.get(store) if store else None for store in stores]
        return [a.value if isinstance(a, ast.Assign) else node for a in assignments] or [node]

    def is_test(self, node: ast.expr) -> bool:
        parent = self.parents.get(node)
        if isinstance(parent, ast.BoolOp):
            return self.is_test(parent)
        callee = self.names.resolve(parent.func, self.function) if isinstance(parent, ast.Call) else ""
        is_choice = callee in ("warp.where", "warp.bool")
        return is_choice or isinstance(parent, ast.UnaryOp) or getattr(parent, "test", None) is node

    def call(self, node: ast.Call) -> Iterator[str]:
        callee, written = self.names.resolve(node.func, self.function), ast.unparse(node.func)
        if difference := _UNLIKE_PYTHON.get(written if callee == "warp.round" else callee):
            yield f"{written} is Warp's here, which {difference}"
        is_foreign = any(not found.is_builtin for found in self.types.callees(node))
        takes_array = any("array" in self.types.families(given) for given in node.args)
        if self.kernel_key.checked and is_foreign and takes_array and is_unknown(node, self.function, self.names):
            yield f"{written} is native code or comes from a package, so its indices cannot be checked"
        for helper in self.names.definitions.get(callee, ()):
            for argument, line in _states_drawn_from(node, helper, self.names):
                is_variable = isinstance(argument, ast.Name)
                if self.is_read_again(argument) if is_variable else isinstance(root_of(argument), ast.Name):
                    place = self.kernel_key.sources.error("", line).place
                    yield (
                        f"{written} draws from a copy of {ast.unparse(argument)} ({place}), so the next draw gives the "
                        "same numbers again; declare its parameter as wp.ref[wp.uint32]"
                    )

    def is_read_again(self, use: ast.expr) -> bool:
        """Whether the same value of a variable is read after this."""
        if not isinstance(use, ast.Name):
            return False
        stores, position = self.definitions.reaching[use], self.nodes.index(use)
        loops = [
            node
            for node in self.nodes
            if isinstance(node, Loop) and use in (inside := set(walk(node))) and stores - inside
        ]
        later = [*self.nodes[position + 1 :], *walk(*loops)]
        return any(isinstance(node, ast.Name) and self.definitions.reaching.get(node, set()) & stores for node in later)

    def is_parameter(self, name: str) -> bool:
        return any(parameter.arg == name for parameter in self.function.parameters)

    def is_lost(self, target: ast.Subscript | ast.Attribute) -> bool:
        """Whether it changes a part of a copy that is never looked at again."""
        root = root_of(target)
        if not (isinstance(root, ast.Name) and self.types.families(root) & _VALUES):
            return False
        if any(p.arg == root.id and is_reference(p) for p in self.function.parameters):
            return False
        if any("array" in self.types.families(part) for part in walk(target.value) if isinstance(part, ast.expr)):
            return False
        stores = [
            n for n in self.nodes if isinstance(n, ast.Subscript | ast.Attribute) and isinstance(n.ctx, ast.Store)
        ]
        loops = [node for node in self.nodes if isinstance(node, Loop) and target in walk(node)]
        statement = list(walk(self.parents[target]))
        later = {*self.nodes[self.nodes.index(statement[-1]) :], *walk(*loops)} - {*map(root_of, stores), *statement}
        return not any(isinstance(node, ast.Name) and node.id == root.id for node in later)


def _states_drawn_from(
    call: ast.Call, helper: Function, names: Names, depth: int = 0
) -> Iterator[tuple[ast.expr, int]]:
    """The arguments that a helper takes by value, draws from and does not give back, each with the line of a draw."""
    given = helper.arguments_of(call)
    returned = [node.value for node in walk(helper.tree) if isinstance(node, ast.Return) and node.value]
    kept = {ast.unparse(part) for value in returned for part in subscripts(value)}
    kept |= {parameter.arg for parameter in helper.parameters if is_reference(parameter)}
    for inner in (node for node in walk(*helper.tree.body) if isinstance(node, ast.Call)):
        states = changed_arguments(inner, helper, names) if is_draw(inner, helper, names) else []
        for other in names.definitions.get(names.resolve(inner.func, helper), []) if depth < 8 else []:
            states += [state for state, _ in _states_drawn_from(inner, other, names, depth + 1)]
        for name in {ast.unparse(root_of(state)) for state in states} & given.keys() - kept:
            yield given[name], inner.lineno
