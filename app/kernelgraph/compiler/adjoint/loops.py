"""The pass that gives loops a right adjoint.

Warp does not run a loop on the way to its adjoint, and goes back through the iterations without the values that their
variables had. So each loop that is not unrolled becomes two things:

- A function that runs it forwards. That gives the number of iterations and the final values, and keeps what each of
  the last iterations began with in a window of the thread's own memory. It is run again to reach earlier ones.
- A plain counted loop, which only ever runs backwards. Each iteration recalls its values from the window, while the
  variables that Warp carries from one to the next serve only to carry gradients.

A loop over a range that only adds to its variables needs no window.
"""

import ast
import itertools
from collections.abc import Iterator

from kernelgraph.compiler.adjoint import calls, flow
from kernelgraph.compiler.adjoint.flow import Live, Loop
from kernelgraph.compiler.adjoint.mutation import DEVICE
from kernelgraph.compiler.adjoint.survey import refusal
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.analysis import UNROLLED
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import PREFIX, cloned, statements


def reverse_loops(unit: Unit, functions: list[Function]) -> None:
    numbers = itertools.count()
    for function in functions:
        rewriter = _Loops(unit, function, numbers)
        arguments = frozenset(node.arg for node in ast.walk(function.tree.args) if isinstance(node, ast.arg))
        function.tree.body = rewriter.block(function.tree.body, arguments, Live())
        module = unit.trees[function.module].body
        position = next(k for k, top in enumerate(module) if function.tree in ast.walk(top))
        module[position:position] = rewriter.forwards


class _Loops:
    def __init__(self, unit: Unit, function: Function, numbers: Iterator[int]) -> None:
        self.unit, self.function, self.numbers = unit, function, numbers
        self.forwards: list[ast.stmt] = []

    def block(self, body: list[ast.stmt], bound: frozenset[str], live: Live) -> list[ast.stmt]:
        """`bound` holds the variables that may have a value by now."""
        done: list[ast.stmt] = []
        for position, statement in enumerate(body):
            new, rest = [statement], body[position + 1 :]
            if any(isinstance(node, Loop) for node in ast.walk(statement)):
                after = live._replace(at_end=live.before(rest))
                if isinstance(statement, ast.If):
                    statement.body = self.block(statement.body, bound, after)
                    statement.orelse = self.block(statement.orelse, bound, after)
                elif isinstance(statement, Loop):
                    new = self.loop(statement, bound, after)
            done += new
            bound = bound.union(*map(flow.written, new))
        return done

    def loop(self, loop: Loop, bound: frozenset[str], after: Live) -> list[ast.stmt]:
        live = flow.inside(loop, after.at_end)
        if isinstance(loop, ast.For) and self.unrolls(loop):
            loop.body = self.block(loop.body, bound | flow.written(loop.target), live)
            return [loop]
        prefix = f"{PREFIX}loop{next(self.numbers)}_"
        if any(isinstance(node, ast.Return) for node in ast.walk(loop)):
            return self.block(flow.without_returns(loop, f"{prefix}exit"), bound, after)

        changed = calls.changed_by(loop.test, self.function, self.unit.names) if isinstance(loop, ast.While) else []
        assigned = flow.written(loop) | {node.id for node in changed}
        needed = after.at_end | live.before(loop.body) - flow.written(getattr(loop, "target", ast.Pass()))
        needed = assigned & (after.at_end | needed & _read_in(loop.body))
        counters = frozenset().union(*(flow.written(n.target) for n in ast.walk(loop) if isinstance(n, ast.For)))
        for name in sorted(assigned & live.at_end - bound - counters):
            reason = f"'{name}' is read after the iteration that set it; give it a value before this loop"
            raise refusal(self.unit.kernel_key.sources, reason, loop.lineno)
        unset = sorted(needed - bound)
        bound |= needed
        given = sorted(bound & (flow.read(loop) | needed) & (live.at_end | flow.read(getattr(loop, "iter", loop))))

        split = _Split(loop, prefix, given, sorted(needed), assigned)
        self.forwards += split.forward()
        before, backward, finals = split.backward()
        backward.body = self.block(backward.body, bound | flow.written(ast.Module(before, [])), split.live)
        return [*statements("\n".join(f"{name} = int(0)" for name in unset), loop.lineno), *before, backward, *finals]

    def unrolls(self, loop: ast.For) -> bool:
        """Only where Warp is sure to."""
        is_needed_as_constant = any(
            flow.read(node) & flow.written(loop.target)
            for node in ast.walk(loop)
            if isinstance(node, ast.Call) and calls.builtin(node, self.function, self.unit.names) == "static"
        )
        numbers = flow.literal_range(loop)
        return not flow.breaks(loop) and (is_needed_as_constant or (numbers is not None and len(numbers) <= UNROLLED))


