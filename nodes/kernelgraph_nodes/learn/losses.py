"""How far a prediction is from its target, as one number to make small."""

import math
from typing import Annotated, Any, TypeAlias

import warp as wp

from kernelgraph import Port, Scalar, T
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ELEMENTS, element_named
from kernelgraph.runtime.composites import Composer, Helpers
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.composing import at, components, each, threads_of, total
from kernelgraph_nodes.learn.activations import Lines
from kernelgraph_nodes.math.operands import FLOATS

REALS = [*FLOATS, "vec2", "vec3", "vec4", "vec2d", "vec3d", "vec4d"]
_NOT_A_CLASS = "input 'target': a class must be a whole number, from 0 to one less than the number of classes"

Prediction: TypeAlias = Annotated[T, Port("The prediction. Each component of a vector or a colour counts as a value.")]
Target: TypeAlias = Annotated[T, Port("What it should be, in its shape or one that broadcasts to it.")]
Reduction: TypeAlias = Annotated[
    str, Port("The mean or the sum, which is one number, or each value's own loss.", choices=["mean", "sum", "none"])
]
Loss: TypeAlias = Annotated[Any, Port("A Scalar or, with no reduction, an array of T.", type="any[...]")]


def magnitude(x: Scalar) -> Scalar:
    """Unlike wp.abs, it has no slope at 0."""
    return x * wp.where(x > Scalar(0.0), Scalar(1.0), wp.where(x < Scalar(0.0), Scalar(-1.0), Scalar(0.0)))


def smoothed(x: Scalar, beta: Scalar) -> Scalar:
    if magnitude(x) < beta:
        return Scalar(0.5) * x * x / beta
    return magnitude(x) - Scalar(0.5) * beta


def _compared(kernels: Composer, formula: str, reduction: str, uses: Helpers = (), **inputs: Value) -> Value:
    """The formula is the loss of `error@`, one component of the difference."""
    shapes = {name: inputs[name].shape for name in ("input", "target")}
    shape = max(shapes.values(), key=lambda shape: (len(shape), sum(size != 1 for size in shape)))
    threads, operands = threads_of(shape), []
    for name, own in shapes.items():
        lined_up = list(zip(own, list(threads.items())[len(shape) - len(own) :], strict=True))
        if any(size not in (1, full) for size, (_, full) in lined_up):
            raise InputError(
                f"input 'input' has shape {shapes['input']} and 'target' has {shapes['target']}; "
                "reshape one to match the other"
            )
        operands.append(at(name, (index if size == full else "0" for size, (index, full) in lined_up)))
    body, element, stored = f"error = {' - '.join(operands)}\n", kernels.element, ELEMENTS[kernels.element]
    if reduction == "none":
        return kernels.map(body + each(element, formula), threads, uses, **inputs)
    body += f"term = {' + '.join(components(element, formula))}"
    count = math.prod(shape + stored.shape) if reduction == "mean" else None
    return total(kernels, body, threads, range(4), str(element_named(stored.dtype)), uses, count, **inputs)


@composite("learn.mse_loss", title="MSE Loss", dtypes=REALS, synonyms=["mean squared error", "l2", "least squares"])
def mse_loss(kernels: Composer, /, input: Prediction, target: Target, reduction: Reduction = "mean") -> Loss:
    """The squared error, (input - target)²."""
    return _compared(kernels, "error@ * error@", reduction, input=input, target=target)


@composite("learn.l1_loss", title="L1 Loss", dtypes=REALS, synonyms=["mean absolute error", "mae"])
def l1_loss(kernels: Composer, /, input: Prediction, target: Target, reduction: Reduction = "mean") -> Loss:
    """The absolute error, |input - target|."""
    return _compared(kernels, "magnitude(error@)", reduction, [magnitude], input=input, target=target)


