"""Statements that Warp would evaluate in another order than Python, or on copies, taken apart into single steps.

Warp reads an array's element only when the operation that takes it is reached, which is after any call to its right.
It hands a built-in a copy of an element, a struct's member or a `wp.ref` parameter, so `wp.randf(states[i])` advances
nothing. In the steps (A-normal form) each operand is a variable, for which it does as Python does.
"""

import ast
import itertools
from collections.abc import Iterator

from kernelgraph.compiler.normalising.context import WARP, Context
from kernelgraph.compiler.reading.callees import changed_arguments, is_unknown
from kernelgraph.compiler.reading.calls import Calls
from kernelgraph.compiler.reading.definitions import Definitions, run_time_parts
from kernelgraph.compiler.reading.flow import walk
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import (
    chain,
    cloned,
    expression,
    header,
    is_dotted_name,
    root_of,
    statements,
    subscripts,
)
from kernelgraph.model.signature.builtins import is_reference

_Place = ast.Subscript | ast.Attribute


def sequence(function: Function, context: Context) -> None:
    context.rewrite(function, _Sequencer(function, context).statement)


class _Sequencer:
    def __init__(self, function: Function, context: Context) -> None:
        self.function, self.context, self.names, self.types = function, context, context.names, context.types
        self.calls = Calls(context.names)
        self.doubtful = set(Definitions(function, context.names).doubtful)
        self.by_reference = {parameter.arg for parameter in function.parameters if is_reference(parameter)}
        self.steps: list[ast.stmt] = []

    # Which statements need it

    def parts(self, *nodes: ast.AST) -> Iterator[ast.AST]:
        return (part for node in nodes for part in run_time_parts(node, self.function, self.names))

    def has_effect(self, node: ast.AST) -> bool:
        """Whether it may change an array, or a variable other than a random state."""
        return any(self.changes(call) for call in self.parts(node) if isinstance(call, ast.Call))

    def changes(self, call: ast.Call) -> bool:
        if self.references(call) or any(map(self.is_copied, self.changed(call))):
            return True
        for part, function in self.calls.reach(ast.Call(call.func, [], []), self.function):
            if isinstance(part, _Place) and isinstance(part.ctx, ast.Store):
                return True
            if isinstance(part, ast.Call) and (
                self.calls.callee(part, function).startswith(("warp.atomic_", "warp.tile_store", "warp.tile_atomic"))
                or is_unknown(part, function, self.names)
                or any(not isinstance(a, ast.Name) for a in changed_arguments(part, function, self.names))
            ):
                return True
        return len(self.changed(call)) > 1

    def changed(self, call: ast.Call) -> list[ast.expr]:
        """Of a built-in's arguments. What it does to a call's result does not matter."""
        arguments = changed_arguments(call, self.function, self.names)
        return [argument for argument in arguments if isinstance(root_of(argument), ast.Name)]

    def is_copied(self, argument: ast.expr) -> bool:
        """Whether a built-in that sets it would get a copy."""
        return isinstance(argument, _Place) or (isinstance(argument, ast.Name) and argument.id in self.by_reference)

    def references(self, call: ast.Call) -> list[ast.expr]:
        """The arguments that may be passed by reference to a function that is not built in."""
        if is_unknown(call, self.function, self.names):
            return _operands(call)
        found = []
        for helper in self.calls.helpers(call, self.function):
            given = helper.arguments_of(call)
            found += [given[p.arg] for p in helper.parameters if is_reference(p) and p.arg in given]
        return found

    def is_read_late(self, operand: ast.expr, later: ast.expr) -> bool:
        """Whether Warp's value for an operand can be one that a later operand has left."""
        views = self.context.analysis.views.get(chain(operand)[0], ())
        if views and (not isinstance(operand, ast.Subscript) or all(v.port.startswith("inputs.") for v in views)):
            return False  # a whole array, or an input
        if isinstance(operand, ast.Name):
            calls = [call for call in self.parts(later) if isinstance(call, ast.Call) and self.changes(call)]
            passed = (root_of(a) for call in calls for a in (*self.references(call), *self.changed(call)))
            return operand.id in [root.id for root in passed if isinstance(root, ast.Name)]
        root = root_of(operand)
        is_global = isinstance(root, ast.Name) and root.id not in self.function.bindings
        return isinstance(operand, _Place | ast.IfExp) and not is_global and self.has_effect(later)

    def is_misread(self, node: ast.AST) -> bool:
        match node:
            case ast.Call() if any(map(self.is_copied, self.changed(node))):
                return True
            case ast.BoolOp(_, [_, *rest]) | ast.Compare(_, _, [_, *rest]) if self.doubtful & set(walk(*rest)):
                return True  # so that the check that it is set can be a statement
            case ast.IfExp(_, first, second) if self.doubtful & set(walk(first, second)):
                return True
            case ast.Compare(_, _, [_, *rest]) if any(map(_can_act, walk(*rest))):
                return True  # Warp evaluates all of a chain
            case ast.Subscript() if self.needs_name(node):
                return True
            case ast.BoolOp() | ast.IfExp():
                return False
        pairs = itertools.combinations(_operands(node), 2)
        return any(self.is_read_late(*pair) for pair in pairs if any(isinstance(p, ast.Call) for p in walk(pair[1])))

    def needs_name(self, node: ast.Subscript) -> bool:
        """Whether what is indexed has to be a variable, for a check to ask its length."""
        if isinstance(owner := node.value, ast.Subscript):
            is_sliced = any(isinstance(index, ast.Slice) for index in subscripts(owner.slice))
            root, groups = chain(owner)
            if is_sliced and any(
                len(kind.shape) > sum(map(len, groups)) for kind in self.types.of(root) if kind.family != "tile"
            ):
                message = "Warp would take a[1:3][0] for a[1:3, 0]; give the slice a name on a line of its own"
                raise self.context.error(message, node)
            return is_sliced and self.types.families(root) == {"array"}
        if is_dotted_name(owner):
            return False
        return len(kinds := self.types.of(owner)) > 1 or any(kind.family in ("array", "tile") for kind in kinds)

    def is_lost(self, target: ast.expr) -> bool:
        """Whether a store goes to a copy, as those to `m[0].x` and `t.p[0]` do unless `m` and `t` are in an array."""
        if not (isinstance(target, _Place) and isinstance(part := target.value, _Place)):
            return False
        if isinstance(target, ast.Subscript) and isinstance(part, ast.Subscript):
            return False
        return not self.is_in_array(part) and not self.types.families(part.value) <= {"struct", "array", "other"}

    def is_in_array(self, node: ast.expr) -> bool:
        if any(map(self.context.analysis.views.get, _owners(node))):
            return True
        return any("array" in self.types.families(owner) for owner in _owners(node))

    # Taking them apart

    def statement(self, node: ast.stmt) -> list[ast.stmt] | None:
        copy = self.copy_of_choice(node)
        targets = [node.target] if isinstance(node, ast.AugAssign) else getattr(node, "targets", [])
        if not (any(map(self.is_misread, self.parts(*header(node)))) or self.is_misordered(node, targets)):
            return [node, *copy] if copy else None

        self.steps = steps = []
        match node:
            case ast.Assign([target], value):
                self.store(target, self.value(value, isinstance(target, ast.Name | ast.Tuple)), node)
            case ast.AugAssign():
                self.update(node)
            case ast.While(test, body):
                steps += statements("if not TEST: break", node.lineno, TEST=self.value(test, is_last=True))
                node.test, node.body = ast.Constant(True), steps + body
                return [node]
            case _:
                for field in ("test", "iter", "value"):
                    if isinstance(part := getattr(node, field, None), ast.expr):
                        setattr(node, field, self.value(part, is_last=True, is_dropped=isinstance(node, ast.Expr)))
                steps += [] if isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call) else [node]
        return steps + copy

    def copy_of_choice(self, node: ast.stmt) -> list[ast.stmt]:
        """Warp makes a variable another name for the branch that a constant test chooses."""
        match node:
            case ast.Assign([ast.Name(name)], ast.IfExp(test, a, b) as value) if ast.Name in map(type, (a, b)):
                if any(found.is_constant for found in self.types.sightings(test)) and self.types.is_variable(value):
                    return statements(f"{name} = {name}", node.lineno)
        return []

    def is_misordered(self, node: ast.stmt, targets: list[ast.expr]) -> bool:
        match node:
            case ast.AugAssign(target, _, value) if self.has_effect(value):
                is_output = any(map(self.context.analysis.views.get, _owners(target)))
                return self.writes_to(target, value) if is_output else self.is_read_late(target, value)
            case ast.Assign([target], ast.Name() as value) if self.is_read_late(value, target):
                return True
        return any(map(self.is_lost, targets))

    def writes_to(self, element: ast.expr, code: ast.expr) -> bool:
        """Whether some code may write to the attribute that an element is in."""
        analysis = self.context.analysis
        ports = {view.port for owner in _owners(element) for view in analysis.views.get(owner, ())}
        for part, function in self.calls.reach(code, self.function):
            places: list[ast.expr] = [part] if isinstance(part, _Place) and isinstance(part.ctx, ast.Store) else []
            if isinstance(part, ast.Call):
                is_atomic = self.calls.callee(part, function).startswith("warp.atomic_")
                places = part.args[:1] if is_atomic else changed_arguments(part, function, self.names)
                places = places + self.references(part) if function is self.function else places
            owners = (owner for place in places for owner in _owners(place))
            if any(view.port in ports for owner in owners for view in analysis.views.get(owner, ())):
                return True
        return False

    def update(self, node: ast.AugAssign) -> None:
        if self.writes_to(node.target, node.value):  # doing as Python does would make it no longer atomic
            array = ast.unparse(chain(node.target)[0])
            message = f"the right side changes {array}, which this line also updates; give it a line of its own first"
            raise self.context.error(message, node)
        is_in_array = self.is_in_array(node.target)
        target = self.place(node.target)
        if is_in_array:
            node.value = self.value(node.value, is_last=True)
            self.steps.append(node)
        else:
            result = ast.BinOp(self.spill(_loaded(target)), node.op, self.value(node.value))
            self.store(target, ast.copy_location(result, node.value), node)

    def store(self, target: ast.expr, value: ast.expr, origin: ast.expr | ast.stmt) -> None:
        target = self.place(target)
        if self.is_lost(target) and isinstance(target, _Place):
            whole, target.value = target.value, self.spill(_loaded(target.value))
            self.steps.append(ast.copy_location(ast.Assign([target], value), origin))
            self.store(_stored(whole), cloned(target.value), origin)
        else:
            self.steps.append(ast.copy_location(ast.Assign([target], value), origin))

    def place(self, node: ast.expr) -> ast.expr:
        """The same element or member, with its indices worked out."""
        if isinstance(node, ast.Subscript):
            is_named = self.needs_name(node)
            node.value = self.place(node.value)
            node.value = self.spill(node.value) if is_named else node.value
            node.slice = self.value(node.slice)
        elif isinstance(node, ast.Attribute):
            node.value = self.place(node.value)
        return node if isinstance(node, _Place | ast.Name | ast.Tuple) else self.value(node)

    def value(self, node: ast.expr, is_last: bool = False, is_dropped: bool = False) -> ast.expr:
        """Adds the steps that work it out. What is left has no effect, and `is_last` that it is used at once."""
        match node:
            case ast.Compare(left, [first, *operators], [middle, *rest]) if rest:
                left, middle = self.value(left), self.value(middle)
                parts = ast.Compare(left, [first], [middle]), ast.Compare(cloned(middle), operators, rest)
                return self.short_circuit(ast.And(), [ast.copy_location(part, node) for part in parts], node)
            case ast.BoolOp(operator, operands):
                return self.short_circuit(operator, operands, node)
            case ast.IfExp(test, first, second):
                name = self.context.fresh("choice")
                (branch,) = statements("if TEST: pass", node.lineno, TEST=self.value(test, is_last=True))
                assert isinstance(branch, ast.If)
                branch.body, branch.orelse = self.assignment(name, first), self.assignment(name, second)
                self.steps.append(branch)
                return ast.copy_location(ast.Name(name, ast.Load()), node)
            case ast.Call() if self.names.resolve(node.func, self.function) == "warp.static":
                return node
            case ast.Call():
                return self.call(node, is_last, is_dropped)
            case ast.Subscript() | ast.Attribute():
                node = self.place(node)
            case _:
                for field, child in ast.iter_fields(node):
                    if isinstance(child, list) and field != "ops":
                        child[:] = map(self.value, child)
                    elif isinstance(child, ast.expr):
                        setattr(node, field, self.value(child))
        is_fixed = (
            self.context.analysis.views.get(node) or isinstance(node, ast.Slice) or not self.types.is_variable(node)
        )
        return node if is_last or is_fixed else self.spill(node)

    def call(self, node: ast.Call, is_last: bool, is_dropped: bool) -> ast.expr:
        changed, kept, copies = self.changed(node), self.references(node), []
        if self.names.resolve(node.func, self.function) in ("warp.address_of", "warp.type", "warp.len"):
            kept = node.args

        def argument(given: ast.expr) -> ast.expr:
            if given not in (*changed, *kept):
                return self.value(given)
            if self.is_copied(given := self.place(given)) and given in changed:
                copies.append((given, copy := self.spill(cloned(given))))
                return cloned(copy)
            return given

        node.args = list(map(argument, node.args))
        for keyword in node.keywords:
            keyword.value = argument(keyword.value)
        result: ast.expr = node
        if copies and is_dropped:
            self.steps.append(ast.copy_location(ast.Expr(node), node))
            result = ast.Constant(0)
        elif copies or (not is_last and self.types.is_variable(node)):
            result = self.spill(node)
        for place, copy in copies:
            self.store(_stored(place), copy, node)
        return result

    def short_circuit(self, operator: ast.boolop, operands: list[ast.expr], origin: ast.expr) -> ast.expr:
        name, test = self.context.fresh("truth"), "not " * isinstance(operator, ast.Or)
        for position, operand in enumerate(operands):
            steps = self.assignment(name, operand, f"{WARP}.bool(VALUE)")
            (guard,) = statements(f"if {test}{name}: pass", origin.lineno)
            assert isinstance(guard, ast.If)
            guard.body = steps
            self.steps += [guard] if position else steps
        return expression(name, origin.lineno)

    def assignment(self, name: str, value: ast.expr, template: str = "VALUE") -> list[ast.stmt]:
        """The steps of a branch."""
        outer, self.steps = self.steps, []
        line, value = value.lineno, self.value(value, is_last=True)
        steps, self.steps = self.steps, outer
        return steps + statements(f"{name} = {template}", line, VALUE=value)

    def spill(self, node: ast.expr) -> ast.expr:
        name = self.context.fresh("step")
        self.steps += statements(f"{name} = VALUE", node.lineno, VALUE=node)
        return ast.copy_location(ast.Name(name, ast.Load()), node)


def _operands(node: ast.AST) -> list[ast.expr]:
    """In the order in which Python evaluates them."""
    match node:
        case ast.Call(_, arguments, keywords):
            return [*arguments, *(keyword.value for keyword in keywords)]
        case ast.Subscript():
            return [index for group in chain(node)[1] for index in group]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _owners(place: ast.expr) -> list[ast.expr]:
    """`a.b[i]`, `a.b` and `a`."""
    return [place, *(_owners(place.value) if isinstance(place, _Place) else [])]


def _can_act(node: ast.AST) -> bool:
    """Whether it can have an effect or a fault."""
    is_index = isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") != "shape"
    return is_index or isinstance(node, ast.Call | ast.Div | ast.FloorDiv | ast.Mod)


def _loaded(node: ast.expr) -> ast.expr:
    vars(copy := cloned(node))["ctx"] = ast.Load()
    return copy


def _stored(node: ast.expr) -> ast.expr:
    vars(copy := cloned(node))["ctx"] = ast.Store()
    return copy
