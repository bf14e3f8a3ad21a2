"""The cache of compiled code only ever saves time: shared, damaged, unwritable or full."""

import contextlib
import errno
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.model.digests import digest
from kernelgraph.model.storage import kernel_cache
from kernelgraph.runtime.compiling import binaries
from kernelgraph.runtime.devices import Devices
from kernelgraph.warp_private import modules
from shell import Shell
from support import graph_of, kernel, output

# Clang says what it does about the precompiled header, whenever it compiles.
RUN = """
import sys, warp._src.build as build, kernelgraph as kg
compile = build.build_cpu
build.build_cpu = lambda *arguments, **named: compile(*arguments, **named | {"verbose": True})
try:
    print("result", *kg.Runner(kg.loads(sys.argv[1]), device="cpu").run()["y"], flush=True)
except kg.Error as error:
    print(error)
"""
BUILDS_HEADER, REUSES_HEADER = "Generating precompiled header", "Using existing precompiled header"


def times(factor):
    """Unless the factor is 1, it calls Warp's own C++."""
    body = f"outputs.y[wp.tid()] = inputs.x[wp.tid()] * {f'wp.div_approx({factor}.0, 1.0)' if factor > 1 else 1.0}"
    return graph_of(k=kernel(body, values={"x": [1, 2]}), y=output("k.y"))


def start(cache, factor, before=(), **environment):
    command = [*before, sys.executable, "-P", "-c", RUN, times(factor).dumps()]
    environment = os.environ | {"WARP_CACHE_PATH": str(cache)} | environment
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, factor):
    printed, complained = process.communicate(timeout=200)
    assert process.returncode == 0 and f"result {factor}.0 {2 * factor}.0" in printed, printed + complained
    return printed, complained


def run(cache, factor, *before):
    return finish(start(cache, factor, before), factor)


