"""Reaching definitions: which assignments can have given a variable the value that each use of it reads."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from kernelgraph.compiler.reading.names import Function, Names

Definition: TypeAlias = ast.Name | ast.arg | None  # None stands for a way through on which it is never set
State: TypeAlias = dict[str, frozenset[Definition]]
Loop: TypeAlias = ast.For | ast.While


def run_time_parts(node: ast.AST, function: Function, names: Names) -> Iterator[ast.AST]:
    """In the order of the source, leaving out what `wp.static` has Python evaluate."""
    waiting = [node]
    while waiting:
        part = waiting.pop()
        if not (isinstance(part, ast.Call) and names.resolve(part.func, function) == "warp.static"):
            yield part
            waiting += reversed(list(ast.iter_child_nodes(part)))


class Definitions:
    def __init__(self, function: Function, names: Names) -> None:
        self.function, self.names = function, names
        self.reaching: dict[ast.Name, set[Definition]] = defaultdict(set)  # for each use
        self.at_entry: dict[Loop, State] = {}  # before a loop's first turn
        self._jumps: list[dict[type, list[State]]] = []  # for each loop that is open
        state: State = dict.fromkeys(function.bindings, frozenset([None]))
        self._block(function.tree.body, state | {p.arg: frozenset([p]) for p in function.parameters})

    @property
    def doubtful(self) -> list[ast.Name]:
        """The uses of a variable that is set on some ways there, and not on others."""
        return [use for use, found in self.reaching.items() if None in found and len(found) > 1]

    def _block(self, body: list[ast.stmt], state: State | None) -> State | None:
        """Gives the state at the end, if that is reached."""
        for statement in body:
            if state is not None:
                state = self._statement(statement, state)
        return state

    def _statement(self, node: ast.stmt, state: State) -> State | None:
        match node:
            case ast.If(test, first, second):
                state = self._evaluate(test, state)
                return _joined(self._block(first, state), self._block(second, state))
            case ast.For() | ast.While():
                return self._loop(node, state)
            case ast.Break() | ast.Continue() if self._jumps:
                self._jumps[-1][type(node)].append(state)
                return None
            case ast.AugAssign(ast.Name() as target):
                state = self._read(target, state)
        state = self._evaluate(node, state)
        return None if isinstance(node, ast.Return) else state

    def _loop(self, loop: Loop, state: State) -> State | None:
        head = entry = self._evaluate(loop.iter, state) if isinstance(loop, ast.For) else state
        self.at_entry[loop] = _joined(self.at_entry.get(loop), entry) or entry
        while True:
            self._jumps.append({ast.Break: [], ast.Continue: []})
            end = self._block(loop.body, self._evaluate(loop.target if isinstance(loop, ast.For) else loop.test, head))
            jumps = self._jumps.pop()
            end = _joined(end, *jumps[ast.Continue])
            if head == (head := _joined(head, end) or head):
                break
        finished: State | None = head
        match loop:
            case ast.While(ast.Constant(True)):
                finished = None
            case ast.For(_, ast.Call(ast.Name("range"), [_, *_] as limits, [])):
                numbers = [n for limit in limits if (n := self.names.integer(limit, self.function)) is not None]
                if len(numbers) == len(limits) <= 3 and numbers[2:] != [0] and range(*numbers):
                    finished = end
        return _joined(self._block(loop.orelse, finished), *jumps[ast.Break])

    def _evaluate(self, code: ast.AST, state: State) -> State:
        parts = run_time_parts(code, self.function, self.names)
        variables = [part for part in parts if isinstance(part, ast.Name) and part.id in state]
        for use in (variable for variable in variables if isinstance(variable.ctx, ast.Load)):
            state = self._read(use, state)
        return state | {name.id: frozenset([name]) for name in variables if isinstance(name.ctx, ast.Store)}

    def _read(self, use: ast.Name, state: State) -> State:
        if state[use.id] == {None} or use in state[use.id]:  # Warp takes the module's constant, or refuses the code
            return state | {use.id: state[use.id] - {None} | {use}} if not isinstance(use.ctx, ast.Store) else state
        self.reaching[use] |= state[use.id]
        return state


def _joined(*states: State | None) -> State | None:
    reached = [state for state in states if state is not None]
    return {name: frozenset().union(*(state[name] for state in reached)) for name in reached[0]} if reached else None
