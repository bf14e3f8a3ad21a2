"""The pass that vectorises a kernel with a loop of its own, or with accumulators.

LLVM vectorises only innermost loops, and only whole.
So the interior takes a block of neighbouring columns at once, the lanes. The kernel's loops go outside, and each run of
statements between them becomes a loop over the lanes. A variable that is needed in a later run is kept in memory.
A lane that has jumped waits for the others, and a loop ends when all its lanes are waiting.
"""

import ast
from dataclasses import dataclass, field

from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes.checks import CHECKS
from kernelgraph.compiler.passes.components import COMPOSITE, WORDS, Kinds, Shadows, shadow, swap_choices
from kernelgraph.compiler.passes.inlining import Inliner, Unsuitable, renamed
from kernelgraph.compiler.passes.updates import Updates
from kernelgraph.compiler.reading.calls import FLAG, Calls
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.flow import (
    WAIT,
    Jump,
    Liveness,
    Scope,
    changed,
    escapes,
    mentioned,
    unless_waiting,
    variable,
    waking,
    walk,
    without_jumps,
)
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import PREFIX, cloned, expression, statements
from kernelgraph.compiler.reading.uniformity import Slopes, Uniformity

LANES = 32
MOST_WORDS = 36  # in a variable, as in a 6 by 6 matrix
_ROOM, _LANE, _COUNT = (PREFIX + name for name in ("room", "lane", "count"))
_GATHER = 12  # the operations that it takes to make up for a read from scattered places


@dataclass(eq=False)
class _Run:
    """Statements that share a loop over the lanes."""

    loop: ast.While
    in_loop: bool
    parts: list[tuple[bool, list[ast.stmt]]] = field(default_factory=list)  # with whether only busy lanes take each

    @property
    def nodes(self) -> list[ast.stmt]:
        return [node for _, nodes in self.parts for node in nodes]


def add_lanes(calls: Calls, inside: Function, kernel_key: KernelKey, facts: Facts) -> int:
    """Rewrites the interior, or raises Unsuitable. Gives the number of variables that need room."""
    parameters = {parameter.arg: parameter.arg for parameter in inside.parameters}
    inliner = Inliner(calls, inside)
    body, _ = inliner.body_of(inside, parameters)
    accumulators = {attribute.variable for attribute in kernel_key.attributes if attribute.port in facts.reductions}
    lanes = _Lanes(body, Updates(body, accumulators, inliner).last, inliner)
    lanes.check_cost()
    body = lanes.block(body, in_loop=False)
    lanes.check_order(body, kernel_key, facts)
    slots = lanes.fill_runs()
    inside.tree.body = statements(f"{_COUNT} = {WORDS}.lanes({lanes.column})") + body
    inside.tree.args.args.append(ast.arg(_ROOM, expression(f"{PREFIX}wp.uint64", 0)))
    return slots


