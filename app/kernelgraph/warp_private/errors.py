"""Finding where in a kernel Warp's code generator failed, from its message and its traceback."""

import ast
import itertools
import re
import traceback
from collections.abc import Iterable
from typing import TypeAlias

_Code: TypeAlias = ast.expr | ast.stmt

# Warp puts one of these before the cause for each function on the way to it.
_PLACE = re.compile(r'Error while parsing function "\w+" at (.+):(\d+):\n.*\n;')


def parse(error: BaseException) -> tuple[list[tuple[str, int]], str]:
    """The file and line in each function that led to the error, outermost first, and the cause.

    There are no places if the error is not the code generator's.
    """
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    matches = list(_PLACE.finditer(text))
    return [(match[1], int(match[2])) for match in matches], text[matches[-1].end() if matches else 0 :].strip()


def without_private_modules(text: str) -> str:
    """Warp's messages name its types by the private modules that define them."""
    return re.sub(r"warp\._src\.\w+\.", "", text)


def culprit(error: BaseException, statement: ast.stmt) -> _Code:
    """The part of a statement that Warp was reading, as far as that is certain.

    Warp's message gives only a line. But its traceback has a frame such as `emit_BinOp` for each node on the way
    down, and that frame's source says which child came next, as in `eval(node.left)`.
    """
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if hasattr(ast, _kind(frame))]
    starts = [at for at, frame in enumerate(frames) if issubclass(getattr(ast, _kind(frame)), ast.stmt)]
    if not starts or _kind(frames[starts[-1]]) != type(statement).__name__:
        return statement
    found: _Code = statement
    candidates: list[_Code] = [statement]
    for outer, inner in itertools.pairwise(frames[starts[-1] :]):
        field = re.search(r"eval\(node\.(\w+)\)", outer.line or "")
        children = [getattr(node, field[1], None) for node in candidates] if field else _operands(candidates)
        candidates = [
            child for child in children if isinstance(child, ast.expr) and type(child).__name__ == _kind(inner)
        ]
        found = candidates[0] if len(candidates) == 1 else found
    cause = str(error).rpartition("\n;")[2]
    named = [node for node in candidates if re.search(rf"\b{re.escape(_name(node))}\b", cause)]
    return named[0] if len(named) == 1 else found


def _kind(frame: traceback.FrameSummary) -> str:
    return frame.name.removeprefix("emit_") if re.match("emit_[A-Z]", frame.name) else ""


def _operands(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """Their children, looking through what Warp takes apart itself."""
    children = [child for node in nodes for child in ast.iter_child_nodes(node)]
    inner = [child for child in children if isinstance(child, ast.keyword | ast.Tuple | ast.Subscript)]
    return children + (_operands(inner) if inner else [])


def _name(node: _Code) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]