@composite("learn.smooth_l1_loss", title="Smooth L1 Loss", dtypes=REALS, synonyms=["huber", "robust"])
def smooth_l1_loss(
    kernels: Composer,
    /,
    input: Prediction,
    target: Target,
    reduction: Reduction = "mean",
    beta: Annotated[Any, Port("Errors below this count as squares.", type="double", min=0, soft_max=4)] = 1.0,
) -> Loss:
    """Of an error d, d² / (2 × beta) where |d| < beta, and |d| - beta / 2 elsewhere."""
    formula = "smoothed(error@, Scalar(inputs.beta))"
    return _compared(kernels, formula, reduction, [smoothed], input=input, target=target, beta=beta)


@composite("learn.cross_entropy", title="Cross-Entropy Loss", dtypes=FLOATS, synonyms=["classify", "log loss"])
def cross_entropy(
    kernels: Composer,
    /,
    input: Annotated[T, Port("Scores before any Softmax, as [class], [sample, class] or with more axes after those.")],
    target: Annotated[
        Any,
        Port(
            "Each sample's class, counted from 0. Or, in the input's shape, each class's probability.", type="any[...]"
        ),
    ],
    weight: Annotated[wp.array[T], Port("How much each class counts. If empty, 1.", optional=True)],
    ignore_index: Annotated[int, Port("Samples of this class are left out.")] = -100,
    reduction: Reduction = "mean",
    label_smoothing: Annotated[
        float, Port("The share of the target that is spread evenly over all classes.", type="double", min=0, max=1)
    ] = 0.0,
) -> Loss:
    """Minus the logarithm of the probability that Softmax gives to the right class.

    With classes as targets, the mean divides by the sum of their weights.
    """
    axis = int(len(input.shape) > 1)
    if not (input.shape and (classes := input.shape[axis])):
        raise InputError(f"input 'input' has shape {input.shape}; give a score for each class, and at least one class")
    if weight.shape[0] not in (0, classes):
        raise InputError(f"input 'weight' has {weight.shape[0]} values, but there are {classes} classes; give one each")
    samples = input.shape[:axis] + input.shape[axis + 1 :]
    if target.shape not in (samples, input.shape) or target.type.element.shape:
        raise InputError(
            f"input 'target' is {target.type} of shape {target.shape}; give classes in shape {samples}, "
            f"or probabilities in shape {input.shape}"
        )
    lines = Lines(kernels, input, axis)
    weight_of = "inputs.weight[{}]" if weight.shape[0] else "T(1.0)"
    if target.shape == samples:
        truth = "T(c == label)"
        start = f"""
        given = wp.float64({at("target", lines.others)})
        label = wp.clamp(int(given), 0, inputs.classes - 1)
        counts = given != wp.float64(inputs.ignore_index)
        assert given == wp.float64(label) or not counts, "{_NOT_A_CLASS}"
        importance = wp.where(counts, {weight_of.format("label")}, T(0.0))"""
    else:
        truth = f"T({at('target', lines.indices)})"
        start = """
        counts = True
        importance = T(1.0)"""
    body = f"""{start}
        smoothing = T(inputs.smoothing)
        loss = T(0.0)
        {lines.loop}
            share = (T(1.0) - smoothing) * {truth} + smoothing / T(inputs.classes)
            logarithm = {lines.log_probability("c")}
            if counts and (share != T(0.0) or not wp.isinf(logarithm)):
                loss -= {weight_of.format("c")} * share * logarithm
    """.rstrip()
    inputs: dict[str, Any] = lines.arguments | {"target": target, "weight": weight}
    inputs |= {"classes": classes, "ignore_index": ignore_index, "smoothing": label_smoothing}
    if reduction == "none":
        return kernels.map(f"{body}\n        loss", lines.others, **inputs)
    pair = "vec2" if kernels.element == "float" else "vec2d"
    sums = total(kernels, f"{body}\n        term = wp.{pair}(loss, importance)", lines.others, range(4), pair, **inputs)
    return kernels.map("inputs.sums[0]" + " / inputs.sums[1]" * (reduction == "mean"), {}, sums=sums)
