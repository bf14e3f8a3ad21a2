"""A walk over a graph that settles each node's types as the runtime would, and writes its ONNX form."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from kernelgraph.export.onnx import arrays, branches, layers, maths
from kernelgraph.export.onnx.tensors import DOUBLE, INT64, Tensor, Writer
from kernelgraph.model import generics, parameter, precision
from kernelgraph.model.errors import Error, InputError, prefixed
from kernelgraph.model.graph import Graph
from kernelgraph.model.lengths import check_lengths, fixed_lengths
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import EXPRESSION, PARAMETER, NodeSpec
from kernelgraph.model.types import ELEMENTS, FLOAT, Element, Type
from kernelgraph.model.values import Array, to_array
from kernelgraph.model.wiring import Wiring

_FIRST_OPSET = 12
_WITH_FORMS = {"math.cast", "switch", EXPRESSION, PARAMETER}
_FAMILIES = {"math": maths.FORMS, "array": arrays.FORMS, "learn": layers.FORMS}
_WITH_FORMS |= {f"{family}.{name}" for family, forms in _FAMILIES.items() for name in forms}


class _Value(NamedTuple):
    tensor: Tensor
    form: generics.Form

    @property
    def components(self) -> tuple[int, ...]:
        return self.form.element.shape if isinstance(self.form, Type) else ()


class Export:
    def __init__(self, graph: Graph, opset: int, constants: Mapping[str, Array], defaults: Mapping[str, Array]) -> None:
        newest = onnx.defs.onnx_opset_version()
        if type(opset) is not int or not _FIRST_OPSET <= opset <= newest:
            raise InputError(f"opset must be a whole number from {_FIRST_OPSET} to {newest}, not {opset!r}")
        self.graph, self.constants, self.defaults = graph, constants, defaults
        self.wiring = Wiring(graph, installed())
        given = {graph.identity(name) for name, array in defaults.items() if getattr(array, "dtype", None) == DOUBLE}
        self.exact = precision.exact_nodes(self.wiring, given)
        self.wiring.check_keys()
        self.writer = Writer(opset, [*graph.nodes, *self.wiring.results])
        self.inputs: list[onnx.ValueInfoProto] = []
        self.optional: list[onnx.TensorProto] = []

    def model(self, name: str) -> onnx.ModelProto:
        wiring, writer, label = self.wiring, self.writer, self.graph.label
        if not wiring.results:
            faulty, problem = next(
                iter(wiring.problems.items()), (None, "the graph has no results; add an output node")
            )
            raise InputError(problem, node=faulty, file=label)
        if foreign := _without_form(wiring, ""):
            others = ", ".join(f"'{path}' ({kind})" for path, kind in foreign[1:])
            message = f"{foreign[0][1]} has no ONNX form" + f", nor has {others}" * bool(others)
            raise InputError(f"{message}; use math, array and layer nodes instead", node=foreign[0][0], file=label)
        outputs = []
        for result, value in self._results(wiring, None, "").items():
            if any(other.name == result for other in self.inputs):
                raise InputError(f"an input and a result are both called '{result}'; rename one", file=label)
            writer.nodes.append(helper.make_node("Identity", [value.tensor.name], [result]))
            outputs.append(_described(result, value))
        used, nodes = {output.name for output in outputs}, []
        for node in reversed(writer.nodes):
            if not used.isdisjoint(node.output):
                used.update(node.input)
                nodes.append(node)
        nodes = branches.nested(nodes[::-1], (output.name for output in outputs))
        body = helper.make_graph(nodes, name, self.inputs, outputs, writer.initializers(used) + self.optional)
        opsets = [helper.make_opsetid("", writer.opset)]
        model = helper.make_model(
            body,
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="kernelgraph",
            producer_version=version("kernelgraph"),
        )
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
            raise InputError(f"ONNX refuses the model; check that the graph runs: {error}", file=label) from None
        return model

    def _results(self, wiring: Wiring, entering: Mapping[str, _Value] | None, prefix: str) -> dict[str, _Value]:
        """`entering` has the values of a group's inputs."""
        values: dict[str, dict[str, _Value]] = {}
        needed = _needed(wiring)
        # The model's inputs come first, in the graph's order, and all of them whether they are used or not.
        inputs = [
            n for n, spec in wiring.specs.items() if spec.kind is Kind.INPUT and spec.inputs["value"].type.is_numeric
        ]
        for name in dict.fromkeys([*(inputs if entering is None else ()), *(n for n in wiring.order if n in needed)]):
            self.writer.subject = prefix + name
            try:
                if name in wiring.problems:
                    raise InputError(wiring.problems[name])
                if keyed := wiring.graph.nodes[name].input_keys.keys() - wiring.links[name].keys():
                    raise InputError(f"input '{min(keyed)}' has keys, and a model has no frames; give it one value")
                if wiring.specs[name].kind is Kind.INPUT:
                    values[name] = {"value": self._input(wiring, name, entering)}
                else:
                    values[name] = self._outputs(wiring, name, values, prefix)
            except Error as error:
                raise error.at(error.node or prefix + name, self.graph.label) from None
        return {label: values[node][port] for label, (node, port) in wiring.results.items()}

    def _input(self, wiring: Wiring, name: str, entering: Mapping[str, _Value] | None) -> _Value:
        node, port = wiring.graph.nodes[name], wiring.specs[name].inputs["value"]
        lengths = fixed_lengths(port)
        if entering is not None:
            value = self._received(wiring.specs[name], entering[name], port)
            return value._replace(tensor=arrays.with_lengths(value.tensor, lengths))
        if name in self.constants:
            return _Value(self.writer.constant(self.constants[name]), port.type)
        written = self.defaults.get(name, node.input_values.get("value"))
        if port.type.is_text or port.type.is_bundle:
            raise InputError(f"an ONNX model takes numbers and arrays, not a {port.type}")
        if written is None and not port.type.is_numeric:
            raise InputError(f'ONNX needs its type, which {port.type} leaves open; set one, such as data = "float[]"')
        is_typed = self._is_exact and port.type == FLOAT and not node.get("sample") and written is not None
        port = precision.widened(wiring.specs[name], port) if is_typed else port
        kind = port.type
        if written is not None:
            data = np.asarray(port.accept(written))
            if not kind.is_numeric:
                loose = generics.Loose(data.dtype, data.shape, not isinstance(written, np.ndarray))
                kind = generics.own_type(loose, kind.rank or None)
                is_typed = self._is_exact and loose.written and kind.name == "float"
                kind = Type("double", kind.rank) if is_typed else kind
                data = to_array(data, kind)
            check_lengths(port, data.shape)
            if not node.get("sample"):
                self.optional.append(onnx.numpy_helper.from_array(data, name))
        value = _Value(Tensor(self.writer, name, kind.element.dtype, kind.rank + len(kind.element.shape)), kind)
        self.inputs.append(_described(name, value, lengths))
        return _typed_number(value.tensor) if is_typed and not kind.rank else value

    def _outputs(
        self, wiring: Wiring, name: str, values: Mapping[str, Mapping[str, _Value]], prefix: str
    ) -> dict[str, _Value]:
        spec, node = wiring.specs[name], wiring.graph.nodes[name]

        def given(port: str) -> _Value:
            with prefixed(f"input '{port}'"):
                if port not in wiring.links[name]:
                    return self._unlinked(spec, spec.inputs[port], node.input_values.get(port))
                source, output = wiring.origin(wiring.links[name][port])
                if output not in values[source]:
                    raise InputError(f"'{source}' is bypassed, and has no input to pass on")
                value, declared = values[source][output], spec.inputs[port]
                return value if generics.is_generic(spec, declared) else self._received(spec, value, declared)

        if name in wiring.passes or spec.kind is Kind.OUTPUT:
            return {output: given(port) for output, port in wiring.passes.get(name, {"value": "value"}).items()}
        if spec.kind is Kind.SWITCH:
            return {
                "value": _switched(
                    given("index").tensor.cast(INT64), {port: given(port) for port in _branches(wiring, name)}
                )
            }
        inputs = {port: given(port) for port in spec.inputs}
        if spec.is_group:
            return self._results(wiring.inner[name], inputs, f"{prefix}{name}.")
        return {} if spec.kind.is_annotation else self._computed(spec, node.get("formula", ""), inputs)

    @property
    def _is_exact(self) -> bool:
        """Whether the numbers of the node that is being written may be on their way to a double."""
        return self.writer.subject in self.exact

    def _received(self, spec: NodeSpec, value: _Value, port: PortSpec) -> _Value:
        if self._is_exact and generics.is_weak(value.form) and not value.tensor.rank:
            if precision.holds_float(spec, port):
                return _typed_number(value.tensor)
            if precision.is_result(self.writer.subject, spec):
                return _received(value, PortSpec(FLOAT))
        return _received(value, port)

    def _unlinked(self, spec: NodeSpec, port: PortSpec, written: object) -> _Value:
        if self._is_exact and precision.holds_float(spec, port):
            return _typed_number(self._unlinked(spec, precision.widened(spec, port), written).tensor)
        data = port.fallback() if written is None else port.accept(written)
        if data is None or isinstance(data, dict):
            raise InputError("it has no numbers yet; link it to another node's output")
        tensor = self.writer.constant(0 if isinstance(data, str) else data)
        return _Value(tensor, generics.form_of(port.type_of(data), data))

    def _computed(self, spec: NodeSpec, formula: str, inputs: Mapping[str, _Value]) -> dict[str, _Value]:
        binding = generics.resolve(spec, {port: value.form for port, value in inputs.items()}, self._is_exact)
        element, family, name = ELEMENTS[binding.element], *spec.type.split(".")
        tensors = {}
        for port, (tensor, form) in inputs.items():
            if isinstance(form, str):
                continue
            if (wanted := binding.element_of(spec.inputs[port])) in ELEMENTS:
                tensor = tensor.cast(ELEMENTS[wanted].dtype)
            is_spread = binding.by_component and tensor.rank and not binding.inputs[port].element.shape
            tensors[port] = tensor.with_axes(tensor.rank) if is_spread else tensor
        if spec.type == PARAMETER:
            results = self._parameter(element, inputs)
        elif spec.type == EXPRESSION:
            results = maths.expression(formula, tensors, self.writer.constant(0, element.dtype), binding)
        elif family == "math":
            results = tensors["x"] if name == "cast" else maths.FORMS[name](*tensors.values())
        elif family == "learn":
            results = layers.FORMS[name](**tensors)
        else:
            results = arrays.FORMS[name](element.shape, **tensors)
        outputs = {}
        several = results if isinstance(results, tuple) else [results]
        for (port, declared), tensor in zip(spec.outputs.items(), several, strict=True):
            stored = ELEMENTS[kind := binding.element_of(declared)]
            outputs[port] = _Value(tensor.cast(stored.dtype), Type(kind, tensor.rank - len(stored.shape)))
            if binding.written and binding.loosens(declared) and not tensor.rank:
                outputs[port] = _typed_number(tensor)
        return outputs

    def _parameter(self, element: Element, inputs: Mapping[str, _Value]) -> Tensor:
        """Its fitted value, or else its start."""
        shape, scale, seed, value = (
            np.asarray(arrays.fixed(inputs[port].tensor, port)) for port in ("shape", "scale", "seed", "value")
        )
        sizes = tuple(shape.ravel().tolist())
        if not value.size:
            value = scale * parameter.start(sizes, element.shape, str(inputs["init"].form), int(seed))
        parameter.check_value(value.shape, sizes + element.shape)
        return self.writer.constant(value, element.dtype)


