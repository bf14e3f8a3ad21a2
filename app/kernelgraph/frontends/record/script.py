"""Runs a script as `python` would, finds its main loop, and stops it after some passes, which are the frames.

The main loop is the outermost one around a launch. The launches alone would not show it: a script's substeps repeat
long before its frames do.
"""

import ast
import contextlib
import functools
import itertools
import linecache
import re
import runpy
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

from kernelgraph.formats.recordings import Recorded
from kernelgraph.frontends.record.recording import graph_of
from kernelgraph.frontends.record.trace import Site, Trace
from kernelgraph.frontends.record.watcher import Watcher, stack_of
from kernelgraph.model.errors import NodeError, describe
from kernelgraph.model.imports import NEVER_LOCAL

_PATIENCE = 10.0  # seconds for a loop to end in, if another follows it that may be the main one
_LOWER_ORIGIN = re.compile(r"""\borigin *= *["']lower["']""")  # as given to Matplotlib's imshow
_LOOPS = (ast.For, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class _Enough(SystemExit):
    """Of this class, since the event loops of windows let no other exception through."""


def record_script(script: Path, arguments: Sequence[str], frames: int, destination: Path, folder: Path) -> Recorded:
    run = _Run(script.absolute(), frames)
    try:
        with _as_main(run.script, arguments), contextlib.chdir(folder), run.watcher.watching():
            runpy.run_path(str(run.script), run_name="__main__")
    except SystemExit as stop:
        if stop.code and not (run.enough or run.watcher.refusal):
            raise run.failure(stop, f"the script stopped with {stop.code!r}") from None
    except Exception as error:
        if not (run.enough or run.watcher.refusal):
            raise run.failure(error, f"the script failed: {describe(error)}") from None
    finally:
        sys.settrace(None)
    is_upside_down = bool(_LOWER_ORIGIN.search("".join(linecache.getlines(str(run.script)))))
    return graph_of(replace(run.finished(), is_upside_down=is_upside_down), destination, script.stem)


@contextlib.contextmanager
def _as_main(script: Path, arguments: Sequence[str]) -> Iterator[None]:
    before = sys.argv, sys.path
    sys.argv, sys.path = [str(script), *arguments], [str(script.resolve().parent), *sys.path]
    try:
        yield
    finally:
        sys.argv, sys.path = before


class _Run:
    def __init__(self, script: Path, frames: int) -> None:
        self.script, self.frames = script, frames
        self.watcher = Watcher(self._before_op)
        self.trace = self.watcher.trace
        self.enough: Trace | None = None  # as it was after the last frame that is wanted
        self._loop: ast.stmt | None = None
        self._is_inside = False
        self._deadline = 0.0
        self._patience = 0.0

    def finished(self) -> Trace:
        trace = self.trace
        if self.enough:
            return self.enough
        if self.watcher.refusal:
            raise self.watcher.refusal
        if not trace.ops:
            raise NodeError("the script launched no kernel; see whether it needs arguments", file=self.script.name)
        if len(trace.frames) < 2 or trace.frames[-1].end < len(trace.ops):  # no loop is all that the script does
            trace.frames, trace.start = [], None
            self.watcher.end_frame(trace.ops[-1].site, {})
        return trace

    def failure(self, error: BaseException, message: str) -> Exception:
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            return Site(error.filename, error.lineno).error(f"the script cannot be read: {error.msg}", NodeError)
        places = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if self._is_own(frame)]
        if not places:
            return NodeError(message, file=self.script.name)
        return Site(places[-1][0].f_code.co_filename, places[-1][1]).error(message, NodeError)

    def _is_own(self, frame: FrameType) -> bool:
        """Whether it runs the user's code, rather than a library's."""
        file, package = Path(frame.f_code.co_filename), str(frame.f_globals.get("__name__")).partition(".")[0]
        is_library = package in NEVER_LOCAL or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        return file == self.script or not is_library

    def _before_op(self) -> None:
        if self._is_inside:
            return
        below = itertools.dropwhile(
            lambda frame: frame.f_code.co_filename != str(self.script), stack_of(sys._getframe())
        )
        stack = list(filter(self._is_own, below))
        for depth, frame in enumerate(stack):
            if loop := _loop_at(frame):
                if loop is not self._loop:  # the same again is a window's callback, which the window's loop calls
                    self.trace.frames, self.trace.start, self.enough = [], len(self.trace.ops), None
                    self._patience = _PATIENCE * any(map(_has_later_loop, stack[: depth + 1]))
                self._loop, self._is_inside = loop, True
                sys.settrace(lambda *_: None)
                frame.f_trace = self._follow
                return

    def _follow(self, frame: FrameType, event: str, _: Any) -> Any:
        """Python calls this before each line of the function that has the loop."""
        assert self._loop and self._loop.end_lineno
        has_left = event == "return" or not self._loop.lineno <= frame.f_lineno <= self._loop.end_lineno
        if event != "exception" and (has_left or frame.f_lineno == self._loop.lineno):
            self._end_pass(Site(frame.f_code.co_filename, self._loop.lineno))
        if has_left:
            self._is_inside, frame.f_trace = False, None
        return frame.f_trace

    def _end_pass(self, site: Site) -> None:
        trace = self.trace
        if not self.enough and len(trace.ops) > (trace.frames[-1].end if trace.frames else trace.start or 0):
            if self.watcher.refusal:
                raise _Enough
            self.watcher.end_frame(site, {})
            if len(trace.frames) == self.frames:
                self.enough = replace(trace, frames=list(trace.frames))
                self._deadline = time.monotonic() + self._patience
        if self.enough and time.monotonic() >= self._deadline:
            raise _Enough


def _loop_at(frame: FrameType) -> ast.stmt | None:
    """The outermost loop around the line that a function has reached."""
    return next((loop for loop in _loops_of(frame) if loop.lineno <= frame.f_lineno <= (loop.end_lineno or 0)), None)


def _has_later_loop(frame: FrameType) -> bool:
    here = _loop_at(frame)
    return any(loop.lineno > (here.end_lineno or 0 if here else frame.f_lineno) for loop in _loops_of(frame))


def _loops_of(frame: FrameType) -> list[ast.stmt]:
    code = frame.f_code
    return _loops(code.co_filename).get(0 if code.co_name == "<module>" else code.co_firstlineno, [])


@functools.cache
def _loops(file: str) -> dict[int, list[ast.stmt]]:
    """The outermost loops of each function, by its first line, and those of the module under 0."""
    found: dict[int, list[ast.stmt]] = {}

    def visit(node: ast.AST, owner: int, is_in_loop: bool) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, _FUNCTIONS):
                visit(child, min(each.lineno for each in (child, *getattr(child, "decorator_list", ()))), False)
                continue
            if isinstance(child, _LOOPS) and not is_in_loop:
                found.setdefault(owner, []).append(child)
            visit(child, owner, is_in_loop or isinstance(child, _LOOPS))

    with contextlib.suppress(SyntaxError):  # of code that has no file
        visit(ast.parse("".join(linecache.getlines(file))), 0, False)
    return found
