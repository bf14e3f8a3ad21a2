"""Guesses types in a kernel, from an expression's operands and from where it is used."""

import ast
import re
from collections.abc import Iterator

from kernelgraph.editor.code.reference import Signature, signatures
from kernelgraph.model.types import ALIASES, ELEMENTS, Type

_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
_STRUCTURES = {"mesh_": "mesh", "hash_grid_": "hashgrid", "volume_": "volume", "bvh_": "bvh", "texture_": "texture"}
SWIZZLE = re.compile(r"[xyzw]{1,4}|[rgba]{1,4}")
_GENERIC = {"Vector": "vec3", "Quaternion": "quat", "Matrix": "mat33", "Transformation": "transform"}


def _element(annotation: str) -> str | None:
    name = annotation.removeprefix("wp.")
    return name if name in ELEMENTS else ALIASES.get(name)


def is_compound(element: str | None) -> bool:
    return element is not None and Type(element).is_numeric and bool(ELEMENTS[element].shape)


def _widest(*elements: str | None) -> str | None:
    """Returns the element type of arithmetic on these."""
    order = ("color4", "vec4", "color", "vec", "quat", "mat", "double", "float", "")
    return next((element for start in order for element in elements if element and element.startswith(start)), None)


def _says_nothing(operand: ast.expr, is_element: bool) -> bool:
    """About the type of the other operand. People write 2 for 2.0, and add 0.1 to the colours of a picture."""
    return isinstance(operand, ast.Constant) and (is_element or isinstance(operand.value, int))


