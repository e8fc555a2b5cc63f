from pathlib import Path

from . import launching

HERE = Path(__file__).parent


def test_the_stand_ins_own_checks():
    launching.run_pytest(HERE / "check_simulator.py", HERE / "check_kernels.py")
