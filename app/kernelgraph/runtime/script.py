"""Running the code of a Python node."""

import threading
import traceback
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.importing import Importer
from kernelgraph.compiler.local_finder import packages_from
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import NodeError, describe, suggest


class _Ports:
    """`inputs` or `outputs`. A name that is not a port is an error at the line that uses it."""

    def __init__(self, side: str, names: list[str], values: dict[str, Any]) -> None:
        vars(self).update(values, __ports__=(side, names))

    def __getattr__(self, name: str) -> Any:
        side, names = vars(self)["__ports__"]
        problem = f"{side} '{name}' has no value yet" if name in names else f"there is no {side} '{name}'"
        raise AttributeError(problem + ("" if name in names else suggest(name, names)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self)["__ports__"][1]:
            getattr(self, name)
        vars(self)[name] = value


def run(step: Step, arguments: dict[str, Any]) -> dict[str, Any]:
    """What `compute(inputs, outputs)` sets. The code starts afresh each time, so its result can be cached."""
    sources, folder = step.script, step.graph.folder
    assert sources
    texts = {NODE_MODULE: sources.own, **dict(sources.modules)}
    importer = Importer(f"python_{digest(texts, threading.current_thread().name)}", texts, folder)
    inputs, outputs = _Ports("input", list(arguments), arguments), _Ports("output", list(step.spec.outputs), {})
    try:
        with packages_from(folder, texts.values()), importer.running(np=np, Inputs=_Ports, Outputs=_Ports) as module:
            if not callable(compute := vars(module).get("compute")):
                raise NodeError("the code must define a function: def compute(inputs, outputs)")
            compute(inputs, outputs)
    except NodeError:
        raise
    except (Exception, SystemExit) as error:
        sources.parse()  # which has most to say of bad syntax
        starts = {file: sources.start_of(module) for module, file in importer.files.items()}
        if isinstance(error, SyntaxError) and error.filename in starts:
            raise sources.error(error.msg, starts[error.filename] + (error.lineno or 1)) from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in starts]
        line = starts[frames[-1].filename] + (frames[-1].lineno or 1) if frames else None
        hint = "; inputs cannot be changed, so work on a .copy()" if "read-only" in str(error) else ""
        raise sources.error(describe(error) + hint, line) from None
    finally:
        importer.forget()
    return vars(outputs)
