import numpy as np
import warp as wp

from kernelgraph.runtime.devices import start_warp
from kernelgraph.warp_private import launches


@wp.kernel
def store(x: wp.array[float], value: float):
    x[wp.tid()] = value


def test_a_view_leads_to_the_array_that_owns_the_memory():
    start_warp()
    array = wp.array(np.ones((4, 6), np.float32), copy=False, device="cpu")
    assert all(launches.base_of(view) is array for view in (array, array[1], array.flatten()[2:5], array.view(int)))


def test_a_command_gives_its_latest_arguments():
    start_warp()
    command = wp.launch(store, 2, [x := wp.zeros(2, device="cpu"), 1.0], device="cpu", record_cmd=True)
    command.set_param_by_name("value", 3.0)
    assert launches.arguments_of(command) == [x, 3.0]


def test_a_hash_grid_gives_its_dimensions():
    start_warp()
    assert launches.cells_of(wp.HashGrid(2, 3, 4, device="cpu")) == [2, 3, 4]


def test_a_module_is_known_by_its_public_name():
    assert launches.public_name(wp.utils.array_scan.__module__) == "warp.utils"


def test_new_arrays_are_cleared():
    start_warp()
    with launches.new_arrays_cleared():
        for _ in range(5):  # each takes the memory of the one before
            array = wp.empty(500, device="cpu")
            assert not array.numpy().any()
            array.fill_(1.0)
            del array
