"""A sweep from its start to its end. None of the graph's code runs in this process."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelgraph.model.errors import Error, InputError, prefixed
from kernelgraph.model.graph import blank
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import PATH
from kernelgraph.model.variations import Grid
from kernelgraph.runtime import devices, file_checks
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker import settings
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.messages import Warned
from kernelgraph.worker.protocol.sweeps import Begun, Case, Prepare, Sweep, Swept
from kernelgraph.worker.sweep.assets import Assets, packed_name


def coordinate(sweep: Sweep, send: Callable[[object], None], to: Destinations | None = None) -> bool:
    try:
        from kernelgraph.worker.sweep import cluster
    except ImportError:
        raise InputError("a sweep needs the extra 'sweep'; run: pip install 'kernelgraph[sweep]'") from None
    job, graph = sweep.job, sweep.job.graph
    evaluator = Evaluator(graph, Options(None if sweep.scheduler else job.device, threads=job.threads))
    evaluator.plan.wiring.check_keys(warn=False)  # the cases' workers do that
    ports = {name: evaluator.port(name) for name in (*dict(job.settings), *sweep.grid[0])}
    grid = Grid(
        [replace(v, choices=tuple(c.suited_to(ports[v.name].type) for c in v.choices)) for v in sweep.grid.variations]
    )
    fixed = [(name, _located(value, ports[name])) for name, value in job.settings]
    varied = {v.name: [_located(choice.value, ports[v.name]) for choice in v.choices] for v in grid.variations}
    _check(evaluator, grid, fixed, varied)
    if evaluator.plan.wiring.writers and not sweep.for_show:
        send(Warned("writer nodes write nothing in a sweep, where every case would write the same file"))

    given = [*fixed, *((name, value) for name, values in varied.items() for value in values)]
    files = [*(value for _, value in given if isinstance(value, Path)), *map(_absolute, sweep.included)]
    assets = Assets(evaluator.plan, sweep.frames, [*files, *_paths_read(evaluator, varied)])
    if to:
        to.use.read(filter(None, [graph.path, *assets.paths]), "it")
    values = [(name, graph.relative(value) if isinstance(value, Path) else value) for name, value in given]
    key = assets.key(values, sweep.frames, job.device, job.checked)
    done, failed = (sweep.done, sweep.failed) if key == sweep.earlier_key else (frozenset[int](), frozenset[int]())
    count = len(done)
    send(Begun(count - 1, key=key, grid=grid))
    if not (waiting := sorted(set(range(len(grid))) - done, key=lambda case: (case in failed, case))):
        return True

    def sendable(name: str, value: Any) -> Any:
        value = _located(value, ports[name])
        return packed_name(value) if sweep.scheduler and isinstance(value, Path) else value

    def case(number: int) -> Case:
        return Case(number, {name: sendable(name, choice.value) for name, choice in grid[number].items()})

    job = replace(job, settings=tuple((name, sendable(name, value)) for name, value in fixed))
    archive = assets.packed() if sweep.scheduler else None
    prepare = Prepare(replace(job, graph=blank()) if archive else job, sweep.frames, sweep.for_show, archive)
    gpus = [] if sweep.scheduler else _gpus(evaluator, job.device)
    with cluster.joined(sweep, prepare, len(waiting), gpus) as dispatcher:
        for outcomes in dispatcher.run(waiting, case):
            if not archive:
                assets.check_unchanged()
            count += len(outcomes)
            send(Swept(count - 1, outcomes=outcomes))
    return True


def _gpus(evaluator: Evaluator, override: str | None) -> list[dict[str, str]]:
    """For each GPU that cases can be given to, the environment in which a worker sees only that one.

    A graph that names a GPU by its number needs them all as they are. The list is empty if the graph uses none.
    """
    steps = (step for name, step in evaluator.plan.steps.items() if name in evaluator.plan.needed and step.is_kernel)
    wanted, present = {override or step.device for step in steps}, list(filter(devices.is_cuda, devices.available()))
    if wanted.intersection(present):
        return [{}]
    numbers = [int(alias.partition(":")[2]) for alias in present if wanted & {"auto", "cuda"}]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [{"CUDA_VISIBLE_DEVICES": visible.split(",")[k] if visible else str(k)} for k in numbers]


def _paths_read(evaluator: Evaluator, varied: dict[str, list[Any]]) -> Iterator[Path]:
    """The paths on the nodes' path inputs, for each varied text too, since one may be linked to such an input."""
    texts = [(name, value) for name, values in varied.items() for value in values if isinstance(value, str)]
    for setting in [[], *([text] for text in texts)]:
        with contextlib.suppress(Error):  # a value that fails only its own cases
            settings.apply(evaluator, setting)
        named = file_checks.named_paths(evaluator, evaluator.plan.needed)
        yield from (path for step, path in named if path and not step.spec.writes)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))


def _located(value: Any, port: PortSpec) -> Any:
    """Turn a value into an absolute `Path` if it names a file. No other value is left as a `Path`."""
    if isinstance(value, Path):
        return str(value) if port.type.is_text and port.type != PATH else _absolute(value)
    return _absolute(value) if port.type == PATH and value and isinstance(value, str) else value


def _check(evaluator: Evaluator, grid: Grid, fixed: list[tuple[str, Any]], varied: dict[str, list[Any]]) -> None:
    """Raise any error that can be found before a case runs. A value outside its limits fails only its own cases."""
    plan, label = evaluator.plan, evaluator.plan.graph.label
    if not plan.wiring.results:
        raise InputError("the graph has no results; add an output node", file=label)
    sockets = [plan.wiring.address(variation.name) for variation in grid.variations]
    for variation, socket in zip(grid.variations, sockets, strict=True):
        if sockets.count(socket) > 1:
            raise InputError(f"'{variation.name}' is varied twice; give all its values at once")
    settings.apply(evaluator, fixed)
    for name, values in varied.items():
        port = replace(evaluator.port(name), min=None, max=None)
        with prefixed(f"the values of '{name}'"):
            for value in values:
                if not isinstance(value, Path):
                    port.accept(value)
                elif port.type != PATH and not os.path.isfile(value):
                    raise InputError(f"there is no file {value}")
        _set_any(evaluator, name, values)
    for error in evaluator.faults(step for name, step in plan.steps.items() if name in plan.needed):
        raise error


def _set_any(evaluator: Evaluator, name: str, values: list[Any]) -> None:
    for value in values:
        try:
            return settings.apply(evaluator, [(name, value)])
        except Error:
            if value is values[-1]:
                raise
