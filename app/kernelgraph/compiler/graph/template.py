"""A Kernel node as it is written. Its `any` ports and its bundles are open until it is given values."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace

from kernelgraph.compiler.graph.carry import check_carry
from kernelgraph.compiler.graph.kernel import LAUNCH_KEYS, Kernel, read_kernel
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.model import generics
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import PortSpec, Table, carry_of, check_name
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import BUNDLE, STRUCTURES, Type

ID = Type("uint64")  # of a mesh, a hash grid or a volume


class Template:
    def __init__(self, node: Table, spec: NodeSpec, sources: Sources) -> None:
        self.node, self.spec, self.sources = node, spec, sources
        self._inputs = _flattened(spec.inputs)
        sides = {"input": self._inputs, "output": _flattened(spec.outputs)}
        for side, ports in sides.items():
            for name, port in ports.items():
                _check_port(side, name, port)
        for name, port in spec.inputs.items():
            if port.type.name in STRUCTURES and name in spec.outputs:
                raise InputError(
                    f"output '{name}' cannot start as a copy of a {port.type}; rename that input, and link the same "
                    f"source to a bundle input called '{name}'"
                )
        check_carry(node, spec)
        ports_in_brief = [
            sorted((name, str(p.type), p.static, p.optional, p.shape, p.fill) for name, p in ports.items())
            for ports in sides.values()
        ]
        # The order of the inputs decides the default launch shape, and the type of an `any` output.
        is_generic = any(p.type.name in ("any", "bundle") for ports in sides.values() for p in ports.values())
        order = list(sides["input"]) if is_generic else []
        arrays = [name for name, port in spec.inputs.items() if port.type.rank]
        # A default launch shape is checked against the other arrays, and one that is written is not.
        is_checked = len(arrays) > 1 or is_generic or any(port.shape for port in sides["output"].values())
        default = (*arrays[:1], "default") if is_checked or not arrays else arrays[0]
        launch = {"dim": default, "iterations": 1} | node | {"carry": carry_of(node)}
        written = [launch.get(key) for key in LAUNCH_KEYS]
        self.unlinked = _unlinked(node, spec, *sides.values())
        self.definition = digest(sources, ports_in_brief, written, order, self.unlinked)  # all but the inputs' values
        self.words = sources.members | set(re.findall(r"\.(\w+)", str((written, ports_in_brief))))
        self.asks_for_winding = any("winding_number" in word for word in self.words)
        self._kernels: dict[tuple[tuple[str, Type], ...], Kernel] = {}
        if not is_generic:  # so that its faults show before anything runs
            self.kernel({name: ID if p.type.name in STRUCTURES else p.type for name, p in spec.inputs.items()})

    def kernel(self, types: Mapping[str, Type]) -> Kernel:
        """The version for inputs of these types. A bundle's attribute is named as `geo.points`."""
        if (key := tuple(types.items())) not in self._kernels:
            inputs = {name: replace(self._inputs.get(name, PortSpec(kind)), type=kind) for name, kind in types.items()}
            bundles = tuple(
                f"{side}.{name}"
                for side, ports in (("inputs", self.spec.inputs), ("outputs", self.spec.outputs))
                for name in sorted(ports)
                if ports[name].type == BUNDLE
            )
            self._kernels[key] = read_kernel(
                self.node, inputs, self._outputs(types), bundles, self.sources, self.unlinked
            )
        return self._kernels[key]

    def version(self, types: Mapping[str, Type]) -> str:
        """A label that lists the types given to the node's generic inputs."""
        declared = self._inputs
        return ", ".join(f"{n}: {t}" for n, t in types.items() if n not in declared or declared[n].type.name == "any")

    def _outputs(self, types: Mapping[str, Type]) -> dict[str, PortSpec]:
        outputs: dict[str, PortSpec] = {}
        for name, port in _flattened(self.spec.outputs).items():
            if port.type == BUNDLE:
                outputs |= {key: PortSpec(t) for key, t in types.items() if key.startswith(f"{name}.") and t.rank}
            elif port.type.name == "any":
                lead = name if name in types else generics.lead(self.spec, name)
                if name in self.unlinked and types[name].name == "float":  # as an input that has nothing is
                    given = (
                        key for key, p in self._inputs.items() if p.type.name == "any" and key not in self.unlinked
                    )
                    lead = max(given, key=lambda key: bool(types[key].rank), default=name)
                if not lead or lead not in types:
                    raise InputError(f"output '{name}' is {port.type}, but no input is; give it an element type")
                outputs[name] = replace(port, type=Type(types[lead].name, port.type.rank))
            else:
                outputs[name] = port
        return outputs


def _unlinked(
    node: Table, spec: NodeSpec, inputs: Mapping[str, PortSpec], outputs: Mapping[str, PortSpec]
) -> tuple[str, ...]:
    """The arrays that a plain kernel only writes, and that have no link. An empty one stands for none."""
    optional = (name for name in outputs if spec.signature and inputs[name].optional and inputs[name].type.rank)
    return tuple(name for name in optional if name not in node.get("links", {}))


def _flattened(ports: Mapping[str, PortSpec]) -> dict[str, PortSpec]:
    """Each port, followed by the attributes that it lists."""
    flat: dict[str, PortSpec] = {}
    for name, port in ports.items():
        flat |= {name: port} | {f"{name}.{key}": attribute for key, attribute in (port.attributes or {}).items()}
    return flat


def _check_port(side: str, name: str, port: PortSpec) -> None:
    for part in name.split(".", 1):
        check_name(part, side)
    if (spelling := unicodedata.normalize("NFKC", name)) != name:
        raise InputError(f"{side} '{name}': Python reads this name as '{spelling}'; spell it that way")
    if port.type.is_text:
        raise InputError(f"{side} '{name}': a kernel takes numbers, arrays and bundles, not {port.type}")
    if side == "output" and port.type.name in STRUCTURES:
        raise InputError(f"output '{name}' cannot be a {port.type}; give arrays or a bundle, and build it from those")
    if side == "output" and not port.type.rank and port.type != BUNDLE:
        raise InputError(f"output '{name}' must be an array; for one value, use {port.type}[] with shape = [1]")
    if port.static and (port.type.rank or port.type.is_bundle):
        raise InputError(f"{side} '{name}': only a single value can be static, not {port.type}")
