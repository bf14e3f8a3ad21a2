"""A Kernel node's spec, with the ports that its kernel's parameters give it."""

import ast
import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelgraph.model.errors import Error, InputError, prefixed, suggest
from kernelgraph.model.imports import LocalModules
from kernelgraph.model.node import Node
from kernelgraph.model.ports import PortSpec, Signature, Table, carry_of, parse_port, port_table
from kernelgraph.model.signature.effects import Effects, effects_of
from kernelgraph.model.signature.meanings import STRUCTS, Function, Module, Struct
from kernelgraph.model.signature.slicing import needed_by
from kernelgraph.model.signature.top_level import bound_names, is_kernel, kernels_in, parse
from kernelgraph.model.specs import CORE, NodeSpec, spec_of
from kernelgraph.model.storage.disk import Stamp, normalised, read_text, stamp
from kernelgraph.model.types import ANY, BUNDLE, STRUCTURES, Type, parse_type

_ID = Type("uint64")
_TAKES_INPUTS = re.compile(r"^def compute\(\s*(inputs\s*,|\w+\s*:\s*Inputs\b)", re.MULTILINE)


def kernel_spec(node: Node, shared: str, folder: Path, file: Path | None) -> NodeSpec:
    """`shared` is the graph's code, `folder` the graph's, and `file` the node's `code_file`."""
    files = {file: stamp(file)} if file else {}
    declared = replace(spec_of(node, {}), files=files)
    try:
        if ("code" in node) == bool(file):
            return declared  # the plan says that it needs one of the two
        try:
            code = code_in(file, files[file]) if file else normalised(node.code)
        except InputError:
            if node.outputs and not declared.problem and "kernel" not in node:
                return declared  # its ports may not depend on the file
            raise
        if not (kernel := plain_kernel(code, node.get("kernel"))):
            if not (_TAKES_INPUTS.search(code) or kernels_in(code) or (node.outputs and not declared.problem)):
                raise InputError("the code has no kernel; write a function with @wp.kernel on the line above it")
            return declared
        shared = _if_readable(normalised(shared))
        homes = list(dict.fromkeys([file.parent if file else folder, folder]))  # a script imports from beside itself
        code = needed_by(code, kernel, shared, _beside([shared, code], homes, files)[1])
        home, texts = _beside([shared, code], homes, files)
        return replace(_Ports(node, _function(shared, code, kernel, texts)).spec(code, home), files=files)
    except RecursionError:
        error: Error = InputError("an expression is nested too deeply; split it into several statements")
    except Error as failure:
        error = failure
    # What is linked or set stays an input, so that a slip in the code loses nothing.
    inputs = dict.fromkeys([*node.links, *node.input_values, *node.input_keys], PortSpec(ANY))
    problem = ": ".join(filter(None, [error.place, error.message]))
    return replace(CORE["kernel"], inputs=inputs, problem=problem, signature=Signature(error=error), files=files)


@functools.lru_cache(maxsize=256)
def code_in(file: Path, version: Stamp) -> str:
    if not version:
        raise InputError(f"there is no file {file}; correct code_file")
    try:
        return normalised(read_text(file))
    except InputError as error:
        raise InputError(str(error)) from None


def _beside(code: list[str], homes: list[Path], files: dict[Path, Stamp]) -> tuple[Path, tuple[tuple[str, str], ...]]:
    """The first folder that the code imports from, and the names and texts of those modules. Adds to `files`."""
    for home in homes:
        files |= (local := LocalModules(code, home)).stamps
        if local.files:
            break
    texts = {}
    for name in (name for name in local.files if home / f"{name}.py" in local.files[name]):
        with contextlib.suppress(InputError):  # the plan reports it, if the kernel needs that module
            texts[name] = code_in(file := home / f"{name}.py", files[file])
    return home, tuple(texts.items())


def _if_readable(code: str) -> str:
    """The compiler reports a slip in the graph's code, at its line."""
    with contextlib.suppress(Error):
        return code if parse(code) else ""
    return ""


