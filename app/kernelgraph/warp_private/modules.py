"""Warp's modules: finding and dropping them, and compiling and loading their binaries outside Warp's own cache.

The methods used here for compiling are those that a module's own `load` calls.
"""

import itertools
import weakref
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import build, codegen, context

_PTX_ARCHITECTURE = 90
_HEADER_OPTIONS = "block_dim", "mode", "cpu_level", "cpu_compiler_flags", "verify_fp"
_HANDLES = itertools.count(step=2**20)


def find(name: str) -> Any:
    """The module of that name, or None. `wp.get_module` would make one."""
    return context.user_modules.get(name)


def give_unique_handle(module: Any) -> None:
    """LLVM knows machine code by its module's name and a number.

    A recorded launch can outlive its module, and would then unload the code of the next module to have that name.
    """
    module.cpu_exec_id = next(_HANDLES)


def forget(module: Any) -> None:
    """Warp has no way to drop a module: it stays in a register, and among the dependents of those that it calls."""
    context.user_modules.pop(module.name, None)
    module.unload()
    for called in module.references:
        called.dependents.discard(module)


def is_loaded(module: Any, device: Any, block_dim: int) -> bool:
    """Whether the module is loaded, and has not changed since."""
    loaded = module.execs.get((device.context, block_dim))
    return loaded is not None and loaded.module_hash == module.get_module_hash(block_dim)


def content_hash(module: Any, block_dim: int) -> bytes:
    """Covers the module's code, all that it calls, and its options."""
    return bytes(module.get_module_hash(block_dim))


def file_names(module: Any, device: Any, block_dim: int) -> tuple[str, str]:
    """Of the binary, which tells the kind of CPU or GPU, and of its metadata. With no device the binary is PTX."""
    use_ptx = None if device else True
    binary = module._get_compile_output_name(device, _architecture(device), use_ptx=use_ptx, block_dim=block_dim)
    return str(binary), module._get_meta_name(block_dim)


def compile_into(folder: Path, module: Any, device: Any, block_dim: int) -> None:
    """Make `folder`, with the two files of `file_names` in it."""
    name, _ = file_names(module, device, block_dim)
    try:
        module._compile(device, folder, name, _architecture(device), options=options_of(module, block_dim))
    finally:
        module.failed_builds.clear()  # the traceback there would keep all its callers' variables for ever


def load_from(folder: Path, module: Any, device: Any, block_dim: int) -> None:
    """Load the files that `compile_into` wrote."""
    binary, metadata = file_names(module, device, block_dim)
    module.load(device, block_dim, folder / binary, _architecture(device), folder / metadata)


def load_object(folder: Path, module: Any, suffix: str, data: bytes) -> None:
    """Load a CPU binary as the code of a module that has the option `strip_hash`, by way of an empty folder."""
    stem = folder / f"wp_{module.name}"
    stem.with_suffix(suffix).write_bytes(data)
    stem.with_suffix(".meta").write_text("{}")
    wp.load_aot_module(module, "cpu", module_dir=str(folder))


def symbol(kernel: Any) -> str:
    """The kernel's name in the binary, once its module has been compiled."""
    return str(kernel.get_mangled_name())


def launch_rank(kernel: Any) -> int:
    """How many indices the kernel takes from `wp.tid()`, which decides the layout of its launch bounds."""
    return int(kernel.adj.kernel_dim)


def header_folder() -> Path | None:
    """Where Warp keeps this thread's precompiled headers, as `*.pch` files."""
    place = getattr(context.runtime, "get_clang_pch_dir", lambda: None)()
    return Path(place) if place else None


def header_options(options: dict[str, Any]) -> list[Any]:
    """The values of those that the precompiled header depends on."""
    return [options[name] for name in _HEADER_OPTIONS]


def header_sources() -> list[Path]:
    return sorted(Path(wp.__file__).with_name("native").glob("*.h"))


def options_of(module: Any, block_dim: int) -> dict[str, Any]:
    module.get_module_hash(block_dim)  # which resolves them
    return _completed(module.resolved_options[block_dim])


def cpu_options(given: dict[str, Any]) -> dict[str, Any]:
    """Those that a module would have which set these."""
    (module := context.Module("options")).options.update(given)
    return _completed(module.resolve_options(wp.config, block_dim=1))


def _completed(options: dict[str, Any]) -> dict[str, Any]:
    # Without this, each compile instantiates the header's templates again. The binary is the same.
    flags, level = f"-fpch-instantiate-templates {options['cpu_compiler_flags']}", options["optimization_level"]
    return options | {"cpu_compiler_flags": flags, "cpu_level": 2 if level is None else level}


def _architecture(device: Any) -> int | None:
    return device.get_cuda_compile_arch() if device else _PTX_ARCHITECTURE


def compile_cpp(source: str, folder: Path, options: dict[str, Any], needs_warp: bool = False) -> bytes:
    """An object file. C++ that `needs_warp` is compiled after Warp's headers."""
    if needs_warp:
        source = codegen.cpu_module_header.format(block_dim=1) + options["extra_cpu_preamble"] + source
    (folder / "code.cpp").write_text(source, encoding="utf-8")
    headers = header_folder() if needs_warp and options["use_precompiled_headers"] else None
    build.build_cpu(
        str(folder / "code.o"),
        str(folder / "code.cpp"),
        **{name: options[name] for name in ("mode", "verify_fp", "fuse_fp", "enable_tiles_in_stack_memory")},
        extra_flags=options["cpu_compiler_flags"],
        optimization_level=options["cpu_level"],
        use_precompiled_headers=bool(headers),
        pch_dir=headers and str(headers),
        block_dim=1,
        extra_include_dirs=options["extra_cpu_include_dirs"],
    )
    return (folder / "code.o").read_bytes()


class ObjectFile:
    """It is loaded for as long as this lives."""

    def __init__(self, data: bytes) -> None:
        self._llvm, self._handle = context.runtime.llvm, f"kernelgraph_{next(_HANDLES)}".encode()
        if self._llvm.wp_load_obj_from_bytes(data, len(data), self._handle, wp.config.legacy_cpu_linker):
            raise RuntimeError("Warp could not load the compiled code")
        weakref.finalize(self, self._llvm.wp_unload_obj, self._handle).atexit = False

    def address(self, function: str) -> int:
        if not (address := self._llvm.wp_lookup(self._handle, function.encode())):
            raise RuntimeError(f"Warp could not link {function}")
        return int(address)
