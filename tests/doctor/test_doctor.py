"""`plait doctor` reports the machine as it is."""

import json

import numpy as np
import pytest
from small_libraries import build_driver
from support import run_python

import plait
from plait import doctor
from plait.doctor.cases import CASES

# Python imports this in every process, so the faults reach the self-test's children too.
PLANTED = """
import os, signal, sys
import plait
from plait import nd
from plait.doctor import self_test

def plant(name, fault):
    real = getattr(nd, name)
    def planted(*arguments, **options):
        result = real(*arguments, **options)
        return fault(result) if result.context == plait.gpu(1) else result
    setattr(nd, name, planted)

def one_wrong(result):
    result[77] += 0.25
    return result

def hang(result):
    self_test.faulthandler.dump_traceback_later(0.01, exit=True)
    signal.pause()

plant("cumsum", one_wrong)
plant("exp", lambda result: result * 1.0001)
plant("argmax", lambda result: os.kill(os.getpid(), signal.SIGKILL))
plant("softmax", lambda result: result.reshape((7, 7)))
plant("scatter_nd", hang)
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


def run_doctor(*options, **settings):
    return run_python("-m", "plait", "doctor", *options, **settings).stdout


def test_the_json_report_of_this_machine():
    given = {"PLAIT_ENGINE": "sync", "PLAIT_NUM_THREADS": "3", "PLAIT_BACKLOG_MB": "7"}
    result = run_python("-m", "plait", "doctor", "--json", "--self-test=none", **given)
    report = json.loads(result.stdout)
    assert report["versions"]["plait"] == plait.__version__
    assert report["versions"]["numpy"] == np.__version__
    assert report["cpu"]["cores"] >= 1
    settings = {"engine": "sync", "threads": 3, "backlog_mb": 7, "simulated_gpus": 0}
    assert report["settings"] == settings
    assert report["environment"].items() >= given.items()
    assert bool(report["gpus"]) != bool(report["gpu_problem"])
    assert result.stderr == ""


def test_simulated_devices_are_labelled_and_pass_every_step():
    report = json.loads(run_doctor("--json", PLAIT_SIMULATE_GPUS="1"))
    assert report["gpus"] == [{"id": 0, "simulated": True}]
    outcomes = [(each["gpu"], each["step"], each["status"]) for each in report["self_test"]]
    assert outcomes == [(0, step, "passed") for step in CASES]


def test_each_failing_step_is_named_and_hides_no_other(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PLANTED)
    text = run_doctor(status=1, PLAIT_SIMULATE_GPUS="2", PYTHONPATH=str(tmp_path))
    text = " ".join(text.split())
    for phrase in (
        "gpu(1) simulated",
        f"gpu(0) {len(CASES)} of {len(CASES)} kinds of step agree",
        f"gpu(1) {len(CASES) - 5} of {len(CASES)} kinds of step agree",
        "gpu(1) cumsum FAILED: 1 of 50021 elements differ. At 77,",
        "gpu(1) functions FAILED: 5003 of 5003 elements differ",
        "gpu(1) argmax FAILED: the process ended early (Killed)",
        "gpu(1) softmax FAILED: ArgumentError: NDArray.reshape",
        "gpu(1) scatter FAILED: the process ended early (exit status 1) Timeout",
    ):
        assert phrase in text


def test_cards_are_described(driver):
    text = run_doctor("--self-test=none", LD_LIBRARY_PATH=driver)
    assert "gpu(1)  Pretend 101, 80.0 GiB, compute capability 8.9" in text
    assert "CUDA driver   13.0" in text


def test_a_missing_library_is_reported_and_is_no_failure(driver, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ModuleNotFoundError(name='cupy')")
    (tmp_path / "sitecustomize.py").write_text(
        "from plait import doctor\ndoctor.SELF_TESTS['all'] = ['closure', 'factorisation']"
    )
    given = {"LD_LIBRARY_PATH": driver, "PYTHONPATH": str(tmp_path), "CARDS": "1"}
    text = " ".join(run_doctor(**given).split())
    assert "no cupy CuPy, which closures and factorisations on a GPU need, is not installed" in text
    assert "gpu(0) closure not run: CuPy" in text
    assert "gpu(0) 0 of 2 kinds" in text


def test_with_no_gpu_it_gives_the_cause_and_the_remedy(driver):
    given = {"LD_LIBRARY_PATH": driver, "DRIVER_VERSION": "11080"}
    text = run_doctor(**given)
    assert "none: the NVIDIA driver is too old" in text
    assert "remedy  Update the driver" in text
    report = json.loads(run_doctor("--json", **given))
    assert (report["gpu_problem"]["kind"], report["self_test"]) == ("old_driver", [])
    assert report["versions"]["cuda_driver"] == "11.8"


def test_the_instruction_set(tmp_path):
    info = tmp_path / "cpuinfo"
    assert doctor.vector_extensions(info) == []
    info.write_text("flags\t: fpu sse4_2 avx avx2 avx512fp16\n")
    assert doctor.vector_extensions(info) == ["sse4_2", "avx2"]
