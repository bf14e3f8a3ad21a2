"""A node's code as a kernel that plain Warp can launch, with the compiler's corrections but no other pass."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes import builtins, derivatives, lowering
from kernelgraph.compiler.passes.lowering import Attribute
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, cloned, expression, statements
from kernelgraph.export.warp_script.linker import OPERATORS
from kernelgraph.export.warp_script.listing import Listing
from kernelgraph.export.warp_script.modules import Module
from kernelgraph.export.warp_script.scopes import identifiers, is_binding, name_of, rename
from kernelgraph.export.warp_script.text import Namespace, one_line, warp_type
from kernelgraph.model.types import parse_type

# A kernel's parameters are the members of a C++ struct, under their own names.
_CPP_WORDS = """
    alignas alignof asm auto bitand bitor bool case catch char compl concept const consteval constexpr constinit
    decltype default delete do double enum explicit export extern false float friend goto inline int long mutable
    namespace new noexcept nullptr operator private protected public register requires short signed sizeof static struct
    switch template this throw true typedef typeid typename union unsigned using virtual void volatile xor
    linux unix wp NULL NAN INFINITY
""".split()  # noqa: SIM905


class Parameter(NamedTuple):
    declaration: ast.arg
    ports: dict[str, str]  # by the path in it: "" for the parameter itself, and such as ".pos" in a struct


class PlainKernel(NamedTuple):
    modules: dict[str, Module]
    name: str  # in its own module
    parameters: list[Parameter]


def plain_kernel(kernel_key: KernelKey, text: str | None, docs: Mapping[str, str], is_tiled: bool) -> PlainKernel:
    """`text` is all of a user's own code. `docs` describes each port, in the order that the parameters are to have."""
    unit, sources = Unit(kernel_key.as_written), kernel_key.sources
    tree, compute = unit.trees[NODE_MODULE], unit.compute
    _call_operators(unit)
    derivatives.supply_for_grad(unit.names)
    builtins.replace(unit.names)
    if unit.arguments.is_plain:
        parameters = [Parameter(each, unit.arguments.within(each.arg)) for each in compute.parameters]
    else:
        parameters = _flatten(unit, docs)
    _isolate(tree, compute, is_tiled)
    for function in unit.names.functions:
        _name_variables(function.tree, identifiers(unit.trees[function.module]))
        _transform(function.tree, _unquoted)
        function.tree.body.sort(key=lambda node: not _is_text(node))  # the docstring stays first
    if text is None:
        _inline_types(tree)

    modules = {
        name: Module(unit.trees[name], [Listing(code, sources.start_of(name))]) for name, code in sources.modules
    }
    shared = Listing(sources.shared, sources.start_of(None))  # type: ignore[arg-type]
    tree.body[:0] = statements("import warp as wp")
    modules[NODE_MODULE] = Module(tree, [Listing(text or sources.own), shared])
    return PlainKernel(modules, compute.tree.name, parameters)


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def _unquoted(node: ast.AST) -> None:
    """The linker has to see the names in an annotation."""
    if isinstance(node, ast.arg) and isinstance(node.annotation, ast.Constant):
        node.annotation = expression(str(node.annotation.value), node.lineno)


