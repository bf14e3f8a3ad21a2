"""The mistakes that people often make in kernels, recognised from Warp's messages and told in plain words."""

import ast
import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import warp as wp

from kernelgraph.compiler.respelling import FOR_NUMBERS, FOREIGN, HOLES, NOISES, SWIZZLE, Code, called

_EVERYDAY = {"float32": "float", "float64": "double", "int32": "int"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_CONVERT = "Warp never converts numbers by itself"


@dataclass
class Mistake:
    function: list[ast.AST]  # every node of the user's function
    line: int
    code: Code  # what Warp was reading when it gave up. `tell` may narrow this down.
    ranks: dict[str, int]  # of the ports, as the code names them: "x" or "inputs.x"

    def tell(self, message: str) -> str:
        """Warp's own message, if it is not about a known mistake."""

        def match(pattern: str) -> list[str]:
            found = re.search(pattern, message)
            return [found[0], *found.groups()] if found else []

        if match("undefined symbol|Could not find function|overload for 'step'") and (told := self._foreign(message)):
            return told
        if match(r"array\(ndim|indices|`address\(\)`|'extract'") and (told := self._indices()):
            return told
        if match(r"`address\(\)` instead of `view\(\)`|overload for '(array_store|address|view)'"):
            return "an index must be an int; convert it with int()"
        if found := match(r"mutating a constant (\w+)"):
            return self._constant(found[1])
        if found := match(r"(?:existing symbol |assignment to `)(\w+)`? \((.+?)\) \w+ different type \((.+)\)"):
            return self._reassigned(*found[1:])
        if found := match(r"value argument type \((.+)\) must be of the same type as the array \((.+)\)"):
            return self._stored(_plain(found[1]), _plain(found[2]))
        if found := match(r"Input types must be the same, got \[(.+)\]"):
            return self._mixed(_plain(found[1]).split(", "))
        if found := match(r"overload for '(\w+)' that matched inputs with types: \[(.*)\]"):
            return self._no_overload(found[1], _plain(found[2]).split(", "))
        if match("Object and coefficient must have the same scalar type"):
            return f"this number is not of the type of the vector's or matrix's components; {self._as_float()}"
        if found := match(r"initialize this (\w+) are expected to be of the type `(\w+)`"):
            return f"every component of this {found[1]} must be {_a(_plain(found[2]))}; {_CONVERT}"
        if found := match(r"true value type \((.+)\) must be of the same type as the false type \((.+)\)"):
            return f"one branch gives {_a(_plain(found[1]))} and the other {_a(_plain(found[2]))}; give both one type"
        if found := match(r"Referencing undefined symbol: (\w+)"):
            return self._undefined(found[1])
        if found := match(r"Could not find function wp\.(\w+)"):
            self.code = self.code.func if isinstance(self.code, ast.Call) else self.code
            return f"Warp has no function wp.{found[1]} for kernels{_nearest(found[1], dir(wp), 'wp.')}"
        if found := match(rf"`({SWIZZLE})` is not an attribute of .*vec(\d?)"):
            return _swizzled(found[1], int(found[2] or 4))
        if match("ast.JoinedStr"):
            return 'a kernel cannot format strings; use wp.printf("%d %f\\n", i, x)'
        return message

    def _foreign(self, message: str) -> str | None:
        for call in (node for node in self.function if isinstance(node, ast.Call)):
            template = FOREIGN.get((name := called(call), len(call.args)))
            if template and call.lineno <= self.line <= (call.end_lineno or 0) and re.search(rf"\b{name}\b", message):
                self.code = call.func
                return f"Warp has no {name}({', '.join(HOLES[: len(call.args)])}); write {template}"
        return None

    def _indices(self) -> str | None:
        subscripts = {node.value: node for node in ast.walk(self.code) if isinstance(node, ast.Subscript)}
        owners = {node.value for node in ast.walk(self.code) if isinstance(node, ast.Attribute)}
        for node in (node for node in ast.walk(self.code) if isinstance(node, ast.Attribute | ast.Name)):
            if node in owners or (name := ast.unparse(node)) not in self.ranks:
                continue
            used, rank, count = subscripts.get(node), self.ranks[name], 0
            while used and (not count or count < rank):  # m[i][j] is m[i, j]
                count += len(used.slice.elts) if isinstance(used.slice, ast.Tuple) else 1
                whole, used = used, subscripts.get(used)
            if count == rank or (not count and self._is_handed_on(node)):
                continue
            self.code = whole if count else node
            if not rank:
                return f"{name} is a single value, so it takes no such index; remove that, or make it an array"
            example = f"{name}[{', '.join('ijkl'[:rank])}]"
            if not count:
                return f"{name} is a whole array, and a kernel works on its elements; write {example}"
            needs = "1 index" if rank == 1 else f"{rank} indices"
            return f"{name} is a {rank}-D array, so it takes {needs}, not {count}; write {example}"
        return None

    def _is_handed_on(self, array: ast.expr) -> bool:
        """To a function that takes whole arrays."""
        calls = (node for node in ast.walk(self.code) if isinstance(node, ast.Call) and array in node.args)
        return any(re.match(r"wp\.(atomic|tile|lower_bound)|len$|\w+$", ast.unparse(call.func)) for call in calls)

    def _assignments(self, name: str) -> Iterator[ast.Assign]:
        """Those before the mistake, the latest first."""
        earlier = [node for node in self.function if isinstance(node, ast.Assign) and node.lineno < self.line]
        for node in sorted(earlier, key=lambda node: -node.lineno):
            if any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node.targets[0])):
                yield node

    def _constant(self, name: str) -> str:
        told = f"'{name}' starts as a constant, which a loop cannot change"
        for assignment in self._assignments(name):
            if isinstance(assignment.targets[0], ast.Name):
                value = ast.unparse(assignment.value)
                kind = "bool" if value in ("True", "False") else "int" if re.fullmatch(r"-?\d+", value) else "float"
                return f"{told}; before the loop, write {name} = {kind}({value})"
        return f"{told}; before the loop, wrap its first value in float() or int()"

    def _reassigned(self, name: str, had: str, given: str) -> str:
        if "tuple_t" in had:
            return f"'{name}' holds a tuple, and Warp cannot give it another; unpack it, as in a, b = …"
        had, given = _a(_plain(had)), _a(_plain(given))
        return f"'{name}' is {had} and cannot become {given}; start it as {given}, or use another name"

    def _stored(self, given: str, holds: str) -> str:
        if isinstance(self.code, ast.Assign | ast.AugAssign):
            self.code = self.code.value
        advice = self._as_float() if (given, holds) == ("int", "float") else "convert it, or change the array's type"
        return f"this is {_a(given)}, but the array holds {holds} values; {advice}"

    def _mixed(self, types: list[str]) -> str:
        first, *others = dict.fromkeys(types)
        advice = self._as_float() if {first, *others} == {"int", "float"} else f"use {_converter(first)}()"
        return f"this mixes {_a(first)} with {' and '.join(map(_a, others))}, and {_CONVERT}; {advice}"

    def _as_float(self) -> str:
        """Advice that names the whole number, if one is written out."""
        parts = [self.code, *ast.iter_child_nodes(self.code)]
        numbers = [part.value for part in parts if isinstance(part, ast.Constant) and type(part.value) is int]
        return f"write {numbers[0]}.0 for {numbers[0]}" if numbers else "convert with float() or int()"

    def _no_overload(self, function: str, types: list[str]) -> str:
        given = (
            " and ".join(map(_a, types)).replace(" and ", ", ", max(len(types) - 2, 0)) if types[0] else "no arguments"
        )
        vectors = [kind for kind in types if kind.startswith("vec")]
        if function == "bit_xor" and "float" in types:
            return "^ is not a power in Python; write **"
        if function == "iter_next":
            return "a loop cannot go over this directly; for an array, write for k in range(array.shape[0])"
        if function == "extract":
            return f"{_a(types[0])} cannot take {'this index' if len(types) == 2 else 'these indices'}"
        if function == "range":
            return f"range takes ints, not {given}; convert with int()"
        if function in ("mul", "div") and len(vectors) == 2:
            return f"two vectors have no {_OPERATORS[function]}; for each component, use wp.cw_{function}(a, b)"
        if function in ("add", "sub") and len(vectors) == 1 and "float" in types:
            return f"{_OPERATORS[function]} does not take {given}; write the number as wp.{vectors[0]}(1.0)"
        if function == "pow" and set(types) == {"int", "float"}:
            return self._mixed(types)
        if function == "clamp" and vectors:
            return f"wp.clamp takes numbers; for {_a(vectors[0])}, write wp.min(wp.max(v, low), high), all vectors"
        if function in FOR_NUMBERS - {"lerp"} and vectors:
            name = "**" if isinstance(self.code, ast.BinOp) and function == "pow" else f"wp.{function}"
            return f"{name} does not take {given}; apply it to each component"
        if function in NOISES and types[0] != "uint32":
            fault = "a seed from wp.rand_init" if types[0] == "int" and types[1:] else "a seed, which is missing"
            return f"wp.{function} first takes {fault}; write wp.{function}(wp.rand_init(0), ...)"
        if re.fullmatch(r"rand[finu]|sample_\w+|poisson", function) and types[0] != "uint32":
            return (
                f"wp.{function} first takes a random state, which is missing; "
                f"write state = wp.rand_init(seed, i), and pass it to wp.{function}"
            )
        if not isinstance(self.code, ast.Call):
            return f"{_OPERATORS.get(function, function)} does not take {given}"
        advice = f"; if it needs floats, {self._as_float()}" if "int" in types else ""
        return f"{ast.unparse(self.code.func)} does not take {given}{advice}"

    def _undefined(self, name: str) -> str:
        if name in ("np", "numpy", "math"):
            return (
                f"'{name}' is not defined; a kernel has Warp's functions, such as wp.sin, and constants, such as wp.pi"
            )
        if port := next((port for port in self.ranks if port.endswith(f"s.{name}")), None):
            return f"'{name}' is not defined; write {port}"
        known = [node.id for node in self.function if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        is_plain = not any(path.startswith(("inputs.", "outputs.")) for path in self.ranks)
        other = "add it as a parameter" if is_plain and self.ranks else f"write inputs.{name} for an input"
        advice = _nearest(name, {*known, *self.ranks} - {name} if is_plain else set(known) - {name})
        advice = advice or f"; give it a value first, or {other}"
        return f"'{name}' is not defined{advice}"


def _swizzled(letters: str, size: int) -> str:
    components = ["xyzw"["xyzwrgba".index(letter) % 4] for letter in letters]
    if not set(components) <= set("xyzw"[:size]):
        return f"this vector has {size} components, so it has no .{letters}"
    if not components[1:]:
        return f"a vector's components are x, y, z and w; write .{components[0]} for .{letters}"
    return f"Warp has no swizzles; for v.{letters}, write wp.vec{len(components)}(v.{', v.'.join(components)})"


def _nearest(name: str, known: list[str] | set[str], prefix: str = "") -> str:
    return "".join(f"; did you mean {prefix}{other}?" for other in difflib.get_close_matches(name, known, n=1))


def _plain(types: str) -> str:
    """Warp's names for types, as a graph writes them."""
    types = re.sub(r"array\(ndim=(\d), dtype=\w+\)", r"\1-D array", types)
    types = re.sub(r"(\w+)\.<locals>\.\w+", r"\1", types)  # Warp does not say which vector or matrix
    types = re.sub(r"<class |wp\.ref\[|['>\]]", "", types)
    types = re.sub(r"\b(vec\d|mat\d\d|quat|transform)f\b", r"\1", types)
    return re.sub(r"\w+", lambda word: _EVERYDAY.get(word[0], word[0]), types)


def _a(kind: str) -> str:
    return f"{'an' if kind.startswith('int') else 'a'} {kind}"


def _converter(kind: str) -> str:
    return kind if kind in ("int", "float") else "wp.float64" if kind == "double" else f"wp.{kind}"
