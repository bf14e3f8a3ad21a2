"""The C++ of a whole launch: a module of its own for the CPU, and for CUDA with the Warp kernel that enters it.

On the CPU each core takes chunks of the first axis until none is left. Each row's interior runs in vectors, and its
borders thread by thread. Packages store these kernels, so a change to their arguments needs a new format.
"""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelgraph.compiler.kernel.emit_cpp import Emitter, Functions, operation, scalar
from kernelgraph.compiler.kernel.emit_simd import VectorEmitter
from kernelgraph.compiler.kernel.ir import Kernel, Line
from kernelgraph.compiler.kernel.passes.specialize_channels import NO_CHANNELS, Channels
from kernelgraph.compiler.kernel.passes.vectorize import Vectors
from kernelgraph.compiler.kernel.primitives import ELEMENTARY, PRIMITIVES
from kernelgraph.compiler.passes.lowering import IMPORT

# Those that follow the kernel's own and the launch shape, as `runtime.launching.cpu_launches` gives them. `stride` is
# from one chunk's accumulators to the next, or minus the address of a chunk's logs.
_CPU_ARGUMENTS = ["int chunks, rows;", "bool has_interior;", "kg::uint64 counter;", "kg::int64 stride;"]
# They are named and called as Warp's kernels are, which is what packages of format 1 hold.
_ENTRIES = """
extern "C" void compute_cpu_forward(void*, const launching::Arguments* given) {
    const launching::Arguments A = *given;
    launching::launch(A);
}
extern "C" void report_cpu_forward(void*, kg::int64** fields) { (*fields)[3] = (kg::int64)kg::record; }
"""


@dataclass(frozen=True)
class Versions:
    """A kernel as the CPU runs it."""

    general: Kernel  # for any thread
    interior: Vectors | None = None
    totals: Kernel | None = None  # after each chunk
    obstacle: tuple[Line, str] | None = None  # to vectors
    channels: Channels = NO_CHANNELS  # that the interior is right for
    order: tuple[int, ...] = ()  # the launch's axis for each of the kernel's, if they are interchanged
    independence: Kernel | None = None  # whose result is whether the threads keep apart, if that needs a test


@dataclass(frozen=True)
class Cpp:
    headers: tuple[str, ...]
    defines: str
    text: str
    level: int | None = None  # of Clang's optimiser

    @property
    def needs_warp(self) -> bool:
        return "standalone.h" not in self.headers

    def whole(self) -> str:
        return self.defines + "".join(map(_header, self.headers)) + self.text


@functools.cache
def _header(name: str) -> str:
    return Path(__file__).with_name("include").joinpath(name).read_text(encoding="utf-8")


