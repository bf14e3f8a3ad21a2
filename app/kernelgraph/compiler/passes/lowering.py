"""The pass that gives a kernel one parameter for each port, in place of its own and of the members of its structs."""

import ast
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass

from kernelgraph.compiler import device
from kernelgraph.compiler.reading.arguments import Arguments
from kernelgraph.compiler.reading.callees import changed_arguments, changes_arguments
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, expression, statements
from kernelgraph.model.signature.builtins import is_builtin
from kernelgraph.model.types import Type, parse_type
from kernelgraph.model.values import Array

IMPORT = f"import warp as {PREFIX}wp"
_STRUCTS = {"inputs": "Inputs", "outputs": "Outputs"}
# What a pass may mention without importing it: `_kg_checks` is `device.checks`, and so on.
_MODULES = {f"{PREFIX}wp": "warp"} | {
    PREFIX + module.name: f"{device.__name__}.{module.name}" for module in pkgutil.iter_modules(device.__path__)
}


@dataclass(frozen=True, order=True)
class Attribute:
    side: str
    name: str  # "geo.points" in a bundle
    element: str  # Warp's name for it
    rank: int
    constant: str | None = None  # the source of a static input's value
    texture: str = ""  # of a texture's id, the function in `device.textures` that gives the texture

    @classmethod
    def of(cls, side: str, name: str, kind: Type, static: Array | None = None) -> "Attribute":
        if kind.name.startswith("texture"):
            return cls(side, name, "uint64", 0, texture=kind.name)
        element = kind.element.warp
        if static is None:
            return cls(side, name, element, kind.rank)
        numbers = ", ".join(f"float('{n}')" if isinstance(n, float) else str(n) for n in static.ravel().tolist())
        plain = element in ("bool", "int32", "float32")
        return cls(side, name, element, 0, numbers if plain else f"{kind.element.source(f'{PREFIX}wp')}({numbers})")

    @property
    def port(self) -> str:
        return f"{self.side}.{self.name}"

    @property
    def variable(self) -> str:
        return f"{PREFIX}{self.side}_{self.name.replace('.', PREFIX)}"

    @property
    def expression(self) -> str:
        """What the user's code gets."""
        return f"{PREFIX}textures.{self.texture}({self.variable})" if self.texture else self.variable

    @property
    def dtype(self) -> str:
        return "bool" if self.element == "bool" else parse_type(self.element).element.source(f"{PREFIX}wp")

    @property
    def annotation(self) -> str:
        return f"{PREFIX}wp.array(dtype={self.dtype}, ndim={self.rank})" if self.rank else self.dtype


def pass_directly(
    tree: ast.Module, compute: Function, names: Names, attributes: tuple[Attribute, ...], given: Arguments
) -> None:
    """Replace `x` or `inputs.x` by a variable: an argument of the kernel, or a constant if it is static.

    Struct members cannot be given to tile operations. A struct remains only if the code uses it whole.
    """
    by_port = {attribute.port: attribute for attribute in attributes}
    changed = list(_changed(compute, names)) if given.is_plain else []
    prologue = []
    for parameter, path in zip(compute.parameters, given.parameters, strict=True):
        name, members = parameter.arg, {part: by_port[port] for part, port in given.within(path).items()}
        variables = _Variables(name, members)
        # Later passes take an argument to keep its value, so one that the code changes is copied.
        copies = [name + part for part, member in members.items() if not member.rank]
        if name in changed or any(f"{place}.".startswith(f"{copy}.") for place in changed for copy in copies):
            variables.used_whole = True
        else:
            variables.visit(ast.Module(compute.tree.body, []))
        if variables.used_whole:
            struct = ast.unparse(parameter.annotation or parameter).strip("'") if given.is_plain else _STRUCTS[path]
            prologue += [f"{name} = {struct}()"] * (path in given.structs)
            prologue += [
                f"{name}{part} = {m.expression if given.is_plain else m.variable}" for part, m in members.items()
            ]
    compute.tree.body[:0] = statements("\n".join(prologue), compute.tree.lineno)
    compute.tree.args = arguments([f"{a.variable}: {a.annotation}" for a in attributes if not a.constant], compute)
    _keep_in_module(tree, compute)
    if not given.is_plain:
        _supply_structs(tree, compute, names, by_port, given)
    constants = [f"{a.variable} = {PREFIX}wp.constant({a.constant})" for a in attributes if a.constant]
    tree.body[:0] = statements("\n".join(constants))


