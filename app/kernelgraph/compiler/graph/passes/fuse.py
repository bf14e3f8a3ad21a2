"""Lowers calls to launches: which become one, which arrays need no memory, and which are updated in place."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from kernelgraph.compiler.graph.ir import Build, Call, Constant, Frames, Launch, Loop, Op, Program, Var, walk
from kernelgraph.compiler.graph.passes import memory
from kernelgraph.compiler.kernel_keys import Fusion, Place
from kernelgraph.model.types import Type

_MOST_STAGES = 16  # a longer kernel saves little more, and takes long to compile


class Fuser:
    def __init__(self, fuses: bool = True, reuses: bool = True, in_place: bool = False) -> None:
        """With `reuses`, an output may take the memory of a large input; with `in_place`, even of one that it reads.

        The second is another compile, which a change of size may then bring about. Loops are worth that anyway.
        """
        self.fuses, self.in_place = fuses, in_place
        self.large = memory.LARGE if reuses else math.inf
        self.refusals: dict[str, list[str]] = {}  # by the consumer's node

    def run(self, program: Program) -> Program:
        self.refusals = defaultdict(list)
        self._slots = {op.target: op.slot[:4] for op in walk(program.ops) if isinstance(op, Build)}
        self._zeros = zeros(program)
        return replace(program, ops=tuple(self._lowered(program, (), self.in_place)))

    def _lowered(self, program: Program, donated: Collection[Var], in_place: bool) -> Iterator[Op]:
        groups = self._groups(program.ops)
        private = memory.private(program.ops, program.outputs, donated)
        last_uses = {var: k for k, group in enumerate(groups) for op in group for var in (*op.inputs, *op.outputs)}
        for position, group in enumerate(groups):

            def ends_here(var: Var, position: int = position) -> bool:
                return var in private and last_uses[var] == position

            if calls := [op for op in group if isinstance(op, Call)]:
                yield from _launch(calls, ends_here, self.large, in_place, self._zeros)
            elif isinstance(loop := group[0], Loop):
                own = [carry.variable for carry in memory.recyclable(loop) if not isinstance(loop, Frames)]
                yield replace(loop, ops=tuple(self._lowered(loop.body, own, True)))
            else:
                yield loop

    def _groups(self, ops: tuple[Op, ...]) -> list[list[Op]]:
        """Each call absorbs the groups that feed it, unless something else has needed them in the meantime."""
        makers: dict[Var, Op] = {}
        users: dict[Var, list[Op]] = defaultdict(list)
        groups: dict[Op, list[Op]] = {}  # in order, by their last ops
        leaders: dict[Op, Op] = {}
        position = {op: number for number, op in enumerate(ops)}
        for op in ops:
            group = [op]
            for var in op.inputs:
                users[var].append(op)
            feeders = {leaders[makers[var]] for var in op.inputs if var in makers and self.fuses}
            for leader in sorted(feeders, key=position.__getitem__, reverse=True):
                members = [*groups[leader], *group]
                made = (var for member in groups[leader] for var in member.outputs)
                others = (user for var in made for user in users[var] if user not in members)
                sooner = (f"'{other.node}' needs it sooner" for other in others)
                if not (reason := self._refusal(groups[leader], group) or next(sooner, None)):
                    group = groups.pop(leader) + group
                elif leader.node != op.node and not isinstance(leader, Constant):
                    self.refusals[op.node].append(f"'{leader.node}': {reason}")
            groups[op] = group
            leaders |= dict.fromkeys(group, op)
            makers |= dict.fromkeys(op.outputs, op)
        return list(groups.values())

    def _refusal(self, earlier: list[Op], later: list[Op]) -> str | None:
        calls = [op for op in (*earlier, *later) if isinstance(op, Call)]
        if other := next((op for op in (*earlier, *later) if not isinstance(op, Call)), None):
            return f"'{other.node}' is a loop" if isinstance(other, Loop) else "the value is converted on the way"
        for call in calls:
            if reason := _solitary(call):
                return f"in '{call.node}', {reason}"
        if len({(call.dim, call.device) for call in calls}) > 1:
            return "their launch shapes or devices differ"
        if sum(bool(call.facts.reductions) for call in calls) > 1:
            return "both accumulate"  # each has its own chunks, which decide how its sums round
        if len(calls) > _MOST_STAGES:
            return f"at most {_MOST_STAGES} kernels are fused"
        structures = {var: self._slots[var] for call in calls for var in call.inputs if var in self._slots}
        if len(set(structures.values())) < len(structures):
            return "a structure is built again between them"
        makers = {var: (call, port) for call in calls[: len(earlier)] for port, var in call.targets.items()}
        for call in calls[len(earlier) :]:
            for port, var in (*call.arguments.items(), *call.starts.items()):
                for owner, name in [makers[var], (call, port)] if var in makers else []:
                    if not _owns(owner, name):
                        return f"the threads of '{owner.node}' do not each keep to their own element of {name}"
        return None


def zeros(program: Program) -> set[Var]:
    """The single values that are constants with no bit set."""
    constants = (op for op in walk(program.ops) if isinstance(op, Constant) and not op.target.type.rank)
    return {op.target for op in constants if not np.asarray(op.data).tobytes().strip(b"\0")}


def _solitary(call: Call) -> str | None:
    return "it launches in its own way" if call.block_dim or call.facts.escaped else call.facts.solitary


def _owns(call: Call, port: str) -> bool:
    """Whether each thread has one element of this array to itself, and uses no other."""
    return port in call.facts.own and call.ports[port].shape == call.dim


def _launch(
    calls: list[Call], ends_here: Callable[[Var], bool], large: float, in_place: bool, zeros: Collection[Var]
) -> Iterator[Op]:
    """The launch, after the zeros that it needs. `ends_here` says whether nothing sees an array after it."""
    data = {(k, port): var for k, call in enumerate(calls) for port, var in call.ports.items()}
    made = {var: (k, port) for k, call in enumerate(calls) for port, var in call.targets.items()}
    links = [(place, made[var]) for place, var in data.items() if made.get(var, place) != place]
    cells: dict[Place, Var | None] = {}  # with the element that each starts as, unless that is zero
    copies: list[tuple[Place, Place]] = []
    cleared: list[Place] = []
    starts: dict[Var, Var] = {}
    reuses: dict[Var, Var] = {}
    for var, (k, port) in made.items():
        call, start = calls[k], calls[k].starts.get(port)
        twin = k, port.replace("outputs.", "inputs.", 1)
        needs_memory = port in call.facts.updated and not call.kernel_key.threaded  # CUDA traps on a variable's atomics
        is_cell = len(calls) > 1 and _owns(call, port) and ends_here(var) and not needs_memory
        if is_cell:
            cells[k, port] = start if start and not start.type.rank else None
        if start and start.type.rank and (is_cell or start in made):
            copies.append(((k, port), twin))
        elif not is_cell:
            may_alias = in_place and _owns(call, port) and not _solitary(call)
            # Each thread can give its own element its start, which saves a pass over the array.
            may_start = (
                (in_place or (var.has_fixed_size and var.nbytes >= large))
                and _owns(call, port)
                and call.kernel_key.threaded
                and not (call.facts.uses_tiles or call.facts.escaped or call.facts.obstacle)
            )
            spare = (
                (j, name)
                for (j, name), old in data.items()
                if j <= k and old not in made and old not in reuses.values() and list(data.values()).count(old) == 1
                if start in (None, old) and old.type.stored_like(var.type) and old.shape == var.shape
                if name not in calls[j].facts.touched or (may_alias and _owns(calls[j], name))
                if old is start or name in calls[j].facts.touched or old not in calls[j].starts.values()
                if ends_here(old) and old.nbytes >= large
            )
            if source := next(spare, None):
                reuses[var] = data[source]
                if source[1] in calls[source[0]].facts.touched:  # each thread copies its element before it is written
                    cells[source] = None
                    copies.insert(0, (source, (k, port)))  # before an output starts as a copy of that cell
            elif may_start and call.starts_as_input(port):
                copies.append(((k, port), twin))
            elif start and may_start and start in zeros:
                cleared.append((k, port))
            elif start:
                starts[var] = start
    last = calls[-1]
    for place, element in cells.items():
        data[place] = element or Var.of(Type(data[place].type.name))
        if not element:
            yield Constant(last.node, data[place], np.zeros(data[place].layout, data[place].dtype))
    fusion = Fusion(tuple(call.kernel_key for call in calls), tuple(links), tuple(cells), tuple(copies), tuple(cleared))
    arguments = tuple(data[place] for place in fusion.parameters)
    escaping = (k for k, (_, port) in enumerate(fusion.parameters) if port in last.facts.escaped)
    yield Launch(
        last.node,
        tuple(var for var in arguments if var in made),
        arguments,
        tuple(starts.items()),
        fusion,
        last.dim,
        last.device,
        last.block_dim,
        tuple(reuses.items()),
        tuple(k for k in escaping if arguments[k].type.rank and arguments[k] not in made),
        tuple(calls),
    )
