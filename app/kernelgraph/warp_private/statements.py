"""Reading back the C++ that Warp's code generator writes, as typed three-address statements.

The generator has by then chosen every overload, unrolled the constant loops and evaluated `wp.static`.
"""

import copy
import ctypes
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import warp as wp
from warp._src import codegen, context, types

from kernelgraph.warp_private.codegen import build
from kernelgraph.warp_private.types import parts

SLICE_BEGIN, SLICE_END = codegen.SLICE_BEGIN, codegen.SLICE_END  # stand for the ends that a slice leaves out
VARIABLE = re.compile(r"\bvar_\w+")

_CALL = re.compile(r"(?:(\w+) = )?(?:wp::)?(\w+)(?:<.*?>)?\((.*)\);")
_STEP = re.compile(r"\bvar_\w+|(?:\.|->)(\w+)\b(?!\()")
_ARGUMENT_END = re.compile(r", (?![^()]*\))")
_COMPARISON = re.compile(r"(var_\w+) ([<>=!]=?|&&|\|\|) (var_\w+)")
_SLOT = re.compile(r"wp::array_(\w+)_slot\((.*), (\w+), \[&\].* return _e(.*); \}, (.*)\);")
_PLACE = re.compile(r"[*&(]*(?:wp::(?:index|address|view)\([*&(]*)*var_[^=]*")


class Kind(NamedTuple):
    """A type. The family is one of those of `warp_private.types`, or `local` for an array on the stack."""

    family: str
    cpp: str
    scalar: str = ""  # of a number, or of the components of a vector or the like
    shape: tuple[int, ...] = ()
    fields: tuple[tuple[str, "Kind"], ...] = ()  # of a struct, of a tuple, or an array's element


class Variable(NamedTuple):
    kind: Kind
    is_pointer: bool = False
    constant: Any = None  # a number, a flat list of them, a dict of a struct's fields, or a string's literal


class Path(NamedTuple):
    """A variable or a part of one. A pointer stands for what it points to."""

    root: str
    steps: tuple[str, ...] = ()  # each the variable that holds an index, or a field's name after a dot


@dataclass
class Statement:
    """A call of a built-in or of a function, a C++ operator, or one of these.

    `if` and `loop` have blocks, and `break`, `continue` and `return` leave them. `point` sets a pointer. `unknown`
    is a line that could not be read.
    """

    name: str
    targets: list[str] = field(default_factory=list)
    arguments: list[Path] = field(default_factory=list)
    line: int = 0
    text: str = ""
    blocks: tuple[list["Statement"], ...] = ()

    @property
    def mentions(self) -> list[str]:
        return self.targets + [name for path in self.arguments for name in (path.root, *path.steps) if name[0] != "."]


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        for block in statement.blocks:
            yield from walk(block)


class Function:
    """A kernel or a helper, as it was last generated."""

    def __init__(self, generator: Any, own: Any = None) -> None:
        self.name, self.module, self.file = generator.fun_name, generator.func.__module__, generator.filename
        self.parameters = [argument.emit() for argument in generator.args if not _is_callable(argument.type)]
        self.results = [kind_of(result.type) for result in generator.return_var or ()]
        self.is_native = bool(own and own.native_snippet is not None)
        self.has_own_adjoint = bool(own and (own.custom_grad_func or own.adj_native_snippet))
        self.takes_gradients = bool(generator.uses_grad_call)
        self._variables = [*generator.args, *generator.variables]
        self._forward, self._reverse = generator.blocks[0].body_forward, generator.blocks[0].body_reverse

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        return {
            each.emit(): Variable(kind_of(each.type), codegen.is_reference(each.type), _constant(each.constant))
            for each in self._variables
            if not _is_callable(each.type)
        }

    @functools.cached_property
    def body(self) -> list[Statement]:
        return _Parser(self).block(iter(self._forward))

    def adjoint_of(self, call: Statement) -> str | None:
        """Warp's call of the adjoint, in which each `var_x` has an `adj_x`."""
        found = re.fullmatch(r"(?:\w+ = )?(wp::)?(\w+).*?\((.*)\);", call.text)
        assert found
        inputs = ", ".join(name for name in found[3].split(", ") if name not in call.targets)
        start = re.compile(rf"{found[1] or ''}adj_{found[2]}(<.*>)?\({re.escape(inputs)},")
        outputs = {name.replace("var", "adj", 1) for name in call.targets}
        lines = (line.strip() for line in self._reverse)
        line = next((line for line in lines if start.match(line) and outputs <= set(re.findall(r"\w+", line))), None)
        # Warp gives the adjoint of what it has loaded to the pointer.
        own = (name.replace("var", "adj", 1) for name in VARIABLE.findall(inputs))
        return line and re.sub(r"(?<=[ &{])adj_\w+", lambda given: next(own, given[0]), line)