def _typed_number(tensor: Tensor) -> _Value:
    """One in 64 bits, which takes the precision of what it meets."""
    return _Value(tensor.cast(DOUBLE), generics.Loose(DOUBLE, (), written=True))


def _needed(wiring: Wiring) -> set[str]:
    """Writers are left out, since a model has only results, and so are the branches that a Switch cannot choose."""
    found, waiting = set(), [node for node, _ in wiring.results.values()]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            links, is_switch = wiring.links[name], wiring.specs[name].kind is Kind.SWITCH
            ports = ["index", *_branches(wiring, name)] if is_switch and name not in wiring.passes else links
            waiting += [links[port][0] for port in ports if port in links]
    return found & wiring.needed()


def _branches(wiring: Wiring, switch: str) -> list[str]:
    """The inputs that a Switch may choose."""
    links, values = wiring.links[switch], wiring.graph.nodes[switch].input_values
    ports = [port for port in wiring.specs[switch].inputs if port != "index" and (port in links or port in values)]
    return ports if "index" in links else [port for port in ports if port == f"in{values.get('index', 0)}"]


def _switched(index: Tensor, inputs: Mapping[str, _Value]) -> _Value:
    choices = {int(port.removeprefix("in")): value for port, value in inputs.items()}
    if index.constant is not None:
        choices = {number: value for number, value in choices.items() if number == index.constant}
    if not choices:
        raise InputError("its index chooses no input; use 0 for in0, 1 for in1, and so on")
    first, *others = choices.values()
    if any(other.form != first.form or other.tensor.rank != first.tensor.rank for other in others):
        raise InputError("ONNX needs all its branches to have one type and rank; convert them, or unlink its index")
    return first._replace(tensor=branches.switch(index, {number: value.tensor for number, value in choices.items()}))


