"""Each reason why a GPU cannot be used is told apart, and comes with its remedy."""

import ctypes
import json

import pytest
from small_libraries import build_driver
from support import run_script

IMPORTS = "import json; from plait.engine.gpu import probe"
EXAMINE = """
    found = {"count": mx.context.num_gpus()}
    try:
        probe.cards()
    except probe.UnusableError as problem:
        found["kind"] = problem.kind
    try:
        nd.ones(3, ctx=mx.gpu(1))
    except mx.PlaitError as error:
        found["message"] = str(error)
    found["on the CPU"] = (nd.ones(1) + 1).asscalar().item()
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(autouse=True)
def no_card_is_hidden(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def run(script, folder, **settings):
    result = run_script(script, before_import=IMPORTS, LD_LIBRARY_PATH=str(folder), **settings)
    assert result.stderr == ""
    return result.stdout


def assert_unusable(folder, kind, *phrases, **settings):
    found = json.loads(run(EXAMINE, folder, **settings))
    assert (found["count"], found["kind"], found["on the CPU"]) == (0, kind, 2)
    for phrase in ("gpu(1) cannot be used: ", *phrases):
        assert phrase in found["message"]


def test_cards_are_found_without_cupy(driver):
    script = """
        probe.check_device(1)
        assert "cupy" not in sys.modules
        print(json.dumps([mx.context.num_gpus(), probe.cards(), probe.versions()]))
    """
    count, cards, versions = json.loads(run(script, driver, DRIVER_VERSION="13010"))
    assert count == 2
    assert cards == [["Pretend 100", 80 * 2**30, "8.9"], ["Pretend 101", 80 * 2**30, "8.9"]]
    assert (versions["cuda_driver"], versions["nvrtc"]) == ("13.1", "13.0")


@pytest.mark.parametrize(
    ("settings", "kind", "phrases"),
    [
        ({"INIT_STATUS": "34"}, "no_driver", ["stub", "LD_LIBRARY_PATH"]),
        ({"INIT_STATUS": "34", "CUDA_VISIBLE_DEVICES": ""}, "no_driver", ["stub"]),
        ({"DRIVER_VERSION": "11080"}, "old_driver", ["runs CUDA 11.8", "Update the driver"]),
        ({"INIT_STATUS": "100"}, "no_card", ["finds no GPU", "nvidia-smi"]),
        ({"CARDS": "0"}, "no_card", ["finds no GPU"]),
        ({"INIT_STATUS": "100", "CUDA_VISIBLE_DEVICES": ""}, "hidden", ["DEVICES=''", "Unset it"]),
        ({"INIT_STATUS": "101", "CUDA_VISIBLE_DEVICES": "0,0"}, "hidden", ["DEVICES='0,0'"]),
        ({"INIT_STATUS": "3"}, "forked", ["forked", "spawn"]),
        ({"INIT_STATUS": "803"}, "cuda_error", ["DRIVER_MISMATCH, status 803", "nvidia-smi"]),
        ({"INIT_STATUS": "12345"}, "cuda_error", ["status 12345"]),
        ({"COUNT_STATUS": "803"}, "cuda_error", ["803"]),
    ],
    ids=str,
)
def test_cuda_does_not_start(driver, settings, kind, phrases):
    assert_unusable(driver, kind, *phrases, **settings)


def test_a_driver_that_lacks_a_function(tmp_path):
    folder = build_driver(tmp_path, without="cuMemcpyAsync")
    assert_unusable(folder, "old_driver", "cuMemcpyAsync", "Update the driver")


def test_a_damaged_driver(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    assert_unusable(tmp_path, "no_driver", "cannot be loaded", str(tmp_path))


def test_the_driver_is_blamed_exactly_when_there_is_none(tmp_path):
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        assert_unusable(tmp_path, "no_driver", "no NVIDIA driver is installed", "--gpus all")
    else:
        assert "no NVIDIA driver" not in run_script(EXAMINE, before_import=IMPORTS).stdout


def test_a_driver_for_cuda_12_gets_no_library_for_cuda_13(driver):
    script = """
        from plait.engine.gpu import libraries

        print(mx.context.num_gpus() and libraries.nvrtc_version()[0])
        try:
            libraries.cupy()
        except mx.PlaitError as error:
            print(error)
    """
    nvrtc, cupy = run(script, driver, DRIVER_VERSION="12040").splitlines()
    assert nvrtc in ("0", "12")
    assert "runs CUDA 12.4, and this CuPy needs CUDA 13" in cupy
    assert "pip uninstall cupy-cuda13x" in cupy
    assert 'pip install ".[cuda12]"' in cupy


def test_no_such_device(driver):
    script = """
        for _ in range(2):
            try:
                probe.check_device(2)
            except mx.PlaitError as error:
                print(error)
            os.environ["CUDA_VISIBLE_DEVICES"] = "2,3"
    """
    plain, renumbered = run(script, driver).splitlines()
    assert plain == "gpu(2) cannot be used: there are only 2 GPUs. Use gpu(0) to gpu(1)"
    assert "CUDA_VISIBLE_DEVICES='2,3', and numbering starts at 0" in renumbered


def test_a_fork_matters_only_once_cuda_has_started(driver):
    script = """
        def try_in_child():
            if os.fork():
                assert os.wait()[1] == 0
                return
            print(probe.count_devices(), flush=True)
            try:
                probe.check_device(0)
            except mx.PlaitError as error:
                print(error, flush=True)
            os._exit(0)

        try_in_child()
        probe.check_device(0)
        try_in_child()
        assert probe.count_devices() == 2
    """
    output = run(script, driver, PYTHONWARNINGS="ignore::DeprecationWarning")
    before, after, message = output.splitlines()
    assert (before, after) == ("2", "0")
    assert message.startswith("gpu(0) cannot be used: this process was forked")
    assert "spawn" in message
