"""Which top-level statements of a script one of its kernels depends on: a backward slice of the module."""

import ast
import builtins
import contextlib
import functools
import itertools
import re
from collections import Counter

from kernelgraph.model.errors import InputError, NodeError
from kernelgraph.model.signature.builtins import OPERATORS
from kernelgraph.model.signature.changes import ANYTHING, LAUNCH, Change, Changes
from kernelgraph.model.signature.top_level import (
    Definition,
    bound_names,
    decorators,
    free_variables,
    kernels_in,
    parse,
    run_at_once,
    top_level,
)

_Texts = tuple[tuple[str, str], ...]  # by name
_DRAWS = re.compile(r"\b(random|rng)\b")
_GENERATOR = re.compile(r"(.*\.)?(default_rng|RandomState|Generator|Random)")
_RANDOM = "?random"  # stands for the state of the random generators, which each draw reads and changes


@functools.lru_cache(maxsize=256)
def needed_by(text: str, kernel: str, shared: str = "", beside: _Texts = ()) -> str:
    """The text with blank lines in place of all that a kernel does not need.

    `shared` is code that comes before it, and `beside` has the modules that it imports from its folder.
    """
    script, own = _script(parse(text), beside), kernels_in(text)[kernel]
    candidates, unsliced = script.before_launch(own)
    bound = set(dir(builtins)).union(["wp", _RANDOM], *map(bound_names, candidates))
    # Warp looks up what a function names when it builds the module, so those names are live at the end.
    late = {name.id for name in free_variables(parse(shared), set())}
    while True:
        live, kept = set(late), []
        for statement in reversed(candidates):
            gives = live & script.changed[statement]
            if ANYTHING in script.changed[statement]:  # what nothing else defines, or an earlier value
                earlier = (each for each in candidates[: candidates.index(statement)] if _is_assignment(each))
                gives |= live - bound.difference(*map(bound_names, earlier))
            if gives or statement is own or _is_setting(statement) or (_RANDOM in live and script.draws(statement)):
                kept.append(statement)
                live = live - (bound_names(statement) if _is_assignment(statement) else set()) | script.reads(statement)
        if late == (late := late.union(*(script.reads(each) for each in kept if isinstance(each, Definition)))):
            break
    _refuse_unsliced(unsliced, late, kept)
    _refuse_other_guards(kept)
    return _text_of(kept[::-1], script.statements, text.split("\n"))


class _Script:
    def __init__(self, tree: ast.Module, beside: _Texts) -> None:
        self._beside = dict[str, ast.Module]()
        for name, text in beside:
            with contextlib.suppress(NodeError):  # the compiler reports it, if the kernel needs that module
                self._beside[name] = parse(text)
        self.statements = list(top_level(tree.body))
        self._definitions = {node.name: node for node in self.statements if isinstance(node, Definition)}
        modules, self._generators = {"wp": "warp"}, set[str]()  # the latter are names for random generators
        for node in ast.walk(tree):
            match node:
                case ast.Import(aliases):
                    modules |= {alias.asname or alias.name.partition(".")[0]: alias.name for alias in aliases}
                    self._generators |= {a.asname for a in aliases if a.asname and _DRAWS.search(a.name)}
                case ast.ImportFrom(source, aliases):
                    self._generators |= {a.asname or a.name for a in aliases if _DRAWS.search(f"{source}.{a.name}")}
                case ast.Assign([ast.Name(name)], ast.Call(callee)) if _GENERATOR.fullmatch(ast.unparse(callee)):
                    self._generators.add(name)
        self.reads, self._mentions = functools.cache(self._reads), functools.cache(self._find_mentions)
        follower = Changes(self.statements, modules, self._beside)
        self._imported = follower.imported | {name: "" for name in modules if modules[name] in self._beside}
        self._foreign = {
            node.name: node for tree in self._beside.values() for node in tree.body if isinstance(node, Definition)
        }
        self._changes = {statement: follower.of(statement) for statement in self.statements}
        self.changed = {each: {change.name for change in changes} for each, changes in self._changes.items()}

    def draws(self, statement: ast.stmt) -> bool:
        return not isinstance(statement, Definition) and _RANDOM in self.reads(statement)

    def before_launch(self, kernel: ast.stmt) -> tuple[list[ast.stmt], list[Change]]:
        """Warp builds the kernel at the next launch, so later statements count only if they define something new.

        Also gives what the statement with that launch changes first.
        """
        candidates, bound, unsliced, is_built = list[ast.stmt](), set[str](), list[Change](), False
        for statement in self.statements:
            launches = LAUNCH in self.changed[statement]
            if launches and not is_built and statement.lineno > kernel.lineno:
                unsliced = list(itertools.takewhile(lambda change: change.name != LAUNCH, self._changes[statement]))
                is_built = True
            if not is_built or not (launches or bound_names(statement) <= bound or ANYTHING in bound):
                candidates.append(statement)
                bound |= bound_names(statement)
        return candidates, unsliced

    def _reads(self, statement: ast.stmt) -> set[str]:
        """Its own free names, and those of the script's functions and classes that it names."""
        names = list(self._mentions(statement))
        for name in names:  # which grows
            names += self._mentions(self._definitions[name]) - set(names) if name in self._definitions else ()
        return set(names)

    def _find_mentions(self, statement: ast.stmt) -> set[str]:
        names = {name.id for name in free_variables(statement, set())}
        callees = (ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call))
        if names & self._imported.keys() or ANYTHING in self._imported:
            names |= self._foreign_reads(statement, names)
        return names | ({_RANDOM} if names & self._generators or any(map(_DRAWS.search, callees)) else set())

    def _foreign_reads(self, statement: ast.stmt, names: set[str]) -> set[str]:
        """What it may read in the modules beside the script, also through their functions."""
        found = [*_members(statement), *(self._imported.get(name, name).lstrip(":") for name in names)]
        for name in found:  # which grows
            if definition := self._foreign.get(name):
                found += {use.id for use in free_variables(definition, set())}.union(_members(definition)) - set(found)
        return {f":{name}" for name in found}


