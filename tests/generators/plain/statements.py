"""The statements of a generated kernel. Each takes a `Writer`, and gives lines."""

from generators.plain.cases import Element
from generators.plain.writer import INT, indented

VEC3 = Element("float32", (3,))


def arithmetic(w):
    product = f"value *= wp.cos({w.term()})" if w.smooth else f"value *= x[{w.here}]"
    return [w.choose(w.mix(w.term()), f"value -= {w.term()}", product)]


def _neighbour(w):
    steps = [" - 1", " + 1", " - 1", " + 1", " - 2", " + 3", "", " + count", " - count"]
    return [axis + w.choose(*steps, *(f" + {counter}" for counter in w.counters)) for axis in w.axes]


def _inside(w, index):
    form = w.choose("{0} >= 0 and {0} < {1}", "0 <= {0} and {0} <= {1} - 1", "{1} > {0} and {0} > -1")
    return " and ".join(map(form.format, index, w.sizes))


def _read(w, index):
    """A number from `x`, or from an array of vectors or matrices."""
    if w.chance(0.7):
        return f"x[{index}]"
    shape = w.choose((2,), (3,), (4,), (9,), (2, 3))
    return f"{w.field(Element(w.real.scalar, shape))}[{index}][{', '.join(map(w.index, shape))}]"


def _stencil(w, *forms):
    form = w.choose(*forms)
    reads = [_read(w, ", ".join(map(form.format, _neighbour(w), w.sizes))) for _ in range(w.choose(1, 2, 3))]
    return [w.mix(" - ".join(reads))]


def clamped(w):
    return _stencil(w, "wp.clamp({0}, 0, {1} - 1)", "wp.min(wp.max({0}, 0), {1} - 1)", "max(0, min({1} - 1, {0}))")


def wrapped(w):
    # Warp's remainder has the sign of its left side, and a negative index counts from the end.
    return _stencil(w, "({0} + {1}) % {1}", "({0}) % {1}", "(({0}) % {1} + {1}) % {1}")


def guarded(w):
    index = _neighbour(w)
    inside, read = _inside(w, index), _read(w, ", ".join(index))
    return w.choose(
        [f"if {inside}:", "    " + w.mix(read)],
        [f"if not ({inside}):", "    " + w.mix(w.constant(1)), "else:", "    " + w.mix(read)],
        [w.mix(f"({read} if {inside} else {w.constant(0.25)})")],
        [f"if {inside} and {read} > {w.constant(0)}:", "    " + w.mix(w.term())],
    )


def window(w):
    """Loops over a neighbourhood, on the last two axes."""
    radius, offsets = w.choose("1", "count"), {axis: w.fresh("d") for axis in w.axes[-2:]}
    index = [f"{axis} + {offsets[axis]}" if axis in offsets else axis for axis in w.axes]
    clamp = ", ".join(map("wp.clamp({}, 0, {} - 1)".format, index, w.sizes))
    skipping = [f"if not ({_inside(w, index)}):", "    continue", w.mix(f"x[{', '.join(index)}]")]
    lines = w.choose(skipping, [w.mix(f"x[{clamp}]")])
    for offset in reversed(offsets.values()):
        lines = [f"for {offset} in range(-{radius}, {radius} + 1):", *indented(lines)]
    return lines


def from_the_end(w):
    forms = ["{i} - 1", "-1 - {i}", "-1", "{size} - 1 - {i}", "-{i}", "{i} + 1 - {size}", "{i} - {size}"]
    return [w.mix(_read(w, w.moved(w.choose(*forms)).replace("x.shape", w.choose("x.shape", "n.shape"))))]


def gathered(w):
    form = w.choose(w.whole() + " % {size}", f"({w.whole()} - 32) % {{size}}", "{i} // 2", "0", "({i} * 2) % {size}")
    table = w.parameter("table", w.real, ["64"])
    return [w.mix(w.choose(_read(w, w.moved(form)), f"{table}[{w.whole()}]", f"{table}[-{w.whole()}]"))]


def features(w):
    """The nearest of some centres, where each thread has a row of an array."""
    width = w.choose("3", "8", "count + 1", "21")
    rows = w.parameter(w.fresh("rows"), w.real, [w.sizes[-1], width])
    centres = w.parameter(w.fresh("centres"), w.real, ["5", width])
    c, f, total, gap = map(w.fresh, ("c", "f", "total", "gap"))
    inner = [f"{gap} = {rows}[{w.axes[-1]}, {f}] - {centres}[{c}, {f}]", f"{total} += {gap} * {gap}"]
    outer = [f"{total} = {w.cast('-2.0')}", f"for {f} in range({rows}.shape[1]):", *indented(inner)]
    use = w.choose([f"if {total} < value:", f"    value = {total}"], [w.mix(f"{total} * {w.constant(0.125)}")])
    return [f"for {c} in range({centres}.shape[0]):", *indented(outer + use)]


