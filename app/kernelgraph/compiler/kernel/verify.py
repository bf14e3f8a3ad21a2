"""The rules of the SSA form. The tests hold every pass to them."""

from kernelgraph.compiler.kernel.ir import BOOL, INT, Kernel, Op, uses
from kernelgraph.compiler.kernel.primitives import PRIMITIVES


def verify(kernel: Kernel) -> None:
    """Raises AssertionError if a value is used before it is defined or outside its loop, or has the wrong type."""
    defined: set[Op] = set()

    def block(region: Op) -> None:
        for op in region.body:
            assert op.parent is region, f"{op} is not where it says"
            assert defined.issuperset(op.args), f"{op} at line {op.line} uses a value that is not defined there"
            if op.kind == "loop":
                outer = set(defined)
                defined.update(op.data.carried)
                block(op)
                assert defined.issuperset(uses(op)), f"the loop at line {op.line} carries what it does not define"
                defined.intersection_update(outer)
            else:
                block(op)
            assert _is_well_typed(kernel, op), f"{op} at line {op.line} has operands {op.args}"
            defined.update((op, *op.results))

    block(kernel.root)
    assert defined.issuperset(kernel.results)


def _is_well_typed(kernel: Kernel, op: Op) -> bool:
    types = [arg.type for arg in op.args]
    if op.kind == "loop":
        return op.data.again.type == BOOL and types == [value.type for value in op.data.nexts]
    if op.kind in ("when", "check", "select"):
        return types[0] == BOOL and set(types[1:]) <= {op.type}
    if op.kind in ("load", "store", "update", "exchange"):
        array, count = kernel.parameters[op.data.array], len(op.data.components) * (op.kind != "load")
        return types == [INT] * array.rank + [array.type] * count and (array.is_written or op.kind == "load")
    if op.kind in ("lt", "le", "eq"):
        return op.type == BOOL and types[0] == types[1]
    return op.kind not in PRIMITIVES or op.kind in ("cast", "bits") or set(types) == {op.type}