class Code:
    """A kernel, and the helpers that it reaches, by their names in C++."""

    def __init__(self, kernel: Any, device: str, has_adjoints: bool) -> None:
        with codegen._codegen_lock:  # other modules share the generators of the functions that they import
            builder = build(kernel, 1)
            self.kernel = Function(kernel.adj)
            self._functions, self._needs = defaultdict[str, list[Function]](list), defaultdict[str, list[str]](list)
            for own in builder.functions:  # the forms of a generic function share a name
                self._functions[own.native_func].append(Function(own.adj, own))
                self._needs[own.native_func] += _needs(own)
            # Warp does not count what is given to `wp.grad` as called.
            self._graded = [own.native_func for own in builder.functions if own.adj.force_adjoint_codegen]
            self._structs = _text(builder, device, [], builder.structs)
            if has_adjoints:
                builder.options = builder.options | {"enable_backward": True}
                for own in builder.functions:
                    own.adj.used_by_backward_kernel = True
            self._texts = _definitions(builder, device)
        self.options = dict(wp.get_module_options(kernel.module))

    def helper(self, name: str, arguments: list[Kind]) -> Function | None:
        """The one that C++ would call. None for a built-in."""
        forms = self._functions.get(name, [])
        alike = (
            f for f in forms if [f.variables[p].kind.cpp for p in f.parameters] == [kind.cpp for kind in arguments]
        )
        return forms[0] if len(forms) == 1 else next(alike, None)

    def definitions(self, names: Iterable[str]) -> str:
        """The C++ of the structs, and of these functions and all that they call."""
        needed, waiting = set[str](), [*names, *self._graded]
        while waiting:
            if (name := waiting.pop()) not in needed:
                needed.add(name)
                waiting += self._needs[name]
        texts = [self._structs, *(text for name, text in self._texts if name in needed)]
        text = re.sub(r"(?m)^\s*(//.*)?\n", "", "".join(texts))  # comments name files and lines
        macros = re.findall(r"#define (\w+)", codegen.codegen_cast_macros)
        return "".join([codegen.codegen_cast_macros, text, *(f"#undef {macro}\n" for macro in macros)])


def _needs(function: Any) -> list[str]:
    own = (function.custom_grad_func, function.custom_replay_func)
    return [other.native_func for other in (*function.adj.called_user_functions, *filter(None, own))]


def _text(builder: Any, device: str, functions: list[Any], structs: Any) -> str:
    part = copy.copy(builder)
    part.kernels, part.functions, part.structs = [], dict.fromkeys(functions), structs
    return str(part.codegen(device)).partition(codegen.codegen_cast_macros)[2]


def _definitions(builder: Any, device: str) -> list[tuple[str, str]]:
    """In Warp's order: the functions, their own adjoints, the derived ones, and those that call `wp.grad`."""
    late = [function for function in builder.functions if function.adj.uses_grad_call]
    early = [function for function in builder.functions if function not in late]
    written = {function.custom_grad_func for function in early}
    passes = [(early, True), (sorted(early, key=lambda function: function not in written), False), (late, True)]
    return [
        (function.native_func, builder._codegen_functions([function], device, is_forward, not is_forward))
        for functions, is_forward in passes
        for function in functions
    ]