def plain_kernel(code: str, wanted: str | None) -> str | None:
    """The name of the node's kernel. None if that takes `Inputs` and `Outputs`, or if there is none."""
    if wanted in (None, "compute") and _TAKES_INPUTS.search(code) and "class Inputs" not in code:
        return None
    kernels, tree = kernels_in(code), parse(code)
    name = wanted or ("compute" if "compute" in kernels else next(iter(kernels), None))
    if name not in kernels:
        for inner in (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and is_kernel(n)):
            if wanted in (None, inner.name) or any(wanted in bound_names(each) for each in tree.body):
                raise InputError(
                    f"'{wanted or inner.name}' is made only when the code runs; move it to the top level, or give "
                    "the kernel itself to Builder.add",
                    line=inner.lineno,
                )
        if wanted is None:
            return None
        raise InputError(f"kernel: the code has no @wp.kernel called '{wanted}'{suggest(wanted, kernels)}")
    if not wanted and name != "compute" and len(kernels) > 1:
        raise InputError(f'the code has several kernels ({", ".join(kernels)}); choose one, as in kernel = "{name}"')
    own = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    hints = [each.annotation and ast.unparse(each.annotation) for each in kernels[name].args.args]
    is_bare = name == "compute" and hints and not any(hints)
    return None if is_bare or {"Inputs", "Outputs"}.intersection(hints) - own else name


@functools.lru_cache(maxsize=256)
def _function(shared: str, code: str, kernel: str, modules: tuple[tuple[str, str], ...]) -> Function:
    function = Module([shared, code], dict(modules), {}).names[kernel]
    if not isinstance(function, Function):
        raise InputError(f"the code gives the name '{kernel}' to something else too; rename one")
    return function


@functools.lru_cache(maxsize=256)
def _effects(function: Function, ranks: tuple[tuple[str, int], ...]) -> Effects:
    return effects_of(function, dict(ranks))


