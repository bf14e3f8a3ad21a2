"""The attributes that some code uses and its node lacks, each with the type that its use suggests."""

import ast
import contextlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from kernelgraph.editor.code import indexing, spelling, text
from kernelgraph.editor.code.guesses import SWIZZLE, Guesses, indices, is_compound
from kernelgraph.editor.code.reference import parse
from kernelgraph.model.editing import attributes, edits, following, parameters
from kernelgraph.model.editing.attributes import LAUNCH_SIZES, SIDES, Side
from kernelgraph.model.editing.signature_text import SignatureText
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, as_node
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import CORE, NodeSpec, spec_of
from kernelgraph.model.types import ALIASES, ANY, BUNDLE, ELEMENTS, FLOAT, GEOMETRY, Type

_BY_NAME = {
    r"colou?rs?|rgb|tint|photo|picture|image": "color3",
    r"rgba": "color4",
    r"points?|positions?|pos|velocity|velocities|normals?|forces?|direction|gravity|cent(er|re)": "vec3",
    r"n|count|steps|seed|index|indices|octaves|iterations|frame": "int",
}
_ONES = {"float": 1.0, "double": 1.0, "int": 1, "color3": [1.0] * 3, "vec3": [1.0] * 3, "color4": [1.0] * 4}
Bundles = Mapping[str, Collection[str]]  # the attributes that arrive on each bundle input, where that is known


@dataclass
class Missing:
    side: Side
    name: str  # "geo.points" in a bundle
    uses: list[ast.expr] = field(default_factory=list)
    type: Type = FLOAT
    shape: list[int] | None = None  # of an output that is only written at fixed places
    is_factor: bool = False  # at 0, it would wipe out the result
    meant: str = ""  # a name that exists, if this one looks like a slip for it

    @property
    def key(self) -> str:
        """Its name without its bundle's."""
        return self.name.rpartition(".")[2]


def find(node: Table, code: str, shared: str = "", bundles: Bundles | None = None) -> list[Missing]:
    """Lists the missing attributes. Only `bundles` shows what a passed-through bundle lacks."""
    with contextlib.suppress(RecursionError):
        functions = [top for top in getattr(parse(code), "body", []) if isinstance(top, ast.FunctionDef)]
        return _Search(node, code, shared, bundles or {}).run(functions)
    return []


def find_parameters(spec: NodeSpec, code: str, shared: str = "") -> list[Missing]:
    """Lists the names that a plain kernel uses as values, and that nothing defines."""
    if spec.problem or not spec.signature or re.search(r"\bimport +\*", f"{code}\n{shared}"):
        return []
    with contextlib.suppress(Error, RecursionError):
        kernel, known = SignatureText(code, spec.signature.kernel, shared), dict[str, Type]()
        for name, port in spec.inputs.items():
            known |= {name: port.type} | {f"{name}.{key}": each.type for key, each in (port.attributes or {}).items()}
        local, found = Guesses(kernel.tree, known, f"{code}\n{shared}"), dict[str, Missing]()
        for use in sorted(kernel.undefined(), key=lambda use: (use.lineno, use.col_offset)):
            if _is_value(use, local.parents[use]):
                missing = found.setdefault(use.id, Missing("inputs", use.id))
                missing.uses.append(use)
                missing.side = "outputs" if _is_written(use, local.parents[use]) else missing.side
        for missing in (ordered := sorted(found.values(), key=lambda missing: missing.side)):
            _guess(missing, dict.fromkeys(local.parents, local))
            known[missing.name] = missing.type
            missing.meant = spelling.meant(missing.name, kernel.taken())
        return ordered
    return []


def _is_value(use: ast.Name, parent: ast.AST) -> bool:
    """Rather than a function, a module or one of Warp's types."""
    is_module = isinstance(parent, ast.Attribute) and not _is_part(parent)
    return not (is_module or getattr(parent, "func", None) is use or use.id in ELEMENTS or use.id in ALIASES)


def _is_part(member: ast.Attribute) -> bool:
    """Whether it could be that of an array or a vector."""
    return member.attr == "shape" or bool(SWIZZLE.fullmatch(member.attr))


def _is_written(use: ast.Name, parent: ast.AST) -> bool:
    if isinstance(parent, ast.Call):
        return parent.args[:1] == [use] and ast.unparse(parent.func).startswith("wp.atomic_")
    return isinstance(parent, ast.Subscript) and parent.value is use and isinstance(parent.ctx, ast.Store)


