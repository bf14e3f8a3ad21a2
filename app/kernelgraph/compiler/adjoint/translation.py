"""A kernel's code taken through the passes for its adjoint, with no checks, rows or fusion."""

import ast
import functools
import math
from dataclasses import dataclass, replace

from kernelgraph.compiler.adjoint.flow import Loop
from kernelgraph.compiler.adjoint.loops import reverse_loops
from kernelgraph.compiler.adjoint.meshes import differentiate_meshes
from kernelgraph.compiler.adjoint.mutation import DEVICE, THREAD, Rewriter, keep_in_variables, read_outputs
from kernelgraph.compiler.adjoint.survey import Survey, refusal
from kernelgraph.compiler.adjoint.tuples import refuse_tuples, split_tuples
from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.passes import derivatives, lowering
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.analysis import UNROLLED
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, expression, statements
from kernelgraph.compiler.translation import Translation
from kernelgraph.model.types import parse_type

OPTIONS = {"enable_backward": True, "max_unroll": UNROLLED}


@dataclass(frozen=True)
class Adjoint:
    """Its parameters are the attributes, the launch shape as a vec4i, and the length and number of pieces of rows.

    A single value that needs a gradient is a float64 array of its components, so that the threads' sum is accurate.
    """

    translation: Translation
    read: frozenset[str]  # the outputs that must hold what they started as
    spoilt: frozenset[str]  # the outputs that need memory, which it may write to. The others need only shapes.


@functools.lru_cache(maxsize=256)
def differentiate(kernel_key: KernelKey, wanted: frozenset[str], is_alone: bool) -> Adjoint:
    """`wanted` holds the inputs that need gradients, and the outputs that may have one, as in `inputs.x`.

    `is_alone` says that the launch has only one thread.
    """
    unit = Unit(kernel_key := replace(kernel_key, checked=False, threaded=False))
    if split_tuples(survey := Survey(unit, wanted)):
        survey = Survey(unit, wanted)
    refuse_tuples(survey)
    for access in sorted(unit.analysis.accesses, key=lambda access: access.line):
        port = access.view.port
        if access.verb == "hands on" and port.startswith("outputs."):
            reason = f"{port} is put where its uses cannot be followed; pass it to functions as an argument"
            raise refusal(kernel_key.sources, reason, access.line)

    read, spoilt = read_outputs(unit), _spoilt(unit)
    shadows = keep_in_variables(
        unit, {port: line for port, line in read.items() if port in unit.facts.written}, is_alone
    )
    survey.active[unit.compute] |= shadows
    for function in survey.active:
        function.tree.body = Rewriter(survey, function).visit(ast.Module(function.tree.body, [])).body
    for function in survey.active:
        derivatives.supply(function, unit.names, survey.is_active)
    for tree in unit.trees.values():
        tree.body[:0] = statements(f"import kernelgraph.compiler.adjoint.device as {DEVICE}")
    unit.lower([], is_driven=False)
    meshes = {a.port for a in kernel_key.attributes if a.port in wanted and a.element == "uint64"}
    for function in survey.active if meshes else ():
        differentiate_meshes(function, unit.names)
    unit.trees[NODE_MODULE].body += _drive(unit, wanted - meshes)
    reverse_loops(unit, list(survey.active))

    translation = Translation(Fusion((kernel_key,)), *unit.render(), [], [unit.facts], is_driven=False)
    return Adjoint(translation, frozenset(read), spoilt.union(read))


def _spoilt(unit: Unit) -> frozenset[str]:
    """Warp skips only the stores of the function whose adjoint it is running. Helpers and loops run as they are."""
    compute = unit.compute.tree
    lines = set(range(compute.lineno, (compute.end_lineno or 0) + 1))
    for loop in (node for node in ast.walk(compute) if isinstance(node, Loop)):
        lines -= set(range(loop.lineno, (loop.end_lineno or 0) + 1))
    return frozenset(a.view.port for a in unit.analysis.accesses if a.verb != "reads" and a.line not in lines)


def _drive(unit: Unit, wanted: frozenset[str]) -> list[ast.stmt]:
    """Makes the kernel a function of its thread's indices, and gives a kernel that calls that for a piece of a row.

    It goes from the last thread to the first, which is right even where several have written to one element.
    """
    compute, last = unit.compute.tree, unit.kernel_key.rank - 1
    attributes = [attribute for attribute in unit.kernel_key.attributes if not attribute.constant]
    threads = [f"{THREAD}{axis}" for axis in range(last + 1)]
    declarations = {attribute.variable: f"{attribute.variable}: {attribute.annotation}" for attribute in attributes}
    compute.args = lowering.arguments([*(f"{name}: int" for name in threads), *declarations.values()], unit.compute)
    compute.name, compute.decorator_list = f"{PREFIX}element", [expression(f"{PREFIX}wp.func", compute.lineno)]
    only_backward = expression(f"not {DEVICE}.is_forward()", compute.lineno)
    compute.body = [ast.copy_location(ast.If(only_backward, compute.body, []), compute)]

    lines = [f"piece = pieces - 1 - {PREFIX}wp.tid()", f"per_row = (dim[{last}] - 1) // length + 1"]
    lines += ["first = piece % per_row * length", "row = piece // per_row"]
    for axis in reversed(range(last)):
        lines += [f"{threads[axis]} = row % dim[{axis}]", f"row = row // dim[{axis}]"]
    for a in (attribute for attribute in attributes if attribute.rank):
        lines.append(f"{a.variable} = {DEVICE}.described({a.variable}, {a.rank - 1}, {a.port in wanted})")
    types: list[str] = []
    for attribute in (attribute for attribute in attributes if not attribute.rank and attribute.port in wanted):
        name, element = attribute.variable, parse_type(attribute.element).element
        declarations[name] = f"wide{name}: {PREFIX}wp.array(dtype={PREFIX}wp.float64)"
        parts = [f"{PREFIX}wp.{element.dtype}(wide{name}[{k}])" for k in range(math.prod(element.shape))]
        types += [f"type{name} = {attribute.dtype}"]  # Warp calls only what has a name
        lines.append(f"{name} = type{name}({', '.join(parts)})" if element.shape else f"{name} = {parts[0]}")
    lines += [f"for k in range({PREFIX}wp.min(length, dim[{last}] - first)):"]
    lines += [f"    {compute.name}({', '.join([*threads[:last], 'first + k', *declarations])})"]
    parameters = ", ".join([*declarations.values(), f"dim: {PREFIX}wp.vec4i", "length: int", "pieces: int"])
    body = "".join(f"    {line}\n" for line in lines)
    return statements("\n".join([*types, f"@{PREFIX}wp.kernel", f"def compute({parameters}):", body]), compute.lineno)
