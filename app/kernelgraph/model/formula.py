"""An Expression node's formula, which is parsed and never executed, as Warp code."""

import ast
import functools
import math
import re

from kernelgraph.model.errors import InputError, suggest

CONSTANTS = {"pi": math.pi, "tau": math.tau, "e": math.e}
_UNARY = "abs sqrt cbrt exp log log2 log10 sin cos tan atan sinh cosh tanh floor ceil trunc degrees radians"
FUNCTIONS = {name: f"wp.{name}({{0}})" for name in _UNARY.split()} | {
    **{name: f"_{name}({{0}})" for name in ("asin", "acos")},
    **{name: f"_{name}({{0}}, {{1}})" for name in ("min", "max")},
    **{name: f"wp.{name}({{0}}, {{1}})" for name in ("pow", "atan2")},
    "clamp": "_min(_max({0}, {1}), {2})",
    "smoothstep": "_smoothstep({0}, {1}, {2})",
    **{"length": "_length({0})", "normalize": "_normalize({0})", "dot": "_dot({0}, {1})"},
    "round": "wp.rint({0})",
    "mix": "wp.lerp({0}, {1}, {2})",
}
_OPERATORS: dict[type[ast.AST], str] = {
    **{op: f"({{0}} {sign} {{1}})" for op, sign in {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}.items()},
    ast.FloorDiv: "_quotient({0}, {1})",
    ast.Mod: "_remainder({0}, {1})",
    ast.Pow: "wp.pow({0}, {1})",
}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
# NumPy's results, where Warp's own functions drop a NaN, clamp their argument or round towards zero.
_HELPERS = {
    "_min(a: T, b: T)": "return wp.where(a < b or a != a, a, b)",
    "_max(a: T, b: T)": "return wp.where(a > b or a != a, a, b)",
    "_asin(x: T)": "return wp.where(wp.abs(x) <= T(1.0), wp.asin(x), T(wp.nan))",
    "_acos(x: T)": "return wp.where(wp.abs(x) <= T(1.0), wp.acos(x), T(wp.nan))",
    "_length(x: T)": "return wp.abs(x)",
    "_dot(a: T, b: T)": "return a * b",
    "_normalize(x: T)": "return wp.where(x > T(0.0), T(1.0), wp.where(x < T(0.0), T(-1.0), T(0.0)))",
    "_remainder(a: T, b: T)": "r = a % b\n    return wp.where(r != T(0.0) and (r < T(0.0)) != (b < T(0.0)), r + b, r)",
    "_quotient(a: T, b: T)": (
        "r = a % b\n    q = wp.rint((a - r) / b) - T(r != T(0.0) and (r < T(0.0)) != (b < T(0.0)))\n"
        "    return wp.where(b == T(0.0), a / b, q)"
    ),
    "_smoothstep(low: T, high: T, x: T)": (
        "t = _min(_max(wp.where(x == low, T(0.0), (x - low) / (high - low)), T(0.0)), T(1.0))\n"
        "    return t * t * (T(3.0) - T(2.0) * t)"
    ),
}
_TAKEN = ("wp", "T", "Scalar", *(head.partition("(")[0] for head in _HELPERS))  # by the code that it becomes
_LONGEST = 2000
_OF_VECTORS = ("_length", "_dot", "_normalize")


