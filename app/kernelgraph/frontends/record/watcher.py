"""Writes a trace of what a script asks of Warp, by wrapping Warp's functions while it runs."""

import contextlib
import functools
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph.frontends.kernel_source import kernel_table
from kernelgraph.frontends.record import kernels
from kernelgraph.frontends.record.arguments import Argument, Arguments, number, views_in
from kernelgraph.frontends.record.memory import Memory, View, filled, reshaped, view_of
from kernelgraph.frontends.record.trace import Derived, Frame, Number, Op, Output, Result, Site, Trace, Value
from kernelgraph.model.errors import Error, InputError, prefixed
from kernelgraph.model.ports import Table
from kernelgraph.model.types import BUNDLE, FLOAT, INT, Type
from kernelgraph.warp_private import launches

MOST_OPS = 250_000
_OWN = ("Volume.", "Texture", "Mesh.", "Bvh.")  # these launch kernels for themselves, as Warp's renderers do
_NATIVE = ("array_scan", "radix_sort_pairs", "segmented_sort_pairs", "runlength_encode", "array_sum", "array_inner")
_watching = threading.Lock()

Run = Callable[[], Any]


class _Action(NamedTuple):
    """Something that the script does to arrays, now or whenever a capture is replayed."""

    views: list[View]
    note: Callable[[], object]
    site: Site


