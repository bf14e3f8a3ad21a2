"""Which launches become one, which of their arrays need no memory, and which can be updated in place."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kernelgraph.compiler.kernel_keys import Fusion, KernelKey, Place
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.model.types import Type

ZERO = -1  # the number of a variable that is an element of zeros
_MOST_STAGES = 16  # a longer kernel saves little more, and takes long to compile


class Var(NamedTuple):
    """A variable of a traced program: a value that is known only by its type and shape until the program runs."""

    number: int
    type: Type
    shape: tuple[int, ...]
    nbytes: int


@dataclass(eq=False)
class Work:
    """One operation of a node, from input variables to output variables."""

    node: str
    inputs: dict[str, Var]
    outputs: dict[str, Var]


@dataclass(eq=False)
class Call(Work):
    """A call on the host. `function` takes the inputs by name, and gives the outputs."""

    function: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    kernel_key: KernelKey | None = None  # of a kernel that launches in its own way, such as one with iterations
    is_fleeting: bool = False  # its results hold only until it is next called, by anyone


@dataclass(eq=False)
class Stage(Work):
    """One launch of a kernel. Its variables are keyed by port, such as `inputs.x`."""

    starts: dict[str, Var]  # of the outputs that need one: an array to copy, or an element to fill with
    kernel_key: KernelKey
    facts: Facts
    dim: tuple[int, ...]
    device: Any
    solitary: str | None = None  # why it cannot be fused

    def owns(self, port: str) -> bool:
        """Whether each thread has one element of this array to itself, and uses no other."""
        return port in self.facts.own and (self.inputs | self.outputs)[port].shape == self.dim


@dataclass
class Merged:
    """Stages that are fused into one launch."""

    stages: list[Stage]
    fusion: Fusion
    arguments: list[Var]
    starts: dict[Var, Var]  # the initial contents that the host must copy or fill
    reuses: dict[Var, Var]  # outputs, each with the input whose memory it takes


@dataclass
class Arrangement:
    order: list[Call | Merged]
    refusals: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the consumer's node


def arrange(works: list[Work], wanted: Collection[Var], large: int, in_place: bool) -> Arrangement:
    """Each stage absorbs the groups that feed it, unless something else has needed them in the meantime.

    An output may take the memory of an input of `large` bytes or more: with `in_place`, even of one that it reads.
    """
    result = Arrangement([])
    makers: dict[Var, Work] = {}
    users: dict[Var, list[Work]] = defaultdict(list)
    groups: dict[Work, list[Work]] = {}  # in order, by their last works
    leaders: dict[Work, Work] = {}
    position = {work: number for number, work in enumerate(works)}
    for work in works:
        group = [work]
        for var in work.inputs.values():
            users[var].append(work)
        feeders = {leaders[makers[var]] for var in work.inputs.values() if var in makers}
        for leader in sorted(feeders, key=position.__getitem__, reverse=True):
            members = [*groups[leader], *group]
            made = [var for member in groups[leader] for var in member.outputs.values()]
            other = next((user for var in made for user in users[var] if user not in members), None)
            if not (reason := _refusal(groups[leader], group) or (other and f"'{other.node}' needs it sooner")):
                group = groups.pop(leader) + group
            elif leader.node != work.node:
                result.refusals[work.node].append(f"'{leader.node}': {reason}")
        groups[work] = group
        leaders |= dict.fromkeys(group, work)
        makers |= dict.fromkeys(work.outputs.values(), work)

    last_uses = {
        var: max((position[leaders[user]] for user in users[var]), default=0)
        for var, maker in makers.items()
        if var not in wanted and all(isinstance(work, Stage) for work in (maker, *users[var]))
    }
    for leader, group in groups.items():

        def ends_here(var: Var, leader: Work = leader) -> bool:
            """Whether only kernels see this array, and none after this launch."""
            return var in last_uses and last_uses[var] <= position[leader]

        stages = [work for work in group if isinstance(work, Stage)]
        result.order.append(leader if isinstance(leader, Call) else _merge(stages, ends_here, large, in_place))
    return result


def crossing(works: list[Work]) -> set[Var]:
    """The arrays that a launch on one device makes, and one on another takes."""
    stages = [work for work in works if isinstance(work, Stage)]
    homes = {var: str(stage.device) for stage in stages for var in stage.outputs.values()}
    return {d for stage in stages for d in stage.inputs.values() if d in homes and homes[d] != str(stage.device)}


def _refusal(earlier: list[Work], later: list[Work]) -> str | None:
    stages = [work for work in (*earlier, *later) if isinstance(work, Stage)]
    if host := next((work for work in (*earlier, *later) if isinstance(work, Call)), None):
        return f"'{host.node}' launches in its own way" if host.kernel_key else "the value is converted on the way"
    for stage in stages:
        if reason := stage.solitary or stage.facts.solitary:
            return f"in '{stage.node}', {reason}"
    if len({(stage.dim, str(stage.device)) for stage in stages}) > 1:
        return "their launch shapes or devices differ"
    if sum(bool(stage.facts.reductions) for stage in stages) > 1:
        return "both accumulate"  # each has its own chunks, which decide how its sums round
    if len(stages) > _MOST_STAGES:
        return f"at most {_MOST_STAGES} kernels are fused"
    makers = {var: (stage, port) for stage in stages[: len(earlier)] for port, var in stage.outputs.items()}
    for stage in stages[len(earlier) :]:
        for port, var in (*stage.inputs.items(), *stage.starts.items()):
            for owner, name in [makers[var], (stage, port)] if var in makers else []:
                if not owner.owns(name):
                    return f"the threads of '{owner.node}' do not each keep to their own element of {name}"
    return None


def _merge(stages: list[Stage], ends_here: Callable[[Var], bool], large: int, in_place: bool) -> Merged:
    data = {(k, port): d for k, stage in enumerate(stages) for port, d in (stage.inputs | stage.outputs).items()}
    made = {var: (k, port) for k, stage in enumerate(stages) for port, var in stage.outputs.items()}
    links = [(place, made[var]) for place, var in data.items() if made.get(var, place) != place]
    cells: dict[Place, Var] = {}  # with the element that each starts as
    copies: list[tuple[Place, Place]] = []
    starts: dict[Var, Var] = {}
    reuses: dict[Var, Var] = {}
    for var, (k, port) in made.items():
        stage, start = stages[k], stages[k].starts.get(port)
        twin = k, port.replace("outputs.", "inputs.", 1)
        needs_memory = (
            port in stage.facts.updated and not stage.kernel_key.threaded
        )  # CUDA traps on a variable's atomics
        is_cell = len(stages) > 1 and stage.owns(port) and ends_here(var) and not needs_memory
        if is_cell:
            cells[k, port] = start if start and not start.type.rank else _element_of(var)
        if start and start.type.rank and (is_cell or start in made):
            copies.append(((k, port), twin))
        elif not is_cell:
            may_alias = in_place and stage.owns(port) and not (stage.solitary or stage.facts.solitary)
            spare = (
                name
                for name, old in stage.inputs.items()
                if old not in made and old not in reuses.values() and list(data.values()).count(old) == 1
                if start in (None, old) and old.type.stored_like(var.type) and old.shape == var.shape
                if name not in stage.facts.touched or (may_alias and stage.owns(name))
                if ends_here(old) and old.nbytes >= large
            )
            if source := next(spare, None):
                reuses[var] = stage.inputs[source]
            elif start:
                starts[var] = start
            if source in stage.facts.touched:  # each thread takes a copy of its element before it can write to it
                cells[k, source] = _element_of(var)
                copies.insert(0, ((k, source), (k, port)))  # before an output starts as a copy of that cell
    fusion = Fusion(tuple(stage.kernel_key for stage in stages), tuple(links), tuple(cells), tuple(copies))
    return Merged(stages, fusion, [cells.get(place, data[place]) for place in fusion.parameters], starts, reuses)


def _element_of(array: Var) -> Var:
    return Var(ZERO, Type(array.type.name), (), 0)
