"""Graphs of nested loops, feedback and clocks. They use only a few kernels, so that many compile nothing."""

import random

from support import graph_of, kernel, output, typed

_PORTS = {"inputs": {"x": "double[]", "other": "double[]", "k": "double"}, "outputs": {"x": "double[]"}}
_BODIES = [
    "outputs.x[i] = wp.sin(inputs.x[i] * inputs.k + inputs.other[i - 1])",
    "if i > 0:\n    outputs.x[i] = wp.cos(inputs.x[i - 1] + inputs.k) * inputs.other[i - 1]",  # starts as a copy
]


class _Scope:
    """The nodes of a graph or a group. Its arrays `a` and `b` and its number `k` come in by inputs of those names."""

    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth
        self.nodes = {"a": typed("double[]"), "b": typed("double[]"), "k": typed("double")}
        self.arrays, self.numbers, self.unclosed = ["a.value", "b.value"], ["k.value"], []
        parts = [self.kernel, self.kernel, self.clock, self.feedback, self.layer] + [self.group] * 2 * (depth < 2)
        for part in [*rng.choices(parts, k=rng.randint(1, 4)), self.kernel]:
            part()
        for links in self.unclosed:
            links["next"] = self.array()

    def array(self):
        return self.rng.choice(self.arrays[-2:] if self.rng.random() < 0.7 else self.arrays)

    def add(self, node):
        self.nodes[name := f"n{len(self.nodes)}"] = node
        return name

    def kernel(self):
        links = {"x": self.array(), "other": self.array(), "k": self.rng.choice(self.numbers)}
        body, iterations = self.rng.choice(_BODIES), self.rng.choice([0, 1, 1, 1, 2, 5])
        self.arrays.append(
            self.add(kernel(f"i = wp.tid()\n{body}", links=links, iterations=iterations, **_PORTS)) + ".x"
        )

    def clock(self):
        self.numbers.append(self.add({"type": self.rng.choice(["time", "loop"] if self.depth else ["time"])}) + ".time")

    def feedback(self):
        self.unclosed.append(links := {"initial": self.array()})
        self.arrays.append(self.add({"type": "feedback", "links": links}) + ".value")

    def layer(self):
        """A node whose gradient is a function on the host."""
        weight = [[0.3 * ((row + 2 * column) % 3 - 1) for column in range(4)] for row in range(4)]
        node = {"type": "learn.linear", "links": {"input": self.array()}, "values": {"weight": weight}}
        self.arrays.append(self.add(node) + ".result")

    def group(self):
        inner, rng = _Scope(self.rng, self.depth + 1), self.rng
        ends = {"a": inner.arrays[-1], "b": rng.choice(["a.value", "b.value", inner.array()])}
        inner.nodes |= {f"new_{name}": output(link) | {"name": name} for name, link in ends.items()}
        keys = rng.choice([{}, {"repeat": 0}, {"repeat": 1}, {"repeat": 2}, {"repeat": 5}, {"until": "done"}])
        index = inner.add({"type": "loop"})
        late = inner.add(
            {"type": "math.greater", "links": {"a": f"{index}.index"}, "values": {"b": rng.randint(-1, 3)}}
        )
        inner.nodes |= {"done": output(f"{late}.result")} if keys else {}
        links = {"a": self.array(), "b": self.array(), "k": rng.choice(self.numbers)}
        name = self.add({"type": "group", "nodes": inner.nodes, "links": links} | keys)
        self.arrays += [f"{name}.b", f"{name}.a"]


def control_flow(seed):
    """Its inputs `a` and `b` take four doubles each, and its results are `y` and `z`."""
    scope = _Scope(random.Random(seed), 0)
    return graph_of({"fps": 3}, **scope.nodes, y=output(scope.arrays[-1]), z=output(scope.array()))