def _without_form(wiring: Wiring, prefix: str) -> list[tuple[str, str]]:
    """The path of each such node, and what it is."""
    found, needed = [], _needed(wiring)
    for name in (n for n in wiring.order if n in needed and n not in wiring.passes and n not in wiring.problems):
        spec, node = wiring.specs[name], wiring.graph.nodes[name]
        if spec.is_group and not node.keys() & {"repeat", "until"}:
            inside = _without_form(wiring.inner[name], f"{prefix}{name}.")
            found += inside if spec.kind is Kind.GROUP or not inside else [(prefix + name, spec.type)]
        elif not (spec.kind.is_interface or spec.kind.is_annotation or spec.type in _WITH_FORMS):
            found.append((prefix + name, "a repeated group" if spec.is_group else spec.type))
    return found


def _received(value: _Value, port: PortSpec) -> _Value:
    """In the type of a port that has one."""
    if not port.type.is_numeric:
        return value
    tensor, rank = value.tensor.cast(port.type.element.dtype), port.type.rank + len(port.type.element.shape)
    if tensor.rank > rank and not port.type.rank:  # an array of one element
        tensor = tensor.apply("Squeeze", rank=rank, axes=list(range(tensor.rank - rank)))
    return _Value(tensor, port.type)


def _described(name: str, value: _Value, lengths: Sequence[int | None] = ()) -> onnx.ValueInfoProto:
    """Any other lengths stay open."""
    fixed = {axis: length for axis, length in enumerate(lengths) if length is not None}
    axes = [fixed.get(axis, f"{name}_{axis}") for axis in range(value.tensor.rank - len(value.components))]
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(value.tensor.dtype), [*axes, *value.components]
    )
