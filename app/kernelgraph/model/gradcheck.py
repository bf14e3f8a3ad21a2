"""What comparing a node's gradient with finite differences showed. The editor reads it without importing Warp."""

from typing import NamedTuple

from kernelgraph.model.errors import Error


class GradCheck(NamedTuple):
    node: str
    text: str
    error: Error | None = None  # if the gradient is wrong, or the node's own code is refused
