"""Python's and Warp's errors about generated source, told in terms of the user's own."""

import ast
import re
import traceback
from typing import Protocol

from kernelgraph.compiler.importing import filename
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.mistakes import Mistake
from kernelgraph.compiler.reading.arguments import Arguments
from kernelgraph.compiler.reading.syntax import PREFIX
from kernelgraph.compiler.respelling import Code
from kernelgraph.model.errors import NodeError, describe
from kernelgraph.warp_private import errors


class Generated(Protocol):
    """Modules that were generated from a kernel, and run as `Importer` runs them."""

    @property
    def kernel_key(self) -> KernelKey: ...

    @property
    def name(self) -> str: ...

    @property
    def origins(self) -> dict[str, dict[int, int]]: ...


def explain(error: BaseException, program: Generated) -> NodeError:
    in_kernel, cause = errors.parse(error)
    places = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)] + in_kernel
    if in_kernel:
        message = cause or describe(error)
    elif isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 0))
        message = error.msg
    else:
        message = f"{type(error).__name__}: {error}"

    origins = {filename(program.name, module): lines for module, lines in program.origins.items()}
    line = next((found for file, at in reversed(places) if (found := origins.get(file, {}).get(at))), None)
    is_elsewhere = (in_kernel or isinstance(error, SyntaxError)) and places[-1][0] not in origins
    message = _as_written(message, program) + (" (in {}, line {})".format(*places[-1]) if is_elsewhere else "")
    mistake = _find_mistake(error, program, line) if in_kernel and line and not is_elsewhere else None
    if not mistake:
        return program.kernel_key.sources.error(message, line)
    explained = program.kernel_key.sources.error(mistake.tell(message), line)
    explained.columns = columns(mistake.code, mistake.line, explained.source or "")
    return explained


def _as_written(text: str, program: Generated) -> str:
    text = re.sub(rf"{PREFIX}(inputs|outputs)_(\w*)", lambda m: f"{m[1]}.{m[2].replace(PREFIX, '.')}", text)
    return re.sub(rf"{program.name}\w*\.|builtins\.", "", errors.without_private_modules(text.replace(PREFIX, "")))


def _find_mistake(error: BaseException, program: Generated, line: int) -> Mistake | None:
    def on_line(node: ast.AST) -> bool:
        return isinstance(node, Code) and node.lineno <= line <= (node.end_lineno or 0)

    trees = program.kernel_key.sources.parse().values()
    function = next((list(ast.walk(top)) for tree in trees for top in tree.body if on_line(top)), [])
    statements = [node for node in function if isinstance(node, ast.stmt) and on_line(node)]
    key = program.kernel_key
    ports = {attribute.port: attribute.rank for attribute in key.attributes}
    ranks = {path: ports[port] for path, port in Arguments(key.sources, ports, key.bundles).ports.items()}
    return Mistake(function, line, errors.culprit(error, statements[-1]), ranks) if statements else None


def columns(code: Code, line: int, source: str) -> tuple[int, int] | None:
    """The part of the line that some code takes up. Python counts in bytes."""
    if not code.lineno <= line <= (code.end_lineno or 0):
        return None
    data = source.encode(errors="replace")
    start = code.col_offset if code.lineno == line else len(data) - len(data.lstrip())
    end = code.end_col_offset if code.end_lineno == line else len(data)
    return len(data[:start].decode(errors="ignore")), len(data[:end].decode(errors="ignore"))
