"""The element types and the ports that the `math.` nodes share."""

from typing import Annotated, TypeAlias

from kernelgraph import Port, T

FLOATS = ("float", "double")
NUMBERS = (*FLOATS, "int", "int64")

# Where a node takes integers its defaults are integers too, since a float would make the result one.
A: TypeAlias = Annotated[T, Port("The first operand.")]
B: TypeAlias = Annotated[T, Port("The second operand.")]
X: TypeAlias = Annotated[T, Port("The values.")]