class Watcher:
    """Each `_on_` method is given the call to make, and its arguments by name."""

    def __init__(self, before_op: Callable[[], object] = lambda: None) -> None:
        self.trace = Trace()
        self.refusal: Error | None = None  # which the script may have caught
        self._before_op, self._thread, self._is_busy = before_op, threading.get_ident(), False
        self._memory = Memory(self.trace, self._copy_range)
        self._arguments = Arguments(self._memory)
        self._definition_of = functools.cache(lambda kernel: kernels.define(kernel_table(kernel)["code"]))
        self._capture: list[_Action] | None = None
        self._captures: weakref.WeakKeyDictionary[Any, list[_Action]] = weakref.WeakKeyDictionary()
        self._commands: weakref.WeakKeyDictionary[Any, Table] = weakref.WeakKeyDictionary()  # each `wp.Launch`'s sizes
        self._site = Site("", 0)
        self._warp_call = ""  # the function of Warp's that the script called, if that is not the wrapped one

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        functions: dict[Any, Callable[..., Any]] = {
            wp.launch: self._on_launch,
            wp.launch_tiled: functools.partial(self._on_launch, is_tiled=True),
            wp.copy: self._on_copy,
            wp.capture_begin: self._on_capture_begin,
            wp.capture_end: self._on_capture_end,
            wp.capture_launch: self._on_capture_launch,
        }
        for name, function in (
            *((f"wp.utils.{name}", getattr(wp.utils, name)) for name in _NATIVE),
            *((f"wp.{name}", getattr(wp, name)) for name in ("capture_if", "capture_while")),
        ):
            functions[function] = functools.partial(self._on_unrecordable, name)
        methods: dict[tuple[Any, str], Callable[..., Any]] = {
            (wp.array, "zero_"): self._on_fill,
            (wp.array, "fill_"): self._on_fill,
            (wp.array, "numpy"): self._on_numpy,
            (wp.HashGrid, "build"): self._on_build,
            (wp.Launch, "launch"): self._on_command,
            (wp.Launch, "set_dim"): self._on_set_dim,
        }
        if not _watching.acquire(blocking=False):
            raise InputError("another recording is under way; end it first")
        with contextlib.ExitStack() as stack:
            stack.callback(_watching.release)
            stack.enter_context(launches.new_arrays_cleared())
            for (owner, name), handler in methods.items():
                stack.callback(setattr, owner, name, method := getattr(owner, name))
                setattr(owner, name, self._wrapped(method, handler))
            wrappers = [(function, self._wrapped(function, handler)) for function, handler in functions.items()]
            stack.callback(_rebind, {id(wrapper): function for function, wrapper in wrappers})
            _rebind({id(function): wrapper for function, wrapper in wrappers})
            yield

    def end_frame(self, site: Site, named: Mapping[str, Any]) -> None:
        """With no names, the results are found later, among all the arrays."""
        with self._handling(site):
            results = {}
            for name, array in named.items():
                with prefixed(f"result '{name}'"):
                    self._memory.notice([view := view_of(array)], site)
                results[name] = Result(self._memory.read(view), array.numpy().copy())
            held = [] if named else self._memory.held(site)
        frames = self.trace.frames
        frames.append(Frame(len(self.trace.ops), site, results, held))
        if len(frames) > 3:  # The first two frames and the last are compared, so memory does not grow.
            old = frames[-2]
            old.named = {name: result._replace(data=None) for name, result in old.named.items()}
            old.held = [result._replace(data=None) for result in old.held]

    def _wrapped(self, function: Callable[..., Any], handler: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(wp.launch if function is wp.launch_tiled else function)

        @functools.wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            run = functools.partial(function, *arguments, **keywords)
            if self._is_busy or threading.get_ident() != self._thread:
                return run()
            given = signature.bind(*arguments, **keywords).arguments
            site, self._warp_call = caller(sys._getframe(1))
            with self._handling(site):
                return handler(run, **{"owner" if name == "self" else name: value for name, value in given.items()})

        return wrapper

    @contextlib.contextmanager
    def _handling(self, site: Site) -> Iterator[None]:
        self._is_busy, self._site = True, site
        try:
            yield
        except Error as error:
            self.refusal = self.refusal or self._site.error(error.in_file)
            raise self.refusal from None
        finally:
            self._is_busy = False

    def _perform(self, run: Run, actions: list[_Action]) -> Any:
        if self._capture is not None:
            self._capture += actions
            return run()
        views, site = [view for action in actions for view in action.views], self._site
        self._memory.notice(views, site)
        result = run()
        for action in actions:
            self._site = action.site
            action.note()
        self._memory.settle(views, site)
        return result

    def _add(self, op: Op) -> Op:
        if len(self.trace.ops) == MOST_OPS:
            raise InputError(f"a recording holds at most {MOST_OPS:,} launches; record fewer or shorter frames")
        self._before_op()
        op.serial = len(self.trace.ops)
        self.trace.ops.append(op)
        return op

    def _on_launch(self, run: Run, kernel: Any, dim: Any, is_tiled: bool = False, **given: Any) -> Any:
        if self._warp_call or given.get("adjoint"):
            if self._warp_call.startswith("warp.render") or self._warp_call.partition("(")[2].startswith(_OWN):
                return run()
            self._on_unrecordable(self._warp_call or "an adjoint launch", run)
        sizes: Table = {"dim": _listed(dim)} | ({"block_dim": int(given.get("block_dim") or 1)} if is_tiled else {})
        if given.get("record_cmd"):
            if command := run():
                self._commands[command] = sizes
            return command
        device = given["stream"].device if given.get("stream") else wp.get_device(given.get("device"))
        return self._launch(run, kernel, sizes, [*given.get("inputs", ()), *given.get("outputs", ())], device)

    def _on_command(self, run: Run, owner: Any, **_: Any) -> Any:
        if owner not in self._commands:
            raise InputError("this wp.Launch was not made by wp.launch since the recording began; make it after that")
        return self._launch(run, owner.kernel, self._commands[owner], launches.arguments_of(owner), owner.device)

    def _on_set_dim(self, run: Run, owner: Any, dim: Any) -> Any:
        if owner in self._commands:
            self._commands[owner] = {"dim": _listed(dim)}
        return run()

    def _launch(self, run: Run, kernel: Any, sizes: Table, given: list[Any], device: Any) -> Any:
        if not (isinstance(kernel, wp.Kernel) and all(sizes["dim"])):
            return run()
        with prefixed(f"kernel '{kernel.func.__name__}'"):
            definition = self._definition_of(kernel)
            try:
                arguments = self._arguments.bind(definition, given)
            except (TypeError, ValueError, AttributeError) as error:
                run()  # Warp's own message is better, if it has one
                raise InputError(f"its arguments cannot be recorded ({error})") from None
        self.trace.device = device.alias
        note = functools.partial(self._note_launch, definition, sizes, arguments)
        return self._perform(run, [_Action(list(views_in(arguments.values())), note, self._site)])

    def _note_launch(self, definition: kernels.Definition, sizes: Table, arguments: dict[str, Argument]) -> None:
        written = {
            port: view
            for _, target in definition.arguments
            if isinstance(view := arguments.get(port := target.removeprefix("outputs.")), View)
        }
        inputs: dict[str, Value] = {}
        members: dict[str, list[tuple[str, Value]]] = {}
        for port, argument in arguments.items():
            if port in written and self._is_overwritten(definition, port, sizes, arguments):
                continue
            with prefixed(f"kernel '{definition.name}': argument '{port}'"):
                value = self._arguments.value(argument)
            bundle, _, member = port.rpartition(".")
            if bundle:
                members.setdefault(bundle, []).append((member, value))
            else:
                inputs[port] = value
        inputs |= {bundle: Derived(BUNDLE, "bundle", "", tuple(parts)) for bundle, parts in members.items()}
        outputs = {
            port.partition(".")[0]: (BUNDLE, ()) if "." in port else (v.type, v.shape) for port, v in written.items()
        }
        op = self._add(Op(definition.name, definition.table | sizes, inputs, outputs, self._site, definition))
        for port, view in written.items():
            name, _, member = port.partition(".")
            result: Value = Output(op, name)
            if member:
                taken = (("geometry", result),), (("name", member),)
                result = Derived(view.type, "geometry.get_attribute", "values", *taken, view.shape)
            self._memory.write(view, result)

    def _is_overwritten(
        self, definition: kernels.Definition, port: str, sizes: Table, arguments: dict[str, Argument]
    ) -> bool:
        view = arguments[port]
        if port not in definition.overwritten or definition.spec.inputs[port].type.name == "any":
            return False
        if not isinstance(view, View) or sizes != {"dim": list(view.shape)} or definition.rank != len(view.shape):
            return False
        if not (name := definition.overwritten[port]):
            return True
        grid = self._arguments.value(arguments[name]) if name in arguments else None
        return isinstance(grid, Output) and grid.op.inputs["points"].shape == view.shape

    def _copy_range(self, source: Value, target: Value, source_offset: int, target_offset: int, count: int) -> Value:
        definition = kernels.define(kernels.COPY_RANGE)
        offsets = {"source_offset": Number(INT, (source_offset,)), "target_offset": Number(INT, (target_offset,))}
        inputs, outputs = {"source": source, "target": target, **offsets}, {"target": (target.type, target.shape)}
        op = Op(definition.name, definition.table | {"dim": [count]}, inputs, outputs, self._site, definition)
        return Output(self._add(op), "target")

    def _on_copy(self, run: Run, dest: Any, src: Any, count: int = 0, **given: Any) -> Any:
        """A copy that cannot be followed is left to show as a change to its target."""
        try:
            target, source = view_of(dest), view_of(src)
        except InputError:
            return run()
        if target.type.name != source.type.name or not (count := int(count or source.size)):
            return run()

        def part(view: View, offset: int) -> View:
            return view if count == view.size else View(view.base, view.offset + int(offset), (count,))

        target, source = part(target, given.get("dest_offset", 0)), part(source, given.get("src_offset", 0))
        return self._reset(run, target, lambda: reshaped(self._memory.read(source), target.shape), source)

    def _on_fill(self, run: Run, owner: Any, value: Any = 0) -> Any:
        try:
            view = view_of(owner)
            kind = Type(view.type.name)
            constant = filled(view, np.reshape(number(value, kind).components, kind.element.shape))
        except (InputError, TypeError, ValueError):
            return run()
        return self._reset(run, view, lambda: constant)

    def _reset(self, run: Run, target: View, value: Callable[[], Value], *others: View) -> Any:
        def note() -> None:
            self._memory.write(target, value())
            if self.trace.ops:
                self.trace.ops[-1].precedes_reset = True

        return self._perform(run, [_Action([target, *others], note, self._site)])

    def _on_numpy(self, run: Run, owner: Any, **_: Any) -> Any:
        self._memory.expose(owner, self._site)
        return run()

    def _on_build(self, run: Run, owner: Any, points: Any, radius: float, groups: Any = None) -> Any:
        if groups is not None or (view := view_of(points)).type.name != "vec3":
            raise InputError("only a hash grid of vec3 points, with no groups, can be recorded")
        table = {"type": "spatial.hash_grid", "values": {"dimensions": launches.cells_of(owner)}}

        def note() -> None:
            inputs = {"points": reshaped(self._memory.read(view), (view.size,)), "cell_size": number(radius, FLOAT)}
            op = self._add(Op("grid", table, inputs, {"grid": (Type("hashgrid"), ())}, self._site))
            self._arguments.grids[owner] = Output(op, "grid")

        return self._perform(run, [_Action([view], note, self._site)])

    def _on_capture_begin(self, run: Run, **_: Any) -> None:
        run()
        self._capture = []

    def _on_capture_end(self, run: Run, **_: Any) -> Any:
        actions, self._capture = self._capture, None
        graph = run()
        if actions is not None:
            self._captures[graph] = actions
        return graph

    def _on_capture_launch(self, run: Run, graph: Any, **_: Any) -> Any:
        if graph not in self._captures:
            raise InputError("this graph was not captured since the recording began; capture it after that")
        actions, functions = self._captures[graph], self._site.functions  # for the names of groups
        sites = (action.site._replace(functions=functions + action.site.functions[-1:]) for action in actions)
        return self._perform(run, [action._replace(site=next(sites)) for action in actions])

    def _on_unrecordable(self, name: str, run: Run, **given: Any) -> Any:
        if name.endswith(("array_sum", "array_inner")) and given.get("out") is None:
            return run()  # it only gives the script a number
        raise InputError(f"{self._warp_call or name} cannot be recorded; only your own kernels, copies and fills can")


def caller(frame: FrameType | None) -> tuple[Site, str]:
    """The nearest line that is not Warp's, and the function of Warp's that it called on the way here, if any."""
    call = ""
    while frame and _is_warps(frame):
        call = f"{launches.public_name(frame.f_globals['__name__'])} ({frame.f_code.co_qualname})"
        frame = frame.f_back
    assert frame
    return Site(frame.f_code.co_filename, frame.f_lineno, tuple(f.f_code.co_name for f in stack_of(frame))), call


def _is_warps(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.startswith("warp.") and not module.startswith("warp.examples")


def stack_of(frame: FrameType | None) -> list[FrameType]:
    """The outermost first."""
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _listed(dim: Any) -> list[int]:
    return [int(size) for size in np.ravel(dim)]


def _rebind(replacements: Mapping[int, Any]) -> None:
    """In every module, since `from warp import launch` copies the function."""
    for module in list(sys.modules.values()):
        names = vars(module) if inspect.ismodule(module) else {}
        for name, value in list(names.items()):
            if id(value) in replacements:
                names[name] = replacements[id(value)]
