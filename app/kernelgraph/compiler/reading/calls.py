"""What the code that a kernel reaches does, as far as that decides whether LLVM can vectorise it."""

import ast
import re
from collections.abc import Iterator

from kernelgraph.compiler.passes.checks import CHECKS
from kernelgraph.compiler.reading.analysis import UNROLLED
from kernelgraph.compiler.reading.flow import RANDOM, is_draw, walk
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import PREFIX

ROWS = f"{PREFIX}rows"
FLAG = f"{PREFIX}flag"  # a checked copy's first argument, which it sets in place of recording a fault
HOME = f"{PREFIX}module_"  # and its name, for the module of a helper's copy
_OURS = {f"{PREFIX}wp": "warp", ROWS: "rows", CHECKS: "check"}

# These change nothing and cannot fail.
_ARITHMETIC = re.compile(
    r"""(warp|math)\.(
        bool | u?int\d* | float\d* | (vec\d|mat\d\d|quat|transform)[dfi]? | len | range | static | where | min | max
        | clamp | abs | sign | step | nonzero | floor | ceil | round | rint | trunc | frac | sqrt | pow | exp
        | log(2|10)? | a?(sin|cos|tan) | atan2 | tanh | degrees | radians | is(nan|inf|finite) | lerp | smoothstep
        | dot | ddot | cross | outer | skew | length(_sq)? | norm_l[12] | normalize | cw_mul | transpose | trace | diag
        | determinant | identity | matrix_from_(rows|cols) | quat_(identity|inverse|rotate|rotate_inv|to_matrix)
        | transform_(point|vector|inverse|multiply|get_\w+) | rand_init
    ) | rows\.(settled|first|second|unwrapped)""",
    re.VERBOSE,
)
_PLAIN = re.compile(rf"(rows|check)\.\w+|warp\.(atomic_\w+|mod|cw_div|{'|'.join(RANDOM)})")


class Calls:
    def __init__(self, names: Names) -> None:
        self.names = names

    def callee(self, call: ast.Call, caller: Function) -> str:
        """As `Names.resolve` has it, or for the compiler's own functions as in `rows.natural`."""
        match call.func:
            case ast.Attribute(ast.Name(module), name) if module.startswith(PREFIX):
                return f"{_OURS.get(module) or module.removeprefix(HOME)}.{name}"
            case ast.Name(name) if name.startswith(PREFIX):
                return f"{caller.module}.{name}"
        return self.names.resolve(call.func, caller)

    def helpers(self, node: ast.AST, caller: Function) -> list[Function]:
        """Those that a call may be to."""
        return self.names.definitions.get(self.callee(node, caller), []) if isinstance(node, ast.Call) else []

    def reach(self, node: ast.AST, function: Function) -> Iterator[tuple[ast.AST, Function]]:
        """Every part of `node` and of the helpers that it calls, each with the function that it is in."""
        waiting, seen = [(node, function)], set()
        while waiting:
            node, function = waiting.pop()
            for part in walk(*node.body) if node is function.tree else walk(node):
                yield part, function
                waiting += [(helper.tree, helper) for helper in self.helpers(part, function) if helper not in seen]
                seen.update(self.helpers(part, function))

    def is_loop(self, node: ast.AST, function: Function) -> bool:
        """Whether it is one that stays a loop."""
        match node:
            case ast.For(_, ast.Call(ast.Name("range"), [_, *_] as arguments, [])):
                numbers = [n for part in arguments if (n := self.names.integer(part, function)) is not None]
                return len(numbers) < len(arguments) or numbers[2:] == [0] or len(range(*numbers[:3])) > UNROLLED
        return isinstance(node, ast.For | ast.While)

    def has_loop(self, node: ast.AST, function: Function) -> bool:
        return any(self.is_loop(*place) for place in self.reach(node, function))

    def has_effect(self, node: ast.AST, function: Function) -> bool:
        """Whether it may write to an array, or draws from its function's own random state."""
        return any(
            (isinstance(part, ast.Subscript | ast.Attribute) and isinstance(part.ctx, ast.Store))
            or (is_draw(part) and place is function)
            or (isinstance(part, ast.Call) and self.callee(part, place).startswith(("warp.atomic_", "rows.put_")))
            for part, place in self.reach(node, function)
        )

    def is_inert(self, node: ast.AST, function: Function) -> bool:
        """Whether it can be worked out where it would not have been, or dropped. An array's indices are calls."""
        for part in walk(node):
            match part:
                case ast.Call() if not _ARITHMETIC.fullmatch(self.callee(part, function)):
                    return False
                case ast.Subscript(_, index) if not isinstance(index, ast.Constant):
                    return False
                case ast.BinOp(a, ast.Div() | ast.FloorDiv() | ast.Mod(), b) | ast.AugAssign(
                    a, ast.Div() | ast.FloorDiv() | ast.Mod(), b
                ):
                    if not (_is_float(a) or _is_float(b) or (self.names.integer(b, function) or 0) > 0):
                        return False
        return True

    def obstacle(self, kernel: Function) -> tuple[int, str] | None:
        """The first line that is more than arithmetic and the use of arrays, and what it does."""
        for node, function in self.reach(kernel.tree, kernel):
            match node:
                case ast.Call(callee):
                    name, helpers = self.callee(node, function), self.helpers(node, function)
                    is_plain = _ARITHMETIC.fullmatch(name) or _PLAIN.fullmatch(name)
                    if any(map(_takes_references, helpers)) or not (helpers or is_plain):
                        return node.lineno, f"calls {ast.unparse(callee).rpartition('.')[2].removeprefix(PREFIX)}"
                case ast.Starred() | ast.Slice():
                    return node.lineno, "unpacks or slices"
        return None


def _is_float(node: ast.expr) -> bool:
    match node:
        case ast.Constant(float()) | ast.Call(ast.Name("float")):
            return True
    return False


def _takes_references(helper: Function) -> bool:
    hints = (parameter.annotation for parameter in helper.parameters if parameter.arg != FLAG)
    return any(hint and "ref[" in ast.unparse(hint) for hint in hints)
