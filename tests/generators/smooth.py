"""Random kernels in double whose results are smooth, apart from their branches, and which try reverse mode hard."""

import random

HEAD = """
D = wp.float64

@wp.struct
class Pair:
    a: D
    v: wp.vec3d
"""
START = [
    "a = x[i]",
    "b = k * D(0.5)",
    "c = D(0.3)",
    "m = int(i)",
    "v = wp.vec3d(a, k, x[0])",
    "s = Pair()",
    "state = wp.rand_init(7, i)",
]
RESULT = "a + wp.sin(b) * c + wp.dot(v, s.v + wp.vec3d(D(1.0))) + s.a"


class Smooth:
    """The kernel takes `x: double[]` and `k: double`, and gives `x: double[]`."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.in_helper, self.has_helper = True, False
        helper = [*START, *self.block(2, ["i", "m"], 2, False), f"return {RESULT}"]
        signature = "def helper(x: wp.array(dtype=D), i: int, k: D):"
        self.before = "\n".join([HEAD, "@wp.func", signature, *indented(helper)])
        self.in_helper, self.has_helper = False, True
        start = ["i = wp.tid()", "x = inputs.x", "k = inputs.k", *START]
        self.body = "\n".join([*start, *self.block(4, ["i", "m"], 3, False), f"outputs.x[i] += {RESULT}"])

    def choose(self, *options):
        return self.random.choice(options)

    def number(self, ints, depth=2):
        if not depth:
            index = self.choose(*ints)
            own = [] if self.in_helper else ["outputs.x[i]"]
            return self.choose(*"abck", "s.a", "s.v.y", f"v[{index} % 3]", f"x[{index} % x.shape[0]]", *own)
        a, b = self.number(ints, depth - 1), self.number(ints, self.random.randrange(depth))
        return self.choose(
            f"wp.sin({a} + {b})",
            f"wp.tanh({a} * {b})",
            f"{a} / (D(1.5) + wp.cos({b}))* D(0.4)",
            f"wp.max({a}, {b} - D(0.137))",
            f"wp.where({b} > D(0.21), wp.sqrt({b} + D(0.5)) * D(0.5), {a})",
            f"wp.sin({a}) * D(wp.randf(state))",
            f"wp.sin(helper(x, {self.choose(*ints)} % x.shape[0], {a}))" if self.has_helper and depth > 1 else a,
        )

    def test(self, ints):
        return self.choose(f"{self.number(ints, 1)} > D({self.random.uniform(0, 0.7):.3f})", f"{ints[-1]} % 3 == 1")

    def block(self, length, ints, depth, in_loop):
        return [line for _ in range(length) for line in self.statement(ints, depth, in_loop)]

    def statement(self, ints, depth, in_loop):
        kind = self.choose(*["simple"] * 3, *["loop", "loop", "if"] * bool(depth), *["jump"] * in_loop)
        if kind == "jump":
            leave = f"return {self.number(ints, 1)}" if self.in_helper else "return"
            return [f"if {self.test(ints)}:", "    " + self.choose("break", "continue", "continue", leave)]
        if kind == "if":
            first, second = (indented(self.block(length, ints, depth - 1, in_loop)) for length in (2, 1))
            return [f"if {self.test(ints)}:", *first, *self.choose([], ["else:", *second])]
        self.count += 1
        if kind == "loop":
            j, other = f"j{self.count}", self.choose(*ints)
            ranges = ["2", "17", "x.shape[0]", f"{other} % 4", f"{other} % 5, 0, -2", f"1, {other} % 6, 2"]
            head = self.choose(
                *([f"for {j} in range({limits}):"] for limits in ranges),
                [f"{j} = int(0)", f"while {j} < 3 and {self.number(ints, 0)} < D(1.23):", f"    {j} += 1"],
            )
            return [*head, *indented(self.block(self.choose(1, 2, 2), [*ints, j], depth - 1, True))]
        value, name = self.number(ints, self.choose(1, 1, 2)), f"t{self.count}"
        own = [] if self.in_helper else ["outputs.x[i]"]
        target = self.choose(*"abc", "s.a", "v.x", f"v[{self.choose(*ints)} % 3]", *own)
        return self.choose(
            [f"{target} = {value}"],
            [f"{target} += {value} * D(0.1)"],
            [f"{target} *= wp.cos({value})"],
            [f"{name} = {value}", f"v = v * D(0.5) + wp.vec3d({name}, wp.sin({name}), c) * D(0.5)"],
            ["s.v = v", f"s.v[1] = {value}"],
            [f"m = (m + {self.choose(*ints)} + 1) % 7"],
        )


def indented(lines):
    return ["    " + line for line in lines]
