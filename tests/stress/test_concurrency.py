"""`plait stress` passes only if its scenarios were concurrent."""

import json
import os
import sys

import pytest
from support import run_python

from plait.engine._trace import Access, Launch, Run, Task, Thread
from plait.stress.concurrency import MIN_OVERLAPS
from plait.stress.scenarios import SCENARIOS
from plait.stress.traces import count_overlaps, count_parallel_row_writes

CONCURRENT = [name for name, scenario in SCENARIOS.items() if scenario.time_weight]
ONE_CORE = ("taskset", "-c", min(os.sched_getaffinity(0)), sys.executable)

COMMAND = """
import sys
from plait.__main__ import main
from plait.stress import supervisor

*start, serve = supervisor.BOOTSTRAP.splitlines()
imports = "from plait import _core; from plait.stress import child, concurrency"
supervisor.BOOTSTRAP = "\\n".join([*start, imports, sys.argv[1], serve])
sys.exit(main(["stress", "--seconds=0.001", "--seed=4", *sys.argv[2:]]))
"""


def stress(*arguments, planted="", **options):
    """Time is up after the first pass. Each child process runs `planted` before its job."""
    return run_python("-c", COMMAND, planted, *arguments, **{"PLAIT_NUM_THREADS": "2"} | options)


def entries(*arguments, **options):
    return json.loads(stress("--json", *arguments, **options).stdout)["scenarios"]


def refusals(planted, *arguments, **options):
    planted += "; child.MAX_OVERTIME_ROUNDS = 1"
    found = entries(*arguments, planted=planted, status=1, **options)
    for entry in found:
        assert entry["overtime_rounds"] == 1
        assert "--round" not in entry["replay"]
        assert "program" not in entry
    return [error for entry in found for error in entry["errors"]]


def test_every_scenario_is_concurrent_even_on_one_core_with_no_time():
    found = entries(*CONCURRENT, launcher=ONE_CORE)
    for entry in found:
        share = entry["on_workers"] / (entry["operations"] - entry["closures"])
        assert entry["queued_share"] == pytest.approx(share, abs=1e-4)
        assert share >= SCENARIOS[entry["name"]].min_queued_share
        assert MIN_OVERLAPS <= entry["overlaps"] <= entry["traced"]


def test_the_small_pipeline_runs_both_ways_without_overtime():
    (small,) = entries("pipeline-small", PLAIT_NUM_THREADS="1")
    assert small["overtime_rounds"] == 0
    assert small["on_workers"] > small["inline"] > small["operations"] / 4


def test_overtime_lasts_until_enough_has_been_seen():
    (chains,) = entries("row-chains", planted="concurrency.MIN_OVERLAPS = 200")
    assert chains["overlaps"] >= 200
    assert chains["overtime_rounds"] == chains["rounds"] - 1 > 0


def test_a_scenario_that_runs_inline_fails():
    """Each closure is waited for, since the operators behind one would be queued."""
    planted = (
        "_core.swap_inline_limit(float('inf')); _core.swap_inline_limit = float;"
        "from plait import engine; from concurrent.futures import wait; push = engine.push;"
        "engine.push = lambda *args, **named: wait([push(*args, **named)]).done.pop()"
    )
    errors = refusals(planted, *CONCURRENT)
    assert ["of the operators ran on workers" in e for e in errors] == [True] * len(CONCURRENT)


def test_a_scenario_whose_tasks_are_queued_but_run_one_at_a_time_fails():
    """Each line of a program is left to the worker, since a read would run kernels beside it."""
    planted = (
        "from threading import Lock\n"
        "def check_alone(*args, check=child.Script._check_line, turn=Lock()):\n"
        "    with turn:\n"
        "        return (check(*args), _core.wait_until_idle(1e8))[0]\n"
        "child.Script._check_line = check_alone\n"
        "_core.swap_inline_limit(-1); _core.swap_inline_limit = float;"
        "_core.configure(1, 2**28, False); _core.configure = lambda *_: None"
    )
    errors = refusals(planted, *CONCURRENT)
    assert ["with one on another thread" in e for e in errors] == [True] * len(CONCURRENT)


