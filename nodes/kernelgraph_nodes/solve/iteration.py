"""Preconditioned conjugate gradients, which every solver uses.

The vectors are doubles whatever the node is given. In floats the true residual of a large system stalls far above any
usual tolerance, so that a wrong answer could not be told from a right one.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type
from kernelgraph.runtime.composites import Argument, Composer, Output
from kernelgraph.runtime.control import Values
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.composing import threads_of

Tolerance: TypeAlias = Annotated[
    Any,
    Port("Stop once the residual's norm is this share of the right-hand side's.", type="double", min=0, soft_max=0.01),
]
MaxIterations: TypeAlias = Annotated[Any, Port("Needing more is an error.", type="int", min=0, soft_max=10_000)]
Iterations: TypeAlias = Annotated[Value, Port("How many it took: 0 if the guess was good enough.", type="int")]
Residual: TypeAlias = Annotated[
    Value, Port("The residual's norm over the right-hand side's, before x is rounded to floats.", type="double")
]
GUESS = "Where to start, such as the previous frame's answer."
SUM = Output("double", ())
PRODUCTS: dict[str, str | Output] = {"q": "double", "pq": SUM}  # the outputs of a kernel that applies a matrix


def one(element: str, number: float) -> Value:
    return Value(kind := Type(element, 1), np.full(1, number, kind.element.dtype))


def goal_of(tolerance: wp.float64, bb: wp.float64, noise: wp.float64) -> wp.float64:
    """For the squared residual. Rounding can keep it above 1e-14 for ever."""
    share = wp.max(tolerance, wp.float64(1e-14))
    return wp.max(share * share * bb, noise)


def has_broken_down(pq: wp.float64, rr: wp.float64, bb: wp.float64) -> bool:
    """A positive-definite matrix curves upwards, and lets rr grow by no more than its condition number."""
    return not pq > wp.float64(0.0) or rr > wp.float64(1e18) * bb


_DOT = "wp.atomic_add(outputs.total, 0, wp.float64(inputs.a[@]) * inputs.b[@])"
_DIRECTION = """
    beta = wp.where(inputs.count[0] > 0, inputs.rz[0] / inputs.last_rz[0], wp.float64(0.0))
    outputs.p[@] = wp.float64(inputs.z[@]) + beta * inputs.last_p[@]
"""
_STEP = """
    zero = wp.float64(0.0)
    alpha = wp.where(inputs.pq[0] > zero, inputs.rz[0] / inputs.pq[0], zero)
    alpha = wp.where(inputs.done[0], zero, alpha)
    r = inputs.last_r[@] - alpha * inputs.q[@]
    outputs.x[@] = wp.float64(int(inputs.count[0] >= 0)) * inputs.last_x[@] + alpha * inputs.p[@]
    outputs.r[@] = r
    wp.atomic_add(outputs.rr, 0, r * r)
"""
_TEST = """
    is_idle = inputs.was_done[0] and inputs.last_count[0] >= 0
    count, rr, bb = inputs.last_count[0] + int(not is_idle), inputs.rr[0], inputs.bb[0]
    is_hopeless = count >= inputs.most or (count > 0 and has_broken_down(inputs.pq[0], rr, bb))
    outputs.count[only] = count
    outputs.done[only] = is_idle or is_hopeless or not rr > goal_of(inputs.tolerance, bb, inputs.noise[0])
"""
_GAP = """
    gap = inputs.b[@] - inputs.product[@]
    wp.atomic_add(outputs.gap, 0, gap * gap)
    wp.atomic_add(outputs.size, 0, wp.abs(inputs.b[@]))
"""
_VERDICT = """
    zero, rr, bb, gap = wp.float64(0.0), inputs.rr[0], inputs.bb[0], inputs.gap[0]
    goal = goal_of(inputs.tolerance, bb, inputs.noise[0])
    residual, problem = wp.where(bb == zero, zero, wp.sqrt(gap / bb)), int(-1)
    if not (wp.isfinite(gap) and wp.isfinite(bb)) or (bb < wp.float64(1e-270) and inputs.size[0] > zero):
        problem = 0
    elif rr > goal:
        problem = wp.where(inputs.count[0] > 0 and has_broken_down(inputs.pq[0], rr, bb), 1, 2)
    elif gap > wp.float64(4.0) * goal and residual > inputs.rounding:
        problem = 3
    outputs.residual[only] = residual
    for k in range(4):
        outputs.problems[k] = wp.where(k == problem, residual, wp.float64(-1.0))
