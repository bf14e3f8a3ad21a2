"""Random numbers, from the stream of NumPy's RandomState (MT19937), on which saved graphs rely.

Each word of that stream follows from earlier ones, so one thread draws them all.
"""

import math
import textwrap
from typing import Annotated, Any, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, T
from kernelgraph.model.declare import composite
from kernelgraph.model.types import ELEMENTS, element_named
from kernelgraph.runtime.composites import Argument, Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import reshaped
from kernelgraph_nodes.array.composing import at, each, repeated_at, threads_of
from kernelgraph_nodes.array.sources import REALS, Kind, Shape, result_shape

Seed: TypeAlias = Annotated[int, Port("The same seed gives the same numbers on every device.", min=0, soft_max=100)]

WORDS = 624  # of state. One more, after them, is the position of the next.
TOP_BIT, TWIST = wp.uint32(0x80000000), wp.uint32(0x9908B0DF)
TEMPER_B, TEMPER_C = wp.uint32(0x9D2C5680), wp.uint32(0xEFC60000)


def seed_state(state: Any, seed: int) -> None:
    state[0] = wp.uint32(seed)
    for k in range(1, WORDS):
        state[k] = wp.uint32(1812433253) * (state[k - 1] ^ (state[k - 1] >> wp.uint32(30))) + wp.uint32(k)


def next_word(state: Any) -> Any:
    k = int(state[WORDS])
    after = wp.where(k + 1 < WORDS, k + 1, 0)
    word = (state[k] & TOP_BIT) | (state[after] & ~TOP_BIT)
    word = (word >> wp.uint32(1)) ^ ((word & wp.uint32(1)) * TWIST)
    word ^= state[wp.where(k + 397 < WORDS, k + 397, k + 397 - WORDS)]
    state[k] = word
    state[WORDS] = wp.uint32(after)
    word ^= word >> wp.uint32(11)
    word ^= (word << wp.uint32(7)) & TEMPER_B
    word ^= (word << wp.uint32(15)) & TEMPER_C
    return word ^ (word >> wp.uint32(18))


def next_share(state: Any) -> Any:
    """From 0 up to 1, with 53 random bits."""
    upper = wp.float64(next_word(state) >> wp.uint32(5))
    lower = wp.float64(next_word(state) >> wp.uint32(6))
    return (upper * wp.float64(2.0**26.0) + lower) / wp.float64(2.0**53.0)


_SHARES = """
    for i in range(outputs.draws.shape[0]):
        outputs.draws[i] = next_share(outputs.state)
"""
_NORMALS = """
    # Marsaglia's polar method, which makes two from each point that falls inside a circle.
    i, one, two = int(0), wp.float64(1.0), wp.float64(2.0)
    while i < outputs.draws.shape[0]:
        x = two * next_share(outputs.state) - one
        y = two * next_share(outputs.state) - one
        square = x * x + y * y
        if square < one and square > wp.float64(0.0):
            scale = wp.sqrt(-two * wp.log(square) / square)
            outputs.draws[i] = scale * y
            if i + 1 < outputs.draws.shape[0]:
                outputs.draws[i + 1] = scale * x
            i += 2
"""
_INTEGERS = """
    # Words are cut to as many bits as the range needs, and drawn until one is within it.
    for i in range(outputs.draws.shape[0]):
        low, most = inputs.ranges[i][0], inputs.ranges[i][1]
        mask = most
        for doublings in range(5):
            mask |= mask >> wp.uint32(1 << doublings)
        word = wp.uint32(0)
        while most != wp.uint32(0):
            word = next_word(outputs.state) & mask
            if word <= most:
                break
        outputs.draws[i] = int(low + word)
"""


