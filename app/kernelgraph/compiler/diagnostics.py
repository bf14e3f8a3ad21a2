"""Python's and Warp's errors about generated source, told in terms of the user's own."""

import re
import traceback

from kernelgraph.compiler.program import Program
from kernelgraph.compiler.syntax import PREFIX
from kernelgraph.model.errors import NodeError, describe

# Warp puts one of these before the cause for each function on the way to it, the outermost first.
_WARP_PLACE = re.compile(r'Error while parsing function "\w+" at (.+):(\d+):\n.*\n;')
_HINTS = {
    r"Input types must be the same.*(int.*float|float.*int)": "write 2.0 for 2, or convert with float() or int()",
    r"Referencing undefined symbol": "check its spelling; attributes are written inputs.name and outputs.name",
}


def explain(error: BaseException, program: Program) -> NodeError:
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

    origins = {program.filename(module): lines for module, lines in program.origins.items()}
    line = next((found for file, at in reversed(places) if (found := origins.get(file, {}).get(at))), None)
    if (matches or isinstance(error, SyntaxError)) and places[-1][0] not in origins:
        message += " (in {}, line {})".format(*places[-1])
    message = re.sub(rf"{PREFIX}(inputs|outputs)_(\w*)", lambda m: f"{m[1]}.{m[2].replace(PREFIX, '.')}", message)
    message = message.replace(PREFIX, "")
    message = re.sub(rf"{program.name}\w*\.|warp\._src\.\w+\.|builtins\.", "", message)
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, message)]
    return program.recipe.sources.error("; ".join([message, *hints]), line)