def for_cpu(versions: Versions, helpers: Callable[[int, Iterable[str]], str], positions: Sequence[int]) -> Cpp:
    """`helpers` gives the C++ of some functions of a stage. `positions` are those of the parameters that it takes."""
    general, functions = versions.general, Functions("static")
    arrays = [k for k in positions if general.parameters[k].rank]
    outer = [f"t{axis}" for axis in range(general.rank - 1)]
    rows = outer[: (versions.interior.kernel if versions.interior else general).rank - 1]
    pointers = [f"{scalar(general.parameters[k].type)}* __restrict p{k}" for k in arrays]
    given = ", ".join(["const Arguments& A", *pointers, "Slots& __restrict slots"])
    passed = ", ".join(["A", *(f"p{k}" for k in arrays), "slots"])
    strides = _strides(general, arrays)

    def one_by_one(first: str, last: str) -> str:
        if rows == outer:
            return f"if ({first} < {last} && !threads({', '.join([passed, *rows, first, last])})) return false;"
        own, at = ", ".join([passed, *outer, "0", f"A.dim[{len(outer)}]"]), outer[-1]
        return f"for (int {at} = {first}; {at} < {last}; ++{at}) if (!threads({own})) return false;"

    emitter = Emitter(general, functions)
    body = [*strides, *emitter.invariants()]
    body += ['_Pragma("clang loop vectorize(disable) unroll(disable)")']
    body += [*_braced("for (; column < last; ++column)", emitter.thread()), "return true;"]
    indices = "".join(f"int {name}, " for name in outer)
    inlining = "__attribute__((noinline)) " * bool(versions.interior)
    lines = _braced(f"{inlining}static bool threads({given}, {indices}int column, int last)", body)

    row = [f"int column = {'0' if rows else 'begin'};", f"const int last = {f'A.dim[{len(rows)}]' if rows else 'end'};"]
    before = list(strides)
    if versions.interior:
        has_interior, interior = _interior(versions.interior, functions, one_by_one)
        sizes = {f"A.a{k}.shape.dims[{general.parameters[k].rank - 1}]": n for k, n in versions.channels.arrays.items()}
        sizes |= {f"A.dim[{axis}]": n for axis, n in versions.channels.axes.items()}
        tests = "".join(f" && {size} == {n}" for size, n in sizes.items())
        before.append(f"const bool has_interior = {has_interior}{tests};")
        row += interior
    row.append(one_by_one("column", "last"))
    for axis in reversed(range(len(rows))):
        first, last = ("0", f"A.dim[{axis}]") if axis else ("begin", "end")
        row = _braced(f"for (int t{axis} = {first}; t{axis} < {last}; ++t{axis})", row)
    lines += _braced(f"static bool chunk({given}, int begin, int end)", [*before, *row, "return true;"])

    share = ["Slots slots;"]
    for k in arrays:
        offset = " + taken * kg::max(A.stride, kg::int64(0))" * general.parameters[k].is_reduction
        share.append(f"auto p{k} = ({scalar(general.parameters[k].type)}*)(A.a{k}.data{offset});")
    reductions = [k for k in arrays if general.parameters[k].is_reduction]
    share += [f"slots.log{k} = kg::log_of(A.stride, {number});" for number, k in enumerate(reductions)]
    share += ["const int begin = taken * A.rows;"]
    if versions.order or versions.independence:
        share += _reordered(versions, functions, passed)
    else:
        share += [f"if (!chunk({passed}, begin, begin + kg::min(A.rows, A.dim[0] - begin))) return;"]
    if versions.totals:
        emitter = Emitter(versions.totals, functions)
        share += _braced("", [*strides, *emitter.invariants(), *emitter.thread()])
    has_lanes = bool(versions.interior and versions.interior.registers)
    for k in (k for k in reductions if not any(k in op.data.arrays for op in general.ops("call"))):
        share += [f"slots.row_lanes{k}.add_to(slots.rows{k});"] * has_lanes
        share += [f"if (A.stride > 0) slots.rows{k}.report(p{k}, A.a{k}.strides[0] / int(sizeof *p{k}));"]
    take = "(taken = __atomic_fetch_add((int*)A.counter, 1, __ATOMIC_RELAXED)) < A.chunks"
    dims = [f"A.dim[{axis}] = given.dim[{own}];" for axis, own in enumerate(versions.order)]
    start = ["Arguments A = given;", *dims] if dims else ["const Arguments& A = given;"]
    lines += _braced("static void launch(const Arguments& given)", start + _braced(f"for (int taken; {take};)", share))

    slots = {op.data.number: op for op in general.ops("reduce")}.values()
    fields = [
        f"kg::Slot<kg::{operation(op)}, {scalar(op.data.type)}> s{op.data.number}[{len(op.args)}];" for op in slots
    ]
    for k in reductions:
        fields += [f"kg::Bin* log{k};", f"kg::Rows rows{k};", *[f"kg::RowLanes row_lanes{k};"] * has_lanes]
    lines = [*_braced("struct Slots", fields, ";"), *lines]
    text = _module(general, positions, _CPU_ARGUMENTS, functions, helpers, lines) + _ENTRIES
    needs_warp = "wp::" in text or general.ops("call", "neighbour")
    headers, defines = [*["standalone.h"] * (not needs_warp), "numbers.h", "cpu.h", *_optional_headers(general)], ""
    headers += ["reductions.h"] * bool(reductions)
    headers += ["maths.h"] * any(PRIMITIVES[op.kind].cost >= ELEMENTARY for op in general.ops(*PRIMITIVES))
    if versions.interior and versions.interior.registers:
        headers += ["simd.h", *["shared_query.h"] * bool(general.ops("neighbour"))]
        width = os.environ.get("KERNELGRAPH_VECTOR_WIDTH", "")
        defines = f"#define KG_REGISTERS {versions.interior.registers}\n"
        defines += f"#define KG_WIDTH {width}\n" * (width in ("4", "8", "16"))
    # Our own vectors run as fast at level 1, which compiles in half the time. Warp's C++ needs its loops unrolled.
    return Cpp(tuple(headers), defines, text, 2 if needs_warp or versions.obstacle else 1)