class _Search:
    def __init__(self, node: Table, code: str, shared: str, bundles: Bundles) -> None:
        self.code, self.all_code, self.bundles = code, f"{code}\n{shared}", bundles
        self.is_kernel = as_node(node).kind is Kind.KERNEL
        self.owners = {name: side for side in SIDES for name in attributes.code_names(code, side)}
        self.declared: dict[tuple[Side, str], Type] = {}
        self.known: dict[str, Type] = {}
        self.missing: dict[tuple[Side, str], Missing] = {}
        spec = spec_of(node, {})
        for side, ports in zip(SIDES, (spec.inputs, spec.outputs), strict=True):
            for name, port in ports.items():
                self._know(side, name, port.type)
                listed = {key: attribute.type for key, attribute in (port.attributes or {}).items()}
                self.declared |= {(side, name): port.type} | {(side, f"{name}.{key}"): t for key, t in listed.items()}
                for key, kind in (GEOMETRY | listed if port.type == BUNDLE else {}).items():
                    self._know(side, f"{name}.{key}", kind)

    def _know(self, side: Side, name: str, kind: Type) -> None:
        self.known |= {f"{owner}.{name}": kind for owner, its_side in self.owners.items() if its_side == side}

    def run(self, functions: list[ast.FunctionDef]) -> list[Missing]:
        guesses: dict[ast.AST, Guesses] = {}
        for function in functions:
            local = Guesses(function, self.known, self.all_code)
            guesses |= dict.fromkeys(local.parents, local)
            uses = (node for node in local.parents if isinstance(node, ast.Attribute))
            for use in sorted(uses, key=lambda use: (use.lineno, use.col_offset)):
                if isinstance(use.value, ast.Name) and use.value.id in self.owners:
                    self._note(self.owners[use.value.id], use, local.parents)
        found = sorted(self.missing.values(), key=lambda missing: missing.side)  # outputs take after inputs
        for missing in found:
            missing.meant = spelling.meant(missing.key, self._beside(missing.side, missing.name.rpartition(".")[0]))
            if missing.type != BUNDLE:
                _guess(missing, guesses)
                has_members = any(isinstance(guesses[use].parents[use], ast.Attribute) for use in missing.uses)
                if not self.is_kernel and (missing.side == "outputs" or missing.type.rank or has_members):
                    missing.type = ANY
                self._know(missing.side, missing.name, missing.type)
        return found

    def _beside(self, side: Side, bundle: str) -> list[str]:
        """The names that exist on one side, or in one of its bundles."""
        paths = (name.rpartition(".") for its_side, name in self.declared if its_side == side)
        return [*(key for owner, _, key in paths if owner == bundle), *self.bundles.get(bundle, ())]

    def _note(self, side: Side, use: ast.Attribute, parents: Mapping[ast.AST, ast.AST]) -> None:
        name, declared, parent = use.attr, self.declared.get((side, use.attr)), parents[use]
        member = parent if self.is_kernel and isinstance(parent, ast.Attribute) else None
        is_array = member and member.attr != "shape" and getattr(parents[member], "slice", None)  # as `geo.rgb[i]` is
        is_bundle = member and (declared == BUNDLE or is_array or not _is_part(member))
        if not declared:
            missing = self.missing.setdefault((side, name), Missing(side, name))
            missing.uses.append(use)
            missing.type = BUNDLE if is_bundle else missing.type
        if not member or not is_bundle or declared not in (None, BUNDLE):
            return
        path = f"{name}.{member.attr}"
        if not declared or self._lacks(side, name, member.attr):
            self.missing.setdefault((side, path), Missing(side, path)).uses.append(member)

    def _lacks(self, side: Side, bundle: str, key: str) -> bool:
        """An input's attributes need no listing, and an output has those of the input with its name."""
        if (side, f"{bundle}.{key}") in self.declared:
            return False
        if ("inputs", bundle) not in self.declared:
            return True
        if key in self.bundles.get(bundle, [key]) or ("inputs", f"{bundle}.{key}") in self.declared:
            return False
        if side == "inputs":  # listing it would not make it arrive
            return bool(spelling.meant(key, self._beside(side, bundle)))
        return not _mentions(self.code, "inputs", f"{bundle}.{key}")


def _mentions(code: str, side: Side, name: str) -> bool:
    owners = "|".join(attributes.code_names(code, side))
    return bool(re.search(rf"(?<![\w.])({owners})\.{re.escape(name)}\b", text.bare(code)))


