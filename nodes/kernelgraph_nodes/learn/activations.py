"""The non-linear steps between layers. Each stays finite, and so does its gradient, however large the input."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import checked_axis
from kernelgraph_nodes.array.composing import at, threads_of, without
from kernelgraph_nodes.math.operands import FLOATS, X

Logits: TypeAlias = Annotated[T, Port("Scores, in an array of any rank.")]
Dim: TypeAlias = Annotated[int, Port("The axis along which the scores compete. -1 is the last.", min=-4, max=3)]


@node("learn.relu", title="ReLU", dtypes=FLOATS, synonyms=["activation", "rectifier"])
def relu(input: X = 0.0) -> T:
    """The input where it is positive, and 0 elsewhere."""
    return wp.where(input <= T(0.0), T(0.0), input)


@node("learn.leaky_relu", title="Leaky ReLU", dtypes=FLOATS, synonyms=["activation"])
def leaky_relu(
    input: X = 0.0, negative_slope: Annotated[T, Port("The slope below 0.", soft_min=0, soft_max=1)] = 0.01
) -> T:
    """The input where it is positive, and negative_slope times it elsewhere."""
    return wp.where(input > T(0.0), input, negative_slope * input)


@node("learn.elu", title="ELU", dtypes=FLOATS, synonyms=["activation"])
def elu(input: X = 0.0, alpha: Annotated[T, Port("How far below 0 it can go.", soft_min=0, soft_max=2)] = 1.0) -> T:
    """The input x where it is positive, and alpha × (exp(x) - 1) elsewhere."""
    if input > T(0.0):
        return input
    half = wp.tanh(input / T(2.0))  # exp(x) - 1 would lose the digits of a small x
    return alpha * T(2.0) * half / (T(1.0) - half)


@node("learn.sigmoid", dtypes=FLOATS, synonyms=["activation", "logistic"])
def sigmoid(input: X = 0.0) -> T:
    """1 / (1 + exp(-x)), which squashes any value smoothly into 0 to 1."""
    is_positive = input > T(0.0)
    small = wp.exp(wp.where(is_positive, -input, input))
    return wp.where(is_positive, T(1.0), small) / (T(1.0) + small)


@node("learn.softplus", dtypes=FLOATS, synonyms=["activation"])
def softplus(
    input: X = 0.0,
    beta: Annotated[T, Port("How sharp the bend is.", soft_min=0.1, soft_max=10)] = 1.0,
    threshold: Annotated[T, Port("Where beta × x is above this, the result is x.", soft_min=0, soft_max=50)] = 20.0,
) -> T:
    """log(1 + exp(beta × x)) / beta: a smooth ReLU."""
    scaled = beta * input
    if scaled > threshold:
        return input
    is_positive = scaled > T(0.0)
    small = wp.exp(wp.where(is_positive, -scaled, scaled))
    rounded = T(1.0) + small
    logarithm = wp.log(rounded) + (small - (rounded - T(1.0))) / rounded  # with what the rounding lost
    return (wp.where(is_positive, scaled, T(0.0)) + logarithm) / beta


class Lines:
    """An array of scores as lines along one axis, with what a softmax needs of each. Code counts along one with `c`."""

    def __init__(self, kernels: Composer, scores: Value, axis: int) -> None:
        self.threads = threads_of(scores.shape)
        self.others = without(self.threads, [axis])
        self.indices = [index if index in self.others else "c" for index in self.threads]
        self.loop = f"for c in range(inputs.input.shape[{axis}]):"
        self._index = list(self.threads)[axis]
        # Scores are taken relative to their line's highest, so that exp cannot overflow.
        body = f"""
            top = int(0)
            {self.loop}
                if {self._score("c")} > {self._score("top")}:
                    top = c
            top
        """
        top = kernels.map(body, self.others, (), "int", input=scores)
        body = f"""
            total = wp.float64(0.0)
            {self.loop}
                total += wp.float64(wp.exp({self.relative("c")}))
            T(total)
        """
        self.arguments = {"input": scores, "top": top, "total": kernels.map(body, self.others, input=scores, top=top)}

    def relative(self, position: str | None = None) -> str:
        return f"{self._score(position or self._index)} - {self._score(at('top', self.others))}"

    def log_probability(self, position: str | None = None) -> str:
        return f"{self.relative(position)} - wp.log({at('total', self.others)})"

    def _score(self, position: str) -> str:
        return at("input", (position if index == "c" else index for index in self.indices))


def _axis(dim: int, shape: tuple[int, ...]) -> int:
    if not shape:
        raise InputError("input 'input' is a single value, which has no axes; link an array")
    return checked_axis(int(dim), shape, "dim")


@composite("learn.softmax", dtypes=FLOATS, synonyms=["activation", "probabilities"])
def softmax(kernels: Composer, /, input: Logits, dim: Dim = -1) -> T:
    """Scores as probabilities: exp(x) / Σ exp(x) along an axis."""
    if not input.shape[axis := _axis(dim, input.shape)]:
        return input
    lines = Lines(kernels, input, axis)
    return kernels.map(f"wp.exp({lines.relative()}) / {at('total', lines.others)}", lines.threads, **lines.arguments)


@composite("learn.log_softmax", title="Log-Softmax", dtypes=FLOATS, synonyms=["activation"])
def log_softmax(kernels: Composer, /, input: Logits, dim: Dim = -1) -> T:
    """The logarithm of Softmax, which stays accurate where a probability is too small for its type."""
    if not input.shape[axis := _axis(dim, input.shape)]:
        return input
    lines = Lines(kernels, input, axis)
    return kernels.map(lines.log_probability(), lines.threads, **lines.arguments)
