"""The Cache node: which frames are on disk and up to date, and which nodes can therefore be left out.

To the rest of the engine the node only hands its value on. A frame's file records all that the value came from.
A simulation's value also comes from its earlier frames, so its state carries a lineage: what it has been run with
since the start. One that was edited on the way has none, and is not saved.
"""

import contextlib
import functools
import inspect
import json
import logging
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import CORE
from kernelgraph.model.storage import checkpoint_file, sequences
from kernelgraph.model.storage.dependencies import files_behind
from kernelgraph.model.storage.disk import Stamp, stamp
from kernelgraph.model.types import Type
from kernelgraph.runtime import file_checks, provenance
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.evaluation import saved_recording
from kernelgraph.runtime.packing import Packer
from kernelgraph.runtime.value import Value

_SUFFIX = ".kgcache"
_EDITED = "not saved: the simulation was edited on the way to this frame; go back to the start"


@dataclass
class _Cache:
    """One node, for as long as the graph and its values stay the same."""

    step: Step
    as_source: Step  # which takes its place when the frame is on disk
    above: set[str]  # the nodes that its value comes from, at any depth
    feedbacks: list[Step]  # among those
    recipe: Table
    reads: list[Path | None]  # the paths of those nodes. None stands for one that is computed.
    path: Path | None = None
    problem: str = ""
    has_warned: bool = False

    @functools.cached_property
    def key(self) -> str:
        return digest(json.dumps(self.recipe, sort_keys=True))

    def file(self, frame: int) -> Path:
        return Path(sequences.numbered(self.path, frame))


class _Frame(NamedTuple):
    value: Value
    manifest: Table
    version: Stamp  # of its file


@dataclass
class Route:
    """How to evaluate one frame."""

    nodes: set[str]
    steps: list[Step] = field(default_factory=list)  # the outermost
    found: list[tuple[Step, Value]] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # the Cache nodes to compute, and why if they are stale
    feedbacks: list[str] = field(default_factory=list)  # of those above Cache nodes, the ones that have to run
    is_behind: bool = False  # some of those were skipped on earlier frames