def holding(cache, suffix):
    (entry,) = (file for file in cache.glob("*.kgcache") if zipfile.ZipFile(file).namelist()[0].endswith(suffix))
    return entry


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """By two runs at once."""
    cache = tmp_path_factory.mktemp("filled") / "kernels"
    assert [finish(process, 2)[1] for process in [start(cache, 2), start(cache, 2)]] == ["", ""]
    return cache


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "kernels")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty one, for this process."""
    Devices("cpu")  # Warp's own folder stays the session's
    monkeypatch.setenv("WARP_CACHE_PATH", str(tmp_path / "own"))
    return tmp_path / "own"


def test_two_runs_at_once_leave_a_kernel_and_a_header_that_later_runs_use(cache):
    assert run(cache, 2) == ("result 2.0 4.0\n", "")
    printed, complained = run(cache, 3)
    assert REUSES_HEADER in printed and BUILDS_HEADER not in printed and not complained


def test_a_kernel_that_calls_none_of_warps_code_needs_no_header(tmp_path):
    assert run(tmp_path, 1) == ("result 1.0 2.0\n", "")
    assert sum(entry.stat().st_size for entry in tmp_path.glob("*.kgcache")) < 2**16


def test_damaged_machine_code_and_a_damaged_header_are_made_again(cache):
    """Warp would crash on either."""
    for entry in (entries := list(cache.glob("*.kgcache"))):  # also the runtime's own code
        data = entry.read_bytes()
        entry.write_bytes(data[:300] + bytes(len(data) - 800) + data[-500:])
    printed, complained = run(cache, 2)
    assert BUILDS_HEADER in printed and not complained
    assert [zipfile.ZipFile(entry).testzip() for entry in cache.glob("*.kgcache")] == [None] * len(entries)


def test_a_header_that_clang_refuses_is_dropped(cache):
    name = zipfile.ZipFile(entry := holding(cache, ".pch")).namelist()[0]
    with zipfile.ZipFile(entry, "w") as archive:
        archive.writestr(name, "of some other compiler")
    assert REUSES_HEADER in run(cache, 3)[0]
    assert not zipfile.ZipFile(entry).namelist()


def test_any_damage_to_an_entry_is_a_miss(own_cache):
    files = {"k.o": bytes(range(60)), "k.meta": b"{}"}
    kernel_cache.write(key := digest("k"), files)
    (entry,) = own_cache.iterdir()
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert kernel_cache.read(key).items() <= files.items()
    entry.write_bytes(whole)
    assert kernel_cache.read(key) == files


@wp.kernel(module="unique", enable_backward=False)
def ones(x: wp.array[float]):
    x[wp.tid()] = 1.0


def test_truncated_ptx_is_compiled_again(own_cache):
    _, ptx = binaries.code(ones.module, None, 256)
    whole = (entry := holding(own_cache, ".ptx")).read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    assert b".entry" in ptx and binaries.code(ones.module, None, 256)[1].count(b"\n") == ptx.count(b"\n")
    assert zipfile.ZipFile(entry).testzip() is None


def test_warp_without_its_hook_for_the_header(own_cache, monkeypatch):
    runtime = modules.context.runtime
    monkeypatch.setattr(modules, "context", type("Context", (), {"runtime": object()}))
    binaries.load(ones.module, runtime.cpu_device, 1)
    wp.launch(ones, 2, [x := wp.zeros(2, device="cpu")], device="cpu")
    assert x.numpy().tolist() == [1, 1] and len(kernel_cache.entries()) == 1


def test_a_loaded_binary_that_cannot_be_deleted(monkeypatch):
    refused = []

    def unlink(path, real=os.unlink, **named):
        if os.fspath(path).endswith(".o"):
            refused.append(os.path.basename(path))
            raise OSError(errno.EBUSY, "it is mapped")
        real(path, **named)

    runner = kg.Runner(times(4099), device="cpu")
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", unlink)
        assert runner.run()["y"].tolist() == [4099, 8198]
    assert refused
    for left in list(Path(tempfile.gettempdir()).glob(f"kernelgraph_build_*/module/{refused[-1]}")):
        shutil.rmtree(left.parents[1])


def test_a_cache_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    (shell := Shell(tmp_path)).environment["WARP_CACHE_PATH"] = str(tmp_path / "file/kernels")
    assert shell("run g.kgraph --out out --device cpu", times(2)).count("cannot write to the kernel cache") == 1
    assert np.load(tmp_path / "out/y.npy").tolist() == [2, 4]


def mounted(script, *folders):
    """The start of a command that has mounts of its own. Permissions would not stop the superuser."""
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}; shift {len(folders)}; exec "$@"', "sh"]
    prefix += map(str, folders)
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return prefix


@pytest.mark.parametrize(
    ("problem", "script"),
    [
        ("Read-only file system", 'mount --bind -o ro "$1" "$2"'),
        ("No space left", 'mount -t tmpfs -o size=8m none "$2"; cp -r "$1"/* "$2"; cat /dev/zero >"$2/x" 2>&- || :'),
    ],
    ids=["read-only", "full"],
)
def test_an_unwritable_cache_is_still_read(filled, tmp_path, problem, script):
    printed, complained = run(tmp_path, 3, *mounted(script, filled, tmp_path))
    assert REUSES_HEADER in printed and problem in complained and complained.count("\n") == 1


def test_no_room_to_compile(cache, tmp_path):
    (small := tmp_path / "small").mkdir()
    process = start(cache, 3, mounted('mount -t tmpfs -o size=1m none "$1"', small), TMPDIR=str(small))
    printed, complained = process.communicate(timeout=200)
    assert "node 'k'" in printed and f"no room to compile in {small}; free some space" in printed and not complained


def furnish(folder):
    """With things that resemble entries, and one of Warp's own."""
    theirs = ["notes.txt", "a.kgcache", "wp_a_0123456/a.o", "1.2.3/wp_content/a", "1.2.3/wp_b_0123456/thesis.tex"]
    theirs += [f"{digest('folder')}.kgcache/a", "2020/wp_c_0123456/wp_c_0123456.o"]
    for name in [*theirs, "1.2.3/wp_pack_0123456/wp_pack_0123456.o"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(20_000))
        os.utime((folder / name).parent, (0, 0))
    return {Path(name) for name in theirs}


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def test_the_least_recently_used_go_and_nothing_else(own_cache, monkeypatch):
    monkeypatch.setattr(kernel_cache, "LIMIT", 100_000)
    theirs = furnish(own_cache)
    for k in range(30):
        kernel_cache.write(digest(k), {"k.o": bytes(10_000)})
        os.utime(own_cache / f"{digest(k)}.kgcache", (k + 1, k + 1))
        assert kernel_cache.read(digest(0))
        assert sum((own_cache / file).stat().st_size for file in files_in(own_cache) - theirs) <= 100_000
    assert files_in(own_cache) == theirs | {Path(f"{digest(k)}.kgcache") for k in (0, *range(22, 30))}


def test_writers_readers_and_trimming_at_once(own_cache, monkeypatch, caplog):
    monkeypatch.setattr(kernel_cache, "LIMIT", 300_000)
    outcomes = []

    def work(seed):
        for k in np.random.default_rng(seed).integers(8, size=150).tolist():
            files = {"k.o": bytes([k]) * 50_000}
            outcomes.append(kernel_cache.read(digest(k)) in ({}, files))
            kernel_cache.write(digest(k), files)

    with contextlib.ExitStack() as stack:
        for seed in range(4):
            (thread := threading.Thread(target=work, args=[seed])).start()
            stack.callback(thread.join)
    assert outcomes == [True] * 600 and not caplog.text


def test_the_command(cache, tmp_path):
    theirs = furnish(cache)
    (shell := Shell(tmp_path)).environment["WARP_CACHE_PATH"] = str(cache)
    size = sum((cache / file).stat().st_size for file in files_in(cache) - theirs)
    assert shell("cache") == f"{cache}: {size / 2**20:.1f} of 256 MiB\n"
    assert shell("cache --clear") == f"{cache}: 0.0 of 256 MiB\n"
    assert files_in(cache) == theirs