class _Split:
    """The two parts of one loop. It is `given` some variables, and `carried` are those that outlast an iteration."""

    def __init__(self, loop: Loop, prefix: str, given: list[str], carried: list[str], assigned: frozenset[str]) -> None:
        self.loop, self.p, self.given, self.carried, self.assigned = loop, prefix, given, carried, assigned
        self.item = ast.unparse(loop.target) if isinstance(loop, ast.For) else None
        ends = frozenset(carried)
        begins = Live(ends, ends, ends).before(loop.body)
        self.saved = [name for name in carried if name in begins and name != self.item and not _is_sum(name, loop)]
        self.range = None if self.saved or flow.breaks(loop) else flow.range_of(loop)
        self.live = Live(frozenset(f"{prefix}carried_{name}" for name in carried))
        self.saved += [self.item] if self.item and not self.range else []
        sizes = ["8" if name == self.item else f"{DEVICE}.size({name})" for name in self.saved]
        self.width = " + ".join(sizes)
        self.places = {
            name: f"{DEVICE}.place({prefix}window, {prefix}number, {prefix}width, {' + '.join(['0', *sizes[:k]])})"
            for k, name in enumerate(self.saved)
        }

    def forward(self) -> list[ast.stmt]:
        """It stops after iteration `last`, unless that is negative. Its own adjoint does nothing."""
        if self.range and not self.carried:
            return []
        p, line, loop = self.p, self.loop.lineno, cloned(self.loop)
        first = [f"{DEVICE}.save({place}, {name})" for name, place in self.places.items()]
        first += [f"if {p}number == {p}last: break"] * bool(self.saved) + [f"{p}number += 1"]
        if isinstance(loop, ast.For):  # Warp does not carry a loop's own variable out of it
            first.insert(0, f"{self.item} = {p}item")
            loop.target = ast.copy_location(ast.Name(f"{p}item", ast.Store()), loop)
        loop.body[:0] = statements("\n".join(first), line)
        own = [f"{p}window: {PREFIX}wp.uint64", f"{p}width: int", f"{p}last: int"] * bool(self.saved)
        function = statements(
            f"@{PREFIX}wp.func\n"
            f"def {p}forward({', '.join([*own, *(f'{name}: {DEVICE}.Any' for name in self.given)])}):\n"
            f"    {p}number = int(0)\n"
            f"    if {DEVICE}.is_forward(): pass\n"
            f"    return {', '.join([f'{p}number', *self.carried])}",
            line,
        )
        next(node for node in ast.walk(function[0]) if isinstance(node, ast.If)).body = [loop]
        return function

    def backward(self) -> tuple[list[ast.stmt], ast.For, list[ast.stmt]]:
        """What comes before the loop, the loop, and what comes after. The kernel's own variables stay as they were."""
        p, line = self.p, self.loop.lineno
        before, first = [], [f"{p}going = int(1)"]
        if self.saved:
            before += [f"{p}memory = {PREFIX}wp.empty(shape={DEVICE}.WINDOW_WORDS, dtype={PREFIX}wp.uint64)"]
            before += [f"{p}window = {p}memory.ptr", f"{p}width = {self.width}"]
            is_beyond = f"{DEVICE}.is_beyond_window({p}number, {p}count, {p}width)"
            first += [f"if {is_beyond}: {self._call('again', f'{p}number')}"]
        if self.carried or not self.range:
            before += [self._call("", "-1")]
        if self.range:
            before += [f"{p}start = START", f"{p}step = STEP", f"{p}count = {DEVICE}.length({p}start, STOP, {p}step)"]
        before += [f"{p}carried_{name} = {DEVICE}.fresh({name})" for name in self.carried]

        for name in dict.fromkeys([*self.carried, *filter(None, [self.item])]):
            value = f"{p}number" if name == self.item else f"{p}carried_{name}"
            if name in self.places:
                value = f"{DEVICE}.recall({self.places[name]}, {value})"
            elif name == self.item:
                value = f"{p}start + {p}number * {p}step"
            first += [f"{p}own_{name} = {value}"]
        for node in (node for statement in self.loop.body for node in ast.walk(statement)):
            if isinstance(node, ast.Name) and node.id in self.assigned:
                node.id = f"{p}own_{node.id}"
        last = [f"{p}carried_{name} = {DEVICE}.fresh({p}own_{name})" for name in self.carried]
        (backward,) = statements(f"for {p}number in range({DEVICE}.only_backward({p}count)): pass", line)
        assert isinstance(backward, ast.For)
        backward.body = [
            *statements("\n".join(first), line),
            *flow.without_jumps(self.loop.body, f"{p}going"),
            *statements("\n".join(last), line),
        ]
        finals = [f"{name} = {DEVICE}.restore({p}final_{name}, {p}carried_{name})" for name in self.carried]
        limits = dict(zip(("START", "STOP", "STEP"), self.range or (), strict=False))
        return statements("\n".join(before), line, **limits), backward, statements("\n".join(finals), line)

    def _call(self, tag: str, last: str) -> str:
        p = self.p
        results = [f"{p}{tag}count", *(f"{p}{tag}final_{name}" for name in self.carried)]
        own = [f"{p}window", f"{p}width", last] * bool(self.saved)
        return f"{', '.join(results)} = {p}forward({', '.join([*own, *self.given])})"


def _read_in(body: list[ast.stmt]) -> frozenset[str]:
    return frozenset().union(*map(flow.read, body))


def _is_sum(name: str, loop: Loop) -> bool:
    """Whether the body only ever adds to a variable, so that no adjoint there depends on its value."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    additions = 0
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(target)], ast.BinOp(ast.Name(term), ast.Add() | ast.Sub())):
                additions += target == term == name
    return sum(isinstance(node, ast.Name) and node.id == name for node in nodes) == 2 * additions