def masked_fault(w):
    """The threads that skip this would fault."""
    own, table = f"n[{w.here}]", w.parameter("table", w.real, ["64"])
    far = f"{own} + ({own} % 3) * {w.choose(64, 30_000_000, -30_000_000)}"
    least = f"({own} % 2 * -2147483647 - 1)"
    return w.choose(
        [f"if {own} % 3 == 0:", "    " + w.mix(f"{table}[{far}]")],
        [f"if {own} % 3 == 0:", "    " + w.mix(f"{table}[{far}]"), "else:", "    " + w.mix(w.term())],
        [f"if {own} % 4 != 0:", "    " + w.mix(w.cast(f"{w.whole()} {w.choose('//', '%', '/')} ({own} % 4)"))],
        [f"if {own} % 2 == 0:", "    " + w.mix(w.cast(f"{least} {w.choose('%', '/')} (count // 4 - 1)"))],
        [f"if {own} < count:", "    " + w.mix(f"{table}[63 // count + 30000000 * (count // 4)]")],
        [f"if {own} > 63:", "    " + w.mix(f"{table}[count + 30000000]")],
        [f"if {own} < 3:", "    " + w.mix(f"{w.load(Element(w.real.scalar, (3,)))}[{own}]")],
    )


def components(w):
    shape = w.choose((3,), (4,), (7,), (2, 2), (3, 4))
    name, (write, read) = w.fresh("local"), (", ".join(map(w.index, shape)) for _ in range(2))
    first = f"{name} = {w.load(Element(w.real.scalar, shape)).split('[')[0]}"
    first += "" if "single" in first else f"[{w.here}]"
    w.variables[name] = [first], [w.mix(f"{name}[{', '.join(str(w.rng.randrange(size)) for size in shape)}]")]
    return [f"{name}[{write}] {w.choose('=', '+=', '-=')} {w.term()}", w.mix(f"{name}[{read}]")]


def local_array(w):
    shape = w.choose((4,), (9,), (2, 3))
    name, (write, read) = w.fresh("local"), (", ".join(map(w.index, shape)) for _ in range(2))
    last = w.mix(f"{name}[{', '.join(str(size - 1) for size in shape)}]")
    w.variables[name] = [f"{name} = wp.zeros(shape={shape}, dtype={w.real.source})"], [last]
    return [f"{name}[{write}] {w.choose('=', '+=')} {w.term()}", w.mix(f"{name}[{read}]")]


def struct_type(w):
    inner, outer, vector = f"{w.name}_Inner", f"{w.name}_Outer", w.type(Element(w.real.scalar, (3,)))
    w.definitions[inner] = f"@wp.struct\nclass {inner}:\n    v: {vector}\n    turns: int"
    w.definitions[outer] = f"@wp.struct\nclass {outer}:\n    a: {w.real.source}\n    inner: {inner}"
    return outer


def struct(w):
    last = w.mix(f"record.a + record.inner.v[1] + {w.cast('record.inner.turns')}")
    w.variables["record"] = [f"record = {struct_type(w)}()"], [last]
    vector = w.load(Element(w.real.scalar, (3,)))
    changes = [f"record.a = {w.term()}", f"record.inner.v = {vector}", f"record.inner.turns += {w.whole()}"]
    return [*w.rng.sample(changes, 2), w.mix(w.choose("record.a", f"record.inner.v[{w.index(3)}]"))]


def tuples(w):
    """Warp cannot set a name twice to a tuple, or to an unpacked element, as an unrolled loop would."""
    pair, a, b = map(w.fresh, ("pair", "a", "b"))
    kept = [f"{pair} = ({w.cast(w.term())}, int({w.whole()}))", w.mix(f"{pair}[0] * {w.cast(f'{pair}[1] % 3')}")]
    terms = (f"{w.term()}{' * ' + w.constant(1.0) if w.counters else ''}" for _ in "ab")
    unpacked = [f"{a}, {b} = {', '.join(terms)}", w.mix(f"{a} * wp.abs({b}) * {w.constant(0.125)}")]
    return w.choose(unpacked if w.counters else kept, unpacked)


def random_numbers(w):
    return [f"if wp.randf({w.state()}) < 0.5:", "    " + w.mix(w.cast("wp.randf(state)"))]


def stored(w):
    element = Element(w.real.scalar, w.choose((), (), (3,), (4,)))
    target = f"{w.output(element)}[{w.here}]"
    whole = f"{target} {w.choose('=', '+=')} {w.type(element)}(value)"
    return [w.choose(whole, f"{target}[{w.index(3)}] = value") if element.shape else whole]