@pytest.mark.parametrize(
    ("planted", "message"),
    [
        ("from plait import engine; engine.sync().__enter__()", "with one on another stream"),
        ("from plait import cpu; child.Round.context = lambda *_: cpu()", "operators ran on GPUs"),
    ],
    ids=["one at a time", "on the CPU"],
)
def test_a_gpu_scenario_that_is_not_concurrent_on_the_gpu_fails(planted, message):
    (error,) = refusals(planted, "pipeline-small", "--device=gpu", PLAIT_SIMULATE_GPUS="1")
    assert message in error


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"PLAIT_NUM_THREADS": "1"}, "With one worker thread"), ({"PLAIT_ENGINE": "sync"}, "In sync")],
)
def test_it_says_where_overlap_is_impossible(setting, words):
    table = stress("row-sprints", **setting).stdout
    assert words in table
    assert "queued" in table.splitlines()[2]
    assert "overlaps" not in table.splitlines()[2]


def test_random_programs_write_disjoint_rows_on_two_streams_at_once():
    """Overtime makes it run several programs, however slow the machine is."""
    planted = "concurrency.MIN_OVERLAPS = 1000"
    (entry,) = entries("random-programs", "--device=gpu", planted=planted, PLAIT_SIMULATE_GPUS="2")
    assert entry["parallel_row_writes"] > 0


def task(number, **fields):
    known = {"number": number, "lane": "kernel", "runs": (), "launches": ()}
    return Task(**dict.fromkeys(Task._fields) | known | fields)


def run(thread, start, end):
    return Run(Thread(thread, None), start, end, 1)


@pytest.mark.parametrize(
    ("lane", "second", "count"),
    [
        ("kernel", run(2, 19, 30), 1),
        ("inline", run(2, 12, 13), 1),
        ("kernel", run(2, 20, 30), 0),
        ("kernel", run(1, 19, 30), 0),
        ("kernel", run(2, 19, None), 0),
        ("closure", run(2, 19, 30), 0),
    ],
)
def test_kernels_overlap_if_they_run_on_two_threads_at_once(lane, second, count):
    tasks = [task(0, runs=[run(1, 10, 20)]), task(1, lane=lane, runs=[second])]
    assert count_overlaps(tasks, on_gpus=False) == count
    assert count_overlaps(tasks, on_gpus=True) == 0


def test_neither_the_chunks_of_one_kernel_nor_a_gap_between_them_is_an_overlap():
    chunked = task(0, runs=[run(1, 10, 20), run(2, 10, 20), run(1, 40, 50)])
    assert count_overlaps([chunked, task(1, runs=[run(2, 25, 35)])], on_gpus=False) == 0


@pytest.mark.parametrize(("stream", "time", "count"), [("b", 19, 1), ("b", 20, 0), ("a", 19, 0)])
def test_gpu_tasks_overlap_if_they_are_in_flight_on_two_streams(stream, time, count):
    first = task(0, lane="gpu", launches=[Launch("a", 10)], ended=20)
    second = task(1, lane="gpu", launches=[Launch(stream, time)], ended=30)
    assert count_overlaps([first, second], on_gpus=True) == count


@pytest.mark.parametrize(
    ("storage", "start", "mode", "stream", "count"),
    [
        (1, 8, "update", "b", 1),
        (1, 7, "update", "b", 0),
        (2, 8, "update", "b", 0),
        (1, 8, "read", "b", 0),
        (1, 8, "update", "a", 0),
    ],
)
def test_parallel_row_writes_share_an_array_but_no_bytes(storage, start, mode, stream, count):
    uses = [("a", 1, 0, 8, "update"), (stream, storage, start, 16, mode)]
    tasks = [
        task(number, accesses=[Access(*use, None, None, None)], launches=[Launch(on, 1)], ended=2)
        for number, (on, *use) in enumerate(uses)
    ]
    assert count_parallel_row_writes(tasks) == count
