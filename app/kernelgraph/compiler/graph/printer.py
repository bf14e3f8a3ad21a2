"""A program as text, with one op on each line."""

from collections.abc import Iterable, Iterator

from kernelgraph.compiler.graph.ir import Adjoint, Launch, Length, Loop, Op, Program, Var


def listing(program: Program) -> list[str]:
    names: dict[Var, str] = {}

    def name(var: Var) -> str:
        return names.setdefault(var, f"%{len(names)}")

    def listed(variables: Iterable[Var]) -> str:
        return ", ".join(map(name, variables))

    def declared(var: Var) -> str:
        sizes = (name(size.var) if isinstance(size, Length) else str(size) for size in var.shape)
        return f"{name(var)}: {var.type.name}" + (f"[{', '.join(sizes)}]" if var.shape else "")

    def lines(ops: Iterable[Op]) -> Iterator[str]:
        for op in ops:
            if isinstance(op, Loop):
                entering = "".join(f", {name(carry.variable)} = {name(carry.initial)}" for carry in op.carried)
                until = f" until {name(op.until)}" if op.until else ""
                yield f"{_title(op)} {name(op.index)} in range({op.start}, {op.stop}){entering}{until}:"
                yield from (f"    {line}" for line in lines(op.ops))
                if op.carried:
                    yield f"    carry {listed(carry.following for carry in op.carried)}"
                continue
            inputs, outputs = listed(op.inputs), ", ".join(map(declared, op.outputs))
            yield (f"{outputs} = " if outputs else "") + f"{_title(op)}({inputs})"
            if isinstance(op, Adjoint) and op.body:
                yield from (f"    {line}" for line in lines(op.body.ops))

    header = f"program({', '.join(map(declared, program.inputs))}):"
    return [header, *(f"    {line}" for line in lines(program.ops)), f"    return {listed(program.outputs)}".rstrip()]


def _title(op: Op) -> str:
    nodes = dict.fromkeys(call.node for call in op.calls) if isinstance(op, Launch) and op.calls else [op.node]
    return f"{type(op).__name__.lower()} '{' + '.join(nodes)}'"