_script = functools.lru_cache(maxsize=16)(_Script)  # a script's kernels share one


def _refuse_unsliced(changes: list[Change], used: set[str], kept: list[ast.stmt]) -> None:
    """The statement that launches the kernel is not run, so a value that it sets first would be missed."""
    members = _members(*kept)
    for name, place in changes:
        is_member_used = not isinstance(place, ast.Attribute) or place.attr in members or name.startswith(":")
        if name in used and isinstance(place, ast.expr) and is_member_used:
            raise InputError(
                f"the kernel uses '{name.lstrip(':')}', which this sets on the way to a launch, in code that a node "
                "does not run; set it at the top level, make it a parameter, or use `kernelgraph record`",
                line=place.lineno,
            )


def _refuse_other_guards(kept: list[ast.stmt]) -> None:
    """A node's code is not the main module, so such a test could go another way than in the script."""
    tests = (node for statement in kept for node in run_at_once(statement) if isinstance(node, ast.Compare))
    if guard := next((test for test in tests if "'__main__'" in ast.unparse(test)), None):
        raise InputError(
            "the kernel depends on whether the file runs as a script; "
            'give `if __name__ == "__main__":` a line of its own at the top level, with no other condition',
            line=guard.lineno,
        )


def _members(*statements: ast.AST) -> set[str]:
    return {node.attr for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Attribute)}


def _is_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None


@functools.lru_cache(maxsize=1024)
def _is_setting(statement: ast.stmt) -> bool:
    """Whether it bears on a kernel that does not name it."""
    if isinstance(statement, ast.FunctionDef):
        return statement.name in OPERATORS and "func" in decorators(statement)
    callees = (ast.unparse(node.func) for node in run_at_once(statement) if isinstance(node, ast.Call))
    return getattr(statement, "module", "") == "__future__" or any(c.endswith("set_module_options") for c in callees)


def _text_of(kept: list[ast.stmt], statements: list[ast.stmt], lines: list[str]) -> str:
    """Each statement stays on its line, and loses the indentation of the block that it was in."""
    sharers, result = Counter(row for statement in statements for row in _rows(statement)), [""] * len(lines)
    for statement in kept:
        rows, margin = _rows(statement), lines[statement.lineno - 1][: statement.col_offset]
        if margin.strip() or any(sharers[row] > 1 for row in rows):
            result[rows[0]] += "; " * bool(result[rows[0]]) + ast.unparse(statement)
        else:
            result[rows.start : rows.stop] = (lines[row].removeprefix(margin) for row in rows)
    return "\n".join(result).rstrip("\n") + "\n"


def _rows(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", [])))
    return range(first - 1, statement.end_lineno or 0)
