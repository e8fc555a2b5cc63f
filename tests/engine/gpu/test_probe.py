"""Each reason why a GPU cannot be used is told apart, and comes with its remedy."""

import ctypes
import sys

import pytest
from fake_cupy import Machine
from support import run_script

from plait.engine._errors import DeviceError
from plait.engine.gpu import probe


@pytest.fixture(autouse=True)
def a_new_process(monkeypatch):
    monkeypatch.setattr(probe, "_started", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setitem(sys.modules, "cupy", machine.cupy)
    return machine


@pytest.fixture
def site(monkeypatch, tmp_path):
    """An empty folder, and the only one that packages are found in."""
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        yield tmp_path
    sys.modules.pop("cupy", None)


def install_wheel(site, name):
    folder = site / f"{name.replace('-', '_')}-14.0.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: 14.0.0\n")


def assert_unusable(kind, *phrases):
    assert probe.count_devices() == 0
    assert set(probe.versions()) == {"cupy", "cuda_runtime", "cuda_driver"}
    with pytest.raises(probe.UnusableError) as problem:
        probe.cards()
    assert problem.value.kind == kind
    with pytest.raises(DeviceError, match=r"^gpu\(1\) cannot be used: ") as caught:
        probe.open_cupy(1)
    for phrase in phrases:
        assert phrase in str(caught.value)


def test_a_machine_with_cards(machine):
    assert probe.count_devices() == 2
    assert probe.open_cupy(1) is machine.cupy
    assert probe.cards() == [("Pretend 100", 80 * 2**30, "9.0")] * 2
    assert probe.versions() == {"cupy": "14.0.0", "cuda_runtime": "13.2", "cuda_driver": "13.0"}


def test_no_cupy(site):
    assert_unusable("no_cupy", "CuPy is not installed", 'pip install ".[cuda13]"', "[cuda12]")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('advice') from OSError('no libcudart')", "OSError: no libcudart"),
        ("import what_cupy_needs", "No module named 'what_cupy_needs'"),
        ("", "no attribute 'cuda'"),
    ],
)
def test_broken_cupy(site, source, cause):
    install_wheel(site, "cupy-cuda12x")
    (site / "cupy.py").write_text(source)
    assert_unusable("broken_cupy", cause, "pip uninstall cupy-cuda12x", "pip install")


def test_cupy_without_its_compiler(machine):
    del machine.cupy.cuda.nvrtc
    assert_unusable("broken_cupy", "cannot load NVRTC", 'pip install ".[cuda13]"')


def test_two_wheels(site):
    install_wheel(site, "cupy-cuda12x")
    install_wheel(site, "cupy-cuda13x")
    assert_unusable("two_cupy_wheels", "pip uninstall cupy-cuda12x cupy-cuda13x")


@pytest.mark.parametrize(
    ("status", "driver", "kind", "phrases"),
    [
        (35, 0, "no_driver", ["no NVIDIA driver", "--gpus all"]),
        (34, 0, "no_driver", ["stub", "LD_LIBRARY_PATH"]),
        (35, 12040, "old_driver", ["runs CUDA 12.4", "needs CUDA 13", '".[cuda12]"']),
        (35, 11080, "old_driver", ["runs CUDA 11.8", "Update the driver"]),
        (100, 13000, "no_card", ["finds no GPU", "nvidia-smi"]),
        (3, 13000, "forked", ["forked", "spawn"]),
        (803, 13000, "cuda_error", ["status 803", "nvidia-smi"]),
    ],
)
def test_cuda_does_not_start(machine, status, driver, kind, phrases):
    machine.status, machine.driver = status, driver
    assert_unusable(kind, *phrases)


@pytest.mark.parametrize("value", ["", "-1", "7"])
def test_hidden_cards(machine, monkeypatch, value):
    machine.status = 100
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert_unusable("hidden", f"CUDA_VISIBLE_DEVICES={value!r}", "Unset it")


def test_the_variable_is_not_blamed_when_there_is_no_driver(machine, monkeypatch):
    machine.status, machine.driver = 35, 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert_unusable("no_driver")


def test_no_such_device(machine, monkeypatch):
    with pytest.raises(DeviceError, match=r"^gpu\(2\) .* only 2 GPUs\. Use gpu\(0\) to gpu\(1\)$"):
        probe.open_cupy(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    with pytest.raises(DeviceError, match="CUDA_VISIBLE_DEVICES='2,3', and numbering starts at 0"):
        probe.open_cupy(2)


def test_a_fork_matters_only_once_cuda_has_started():
    script = """
        from fake_cupy import Machine
        from plait.engine.gpu import probe

        def try_in_child():
            if os.fork():
                assert os.wait()[1] == 0
                return
            print(probe.count_devices(), flush=True)
            try:
                probe.open_cupy(0)
            except mx.PlaitError as error:
                print(error, flush=True)
            os._exit(0)

        sys.modules["cupy"] = Machine().cupy
        try_in_child()
        probe.open_cupy(0)
        try_in_child()
        assert probe.count_devices() == 2
    """
    before, after, message = run_script(script).stdout.splitlines()
    assert (before, after) == ("2", "0")
    assert message.startswith("gpu(0) cannot be used: this process was forked")
    assert "spawn" in message


def test_the_real_cupy_blames_the_driver_exactly_when_there_is_none():
    script = """
        from plait.engine.gpu import probe

        nd.ones(3).asnumpy()
        assert "cupy" not in sys.modules
        try:
            probe.open_cupy(0)
        except mx.PlaitError as error:
            assert probe.count_devices() == 0
            print(error)
    """
    result = run_script(script)
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        assert result.stdout.startswith("gpu(0) cannot be used: no NVIDIA driver is installed.")
    else:
        assert "no NVIDIA driver" not in result.stdout
    assert result.stderr == ""
