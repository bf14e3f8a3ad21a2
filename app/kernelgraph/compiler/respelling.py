"""How Warp spells what shading languages and NumPy allow: mixed numbers, arithmetic on vectors, swizzles, `mix`.

Each rule makes one step. Its result may be refused in turn, and is then given to the rules again.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from kernelgraph.compiler.reading.types import Types, WarpType

Code: TypeAlias = ast.expr | ast.stmt

HOLES = "abcde"
# By name and number of arguments, with the meanings that they have in GLSL and VEX.
FOREIGN = {
    ("mix", 3): "wp.lerp(a, b, c)",
    ("fit", 5): "wp.lerp(d, e, wp.clamp((a - b) / (c - b), 0.0, 1.0))",
    ("fit01", 3): "wp.lerp(b, c, wp.clamp(a, 0.0, 1.0))",
    ("efit", 5): "wp.lerp(d, e, (a - b) / (c - b))",
    ("saturate", 1): "wp.clamp(a, 0.0, 1.0)",
    ("fract", 1): "a - wp.floor(a)",
    ("distance", 2): "wp.length(a - b)",
    ("step", 2): "float(b >= a)",
}
NOISES = {"noise": 1, "curlnoise": 1, "pnoise": 2}  # the fewest arguments after the seed
SWIZZLE = r"[xyzw]{1,4}|[rgba]{1,4}"
_OF_FLOATS = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh exp log log2 log10 sqrt cbrt pow floor ceil round rint trunc frac "
    "degrees radians smoothstep lerp"
)
FOR_NUMBERS = {*_OF_FLOATS.split(), "clamp", "mod", "step"}
_NEED_FLOATS = {*_OF_FLOATS.split(), "length", "normalize"}
_FOR_VECTORS = {"min", "max", "dot", "cross", "cw_mul", "cw_div", "length", "normalize"}
_SUFFIXES = {"float64": "d", "float32": "", "float16": "h", "int32": "i"}  # the widest first
_FLOAT = WarpType("scalar", "float32")
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}


@dataclass(frozen=True)
class Change:
    node: Code
    template: str  # what takes its place, with `a`, `b` and so on for the operands
    operands: Sequence[ast.expr] = ()
    name: str = ""  # for a helper function, should the template be too long or repeat some work


def spelled(kind: WarpType) -> str:
    if kind.family == "scalar":
        return {"float32": "float", "int32": "int"}.get(kind.name, f"wp.{kind.name}")
    if kind.family == "vector" and kind.name in _SUFFIXES and kind.shape[0] in (2, 3, 4):
        return f"wp.vec{kind.shape[0]}{_SUFFIXES[kind.name]}"
    if kind.family == "quaternion":
        return f"wp.quat{_SUFFIXES[kind.name]}"
    return f"wp.types.vector({kind.shape[0]}, wp.{kind.name})"


def called(node: ast.AST) -> str:
    """The name of the function in a call with plain arguments, with or without `wp.`."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("wp" | "warp"), name), arguments, []):
            return "" if any(isinstance(argument, ast.Starred) for argument in arguments) else name
    return ""


