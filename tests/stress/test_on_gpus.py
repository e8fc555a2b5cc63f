"""`plait stress --device gpu`. `make sanitize` runs it itself, with the scenarios that it can."""

from support import run_script


def test_the_stress_suite_passes_on_two_simulated_devices():
    result = run_script(
        """
        from plait.__main__ import main
        sys.exit(main(["stress", "--device", "gpu", "--seconds", "1"]))
        """,
        PLAIT_SIMULATE_GPUS="2",
    )
    assert "on simulated gpu(0), gpu(1)" in result.stdout


def test_the_stress_suite_does_not_fall_back_to_the_cpu():
    result = run_script(
        """
        from plait.__main__ import main
        sys.exit(main(["stress", "--device", "gpu"]))
        """,
        status=1,
        CUDA_VISIBLE_DEVICES="",
    )
    assert result.stdout.startswith("gpu(0) cannot be used")