"""


class System(NamedTuple):
    """A symmetric positive-definite matrix."""

    apply: Callable[[Value], Values]  # for a vector p of doubles, the product q and the dot product pq
    precondition: Callable[[Value, Value], Value]  # any multiple of roughly the inverse, for r and its squared norm
    advice: str  # for a matrix that turns out not to be that
    rounding: float = 1e-8  # the relative residual that rounding may leave, whatever the tolerance


def launch(
    kernels: Composer, body: str, shape: tuple[int, ...], outputs: Mapping[str, str | Output], /, **inputs: Argument
) -> Values:
    """A thread for each element of a shape, whose indices replace each @. An output given as a type has that shape."""
    threads = threads_of(shape)
    made = {name: Output(kind, shape) if isinstance(kind, str) else kind for name, kind in outputs.items()}
    uses = [helper for helper in (goal_of, has_broken_down) if helper.__name__ in body]
    return kernels.launch(body.replace("@", ", ".join(threads)), threads, made, uses, **inputs)


def dot(kernels: Composer, a: Value, b: Value) -> Value:
    return launch(kernels, _DOT, b.shape, {"total": SUM}, a=a, b=b)["total"]


def converted(kernels: Composer, x: Value, element: str) -> Value:
    if x.type.name == element:
        return x
    body = f"outputs.y[@] = wp.{Type(element).element.dtype}(inputs.x[@])"
    return launch(kernels, body, x.shape, {"y": element}, x=x)["y"]


def optional(array: Value, port: str, shape: tuple[int, ...]) -> Value | None:
    """An input that has the shape of the right-hand side. A single value or an empty array stands for none."""
    if not array.shape or 0 in array.shape:
        return None
    if array.shape != shape:
        raise InputError(f"input '{port}' has shape {array.shape}; give it that of the right-hand side, {shape}")
    return array


def conjugate_gradients(
    kernels: Composer,
    system: System,
    b: Value,
    guess: Value | None,
    tolerance: Value,
    most: Value,
    noise: Value | None = None,
) -> Values:
    """Gives x, the iterations and the residual. A squared residual below `noise` is always good enough."""

    def stepped(last: Values, p: Value, rz: Value, q: Value, pq: Value) -> Values:
        """Along p, to the lowest energy."""
        vectors = {"last_x": last["x"], "last_r": last["r"], "p": p, "q": q}
        outputs: dict[str, str | Output] = {"x": "double", "r": "double", "rr": SUM}
        new = launch(kernels, _STEP, b.shape, outputs, **vectors, rz=rz, pq=pq, done=last["done"], count=last["count"])
        numbers = {"was_done": last["done"], "last_count": last["count"], "rr": new["rr"], "pq": pq, "most": most}
        test = launch(kernels, _TEST, (), {"count": "int", "done": "bool"}, **numbers, **limits)
        return new | test | {"p": p, "rz": rz, "pq": pq}

    def iteration(last: Values) -> Values:
        rz = dot(kernels, z := system.precondition(last["r"], last["rr"]), last["r"])
        before = {"last_p": last["p"], "last_rz": last["rz"], "count": last["count"]}
        p = launch(kernels, _DIRECTION, b.shape, {"p": "double"}, z=z, rz=rz, **before)["p"]
        return stepped(last, p, rz, **system.apply(p))

    bb = dot(kernels, b, b)
    limits = {"bb": bb, "tolerance": tolerance, "noise": noise or one("double", 0)}
    # The guess is a first direction from zero. So a good one is kept, and one of the wrong scale does no harm.
    start = {"x": b, "r": b, "count": one("int", -1), "done": one("bool", not guess)}
    if guess:
        state = stepped(start, guess, dot(kernels, guess, b), **system.apply(guess))
    else:
        state = stepped(start, b, bb, b, bb)
    state = kernels.control.repeat(iteration, state, until="done")

    true = launch(kernels, _GAP, b.shape, {"gap": SUM, "size": SUM}, b=b, product=system.apply(state["x"])["q"])
    numbers = {name: state[name] for name in ("rr", "pq", "count")} | true | limits
    outputs = {"residual": SUM, "problems": Output("double", (4,))}
    residual, problems = launch(kernels, _VERDICT, (), outputs, **numbers, rounding=system.rounding).values()
    kernels.control.fail(
        problems,
        [
            "the system holds NaN, or numbers too large or small to square (relative residual {}); look at its inputs",
            f"the system is singular or not positive definite (relative residual {{}}); {system.advice}",
            "it did not converge within max_iterations (relative residual {}); raise that or the tolerance or, in case "
            f"the system is singular, {system.advice}",
            "the system is singular, or too ill-conditioned to reach the tolerance (relative residual {}); raise the "
            f"tolerance, or {system.advice}",
        ],
    )
    return {"x": state["x"], "iterations": state["count"], "residual": residual}


def as_outputs(results: Values) -> tuple[Value, Value, Value]:
    x, iterations, residual = results.values()
    return x, iterations.cast(Type("int")), residual.cast(Type("double"))
