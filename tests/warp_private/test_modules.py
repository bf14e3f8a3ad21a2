"""Warp's modules, their binaries, and the descriptors of arrays in a recorded launch."""

import ctypes
import gc
import json
import os
import weakref

import numpy as np
import pytest
import warp as wp

from kernelgraph.runtime.compiling import modules as loading
from kernelgraph.runtime.devices import start_warp
from kernelgraph.warp_private import modules
from kernelgraph.warp_private.arguments import PackedLaunch, array_bytes, one_thread


@wp.func
def squared(x: float):
    return x * x


def square(x: wp.array[float], y: wp.array[float]):
    i, _ = wp.tid()
    y[i] = squared(x[i])


@wp.func_native("\n#error not to be compiled\n")
def broken(): ...


def declared(x: wp.array[float], y: wp.array[float]):
    _i, _j = wp.tid()
    broken()


def kernel_in(name, function=square, key=None):
    start_warp()
    return wp.Kernel(function, key, wp.get_module(name))


def squares(kernel):
    x, y = wp.array([2, 3], dtype=float, device="cpu"), wp.zeros(2, device="cpu")
    wp.launch(kernel, (2, 1), [x, y], device="cpu")
    return y.numpy().tolist()


@pytest.fixture(scope="module")
def cpu():
    start_warp()
    return wp.get_device("cpu")


@pytest.fixture(scope="module")
def compiled(cpu, tmp_path_factory):
    """A kernel, the folder that it was compiled into, and the precompiled headers of the thread that did that."""
    kernel, folder = kernel_in("private_compiled"), tmp_path_factory.mktemp("compiled") / "module"
    thread = loading._compiler(os.getpid(), 1)  # any other would have to make a header of its own
    thread.submit(modules.compile_into, folder, kernel.module, cpu, 1).result()
    return kernel, folder, list(thread.submit(modules.header_folder).result().glob("*.pch"))


@pytest.fixture(scope="module")
def loaded(cpu):
    loading.load((kernel := kernel_in("private_loaded")).module, cpu, 1)
    return kernel


def test_compile_writes_a_binary_and_its_metadata_under_the_names_given(compiled, cpu):
    kernel, folder, _ = compiled
    binary, metadata = modules.file_names(kernel.module, cpu, 1)
    assert modules.symbol(kernel).encode() in (folder / binary).read_bytes()
    assert isinstance(json.loads((folder / metadata).read_text()), dict)
    assert modules.file_names(kernel.module, None, 256)[0].endswith("sm90.ptx")


def test_load_takes_a_binary_from_any_folder_and_execs_then_lists_it(compiled, cpu):
    kernel, folder, _ = compiled
    assert not modules.is_loaded(kernel.module, cpu, 1)
    modules.load_from(folder, kernel.module, cpu, 1)
    assert modules.is_loaded(kernel.module, cpu, 1) and squares(kernel) == [4, 9]


def test_an_ahead_of_time_module_is_found_by_its_file_name_and_symbol(compiled, cpu, tmp_path):
    kernel, folder, _ = compiled
    name, _ = modules.file_names(kernel.module, cpu, 1)
    stub = kernel_in("private_declared", declared, modules.symbol(kernel))
    wp.set_module_options({"strip_hash": True, "block_dim": 1}, stub.module)
    modules.load_object(tmp_path, stub.module, name[name.index(".") :], (folder / name).read_bytes())
    assert squares(stub) == [4, 9]


def test_kernel_dim_counts_the_thread_indices(compiled):
    assert modules.launch_rank(compiled[0]) == 2


def test_a_compile_leaves_a_precompiled_header_made_from_the_native_folder(compiled):
    assert compiled[2] and "builtin.h" in [source.name for source in modules.header_sources()]


def test_the_hash_and_the_header_follow_the_options(cpu):
    module = kernel_in("private_options").module
    before = modules.content_hash(module, 1), modules.header_options(modules.options_of(module, 1))
    wp.set_module_options({"optimization_level": 1}, module)
    assert (
        modules.content_hash(module, 1) != before[0]
        and modules.header_options(modules.options_of(module, 1)) != before[1]
    )


def test_an_object_file_reads_the_array_and_the_bounds_that_are_packed_for_it(cpu, tmp_path):
    source = """extern "C" float last(wp::launch_bounds_t<2>* bounds, wp::array_t<float>* x) {
        return wp::index(*x, x->shape[0] - 1, x->shape[1] - 1) + 100 * bounds->size + 1000 * x->ndim; }"""
    options = modules.cpu_options({"use_precompiled_headers": False})
    code = modules.ObjectFile(modules.compile_cpp(source, tmp_path, options, needs_warp=True))
    last = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_void_p, ctypes.c_char_p)(code.address("last"))
    x = np.arange(12, dtype=np.float32).reshape(3, 4)[:2, ::2]
    assert last(ctypes.addressof(one_thread(2)), array_bytes(x.ctypes.data, x.shape, x.strides)) == 2106
    with pytest.raises(RuntimeError, match="could not link first"):
        code.address("first")


def test_a_failed_build_is_not_remembered(cpu, tmp_path):
    def mistyped(y: wp.array[float]):
        y[0] = y[0] * 2

    module = kernel_in("private_failed", mistyped).module
    with pytest.raises(RuntimeError, match="Input types"):
        modules.compile_into(tmp_path / "module", module, cpu, 1)
    assert not module.failed_builds


def test_a_module_that_is_forgotten_is_freed():
    module = kernel_in("private_forgotten").module
    assert modules.find("private_forgotten") is module and module in squared.module.dependents
    modules.forget(module)
    module = weakref.ref(module)
    gc.collect()
    assert modules.find("private_forgotten") is None and module() is None


def test_cpu_exec_id_numbers_the_handles_of_a_module():
    first, second = kernel_in("private_first").module, kernel_in("private_second").module
    modules.give_unique_handle(first)
    modules.give_unique_handle(second)
    assert second.increment_id() - first.increment_id() == 2**20


def test_a_descriptors_data_is_read_at_each_launch(loaded):
    x, y, other = wp.ones(2, device="cpu"), wp.zeros(2, device="cpu"), np.array([4, 5], np.float32)
    launch = PackedLaunch(wp.launch(loaded, (2, 1), [x, y], device="cpu", record_cmd=True))
    launch.array(0).data = other.ctypes.data
    launch.run()
    assert y.numpy().tolist() == [16, 25]
    wp.launch(loaded, (2, 1), [x, y], device="cpu")  # the array's own descriptor is as it was
    assert y.numpy().tolist() == [1, 1]
