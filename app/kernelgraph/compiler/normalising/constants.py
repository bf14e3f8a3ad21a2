"""Arithmetic on Python's numbers, done in 64 bits where its result goes to a 64-bit type.

Warp gives a Python number 32 bits as soon as it is used, so `wp.float64(1.0 / 3.0)` would have seven right digits. Here
such an expression is *weak*, as NumPy calls it: it takes the precision of the place that it goes to.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from kernelgraph.compiler.normalising.context import WARP, Context
from kernelgraph.compiler.reading.callees import is_cast
from kernelgraph.compiler.reading.definitions import run_time_parts
from kernelgraph.compiler.reading.flow import walk
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import cloned, expression
from kernelgraph.model.sizes import LARGEST

_MATHS = re.compile(
    r"""(warp|math|numpy)\.(
        abs | min | max | clamp | sqrt | cbrt | pow | exp | log(2|10)? | a?(sin|cos|tan)h? | atan2 | erfc?(inv)?
        | degrees | radians | floor | ceil | round | rint | trunc | frac | sign | copysign | lerp | smoothstep
    )""",
    re.VERBOSE,
)
_COMPOSITE = re.compile(r"warp\.(vec[234]|mat22|mat33|mat44|quat|spatial_vector)")
_NARROW = re.compile(r"warp\.(?!(float|u?int64|float\d+|vector|matrix|quaternion|tile_\w+|\w+[dl])$)\w+")
_HARMLESS = ("len", "float", "int", "static", "tid")
_NEEDS_WHOLE_VALUE = (ast.Div, ast.FloorDiv, ast.Mod, ast.RShift)  # the other operators are right modulo 2³²


def widen_constants(function: Function, context: Context) -> None:
    widener = _Widener(function, context)
    for node in reversed(list(run_time_parts(ast.Module(function.tree.body, []), function, context.names))):
        match node:
            case ast.Call():
                widener.conversion(node)
            case ast.Compare(left, _, rest):
                node.left, *node.comparators = widener.comparison([left, *rest])
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right) if isinstance(op, _NEEDS_WHOLE_VALUE):
                widener.operations.append((left, right))
    widener.refuse_overflows()
    context.rewrite(function, widener.with_twin)


class _Widener:
    def __init__(self, function: Function, context: Context) -> None:
        self.function, self.context, self.types = function, context, context.types
        self.operations: list[tuple[ast.expr, ...]] = []  # the operands of those that a wrapped number would spoil
        self.widened: set[ast.AST] = set()
        self.assignments: dict[str, list[ast.Assign | ast.AugAssign]] = defaultdict(list)
        for node in walk(function.tree):
            match node:
                case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)):
                    self.assignments[name].append(node)
        self.twins: dict[tuple[str, str], str] = {}  # for a variable and a 64-bit type, the one that follows it in that
        self.twin_values: dict[ast.stmt, list[ast.stmt]] = defaultdict(list)

    def callee(self, node: ast.Call) -> str:
        return self.context.names.resolve(node.func, self.function)

    def is_local(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in self.function.bindings

    def values_of(self, node: ast.expr) -> list[ast.expr]:
        """All that a variable is given, if it is given values only by simple assignments."""
        assignments = self.assignments.get(node.id, []) if isinstance(node, ast.Name) else []
        is_simple = isinstance(node, ast.Name) and len(assignments) == self.function.bindings[node.id]
        return [assignment.value for assignment in assignments] if is_simple else []

    def operands(self, node: ast.expr) -> list[ast.expr] | None:
        """Those whose precision the result has, if it is arithmetic."""
        match node:
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                return [operand]
            case ast.BinOp(left, _, right):
                return [left, right]
            case ast.IfExp(test, first, second):
                return [first, second] if self.is_repeatable(test) else None
            case ast.Call(_, [test, first, second], []) if self.callee(node) == "warp.where":
                return [first, second] if self.is_repeatable(test) else None
            case ast.Call(_, arguments, []):
                return arguments if _MATHS.fullmatch(name := self.callee(node)) or _COMPOSITE.fullmatch(name) else None
        return None

    def is_repeatable(self, node: ast.expr) -> bool:
        """Whether it can be evaluated a second time."""
        callees = (self.callee(part) for part in walk(node) if isinstance(part, ast.Call))
        return all(_MATHS.fullmatch(name) or name.removeprefix("warp.") in _HARMLESS for name in callees)

    def is_weak(self, node: ast.expr, assumed: frozenset[str] = frozenset()) -> bool:
        """Whether it is a float made only of Python's numbers, and of integers that `float` converts."""
        if (operands := self.operands(node)) is not None:
            return all(self.is_weak(operand, assumed) for operand in operands)
        match node:
            case ast.Constant(value):
                return isinstance(value, float)
            case ast.Call(_, [value], []) if self.callee(node) == "warp.float":
                is_whole = all("int" in name for name in self.types.scalars(value))
                return (is_whole and self.is_repeatable(value)) or self.is_weak(value, assumed)
            case ast.Name(name) if self.is_local(node):
                values = self.values_of(node)
                return name in assumed or (bool(values) and all(self.is_weak(v, assumed | {name}) for v in values))
            case ast.Name() | ast.Attribute() | ast.Call() if not self.is_attribute(node):
                return any(isinstance(number, float) for number in self.types.numbers(node))
        return False

    def is_attribute(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Attribute) and (self.is_local(node.value) or self.is_attribute(node.value))

    def magnitude(self, node: ast.expr, seen: frozenset[str] = frozenset()) -> int | None:
        """A bound on every step of an integer expression that is made only of Python's numbers."""
        match node:
            case ast.Constant(value):
                return abs(value) if type(value) is int else None
            case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
                return self.magnitude(operand, seen)
            case ast.BinOp(left, op, right):
                if (a := self.magnitude(left, seen)) is None or (b := self.magnitude(right, seen)) is None:
                    return None
                growing: dict[type, Callable[[], int]] = {
                    ast.Add: lambda: a + b,
                    ast.Mult: lambda: a * b,
                    ast.LShift: lambda: a << min(b, 64),
                }
                return max(a, b, growing.get(type(op), int)())
            case ast.Name(name) if len(values := self.values_of(node)) == 1:
                return None if name in seen else self.magnitude(values[0], seen | {name})
            case ast.Name() | ast.Attribute() if not self.is_attribute(node) and not self.values_of(node):
                numbers = self.types.numbers(node)
                return max(abs(int(n)) for n in numbers) if numbers and {*map(type, numbers)} == {int} else None
        return None

    def overflows(self, node: ast.expr) -> bool:
        return (self.magnitude(node) or 0) > LARGEST

    def wide(self, node: ast.expr, kind: str) -> ast.expr:
        """A copy that is worked out in the 64-bit type `kind`."""
        self.context.has_changed = True
        self.widened.update(walk(node))
        copy = cloned(node)
        match node, copy:
            case ast.Name(name), _ if self.values_of(node):
                return expression(self.twin(name, kind), node.lineno)
            case ast.Call(_, [value]), _ if self.callee(node) == "warp.float":
                if self.is_weak(value) or self.overflows(value):
                    inner = self.wide(value, kind if self.is_weak(value) else "int64")
                    return inner if self.is_weak(value) else _converted(inner, kind)
                return _converted(cloned(value), kind)
            case ast.UnaryOp(_, ast.Constant()), _:
                return _converted(copy, kind)
            case ast.UnaryOp(_, operand), ast.UnaryOp():
                copy.operand = self.wide(operand, kind)
            case ast.BinOp(left, _, right), ast.BinOp():
                copy.left, copy.right = self.wide(left, kind), self.wide(right, kind)
            case ast.IfExp(_, first, second), ast.IfExp():
                copy.body, copy.orelse = self.wide(first, kind), self.wide(second, kind)
            case ast.Call(_, arguments), ast.Call() if operands := self.operands(node):
                copy.args[len(arguments) - len(operands) :] = [self.wide(operand, kind) for operand in operands]
                if composite := _COMPOSITE.fullmatch(self.callee(node)):
                    copy.func = expression(f"{WARP}.{composite[1]}d", node.lineno)
            case _:
                return _converted(copy, kind)
        return copy

    def twin(self, name: str, kind: str) -> str:
        if (name, kind) not in self.twins:
            twin = self.twins[name, kind] = self.context.fresh(f"wide_{name}")
            self.context.originals[twin] = name
            for assignment in self.assignments[name]:
                target, copy = ast.Name(twin, ast.Store()), cloned(assignment)
                vars(copy).update(targets=[target], target=target, value=self.wide(assignment.value, kind))
                self.twin_values[assignment].append(copy)
        return self.twins[name, kind]

    def with_twin(self, node: ast.stmt) -> list[ast.stmt] | None:
        """A twin's assignment comes first, since the variable's own may change what its tests read."""
        return [*self.twin_values[node], node] if node in self.twin_values else None

    def conversion(self, call: ast.Call) -> None:
        callee, names = self.callee(call), self.context.names
        if callee in ("warp.min", "warp.max", "warp.clamp"):
            self.operations.append(tuple(call.args))
        if callee in names.definitions or (_NARROW.fullmatch(callee) and not is_cast(call.func, self.function, names)):
            return
        is_tile = callee.startswith("warp.tile_")

        def argument(value: ast.expr) -> ast.expr:
            is_literal = isinstance(value.operand if isinstance(value, ast.UnaryOp) else value, ast.Constant)
            if is_literal and not is_tile and not self.overflows(value):  # Warp's constructors keep a literal's digits
                return value
            if not (self.overflows(value) or self.is_weak(value)):
                return value
            if not all(found.is_builtin for found in self.types.callees(call)):
                return value
            kinds = self.types.scalars(call)
            if self.is_weak(value):
                is_kept = self.types.numbers(value) and not is_tile  # as a literal's digits are
                return self.wide(value, "float64") if "float64" in kinds and not is_kept else value
            if self.types.families(call) != {"scalar"} or not any(k.endswith("64") or "float" in k for k in kinds):
                return value
            return self.wide(value, "uint64" if "uint64" in kinds else "int64")

        call.args = list(map(argument, call.args))
        for keyword in call.keywords:
            keyword.value = argument(keyword.value)

    def comparison(self, operands: list[ast.expr]) -> list[ast.expr]:
        """Warp leaves it to C++ to compare different types, by when a constant has been rounded."""
        is_exact = [isinstance(o, ast.Constant) and _is_exact(o.value) for o in operands]
        if is_exact.count(False) < 2:
            return operands
        kinds = [self.types.scalars(operand) for operand in operands]
        met = set().union(*kinds)
        result = []
        for operand, own in zip(operands, kinds, strict=True):
            other = next(o for o in operands if o is not operand)
            if "float64" in met and self.is_weak(operand):
                operand = self.wide(operand, "float64")
                if len(self.types.scalars(other)) > 1 and self.is_repeatable(other):
                    operand = expression("type(OTHER)(VALUE)", other.lineno, OTHER=cloned(other), VALUE=operand)
            elif self.overflows(operand):
                operand = self.wide(operand, "uint64" if "uint64" in met else "int64")
            elif own == {"uint32"} and met & {"int8", "int16", "int32"}:  # else -1 would count as 2³² - 1
                operand = _converted(operand, "int64")
                self.context.has_changed = True
            result.append(operand)
        return result

    def refuse_overflows(self) -> None:
        for operands in self.operations:
            for operand in operands:
                is_large = any(isinstance(part, ast.Constant | ast.LShift | ast.Mult) for part in walk(operand))
                is_named = isinstance(operand, ast.Name | ast.Attribute) and not self.is_local(operand)
                if operand not in self.widened and (is_large or is_named) and self.overflows(operand):
                    text = ast.unparse(operand)
                    advice = "use wp.int64 for it and for the other operand"
                    raise self.context.error(f"{text} does not fit an int, which has 32 bits; {advice}", operand)


def _converted(node: ast.expr, kind: str) -> ast.expr:
    return expression(f"{WARP}.{kind}(VALUE)", node.lineno, VALUE=node)


def _is_exact(value: object) -> bool:
    """Whether every type holds it."""
    return isinstance(value, int | float) and 0 <= value <= LARGEST and float(np.float32(value)) == value
