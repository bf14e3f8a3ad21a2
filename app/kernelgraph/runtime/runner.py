"""Running a graph from Python."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime import provenance
from kernelgraph.runtime.checkpoint import Checkpointer
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.failures import memory_errors_explained
from kernelgraph.runtime.gradients.objective import Gradients, Objective
from kernelgraph.runtime.gradients.seeds import Loss, Seeds
from kernelgraph.runtime.options import Options, Stats, check_count
from kernelgraph.runtime.progress import counted
from kernelgraph.runtime.read_ahead import declare_computed_reads

if TYPE_CHECKING:
    from kernelgraph.runtime.gradients.fitting import Fit


class Runner:
    """Evaluates a graph in this process. Between runs, only what is downstream of a change is computed again."""

    def __init__(
        self,
        graph: Graph,
        device: str | None = None,
        checked: bool = True,
        optimize: bool = True,
        threads: int | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"Runner takes a graph, not {type(graph).__name__}; use Runner(kg.load(path))")
        self._evaluator = Evaluator(graph, Options(device, checked, optimize, threads))
        self._evaluator.plan.wiring.check_keys()
        self._checkpointer = Checkpointer(self._evaluator)
        self._frame_is_done = False
        self._objective: Objective | None = None

    @property
    def stats(self) -> Stats:
        """Running totals: `compiles`, `launches` and `evaluated`."""
        return replace(self._evaluator.stats)

    @memory_errors_explained()
    def set(self, name: str, value: Any) -> None:
        """Give a value to an input node, or to `node.input`: a number, a list, or a NumPy, Warp or DLPack array.

        A bundle is a dict of those. The value takes the place of any keys.
        """
        self._evaluator.set(name, value)

    def run(self, frames: int | None = None, copy: bool = True) -> dict[str, Any]:
        """Evaluate so many frames from the graph's start, by default its own number, and give the last one's outputs.

        Each is a NumPy array or, for a bundle, a dict of them.
        With `copy=False` they are read-only views, valid until the next run.
        """
        frames = self._evaluator.plan.graph.setting("frames") if frames is None else frames
        check_count("frames", frames, LARGEST)
        self._evaluator.reset()
        self._checkpointer.files.clear()
        self._evaluator.update(self._evaluator.plan.graph)
        self._evaluator.writers.begin(self._evaluator, frames, use := FileUse())
        declare_computed_reads(self._evaluator, use, frames)
        self._frame_is_done = False
        for _ in counted(frames - 1, "frame"):
            self._next_frame(is_last=False)
        return self.step(copy)

    @memory_errors_explained()
    def step(self, copy: bool = True) -> dict[str, Any]:
        """Evaluate one more frame. After a failure, that is the same frame again."""
        outputs = self._next_frame(is_last=True)
        return self._copied(outputs) if copy else outputs

    @memory_errors_explained()
    def save_state(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint of the simulation after its last whole frame, atomically."""
        with self._evaluator.excursion():
            if self._frame_is_done:
                self._evaluator.advance()
            self._checkpointer.save(_as_path(path), self._checkpointer.snapshot(self._frame_is_done))

    @memory_errors_explained()
    def load_state(self, path: str | os.PathLike[str]) -> None:
        """Take up a checkpoint, so that `step` gives its next frame. Set the values that it was saved with first."""
        self._evaluator.update(self._evaluator.plan.graph)
        self._checkpointer.load(_as_path(path), provenance.of_graph(self._evaluator))
        self._frame_is_done = False

    def gradients(self, loss: str, wrt: Iterable[str], frames: int | None = None) -> dict[str, Any]:
        """The gradient of an output that holds one number, on the last frame, with respect to each name in `wrt`.

        The names are those of `set`, and each gradient is an array like its value or, for a bundle, a dict of them.
        That of an input with keys has a row for each.
        It runs from the start, writes no files, and leaves a simulation that `step` is advancing where it was.
        """
        return self.value_and_gradients(loss, wrt, frames)[1]

    def value_and_gradients(
        self, loss: str, wrt: Iterable[str], frames: int | None = None
    ) -> tuple[float, dict[str, Any]]:
        """The loss itself, and what `gradients` gives, from one forward pass."""
        found = self._differentiate(Loss(loss), wrt, frames)
        return found.loss, found.gradients

    @memory_errors_explained()
    def vjp(self, seeds: Mapping[str, Any], wrt: Iterable[str], frames: int | None = None) -> dict[str, Any]:
        """The vector-Jacobian product: what `gradients` gives for the sum of each output times its seed.

        `seeds` has an array of the output's shape for each name or, for a bundle, a dict of them.
        """
        return self._differentiate(Seeds(seeds), wrt, frames).gradients

    @memory_errors_explained()
    def fit(
        self, loss: str | None = None, wrt: Iterable[str] | None = None, frames: int | None = None, **options: Any
    ) -> "Fit":
        """Begin to change the values in `wrt` so as to lower the loss. It compiles all that the steps need.

        The options are `optimizer` ("adam" or "sgd"), `lr` and `weight_decay`; for Adam `betas` and `eps`; and for SGD
        `momentum`, `dampening` and `nesterov`. Whatever is left out is as the editor's Fit panel saved it in the graph.
        """
        from kernelgraph.runtime.gradients.fitting import Fit

        self._evaluator.update(self._evaluator.plan.graph)
        self._evaluator.retry()
        return Fit(self._evaluator, loss, wrt, frames, **options)

    def invalidate(self) -> None:
        """Forget every result, so that the next run computes all of them again. Compiled kernels are kept."""
        if self._frame_is_done:  # a simulation's next state is among the results
            self._evaluator.advance()
            self._frame_is_done = False
        self._evaluator.invalidate()
        if self._objective:
            self._objective.forget()

    def _differentiate(self, loss: Loss | Seeds, wrt: Iterable[str], frames: int | None) -> Gradients:
        evaluator = self._evaluator
        evaluator.update(evaluator.plan.graph)
        frames = evaluator.plan.graph.setting("frames") if frames is None else frames
        objective = Objective(evaluator, loss.names, wrt, frames, role=loss.role)
        if not (self._objective and self._objective.request == objective.request):
            self._objective = objective  # which keeps its programs for the next call
        evaluator.retry()
        return self._objective.evaluate(loss)

    def _copied(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {name: self._copied(item) for name, item in data.items()}
        copy = self._evaluator.kernels.launcher.buffers.empty(data.shape, data.dtype)
        copy[...] = data
        return copy

    def _next_frame(self, is_last: bool) -> dict[str, Array | Bundle]:
        evaluator = self._evaluator
        if self._frame_is_done:
            evaluator.advance()
        else:
            evaluator.retry()
        self._frame_is_done = False
        evaluator.update(evaluator.plan.graph)
        evaluator.evaluate_outputs()
        outputs = evaluator.last_outputs() if is_last else {}
        evaluator.write(only_sequences=not is_last)
        self._checkpointer.note_files()
        self._frame_is_done = True
        return outputs


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"give the path of a checkpoint file, not {type(path).__name__}")
    return Path(path)
