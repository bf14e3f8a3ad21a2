"""Tracing a graph, and putting the script's parts in order."""

import contextlib
import itertools
import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.export.warp_script.driver import Callee, Driver
from kernelgraph.export.warp_script.first_frame import rolled
from kernelgraph.export.warp_script.kernels import PlainKernel, plain_kernel
from kernelgraph.export.warp_script.linker import Linker, Variable
from kernelgraph.export.warp_script.operands import Held, Operands, leaf
from kernelgraph.export.warp_script.text import (
    INDENT,
    WIDTH,
    Namespace,
    bracketed,
    comment,
    docstring,
    heading,
    identifier,
    one_line,
    quoted,
)
from kernelgraph.model.errors import InputError
from kernelgraph.model.node import Kind, walk
from kernelgraph.model.storage.disk import read_text
from kernelgraph.model.types import PATH
from kernelgraph.model.values import Array
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.tracing.loops import RefusedError
from kernelgraph.runtime.tracing.whole import GraphInput, TracedGraph, trace_graph
from kernelgraph.runtime.value import Value

_OWN_NAMES = ("FRAMES", "INPUTS", "FIXED", "STORED", "STORED_FILE", "simulate", "inputs", "frame", "_")
_USAGE = "[--frames N] [--set NAME=VALUE]... [--device D] --out DIR"


class Script(NamedTuple):
    text: str
    stored: dict[str, Array]
    fixed: dict[str, str]  # why each of the inputs that were asked for cannot be set


def write_script(evaluator: Evaluator, names: Collection[str], file_name: str, frames: int) -> Script:
    """The evaluator holds the inputs' values. `names` are those that it was given, spelled as `--set` spells them."""
    plan = evaluator.plan
    if not (plan.wiring.results or plan.wiring.writers):
        raise InputError("the graph has no results; add an output node", file=plan.graph.label)
    try:
        traced = _traced(evaluator, names)
        writer = _Writer(evaluator, rolled(traced.program.ops), traced.inputs)
    except RefusedError as error:
        error.message = f"cannot be exported: {error.message}"
        raise error.at(file=plan.graph.label) from None
    asked = {name: each for name, each in traced.inputs.items() if name in names or "." not in name}
    fixed = {name: each.fixed for name, each in asked.items() if each.fixed}
    return Script(writer.text(file_name, frames), writer.operands.stored, fixed)


def _traced(evaluator: Evaluator, names: Collection[str]) -> TracedGraph:
    """An array that was given to some node is kept as it is, if the graph cannot be traced with it as an input."""
    parameters = list(_parameters(evaluator))
    with contextlib.suppress(RefusedError):
        return trace_graph(evaluator, [*names, *parameters], fold_kernels=False)
    return trace_graph(evaluator, parameters, fold_kernels=False)


def _parameters(evaluator: Evaluator) -> Iterator[str]:
    """The single numbers that the user chose, on any node. They are named in the script, and can be set."""
    plan = evaluator.plan
    for path, node in walk(plan.graph.nodes):
        if path not in plan.needed or node.kind.is_interface:
            continue
        step = plan.steps[path]
        for port in [*step.values, *step.curves]:
            is_chosen = port in node.input_values | node.input_keys or node.kind in (Kind.KERNEL, Kind.GROUP)
            if is_chosen and port != node.get("iteration_input"):
                value = evaluator.inputs.unlinked(step, port).at(evaluator.frame)
                if not (value.type.is_bundle or value.shape or isinstance(value.form, str)):
                    yield f"{path}.{port}"


