"""The ops that a kernel's effects and faults depend on."""

from collections import defaultdict
from collections.abc import Iterable

from kernelgraph.compiler.kernel.ir import EFFECTS, Kernel, Op


def has_effect(op: Op) -> bool:
    if op.kind == "index":
        return bool(op.data.site)
    return op.kind in (*EFFECTS, "check", "guard", "record") or (op.kind == "call" and op.data.has_effects)


def live_ops(kernel: Kernel, roots: Iterable[Op] | None = None) -> set[Op]:
    """What `roots` need. By default they are the ops with effects, and the kernel's results."""
    ops, pushes = kernel.ops(), defaultdict[Op, list[Op]](list)
    for op in ops:
        if op.kind == "push":
            pushes[op.args[0]].append(op)
    waiting = [*filter(has_effect, ops), *kernel.results] if roots is None else list(roots)
    live = {kernel.root}
    while waiting:
        if (op := waiting.pop()) in live:
            continue
        live.add(op)
        waiting.append(op.parent)
        if op.kind == "loop":
            waiting.append(op.data.again)
        elif op.kind == "carried":
            waiting += op.parent.args[op.data], op.parent.data.nexts[op.data]
        elif op.kind == "result" and op.args[0].kind == "loop":
            waiting.append(op.args[0].data.carried[op.data])
        else:
            waiting += *op.args, *pushes.get(op, ())
    return live
