"""Choosing a device when Warp cannot use the GPU. The GPUs and drivers are stand-ins."""

import os

import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.runtime import devices
from pretend_gpu import gpus


@pytest.fixture
def machine(monkeypatch):
    """Two GPUs, under a Warp that was built with CUDA 13 and a driver that suits it."""
    monkeypatch.setattr(wp, "get_cuda_supported_archs", lambda: [75, 80, 90])
    monkeypatch.setattr(wp, "get_cuda_toolkit_version", lambda: (13, 4))
    monkeypatch.setattr(wp, "get_cuda_driver_version", lambda: (13, 0))
    with gpus() as made:
        monkeypatch.setattr(devices, "_start_up_output", [])
        yield made


def remove_gpus(monkeypatch):
    monkeypatch.setattr(wp, "get_devices", lambda: [wp.get_device("cpu")])


def falls_back(caplog, reason):
    for override, saved in [(None, "auto"), ("auto", "cpu"), (None, "cuda")]:
        caplog.clear()
        chosen = devices.Devices(override)
        assert chosen.choose(saved).alias == chosen.choose(saved).alias == "cpu"
        assert len(caplog.messages) == 1 and reason in caplog.text and "using the CPU" in caplog.text
    with pytest.raises(kg.Error, match=f"cannot use the device 'cuda': .*{reason}"):
        devices.Devices("cuda")
    caplog.clear()
    assert devices.Devices("cpu").choose("auto").alias == "cpu" and not caplog.messages


def test_old_gpus_give_the_cpu_and_the_reason(machine, caplog):
    machine[0].arch = machine[1].arch = 61
    assert devices.available() == ["cpu"]
    falls_back(caplog, "is sm_61, and Warp needs sm_75")


def test_a_newer_gpu_is_chosen_over_an_old_one(machine, caplog):
    machine[0].arch, machine[1].arch = 70, 120
    assert devices.Devices(None).choose("auto") is devices.Devices("cuda").choose("auto") is machine[1]
    assert not caplog.messages
    with pytest.raises(kg.Error, match="sm_70"):
        devices.Devices("cuda:0")


def test_an_old_driver(machine, caplog):
    with pytest.MonkeyPatch.context() as patch:
        remove_gpus(patch)
        patch.setattr(wp, "get_cuda_driver_version", lambda: (12, 4))
        falls_back(caplog, "supports CUDA 12.4, and Warp needs a driver for CUDA 13")
        patch.setattr(wp, "get_cuda_driver_version", lambda: None)
        devices._start_up_output.append("Warp CUDA error: needs 12.0, but the current driver only supports CUDA 11.8")
        falls_back(caplog, "supports CUDA 11.8, and Warp needs a driver for CUDA 13")


def test_only_a_drivers_fault_is_kept_from_warps_start(machine, caplog, capfd):
    with pytest.MonkeyPatch.context() as patch:
        remove_gpus(patch)
        with devices._standard_error_kept(devices._start_up_output):
            os.write(2, b"Warp CUDA warning: no driver\nWarp CUDA error 100: no CUDA-capable device is detected\n")
        assert devices.Devices(None).choose("auto").alias == "cpu" and not caplog.messages
        with devices._standard_error_kept(devices._start_up_output):
            os.write(2, b"Warp CUDA error 803: unsupported display driver\n")
        falls_back(caplog, "803: unsupported display driver")
    assert not capfd.readouterr().err