@functools.cache
def builtins() -> dict[str, set[str]]:
    """Each of Warp's built-in functions, with its names in C++. One that is written in Warp has none."""
    return {
        name: {form.native_func for form in function.overloads} if function.is_builtin() else set()
        for name, function in context.builtin_functions.items()
    }


def kind_of(given: Any) -> Kind:
    given = types.type_to_warp(codegen.strip_reference(given))
    try:
        cpp = codegen.Var.type_to_ctype(given)
    except AttributeError:
        return Kind("other", "")
    family, name, shape, element = parts(given)
    if family == "scalar" or given is types.handle:
        return Kind("scalar", cpp, "uint64" if given is types.handle else name)
    if isinstance(given, types.fixedarray):
        return Kind("local", cpp, shape=tuple(given.shape), fields=(("", kind_of(element)),))
    if family == "array":
        return Kind(family, cpp, fields=(("", kind_of(element)),))
    if family == "tuple":
        return Kind(family, cpp, fields=tuple((str(k), kind_of(part)) for k, part in enumerate(given.types)))
    if family == "struct" or given in (wp.MeshQueryPoint, wp.MeshQueryRay):
        return Kind("struct", cpp, fields=tuple((key, kind_of(part.type)) for key, part in given.vars.items()))
    if element and family != "tile":
        return Kind(family, cpp, kind_of(element).scalar, tuple(filter(None, shape)))
    return Kind(family, cpp)


def _is_callable(kind: Any) -> bool:
    return bool(types.is_warp_function_annotation(kind))


def _constant(value: Any) -> Any:
    if isinstance(value, str):
        return codegen.constant_str(value)
    if isinstance(value, ctypes.Array):
        numbers = codegen.constant_str(value).rpartition("{")[2].removesuffix("}")
        return [_number(number) for number in numbers.split(", ")]
    if isinstance(value, codegen.StructInstance):
        return {key: _constant(getattr(value, key)) for key in value._cls.vars}
    return value.value if type(value) in types.scalar_and_bool_types else value


def _number(literal: str) -> int | float:
    if whole := re.fullmatch(r"(-?\d+)[ul]*", literal):
        return int(whole[1])
    return literal == "true" if literal in ("true", "false") else float(literal)


def _path(text: str) -> Path:
    root, *steps = (f".{step[1]}" if step[1] else step[0] for step in _STEP.finditer(text))
    return Path(root, tuple(steps))


