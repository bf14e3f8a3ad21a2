"""A program, written as the body of a Python generator that yields each frame's results.

An array that a loop makes is allocated before it. What a repeat hands to the next changes places with the buffer that
it was read from, so each of the script's names holds memory that no other does.
"""

import ast
import contextlib
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.ir import Var
from kernelgraph.export.warp_script.aliases import is_array, is_single
from kernelgraph.export.warp_script.first_frame import Initialise
from kernelgraph.export.warp_script.kernels import Parameter
from kernelgraph.export.warp_script.operands import Held, Operands, is_fixed, leaf, same_form
from kernelgraph.export.warp_script.structures import BUILDERS, building
from kernelgraph.export.warp_script.text import (
    INDENT,
    WIDTH,
    bracketed,
    fitted,
    identifier,
    is_zero,
    one_line,
    quoted,
    warp_type,
)
from kernelgraph.model import pointer
from kernelgraph.model.types import Type
from kernelgraph.runtime.tracing.loops import RefusedError


class Callee(NamedTuple):
    name: str
    parameters: list[Parameter]


class Driver:
    def __init__(self, operands: Operands, callees: Mapping[ir.Call, Callee]) -> None:
        self.operands, self.callees = operands, callees
        self.root, self.held = operands.root, operands.held
        self._prefix = ""  # of the names in a frame that is written out on its own
        self._lines: list[str] = []
        self._depth = 0  # of loops
        self._owned: set[Var] = set()  # roots whose buffers the innermost loop fills afresh on each repeat
        self._checked: set[object] = set()
        self._structures: dict[ir.Slot, str] = {}

    def write(self, ops: Sequence[ir.Op]) -> str:
        assert isinstance(ops[-1], ir.Frames)
        self._last = ops[-1]
        self._block(ops, ())
        return textwrap.indent("\n".join(self._lines), INDENT).strip("\n")

    def _claim(self, *wishes: str) -> str:
        return self.operands.namespace.claim(*(identifier(self._prefix + wish) for wish in wishes))

    def _say(self, line: str) -> None:
        self._lines.append(textwrap.indent(fitted(line, self._room), INDENT * self._depth))

    def _say_call(self, start: str, items: Sequence[str], end: str = ")") -> None:
        self._say(bracketed(start, items, end, self._room))

    @property
    def _room(self) -> int:
        return WIDTH - len(INDENT) * (self._depth + 1)

    @contextlib.contextmanager
    def _indented(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1

    def _block(self, ops: Sequence[ir.Op], ends: Sequence[Var]) -> None:
        """`ends` are read after the last op."""
        last = {self.root(var): k for k, op in enumerate(ops) for var in op.inputs}
        last |= dict.fromkeys(map(self.root, ends), len(ops))
        for position, op in enumerate(ops):
            start, spare = len(self._lines), {root for root in self._owned if last.get(root) == position}
            self._op(op, spare, [var for var in op.outputs if last.get(self.root(var), 0) > position])
            if not self._depth:
                gap, setup = [""] * isinstance(op, ir.Loop), [fitted(line, self._room) for line in self.operands.setup]
                self._lines[start:start] = gap + setup + gap * bool(setup)
                self.operands.setup.clear()
                self.operands.unchanging |= set(op.outputs) if not isinstance(op, ir.Loop) else set()

    def _op(self, op: ir.Op, spare: set[Var], live: list[Var]) -> None:
        """`spare` are the buffers that nothing reads after it, and `live` those of its outputs that something does."""
        match op:
            case ir.Constant():
                pass
            case ir.Convert():
                self._convert(op)
            case ir.Copy(node, target, source) if is_array(target):
                self._buffer(target, self._claim(self.operands.word_for(target, leaf(node))), source)
            case ir.Copy(node, target, source):
                code = f"np.full({self.operands.shape(target.layout)}, {self.operands.host(source)}, np.{target.dtype})"
                self._assign(target, self._claim(self.operands.word_for(target, leaf(node))), code)
            case Initialise():
                self._initialise(op)
            case ir.Check():
                self._check(op)
            case ir.Fail(node, source, problems):
                messages = [quoted(f"node '{node}': {problem}") for problem in problems]
                self._say_call(f"{self.operands.support('fail')}(", [self.operands.host(source), *messages])
            case ir.Clock():
                self._clock(op)
            case ir.Pointer():
                self._pointer(op)
            case ir.Keys():
                self._keys(op)
            case ir.Build():
                self._build(op)
            case ir.Call():
                self._launch(op, spare)
            case ir.Loop():
                self._loop(op, spare, live)
            case _:
                raise RefusedError("it runs in Python on each frame; do that in a kernel", node=op.node)

    # Single steps

    def _assign(self, var: Var, name: str, code: str, on_device: bool = False) -> None:
        self._say(f"{name} = {code}")
        self.held[var] = Held(name, var, on_device)
        self._owned |= {var} if on_device else set()

    def _buffer(self, var: Var, name: str, start: Var | None, form: Var | None = None) -> None:
        """A new array. It is a copy of `start`, or is filled with that if it is one element."""
        operands, form = self.operands, form or var
        data = operands.constant(start) if start else None
        if not start:
            made, refilled = operands.new("empty", form), ""
        elif data is not None and is_zero(data):
            made, refilled = operands.new("zeros", form), f"{name}.zero_()"
        elif start.layout != form.layout:
            number = operands.number(operands.viewed(start, Var.of(Type(form.type.name))))
            made, refilled = operands.new("full", form, number), f"{name}.fill_({number})"
        elif self._depth and is_fixed(form):
            made, refilled = "", f"wp.copy({name}, {operands.array(operands.viewed(start, form))})"
        else:
            made, refilled = operands.copy(operands.viewed(start, form)), ""
        if self._depth and is_fixed(form):
            operands.setup.append(f"{name} = {operands.new('empty', form)}")
        if statement := refilled if self._depth and is_fixed(form) else f"{name} = {made}":
            self._say(statement)
        self.held[var] = Held(name, form, True)
        self._owned.add(var)

    def _convert(self, op: ir.Convert) -> None:
        target, operands = op.target, self.operands
        if self.root(target) is not target or target in operands.constants:
            return
        code = operands.host(operands.viewed(op.source, Var(target.type, op.source.dtype, target.layout)))
        if target.layout:
            code += f".astype(np.{target.dtype})" if op.source.dtype != target.dtype else ".copy()"
        elif op.source.dtype != target.dtype:
            code = f"np.{target.dtype}({code})"
        if is_array(target):
            code = f"wp.array({code}, dtype={warp_type(target.type.element)})"
        source = self.held.get(self.root(op.source))
        self._assign(
            target,
            self._claim(operands.word_for(target, f"{source.code if source else op.node}_value")),
            code,
            is_array(target),
        )

    def _check(self, op: ir.Check) -> None:
        root, limits = self.root(op.source), {"low": op.min, "high": op.max, "choices": op.choices or None}
        if root not in self.operands.constants and (key := (root, *limits.values())) not in self._checked:
            self._checked.add(key)
            given = [f"{name}={limit!r}" for name, limit in limits.items() if limit not in (None, np.inf, -np.inf)]
            about = quoted(f"node '{op.node}'" if op.node else op.about)
            self._say_call(f"{self.operands.support('check_limits')}(", [about, self.operands.host(op.source), *given])

    def _clock(self, op: ir.Clock) -> None:
        frame, index = self.operands.number(op.frame), self.operands.number(op.index)
        frames = frame if index == "0" else f"({frame} + {index} / {op.count})"
        self._assign(
            op.target,
            self._claim("time", f"{leaf(op.node)}_time"),
            f"np.{op.target.dtype}({frames} / {op.fps!r})",
        )

    def _pointer(self, op: ir.Pointer) -> None:
        """The recording becomes a table, with a row for each frame on which something may change."""
        recording, node, operands = pointer.parse(op.recording), identifier(leaf(op.node)), self.operands
        frames = sorted({0, *(frame for first, last, _ in recording.spans for frame in (first, first + 1, last + 1))})
        readings, row = list(map(recording.outputs, frames)), self._claim(f"{node}_row")
        table = operands.literal(np.array(frames), f"{node}_frames")
        self._say(f'{row} = np.searchsorted({table}, {operands.number(op.frame)}, "right") - 1')
        for port, var in op.targets.items():
            column = np.array([reading.get(port, np.zeros(var.layout)) for reading in readings], var.dtype)
            self._assign(var, self._claim(f"{node}_{port}"), f"{operands.literal(column, f'{node}_{port}')}[{row}]")

    def _keys(self, op: ir.Keys) -> None:
        operands, word = self.operands, self.operands.word_for(op.target, leaf(op.node))
        curve, rows = self._claim(f"{word}_curve"), operands.host(op.source)
        items = [repr(list(op.frames)), rows, f"[{', '.join(map(quoted, op.eases))}]", *["rotates=True"] * op.rotates]
        operands.setup.append(bracketed(f"{curve} = {operands.support('Curve')}(", items, ")", WIDTH - len(INDENT)))
        self._assign(op.target, self._claim(word, f"{word}_now"), f"{curve}.at({operands.number(op.frame)})[()]")

    def _build(self, op: ir.Build) -> None:
        kind, operands = op.slot.kind, self.operands
        is_reused = self._depth > 0 and BUILDERS[kind].takes_previous
        if (slot := op.slot._replace(signed=False)) not in self._structures:
            self._structures[slot] = operands.namespace.claim(kind.removeprefix("hash"))
            operands.setup += [f"{self._structures[slot]} = None"] * is_reused
        name, (function, arguments) = self._structures[slot], building(op, operands)
        winding = ["winding=True"] * (kind == "mesh" and slot.winding)
        self._say_call(f"{name} = {function}(", [*arguments, *winding, *[f"previous={name}"] * is_reused])
        if kind == "mesh" and op.slot.signed:
            self._say_call(f"{operands.support('orient')}(", [name, *winding])
        self.held[op.target] = Held(name if kind == "texture" else f"{name}.id", op.target, False)

    def _launch(self, op: ir.Call, spare: set[Var]) -> None:
        callee, operands = self.callees[op], self.operands
        passed = [port for parameter in callee.parameters for port in parameter.ports.values()]
        read = [*(op.arguments[port] for port in passed if port in op.arguments), *op.starts.values()]
        readers = Counter(map(self.root, read))
        for port, target in op.targets.items():
            start = op.starts.get(port)
            if start and readers[self.root(start)] == 1 and self._can_take(start, target, spare):
                self._take(start, target)
            else:
                self._buffer(target, self._claim(f"{leaf(op.node)}_{port.partition('.')[2]}"), start)

        arguments = [self._argument(parameter, op) for parameter in callee.parameters]
        sides = [all(port.startswith("outputs.") for port in each.ports.values()) for each in callee.parameters]
        split = max((k + 1 for k, is_output in enumerate(sides) if not is_output), default=0)
        alike = (
            code
            for code, each in zip(arguments, callee.parameters, strict=True)
            if code.isidentifier() and "" in each.ports and op.ports[each.ports[""]].shape == op.dim
        )
        dim = next((f"{code}.shape" for code in alike), operands.shape(op.dim))
        lists = {"inputs": arguments[:split], "outputs": arguments[split:]}
        items = [bracketed(f"{side}=[", codes, "]", self._room - 5) for side, codes in lists.items() if codes]
        if op.block_dim:
            dim = f"[{dim}]" if len(op.dim) == 1 and not dim.endswith(".shape") else dim
            self._say_call("wp.launch_tiled(", [callee.name, f"dim={dim}", *items, f"block_dim={op.block_dim}"])
        else:
            self._say_call("wp.launch(", [callee.name, f"dim={dim}", *items])

    def _argument(self, parameter: Parameter, op: ir.Call) -> str:
        annotation = ast.unparse(parameter.declaration.annotation or ast.Name("Any"))
        if port := parameter.ports.get(""):
            var, code = op.ports[port], self._operand(op, port)
            is_generic = not var.type.rank and re.search(r"\b(Any|Scalar|Float|Int)\b", annotation)
            return f"{var.type.element.source()}({code})" if is_generic else code
        struct = self._claim(parameter.declaration.arg)
        self._say(f"{struct} = {annotation}()")
        for member, port in parameter.ports.items():
            self._say(f"{struct}{member} = {self._operand(op, port)}")
        return struct

    def _operand(self, op: ir.Call, port: str) -> str:
        var = op.ports[port]
        may_be_written = port in op.facts.escaped and port in op.arguments and is_array(var)
        return self.operands.copy(var) if may_be_written else self.operands.argument(var)

    def _can_take(self, source: Var, target: Var, spare: set[Var]) -> bool:
        root = self.root(source)
        return root in spare and is_array(target) and same_form(self.held[root].form, target)

    def _take(self, source: Var, target: Var) -> None:
        """Nothing reads the source again, so its buffer needs no copying."""
        self.held[target] = self.held[self.root(source)]._replace(form=target)
        self._owned = self._owned - {self.root(source)} | {target}

    # Loops

    def _loop(self, loop: ir.Loop, spare: set[Var], live: list[Var]) -> None:
        operands, carried = self.operands, self.operands.carried(loop)
        variables = {carry.variable for carry in carried}
        readers = Counter(self.root(var) for var in (*loop.body.inputs, *(carry.initial for carry in carried)))
        for carry in carried:
            self._enter(loop, carry, spare if readers[self.root(carry.initial)] == 1 else set())
        outer, self._owned = self._owned - variables, self._owned & variables

        # The last repeat must not hand on if that would replace a number that is wanted, or if others may not.
        replaced = {variable for variable in variables if not self.held[variable].on_device}
        keeps_last = not loop.endless and bool(loop.until or replaced.intersection(map(self.root, live)))
        index = self._begin(loop, is_counted=keeps_last or loop.index in loop.body.inputs)
        self.held[loop.index] = Held(index, loop.index, False)
        with self._indented():
            length = len(self._lines)
            self._block(loop.ops, loop.body.outputs)
            if isinstance(loop, ir.Frames):
                self._say("yield " + self._results(loop.results, self._room - len("yield ")))
            exits = [operands.host(loop.until)] if loop.until else []
            if exits := exits + [f"{index} == {loop.stop - 1}"] * keeps_last:
                self._say(f"if {' or '.join(exits)}:\n{INDENT}break")
            self._hand_on(carried, is_last_too=not exits)
            if len(self._lines) == length:
                self._say("pass")
        if loop.endless:
            self._say("else:")
            with self._indented():
                self._say_call("raise SystemExit(", [quoted(f"node '{loop.node}': {loop.endless}")])
        self._owned |= outer
        self._prefix = "" if isinstance(loop, ir.Frames) else self._prefix

    def _begin(self, loop: ir.Loop, is_counted: bool) -> str:
        """Writes its `for`, and gives the name of its index."""
        if loop is self._last:
            self._say(f"for frame in {self.operands.support('itertools')}.count({loop.start or ''}):")
            return "frame"
        if isinstance(loop, ir.Frames):
            frames = f"range({loop.start}, {loop.stop})" if loop.stop > loop.start + 1 else f"[{loop.start}]"
            self._say(f"for frame in {frames}:  # later frames have another branch, or state of another shape")
            self._prefix = f"frame{loop.start}_"
            return "frame"
        index = self._claim("step", f"{leaf(loop.node)}_step") if is_counted else "_"
        self._say(f"for {index} in range({f'{loop.start}, ' * bool(loop.start)}{loop.stop}):  # {one_line(loop.node)}")
        return index

    def _enter(self, loop: ir.Loop, carry: ir.Carry, spare: set[Var]) -> None:
        """Gives a carried variable its name and its first value."""
        variable, initial, following = carry.variable, carry.initial, self.root(carry.following)
        operands, wishes = self.operands, self._names_for_state(loop, following)
        # An array has the form in which it is written, so that the two buffers can change places.
        form = following if is_array(following) and not is_single(variable) else variable
        if not is_array(form):
            self._assign(
                variable, self._claim(*wishes), "None" if initial is variable else self._snapshot(initial, variable)
            )
            return
        if self._can_take(initial, form, spare):
            self._take(initial, variable)
            name = self.held[variable].code
            if loop is self._last:
                self._say(f"{(name := self._claim(*wishes))} = {self.held[variable].code}")
        else:
            start = None if initial is variable else operands.viewed(initial, form)
            self._buffer(variable, name := self._claim(*wishes), start, form)
        self.held[variable] = Held(name, form, True)

    def _names_for_state(self, loop: ir.Loop, following: Var) -> list[str]:
        """After the output that gives it."""
        for op in (op for op in ir.walk(loop.ops) if isinstance(op, ir.Call)):
            for word in (port.partition(".")[2] for port, target in op.targets.items() if target is following):
                return [*[word] * (word != "result"), f"{leaf(op.node)}_{word}_before"]
        return ["state"]

    def _initialise(self, op: Initialise) -> None:
        name, form, on_device = self.held[op.variable]
        source = self.operands.viewed(op.source, form)
        code = (
            f"wp.copy({name}, {self.operands.array(source)})"
            if on_device
            else f"{name} = {self._snapshot(source, form)}"
        )
        self._say(f"if frame == {self._last.start}:\n{INDENT}{code}")

    def _snapshot(self, source: Var, form: Var) -> str:
        """Its numbers on the host, where no launch will change them."""
        held = self.held.get(self.root(source))
        code = self.operands.host(self.operands.viewed(source, form))
        return code + ".copy()" * bool(held and held.on_device and form.layout)

    def _hand_on(self, carried: list[ir.Carry], is_last_too: bool) -> None:
        numbers: dict[str, str] = {}
        receivers: dict[str, str] = {}  # for each buffer that moves, its name on the next repeat
        for variable, _, following in carried:
            (name, form, on_device), root = self.held[variable], self.root(following)
            if not on_device:
                numbers[name] = self._snapshot(following, form)
                continue
            if (
                root not in self._owned
                or self.held[root].code in receivers
                or not same_form(self.held[root].form, form)
            ):
                root = Var(form.type, form.dtype, form.layout)
                self._buffer(root, self._claim(f"{name}_next"), self.operands.viewed(following, form))
            receivers[self.held[root].code] = name
        for giver in [name for name in receivers if name not in receivers.values()]:
            last = giver
            while last in receivers:
                last = receivers[last]
            receivers[last] = giver  # which gets the buffer that its chain of moves has freed
        moves = numbers | {target: source for source, target in receivers.items()}
        self._assign_together({target: source for target, source in moves.items() if target != source})
        for root in self._owned if is_last_too else ():
            held = self.held[root]
            self.held[root] = held._replace(code=receivers.get(held.code, held.code))

    def _assign_together(self, moves: dict[str, str]) -> None:
        """Those that share no name get separate statements."""
        names = {target: {target, *re.findall(r"\w+", source)} & moves.keys() for target, source in moves.items()}
        while names:
            group = [next(iter(names))]
            for member in group:
                group += [other for other in names if other not in group and names[other] & names[member]]
            self._say(f"{', '.join(group)} = {', '.join(moves[target] for target in group)}")
            names = {target: names[target] for target in names if target not in group}

    def _results(self, results: Mapping[str, ir.Tree], room: int) -> str:
        codes = {
            name: self.operands.result(tree)
            if isinstance(tree, Var)
            else self._results(tree.attributes, room - len(name) - 3)
            for name, tree in results.items()
        }
        return bracketed("{", [f"{quoted(name)}: {code}" for name, code in codes.items()], "}", room)