def _guess(missing: Missing, guesses: dict[ast.AST, Guesses]) -> None:
    key = missing.key
    is_output, ranks, elements, places = missing.side == "outputs", [0], [], []
    for first in missing.uses:
        local = guesses[first]
        for use in local.with_aliases(first):
            parent, value = local.parents[use], use
            ranks.append(local.array_rank(use))
            if isinstance(parent, ast.Subscript) and parent.value is use:
                at, value = indices(parent), parent
                row = local.parents[parent]
                if isinstance(row, ast.Subscript) and row.value is parent and not isinstance(row.slice, ast.Constant):
                    at, value = [*at, *indices(row)], row
                ranks.append(len(at))
                places.append(at)
            elif isinstance(parent, ast.Call) and ast.unparse(parent.func).startswith("wp.atomic_"):
                places.append(parent.args[1:-1])
            if value is not first or len(local.with_aliases(first)) == 1:
                elements.append(local.expected(value, value is not use))
            missing.is_factor |= _scales(local.parents[value])

    rank = min(max(*ranks, is_output), 4)
    words = key.lower().split("_")
    named = next((kind for pattern, kind in _BY_NAME.items() if re.fullmatch(pattern, words[-1])), None)
    if "." in missing.name and key in GEOMETRY:
        named = GEOMETRY[key].name
    seen = [element for element in elements if element]
    element = "vec4" if "vec4" in seen else next(filter(is_compound, seen), next(iter(seen), named or "float"))
    if missing.is_factor and not rank and element == "float" and (named or "").startswith("color"):
        element = str(named)  # as in `c * inputs.tint`
    if element in ("vec3", "vec4") and (rank == 2 or (named or "").startswith("color")) and named != "vec3":
        element = element.replace("vec", "color")
    missing.type = Type(element, rank if Type(element).is_numeric else 0)
    fixed = [
        [index.value for index in at if isinstance(index, ast.Constant) and isinstance(index.value, int)]
        for at in places
    ]
    if is_output and fixed and all(len(at) == rank for at in fixed):
        missing.shape = [max(axis) + 1 for axis in zip(*fixed, strict=True)]


def _scales(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in ("wp.cw_mul", "wp.cw_div", "wp.pow")
    return isinstance(getattr(node, "op", None), ast.Mult | ast.Div | ast.Pow | ast.FloorDiv | ast.Mod)


def create(graph: Graph, name: str, wanted: list[Missing], code: str) -> Graph:
    """Add the attributes to a node, or the parameters to a plain kernel, and fit its launch shape to the code."""
    if graph.spec(name, {}).signature:
        return _create_parameters(graph, name, wanted)
    before, outputs = indexing.launch_shape(graph, name), [missing for missing in wanted if missing.side == "outputs"]
    if outputs:
        graph = _without_unused_starter(graph, name, code)
    for missing in (missing for missing in wanted if missing.side == "inputs"):
        graph = attributes.add_attribute(graph, name, "inputs", missing.name, str(missing.type))
        graph = _with_value(graph, name, missing)
    if graph.nodes[name].kind is Kind.KERNEL and any(missing.type.rank for missing in wanted):
        graph = edits.set_keys(graph, name, dim=_launch_shape(graph, name, wanted, code, before))
    for missing in outputs:
        shape = _shape(graph.nodes[name], missing) if missing.type.rank else None
        declared = {"type": str(missing.type), "shape": shape} if shape else str(missing.type)
        graph = attributes.add_attribute(graph, name, "outputs", missing.name, declared)
    return graph


def _create_parameters(graph: Graph, name: str, wanted: list[Missing]) -> Graph:
    before = indexing.launch_shape(graph, name)
    for missing in wanted:
        declared = {"type": str(missing.type), "shape": missing.shape}
        graph = _with_value(parameters.add_attribute(graph, name, missing.side, missing.name, declared), name, missing)
    now, best = indexing.launch_shape(graph, name), _launch_shape(graph, name, wanted, graph.nodes[name].code, before)
    return graph if now in (None, best) else following.with_dim(graph, name, best)


def _launch_shape(graph: Graph, name: str, wanted: list[Missing], code: str, before: object) -> object:
    return indexing.best_launch_shape(graph, name, code, before, [missing.name for missing in wanted])


def _with_value(graph: Graph, name: str, missing: Missing) -> Graph:
    """Gives a new input a value, where 0 would be of no use and it has none."""
    if missing.side == "outputs" or "." in missing.name or missing.name in graph.nodes[name].input_values:
        return graph
    if missing.name in CORE[Kind.TIME].outputs and not is_compound(missing.type.name):  # it will be linked to the clock
        return graph
    return edits.set_value(graph, name, missing.name, _ONES.get(str(missing.type))) if missing.is_factor else graph


def _without_unused_starter(graph: Graph, name: str, code: str) -> Graph:
    """Removes a new node's sample output, which would be viewed first and may not suit the new launch shape."""
    (output,) = attributes.STARTER["outputs"]
    is_linked = any(f"{name}.{output}" in node.links.values() for node in graph.nodes.values())
    is_used = is_linked or output in graph.nodes[name].inputs or _mentions(code, "outputs", output)
    if is_used or list(graph.nodes[name].outputs) != [output]:
        return graph
    return attributes.remove_attribute(graph, name, "outputs", output)


def _shape(node: Table, output: Missing) -> Any:
    """Returns the shape to declare for an output, or None if the automatic one is right."""
    rank = output.type.rank
    arrays = [key for key, port in spec_of(node, {}).inputs.items() if port.type.rank == rank]
    if output.shape or rank == attributes.launch_rank(node) or output.name in arrays:
        return output.shape
    return next(iter(arrays), [LAUNCH_SIZES[rank]] * rank)
