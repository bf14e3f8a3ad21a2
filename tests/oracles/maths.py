"""The `math.` nodes against NumPy, on random numbers and on every pairing of the awkward ones."""

import itertools
import re

import numpy as np

from kernelgraph.model import formula
from kernelgraph.model.types import ELEMENTS
from oracles import Typed, oracle


def fraction(x, low, high):
    return np.where(x == low, 0, (x - low) / (high - low))


def mix(a, b, t):
    return a * (1 - t) + b * t


def smoothstep(x, low, high):
    t = np.clip(fraction(x, low, high), 0, 1)
    return 3 * t**2 - 2 * t**3


# By the names of the inputs, in the order in which the function takes them.
EXACT = {
    "a b": {
        **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "floor_divide", "remainder")},
        **{
            name: getattr(np, name) for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
        },
        **{"min": np.minimum, "max": np.maximum},
    },
    "x": {
        **{name: getattr(np, name) for name in ("abs", "sign", "floor", "ceil", "round", "sqrt")},
        **{"negate": np.negative, "is_finite": np.isfinite},
    },
    "x low high": {"clamp": np.clip},
}
CLOSE = {
    "x": {
        name: getattr(np, name)
        for name in ("exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
    },
    "y x": {"atan2": np.atan2},
    "a b t": {"mix": mix},
    "x low high": {"smoothstep": smoothstep},
}


def awkward(dtype, count):
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind == "f":
        huge = [1e30] if count < 3 else []  # in a * b + c, its result would depend on whether the device fuses the two
        return [0.0, -0.0, 0.1, 0.5, 1, -1, 1.5, -2.5, 3, 1e-30, -1e-30, *huge, np.inf, -np.inf, np.nan]
    return [0, 1, -1, 2, -3, 6, np.iinfo(dtype).min, np.iinfo(dtype).max]


def operands(case, count, element=None):
    """`count` arrays of `case.size` random numbers. The largest case goes on with all the awkward combinations."""
    element = element or case.element
    dtype = ELEMENTS[element].dtype
    reach = 2 if dtype.kind == "f" else 50
    rows = case.sample(case.size, count, low=-reach, high=reach, element=element).array
    if case.size > 1:
        rows = np.concatenate([rows, np.array(list(itertools.product(awkward(dtype, count), repeat=count)), dtype)])
    return [Typed(f"{element}[]", column) for column in rows.T]


def compare(result, function, arguments, exact=False, about=""):
    with np.errstate(all="ignore"):
        expected = function(*(argument.array for argument in arguments))
    if exact or expected.dtype.kind != "f":
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        tolerance = 32 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance, strict=True, err_msg=about)


def register(name, ports, function, exact, element=None):
    @oracle(f"math.{name}")
    def check(case):
        arguments = operands(case, len(ports), element)
        compare(case.run(**dict(zip(ports, arguments, strict=True))), function, arguments, exact)


for table in (EXACT, CLOSE):
    for ports, functions in table.items():
        for name, function in functions.items():
            register(name, ports.split(), function, exact=table is EXACT)
for name in ("and", "or", "xor", "not"):
    register(name, ["x"] if name == "not" else ["a", "b"], getattr(np, f"logical_{name}"), exact=True, element="bool")


@oracle("math.power")
def power(case):
    base, exponent = operands(case, 2)
    if exponent.array.dtype.kind == "i":
        exponent.array = np.where(exponent.array < 0, ~exponent.array, exponent.array)
    compare(case.run(base=base, exponent=exponent), np.power, [base, exponent])


@oracle("math.remap")
def remap(case):
    x, low, high = operands(case, 3)
    for clamp, limit in ((False, lambda t: t), (True, lambda t: np.clip(t, 0, 1))):
        result = case.run(x=x, from_low=low, from_high=high, to_low=5.0, to_high=-3.0, clamp=clamp)
        compare(result, lambda *given, limit=limit: mix(5, -3, limit(fraction(*given))), [x, low, high])


@oracle("math.select")
def select(case):
    a, b = operands(case, 2)
    condition = case.sample(len(a.array), element="bool")
    compare(case.run(condition=condition, if_true=a, if_false=b), np.where, [condition, a, b], exact=True)


@oracle("math.cast")
def cast(case):
    dtype = ELEMENTS[case.element].dtype
    # A float that does not fit in an integer has no defined result, in NumPy either.
    fitting = case.sample(low=0 if dtype.kind == "u" else -99, high=99, element="double")
    for x in (fitting if dtype.kind in "iu" else operands(case, 1, "double")[0], *operands(case, 1, "int64")):
        compare(case.run(x=x, type=case.element), lambda x: x.astype(dtype), [x], exact=True)


FUNCTIONS = {"min": np.minimum, "max": np.maximum, "clamp": np.clip, "mix": mix}
FUNCTIONS |= {"length": np.abs, "dot": np.multiply, "normalize": lambda x: np.nan_to_num(np.sign(x))}  # of numbers
FUNCTIONS["smoothstep"] = lambda low, high, x: smoothstep(x, low, high)
# A formula means the same in Python, with NumPy's functions and numbers.
TERMS = [
    *(f"{name}({', '.join('abc'[: len(set(re.findall('{.}', call)))])})" for name, call in formula.FUNCTIONS.items()),
    *formula.CONSTANTS,
    *(f"a {operator} b" for operator in ("+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=")),
    *("+a - -b", "-b ** 2", "a + b / c"),
]
LOGIC = ["a < b < c", "a < 0 and b < 1", "a < 0 or b < 1", "not a", "b if a else c"]  # only for one number at a time


@oracle("math.expression")
def expression(case):
    # One formula holds all the terms, so that it compiles once: row k of the result is term k.
    terms = TERMS + LOGIC
    text = " else ".join(f"({term}) if k == {k}" for k, term in enumerate(terms)) + " else 0"
    a, b, c = operands(case, 3)
    result = case.run({"formula": text}, a=a, b=b, c=c, k=Typed("int[,]", np.arange(len(terms))[:, None]))
    names = vars(np) | FUNCTIONS | {"tau": 2 * np.pi}
    for row, term in zip(result, terms, strict=True):
        function = eval(f"lambda a, b, c: {term}", names)
        function = np.vectorize(function, [float]) if term in LOGIC else function
        compare(row, lambda a, b, c, f=function: np.full_like(a, f(a, b, c)), [a, b, c], about=term)