class _Writer:
    def __init__(self, evaluator: Evaluator, ops: Sequence[ir.Op], inputs: dict[str, GraphInput]) -> None:
        self.plan, self.inputs = evaluator.plan, inputs
        self.namespace = Namespace()
        self.namespace.taken |= {*_OWN_NAMES}
        self.linker = Linker(self.namespace)
        for name in ("wp", "np"):  # the rest is written with these names
            self.linker.support(name)
        self.nodes: dict[Variable, dict[str, None]] = {}  # that launch each kernel
        made: dict[tuple[KernelKey, bool], tuple[PlainKernel, Variable]] = {}
        calls = {op: (op.kernel_key, bool(op.block_dim)) for op in ir.walk(ops) if isinstance(op, ir.Call)}
        for call, key in calls.items():
            if key not in made:
                evaluator.announce(call.node)
                made[key] = self._add_kernel(call)
            self.nodes.setdefault(made[key][1], {})[call.node] = None
        self.linker.choose_names()
        ops = [*_limits(inputs), *ops]
        self.operands = Operands(ops, self.namespace, self.linker.support)
        callees = {call: Callee(made[key][1].name, made[key][0].parameters) for call, key in calls.items()}
        used = {self.operands.root(var) for op in ops for var in op.inputs}
        prologue = [line for name, each in inputs.items() for line in self._read_input(name, each.tree, used)]
        parts = [textwrap.indent("\n".join(prologue), INDENT), Driver(self.operands, callees).write(ops)]
        self.body = "\n\n".join(filter(None, parts))

    def _add_kernel(self, call: ir.Call) -> tuple[PlainKernel, Variable]:
        step = self.plan.steps[call.node]
        sides = {"inputs": step.spec.inputs, "outputs": step.spec.outputs}
        declared = {f"{side}.{name}": port for side, ports in sides.items() for name, port in ports.items()}
        ports = sorted(call.ports, key=lambda port: port.startswith("outputs."))
        docs = {port: declared[port].doc if step.template and port in declared else "" for port in ports}
        name = identifier(leaf(step.node))
        try:
            kernel = plain_kernel(call.kernel_key, _own_code(step), docs, bool(call.block_dim))
            earlier = sum(call.node in nodes for nodes in self.nodes.values())  # a library node may have several
            wishes = (f"{name}_{earlier + 1}",) if earlier else (name, f"{name}_kernel")
            own = {call.kernel_key.sources.kernel} - {"compute"}
            return kernel, self.linker.add_kernel(kernel.modules, kernel.name, (*own, *wishes))
        except InputError as error:
            raise RefusedError(error.message, node=step.node) from None

    def _read_input(self, name: str, tree: ir.Tree | None, used: set[ir.Var], code: str = "inputs") -> Iterator[str]:
        code = f"{code}[{quoted(name)}]"
        if isinstance(tree, ir.BundleVar):
            for attribute, var in tree.attributes.items():
                yield from self._read_input(attribute, var, used, code)
        elif tree in used:
            if not tree.type.rank and tree.nbytes <= 128:
                variable = self.namespace.claim(identifier("_".join(name.split(".")[-2:])), identifier(name))
                yield f"{variable} = {code}"
                code = variable
            self.operands.held[tree] = Held(code, tree, False)
            self.operands.unchanging.add(tree)

    def text(self, file_name: str, frames: int) -> str:
        graph, support = self.plan.graph, self.linker.support
        tables = self._tables()
        options = ['device="cpu"'] * (graph.setting("device") == "cpu")
        if keyed := [quoted(name) for name, each in self.inputs.items() if isinstance(each.sample, Keyed)]:
            options.append(f"keyed=[{', '.join(keyed)}]")
        stored = ""
        if self.operands.stored:
            stored = f'STORED_FILE = {support("Path")}(__file__).with_suffix(".npz")\n'
            stored += "STORED = dict(np.load(STORED_FILE))\n\n"
            options.append("sources=[STORED_FILE]")
        start = bracketed(f"{support('main')}(", ["simulate", "INPUTS", "FIXED", "FRAMES", *options], ")", WIDTH - 4)
        origin = f"Exported from {graph.path.name}" if graph.path else "Exported"
        about = [graph.setting("title"), graph.setting("description"), f"{origin} by Kernelgraph. To run it:"]
        notes = [node.get("text", "") for node in graph.nodes.values() if node.kind is Kind.NOTE]
        settings = 'wp.set_module_options({"enable_backward": False})  # it compiles in less time'
        opening = [docstring("\n\n".join(filter(None, about)), f"python {file_name} {_USAGE}"), self.linker.imports()]
        parts = [
            "\n\n".join([*opening, settings, f"{stored}FRAMES = {frames}", *tables]),
            *self.linker.shared_code(),
            *self._kernels(),
            "\n".join(filter(None, [heading("The graph"), comment("\n\n".join(notes))])),
            f'def simulate(inputs=INPUTS):\n{INDENT}"""Yields each frame\'s results, valid until the next frame."""\n'
            + self.body,
            heading("Support"),
            self.linker.helper_code(),
            f'if __name__ == "__main__":\n{textwrap.indent(start, INDENT)}\n',
        ]
        return "\n\n\n".join(parts)

    def _kernels(self) -> Iterator[str]:
        for title, kernels in itertools.groupby(self.nodes, key=lambda kernel: self._heading(self.nodes[kernel])):
            yield f"{title}\n\n" + "\n\n\n".join(map(self.linker.kernel_code, kernels))

    def _heading(self, nodes: Collection[str]) -> str:
        step = self.plan.steps[next(iter(nodes))]
        title = heading(textwrap.shorten(", ".join(nodes), WIDTH - 10))
        return title if step.template else f"{title}\n{comment(f'{step.spec.title}: {step.spec.doc}')}"

    def _tables(self) -> list[str]:
        def table(name: str, rows: list[str]) -> str:
            return f"{name} = {{\n" + textwrap.indent("\n".join(rows), INDENT) + "\n}" if rows else f"{name} = {{}}"

        free, fixed = list[str](), list[str]()
        for name, each in self.inputs.items():
            if not each.fixed:
                remark = "The values of its keys. " * isinstance(each.sample, Keyed) + each.port.doc
                free.append(_row(name, self._literal(name, each.sample), remark))
            elif each.sample.type != PATH:  # which is of this machine
                fixed.append(_row(name, self._literal(name, each.sample), each.fixed))
        return [
            "# --set gives these other values, of the same shapes.\n" + table("INPUTS", free),
            "# To change one of these, export the graph again.\n" * bool(fixed) + table("FIXED", fixed),
        ]

    def _literal(self, name: str, value: Value) -> str:
        if not value.type.is_bundle:
            return self.operands.literal(value.host if isinstance(value.host, str) else value.array, name)
        rows = [f"{quoted(key)}: {self._literal(f'{name}_{key}', item)}" for key, item in value.attributes.items()]
        return bracketed("{", rows, "}", WIDTH - len(name) - 10)


def _limits(inputs: dict[str, GraphInput]) -> Iterator[ir.Check]:
    """The program takes it that its inputs are within them."""
    for name, (port, _, tree, _) in inputs.items():
        if isinstance(tree, ir.Var) and (port.min is not None or port.max is not None or port.choices):
            yield ir.Check("", tree, port.min, port.max, port.choices, f"input '{name}'")


def _own_code(step: Step) -> str | None:
    """With the comments between its statements, which the compiler's copy of a plain kernel's code lacks."""
    if not step.template:
        return None
    node = step.graph.nodes[step.name]
    return read_text(step.graph.locate(node.code_file)) if node.code_file else node.code


def _row(name: str, code: str, remark: str) -> str:
    line, beside = f"{quoted(name)}: {code},", f"  # {one_line(remark)}" * bool(remark.strip())
    return line + beside if len(INDENT + line + beside) <= WIDTH or not beside else f"{comment(remark, 4)}\n{line}"