def add_imports(name: str, tree: ast.Module) -> None:
    """Those that the passes' code needs in a module, and `wp`, which a node's own code is given."""
    mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imports = [f"import {module} as {alias}" for alias, module in _MODULES.items() if alias in mentioned]
    tree.body[:0] = statements("\n".join(imports + ["import warp as wp"] * (name == NODE_MODULE)))
    tree.body.sort(key=lambda node: getattr(node, "module", None) != "__future__")  # Python wants those first


def _changed(function: Function, names: Names) -> Iterator[str]:
    """The places that it may set, with a dot for an index: `v.` for `v[0]`."""
    for node in ast.walk(function.tree):
        places = [node] if isinstance(getattr(node, "ctx", None), ast.Store) else []
        if isinstance(node, ast.Call) and is_builtin(names.resolve(node.func, function)):
            places += changed_arguments(node, function, names)
        elif isinstance(node, ast.Call) and changes_arguments(node, function, names):
            places += [*node.args, *(keyword.value for keyword in node.keywords)]
        yield from (ast.unparse(place).replace("[", ".") for place in places)


def _keep_in_module(tree: ast.Module, compute: Function) -> None:
    """The kernel must be `compute` in the module that holds its fault record, which therefore takes its options."""
    compute.tree.name = "compute"
    for decorator in (each for each in compute.tree.decorator_list if isinstance(each, ast.Call)):
        for options in (keyword.value for keyword in decorator.keywords if keyword.arg == "module_options"):
            tree.body += statements(f"{PREFIX}wp.set_module_options(OPTIONS or {{}})", options.lineno, OPTIONS=options)
        decorator.keywords = [k for k in decorator.keywords if k.arg not in ("module", "module_options", "name")]


def _supply_structs(
    tree: ast.Module, compute: Function, names: Names, attributes: dict[str, Attribute], given: Arguments
) -> None:
    """Defines `Inputs` and `Outputs` if the code still names them. A helper that takes one gets aliases."""
    for function in (function for function in names.functions if function is not compute):
        hints = {p.arg: ast.unparse(p.annotation) for p in function.parameters if p.annotation}
        for name, side in ((name, side) for name in hints for side in _STRUCTS if hints[name] == _STRUCTS[side]):
            variables = _Variables(name, {part: attributes[port] for part, port in given.within(side).items()})
            variables.visit(function.tree)
            aliases = [f"{m.variable} = {name}.{m.name}" for m in sorted(variables.used) if not m.constant]
            function.tree.body[:0] = statements("\n".join(aliases), function.tree.lineno)
    mentioned, classes = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}, []
    for side, struct in _STRUCTS.items():
        if struct in mentioned:
            types = {port: attribute.annotation for port, attribute in attributes.items()}
            for path in (*sorted(bundle for bundle in given.structs if bundle.startswith(f"{side}.")), side):
                types[path] = struct if path == side else PREFIX + path.replace(".", "_")
                classes += _struct(path, types)
    tree.body[:0] = statements("\n".join(classes))


def _struct(path: str, types: dict[str, str]) -> list[str]:
    """The class for `inputs`, `outputs` or a bundle. `types` has its name, and the types of its members."""
    fields = [
        f"    {port.rpartition('.')[2]}: {kind}" for port, kind in types.items() if port.rpartition(".")[0] == path
    ]
    return [f"@{PREFIX}wp.struct", f"class {types[path]}:", *(fields or ["    pass"])]


def arguments(declarations: list[str], function: Function) -> ast.arguments:
    (model,) = statements(f"def f({', '.join(declarations)}): pass", function.tree.lineno)
    assert isinstance(model, ast.FunctionDef)
    return model.args


class _Variables(ast.NodeTransformer):
    """`members` are by what follows the parameter's name, as `Arguments.within` has them."""

    def __init__(self, parameter: str, members: dict[str, Attribute]) -> None:
        self.parameter = parameter
        self.members = {parameter + part: member for part, member in members.items()}
        self.used: set[Attribute] = set()
        self.used_whole = False

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> ast.AST:
        if member := self.members.get(text := node.id if isinstance(node, ast.Name) else ast.unparse(node)):
            self.used.add(member)
            if member.texture:
                return ast.copy_location(expression(member.expression, node.lineno), node)
            return ast.copy_location(ast.Name(member.variable, node.ctx), node)
        self.used_whole |= text == self.parameter
        return self.generic_visit(node)

    visit_Name = visit_Attribute