def _tally(w, element, tolerance=None):
    """An output that threads share, and an index into it."""
    w.is_large = w.is_large or (w.chance(0.4) and not w.smooth)
    last, size, turn = w.axes[-1], w.choose("5", "64", "count + 1", "3000", "70000"), w.whole()
    sizes, index = w.choose(
        (["1"], "0"),
        ([size], f"({turn} * 1103 + {last} * {w.choose(0, 1, 17)}) % ({size})"),
        ([size], f"{turn} % ({size})"),
        (["8", "9"], f"{turn} // 8, {w.whole()} % 9 - 4"),
        (w.sizes[:1], w.axes[0]),
        (w.sizes[-1:], last),
        (w.sizes, w.moved(w.choose("({i} + 1) % {size}", "{i} // 2", f"({{i}} + {turn}) % {{size}}"))),
    )
    return w.output(element, sizes, tolerance), index


def _summed(w, element, term, tolerance):
    array, index = _tally(w, element, tolerance)
    if tolerance == 0:  # random numbers to start with would make the sums round
        w.parameters[array] = w.parameters[array]._replace(data="absent")
    forms = ["wp.atomic_add({}, {}, {})", "wp.atomic_add({}, {}, {})", "wp.atomic_sub({}, {}, {})", "{}[{}] += {}"]
    return [form.format(array, index, term) for form in w.rng.sample(forms, w.choose(1, 1, 2))]


def exact_sum(w):
    """The terms are small whole numbers, so their order does not matter."""
    scalar = w.choose("int32", "int32", "int64", "uint32", "float32", "float32", "float64")
    element = Element(scalar, w.choose((), (), (3,), (2, 2)) if "float" in scalar else ())
    term = f"wp.{scalar}({w.whole()} % 7 - 2)"
    return _summed(w, element, f"{w.type(element)}({term})" if element.shape else term, 0)


def rounded_sum(w):
    element = Element(w.real.scalar, w.choose((), (), (3,)))
    term = w.term() if w.smooth else f"x[{w.here}] * {w.cast(w.whole() + ' % 3')}"
    return _summed(w, element, f"{w.type(element)}({term})", 2e-3)


def extreme(w):
    element, term = w.choose((w.real, f"x[{w.here}] * {w.constant(1.5)}"), (INT, f"{w.whole()} - 40"))
    element, term = (w.real, f"value + x[{w.here}]") if w.smooth else (element, term)
    return ["wp.atomic_{}({}, {}, {})".format(w.choose("min", "max"), *_tally(w, element), term)]


def bitwise_atomic(w):
    return ["wp.atomic_{}({}, {}, {})".format(w.choose("and", "or", "xor"), *_tally(w, INT), w.whole())]


def in_launch_order(w):
    """The result depends on the order of the threads."""
    array, index = _tally(w, INT)
    atomic = w.choose("add({}, {}, 1)", "max({}, {}, {})", "exch({}, {}, {})", "cas({}, {}, 0, {})")
    return w.choose(
        [w.mix(w.cast(f"wp.atomic_{atomic.format(array, index, w.whole())} % 10"))],
        [f"{array}[{index}] = {w.whole()}"],
        [f"wp.atomic_add({array}, {index}, 1)", f"wp.atomic_min({array}, {index}, {w.whole()})"],
    )


def read_back(w):
    """Reads what this thread or another has written."""
    array = w.output(w.real)
    other = w.moved(w.choose("{i}", "{i} - 1", "({i} + 1) % {size}", "wp.max({i} - 9, 0)"))
    return [f"{array}[{w.here}] = {w.term()}", w.mix(f"{array}[{other}]")]


def fault(w):
    """It is harmless while `reach` is 0. In most launches several threads go wrong, of which the first counts."""
    w.parameter("reach", INT, data=range(3))
    rare, table = f"reach * (n[{w.here}] // {w.choose(50, 63)})", w.parameter("table", w.real, ["64"])
    index = w.choose("{i} + reach", "{i} - {size} - reach", "{i} + {size} * " + rare, "({i} + 1) % ({size} + reach)")
    place = w.moved(f"${index}${{size}}$")
    return w.choose(
        [w.mix(f"x[{place}]")],
        [f"{w.output(w.real)}[{place}] = value"],
        [w.mix(f"{table}[${w.whole()} + {rare} * {w.choose(64, -200, 30_000_000)}$64$]")],
        [w.mix(f"{w.load(Element(w.real.scalar, (3,)))}[${w.whole()} % 3 + 3 * {rare}$3$]")],
        [f"wp.atomic_add({w.output(INT, ['64'])}, ${w.whole()} + {rare} * 64$64$, 1)"],
        [w.mix(w.cast(f"64 {w.choose('//', '%')} $wp.max(1 - {rare}, 0)$-1$"))],
        [f"assert $wp.max(1 - {rare}, 0)$-1$ != 0"],
    )