def _drawn(kernels: Composer, body: str, shape: tuple[int, ...], **inputs: Argument) -> Value:
    """What the body draws for each component of the result: an int, or else a double."""
    stored = ELEMENTS[kernels.element]
    dtype = np.dtype(float) if stored.dtype.kind == "f" else stored.dtype
    draws = Output(str(element_named(dtype)), (math.prod(shape + stored.shape),))
    body = "seed_state(outputs.state, inputs.seed)" + textwrap.dedent(body)
    outputs = {"draws": draws, "state": Output("uint32", (WORDS + 1,))}
    made = kernels.launch(body, {}, outputs, [seed_state, next_share], **inputs)
    return reshaped(made["draws"], str(element_named(dtype, stored.shape)), shape)


def between(low: Any, high: Any, share: Any, rounding: Any, tiniest: Any) -> Any:
    """Rounding could reach `high` itself. The number just below it is then taken."""
    is_finite = wp.isfinite(low) and wp.isfinite(high)
    assert is_finite and low <= high, "inputs 'low' and 'high' must be finite, and low must not be above high"
    value = type(low)(wp.float64(low) + (wp.float64(high) - wp.float64(low)) * share)
    return wp.where(value >= high and low < high, high - (rounding * wp.abs(high) + tiniest), value)


@composite("array.random", dtypes=[*REALS, "int"], synonyms=["uniform", "white noise"])
def random(
    kernels: Composer,
    /,
    shape: Shape = (256, 256),
    low: Annotated[T, Port("The lowest value, or the low corner of a box.")] = 0,
    high: Annotated[T, Port("Values stay below this, unless it equals low.")] = 1,
    seed: Seed = 0,
    *,
    type: Kind,
) -> T:
    """Random values, spread evenly from low up to high.

    One thread draws them, which is slow on a GPU. For new ones on each frame, use `wp.randf` in a kernel.
    """
    sizes = result_shape(shape, kernels.element, 16, low=low, high=high)
    threads, inputs = threads_of(sizes), {"low": low, "high": high, "seed": seed}
    lines = [f"{name} = {repeated_at(name, inputs[name], threads)}" for name in ("low", "high")]
    if kernels.element == "int":
        lines.append("""assert low <= high, "input 'low' must not be above high\"""")
        lines.append("wp.vec2ui(wp.uint32(low), wp.uint32(wp.where(low < high, high - 1, low)) - wp.uint32(low))")
        ranges = kernels.map("\n".join(lines), threads, (), "vec2ui", low=low, high=high)
        return _drawn(kernels, _INTEGERS, sizes, seed=seed, ranges=reshaped(ranges, "vec2ui", (math.prod(sizes),)))
    limits = np.finfo(low.dtype)
    steps = f"Scalar({float(limits.eps / 2 * (1 + limits.eps))}), Scalar({float(limits.smallest_subnormal)})"
    lines += [f"share = {at('shares', threads)}", each(kernels.element, f"between(low@, high@, share@, {steps})")]
    shares = _drawn(kernels, _SHARES, sizes, seed=seed)
    return kernels.map("\n".join(lines), threads, [between], low=low, high=high, shares=shares)


@composite("array.random_normal", dtypes=REALS, synonyms=["gaussian", "randn"])
def random_normal(
    kernels: Composer,
    /,
    shape: Shape = (256, 256),
    mean: Annotated[T, Port("The centre of the distribution.")] = 0,
    deviation: Annotated[T, Port("Its standard deviation.", min=0, soft_max=10)] = 1,
    seed: Seed = 0,
    *,
    type: Kind,
) -> T:
    """Random values with a normal (Gaussian) distribution.

    One thread draws them, which is slow on a GPU. For new ones on each frame, use `wp.randn` in a kernel.
    """
    sizes = result_shape(shape, kernels.element, 16, mean=mean, deviation=deviation)
    threads = threads_of(sizes)
    body = f"""
        mean, deviation = {repeated_at("mean", mean, threads)}, {repeated_at("deviation", deviation, threads)}
        draw = {at("draws", threads)}
        {each(kernels.element, "Scalar(wp.float64(mean@) + wp.float64(deviation@) * draw@)")}
    """
    return kernels.map(body, threads, mean=mean, deviation=deviation, draws=_drawn(kernels, _NORMALS, sizes, seed=seed))