class Caches:
    def __init__(self, engine: Engine) -> None:
        self._engine = weakref.proxy(engine)  # which holds this, and whose arrays must not await the collector
        self._for: object = None
        self._caches: dict[str, _Cache] = {}
        self._frames: dict[str, _Frame] = {}  # the last of each node
        self._following: dict[str, Value | None] = {}  # changes to the state, from the last evaluation

    @property
    def feedbacks(self) -> set[str]:
        return {step.node for cache in self._current().values() for step in cache.feedbacks}

    def route(self, frame: int, nodes: Collection[str], wanted: Iterable[str]) -> Route:
        engine, plan, caches = self._engine, self._engine.plan, self._current()
        route, hits, roots = Route(set(nodes)), set[str](), {node.partition(".")[0] for node in wanted}
        for name, cache in ((name, cache) for name, cache in caches.items() if name in nodes):
            if (why := "" if cache.problem else self._load(cache, frame)) is not None:
                route.missing[name] = why
                continue
            hits.add(name)
            route.found.append((cache.as_source, self._frames[name].value))
            is_under_way = frame == engine.frame and cache.step.identity in engine.state
            if is_under_way and self._staleness(cache, _manifest(cache.file(frame + 1)), frame + 1) is not None:
                roots |= {step.node.partition(".")[0] for step in cache.feedbacks}  # or it would have to catch up
        skipped = plan.wiring.upstream(source for name in hits for source in plan.wiring.sources(name))
        waiting = [name for name in plan.outermost if name in nodes and (name in roots or name not in skipped)]
        while waiting:
            skipped.discard(name := waiting.pop())
            waiting += [] if name in hits else skipped.intersection(plan.wiring.sources(name, delayed=True))
        route.nodes = {node for node in nodes if node.partition(".")[0] not in skipped}
        route.steps = [caches[name].as_source if name in hits else step for name, step in plan.outermost.items()]
        route.missing = {name: why for name, why in route.missing.items() if name in route.nodes}
        route.feedbacks = sorted(self.feedbacks & route.nodes)
        if frame > plan.graph.start:
            route.is_behind = any(plan.steps[node].identity not in engine.state for node in route.feedbacks)
        return route

    def save(
        self, route: Route, results: dict[str, Result], read: Mapping[Path, Stamp], strict: bool
    ) -> dict[Path, Stamp]:
        """After an evaluation that has `read` those files. Gives the files that the frames on disk came from."""
        engine, graph, caches = self._engine, self._engine.plan.graph, self._current()
        loaded = {step.node: self._frames[step.node].manifest["files"] for step, _ in route.found}
        lineages = {name: self._lineage(cache, results) for name, cache in caches.items()}
        edited = {name for name, lineage in lineages.items() if lineage is None and name not in loaded}
        self._following = {
            step.identity: None for c in caches.values() for step in c.feedbacks if step.node not in route.nodes
        }
        for name, cache in caches.items():
            files = lineages[name] if not edited & cache.above & route.nodes else None
            if files is not None:
                files |= self._versions(cache, read)
                files |= {file: then for inner in loaded.keys() & cache.above for file, then in loaded[inner].items()}
            is_running = files is not None and any(step.node in results for step in cache.feedbacks)
            lineage = {"key": cache.key, "frame": engine.frame + 1, "files": files}
            self._following[cache.step.identity] = Value(Type("string"), json.dumps(lineage)) if is_running else None
            if name not in results or not results[name].ok:
                continue
            try:
                note = "on disk" if name in loaded else self._save(cache, results[name], files, route.missing[name])
                results[name] = replace(results[name], note=note)
            except Error as error:
                results[name] = Result(error=(failure := error.at(name, graph.label)))
                if strict:
                    raise failure from None
        sources = (graph.folder / name for files in loaded.values() for name in files)
        return {file: stamp(file) for file in sources if not sequences.is_pattern(file)}

    def carried(self, state: dict[str, Value]) -> dict[str, Value]:
        """The next frame's state: with the lineages, and without the simulations that were skipped."""
        if not (self._following and self._current()):
            return state
        return {identity: value for identity, value in (state | self._following).items() if value}

    def _current(self) -> dict[str, _Cache]:
        engine, plan = self._engine, self._engine.plan
        if Kind.CACHE not in plan.wiring.kinds:
            return {}
        mouse = {identity: recording.text for identity, recording in engine.pointer.items()}
        if (now := (plan, engine.inputs.snapshot(), mouse)) != self._for:
            steps = [step for step in plan.steps.values() if step.spec.kind is Kind.CACHE and not step.error]
            self._caches = {s.node: self._prepared(s, mouse) for s in steps if not s.graph.nodes[s.name].bypass}
            self._for, self._frames = now, {n: frame for n, frame in self._frames.items() if n in self._caches}
            owners: dict[Path | None, str] = {}
            for name, cache in self._caches.items():
                if cache.path and (other := owners.setdefault(cache.path, name)) != name:
                    cache.problem = f"'{other}' keeps its frames there too; give each Cache node a path of its own"
        return self._caches

    def _prepared(self, step: Step, mouse: Mapping[str, str]) -> _Cache:
        engine, plan = self._engine, self._engine.plan
        as_source = replace(step, spec=CORE["output"], links={}, exact=False)
        if "." in step.node:
            return _Cache(step, as_source, set(), [], {}, [], problem="it cannot be inside a group; move it out")
        above = plan.with_insides(plan.wiring.needed([step.node]))
        steps = [inner for node, inner in plan.steps.items() if node in above]
        recipe = provenance.of_graph(engine, above)
        recipe["nodes"][step.node]["values"].pop("path", None)  # its frames may be moved
        pointers = (inner for inner in steps if inner.spec.kind is Kind.POINTER and inner.identity in mouse)
        recipe["mouse"] = digest(
            [mouse[p.identity] for p in pointers if mouse[p.identity] != saved_recording(plan, p).text]
        )
        recipe["library"] = digest(_release(), sorted({_source_of(s.spec.function) for s in steps if s.spec.function}))
        feedbacks = [inner for inner in steps if inner.spec.kind is Kind.FEEDBACK]
        reads = [path for inner, path in file_checks.named_paths(engine, above) if not inner.spec.writes]
        cache = _Cache(step, as_source, above - {step.node}, feedbacks, json.loads(json.dumps(recipe)), reads)
        if not (value := file_checks.constant(engine, step, "path")):
            cache.problem = "input 'path' needs a folder for the frames; type one, or link it from an Input node"
        else:
            path = Path(str(value.host))
            cache.path = path if sequences.is_numbered(path) else path / f"{{frame:04}}{_SUFFIX}"
        return cache

    def _load(self, cache: _Cache, frame: int) -> str | None:
        """None once the frame is at hand. Otherwise why its file is of no use, which is empty if it has none."""
        file, last = cache.file(frame), self._frames.get(cache.step.node)
        if (now := stamp(file)) is None:
            return ""
        if last and (last.version, last.manifest["frame"]) == (now, frame):
            return self._staleness(cache, last.manifest, frame)
        if (why := self._staleness(cache, _manifest(file), frame)) is not None:
            return why
        try:
            manifest, arrays = checkpoint_file.read(file)
            with checkpoint_file.reading(file):
                value = Packer(self._engine.plan.graph, arrays).unpacked(manifest["values"])["value"]
        except Error:
            return "its file is damaged"
        self._frames[cache.step.node] = _Frame(value, manifest, now)
        return self._staleness(cache, manifest, frame)  # another process may just have replaced it

    def _staleness(self, cache: _Cache, manifest: Table, frame: int) -> str | None:
        if not manifest.keys() >= {"key", "recipe", "frame", "files"} or manifest["frame"] != frame:
            return "its file is damaged"
        if manifest["key"] != cache.key:
            reasons = provenance.differences(manifest["recipe"], cache.recipe)
            return next((why for why in reasons if not why.startswith(("it", "this"))), "the graph has changed")
        return self._changed(manifest["files"])

    def _changed(self, files: Table) -> str | None:
        folder = self._engine.plan.graph.folder
        return next((f"{name} has changed" for name, then in files.items() if _version(folder / name) != then), None)

    def _lineage(self, cache: _Cache, results: Mapping[str, Result]) -> Table | None:
        """The files that earlier frames have read, or None if the state is not that of a run from the start."""
        engine = self._engine
        if engine.frame == engine.plan.graph.start or not any(step.node in results for step in cache.feedbacks):
            return {}
        lineage = json.loads(str(held.host)) if (held := engine.state.get(cache.step.identity)) else {}
        is_true = (lineage.get("key"), lineage.get("frame")) == (cache.key, engine.frame)
        return lineage["files"] if is_true and not self._changed(lineage["files"]) else None

    def _versions(self, cache: _Cache, read: Mapping[Path, Stamp]) -> Table:
        """Of this frame's files. A computed path may be any that the graph has read."""
        graph, named = self._engine.plan.graph, [path for path in cache.reads if path]
        files = [file for path in named for file in files_behind(Path(sequences.numbered(path, self._engine.frame)))]
        files += filter(None, map(sequences.pattern_of, named))
        if None in cache.reads:
            data = read.keys() - self._engine.plan.files.keys()
            files += [*data, *(file.with_name(f"*{file.suffix}") for file in data)]
        return {provenance.stored_name(graph, f): str(read[f]) if f in read else _version(f) for f in files}

    def _save(self, cache: _Cache, result: Result, files: Table | None, stale: str) -> str:
        """Gives the node's status."""
        engine, node = self._engine, cache.step.node
        if cache.problem:
            raise InputError(cache.problem)
        if files is None:
            return _EDITED
        packer, file = Packer(engine.plan.graph, []), cache.file(engine.frame)
        manifest = {"key": cache.key, "recipe": cache.recipe, "frame": engine.frame, "files": files}
        manifest["values"] = packer.packed(result.values)
        if file.suffix != _SUFFIX and stamp(file) and "recipe" not in _manifest(file):
            raise InputError(f"{file} is not a frame of a cache, and would be lost; choose another path, or delete it")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            checkpoint_file.write(file, checkpoint_file.Contents(manifest, packer.arrays))
        except OSError as error:
            raise InputError(f"cannot make the folder {file.parent}: {describe(error)}") from None
        except InputError as error:
            raise InputError(str(error)) from None
        self._frames[node] = _Frame(result.values["value"], manifest, stamp(file))
        if stale and not (cache.has_warned or engine.cache.budget):  # the editor shows the status instead
            logging.getLogger("kernelgraph").warning("node '%s': the cache was out of date, since %s", node, stale)
            cache.has_warned = True
        return f"was out of date: {stale}. This frame has been saved again." if stale else "saved"


def _manifest(file: Path) -> Table:
    with contextlib.suppress(Error):
        return checkpoint_file.manifest_of(file)
    return {}


def _version(path: Path) -> str:
    return digest([file.name for file in sequences.matches(path)]) if sequences.is_pattern(path) else str(stamp(path))


@functools.cache
def _release() -> tuple[str, str]:
    return version("kernelgraph"), version("warp-lang")


@functools.cache
def _source_of(function: Callable[..., object]) -> str:
    """A hash of the module of a library node, since a user may edit their own pack."""
    with contextlib.suppress(OSError, TypeError):
        return digest(Path(inspect.getfile(function)).read_bytes())
    return ""