class _Ports:
    """A path is a parameter's name, or that of a struct's member, such as `camera.position`."""

    def __init__(self, node: Node, function: Function) -> None:
        self.node, self.function = node, function
        self.inputs: dict[str, PortSpec] = {}
        self.outputs: dict[str, PortSpec] = {}
        self.types = {path: self._type(path, kind) for path, kind in _paths(function.parameters)}
        self.effects = _effects(function, tuple((path, kind.rank) for path, kind in self.types.items()))

    def spec(self, code: str, folder: Path) -> NodeSpec:
        arguments = tuple((path, self._add(path)) for path in self.types)
        parameters = dict.fromkeys([*self.inputs, *map(_port_name, self.types)])
        arrays = dict.fromkeys([*self.outputs, *(_port_name(path) for path, kind in self.types.items() if kind.rank)])
        for side, what, known in (("input", "parameter", parameters), ("output", "array", arrays)):
            for port, table in self.node.get(f"{side}s", {}).items():
                for name in (port, *(f"{port}.{attribute}" for attribute in _attributes(table))):
                    if name not in known:
                        raise InputError(f"{side} '{name}': the kernel has no such {what}{suggest(name, known)}")
        signature = Signature(self.function.tree.name, code, arguments, folder)
        return replace(CORE["kernel"], inputs=self.inputs, outputs=self.outputs, signature=signature)

    def _type(self, path: str, written: Type | None) -> Type:
        """That of its annotation, unless the node narrows it."""
        name = _port_name(path)
        declared = (_options(self.node.outputs, name) | self._given(path)).get("type")
        if written and written.name == STRUCTS.name:
            raise self._error(
                path, f"'{path}' is an array of structs, which no link carries; pass an array for each member"
            )
        if declared is None and written:
            return written
        if declared is None:
            example = f'inputs = {{ {path} = "float[]" }}' if "." not in path else "its bundle's attributes"
            reason = f"the type of '{path}' cannot be told without running the code"
            raise self._error(path, f"{reason}; annotate it with one of Warp's, or give it in {example}")
        with prefixed(f"input '{name}'"):
            kind = parse_type(declared)
        is_open = written in (None, ANY) or (written == Type("any", kind.rank))
        if not (is_open or (written == _ID and kind.name in STRUCTURES) or (written and written.stored_like(kind))):
            raise self._error(path, f"the kernel takes '{path}' as {written}, not {kind}; change one of the two")
        return kind

    def _add(self, path: str) -> str:
        """Adds the ports for a path, and gives the one that the code is given."""
        name, kind, effects = _port_name(path), self.types[path], self.effects
        given, made = self._given(path), _options(self.node.outputs, name)
        kind = Type(effects.structures.get(path, _ID.name)) if kind == _ID else kind
        if kind.name in STRUCTURES:  # a bundle cannot hold one, so it is a port of its own
            name = path.replace(".", "_")
        if effects.stray_id and kind.name == _ID.name and kind.rank and path in effects.read:
            reason = f"{effects.stray_id} takes its id from the array '{path}', and no link carries an array of ids"
            raise self._error(path, f"{reason}; give each one a parameter of its own")
        is_written = path in effects.written
        is_unread = is_written and (path not in effects.read or bool(made.keys() & {"shape", "fill"}))
        is_optional = is_unread or ("." in name and path not in effects.used)
        self._put("input", name, {"optional": is_optional} | given | {"type": str(kind)}, self._default(path, kind))
        if is_written or (kind.rank and (made or name in (*self.node.outputs, *carry_of(self.node).values()))):
            self._put("output", name, made | {"type": str(kind)})
        return f"{'outputs' if is_written else 'inputs'}.{name}"

    def _given(self, path: str) -> Table:
        """The options that the node gives its input."""
        is_own_port = (name := path.replace(".", "_")) not in self.function.parameters
        return _options(self.node.inputs, _port_name(path)) | (_options(self.node.inputs, name) if is_own_port else {})

    def _put(self, side: str, name: str, table: Table, default: Any = None) -> None:
        ports, declared = (self.inputs, self.node.inputs) if side == "input" else (self.outputs, self.node.outputs)
        bundle, _, attribute = name.rpartition(".")
        with prefixed(f"{side} '{name}'"):
            if bundle and bundle not in ports:
                ports[bundle] = parse_port(_options(declared, bundle) | {"type": str(BUNDLE), "attributes": {}})
            home = ports[bundle].attributes if bundle else ports
            if home is None or attribute in home:
                raise InputError("two of the kernel's parameters or members would have this name; rename one")
            home[attribute] = replace(parse_port(table), default=default)

    def _default(self, path: str, kind: Type) -> Any:
        arguments = self.function.tree.args
        defaults = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
        for parameter, default in (*defaults, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)):
            if parameter.arg == path and default and kind.is_numeric and not kind.rank:
                value, port = self.function.module.numbers(default), _port_name(path)
                if value is None and port not in self.node.input_values | self.node.input_keys | self.node.links:
                    reason = f"the default of '{path}' cannot be told without running the code"
                    raise self._error(path, f"{reason}; write its numbers out, or give the node a value for it")
                return value
        return None

    def _error(self, path: str, message: str) -> InputError:
        parameters = (node for node in ast.walk(self.function.tree.args) if isinstance(node, ast.arg))
        return InputError(message, line=next(node.lineno for node in parameters if node.arg == path.partition(".")[0]))


def _paths(parameters: Mapping[str, Type | Struct | None]) -> Iterator[tuple[str, Type | None]]:
    for name, kind in parameters.items():
        if isinstance(kind, Struct):
            yield from ((f"{name}.{path}", member) for path, member in _paths(kind.members))
        else:
            yield name, kind


def _port_name(path: str) -> str:
    """Bundles do not nest, so `body.pose.position` is the attribute `pose_position` of `body`."""
    parameter, dot, member = path.partition(".")
    return parameter + dot + member.replace(".", "_")


def _options(side: Table, name: str) -> Table:
    """What the node declares of a port, or of an attribute."""
    port, _, attribute = name.partition(".")
    declared = _attributes(side.get(port, {})).get(attribute, {}) if attribute else side.get(port, {})
    return port_table(declared)


def _attributes(declared: object) -> Table:
    attributes = port_table(declared).get("attributes")
    return attributes if isinstance(attributes, dict) else {}