def _jump(w):
    jump = w.choose(w.leave, *["break", "continue"] * 2 * bool(w.counters))
    return [f"if {w.condition(rare=jump == 'return')}:", f"    {jump}"] if w.counters or w.chance(0.5) else []


def branch(w, body):
    lines = [f"if {w.condition()}:", *indented(body())]
    lines += [f"elif {w.condition()}:", *indented(arithmetic(w))] * w.chance(0.2)
    return lines + ["else:", *indented(w.choose(arithmetic, clamped)(w))] * w.chance(0.5)


def _loop_body(w, counter, body):
    w.counters.append(counter)
    lines, jump = body(), _jump(w) if w.chance(0.6) else []
    w.counters.pop()
    return indented(w.choose(jump + lines, lines + jump))


def for_loop(w, body):
    turn, varying = w.fresh("turn"), f"{w.whole()} % 5"
    uniform = ["2", "17" if not w.counters else "3", "count", "count, -1, -2", "-count, count + 1", "0, 5, count + 1"]
    uniform += ["-len(wp.vec2()), 1", "len(wp.vec4()), 0, -3"]  # which only we unroll
    limits = w.choose(*uniform, varying, varying, f"{varying}, 4", f"{varying}, 0, -1", f"0, 6, {varying} + 1")
    return [f"for {turn} in range({limits}):", *_loop_body(w, turn, body)]


def while_loop(w, body):
    turn = w.fresh("turn")
    start, test, step = w.choose(
        ("0", f"{turn} < {w.whole()} % 5", f"{turn} += 1"),
        ("0", f"{turn} < 4 and {w.condition()}", f"{turn} += 1"),
        (w.whole(), f"{turn} > 1", f"{turn} = {turn} // 3"),
    )
    ending = [f"if not ({test}):", "    break"] * w.chance(0.2)
    head = [f"{turn} = int({start})", f"while {'True' if ending else test}:", *indented([*ending, step])]
    return head + _loop_body(w, turn, body)


def helper(w, body):
    def with_jump():
        return [*_jump(w), *body()]

    real, a, b = w.real.source, w.fresh("a"), w.fresh("b")
    match w.choose("value", "value", "tuple", "struct", "reference"):
        case "value":
            return [w.mix(w.helper(f"given: {real}", w.term(), ["value = given"], "return value", with_jump))]
        case "reference":
            return [w.helper(f"value: wp.ref[{real}]", "value", [], "return", with_jump)]
        case "tuple":
            call = w.helper(f"given: {real}", "value", ["value = given"], f"return value, {w.axes[-1]} % 3", with_jump)
            return [f"{a}, {b} = {call}", w.mix(f"{a} * {w.cast(b)}")]
    kind = struct_type(w)
    w.define(f"{kind}_of", f"a: {real}", [f"made = {kind}()", "made.a = a", "return made"])
    call = w.helper(f"given: {kind}", f"{kind}_of(value)", ["value = given.a"], f"return {kind}_of(value)", with_jump)
    return [f"{a} = {call}", w.mix(f"{a}.a")]


def neighbours(w, body):
    """A loop over a hash grid, in a launch with one axis."""
    points, grid = w.parameter("points", VEC3, w.sizes), w.parameter("grid", Element("uint64"), data="grid")
    radius = w.parameter("radius", Element("float32"), data="radius")
    other, query, centre = map(w.fresh, ("other", "query", "centre"))
    reach = w.choose(radius, radius, f"{radius} * (0.5 + float(n[i]) / 64.0)")
    lines = [f"{centre} = {w.choose(points, points, points, w.field(VEC3))}[i]"]
    search = f"wp.hash_grid_query({grid}, {centre}, {reach})"
    lines += w.choose(
        [f"for {other} in {search}:"],
        [f"{query} = {search}", f"for {other} in {query}:"],
        [f"{query} = {search}", f"{other} = int(0)", f"while wp.hash_grid_query_next({query}, {other}):"],
    )
    near = f"{other} != i and wp.length({centre} - {points}[{other}]) < {radius}"

    def visit():
        uses = [w.mix(w.choose(f"x[{other}]", f"x[{other}] * {w.term()}")), *body()]
        uses += [f"wp.atomic_add({w.output(INT)}, {other}, 1)"] * w.chance(0.15)
        return w.choose([f"if {near}:", *indented(uses)], [f"if not ({near}):", "    continue", *uses], uses)

    return lines + _loop_body(w, other, visit)


READS = [arithmetic, clamped, wrapped, guarded, window, from_the_end, gathered, features, masked_fault]
_PLAIN = [*READS, components, struct, tuples, random_numbers, stored, rounded_sum]
SMOOTH = [*_PLAIN, local_array, read_back, extreme]
SIMPLE = [*_PLAIN, local_array, read_back, extreme, exact_sum, exact_sum, bitwise_atomic, in_launch_order]
COMPOUND = [branch, branch, for_loop, for_loop, while_loop, helper]
