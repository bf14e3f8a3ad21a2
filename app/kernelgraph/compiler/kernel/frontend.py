"""From the statements of Warp's code generator to SSA form. Helpers are inlined, and jumps become conditions."""

import collections
import functools
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from kernelgraph.compiler.kernel import formulas, intrinsics, values
from kernelgraph.compiler.kernel.builtins import AS_WRITTEN, Builtin, Signature, names_in_warp, row_of
from kernelgraph.compiler.kernel.ir import BOOL, HALF, INT, Op, UnsupportedError, cast, constant
from kernelgraph.compiler.kernel.marshalling import Marshal, places
from kernelgraph.compiler.kernel.memory import CURSOR, Memory, Place, Value
from kernelgraph.compiler.kernel.structures import STRUCTURES, Query
from kernelgraph.warp_private.statements import VARIABLE, Code, Function, Path, Statement, walk

_JUMPS = ("break", "continue", "return")
_ITERATOR = Builtin("call", changes=(0,), derivative="zero")
_OURS = "kernelgraph.compiler.device."


@dataclass
class Source:
    """One stage's code, and what reading it has found."""

    code: Code
    origins: dict[str, dict[int, int]]  # for each of its files, from the lines there to the user's
    stage: int
    indices: tuple[Op, ...]  # of the thread
    memory: Memory
    arrays: list[Hashable]  # the variables that hold arrays' elements
    is_differentiated: bool = False

    def __post_init__(self) -> None:
        self.refusals: list[UnsupportedError] = []  # why each helper that is a call was not inlined
        self.reached = collections.Counter[str]()  # the rows of the table of built-ins


class _Survey:
    """What inlining a function needs to know about it."""

    def __init__(self, function: Function) -> None:
        self.mentions = collections.Counter(name for each in walk(function.body) for name in each.mentions)
        self.jumps: dict[int, set[str]] = {}  # for each statement by its id, the kinds of jump that leave it
        self.lasting: set[str] = set()  # the variables that are read outside the block that sets them
        self._tests = {each.arguments[0].root for each in walk(function.body) if each.name == "if"}
        self._homes = dict.fromkeys(function.parameters, id(function.body))
        self._block(function.body, {id(function.body)})

    def _block(self, body: list[Statement], around: set[int]) -> set[str]:
        for each in body:
            is_phi = each.name == "where" and each.arguments[0].root in self._tests
            for name in each.mentions:
                if self._homes.setdefault(name, id(body)) not in around and not is_phi:
                    self.lasting.add(name)
            inner = set[str]().union(*(self._block(block, around | {id(block)}) for block in each.blocks))
            self.jumps[id(each)] = inner & {"return"} if each.name == "loop" else inner | {each.name} & set(_JUMPS)
        return set[str]().union(*(self.jumps[id(each)] for each in body))


_surveys = weakref.WeakKeyDictionary[Function, _Survey]()


