"""What a warm call does not do, over a driver that only counts, and with the real NVRTC."""

import json

import pytest
from support import ROOT, run_script

PRELUDE = f"""
import sys
sys.path.append({str(ROOT / "benchmarks")!r})
import gc, json, gpu_host_cost as host_cost
driver = host_cost.IdleDriver()
"""


@pytest.fixture
def cache(tmp_path):
    """An empty one for each test, since some count the kernels that are compiled."""
    return tmp_path


def run(script, cache):
    return run_script(script, before_import=PRELUDE, PLAIT_CACHE_DIR=str(cache)).stdout


def test_a_warm_add_runs_no_python_and_asks_the_driver_for_nothing_new(cache):
    script = """
        def profiled(form):
            sys.setprofile(lambda frame, event, _: event == "call" and ran.append(frame.f_code))
            form(a, b, 20_000)
            sys.setprofile(None)
            nd.waitall()

        gc.disable()  # a collection could run anyone's finalisers
        a, b = nd.array(np.ones(16), mx.gpu()), nd.array(np.ones(16), mx.gpu())
        for form in host_cost.FORMS.values():
            host_cost.finished(form, a, b, 20_000)
            ran = []
            calls = driver.calls_during(lambda: profiled(form))
            others = sorted({code.co_name for code in ran if code is not form.__code__})
            print(json.dumps([others, calls]))
        assert "cupy" not in sys.modules
    """
    calls = {"launches": 20_000, "events created": 0, "driver allocations": 0}
    assert list(map(json.loads, run(script, cache).splitlines())) == [[[], calls]] * 3


def test_a_new_size_or_a_new_process_compiles_nothing(cache):
    script = """
        from plait.ops.backends.gpu import nvrtc

        compiled, real = [], nvrtc.compile_program
        nvrtc.compile_program = lambda *given: compiled.extend(given[1]) or real(*given)
        for rows, columns in [(300, 1000), (301, 1003), (287, 996)]:
            data = nd.random.uniform(0, 1, (rows, columns), ctx=mx.gpu())
            nd.sum(data * data[0], axis=1), nd.softmax(data), nd.topk(data, k=5), data.T.copy()
            nd.waitall()
            print(len(compiled))
            compiled.clear()
    """
    first, *later = run(script, cache).split()
    assert int(first) >= 6
    assert later == ["0", "0"]
    assert run(script, cache).split() == ["0", "0", "0"]


def test_a_warm_pass_is_one_launch_with_no_python_and_a_new_size_compiles_nothing(cache):
    script = """
        from fused_expressions import run_together
        from plait.ops.backends.gpu import fusing, nvrtc

        def spy_on(module, name):
            real = getattr(module, name)
            setattr(module, name, lambda *given: called.append(name) or real(*given))

        def expression(host):
            x = host.as_in_context(mx.gpu())
            return (x * x + x).astype("float16").copy()

        called = []
        spy_on(fusing, "_plan"), spy_on(nvrtc, "compile_program")
        for size in 5000, 6001:
            host = nd.ones(size)
            for _ in range(4):
                called.clear()
                launches = driver.calls_during(lambda: run_together(expression, host))["launches"]
                until(lambda: mx._core.gpu.count_wanted_passes() == 0)
                print(launches, *called)
    """
    _, *lines = run(script, cache).splitlines()
    assert lines == ["4 _plan compile_program", "1", "1", "4", "4 _plan", "1", "1"]


def test_a_closing_reduction_of_a_new_size_compiles_nothing(cache):
    script = """
        from fused_expressions import run_together
        from plait.ops.backends.gpu import nvrtc

        def expression(host):
            x = host.as_in_context(mx.gpu())
            return ((x * 2 - x) ** 2).mean()

        compiled, real = [], nvrtc.compile_program
        nvrtc.compile_program = lambda *given: compiled.extend(given[1]) or real(*given)
        for size in 5000, 300_001:
            host = nd.ones(size)
            compiled.clear()
            for _ in range(3):
                launches = driver.calls_during(lambda: run_together(expression, host))["launches"]
                until(lambda: mx._core.gpu.count_wanted_passes() == 0)
            print(launches, bool(compiled))
    """
    assert run(script, cache).splitlines() == ["2 True", "2 False"]


def test_a_bug_in_planning_one_pass_is_shown_and_does_not_stop_the_others(cache):
    script = """
        from fused_expressions import run_together
        from plait.ops.backends.gpu import fusing

        def break_once(key):
            fusing._plan = real
            raise KeyError("planted")

        real, fusing._plan, sys.stderr = fusing._plan, break_once, sys.stdout
        for size in 5000, 6001:
            for _ in range(3):
                _, fused = run_together(lambda x: x.as_in_context(mx.gpu()) * 2 - 1, nd.ones(size))
                until(lambda: mx._core.gpu.count_wanted_passes() == 0)
            print(fused)
    """
    *_, error, note, first, second = run(script, cache).splitlines()
    assert (error, first, second) == ("KeyError: 'planted'", "0", "1")
    assert "one by one" in note


def test_the_benchmarks_run_on_it(cache):
    script = """
        from bare_launch import BareLaunch

        bare = BareLaunch()
        assert driver.calls_during(lambda: bare.run(7))["launches"] == 7
        host_cost.ROUNDS, host_cost.ADDS, host_cost.PASSES = 1, 10, 2
        with mx.gpu():
            host_cost.measure(driver)
    """
    assert "In 30 adds: 30 launches" in run(script, cache)


def test_templates_make_the_commands_of_the_rules(cache, rng):
    script = f"""
        from ops.backends.gpu import traced_commands

        traced_commands.main({rng.integers(2**32)})
    """
    lines = run(script, cache).splitlines()
    assert len(lines) == 12
    assert [line for line in lines if not line.endswith("True")] == []
