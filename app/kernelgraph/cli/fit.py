import itertools
import os
from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.options import GraphFile, Shared, with_shared
from kernelgraph.cli.supervise import supervise
from kernelgraph.formats import arrays
from kernelgraph.formats.files import make_folder
from kernelgraph.model import fitting, optimizer
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import Error, InputError, prefixed
from kernelgraph.model.graph import load
from kernelgraph.model.library import installed
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.storage.file_kinds import GRAPH
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.values import Array, summarise
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.fits import Fitted, RunFit, Stepped, Task
from kernelgraph.worker.protocol.messages import Progress


@with_shared()
def fit(
    shared: Shared,
    file: GraphFile,
    loss: Annotated[str | None, typer.Option(metavar="OUTPUT", help="The output to lower: one number.")] = None,
    wrt: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A value to fit: an input or Parameter node, or node.input."),
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", min=1, max=LARGEST, help="How many steps to take.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each value as DIR/NAME.npy, and DIR/loss.csv.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="GRAPH", help="Save the graph with the fitted values.")] = None,
    kind: Annotated[
        str | None,
        typer.Option("--optimizer", metavar="sgd|adam", help="Default: adam, or sgd if one of its options is given."),
    ] = None,
    lr: Annotated[float | None, typer.Option(metavar="X", help="The learning rate. Default: 0.01.")] = None,
    momentum: Annotated[float | None, typer.Option(metavar="X", help="Of sgd.")] = None,
    dampening: Annotated[float | None, typer.Option(metavar="X", help="Of sgd's momentum.")] = None,
    weight_decay: Annotated[float | None, typer.Option(metavar="X", help="Pull the values towards zero.")] = None,
    nesterov: Annotated[bool, typer.Option("--nesterov", help="Give sgd Nesterov's momentum.")] = False,
) -> None:
    """Change some of a graph's values to lower a loss.

    What is left out is as the editor's Fit panel saved it in the graph.
    """
    graph = load(file)
    options = {"optimizer": kind, "lr": lr, "momentum": momentum, "dampening": dampening}
    options |= {"weight_decay": weight_decay, "nesterov": nesterov or None}
    optimizer.choose(fitting.settings(graph), options)  # a mistake should not wait for the worker
    if not (steps := steps or fitting.steps(graph)):
        Wiring(graph, installed()).check_keys(warn=False)  # `steps` may be mistyped
        raise InputError("say how many steps to take, with --steps N", file=graph.label)
    use, is_in_place = FileUse(), bool(save and os.path.exists(save) and save.samefile(graph.path or file))
    if out:
        use.write(out / "loss.csv", "--out")
    if save and not is_in_place:
        use.write(save, "--save", GRAPH)
    for folder in filter(None, [out, save and save.parent]):
        make_folder(folder)
    if save and not os.access(os.path.dirname(os.path.realpath(save)), os.W_OK):
        raise InputError("the folder is read-only; save the graph somewhere else", file=str(save))
    wiring = Wiring(graph, installed()) if save else None
    losses: list[float] = []
    last: Fitted | None = None

    def take(fitted: Fitted) -> None:
        nonlocal last
        if wiring and not last:
            fitting.with_values(wiring, fitted.values)  # if they cannot be saved, now is the time to say so
        last = fitted
        losses.extend(fitted.losses)

    def hear(notice: Progress) -> str:
        assert isinstance(notice, Stepped)
        take(notice.fitted)
        return f"loss {notice.fitted.loss:.6g}"

    task = Task(shared.job(graph), loss, wrt or None, shared.frames, options)
    try:
        take(
            supervise(RunFit(task, steps), shared.timeout, hear, steps, Destinations(use, shared.frames_of(graph), out))
        )
    finally:  # what a long fit has reached is worth having, however it ends
        if last and losses:
            try:
                _write(last, losses, out)
            finally:
                if wiring and save:
                    _save(last.values, wiring, save, is_in_place)
    if last and last.failure:
        raise last.failure


def _save(values: dict[str, Array], wiring: Wiring, path: Path, is_in_place: bool) -> None:
    """The graph's own file may have been edited during the fit, so the values go into it as it now is."""
    try:
        fitting.with_values(_taking(values, path) if is_in_place else wiring, values).save(path)
    except Error as error:
        names = (f"{path.stem}.fitted{number if number > 1 else ''}.kgraph" for number in itertools.count(1))
        spare = next(file for file in map(path.with_name, names) if not os.path.lexists(file))
        fitting.with_values(wiring, values).save(spare)
        problem = f"the fitted values could not be saved here ({error.in_file})"
        raise InputError(f"{problem}; they are in {spare}, with the graph that was fitted", file=str(path)) from None


def _taking(values: dict[str, Array], path: Path) -> Wiring:
    """Load the graph in a file. Raises unless it still has an unlinked input that accepts each value."""
    wiring = Wiring(load(path), installed())
    for name, value in values.items():
        node, port = fitting.address(wiring, name)
        around, inner = inside.find(wiring, node) or (wiring, node)
        if inner not in around.specs or port not in around.specs[inner].inputs or port in around.links[inner]:
            raise InputError(f"'{name}' has been removed or linked")
        with prefixed(f"'{name}'"):
            around.specs[inner].inputs[port].accept(value)
    return wiring


def _write(fitted: Fitted, losses: list[float], out: Path | None) -> None:
    if out:
        arrays.write_all(out, fitted.values)
        with replacing(out / "loss.csv") as file:
            file.write("".join(["step,loss\n", *(f"{step},{loss!r}\n" for step, loss in enumerate(losses))]).encode())
    end = losses[-1] if fitted.loss is None else fitted.loss
    print(f"loss: from {losses[0]:.6g} to {end:.6g} in {len(losses)} step{'s' * (len(losses) > 1)}")
    for name, value in fitted.values.items():
        print(f"{name}: {summarise(value, value.ndim * (value.size > 4))}")
