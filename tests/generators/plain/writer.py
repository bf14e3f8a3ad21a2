"""A plain kernel in the writing: its parameters, its variables and the expressions that it can use."""

import math
import re
import string

from generators.plain.cases import Case, Element, Parameter

INT = Element("int32")


def indented(lines):
    return ["    " + line for line in lines]


class Writer:
    """The kernel is launched over `x`, has the integers `n` (0 to 63) of that shape, and works on `value`.

    `count` is from 0 to 3. With `smooth`, every float that has a gradient is a double of moderate size.
    """

    def __init__(self, rng, name, rank, smooth=False):
        self.rng, self.name, self.rank, self.smooth = rng, name, rank, smooth
        self.real = Element("float64" if smooth or rng.random() < 0.1 else "float32")
        self.axes = ["i", "j", "k", "l"][:rank]
        self.here = ", ".join(self.axes)
        self.sizes = tuple(f"x.shape[{axis}]" for axis in range(rank))
        self.parameters, self.definitions, self.tolerances = {}, {}, {}
        self.parameter("x", self.real, self.sizes)
        self.parameter("n", INT, self.sizes, range(64))
        self.parameter("count", INT)
        self.start, self.dim = [f"{self.here} = wp.tid()"], list(self.sizes)
        self.variables = {}  # by name: the line that sets it first, and those that use it last
        self.counters, self.leave, self.in_helper = [], "return", False
        self.numbers = iter(range(1, 10**6))
        self.is_large = False

    def choose(self, *options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def type(self, element):
        self.definitions.setdefault(element.name, element.definition)
        return element.source

    def parameter(self, name, element, sizes=(), data="ordinary"):
        self.type(element)
        self.parameters.setdefault(name, Parameter(element, tuple(sizes), data))
        return name

    def field(self, element, data="ordinary"):
        """An input of the shape of `x`."""
        return self.parameter(f"{data}_{element.name}", element, self.sizes, data)

    def output(self, element, sizes=None, tolerance=None):
        data = self.choose("absent", "absent", "ordinary")
        name = self.parameter(self.fresh("out"), element, sizes or self.sizes, data)
        self.tolerances |= {} if tolerance is None else {name: tolerance}
        return name

    def variable(self, element):
        """One of that type, which starts as an input's element and ends in an output."""
        if (name := f"my_{element.name}") not in self.variables:
            first = f"{name} = {self.field(element)}[{self.here}]"
            self.variables[name] = [first], [f"{self.output(element)}[{self.here}] = {name}"]
        return name

    def state(self):
        first = f"state = wp.rand_init(count, {' + 1000 * '.join(self.axes[::-1][:2])})"
        self.variables.setdefault("state", ([first], [self.mix(self.cast("wp.randf(state)"))] * (not self.in_helper)))
        return "state"

    def constant(self, number):
        return repr(float(number)) if self.real.scalar == "float32" else f"wp.float64({float(number)})"

    def cast(self, number):
        return f"float({number})" if self.real.scalar == "float32" else f"wp.float64({number})"

    def mix(self, term):
        return f"value = value * {self.constant(0.5)} + {term}"

    def moved(self, form):
        """An index that differs from the thread's own on one axis. `form` has the fields `i` and `size`."""
        moving = self.choose(*self.axes, self.axes[-1])
        pairs = zip(self.axes, self.sizes, strict=True)
        return ", ".join(form.format(i=axis, size=size) if axis == moving else axis for axis, size in pairs)

    def whole(self):
        """From 0 to 63. It may be the same for all threads, follow the row, or come from the data."""
        own, last = f"n[{self.here}]", self.axes[-1]
        simple = [own, own, own, "count", f"({self.choose(*self.axes)} & 63)"]
        counted = [form for c in self.counters for form in (f"({c} & 63)", f"(({c} * 5 + {own}) & 63)")]
        return self.choose(*simple, *counted, f"(({last} * 3 + count) % 61)", f"({own} // (count + 1))")

    def index(self, size):
        return self.choose(str(self.rng.randrange(size)), *[f"{self.whole()} % {size}"] * 2)

    def load(self, element, data="ordinary"):
        if self.chance(0.1):
            return self.parameter(f"single_{element.name}", element)
        elsewhere = self.moved(self.choose("{i} - 1", "wp.min({i} + 1, {size} - 1)", self.whole() + " % {size}"))
        return f"{self.field(element, data)}[{self.here if self.chance(0.6) else elsewhere}]"

    def term(self):
        own, gain = f"x[{self.here}]", self.parameter("gain", self.real)
        if self.smooth:
            return self.choose(own, f"{own} * {gain}", f"wp.sin(value * {own})", f"wp.tanh(value) * {gain}")
        bounded = f"wp.min(wp.abs(value), {self.constant(3)})"
        return self.choose(own, f"{own} * {gain}", f"{bounded} * {own}", f"wp.sqrt({bounded})", self.cast(self.whole()))

    def condition(self, rare=False):
        last, size = self.axes[-1], self.sizes[-1]
        if rare:
            return self.choose(f"{self.whole()} % 7 == 2", f"x[{self.here}] > {self.constant(1.5)}")
        tests = [
            f"{self.whole()} % 3 == 0",
            f"{self.whole()} > 20",
            f"value > {self.constant(0.25)}",
            f"x[{self.here}] < {self.constant(0.5)}",
            f"{self.choose(*self.axes)} % 37 < 17",  # whole vectors go one way
            f"{last} >= {size} - 2",
            "count > 1",
        ]
        a, b = self.rng.sample(tests, 2)
        return self.choose(a, a, a, f"{a} and {b}", f"({a} or {b})", f"not ({a})")

    def operand(self, field, row, sizes):
        """What a field of a row of the table stands for."""
        scalar, is_float = Element(row.scalar), "float" in row.scalar
        if field.isupper():
            return self.type(element_of({"T": "s"}.get(field, field.lower()), row.scalar, sizes))
        match field:
            case "x":
                return self.load(scalar)
            case "p":
                return f"(wp.abs({self.load(scalar)}) + {scalar.source}(0.25))"
            case "u":
                return f"({self.load(scalar)} * {scalar.source}(0.375))"
            case "d":
                return self.load(scalar) if is_float else f"({self.load(scalar)} | {scalar.source}(1))"
            case "h":
                return f"{scalar.source}({self.whole()} % {int(row.scalar.split('int')[1]) - 1})"
            case "i" | "j":
                return self.index(sizes[field == "j"])
            case "b":
                return f"({self.condition()})"
            case "state":
                return self.state()
            case "rising":
                return self.parameter("rising", scalar, ["7"], "rising")
            case "square" | "voxels":
                return self.parameter(field, scalar, ["2", "2"] if field == "square" else ["512"])
            case "spare":
                return self.output(scalar, ["4"])
            case "texture":
                return self.parameter(field, Element("Texture2D"), data=field)
            case "mesh" | "bvh" | "volume" | "vectors" | "counts":
                return self.parameter(field, Element("uint64"), data=field)
        element = element_of(field, row.scalar, sizes)
        if self.smooth and field == "s" and self.chance(0.4):
            return "wp.sin(value)"
        if self.smooth or row.tolerance is not None or not is_float:
            return self.load(element)
        if f"my_{element.name}" in self.variables and self.chance(0.5):
            return self.variable(element)
        if element == self.real and self.chance(0.4):
            return "value"
        return self.load(element, self.choose("ordinary", "special"))

    def call(self, row):
        """The lines that work out a row of the table and keep its result."""
        sizes = self.choose(2, 3, 3, 4, 5, 9), self.choose(2, 3, 4)
        parts = string.Formatter().parse(row.text.replace("#", self.fresh("_")))
        text = "".join(before + (self.operand(field, row, sizes) if field else "") for before, field, *_ in parts)
        *lines, result = text.split("; ")
        element = element_of(row.kind, row.scalar, sizes)
        if row.tolerance or self.in_helper or self.chance(0.3):
            return [*lines, f"{self.output(element, tolerance=row.tolerance or None)}[{self.here}] = {result}"]
        name = self.variable(element)
        if self.smooth:
            return [*lines, f"{name} = {name} * {self.constant(0.5)} + ({result})"]
        return [*lines, f"{name} {'^=' if 'int' in element.scalar and not element.shape else '='} {result}"]

    def function(self, body):
        """Its lines, between those that start and end its variables."""
        firsts, lasts = ([line for each in self.variables.values() for line in each[end]] for end in (0, 1))
        return [*firsts, *body, *lasts]

    def helper(self, parameter, argument, first, leave, write_body):
        """Defines a helper, which also takes whatever else its body uses, and gives a call of it."""
        outer = self.variables, self.counters, self.leave, self.in_helper
        self.variables, self.counters, self.leave, self.in_helper = {}, [], leave, True
        lines = [*first, *self.function(write_body()), leave]
        self.variables, self.counters, self.leave, self.in_helper = outer
        name, words = self.fresh(f"{self.name}_helper"), set(re.findall(r"\w+", "\n".join(lines)))
        used = {key: each.annotation() for key, each in self.parameters.items()} | dict.fromkeys(self.axes, "int")
        used = {key: annotation for key, annotation in used.items() if key in words}
        self.define(name, ", ".join([parameter, *map(": ".join, used.items())]), lines)
        return f"{name}({', '.join([argument, *used])})"

    def define(self, name, signature, lines):
        self.definitions[name] = "\n".join(["@wp.func", f"def {name}({signature}):", *indented(lines)])

    def shapes(self):
        """Rows that fill several vectors of any width and leave a part of one, and rows that fill none."""
        between, rank = self.rng.randint, self.rank
        most = 30_000 if self.is_large else 1500
        others = [between(2, 5) for _ in range(rank - 2)]
        wide = [*others, between(35, 100)] if rank > 1 else []
        shapes = [(most // math.prod(wide) + between(0, 9), *wide)]
        shapes += [(*(between(1, 4) for _ in range(rank - 1)), self.choose(32, 33, 64, between(35, 100)))]
        shapes += [tuple(between(1, 9 if axis == rank - 1 else 3) for axis in range(rank))]
        shapes += [tuple(self.choose(0, 1, 1, 1, 2, 17) for _ in range(rank))] * (not self.smooth)
        channels = *(between(1, 3) for _ in range(rank - 2)), between(400, 440), between(1, 5)
        return shapes + [channels] * (rank > 1 and not self.smooth)

    def case(self, body, ending):
        lines = [*self.start, f"value = x[{self.here}]", *self.function(body), *ending]
        words = set(re.findall(r"\w+", "\n".join(lines))) | {"x", "count"}
        words |= {"points"} if "grid" in words else set()
        parameters = {name: each for name, each in self.parameters.items() if name in words}
        signature = ", ".join(f"{name}: {each.annotation()}" for name, each in parameters.items())
        head = [*filter(None, self.definitions.values()), "@wp.kernel", f"def {self.name}({signature}):"]
        text = "\n".join([*head, *indented(lines), ""])
        return Case(self.name, text, parameters, self.dim, self.shapes(), self.tolerances)


def element_of(kind, scalar, sizes):
    n, m = sizes
    if kind in ("q", "t"):
        return Element(scalar, (4,), "quat") if kind == "q" else Element(scalar, (7,), "transform")
    if kind[1:].isdigit():
        return Element(scalar, (int(kind[1:]),) * (2 if kind[0] == "m" else 1))
    shapes = {"s": (), "v": (n,), "w": (m,), "m": (n, n), "r": (n, m), "c": (m, n)}
    return Element(scalar, shapes[kind]) if kind in shapes else Element(kind)
