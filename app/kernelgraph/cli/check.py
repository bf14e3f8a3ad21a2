import sys
import time
from typing import Annotated

import typer

from kernelgraph.cli.options import GraphFile, Shared, with_shared
from kernelgraph.cli.supervise import supervise
from kernelgraph.model.errors import Error
from kernelgraph.model.gradcheck import GradCheck
from kernelgraph.model.graph import load
from kernelgraph.worker.protocol import messages

Gradients = Annotated[
    bool, typer.Option("--gradients", help="Also run it, and compare each node's gradient with finite differences.")
]


@with_shared(but=("threads", "unchecked"))
def check(
    shared: Shared,
    file: GraphFile,
    gradients: Gradients = False,
) -> None:
    """Validate a graph and compile its kernels, without running them.

    With --device cuda it compiles to PTX, which needs no GPU.
    """
    graph, began = load(file), time.monotonic()
    job = shared.job(graph)
    errors: list[Error] = supervise(messages.Check(job), shared.timeout)
    if gradients and not errors:
        left = shared.timeout and max(shared.timeout - (time.monotonic() - began), 0)
        comparisons: list[GradCheck] = supervise(messages.CheckGradients(job, shared.frames_of(graph)), left)
        for comparison in comparisons:
            print(f"{comparison.node:{max(len(other.node) for other in comparisons)}}  {comparison.text}")
        errors = [comparison.error for comparison in comparisons if comparison.error]
    for error in errors:
        print(error, file=sys.stderr)
    if errors:
        raise typer.Exit(max(error.exit_status for error in errors))
    print(f"{graph.label}: no problems")
