"""`plait doctor` reports the machine as it is."""

import json
import sys

import numpy as np
import pytest
from fake_cupy import Machine
from support import run_python

import plait
from plait import doctor
from plait.__main__ import main
from plait.engine.gpu import probe


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setitem(sys.modules, "cupy", machine.cupy)
    monkeypatch.setattr(probe, "_started", None)
    monkeypatch.setattr(doctor, "settings", doctor.settings._replace(simulated_gpus=0))
    return machine


def test_the_json_report_of_this_machine():
    given = {"PLAIT_ENGINE": "sync", "PLAIT_NUM_THREADS": "3", "PLAIT_BACKLOG_MB": "7"}
    result = run_python("-m", "plait", "doctor", "--json", **given)
    report = json.loads(result.stdout)
    assert report["versions"]["plait"] == plait.__version__
    assert report["versions"]["numpy"] == np.__version__
    assert report["cpu"]["cores"] >= 1
    settings = {"engine": "sync", "threads": 3, "backlog_mb": 7, "simulated_gpus": 0}
    assert report["settings"] == settings
    assert report["environment"].items() >= given.items()
    assert bool(report["gpus"]) != bool(report["gpu_problem"])
    assert result.stderr == ""


def test_simulated_devices_are_labelled():
    report = json.loads(
        run_python("-m", "plait", "doctor", "--json", PLAIT_SIMULATE_GPUS="2").stdout
    )
    assert report["gpus"] == [{"id": 0, "simulated": True}, {"id": 1, "simulated": True}]
    text = run_python("-m", "plait", "doctor", PLAIT_SIMULATE_GPUS="2").stdout
    assert "gpu(0)  simulated" in text
    assert "gpu(1)  simulated" in text


def test_cards_are_described(machine, capsys):
    assert main(["doctor"]) == 0
    text = capsys.readouterr().out
    assert "gpu(1)  Pretend 100, 80.0 GiB, compute capability 9.0" in text
    assert "CUDA driver   13.0" in text


def test_with_no_gpu_it_gives_the_cause_and_the_remedy(machine, capsys):
    machine.status, machine.driver = 35, 12040
    assert main(["doctor"]) == 0
    text = capsys.readouterr().out
    assert "none: the NVIDIA driver is too old" in text
    assert "remedy  Update the driver" in text
    assert doctor.examine()["gpu_problem"]["kind"] == "old_driver"


def test_the_instruction_set(tmp_path):
    info = tmp_path / "cpuinfo"
    assert doctor.vector_extensions(info) == []
    info.write_text("flags\t: fpu sse4_2 avx avx2 avx512fp16\n")
    assert doctor.vector_extensions(info) == ["sse4_2", "avx2"]
