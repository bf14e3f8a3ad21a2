"""The request behind `kernelgraph explain` and the Generated tab, and its answer."""

from dataclasses import dataclass

from kernelgraph.worker.protocol.messages import Job


@dataclass(frozen=True)
class Explain:
    """Answered by a list of `Explanation`."""

    job: Job


@dataclass(frozen=True)
class ExplainNode:
    """As `Explain`, for one node of the editor's graph."""

    path: str


@dataclass(frozen=True)
class Hints:
    """Answered by a list of `Error`: the lines of a node in the editor's graph that may surprise its author."""

    path: str


@dataclass(frozen=True)
class Explanation:
    """Describes one launch, or one node that has no launch."""

    nodes: tuple[str, ...]
    remarks: tuple[str, ...]
    code: str = ""

    def text(self, with_code: bool = True) -> str:
        lines = [" + ".join(self.nodes), *(f"  {line}" for remark in self.remarks for line in remark.splitlines())]
        return "".join(f"# {line}\n" for line in lines) + (f"\n{self.code}" if with_code and self.code else "")
