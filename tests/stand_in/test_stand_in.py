"""The CUDA path as a card would get it: each of these starts a process on the stand-in driver."""

import json
import os
from pathlib import Path

import pytest
from on_gpu import samples

from . import launching, sampled

HERE = Path(__file__).parent
SHARES = 4
PATIENCE = 900  # the first test to need the samples' kernels compiles them all

pytestmark = pytest.mark.timeout(PATIENCE)

NEEDING_CUPY = """
    AdaptiveAvgPooling2D BilinearResize2D MultiBoxPrior box_decode box_iou broadcast_power det dot
    inverse matmul multinomial np.cumprod np.cumulative_prod np.dot np.einsum np.fourier_transform
    np.inner np.linalg.cholesky np.linalg.det np.linalg.eigh np.linalg.eigvalsh np.linalg.inv
    np.linalg.lstsq np.linalg.qr np.linalg.slogdet np.linalg.solve np.linalg.svd np.linalg.svdvals
    np.matmul np.power np.searchsorted np.tensordot np.vdot potrf potri power quantile_positions
    ravel_multi_index resizing_taps running_product slogdet syevd triangle trmm trsm unravel_index
"""


def test_the_stand_ins_own_checks():
    launching.run_pytest(HERE / "check_simulator.py", HERE / "check_kernels.py")


def test_fused_passes_keep_their_bits():
    launching.run_pytest(HERE / "check_fusion.py")


def test_planted_faults_are_caught():
    launching.run_pytest(HERE / "check_planted.py")


@pytest.mark.parametrize("share", range(SHARES))
def test_every_operator_agrees_with_its_reference(share):
    sampled.compile_for_the_host()
    names = list(samples.ALL)[share::SHARES]
    tests = [f"{HERE / 'check_operators.py'}::test_kernel[{name}]" for name in names]
    launching.run_pytest(*tests, timeout=PATIENCE)


def test_only_these_operators_have_samples_that_are_left_out():
    assert sorted(sampled.collected().needing_cupy) == NEEDING_CUPY.split(), (
        "NEEDING_CUPY must list, sorted, the operators with a sample that runs through CuPy"
    )


def stress(*arguments, **settings):
    """The report on each scenario. The samples' kernels leave few to be compiled one by one."""
    sampled.compile_for_the_host()
    command = ["-m", "plait", "stress", "--device=gpu", "--json", f"--patience={PATIENCE}"]
    command += [f"--seed={os.environ['PLAIT_TEST_SEED']}", *arguments]
    result = launching.run(*command, gpus=2, timeout=PATIENCE, **settings)
    assert result.returncode == 0, result.stdout
    return json.loads(result.stdout)["scenarios"]


def test_the_pipeline_runs_with_no_waits():
    reports = stress("--seconds=3", "pipeline-small", "pipeline-real", "pipeline-shapes")
    assert [each["on_gpus"] > 0 for each in reports] == [True] * 3


@pytest.mark.cupy
def test_every_stress_scenario_passes():
    assert len(stress(PLAIT_STAND_IN_CUPY="1")) > 3