@functools.lru_cache(maxsize=1024)
def translate(formula: str) -> tuple[tuple[str, ...], str]:
    """The names of its inputs, and the code."""
    names: dict[str, None] = {}

    def number(node: ast.expr) -> str:
        match node:
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e308:
                return f"Scalar({float(value)})"
            case ast.Name(name) if name in CONSTANTS:
                return number(ast.Constant(CONSTANTS[name]))
            case ast.Name(name) if name not in _TAKEN:
                names[name] = None
                return name
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return f"(-{number(operand)})" if isinstance(op, ast.USub) else number(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)].format(number(left), number(right))
            case ast.Call(ast.Name(name), arguments, []):
                if name not in FUNCTIONS:
                    raise InputError(f"the formula calls '{name}', which is not known{suggest(name, FUNCTIONS)}")
                if len(arguments) != (count := FUNCTIONS[name].count("{")):
                    raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(arguments)}")
                return FUNCTIONS[name].format(*map(number, arguments))
            case ast.IfExp(test, body, other):
                first = number(body)
                return f"wp.where({truth(test)}, {first}, {number(other)})"
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return f"wp.where({truth(node)}, Scalar(1.0), Scalar(0.0))"
        hint = "write ** for a power" if "^" in ast.unparse(node) else "use numbers, names, arithmetic and functions"
        raise InputError(f"a formula cannot hold {ast.unparse(node):.60}; {hint}")

    def truth(node: ast.expr) -> str:
        match node:
            case ast.Compare(left, ops, rest) if all(type(op) in _COMPARISONS for op in ops):
                terms = [number(term) for term in (left, *rest)]
                tests = [f"{a} {_COMPARISONS[type(op)]} {b}" for a, op, b in zip(terms, ops, terms[1:], strict=False)]
                return f"({' and '.join(tests)})"
            case ast.Compare():
                raise InputError("a formula compares with < <= > >= == and != only")
            case ast.BoolOp(op, values):
                return f"({(' and ' if isinstance(op, ast.And) else ' or ').join(map(truth, values))})"
            case ast.UnaryOp(ast.Not(), operand):
                return f"(not {truth(operand)})"
        return f"({number(node)} != Scalar(0.0))"

    if not formula.strip():
        raise InputError("it has no formula; write one, such as a * sin(b)")
    try:
        if len(formula) > _LONGEST:
            raise RecursionError
        code = number(ast.parse(" ".join(formula.split()), mode="eval").body)
        code = ast.unparse(ast.parse(code))  # without the needless brackets
    except (SyntaxError, ValueError) as error:
        raise InputError(f"cannot read the formula: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise InputError("the formula is too long; split it over several nodes") from None
    return tuple(names), code


@functools.lru_cache(maxsize=1024)
def taken_whole(body: str) -> frozenset[str]:
    """The names that a formula's code, `return ...`, has in the arguments of `length`, `dot` and `normalize`."""
    calls = (node for node in ast.walk(ast.parse(body.strip())) if _is_of_vectors(node))
    return frozenset(node.id for call in calls for node in ast.walk(call) if isinstance(node, ast.Name))


def _is_of_vectors(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in _OF_VECTORS


@functools.lru_cache(maxsize=1024)
def for_vectors(body: str, vectors: frozenset[str], size: int, vector_type: str = "") -> tuple[str, bool]:
    """The same code where these inputs are vectors, and whether it gives one. Arithmetic is done on each component."""
    lines, known, stem = list[str](), set(vectors), "_part"
    while stem in body:
        stem += "_"

    def is_vector(node: ast.AST) -> bool:
        return any(isinstance(part, ast.Name) and part.id in known for part in ast.walk(node))

    def as_vector(node: ast.expr) -> str:
        text = ast.unparse(node)
        components = (re.sub(rf"(?<![\w.])({'|'.join(known)})\b", rf"\1[{k}]", text) for k in range(size))
        return text if text in known else f"{vector_type}({', '.join(components)})"

    class Hoist(ast.NodeTransformer):
        """Gives each function of vectors a variable, so that it is worked out once."""

        def visit_Call(self, node: ast.Call) -> ast.expr:
            self.generic_visit(node)
            if not (_is_of_vectors(node) and is_vector(node)):
                return node
            function, name = ast.unparse(node.func)[1:], f"{stem}{len(lines)}"
            lines.append(f"{name} = wp.{function}({', '.join(map(as_vector, node.args))})")
            known.update([name] * (function == "normalize"))
            return ast.Name(name)

    result = Hoist().visit(ast.parse(body.strip().removeprefix("return "), mode="eval").body)
    lines.append(f"return {as_vector(result) if is_vector(result) else ast.unparse(result)}")
    return "".join(f"    {line}\n" for line in lines), is_vector(result)


def helpers(code: str) -> str:
    """The functions that a formula's code calls."""
    found = ""
    for head, body in reversed(_HELPERS.items()):
        if head[: head.index("(") + 1] in code + found:
            found = f"@wp.func\ndef {head}:\n    {body}\n" + "\n\n" * bool(found) + found
    return found
