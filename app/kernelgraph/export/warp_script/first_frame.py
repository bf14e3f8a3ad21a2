"""Rolling the first frame into the loop over the other frames.

The tracer peels it off if a feedback node's initial value is computed during it, though it launches the same kernels.
"""

from dataclasses import dataclass, fields, replace

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.ir import Var
from kernelgraph.export.warp_script.aliases import Aliases


@dataclass(frozen=True, eq=False)
class Initialise(ir.Op):
    """Gives a carried variable its value on the first frame. Its `Carry` has itself as the initial one."""

    variable: Var
    source: Var


def rolled(ops: tuple[ir.Op, ...]) -> tuple[ir.Op, ...]:
    """The same ops, unless the first frame can be rolled in."""
    loops = [op for op in ops if isinstance(op, ir.Frames)]
    if len(loops) != 2:
        return ops
    first, rest = loops
    (aliases := Aliases(ops[:-1])).add(rest.ops)
    matcher = _Matcher(aliases, rest)
    following, initial = ([getattr(carry, end) for carry in rest.carried] for end in ("following", "initial"))
    later, earlier = (rest.index, rest.ops, rest.results, following), (first.index, first.ops, first.results, initial)
    if not matcher.match(later, earlier):
        return ops

    made = {matcher.pairs[var]: (var, op) for op in rest.ops for var in op.outputs if var in matcher.pairs}
    body, carried = list(rest.ops), []
    for carry in (carry for carry in rest.carried if carry.variable in matcher.pairs):
        start = matcher.pairs[carry.variable]
        if start in made:
            source, op = made[start]
            body.insert(body.index(op) + 1, Initialise(op.node, carry.variable, source))
            start = carry.variable
        carried.append(carry._replace(initial=start))
    whole = replace(rest, ops=tuple(body), carried=tuple(carried), start=first.start)
    return (*(op for op in ops if op not in loops), whole) if _defined(first).isdisjoint(whole.inputs) else ops


def _defined(loop: ir.Loop) -> set[Var]:
    loops = (op for op in ir.walk([loop]) if isinstance(op, ir.Loop))
    own = {var for inner in loops for var in (inner.index, *(carry.variable for carry in inner.carried))}
    return own.union(*(op.outputs for op in ir.walk(loop.ops)))


class _Matcher:
    """Finds whether some ops are a loop's, with other variables in place of its own."""

    def __init__(self, aliases: Aliases, loop: ir.Loop) -> None:
        self.root = aliases.root
        self.pairs: dict[Var, Var] = {}  # by the loop's roots
        self.own = _defined(loop)

    def match(self, a: object, b: object) -> bool:
        if type(a) is not type(b):
            return False
        if isinstance(a, Var) and isinstance(b, Var):
            mine, other = self.root(a), self.root(b)
            partner = self.pairs.setdefault(mine, other) if mine in self.own else mine
            return partner is other and a.dtype == b.dtype and self.match(a.layout, b.layout)
        if isinstance(a, ir.Op | ir.Length):
            names = [each.name for each in fields(a) if not (each.name == "targets" and isinstance(a, ir.Loop))]
            return not isinstance(a, ir.Constant) and all(self.match(getattr(a, n), getattr(b, n)) for n in names)
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(self.match(a[key], b[key]) for key in a)
        if isinstance(a, tuple | list) and isinstance(b, tuple | list):
            ours, others = ([part for part in parts if not self._is_alias(part)] for parts in (a, b))
            return len(ours) == len(others) and all(map(self.match, ours, others))
        return a == b

    def _is_alias(self, part: object) -> bool:
        return isinstance(part, ir.Convert) and self.root(part.target) is not part.target
