"""Expressions in the interior of a row: what is known of each, and the tests that it can do without."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from kernelgraph.compiler.passes.checks import CHECKS
from kernelgraph.compiler.passes.interior.knowledge import Array, Interior, Known, Truth, all_of, chosen, negated
from kernelgraph.compiler.reading.bounds import COLUMN, Bounds, Linear
from kernelgraph.compiler.reading.callees import changes_arguments
from kernelgraph.compiler.reading.calls import FLAG, HOME, ROWS
from kernelgraph.compiler.reading.flow import mentioned
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.premises import START
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, expression, statements

PAIRED = ("vec2", "vec3", "vec4", "quat")  # see `device.rows`


class Expressions(ast.NodeTransformer):
    """Of one function, for one set of arguments. Each node is visited once, and what is known of it noted."""

    def __init__(self, interior: Interior, function: Function, variables: dict[str, Known]) -> None:
        self.interior, self.function, self.premises = interior, function, interior.premises
        self.variables: dict[str, Known] = variables
        self.known: dict[ast.AST, Known] = {}
        self.paired: dict[ast.AST, str] = {}  # elements of outputs, with their names in PAIRED
        calls = (node for node in ast.walk(function.tree) if isinstance(node, ast.Call))
        self.unstable = {
            name.id
            for call in calls
            if not _is_ours(call) and changes_arguments(call, function, interior.names)
            for name in (*call.args, *(keyword.value for keyword in call.keywords))
            if isinstance(name, ast.Name)
        }

    def resolve(self, node: ast.expr) -> str:
        return self.interior.names.resolve(node, self.function)

    def note(self, node: ast.expr, value: Known) -> ast.expr:
        self.known[node] = value
        return node

    def number(self, node: ast.expr) -> Bounds:
        return value if isinstance(value := self.known.get(node), Bounds) else Bounds()

    @contextmanager
    def given(self, condition: Known) -> Iterator[None]:
        """Surrounds code that runs only if `condition` holds."""
        before = self.premises.conditions
        self.premises.conditions += (condition,) if isinstance(condition, str) else ()
        yield
        self.premises.conditions = before

    def is_inert(self, *nodes: ast.expr) -> bool:
        return all(self.interior.calls.is_inert(node, self.function) for node in nodes)

    def visit_Constant(self, node: ast.expr) -> ast.AST:
        number = self.interior.names.integer(node, self.function)
        return self.note(node, None if number is None else Bounds.exactly(number))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.function.bindings:
            value = self.variables.get(node.id)
            return self.note(node, value if isinstance(value, Array) or node.id not in self.unstable else None)
        return self.note(node, self.interior.constants.get(node.id) or self.known[self.visit_Constant(node)])

    def visit_Tuple(self, node: ast.Tuple) -> ast.AST:
        self.generic_visit(node)
        return self.note(node, tuple(map(self.known.get, node.elts)))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr == "shape" and isinstance(array := self.known.get(node.value), Array):
            return self.note(node, tuple(map(array.size, range(4))))
        return self.visit_Constant(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        owner, position = self.known.get(node.value), self.number(node.slice).constant
        if isinstance(owner, tuple) and position is not None and 0 <= position < len(owner):
            return self.note(node, owner[position])
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if not isinstance(owner, Array) or any(isinstance(index, ast.Slice | ast.Starred) for index in indices):
            return node
        if owner.indexed + len(indices) < owner.rank:
            return self.note(node, replace(owner, indexed=owner.indexed + len(indices)))
        if (kind := owner.element) in PAIRED and owner.indexed + len(indices) == owner.rank:
            if owner.variable.startswith(f"{PREFIX}inputs"):
                return call(f"get_{kind}", node, node)
            if all(self.number(index).low for index in indices):  # so it does not matter when they are worked out
                self.paired[node] = kind
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub) and isinstance(value := self.known.get(node.operand), Bounds):
            return self.note(node, value.closed * -1)
        return self.note(node, negated(self.truth(node.operand)) if isinstance(node.op, ast.Not) else None)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        a, b = self.number(node.left).closed, self.number(node.right).closed
        if a == Bounds.exactly(COLUMN) and self.splits_index(node) and (parts := self.premises.delinearised(b)):
            index, node.left = node.left, expression(START, node.lineno)
            if not isinstance(node.op, ast.Mod):
                return self.note(node, parts[0])
            return self.note(expression(f"INDEX - {START} + REST", node.lineno, INDEX=index, REST=node), parts[1])
        if isinstance(node.op, ast.Mod) and (laps := self.premises.laps(a, b)) is not None:
            return self.note(call("unwrapped", node, node.left, node.right, ast.Constant(laps)), a - b * laps)
        return self.note(node, self.arithmetic(node.left, node.op, node.right))

    def splits_index(self, node: ast.BinOp) -> bool:
        """Whether it is one half of `i // width` and `i % width`. A remainder alone may well have a short period."""
        if self.function is not self.interior.flat or not isinstance(node.left, ast.Name):
            return False
        divisions = (each for each in ast.walk(self.function.tree) if isinstance(each, ast.BinOp))
        return isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod) and any(
            isinstance(each.op, ast.Div | ast.FloorDiv) and mentioned(each.right) >= mentioned(node.right)
            for each in divisions
        )

    def arithmetic(self, left: ast.expr, op: ast.operator, right: ast.expr) -> Bounds | None:
        a, b = self.known.get(left), self.known.get(right)
        if not (isinstance(a, Bounds) and isinstance(b, Bounds)):
            return None
        a, b = a.closed, b.closed
        match op:
            case ast.Add():
                return a + b
            case ast.Sub():
                return a - b
            case ast.Mult():
                return self.premises.product(a, b)
            case ast.Mod():
                return self.premises.remainder(a, b)
            case ast.Div() | ast.FloorDiv() if a.fixed and (b.constant or 0) > 0:
                return Bounds.exactly(ast.unparse(ast.BinOp(_parsed(a.fixed), op, ast.Constant(b.constant))))
        return Bounds()

    def truth(self, node: ast.expr) -> Truth:
        return value if isinstance(value := self.known.get(node), bool | str) else None

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        answers = [self.compared(*parts) for parts in zip(operands, node.ops, operands[1:], strict=False)]
        answer = all_of(answers)
        return self.note(
            call("settled", node, node, ast.Constant(answer)) if isinstance(answer, bool) else node, answer
        )

    def compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Truth:
        a, b = self.number(left), self.number(right)
        if a.fixed and b.fixed:
            return ast.unparse(ast.Compare(_parsed(a.fixed), [op], [_parsed(b.fixed)]))
        tie = None if isinstance(op, ast.Eq | ast.NotEq) else isinstance(op, ast.LtE | ast.Gt)
        if (is_below := self.premises.is_below(a, b, tie)) is None:
            return None
        return isinstance(op, ast.NotEq) if tie is None else is_below == isinstance(op, ast.Lt | ast.LtE)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        turned = negated if isinstance(node.op, ast.Or) else lambda truth: truth  # `or` is `and` inside out
        truths: list[Truth] = []
        for position, operand in enumerate(node.values):
            if False not in truths:
                with self.given(all_of(truth for truth in truths if truth)):
                    node.values[position] = self.visit(operand)
                truths.append(turned(self.truth(node.values[position])))
        return self.note(node, turned(all_of(truths)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        node.test = self.visit(node.test)
        with self.given(test := self.truth(node.test)):
            node.body = node.body if test is False else self.visit(node.body)
        with self.given(negated(test)):
            node.orelse = node.orelse if test is True else self.visit(node.orelse)
        return self.note(node, chosen(test, self.known.get(node.body), self.known.get(node.orelse)))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = ast.unparse(node.func) if _is_ours(node) else self.resolve(node.func)
        if callee == "warp.static":
            is_global = self.function.module == NODE_MODULE and not mentioned(node) & self.function.bindings.keys()
            return self.note(node, ast.unparse(node) if is_global else None)
        self.generic_visit(node)
        values = [self.known.get(argument) for argument in node.args]
        if len(helpers := self.interior.names.definitions.get(callee, [])) == 1:
            return self.call_helper(node, helpers[0], values)
        match callee.replace(f"{PREFIX}wp.", "warp.").replace(f"{CHECKS}.", "check "), values:
            case "warp.len", [Array() as array]:
                return self.note(node, array.size(0))
            case "warp.int" | "warp.int32", [value]:
                return self.note(node, value if isinstance(value, Bounds) else Bounds())
            case "warp.min" | "warp.max" as extreme, [_, _]:
                return self.extreme(node, 1 if extreme == "warp.min" else -1)
            case "warp.clamp", [_, Bounds(), Bounds()]:
                operand, low, high = node.args
                raised = self.extreme(call("max", node, operand, low, module=f"{PREFIX}wp"), -1)
                return self.extreme(call("min", node, raised, high, module=f"{PREFIX}wp"), 1)
            case "warp.where", [_, a, b]:
                return self.note(node, chosen(self.truth(node.args[0]), a, b))
            case "check index", [Bounds() as index, Bounds(fixed=Linear() as size), _]:
                if self.premises.counts_from_end(index, size):
                    unwrapped = call("unwrapped", node, *node.args[:2], ast.Constant(-1))
                    return self.note(call("natural", node, unwrapped), index + Bounds(size, size))
                if self.premises.is_inside(index, size):
                    return self.note(call("natural", node, node.args[0]), index)
                if (index.constant or 0) < 0 and self.premises.assume(size + (index.constant or 0)):
                    return node.args[0]
            case "check divisor", [Bounds(fixed=Linear() as divisor) as value, _]:
                if self.premises.assume(divisor - 1) and self.premises.fit(value):
                    return self.note(node.args[0], value)
            case "check fail", _:
                return call("flag", node, expression(FLAG, node.lineno))
            case "check healthy", _:
                return expression(f"{FLAG} == 0 and CLEAR", node.lineno, CLEAR=node)
        if callee == f"{CHECKS}.index":
            self.interior.unproven.add(node.lineno)
        if callee == f"{CHECKS}.index" and self.interior.checked:
            wide = call("int64", node, node.args[0], module=f"{PREFIX}wp")
            return call("flagged", node, wide, node.args[1], expression(FLAG, node.lineno))
        return node

    def extreme(self, node: ast.Call, sign: int) -> ast.expr:
        """`min`, or with a sign of -1 `max`."""
        if not any(isinstance(self.known.get(argument), Bounds) for argument in node.args):
            return node
        a, b = map(self.number, node.args)
        if a.fixed and b.fixed:
            source = f"{PREFIX}wp.{'min' if sign > 0 else 'max'}({a.fixed.source()}, {b.fixed.source()})"
            return self.note(node, Bounds.exactly(source))
        is_below = self.premises.is_below(a, b, tie=(sign > 0) == a.moves, is_min=sign > 0)
        if is_below is None:
            return self.note(node, self.premises.least(a * sign, b * sign) * sign)
        is_first = is_below == (sign > 0)
        winner, loser = node.args if is_first else reversed(node.args)
        if self.number(winner).moves and self.is_inert(loser):
            return winner
        return self.note(call("first" if is_first else "second", node, *node.args), a if is_first else b)

    def call_helper(self, node: ast.Call, helper: Function, values: list[Known]) -> ast.expr:
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            return node
        arguments = dict(zip((parameter.arg for parameter in helper.parameters), values, strict=False))
        arguments |= {keyword.arg: self.known.get(keyword.value) for keyword in node.keywords if keyword.arg}
        name, returned = self.interior.copy_of(helper, arguments)
        if name and helper.module != self.function.module:
            home = HOME + helper.module
            self.interior.trees[self.function.module].body += statements(f"import {helper.module} as {home}")
            name = f"{home}.{name}"
        if name:
            node.func = expression(name, node.lineno)
            node.args[:0] = [expression(FLAG, node.lineno)] * self.interior.checked
        return self.note(node, returned)


def _is_ours(call: ast.Call) -> bool:
    root = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    return isinstance(root, ast.Name) and root.id.startswith(PREFIX)


def call(function: str, place: ast.expr | ast.stmt, *arguments: ast.expr, module: str = ROWS) -> ast.Call:
    """A function that stands in for an operation takes all its operands, so that no side effect is lost."""
    return ast.copy_location(ast.Call(expression(f"{module}.{function}", place.lineno), list(arguments), []), place)


def _parsed(value: Linear) -> ast.expr:
    return expression(value.source(), 0)