class Frame:
    """One inlined call. Besides the function's own variables it has three flags and its results."""

    def __init__(self, source: Source, function: Function) -> None:
        self.source, self.function, self.memory = source, function, source.memory
        self.variables, self.builder = source.memory.variables, source.memory.builder
        self.survey = _surveys.get(function) or _surveys.setdefault(function, _Survey(function))
        self.lines = source.origins.get(function.file, {})
        self.running, self.staying, self.returned = ((self, flag) for flag in ("running", "staying", "returned"))
        self.results = [(self, k) for k in range(len(function.results))]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        variables, line = self.variables, self.builder.line
        for name, value in zip(self.function.parameters, arguments, strict=True):
            variables[self, name] = value
        variables[self.returned] = constant(False, BOOL)
        try:
            self.block(self.function.body)
        except UnsupportedError as error:
            error.line = error.line or self.builder.line
            raise
        finally:
            self.builder.line = line
        results = [variables[result] for result in self.results]
        variables.forget([*((self, name) for name in self.function.variables), self.running, self.returned])
        return results

    def place(self, path: Path, *steps: Any) -> Any:
        variable = self.function.variables[path.root]
        if variable.constant is not None:
            root: Any = Value(values.from_constant(variable.kind, variable.constant))
        else:
            root = self.variables[self, path.root] if variable.is_pointer else Place((self, path.root))
            if self.variables[self, path.root] is None:  # only in code that never runs
                root = Value(values.zero(variable.kind))
        return self.memory.follow(root, [*(s if s[0] == "." else self.read(Path(s)) for s in path.steps), *steps])

    def read(self, path: Path) -> Any:
        return self.memory.read(self.place(path))

    def test(self, path: Path) -> Op:
        if not isinstance(value := self.read(path), Op):
            raise UnsupportedError("takes something other than a number for a condition")
        return cast(value, BOOL)

    def is_used(self, statement: Statement) -> bool:
        return any(self.survey.mentions[name] > 1 for name in statement.targets)

    def block(self, body: Sequence[Statement]) -> None:
        self.variables[self.running] = constant(True, BOOL)
        for position, statement in enumerate(body):
            if line := self.lines.get(statement.line):
                self.builder.line = self.source.stage, line
            self.statement(statement)
            if self.survey.jumps[id(statement)] and body[position + 1 :]:
                self.variables.branch(self.variables[self.running], functools.partial(self.block, body[position + 1 :]))
                break

    def statement(self, statement: Statement) -> None:
        if statement.name == "if":
            first, second = (functools.partial(self.block, block) for block in statement.blocks)
            self.variables.branch(self.test(statement.arguments[0]), first, second)
        elif statement.name == "loop":
            self.loop(statement)
        elif statement.name in _JUMPS:
            self.jump(statement)
        elif (result := self.evaluate(statement)) is not None:
            for name, value in zip(statement.targets, result if statement.targets[1:] else [result], strict=False):
                self.variables[self, name] = value

    def jump(self, statement: Statement) -> None:
        variables = self.variables
        variables[self.running] = constant(False, BOOL)
        if statement.name != "continue":
            variables[self.staying] = constant(False, BOOL)
        if statement.name == "return":
            variables[self.returned] = constant(True, BOOL)
            given = [*map(self.read, statement.arguments)] or map(values.zero, self.function.results)
            for result, value in zip(self.results, given, strict=True):
                variables[result] = value

    def loop(self, statement: Statement) -> None:
        variables, (body,) = self.variables, statement.blocks
        names = dict.fromkeys(name for each in walk(body) for name in each.mentions)
        carried: list[Hashable] = [CURSOR, *self.source.arrays]
        for name in names:
            variable, value = self.function.variables[name], variables[self, name]
            if isinstance(value, Place):
                carried.append(value.root)
            elif (
                value is None and name in self.survey.lasting and variable.constant is None and not variable.is_pointer
            ):
                variables[self, name] = values.zero(variable.kind)
            carried += [(self, name)] * (not variable.is_pointer)
        if returns := bool(self.survey.jumps[id(statement)]):
            for result, kind in zip(self.results, self.function.results, strict=True):
                variables[result] = values.zero(kind)
            variables[self.returned] = constant(False, BOOL)
            carried += [self.returned, *self.results]

        def iteration() -> Op:
            variables[self.staying] = constant(True, BOOL)
            is_query = body[0].name in ("iter_cmp", "hash_grid_query_next") and body[1].name == "if"
            if is_query and isinstance(query := self.read(body[0].arguments[0]), Query):
                self.candidate(query, body)
            else:
                self.block(body)
            staying: Op = variables[self.staying]
            return staying

        variables.loop(dict.fromkeys(carried), iteration)
        if returns:
            variables[self.running] = variables[self.staying] = ~variables[self.returned]

    def candidate(self, query: Query, body: list[Statement]) -> None:
        """One iteration over a hash grid. Threads that run together share their candidates, and skip the others'."""
        first, test, *rest = body
        is_plain = test.arguments[0].root == first.targets[0] and not test.blocks[0]
        if query.is_used or not is_plain or query.loop is not self.builder.region.enclosing_loop():
            raise UnsupportedError("uses a hash grid's query in other ways than as the test of one loop")
        query.is_used = True
        more, index, is_mine = self.builder.add("neighbour", "", query.arguments, types=[BOOL, INT, BOOL]).results

        def visit() -> None:
            self.variables[query] = index
            if first.arguments[1:]:
                self.memory.write(self.place(first.arguments[1]), index)
            self.block(rest)

        self.variables.branch(is_mine, visit)
        self.variables[self.staying] &= more

    def evaluate(self, statement: Statement) -> Any:
        name, kinds = statement.name, self.function.variables
        given = [kinds[path.root].kind for path in statement.arguments]
        if helper := self.source.code.helper(name, given):
            return self.helper(statement, helper)
        if statement.targets and (kind := kinds[statement.targets[0]].kind).family == "struct" and kind.cpp == name:
            return values.zero(kind) | dict(zip(dict(kind.fields), map(self.read, statement.arguments), strict=False))
        name = names_in_warp().get(name, name)
        self.source.reached[name] += 1
        if name in STRUCTURES and (result := STRUCTURES[name](self, statement)) is not NotImplemented:
            return result
        if name in ("==", "!=", *formulas.ORDERS):
            return formulas.compare(name, *map(self.read, statement.arguments))
        row = _ITERATOR if name == "iter_cmp" else row_of(name) or AS_WRITTEN
        if row.form == "as written":
            raise UnsupportedError("takes an address, or does something else that only Warp can compile")
        if row.has_effects and row.derivative == "zero" and self.source.is_differentiated:  # it only prints
            return None
        if row.form == "noise" and not self.source.is_differentiated:
            return self.noise(statement, name)
        if row.formula:
            signature = Signature(kinds[statement.mentions[0]].kind, given)
            if row.takes_halves or all(kind.scalar != HALF for kind in (signature.result, *signature.arguments)):
                result = row.formula(signature, *map(self.read, statement.arguments))
                if row.changes:
                    result, changed = result
                    self.memory.write(self.place(statement.arguments[0]), changed)
                if result is not NotImplemented:
                    return result
        has_results = statement.targets and kinds[statement.targets[0]].kind.family != "scalar"
        changes = () if has_results and not name.startswith("volume") else row.changes
        reason = f"Warp has no reliable derivative of wp.{name}; write it out, or wrap it and give that a @wp.func_grad"
        adjoint = {"warp": True, "zero": None, "none": reason}[row.derivative]
        return self.call(statement, name, changes, adjoint, has_effects=row.has_effects)

    def noise(self, statement: Statement, name: str) -> Any:
        given = [list(values.leaves(self.read(path))) for path in statement.arguments]
        kind = self.function.variables[statement.targets[0]].kind
        types, args = [kind.scalar] * math.prod(kind.shape), [number for part in given for number in part]
        numbers = iter(self.builder.shared("noise", "", args, (name, len(given[1])), types).results)
        return values.filled(kind, lambda _: next(numbers))

    def helper(self, statement: Statement, helper: Function) -> Any:
        is_ours, source = helper.module.startswith(_OURS), self.source
        name = f"{helper.module.removeprefix(_OURS)}.{helper.name}" if is_ours else helper.name
        references = [k for k, own in enumerate(helper.parameters) if helper.variables[own].is_pointer]

        def called(adjoint: bool | str | None = True, has_effects: bool = not is_ours) -> Any:
            return self.call(statement, name, references, adjoint, has_effects=has_effects, function=statement.name)

        if is_ours and name in intrinsics.INTRINSICS:
            return intrinsics.INTRINSICS[name](self.variables, called, *map(self.read, statement.arguments))
        if is_ours and name not in intrinsics.INLINED:
            return called()
        if helper.has_own_adjoint and source.is_differentiated:
            return called(has_effects=False)
        if helper.is_native:
            return called(
                f"the code of {name} is not known; write it as a @wp.func, or give a native function an adj_snippet"
            )
        given = [self.place(p) if k in references else self.read(p) for k, p in enumerate(statement.arguments)]
        results: list[Any] = []
        if error := self.attempt(lambda: results.extend(_inlined(source, helper, given))):
            if source.is_differentiated:
                raise error
            source.refusals.append(error)
            return called()
        return results if results[1:] else next(iter(results), None)

    def attempt(self, action: Callable[[], None]) -> UnsupportedError | None:
        """If it fails, it leaves nothing behind."""
        undo = self.builder.checkpoint()
        try:
            changed = self.variables.tried(action)
        except UnsupportedError as error:
            undo()
            return error
        for variable, value in changed.items():
            self.variables[variable] = value
        return None

    def call(self, statement: Statement, name: str, changes: Sequence[int], adjoint: Any, **fields: Any) -> Any:
        """`adjoint` is True to use Warp's, None if the results move in steps, or why there is none."""
        marshal, kinds, holders = Marshal(), self.function.variables, {}
        if any(path.steps for path in statement.arguments):
            raise UnsupportedError(f"hands {name} a part of a variable")
        text = statement.text
        for variable in dict.fromkeys([*statement.targets, *VARIABLE.findall(text)]):
            value = None if variable in statement.targets else self.read(Path(variable))
            holders[variable] = marshal.declare(variable, kinds[variable], value, lambda v: self.variables[v.variable])
        changed = [path.root for k, path in enumerate(statement.arguments) if k in changes]
        changed = [variable for variable in changed if kinds[variable].constant is None]
        for variable in (*statement.targets, *changed):
            if kinds[variable].kind.family != "scalar" and [*values.others(values.zero(kinds[variable].kind))]:
                raise UnsupportedError(f"gets an array from {name}")
            marshal.outputs += places(holders[variable], kinds[variable].kind)
        marshal.outputs += [place for _, found in marshal.variables for place in found]
        call = marshal.call(name, text, stage=self.source.stage, **fields)
        if call.function and any(self.builder.kernel.parameters[k].is_written for k in call.arrays):
            call = call._replace(has_effects=True)
        if adjoint is True and marshal.variables:
            adjoint = (
                f"{name} has its own gradient, and is given an array that was made in the kernel; give it a vector"
            )
        if adjoint is True and any(kinds[variable].kind.scalar.startswith("float") for variable in changed):
            adjoint = f"{name} changes its arguments here; use a form that returns its results"
        elif adjoint is True and self.source.is_differentiated:
            reverse = self.function.adjoint_of(statement)
            adjoint = marshal.adjoint_call(call, text, reverse) if reverse else f"{name} has no derivative"
        call = call._replace(adjoint=adjoint if self.source.is_differentiated else None)
        numbers = iter(self.builder.add("call", "", marshal.args, call, [type for _, type in marshal.outputs]).results)
        results = [values.filled(kinds[variable].kind, lambda _: next(numbers)) for variable in statement.targets]
        for variable in changed:
            self.memory.write(self.place(Path(variable)), values.filled(kinds[variable].kind, lambda _: next(numbers)))
        for view, _ in marshal.variables:
            self.variables[view.variable] = values.mapped(self.variables[view.variable], lambda _: next(numbers))
        return results if results[1:] else next(iter(results), None)


def _inlined(source: Source, function: Function, arguments: Sequence[Any]) -> list[Any]:
    if function.takes_gradients:
        raise UnsupportedError("calls wp.grad")
    return Frame(source, function).run(arguments)


def read_kernel(source: Source, arguments: Sequence[Any]) -> None:
    """Adds a stage's ops to its builder."""
    Frame(source, source.code.kernel).run(arguments)
