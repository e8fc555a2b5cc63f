"""The GPU benchmarks run, at tiny sizes and with no card. Nothing here looks at a timing."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest
from gpus import simulated_gpus
from support import ROOT

import plait as mx


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    with simulated_gpus(), mx.gpu():
        yield importlib.import_module("gpu")


def verdicts(gpu, other):
    benchmark = gpu.Benchmark([gpu.Plait(), other], gpu.Effort(1, 3, 2, 1, side=64))
    passed = benchmark.run(bare_launch=lambda count: None)
    failed = [text for verdict, text in benchmark.verdicts if verdict == "FAILED"]
    assert not (passed and failed)
    return failed, [verdict for verdict, _ in benchmark.verdicts]


def numpy_as_cupy(**replaced):
    draws = SimpleNamespace(uniform=lambda low, high, shape, dtype: np.full(shape, low, dtype))
    stream = SimpleNamespace(synchronize=lambda: None)
    cuda = SimpleNamespace(get_current_stream=lambda: stream)
    extras = {"asnumpy": np.asarray, "cuda": cuda, "random": draws}
    return SimpleNamespace(**{**vars(np), **extras, **replaced})


def test_every_row_runs_and_one_that_disagrees_fails_alone(gpu):
    failed, all_verdicts = verdicts(gpu, gpu.CuPy(numpy_as_cupy(max=np.min)))
    assert failed == ["max of 16384: AssertionError"]
    assert all_verdicts.count("not run") == 9  # the targets that are relative to PyTorch


@pytest.mark.torch
def test_every_row_agrees_with_pytorch(gpu):
    import torch

    failed, all_verdicts = verdicts(gpu, gpu.PyTorch(torch, "cpu"))
    assert failed == []
    assert "not run" not in all_verdicts