class _Lanes:
    def __init__(self, body: list[ast.stmt], updates: list[ast.stmt], inliner: Inliner) -> None:
        self.body, self.updates, self.inliner = body, updates, inliner
        self.calls, self.function = inliner.calls, inliner.function
        self.column = self.function.parameters[-1].arg
        self.kinds = Kinds(self.calls, self.function, body)
        self.arrays = {name for name, kind in self.kinds.variables.items() if kind.rank}
        self.uniformity = Uniformity(body, self.column, self.arrays, inliner)
        self.slopes = self.uniformity.slopes
        if any(isinstance(node, Jump) for node in walk(*body)):
            body[:0] = statements(f"{WAIT} = int(0)")
            self.slopes[WAIT] = None
        self.runs: list[_Run] = []

    def check_cost(self) -> None:
        """Raises if the loops would be no faster."""
        slopes, gathers, operations = Slopes(self.calls, self.function), [], 0
        slopes.update(self.slopes)
        in_loops = set(walk(*(node for node in self.uniformity.open if isinstance(node, ast.While))))
        for node in walk(*self.body):
            match node:
                case ast.Call() if self.calls.has_loop(node, self.function):
                    raise Unsuitable(node.lineno, "calls a function with a loop that cannot be written in here")
                case ast.Assign([ast.Name(name)], value):  # LLVM sees through the variables of one run
                    slopes[name] = slopes.of(value) if name not in mentioned(value) else slopes[name]
                case ast.For(ast.Name(name)):
                    slopes[name] = 0
                case ast.Subscript(owner, index) if node in in_loops and self.kinds.of(owner).rank:
                    *outer, last = map(slopes.of, index.elts if isinstance(index, ast.Tuple) else [index])
                    if last is None or any(slope != 0 for slope in outer) or (last and self.kinds.of(node).rank):
                        gathers.append(node.lineno)
            if node in in_loops and isinstance(node, ast.BinOp | ast.AugAssign | ast.Call):
                operations += sum(
                    isinstance(p, ast.BinOp) for p, f in self.calls.reach(node, self.function) if f is not self.function
                )
                operations += not isinstance(node, ast.Call)
        if len(gathers) * _GATHER > operations:
            raise Unsuitable(gathers[0], "uses elements that are far apart from one thread to the next")

    def check_order(self, body: list[ast.stmt], kernel_key: KernelKey, facts: Facts) -> None:
        """Raises unless the threads' writes are independent, or come in the order that they had."""
        ordered = {
            port
            for port in facts.written
            if port in facts.reductions or (kernel_key.rank > 1 and port not in facts.own)
        }
        variables = {attribute.variable for attribute in kernel_key.attributes if attribute.port in ordered}
        last = self.runs[-1] if self.runs and not self.runs[-1].in_loop else None
        nodes = list(walk(*body, *(node for run in self.runs if run is not last for node in run.nodes)))
        measured = {node.value for node in nodes if isinstance(node, ast.Attribute)} | {
            node.args[0] for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".len")
        }
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in variables and node not in measured:
                raise Unsuitable(node.lineno, "uses an output that other threads use too, in a loop or a function")

    def block(self, body: list[ast.stmt], in_loop: bool, may_end: bool = False) -> list[ast.stmt]:
        """With `may_end`, it is the body of a loop that stops when no lane is busy."""
        block = _Block(self, in_loop)
        block.add(body)
        block.end_run()
        return block.result + statements(f"if not {WORDS}.is_any_busy({_ROOM}, {_COUNT}): break" * may_end) or [
            ast.Pass()
        ]

    def fill_runs(self) -> int:
        for run in self.runs:
            run.loop.body = [
                node for masked, nodes in run.parts for node in (unless_waiting if masked else without_jumps)(nodes)
            ]
            swap_choices(run.loop.body, self.kinds)
        varying = {name for name, slope in self.slopes.items() if slope is None}
        needs = {run: Liveness(run.loop.body).at_start & varying for run in self.runs}
        slots = {  # each word of a variable has a row of its own, with a place for each lane
            name: slot * MOST_WORDS * LANES
            for slot, name in enumerate([WAIT, *sorted(set().union(*needs.values()) - {WAIT})])
        }
        composites = self.kinds.named(COMPOSITE) & varying
        likes: dict[str, str] = {}  # for each variable that has been set, a value of its type
        for number, run in enumerate(self.runs):
            body, own = run.loop.body, {name: f"{name}_{number}{PREFIX}" for name in varying}
            if run.in_loop and needs[run] - likes.keys() - self.inliner.results:
                raise Unsuitable(run.nodes[0].lineno, "may read a variable that an earlier turn of the loop made")
            wanted = slots.keys() if run.in_loop else set().union(*(needs[later] for later in self.runs[number + 1 :]))
            fetched, kept = sorted(needs[run] & likes.keys()), sorted(changed(*body) & wanted)
            head = [
                f"{own[name]} = {WORDS}.read({likes[name]}, {_ROOM}, {slots[name]} + {_LANE}, {LANES})"
                for name in fetched
            ]
            likes = {name: f"type({own[name]})({'' if name in composites else 0})" for name in kept} | likes
            tail = [
                f"{WORDS}.keep({shadow(own[name])}, {own[name] if name in fetched else likes[name]}, "
                f"{_ROOM}, {slots[name]} + {_LANE}, {_COUNT})"
                for name in kept
            ]
            stepping = {name: f"{name}_{number}{PREFIX}" for name in mentioned(*body) if self.slopes.get(name) == 1}
            head += [f"{new} = {name} + {_LANE}" for name, new in sorted(stepping.items())]
            renamed(ast.Module(body, []), own | stepping)
            shadows = Shadows(
                body,
                {own[name] for name in composites},
                {*own.values(), *stepping.values(), *self.slopes},
                [own[n] for n in kept],
            )
            body = shadows.around([own[name] for name in fetched])
            run.loop.body = statements("\n".join(head)) + body + statements("\n".join([*tail, f"{_LANE} += 1"]))
        return len(slots)


