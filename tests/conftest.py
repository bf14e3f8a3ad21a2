import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import sampling
import shell
from kernelgraph.editor import system

LONGEST_FIRST = [
    "windows",
    "tests-",
    "compiler-test_generated",
    "compiler-test_differential",
    "reliability-",
    "cli-",
    "gradients-",
    "tracing-",
]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it, as would our children
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin for 0.1 s in every process that imports NumPy
gc.set_threshold(20_000)  # at Python's 700, collecting the compiler's syntax trees takes a tenth of the time
if not system.has_display():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run each file stays in one process, and so do all windows, which share the keyboard's focus.

    The longest of those groups start first, so that no process is left to work alone at the end.
    """
    sampling.leave_out_slow_tests(config, items)
    rank = {}
    for item in items:
        has_window = item.path.parent.name == "editor" or "qapp" in item.fixturenames or "screenshot" in item.name
        group = "windows" if has_window else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
        rank[item] = next(k for k, start in enumerate([*LONGEST_FIRST, ""]) if group.startswith(start))
    if "PYTEST_XDIST_WORKER" in os.environ:
        items.sort(key=rank.get)


def pytest_collection_finish():
    gc.freeze()  # the tests, and all that they import


@pytest.fixture(autouse=True)
def no_command_outlives_its_test():
    yield
    shell.kill_started()


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """An empty one, so that every kernel is really compiled. Naming one that lasts makes reruns quicker."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels"
    folder = Path(os.environ.get("KERNELGRAPH_TEST_CACHE") or shared)
    os.environ["WARP_CACHE_PATH"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def skip_without_gpu(request, kernel_cache):
    if request.node.get_closest_marker("gpu"):
        from kernelgraph.runtime import devices

        if "cuda:0" not in devices.available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