class Rules:
    def __init__(self, function: ast.stmt, types: Types, own: dict[str, ast.stmt]) -> None:
        """`own` has what the user's code defines, by name."""
        self.types, self.own = types, own
        assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
        latest_first = sorted(assignments, key=lambda node: -node.lineno)
        self.starts = {ast.unparse(node.targets[0]): node.value for node in latest_first}

    def type_of(self, node: ast.expr) -> WarpType | None:
        """None unless Warp has read it, and found one type."""
        if len(kinds := self.types.of(node)) == 1:
            return next(iter(kinds))
        match node:
            case ast.Name(name, ast.Store()) if name in self.starts:
                return self.type_of(self.starts[name])
            case ast.Attribute(base, "x" | "y" | "z" | "w", ast.Store()) if whole := self.type_of(base):
                return whole.element
        return None

    def _types_of(self, nodes: Sequence[ast.expr]) -> list[WarpType]:
        """Empty unless each is known, and is made of numbers."""
        kinds = [kind for kind in map(self.type_of, nodes) if kind]
        is_numeric = all(kind.family in ("scalar", "vector", "matrix", "quaternion") for kind in kinds)
        return kinds if is_numeric and len(kinds) == len(nodes) else []

    def foreign(self, call: ast.Call) -> list[Change]:
        if not self._types_of(call.args):
            return []
        template = FOREIGN[name := called(call), len(call.args)]
        compared = self._by_component(call, template, call.args, name) if name == "step" else []
        return self._promoted(call.args, "float32") or compared or [Change(call, template, call.args, name)]

    def refused(self, node: ast.AST) -> list[Change]:
        """The changes for a node that Warp has not got past, if it is a known mistake."""
        if isinstance(node, ast.expr) and self.types.sightings(node):
            return []
        match node:
            case ast.Attribute(base, letters, context) if indices := self._components(node):
                if len(indices) == 1 and letters in "rgba":
                    return [Change(node, f"a.{'xyzw'[indices[0]]}", [base])]
                if len(indices) > 1 and isinstance(context, ast.Load):
                    parts = [f"a.{'xyzw'[index]}" for index in indices]
                    return [Change(node, _vector(self._types_of([base])[0], parts), [base], letters)]
            case ast.BinOp(left, op, right) if type(op) in _SIGNS:
                least = "float32" if isinstance(op, ast.Pow) else ""
                return self._promoted([left, right], least) or self._operator(node, _SIGNS[type(op)], [left, right])
            case ast.IfExp(_, body, other):
                return self._promoted([body, other]) or self._spread([body, other])
            case ast.Call():
                return self._call(node)
            case ast.Assign([ast.Attribute() as target], value) if len(indices := self._components(target)) > 1:
                return self._stored_in_part(target, indices, value)
            case ast.Assign([target], value):
                return self._stored(target, value)
            case ast.AugAssign(target, op, value) if type(op) in _SIGNS:
                return self._updated(node, target, _SIGNS[type(op)], value)
        return []

    def made_variable(self, name: str) -> list[Change]:
        """For a variable that starts as a number, which Warp takes for a constant that no loop can change."""
        start = self.starts.get(name)
        kind = start and self.type_of(start)
        return [Change(start, f"{spelled(kind)}(a)", [start])] if start and kind and _is_number(start) else []

    # Whole numbers among floats, and numbers among vectors

    def _promoted(self, operands: Sequence[ast.expr], least: str = "") -> list[Change]:
        """Converts operands to the widest float among them or, if they have none, to `least`."""
        scalars = {kind.name for kind in self._types_of(operands)}
        scalar = next((name for name in _SUFFIXES if name in scalars and "float" in name), least)
        return [change for node in operands for change in self._converted(node, scalar)] if scalars and scalar else []

    def _converted(self, node: ast.expr, scalar: str) -> Iterator[Change]:
        kind = self.type_of(node)
        if not kind or kind.name == scalar or kind.family not in ("scalar", "vector"):
            return
        is_whole = "int" in kind.name
        match node:
            case ast.Constant(int(value)) if is_whole and scalar == "float32":
                yield Change(node, f"{value}.0")
            case ast.UnaryOp(ast.USub(), operand) if is_whole and self.type_of(operand):
                yield from self._converted(operand, scalar)
            case ast.BinOp(left, _, right) if is_whole and _divides(node):  # float(1 / 2) would be 0
                yield from self._converted(left, scalar)
                yield from self._converted(right, scalar)
            case _:
                yield Change(node, f"{spelled(replace(kind, name=scalar))}(a)", [node])

    def _vector_among(self, operands: Sequence[ast.expr]) -> WarpType | None:
        """The type of the vectors among some operands, if there is one and the rest are numbers."""
        others = {kind for kind in self._types_of(operands) if kind.family != "scalar"}
        return others.pop() if [kind.family for kind in others] == ["vector"] else None

    def _spread(self, operands: Sequence[ast.expr]) -> list[Change]:
        """Makes a vector of each number."""
        vector = self._vector_among(operands)
        numbers = [node for node in operands if self.type_of(node) != vector]
        return [Change(node, f"{spelled(vector)}(a)", [node]) for node in numbers] if vector else []

    def _by_component(self, node: Code, template: str, operands: Sequence[ast.expr], name: str) -> list[Change]:
        """`template` is for numbers."""
        if not (vector := self._vector_among(operands)):
            return []
        holes = "".join(hole for hole, kind in zip(HOLES, self._types_of(operands), strict=False) if kind == vector)
        parts = [re.sub(rf"\b[{holes}]\b", rf"\g<0>[{index}]", template) for index in range(vector.shape[0] or 0)]
        return [Change(node, _vector(vector, parts), operands, name)]

    def _operator(self, node: ast.BinOp, sign: str, operands: list[ast.expr]) -> list[Change]:
        if sign in ("+", "-"):
            return self._spread(operands)
        if sign in ("*", "/"):
            is_pair = self._vector_among(operands) and not self._spread(operands)
            return [Change(node, f"wp.cw_{'mul' if sign == '*' else 'div'}(a, b)", operands)] if is_pair else []
        return self._by_component(node, f"a {sign} b", operands, {"**": "pow", "%": "mod", "//": "floordiv"}[sign])

    # Calls

    def _call(self, call: ast.Call) -> list[Change]:
        name, arguments = called(call), call.args
        if isinstance(call.func, ast.Name) and name in self.own:
            return self._own_call(self.own[name], arguments)
        if name in NOISES:
            return self._seeded(call, NOISES[name])
        if name == "where":
            return self._promoted(arguments[1:]) or self._spread(arguments[1:])
        if found := re.fullmatch(r"(?:vec([234])|quat)([fd]?)", name):
            return self._constructed(call, int(found[1] or 4), "float64" if found[2] == "d" else "float32")
        if name not in FOR_NUMBERS | _FOR_VECTORS or not 0 < len(arguments) <= 3:
            return []
        if promoted := self._promoted(arguments, "float32" if name in _NEED_FLOATS else ""):
            return promoted
        if name in ("min", "max") or (name == "lerp" and not self._vector_among(arguments[2:])):
            return self._spread(arguments[:2])
        if name == "clamp" and len(arguments) == 3 and self._vector_among(arguments):
            return [Change(call, "wp.min(wp.max(a, b), c)", arguments)]
        template = f"wp.{name}({', '.join(HOLES[: len(arguments)])})"
        return self._by_component(call, template, arguments, name) if name in FOR_NUMBERS else []

    def _constructed(self, call: ast.Call, size: int, scalar: str) -> list[Change]:
        if converted := [change for argument in call.args for change in self._converted(argument, scalar)]:
            return converted
        parts = []
        for hole, kind in zip(HOLES, self._types_of(call.args), strict=False):
            parts += [f"{hole}[{index}]" for index in range(kind.shape[0] or 0)] if kind.shape else [hole]
        template = f"wp.{called(call)}({', '.join(parts)})"
        return [Change(call, template, call.args, f"{called(call)}_of")] if len(call.args) < len(parts) == size else []

    def _own_call(self, helper: ast.stmt, arguments: list[ast.expr]) -> list[Change]:
        parameters = helper.args.args if isinstance(helper, ast.FunctionDef) else []
        return [
            change
            for parameter, argument in zip(parameters, arguments, strict=False)
            if ast.unparse(parameter).partition(": ")[2] in ("float", "wp.float32")
            if (kind := self.type_of(argument)) and kind.family == "scalar" and "int" in kind.name
            for change in self._converted(argument, "float32")
        ]

    def _seeded(self, call: ast.Call, fewest: int) -> list[Change]:
        if not (kinds := self._types_of(call.args)):
            return []
        first, others = call.args[0], call.args[1:]
        if kinds[0].name == "uint32":
            return list(self._converted(others[0], "float32")) if others else []
        if kinds[0] == WarpType("scalar", "int32") and len(others) >= fewest:
            return [Change(first, "wp.rand_init(a)", [first])]
        holes = ", ".join(HOLES[: len(call.args)])
        template = f"wp.{called(call)}(wp.rand_init(0), {holes})"
        return [Change(call, template, call.args)] if len(call.args) <= len(HOLES) else []

    # Swizzles and stores

    def _components(self, node: ast.expr) -> list[int]:
        """The indices that a swizzle names, if its vector has them."""
        if not (isinstance(node, ast.Attribute) and re.fullmatch(SWIZZLE, node.attr)):
            return []
        indices, whole = ["xyzwrgba".index(letter) % 4 for letter in node.attr], self.type_of(node.value)
        has_them = whole and whole.family in ("vector", "quaternion") and max(indices) < (whole.shape[0] or 0)
        return indices if has_them else []

    def _stored(self, target: ast.expr, value: ast.expr, spreads: bool = True) -> list[Change]:
        """Nothing is narrowed, since that would lose a part of the value."""
        if not (kinds := self._types_of([target, value])):
            return []
        changes = self._promoted([target, value]) or (self._spread([target, value]) if spreads else [])
        if all(change.node is not target for change in changes):
            return changes
        start = self.starts.get(target.id) if isinstance(target, ast.Name) else None
        is_total = start and _is_number(start) and kinds == [WarpType("scalar", "int32"), _FLOAT]
        return [Change(start, "float(a)", [start])] if start and is_total else []

    def _stored_in_part(self, target: ast.Attribute, indices: list[int], value: ast.expr) -> list[Change]:
        base = target.value
        if not (kinds := self._types_of([base, value])) or has_call(base) or len(set(indices)) < len(indices):
            return []
        whole, given = kinds
        if whole.family != "vector" or given.shape not in ((), (len(indices),)):
            return []
        parts = [f"a[{index}]" for index in range(whole.shape[0] or 0)]
        for position, index in enumerate(indices):
            parts[index] = f"b[{position}]" if given.shape else "b"
        stored = Change(value, _vector(whole, parts), [base, value], f"with_{target.attr}")
        return list(self._converted(value, whole.name)) or [Change(target, "a", [base]), stored]

    def _updated(self, node: ast.AugAssign, target: ast.expr, sign: str, value: ast.expr) -> list[Change]:
        """`+=` and `-=` stay as they are, since on an array they are atomic."""
        if changes := self._stored(target, value, spreads=sign in ("+", "-")):
            return changes
        is_valid = sign in ("+", "-") or (sign in ("*", "/") and self._spread([target, value]))
        is_on_vector = (vector := self._vector_among([target, value])) and vector == self.type_of(target)
        is_refused = len(self._components(target)) > 1 or (is_on_vector and not is_valid)
        return [Change(node, f"a = a {sign} b", [target, value])] if is_refused and not has_call(target) else []


def _vector(like: WarpType, components: list[str]) -> str:
    return f"{spelled(WarpType('vector', like.name, (len(components),)))}({', '.join(components)})"


def _divides(node: ast.expr) -> bool:
    """Whether it is arithmetic with a true division in it."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div):
        return isinstance(node.op, ast.Div) or _divides(node.left) or _divides(node.right)
    return isinstance(node, ast.UnaryOp) and _divides(node.operand)


def _is_number(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def has_call(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))