class _Block:
    """Sorts statements into runs, with those that the lanes share before and after each."""

    def __init__(self, lanes: _Lanes, in_loop: bool) -> None:
        self.lanes, self.uniformity, self.in_loop = lanes, lanes.uniformity, in_loop
        self.result: list[ast.stmt] = []
        self.run: _Run | None = None
        self.later: list[ast.stmt] = []  # shared statements that must wait for the run

    def add(self, body: list[ast.stmt]) -> None:
        for node in body:
            if node in self.lanes.updates[:1]:
                self.end_run()
            if node in self.uniformity.open:
                self.add_control(node)
            elif node not in self.uniformity.shared:
                self.to_run(node, node in self.uniformity.masked)
            elif self.later or (self.run and changed(node) & mentioned(*self.run.nodes)):
                self.later += self.shared(node)
            else:
                self.result += self.shared(node)

    def shared(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            # A short loop around a long one is no longer unrolled, and a loop cannot change a constant.
            case ast.Assign([ast.Name(name)], value) if name in changed(*self.uniformity.open):
                return variable(name, value, node.lineno)
        return [node]

    def add_control(self, node: ast.stmt) -> None:
        lanes = self.lanes
        if isinstance(node, Scope):
            self.add(node.body)
            self.to_run(waking(node.label)[0], None)
            return
        self.end_run()
        self.result.append(node)
        if isinstance(node, ast.If):
            node.body, node.orelse = (lanes.block(body, self.in_loop) for body in (node.body, node.orelse))
        elif isinstance(node, ast.While):
            node.body = lanes.block(node.body, True, node in self.uniformity.masked or bool(escapes(node)))
            if node in lanes.inliner.watched:
                node.test = expression(f"{FLAG} == 0 and {CHECKS}.healthy() and TEST", node.lineno, TEST=node.test)

    def to_run(self, node: ast.stmt, is_masked: bool | None) -> None:
        """With None for `is_masked`, waiting lanes take it too."""
        if mentioned(node) & changed(*self.later):
            self.end_run()
        if not self.run:
            (loop,) = statements(f"while {_LANE} < {_COUNT}: pass")
            assert isinstance(loop, ast.While)
            self.run = _Run(loop, self.in_loop, [(bool(is_masked), [])])
            self.lanes.runs.append(self.run)
        elif is_masked is None or not self.run.parts[-1][1]:
            self.run.parts.append((bool(is_masked), []))
        self.run.parts[-1][1].append(self.read_ahead(node) if self.in_loop else node)
        if is_masked is None:
            self.run.parts.append((False, []))

    def end_run(self) -> None:
        self.result += [*statements(f"{_LANE} = int(0)"), self.run.loop, *self.later] if self.run else []
        self.run, self.later = None, []

    def read_ahead(self, statement: ast.stmt) -> ast.stmt:
        """An element that all lanes would read is read once. Under a condition, LLVM would not dare to."""
        lanes, result = self.lanes, self.result
        calls, function = lanes.calls, lanes.function

        class Ahead(ast.NodeTransformer):
            def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
                indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                proven = [
                    i.args[0]
                    for i in indices
                    if isinstance(i, ast.Call) and calls.callee(i, function) == "rows.natural"
                ]
                is_shared = (
                    isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load) and lanes.slopes.of(node) == 0
                )
                if not (
                    is_shared
                    and proven
                    and len(proven) == len(indices)
                    and all(calls.is_inert(i, function) for i in proven)
                ):
                    return self.generic_visit(node)
                array, name = ast.unparse(node.value), lanes.inliner.fresh("element")
                tests = [f"0 <= {i} and {i} < {array}.shape[{axis}]" for axis, i in enumerate(map(ast.unparse, proven))]
                result.extend(statements(f"if {' and '.join(tests)}: {name} = VALUE", node.lineno, VALUE=cloned(node)))
                lanes.kinds.variables[name] = lanes.kinds.of(node)
                return expression(name, node.lineno)

        is_conditional = statement in self.uniformity.masked or hasattr(statement, "body")
        return Ahead().visit(statement) if is_conditional else statement
