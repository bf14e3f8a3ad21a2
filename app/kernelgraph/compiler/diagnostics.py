"""Python's and Warp's errors about generated source, told in terms of the user's own."""

import ast
import itertools
import re
import traceback
from collections.abc import Iterable
from typing import Protocol

from kernelgraph.compiler.importing import filename
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.mistakes import Code, Mistake
from kernelgraph.compiler.reading.syntax import PREFIX
from kernelgraph.model.errors import NodeError, describe

# Warp puts one of these before the cause for each function on the way to it, the outermost first.
_WARP_PLACE = re.compile(r'Error while parsing function "\w+" at (.+):(\d+):\n.*\n;')


class Generated(Protocol):
    """Modules that were generated from a kernel, and run as `Importer` runs them."""

    @property
    def kernel_key(self) -> KernelKey: ...

    @property
    def name(self) -> str: ...

    @property
    def origins(self) -> dict[str, dict[int, int]]: ...


def explain(error: BaseException, program: Generated) -> NodeError:
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    places = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if matches := list(_WARP_PLACE.finditer(text)):
        places += [(match[1], int(match[2])) for match in matches]
        message = text[matches[-1].end() :].strip() or describe(error)
    elif isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 0))
        message = error.msg
    else:
        message = f"{type(error).__name__}: {error}"

    origins = {filename(program.name, module): lines for module, lines in program.origins.items()}
    line = next((found for file, at in reversed(places) if (found := origins.get(file, {}).get(at))), None)
    is_elsewhere = (matches or isinstance(error, SyntaxError)) and places[-1][0] not in origins
    message = _as_written(message, program) + (" (in {}, line {})".format(*places[-1]) if is_elsewhere else "")
    mistake = _find_mistake(error, program, line) if matches and line and not is_elsewhere else None
    if not mistake:
        return program.kernel_key.sources.error(message, line)
    explained = program.kernel_key.sources.error(mistake.tell(message), line)
    explained.columns = columns(mistake.code, mistake.line, explained.source or "")
    return explained


def _as_written(text: str, program: Generated) -> str:
    text = re.sub(rf"{PREFIX}(inputs|outputs)_(\w*)", lambda m: f"{m[1]}.{m[2].replace(PREFIX, '.')}", text)
    return re.sub(rf"{program.name}\w*\.|warp\._src\.\w+\.|builtins\.", "", text.replace(PREFIX, ""))


def _find_mistake(error: BaseException, program: Generated, line: int) -> Mistake | None:
    def on_line(node: ast.AST) -> bool:
        return isinstance(node, Code) and node.lineno <= line <= (node.end_lineno or 0)

    trees = program.kernel_key.sources.parse().values()
    function = next((list(ast.walk(top)) for tree in trees for top in tree.body if on_line(top)), [])
    statements = [node for node in function if isinstance(node, ast.stmt) and on_line(node)]
    ranks = {attribute.port: attribute.rank for attribute in program.kernel_key.attributes}
    return Mistake(function, line, _culprit(error, statements[-1]), ranks) if statements else None


def _culprit(error: BaseException, statement: ast.stmt) -> Code:
    """The part of a statement that Warp was reading, as far as that is certain.

    Warp's message gives only a line. But its traceback has a frame such as `emit_BinOp` for each node on the way
    down, and that frame's source says which child came next, as in `eval(node.left)`.
    """
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if hasattr(ast, _kind(frame))]
    starts = [at for at, frame in enumerate(frames) if issubclass(getattr(ast, _kind(frame)), ast.stmt)]
    if not starts or _kind(frames[starts[-1]]) != type(statement).__name__:
        return statement
    culprit: Code = statement
    candidates: list[Code] = [statement]
    for outer, inner in itertools.pairwise(frames[starts[-1] :]):
        field = re.search(r"eval\(node\.(\w+)\)", outer.line or "")
        children = [getattr(node, field[1], None) for node in candidates] if field else _operands(candidates)
        candidates = [
            child for child in children if isinstance(child, ast.expr) and type(child).__name__ == _kind(inner)
        ]
        culprit = candidates[0] if len(candidates) == 1 else culprit
    cause = str(error).rpartition("\n;")[2]
    named = [node for node in candidates if re.search(rf"\b{re.escape(_name(node))}\b", cause)]
    return named[0] if len(named) == 1 else culprit


def _kind(frame: traceback.FrameSummary) -> str:
    return frame.name.removeprefix("emit_") if re.match("emit_[A-Z]", frame.name) else ""


def _operands(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """Their children, looking through what Warp takes apart itself."""
    children = [child for node in nodes for child in ast.iter_child_nodes(node)]
    inner = [child for child in children if isinstance(child, ast.keyword | ast.Tuple | ast.Subscript)]
    return children + (_operands(inner) if inner else [])


def _name(node: Code) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]


def columns(code: Code, line: int, source: str) -> tuple[int, int] | None:
    """The part of the line that some code takes up. Python counts in bytes."""
    if not code.lineno <= line <= (code.end_lineno or 0):
        return None
    data = source.encode(errors="replace")
    start = code.col_offset if code.lineno == line else len(data) - len(data.lstrip())
    end = code.end_col_offset if code.end_lineno == line else len(data)
    return len(data[:start].decode(errors="ignore")), len(data[:end].decode(errors="ignore"))