class _Parser:
    def __init__(self, function: Function) -> None:
        self.variables, self.line = function.variables, 0
        self.seen = set(function.parameters)
        self.returned: list[Path] = []  # so far, of several

    def block(self, lines: Iterator[str]) -> list[Statement]:
        """Up to its closing brace or label."""
        body: list[Statement] = []
        for text in map(str.strip, lines):
            if text == "}" or text.startswith("end_"):
                break
            if text.startswith(("//", "#line", "assert(")):
                self.line = int(found[1]) if (found := re.search(r"<L (\d+)>$", text)) else self.line
            elif text.startswith("start_"):
                body.append(Statement("loop", line=self.line, blocks=(self.block(lines)[:-1],)))
            elif text == "else {":
                body[-1].blocks = body[-1].blocks[0], self.block(lines)
            elif found := re.fullmatch(r"if \((!?)(\w+)\) \{", text):
                body.append(test := self.statement("if", [], [Path(found[2])]))
                test.blocks = (self.block(lines), [])[:: -1 if found[1] else 1]
            else:
                body += self.simple(text)
            self.seen.update(VARIABLE.findall(text))
        return body

    def statement(self, name: str, targets: list[str], arguments: list[Path], text: str = "") -> Statement:
        return Statement(name, targets, arguments, self.line, text)

    def temporary(self, kind: Kind, constant: Any = None) -> str:
        self.variables[name := f"own_{len(self.variables)}"] = Variable(kind, constant=constant)
        return name

    def literal(self, text: str, like: str) -> Path:
        return Path(self.temporary(self.variables[like].kind, _number(text)))

    def simple(self, text: str) -> list[Statement]:
        if found := re.fullmatch(r"if \((.*)\) goto end_\w+;", text):
            return self.loop_test(found[1])
        if text.startswith("goto "):
            return [self.statement("break" if text.startswith("goto end_") else "continue", [], [])]
        if found := re.fullmatch(r"(?:ret_\d+ =|return) ?(\w*)(?:\{\})?;", text):
            self.returned += [Path(found[1])] if found[1] else []
            if text.startswith("ret_"):
                return []
            values, self.returned = self.returned, []
            return [self.statement("return", [], values)]
        if found := _SLOT.fullmatch(text):
            return [self.statement(found[1], [], [_path(f"{found[2]} {found[5]} {found[4]}"), Path(found[3])])]
        if found := re.fullmatch(r"(var_\w+) (\+?)= (-?(?:\d[\w.+-]*|INFINITY|NAN));", text):
            operands = [Path(found[1])] * bool(found[2]) + [self.literal(found[3], found[1])]
            return [self.statement("add" if found[2] else "copy", [found[1]], operands)]
        target, _, source = text.removesuffix(";").partition(" = ")
        if source.startswith(("(", "var_")) and (operations := _COMPARISON.findall(source)):
            return self.operators(target, operations)
        if target in self.variables and self.variables[target].is_pointer and source.startswith(("&", "(", "wp::ind")):
            is_plain = _PLACE.fullmatch(source) or source.startswith("wp::ind")
            return [self.statement("point" if is_plain else "unknown", [target], [_path(source)])]
        if _PLACE.fullmatch(target) and _PLACE.fullmatch(source) and not source.startswith("wp::"):
            if target in self.variables and not self.variables[target].is_pointer:
                return [self.statement("copy", [target], [_path(source)])]
            return [self.statement("store", [], [_path(target), _path(source)])]
        return [self.call(text)]

    def call(self, text: str) -> Statement:
        found = _CALL.fullmatch(text)
        given = _ARGUMENT_END.split(found[3].strip("{}")) if found and found[3] else []
        if not found or not all(_PLACE.fullmatch(argument) for argument in given):
            return self.statement("unknown", [], [Path(name) for name in VARIABLE.findall(text)])
        if found[2] == "store" and len(given) != 2:  # the indices of its place are nested in brackets
            place, _, value = found[3].rpartition(", ")
            given = [place, value]
        arguments = [_path(argument) for argument in given]
        # A call with several results takes them as arguments.
        fresh = [p.root for p in arguments if p.root not in self.seen and self.variables[p.root].constant is None]
        targets = [found[1]] if found[1] else fresh
        return self.statement(found[2], targets, [path for path in arguments if path.root not in targets], text)

    def operators(self, target: str, operations: list[tuple[str, str, str]]) -> list[Statement]:
        """Several are a chain of comparisons."""
        (a, operator, b), *others = operations
        body = [self.statement(operator, [target], [Path(a), Path(b)])]
        for a, operator, b in others:
            body.append(self.statement(operator, [link := self.temporary(kind_of(bool))], [Path(a), Path(b)]))
            body.append(self.statement("&&", [target], [Path(target), Path(link)]))
        return body

    def loop_test(self, text: str) -> list[Statement]:
        variable, leave = VARIABLE.findall(text)[0], [self.statement("break", [], [])]
        if text.endswith("== false"):
            return [Statement("if", [], [Path(variable)], self.line, blocks=([], leave))]
        test = self.temporary(kind_of(bool))
        if text.startswith("iter_cmp"):
            first = self.statement("iter_cmp", [test], [Path(variable)], f"{test} = iter_cmp({variable});")
            return [first, Statement("if", [], [Path(test)], self.line, blocks=([], leave))]
        _, operator, limit = text.split()
        first = self.statement(operator, [test], [Path(variable), self.literal(limit, variable)])
        return [first, Statement("if", [], [Path(test)], self.line, blocks=(leave, []))]