def _transform(tree: ast.AST, change: Callable[[Any], Any]) -> None:
    """Offers each node, inner ones first. None leaves it as it is."""

    class Transform(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            return change(node := self.generic_visit(node)) or node

    Transform().visit(tree)


def _call_operators(unit: Unit) -> None:
    """A helper that replaces an operator is called by name, or it would replace that in the other nodes too."""

    def called(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.BinOp(left, op, right) if unit.types.callees(node):
                return expression(f"{OPERATORS[type(op)]}(A, B)", node.lineno, A=left, B=right)
            case ast.AugAssign(target, op, value) if unit.types.callees(node):
                vars(old := cloned(target))["ctx"] = ast.Load()
                call = expression(f"{OPERATORS[type(op)]}(A, B)", node.lineno, A=old, B=value)
                return ast.copy_location(ast.Assign([target], call), node)
        return None

    for function in unit.names.functions:
        _transform(function.tree, called)


def _flatten(unit: Unit, docs: Mapping[str, str]) -> list[Parameter]:
    """Gives the kernel a parameter for each attribute that it mentions, in place of `inputs` and `outputs`."""
    key, tree, compute = unit.kernel_key, unit.trees[NODE_MODULE], unit.compute.tree
    direct = tuple(replace(attribute, texture="") for attribute in key.attributes)  # a script passes no id for one
    lowering.pass_directly(tree, unit.compute, unit.names, direct, unit.arguments)
    compute.args.args = []
    mentioned, by_port = identifiers(compute), {attribute.port: attribute for attribute in key.attributes}
    passed = [by_port[port] for port in docs if by_port[port].variable in mentioned and not by_port[port].constant]
    aliases = {attribute: alias for attribute in passed if (alias := _drop_alias(compute, attribute))}
    taken = identifiers(ast.Module(compute.body, []))
    namespace, names, parameters = Namespace([*taken, *_CPP_WORDS]), {}, []
    for attribute in passed:
        word = attribute.name.replace(".", "_")
        has_twin = attribute.side == "outputs" and by_port.get(f"inputs.{attribute.name}") in passed
        wishes = [*[word] * (not has_twin), f"{word}_{attribute.side.removesuffix('puts')}"]
        names[attribute.variable] = name = aliases.get(attribute) or namespace.claim(*wishes)
        (declaration,) = lowering.arguments([f"{name}: {_annotation(attribute)}"], unit.compute).args
        declaration.type_comment = one_line(docs[attribute.port])
        parameters.append(Parameter(declaration, {"": attribute.port}))
    compute.args.args = [parameter.declaration for parameter in parameters]
    _rename_all(compute, names)
    _tidy_preamble(tree, key.attributes)
    return parameters


def _annotation(attribute: Attribute) -> str:
    if attribute.texture:
        return f"wp.{attribute.texture.title()}"
    element, rank = warp_type(parse_type(attribute.element).element), attribute.rank
    return f"wp.array{f'{rank}d' * (rank > 1)}[{element}]" if rank else element


def _drop_alias(kernel: ast.FunctionDef, attribute: Attribute) -> str | None:
    """Removes a line such as `u = inputs.u`, if the parameter can be called `u` itself."""
    nodes, name = [node for statement in kernel.body for node in ast.walk(statement)], attribute.name.replace(".", "_")
    is_copy = not attribute.rank and [name_of(node) for node in nodes].count(attribute.variable) > 1  # it may change
    if is_copy or name in _CPP_WORDS or sum(is_binding(node) and name_of(node) == name for node in nodes) != 1:
        return None
    for statement in kernel.body[:-1]:
        if ast.unparse(statement) == f"{name} = {attribute.variable}":
            kernel.body.remove(statement)
            return name
    return None


def _tidy_preamble(tree: ast.Module, attributes: Sequence[Attribute]) -> None:
    """Plain names and literals for the static inputs, and for the structs of code that uses `inputs` whole."""
    namespace = Namespace(identifiers(tree))
    names = {a.variable: namespace.claim(a.name.replace(".", "_").upper()) for a in attributes if a.constant}
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name.startswith(PREFIX):
            names[node.name] = namespace.claim(node.name.removeprefix(PREFIX).title().replace("_", ""))
    _rename_all(tree, names)
    annotations = {(each.name.rpartition(".")[2], each.annotation): _annotation(each) for each in attributes}

    def plainer(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Call(ast.Name("float"), [ast.Constant(str(number))]) if number[-1].isdigit():
                return expression(number, 0)
            case ast.AnnAssign(ast.Name(name), annotation) if text := annotations.get((name, ast.unparse(annotation))):
                node.annotation = expression(text, 0)
        return None

    for node in (node for node in tree.body if not node.lineno):
        _transform(node, plainer)


def _rename_all(tree: ast.AST, names: Mapping[str, str]) -> None:
    for node in ast.walk(tree):
        if (name := name_of(node)) in names:
            rename(node, names[str(name)])


def _name_variables(function: ast.FunctionDef, taken: set[str]) -> None:
    """Those that the corrections added, such as `_kg_part_12_4`, get plain names."""
    bound = dict.fromkeys(str(name_of(node)) for node in ast.walk(function) if is_binding(node))
    namespace = Namespace(taken)
    words = {name: re.sub(r"[_\d]+$", "", name.replace(PREFIX, "_"))[1:] for name in bound if name.startswith(PREFIX)}
    _rename_all(function, {name: namespace.claim(word) for name, word in words.items()})


def _isolate(tree: ast.Module, compute: Function, is_tiled: bool) -> None:
    """Warp compiles a file's kernels together, with the same options and block size. These need their own."""
    keywords = {"module": expression('"unique"', 0)} if is_tiled else {}
    for statement in list(tree.body):
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(_, "set_module_options"), [options], [])):
                tree.body.remove(statement)
                earlier = keywords.get("module_options")
                options = expression("A | B", 0, A=earlier, B=options) if earlier else options
                keywords |= {"module": expression('"unique"', 0), "module_options": options}
    if keywords:
        old = compute.tree.decorator_list[-1]
        given = {str(each.arg): each.value for each in getattr(old, "keywords", ())}
        arguments = [ast.keyword(name, value) for name, value in (given | keywords).items()]
        compute.tree.decorator_list[-1] = ast.Call(getattr(old, "func", old), [], arguments)
        if "module_options" in keywords:  # which may name constants that are set below the kernel
            tree.body.sort(key=lambda node: node is compute.tree)


def _inline_types(tree: ast.Module) -> None:
    """A library node's `T` and `Scalar`, which are other types in other nodes."""
    types: dict[str, str] = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name("T" | "Scalar" as name)], ast.Attribute() as value):
                types[name] = re.sub(r"^wp\.(float|int)32$", r"\1", ast.unparse(value))

    def inlined(node: ast.AST) -> ast.AST | None:
        is_type = isinstance(node, ast.Name) and node.id in types and not is_binding(node)
        return expression(types[str(name_of(node))], 0) if is_type else None

    _transform(tree, inlined)
