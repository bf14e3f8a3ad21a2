"""A kernel in SSA form, as text."""

from collections.abc import Callable, Iterable, Iterator

from kernelgraph.compiler.kernel.analysis.liveness import live_ops
from kernelgraph.compiler.kernel.analysis.uniformity import Strides
from kernelgraph.compiler.kernel.ir import Access, Call, Check, Kernel, Line, Op


def listing(kernel: Kernel, place: Callable[[Line], str], strides: Strides | None = None) -> str:
    """`place` names a line. With `strides`, the type of a value that is a vector of lanes ends in []."""
    numbers, live = dict[Op, int](), live_ops(kernel)

    def names(ops: Iterable[Op]) -> str:
        return ", ".join(str(op.data) if op.is_constant else f"%{numbers.setdefault(op, len(numbers))}" for op in ops)

    def declared(ops: Iterable[Op]) -> str:
        return ", ".join(f"{names([op])}: {op.type}{'[]' * bool(strides and strides[op] != 0)}" for op in ops)

    def lines(region: Op, indent: str) -> Iterator[str]:
        for op in (op for op in region.body if op in live and not op.is_constant):
            targets = declared(op.results or [op] * bool(op.type))
            text = " ".join(filter(None, [op.kind, _detail(kernel, op), names(op.args)]))
            if op.kind == "loop":
                text = f"loop ({declared(op.data.carried)}) from ({names(op.args)})"
            yield f"{indent}{targets}{' = ' * bool(targets)}{text}{f'  # {place(op.line)}' * bool(op.line[1])}"
            yield from lines(op, indent + "    ")
            if op.kind == "loop":
                yield f"{indent}    next ({names(op.data.nexts)}) if {names([op.data.again])}"

    return "\n".join(lines(kernel.root, ""))


def _detail(kernel: Kernel, op: Op) -> str:
    match op.data:
        case Access(array, _, operation):
            return f"{operation} {kernel.parameters[array].name}".lstrip()
        case Call(name) | (str(name), int()):
            return name
        case Check(site):
            return "checked" * bool(site)
        case (position, part) if op.kind in ("argument", "size"):
            return f"{kernel.parameters[position].name}[{part}]"
    return str(op.data) if isinstance(op.data, int) else ""
