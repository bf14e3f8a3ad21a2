"""The pass that gives a kernel's mesh functions their adjoints for the mesh itself."""

import ast

from kernelgraph.compiler.kernel.builtins import BUILTINS
from kernelgraph.compiler.passes.builtins import called
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import PREFIX, expression

OF_MESH = ("mesh_get_point", "mesh_get_velocity", "mesh_eval_face_normal")  # flat in all but their mesh
_MOST_INPUTS = 5  # a query with more arguments gives its results through them
_SOLIDS = f"{PREFIX}solids."


def differentiate_meshes(function: Function, names: Names) -> None:
    """It comes after the signed queries have been replaced by those of `device.solids`."""
    for call in (node for node in ast.walk(function.tree) if isinstance(node, ast.Call)):
        text = ast.unparse(call.func)
        name = text.removeprefix(_SOLIDS) if text.startswith(_SOLIDS) else called(call, function, names)
        is_query = name.startswith("mesh_") and name in BUILTINS and BUILTINS[name].derivative == "warp"
        if (is_query or name in OF_MESH) and len(call.args) + len(call.keywords) <= _MOST_INPUTS:
            name = "outward_face_normal" if text == f"{_SOLIDS}mesh_eval_face_normal" else name
            call.func = expression(f"{PREFIX}meshes.{name}", call.lineno)
