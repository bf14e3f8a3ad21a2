"""Checks that a program is well formed, so that a fault in a pass or in a package shows before anything runs."""

from kernelgraph.compiler.graph.ir import Call, Convert, Copy, Launch, Loop, Op, Program, Var


class MalformedError(Exception):
    pass


def verify(program: Program) -> None:
    _verify(program, set(program.inputs))


def _verify(program: Program, defined: set[Var]) -> None:
    for op in program.ops:
        if not defined.issuperset(op.inputs):
            raise _malformed(op, "reads a variable before it is defined")
        if not defined.isdisjoint(op.outputs):
            raise _malformed(op, "defines a variable again")
        if not _has_matching_forms(op):
            raise _malformed(op, "joins variables of different forms")
        if isinstance(op, Loop):
            _verify(op.body, {*op.inputs, op.index, *(carry.variable for carry in op.carried)})
        defined.update(op.outputs)
    if not defined.issuperset(program.outputs):
        raise MalformedError("an output is never defined")


def _has_matching_forms(op: Op) -> bool:
    match op:
        case Loop():
            return all(len({(var.dtype, var.layout) for var in carry}) == 1 for carry in op.carried)
        case Convert():
            return op.source.nbytes * op.target.dtype.itemsize == op.target.nbytes * op.source.dtype.itemsize
        case Copy():
            return _can_start(op.target, op.source)
        case Call():
            return all(_can_start(op.targets[port], start) for port, start in op.starts.items())
        case Launch():
            return {*op.targets} <= {*op.arguments} and all(_can_start(*pair) for pair in op.starts + op.reuses)
    return True


def _can_start(array: Var, start: Var) -> bool:
    return start.dtype == array.dtype and start.layout in (array.layout, array.type.element.shape)


def _malformed(op: Op, problem: str) -> MalformedError:
    return MalformedError(f"a {type(op).__name__.lower()} of node '{op.node}' {problem}")
