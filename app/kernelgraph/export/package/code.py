"""Machine code out of Warp's cache and into another process, as ahead-of-time modules."""

import hashlib
import platform
import tempfile
from pathlib import Path

import warp as wp

from kernelgraph.compiler.kernel.analysis.reach import Reach
from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.passes import lowering
from kernelgraph.compiler.passes.checks import REPORT_KERNEL
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.sources import NODE_MODULE, Sources
from kernelgraph.compiler.translation import Schedule, Translation
from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.ports import Table
from kernelgraph.model.types import Type, parse_type
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.compiling.modules import CpuModule, WarpModule, module_for
from kernelgraph.runtime.compiling.support import Support
from kernelgraph.runtime.devices import start_warp
from kernelgraph.runtime.launching import accumulators, threads
from kernelgraph.warp_private import modules

# Warp finds a kernel's code, and lays out its arguments, by its declaration. The body must never take its place.
_DECLARATIONS = f"""
{lowering.IMPORT}
import warp as wp

@wp.func_native("\\n#error the code is in a package\\n")
def absent(): ...
"""
_DECLARATION = """
@wp.kernel
def {symbol}({parameters}):
    {indices} = wp.tid()
    absent()

{name} = {symbol}
"""


def target(flags: str | None = None) -> Table:
    """What machine code is tied to. `flags` are the compiler's, by default Warp's setting; "" suits any CPU."""
    start_warp()
    flags = next(given for given in (flags, wp.config.cpu_compiler_flags, "-march=native") if given is not None)
    return {
        "device": "cpu",
        "warp": wp.__version__,
        "platform": f"{platform.system()} {platform.machine()}",
        "flags": flags,
        "key": wp.get_cpu_kernel_cache_key(cpu_compiler_flags=flags),
    }


def check_target(built: Table) -> None:
    here = target(built["flags"])
    problems = {
        "device": "was built for device {}, and this release runs packages only on the {}; upgrade Kernelgraph",
        "warp": "was built with Warp {0}, and this is Warp {1}; build it again, or install warp-lang=={0}",
        "platform": "was built for {}, and this is {}; build it again here",
        "key": "was built for another kind of CPU; build it again here" + ", or with --portable" * bool(built["flags"]),
    }
    for key, problem in problems.items():
        if built[key] != here[key]:
            raise InputError(f"the package {problem.format(built[key], here[key])}")


def has_own_target(build: Build) -> bool:
    """Whether it would tie a package to other CPUs than `target` says."""
    module, options = build.module, build.translation.options
    if isinstance(module, WarpModule):
        options = wp.get_module_options(module.compute.module)
    return options["cpu_compiler_flags"] is not None


def export(build: Build) -> tuple[Table, bytes]:
    """How to call a module that has been compiled for the CPU, and its object file."""
    translation, module = build.translation, build.module
    schedule = translation.schedule or Schedule({}, translation.facts[0].obstacle, has_loop=False)
    name, data = module.code(wp.get_device("cpu"), 1)
    attributes, places = translation.fusion.attributes, translation.fusion.parameters
    types = [Type(attributes[p].element, 0 if p in translation.fusion.cells else attributes[p].rank) for p in places]
    kernel, report, indices = "compute", "report" if translation.sites else None, 1
    if isinstance(module, WarpModule):
        kernel, report = modules.symbol(module.compute), module.report and modules.symbol(module.report)
        indices = modules.launch_rank(module.compute)
    return {
        "suffix": name[name.index(".") :],
        "kernel": kernel,
        "report": report,
        "indices": indices,
        "parameters": list(map(str, types)),
        "reductions": [schedule.reductions.get(position) for position in range(len(places))],
        "has_rows": bool(translation.schedule),
        "has_loop": schedule.has_loop,
        "is_serial": bool(schedule.obstacle),
        "terms": schedule.terms,
        "can_log": schedule.can_log,
        "rows": [[k, r.axis, r.rows, sorted(r.sizes), r.is_written] for k, r in translation.reaches.items()],
    }, data


def supports(table: Table) -> list[Support]:
    """The runtime's own code that an exported module needs."""
    pairs = zip(table["reductions"], table["parameters"], strict=True)
    merges = [accumulators.support(how, parse_type(kind).element.dtype) for how, kind in pairs if how]
    return [threads.support(), *merges]


def load(table: Table, data: bytes, flags: str) -> Build:
    """An exported module, as the build of a program that has its arguments and none of its source."""
    types = map(parse_type, table["parameters"])
    attributes = [lowering.Attribute.of("inputs", f"p{k}", kind) for k, kind in enumerate(types)]
    source = f"# {hashlib.sha256(data).hexdigest()}{_DECLARATIONS}"
    source += _declared("compute", table["kernel"], [f"{a.name}: {a.annotation}" for a in attributes], table["indices"])
    source += _declared(REPORT_KERNEL, table["report"], ["address: wp.uint64"], 1) if table["report"] else ""
    reductions = {position: merge for position, merge in enumerate(table["reductions"]) if merge}
    unknown, obstacle = frozenset[str](), "its threads would clash" if table["is_serial"] else None
    facts = Facts(unknown, unknown, unknown, unknown, unknown, {}, obstacle, None, table["has_loop"], False)
    terms, can_log = table.get("terms", 1), table.get("can_log", False)
    schedule = Schedule(reductions, obstacle, table["has_loop"], terms, can_log) if table["has_rows"] else None
    rows = table.get("rows", ())
    reaches = {k: Reach(axis, far, frozenset(map(tuple, sizes)), writes) for k, axis, far, sizes, writes in rows}
    kernel_key = KernelKey(Sources(""), tuple(attributes), bool(table["report"]), table["has_rows"])
    translation = Translation(
        Fusion((kernel_key,)), {NODE_MODULE: source}, {}, [], [facts], bool(schedule), schedule, reaches=reaches
    )

    if schedule:
        (linked := CpuModule(translation)).link(data, table["kernel"], table["report"], table["indices"])
        return Build(translation, linked)
    module = module_for(translation, Path(__file__).parent)
    assert isinstance(module, WarpModule)
    options = {"strip_hash": True, "block_dim": 1, "cpu_compiler_flags": flags}
    wp.set_module_options(options, module.compute.module)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # LLVM may still have the file mapped
            modules.load_object(Path(folder), module.compute.module, table["suffix"], data)
    except OSError as error:
        raise InputError(f"cannot unpack the package's code into a temporary folder: {describe(error)}") from None
    return Build(translation, module)


def _declared(name: str, symbol: str, parameters: list[str], rank: int) -> str:
    if not symbol.isidentifier():
        raise ValueError(f"{symbol!r:.80} is not the name of a kernel")
    indices = ", ".join(f"i{axis}" for axis in range(4)[:rank])
    return _DECLARATION.format(name=name, symbol=symbol, parameters=", ".join(parameters), indices=indices)
