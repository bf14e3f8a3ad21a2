"""A simulation's state between two frames, as the contents of a checkpoint file, and back."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from kernelgraph.compiler.graph.ir import Slot
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import Table
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage import checkpoint_file
from kernelgraph.model.storage.checkpoint_file import Contents
from kernelgraph.model.storage.file_kinds import CHECKPOINT, check_kind
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.values import Bundle
from kernelgraph.runtime import file_checks, provenance
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.launching.structures import Structures
from kernelgraph.runtime.packing import Packer
from kernelgraph.runtime.script_results import ScriptCall
from kernelgraph.runtime.value import Value

_MOST_REASONS = 3


class Snapshot(NamedTuple):
    """It copies no array, and stays as it is while later frames run."""

    frame: int  # the next one
    state: dict[str, Value]
    results: dict[str, Result]  # of the outputs and writers on the frame before, so that a run can end there
    meshes: dict[Slot, Bundle]
    scripts: dict[str, ScriptCall]


class Checkpointer:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.files: set[Path] = set()  # the data files that the frames so far have read
        self._hashes = provenance.FileHashes()

    def note_files(self) -> None:
        """After each frame."""
        self.files |= self.evaluator.files.keys() - self.evaluator.plan.files.keys()

    def snapshot(self, has_results: bool) -> Snapshot:
        """Of an evaluator that is about to run a frame. It `has_results` if those are still of the frame before."""
        evaluator, plan = self.evaluator, self.evaluator.plan
        outputs = {node for node, _ in plan.wiring.results.values()}
        results = {
            node: result
            for node, result in (evaluator.results.items() if has_results else ())
            if node in outputs or plan.steps[node].spec.writes
        }
        meshes, scripts = evaluator.kernels.structures.histories(), dict(evaluator.scripts.latest)
        return Snapshot(evaluator.frame, dict(evaluator.state), results, meshes, scripts)

    def contents(self, snapshot: Snapshot, graph: Table) -> Contents:
        """`graph` is from `provenance.of_graph`. Nodes go by their paths, since identities last only for a session."""
        plan, packer = self.evaluator.plan, Packer(self.evaluator.plan.graph, [])
        paths = {step.identity: node for node, step in plan.steps.items() if node in plan.needed}
        manifest = {
            "frame": snapshot.frame,
            "graph": graph,
            "files": self._hashes.of(plan.graph, self.files),
            "feedback": packer.packed({paths[key]: value for key, value in snapshot.state.items() if key in paths}),
            "results": {node: packer.packed(result.values) for node, result in snapshot.results.items()},
            "meshes": [
                {"node": paths[slot.node], "port": slot.port, "device": slot.device, "winding": slot.winding}
                | {"history": {name: packer.array(array) for name, array in history.items()}}
                for slot, history in snapshot.meshes.items()
                if slot.node in paths
            ],
            "python": {
                paths[key]: {"inputs": call.inputs_hash, "outputs": packer.packed(call.outputs)}
                for key, call in snapshot.scripts.items()
                if key in paths
            },
        }
        return Contents(manifest, packer.arrays)

    def save(self, path: Path, snapshot: Snapshot) -> None:
        """For a caller with no `FileUse` of its own."""
        evaluator, use = self.evaluator, FileUse()
        frames = evaluator.plan.graph.frames_with(snapshot.frame)
        file_checks.declare_reads(evaluator, use, evaluator.plan.needed, frames)
        use.read(self.files, "this run")
        file_checks.Writers().begin(evaluator, frames, use)
        use.reserve(path, "save_state")  # even as a new file, it would change a folder that is read
        check_kind(path, CHECKPOINT)
        checkpoint_file.write(path, self.contents(snapshot, provenance.of_graph(evaluator)))

    def load(self, path: Path, graph: Table) -> dict[str, Result]:
        """Gives the results of the frame before, if it has them. A file that is refused changes nothing."""
        evaluator, plan = self.evaluator, self.evaluator.plan
        for error in evaluator.faults((plan.steps[node] for node in sorted(plan.needed)), unset_inputs=False):
            raise error
        manifest, arrays = checkpoint_file.read(path)
        unpacked = Packer(plan.graph, arrays).unpacked
        with checkpoint_file.reading(path):
            changed_files = self._hashes.differences(plan.graph, manifest["files"])
            _refuse(provenance.differences(manifest["graph"], graph), changed_files)
            if not (type(frame := manifest["frame"]) is int and plan.graph.start <= frame <= LARGEST):
                raise ValueError(f"{frame!r:.20} is not a frame")
            state = {plan.steps[n].identity: v for n, v in unpacked(manifest["feedback"]).items()}
            results = {plan.steps[n].node: Result(unpacked(t)) for n, t in manifest["results"].items()}
            scripts = {
                step.identity: ScriptCall(step.definition, str(call["inputs"]), unpacked(call["outputs"]))
                for step, call in ((plan.steps[node], call) for node, call in manifest["python"].items())
            }
            structures = Structures(evaluator.stats)
            for mesh in manifest["meshes"]:
                slot = Slot(plan.steps[mesh["node"]].identity, mesh["port"], "mesh", mesh["device"], mesh["winding"])
                structures.restore(slot, {name: arrays[number] for name, number in mesh["history"].items()})
        evaluator.invalidate()
        evaluator.frame, evaluator.state, evaluator.scripts.latest = frame, state, scripts
        evaluator.kernels.structures.take_over(structures)
        self.files = {plan.graph.folder / name for name in manifest["files"]}
        return results


def _refuse(*reasons: Iterable[str]) -> None:
    if found := list(islice(chain(*reasons), _MOST_REASONS + 1)):
        listed = ", ".join([*found[:_MOST_REASONS], *["and more"] * (len(found) > _MOST_REASONS)])
        raise InputError(
            f"the checkpoint is from another graph or other values: {listed}; "
            "go on with those that it was saved with, or start again with another checkpoint file"
        )
