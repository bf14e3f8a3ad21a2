"""The pass that lets a kernel be replayed in a CUDA graph, which freezes its arguments and cannot wait for the host.

The kernel gains an address for each single value, from which it reads that value unless the address is 0. Its last
argument is the address of the fault record, which all of a runner's kernels share.
"""

import ast
from collections.abc import Iterable

from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.compiler.passes.checks import CHECKS
from kernelgraph.compiler.reading.syntax import PREFIX, expression, statements

_ADDRESS = f"{PREFIX}wp.uint64"
_TURNS = f"{PREFIX}turns"


def single_values(fusion: Fusion) -> list[int]:
    """Their positions among the kernel's arguments."""
    attributes = fusion.attributes
    return [k for k, place in enumerate(fusion.parameters) if place in fusion.cells or not attributes[place].rank]


def add_addresses(tree: ast.Module, kernel: ast.FunctionDef, fusion: Fusion) -> None:
    parameters, readers, prologue = kernel.args.args, [], []
    for position in single_values(fusion):
        given, address, read = (f"{PREFIX}{role}_{position}" for role in ("given", "address", "read"))
        name, kind = parameters[position].arg, ast.unparse(parameters[position].annotation or ast.Constant(None))
        readers += [
            f"@{PREFIX}wp.func_native('return address ? *(decltype(value)*)address : value;')",
            f"def {read}(value: {kind}, address: {_ADDRESS}) -> {kind}: ...",
        ]
        prologue.append(f"{name} = {read}({given}, {address})")
        parameters[position].arg = given
        parameters.append(ast.arg(address, expression(_ADDRESS, 0)))
    parameters.append(ast.arg(f"{PREFIX}record", expression(_ADDRESS, 0)))
    if fusion.stages[0].checked:
        prologue.append(f"{CHECKS}.report_to({PREFIX}record)")
    kernel.body[:0] = statements("\n".join(prologue), kernel.lineno)
    tree.body[:0] = statements("\n".join(readers))


def poll_less_often(trees: Iterable[ast.Module]) -> None:
    """A `while` loop ends after a fault. Thousands of threads that read the record on every turn would queue for it."""
    for function in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
        if polls := [call for call in calls if ast.unparse(call.func) == f"{CHECKS}.healthy"]:
            function.body[:0] = statements(f"{_TURNS} = {PREFIX}wp.int32(0)", function.lineno)
        for call in polls:
            call.func = expression(f"{CHECKS}.lately_healthy", call.lineno)
            call.args = [expression(_TURNS, call.lineno)]