def _reordered(versions: Versions, functions: Functions, passed: str) -> list[str]:
    """A chunk takes the same share of whichever axis is now the first.

    To find the first fault, or if the threads clash, one chunk runs them all in the order that was written.
    """
    order, lines = versions.order, ["bool is_apart = true;"]
    if versions.independence:
        emitter = Emitter(versions.independence, functions)
        test = [*emitter.invariants(), f"is_apart = {emitter.name(versions.independence.results[0])};"]
        lines += _braced("", ["const Arguments& A = given;", *test])
    exact = [f"chunk({passed}, 0, A.dim[0]);"]
    if order:
        exact = [f"if (!threads({passed}, {', '.join(f't{axis}' for axis in order)}, t{order[-1]} + 1)) return;"]
    for axis in reversed(range(len(order))):
        exact = _braced(f"for (int t{axis} = 0; t{axis} < given.dim[{axis}]; ++t{axis})", exact)
    share = (f"kg::int64({row}) * A.dim[0] / given.dim[0]" for row in ("begin", "end"))
    return [
        *lines,
        "const int end = begin + kg::min(A.rows, given.dim[0] - begin);",
        *_braced("if (!A.has_interior || !is_apart)", ["if (!begin)", *exact]),
        f"else if (!chunk({passed}, {', '.join(share)})) return;",
    ]


def _interior(vectors: Vectors, functions: Functions, one_by_one: Callable[[str, str], str]) -> tuple[str, list[str]]:
    """Whether the launch may have one, and the code that runs a row up to its interior's end."""
    kernel, width = vectors.kernel, "kg::W" if vectors.registers else "1"
    emitter = VectorEmitter(vectors, functions) if vectors.registers else Emitter(kernel, functions)
    is_cut = bool(kernel.ops("anchor"))
    lines = [f"const int anchor = column + kg::min(kg::max({width}, 8), last - 1 - column);"] * is_cut
    lines += emitter.invariants()
    low, high, is_busy = map(emitter.name, kernel.results)
    lines += [
        f"const int low = kg::min(kg::max({low}, kg::int64(column)), kg::int64(last));",
        f"const int high = kg::min(kg::max({high}, kg::int64(low)), kg::int64(last));",
    ]
    narrow = ["const int stop = column + kg::min(32, last - column);", one_by_one("column", "stop"), "column = stop;"]
    lines += _braced(f"if (high - low < {width})", [*narrow, "continue;"] if is_cut else ["break;"])
    lines += [one_by_one("column", "low"), f"column = {is_busy} ? low : high;"]
    block = _braced("", emitter.thread())
    if kernel.ops("guard"):
        block += [*_braced("if (false)", ["one_by_one:", one_by_one("column + first", f"column + {width}")])]
    if vectors.overlaps:  # going back also brings a vector to the start of a cache line
        back = [
            "if (column == high) break;",
            f"first = column - kg::min(column & -{width}, high - {width});",
            "column -= first;",
        ]
        block += [f"column += {width}, first = 0;"]
        block += _braced(f"if (KG_RARELY(column > high - {width} || column % {width}))", back)
        lines += ["if (column < high)", *_braced("for (int first = 0;;)", block)]
    else:
        lines += _braced(f"for (const int first = 0; column <= high - {width}; column += {width})", block)
    lines += ["break;"] * (not is_cut)
    tests = [
        f"kg::int64(A.a{k}.shape.dims[0]) * {emitter.stride(k, 0)} < 0x7ff00000"
        for k in sorted(getattr(emitter, "gathered", ()))
    ]
    return " && ".join(["A.has_interior", *tests]), _braced(f"while (has_interior && last - column >= {width})", lines)


