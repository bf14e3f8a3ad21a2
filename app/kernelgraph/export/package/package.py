"""Running a package from Python."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.ir import Frames, Launch, Program, Var, walk
from kernelgraph.compiler.graph.passes.dead_code import remove_dead_code
from kernelgraph.compiler.graph.verify import verify
from kernelgraph.export.package import code, manifest
from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.ports import PortSpec, parse_port
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage.package_file import PackageFile, parts
from kernelgraph.model.types import Type, element_named
from kernelgraph.model.values import Array, Data, plain, to_array
from kernelgraph.runtime.compiling import support
from kernelgraph.runtime.executor import Executor
from kernelgraph.runtime.failures import refuse_capture
from kernelgraph.runtime.inputs import on_host
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.launching.stream import DeferredFaultError
from kernelgraph.runtime.operations import value_for
from kernelgraph.runtime.options import Options, Stats, check_count
from kernelgraph.runtime.progress import counted


def load_package(path: str | os.PathLike[str], function: str | None = None, threads: int | None = None) -> "Package":
    """Load a .kgpack file, to be used as a `Runner` is. `function` says which, if it holds several.

    A package is executable code: load only those that you trust.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_package takes the path of a .kgpack file, not {type(path).__name__}")
    return Package(PackageFile(Path(path)), function, threads, lambda node: None)


class Package:
    """One function of a package, with its buffers and its feedback state."""

    def __init__(
        self, file: PackageFile, name: str | None, threads: int | None, announce: Callable[[str | None], None]
    ) -> None:
        """`announce` is told of each node before it runs."""
        self.kernels, self.announce = Kernels(Options(threads=threads), Stats()), announce
        with file.reading():
            self._file, self._function = file, (function := file.function(name))
            code.check_target(target := file.manifest["target"])
            self._ports = {name: parse_port(table) for name, table in function["inputs"].items()}
            self._variables, program = manifest.decoded(function)
            tables = dict(zip(self._variables, function["variables"], strict=True))
            self._values = {v: value_for(v, file.array(table)) for v, table in tables.items() if "data" in table}
            verify(Program(tuple(self._values), ops := remove_dead_code(program, ()).ops, ()))
            launches = {op: str(op.code) for op in walk(ops) if isinstance(op, Launch)}
            modules = {
                module: code.load(file.manifest["modules"][module], file.member(f"code/{module}.o"), target["flags"])
                for module in set(launches.values())
            }
            for member in file.names("code/support_"):
                support.provided[PurePosixPath(member).stem] = file.member(member)
            builds = {op: modules[module] for op, module in launches.items()}
            self._phases = [(op, Executor(op.body, builds)) for op in ops if isinstance(op, Frames)]
            setup = [op for op in ops if not isinstance(op, Frames)]
            shared = {var for op in setup for var in op.outputs} & {var for op, _ in self._phases for var in op.inputs}
            self._setup = Executor(Program.of(setup, shared), builds)
        self.start: int = self._phases[0][0].start  # the first frame's number
        self._frame, self._is_set_up = 0, False

    @property
    def stats(self) -> Stats:
        """Running totals, such as `launches`."""
        return replace(self.kernels.launcher.stats)

    def set(self, name: str, value: Any) -> None:
        """Give an input a value of its sample's shape: a number, a list, or a NumPy, Warp or DLPack array.

        A bundle is a dict of those.
        """
        try:
            port = self._port(name)
            with prefixed(f"input '{name}'"):
                accepted = self._accepted(name, port.accept(on_host(value)))
            for var, data in accepted.items():
                self._values[var], self._is_set_up = value_for(var, np.array(data, var.dtype, order="C")), False
        except Exception as error:
            raise self._file.fault(error) from None

    def run(self, frames: int | None = None, copy: bool = True) -> dict[str, Any]:
        """Evaluate so many frames from the graph's start, by default its own number, and give the last one's outputs.

        With `copy=False` they are read-only views.
        """
        check_count("frames", frames := self._function["frames"] if frames is None else frames, LARGEST)
        self._frame = 0
        for _ in counted(frames - 1, "frame"):
            self.step(copy=False)
        return self.step(copy)

    def step(self, copy: bool = True) -> dict[str, Any]:
        """Evaluate one more frame. After a failure, that is the same frame again."""
        refuse_capture()
        try:
            return self._step(copy)
        except Exception as error:
            raise self._file.fault(error) from None

    def _step(self, copy: bool) -> dict[str, Any]:
        values, frame = self._values, self.start + self._frame
        (phase, body), (following, _) = self._phase(frame), self._phase(frame + 1)
        if not self._is_set_up:
            self._execute(self._setup)
            self._is_set_up = True
        if not self._frame:
            values |= {carry.variable: values[carry.initial] for carry in phase.carried}
        values[phase.index] = value_for(phase.index, frame)
        self._execute(body)
        outputs: dict[str, Any] = self._output(phase.results, copy)
        values |= {c.variable: values[c.following if following is phase else c.initial] for c in following.carried}
        self._frame += 1
        return outputs

    def _phase(self, frame: int) -> tuple[Frames, Executor]:
        return next(phase for phase in reversed(self._phases) if phase[0].start <= frame)

    def _execute(self, executor: Executor) -> None:
        executor.values |= {var: self._values[var] for var in executor.program.inputs}
        try:
            try:
                self.kernels.launcher.stream.deferring(lambda: executor.execute(self), self.announce)
            except DeferredFaultError:
                executor.execute(self)
            self._values |= {var: executor.values[var] for var in executor.program.outputs}
        finally:
            executor.forget()

    def _output(self, tree: Any, copy: bool) -> Any:
        if isinstance(tree, dict):
            return {name: self._output(item, copy) for name, item in tree.items()}
        return self._values[tree].array.copy() if copy else np.asarray(self._values[tree].read_only())

    def _port(self, name: str) -> PortSpec:
        if name not in self._ports:
            hint = "; to make it one, give it to kernelgraph build with --set" if "." in name else ""
            raise InputError(f"the package has no input '{name}'{hint or suggest(name, self._ports)}")
        return self._ports[name]

    def _accepted(self, name: str, data: Data) -> dict[Var, Array]:
        """The variables that change, with their new contents."""
        table = self._function["inputs"][name]
        numbers, given = parts(table["variables"]), data if isinstance(data, dict) else {"": np.asarray(data)}
        if given.keys() != numbers.keys():
            have, want = (", ".join(side) or ("an array" if side else "nothing") for side in (given, numbers))
            raise InputError(f"the package was built for {want}, and was given {have}")
        accepted = {}
        for key, array in given.items():
            var = self._variables[numbers[key]]
            with prefixed(key and f"attribute '{key}'"):
                if array.shape != (shape := var.layout[1:] if table.get("keyed") else var.layout):
                    advice = "build it again with a sample of that shape"
                    raise InputError(f"the package was built for shape {shape}, not {array.shape}; {advice}")
                array = np.broadcast_to(array, var.layout)  # every key takes the value
                if (array.dtype.kind == "U") != (var.dtype.kind == "U"):
                    raise InputError(f"expected {'text' if var.dtype.kind == 'U' else 'numbers'}")
                element = array.dtype != var.dtype and element_named(var.dtype)
                accepted[var] = to_array(array, Type(element, array.ndim)) if element else array
        if not table["fixed"]:
            return accepted
        for var, array in accepted.items():
            if (sample := self._values[var].array).tobytes() != array.tobytes():
                raise InputError(f"it is fixed at {plain(sample)!r}, because {table['fixed']}; build the package again")
        return {}