def indices(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


class Guesses:
    """Guesses the types in one function, as names of element types. An array counts as its element type."""

    def __init__(self, function: ast.FunctionDef, known: dict[str, Type], code: str) -> None:
        """`known` has attributes, by how the function writes them. `code` defines the functions that it can call."""
        self.known, self.code = known, code
        self.parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}
        self._names = sorted((n for n in self.parents if isinstance(n, ast.Name)), key=lambda name: name.lineno)
        self._parameters = {a.arg: ast.unparse(a.annotation) for a in function.args.args if a.annotation}
        self._following: set[str] = set()  # the variables under way, which must not lead back to themselves

    def with_aliases(self, node: ast.expr) -> list[ast.expr]:
        """Returns an expression and, if it is assigned to a variable, that variable's uses."""
        match self.parents[node]:
            case ast.Assign([ast.Name(variable)], value) if value is node:
                return [node, *(n for n in self._names if n.id == variable and isinstance(n.ctx, ast.Load))]
        return [node]

    def inferred(self, node: ast.expr) -> str | None:
        """Infers an expression's type from its operands."""
        match node:
            case ast.Constant(value):
                return _element(type(value).__name__)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return "bool"
            case ast.UnaryOp(_, operand):
                return self.inferred(operand)
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                return _widest(self.inferred(left), self.inferred(right))
            case ast.Attribute() | ast.Name() if kind := self.known.get(ast.unparse(node)):
                return kind.name if kind.is_numeric else None
            case ast.Subscript(ast.Attribute(_, "shape")):
                return "int"
            case ast.Subscript(base) if self._is_array(base):
                return self.inferred(base)
            case ast.Attribute(_, letters) if letters[1:] and SWIZZLE.fullmatch(letters):
                return f"vec{len(letters)}"
            case ast.Attribute(base, "x" | "y" | "z" | "w" | "r" | "g" | "b" | "a") | ast.Subscript(base):
                whole = self.inferred(base)
                return _element(ELEMENTS[whole].dtype.name) if whole and is_compound(whole) else None
            case ast.Attribute(ast.Name("wp")):
                return "float"
            case ast.Call():
                return self._returned(node)
            case ast.Name(variable) if variable not in self._following:
                self._following.add(variable)
                found = next(filter(None, map(self.inferred, self.values(variable))), None)
                self._following.remove(variable)
                return _element(self._parameters.get(variable, "")) or found
        return None

    def values(self, variable: str) -> Iterator[ast.expr]:
        """All that is assigned to a variable."""
        for name in self._names:
            if name.id == variable and isinstance(name.ctx, ast.Store):
                match self.parents[name]:
                    case ast.Assign(_, value):
                        yield value
                    case ast.Tuple(names) as targets if isinstance(assignment := self.parents[targets], ast.Assign):
                        values = assignment.value
                        is_paired = isinstance(values, ast.Tuple) and len(values.elts) == len(names)
                        yield values.elts[names.index(name)] if isinstance(values, ast.Tuple) and is_paired else values
                    case ast.For():
                        yield ast.Constant(0)

    def _is_array(self, node: ast.expr) -> bool:
        values = [node, *(self.values(node.id) if isinstance(node, ast.Name) else ())]
        return any(self.known.get(ast.unparse(value), Type("")).rank for value in values)

    def _overloads(self, call: ast.Call) -> list[Signature]:
        name = ast.unparse(call.func)
        found = signatures(name, self.code) or signatures(f"wp.{name}")
        return [signature for signature in found if len(signature.types) >= len(call.args)]

    def _returned(self, call: ast.Call) -> str | None:
        name = ast.unparse(call.func)
        if element := "int" if name in ("wp.tid", "len") else _element(name):
            return element
        widest = _widest(*map(self.inferred, call.args))
        if name.removeprefix("wp.") == "distance":
            return "float"
        for signature in self._overloads(call):
            if any(kind.startswith(tuple(_GENERIC)) for kind in signature.types) and not is_compound(widest):
                continue
            if element := _element(signature.returns):
                return element
            if signature.returns.startswith("Vector") and widest and not widest.startswith(("vec", "color")):
                return "vec3"
            if signature.returns in ("Scalar", "Float") and signature.returns not in signature.types:
                return "float"  # as a length or a dot product is
        return widest

    def expected(self, node: ast.expr, is_element: bool) -> str | None:
        """Infers an expression's type from its context. `is_element` says that it is read from an array."""
        match parent := self.parents[node]:
            case ast.Attribute(_, letters) if SWIZZLE.fullmatch(letters):
                return ("vec" if letters[0] in "xyzw" else "color") + ("4" if set(letters) & set("wa") else "3")
            case ast.Subscript(base, ast.Constant(3)) if base is node:
                return "vec4"
            case ast.Subscript(base):
                return "vec3" if base is node else "int"
            case ast.Tuple() if isinstance(self.parents[parent], ast.Subscript):
                return "int"
            case ast.If(test) | ast.While(test) | ast.IfExp(test) if test is node:
                return "bool"
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return "bool"
            case ast.UnaryOp() | ast.IfExp():
                return self.expected(parent, is_element)
            case ast.Compare(left, _, [right, *_]):
                other = right if node is left else left
                return None if isinstance(other, ast.Constant) else self.inferred(other)
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                other = right if node is left else left
                beside = self.inferred(other)
                if _says_nothing(other, is_element) and isinstance(op, _ARITHMETIC):
                    return self.expected(parent, is_element) if isinstance(parent, ast.expr) else None
                scales = isinstance(op, ast.Mult | ast.Div)
                if beside and (not scales or beside in ("int", "double")):
                    return beside
                if is_compound(beside):
                    return "vec3" if beside == "mat33" else "float"
                could_be_vector = not scales or (is_element and not (isinstance(op, ast.Div) and node is right))
                return self.expected(parent, is_element) if could_be_vector and isinstance(parent, ast.expr) else None
            case ast.Assign([target], value) if target is node:
                return self.inferred(value)
            case ast.Assign([ast.Name(variable)]) if variable not in self._following:
                self._following.add(variable)
                found = _widest(*(self.expected(use, is_element) for use in self.with_aliases(node)[1:]))
                self._following.remove(variable)
                return found
            case ast.Assign([ast.Subscript() as target]):
                return self.inferred(target)
            case ast.Call(_, arguments) if node in arguments:
                return self._parameter(parent, arguments.index(node), is_element)
        return None

    def _parameter(self, call: ast.Call, position: int, is_element: bool) -> str | None:
        name = ast.unparse(call.func).removeprefix("wp.")
        if name in ("range", "float", "int"):
            return "float" if name == "int" else "int"
        if name.startswith("atomic_"):
            last = len(call.args) - 1
            return "int" if 0 < position < last else self.inferred(call.args[last - position])
        if not position and (structure := next((v for k, v in _STRUCTURES.items() if name.startswith(k)), None)):
            return structure
        if _element(name):
            return "int" if name.endswith("i") else "float"
        overloads = self._overloads(call)
        kinds = {signature.types[position] for signature in overloads}
        for other, argument in enumerate(call.args):
            is_twin = other != position and all(s.types[other] == s.types[position] for s in overloads)
            if overloads and is_twin and _says_nothing(argument, is_element):
                return self.expected(call, is_element)
            if overloads and is_twin and (element := self.inferred(argument)):
                return element
        elements = {_element(re.sub(r".*array.*?(?:dtype=|\[)([\w.]+).*", r"\1", kind)) for kind in kinds}
        if len(elements) == 1 and None not in elements:
            return elements.pop()
        families = {_GENERIC.get(kind.partition("[")[0]) for kind in kinds}
        if kinds and None not in families:
            return _widest(*families)
        return self.expected(call, is_element) if is_element and name in ("lerp", "mix") and position < 2 else None

    def array_rank(self, node: ast.expr) -> int:
        """The rank that an expression must have, where it is used whole."""
        match parent := self.parents[node]:
            case ast.Attribute(_, "shape"):
                axis = getattr(getattr(self.parents[parent], "slice", None), "value", 0)
                return axis + 1 if isinstance(axis, int) else 1
            case ast.Call(function, arguments) if node in arguments:
                if ast.unparse(function).startswith("wp.atomic_") and node is arguments[0]:
                    return max(len(arguments) - 2, 1)
                for signature in self._overloads(parent)[:1]:
                    if "array" in (kind := signature.types[arguments.index(node)].lower()):
                        return int(rank[1]) if (rank := re.search(r"(?:array|ndim=)(\d)", kind)) else 1
                return int(ast.unparse(function) == "len")
        return 0