def for_cuda(kernel: Kernel, helpers: Callable[[int, Iterable[str]], str], positions: Sequence[int]) -> Cpp:
    arrays = [k for k in positions if kernel.parameters[k].rank]
    emitter = Emitter(kernel, functions := Functions("static CUDA_CALLABLE"), is_cuda=True)
    body = [f"auto p{k} = ({scalar(kernel.parameters[k].type)}*)A.a{k}.data;" for k in arrays]
    body += _strides(kernel, arrays)
    indices = "".join(f"int t{axis}, " for axis in range(kernel.rank - 1))
    header = f"static CUDA_CALLABLE void launch(const Arguments& A, {indices}int column)"
    lines = _braced(header, [*body, *emitter.invariants(), *emitter.thread()])
    return Cpp(
        ("numbers.h", "cuda.h", *_optional_headers(kernel)),
        "",
        _module(kernel, positions, [], functions, helpers, lines),
    )


def _optional_headers(kernel: Kernel) -> list[str]:
    """Each takes Clang a few milliseconds to read."""
    return [header for kind, header in (("neighbour", "query.h"), ("noise", "noise.h")) if kernel.ops(kind)]


def _strides(kernel: Kernel, arrays: Iterable[int]) -> list[str]:
    return [
        f"const kg::int64 s{k}_{axis} = A.a{k}.strides[{axis}] / int(sizeof({scalar(kernel.parameters[k].type)}));"
        for k in arrays
        for axis in range(kernel.parameters[k].rank - 1)
    ]


def _module(
    kernel: Kernel,
    positions: Sequence[int],
    extras: list[str],
    functions: Functions,
    helpers: Callable[[int, Iterable[str]], str],
    lines: list[str],
) -> str:
    fields = []
    for k in positions:
        given = kernel.parameters[k]
        declaration = f"kg::Array a{k};" if given.rank else f"{scalar(given.type)} a{k}[{given.count}];"
        fields.append(declaration)
    stages = [f"namespace stage{k} {{\n{helpers(k, sorted(names))}}}" for k, names in sorted(functions.helpers.items())]
    calls = functions.definitions()
    calls = [
        "#define float(x) cast_float(x)",
        "#define int(x) cast_int(x)",
        *calls,
        "#undef float",
        "#undef int",
    ] * bool(calls)
    arguments = _braced("struct Arguments", [*fields, "int dim[4];", *extras], ";")
    return "\n".join(["", *stages, "namespace launching {", *calls, *arguments, *lines, "}", ""])


def cuda_entry(annotations: dict[int, str], rank: int, cpp: Cpp) -> str:
    """The Warp module, for these annotations of the parameters at some positions."""
    parameters = {f"a{k}": annotation for k, annotation in annotations.items()} | {"dim": "wp.vec4i"}
    indices = [f"t{axis}" for axis in range(rank)]
    copies = "".join(f"memcpy(&A.{name}, &{name}, sizeof {name}); " for name in parameters)
    snippet = f"launching::Arguments A; {copies}launching::launch({', '.join(['A', *indices])});"
    snippet += " // bfloat16" * ("bfloat16" in cpp.text)  # Warp leaves that out of a module that does not mention it
    declared = [f"{name}: {annotation}" for name, annotation in parameters.items()]
    lines = [
        IMPORT,
        "import warp as wp",
        f"@wp.func_native({snippet!r})",
        f"def launch({', '.join([*declared, *(f'{index}: int' for index in indices)])}): ...",
        "@wp.kernel",
        f"def compute({', '.join(declared)}):",
        f"    {', '.join(indices)} = wp.tid()",
        f"    launch({', '.join([*parameters, *indices])})",
    ]
    return "\n".join([*lines, ""])


def _braced(header: str, body: Iterable[str], end: str = "") -> list[str]:
    return [f"{header} {{".lstrip(), *(f"    {line}" for line in body), f"}}{end}"]
