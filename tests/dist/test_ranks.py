"""Real MPI jobs. The launcher talks over socket pairs, and the ranks over shared memory."""

import ast
import sys
import textwrap
from pathlib import Path

import mpi4py
import pytest
from support import PRELUDE, ROOT, run_python

SCENARIOS = Path(__file__).with_name("scenarios.py")

PREFIX = Path(mpi4py.__file__).parents[4]  # where the `mpich` package is, too
MPICH = {
    "MPI4PY_LIBMPI": str(PREFIX / "lib/libmpi.so.12"),
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
}


def mpiexec(ranks, *arguments, **options):
    launcher = [PREFIX / "bin/mpiexec.gforker", "-n", ranks, sys.executable]
    return run_python(*arguments, launcher=launcher, **MPICH, **options)


def on_two_ranks(body, before_import="", **options):
    script = f"{before_import}\n{PRELUDE}from plait import dist\n{textwrap.dedent(body)}"
    return mpiexec(2, "-c", script, **options)


def test_every_scenario_passes_on_three_ranks():
    functions = ast.parse(SCENARIOS.read_text()).body
    decorated = [node for node in functions if getattr(node, "decorator_list", None)]
    names = [node.name for node in decorated if node.decorator_list[0].id == "scenario"]
    result = mpiexec(3, SCENARIOS, PLAIT_SIMULATE_GPUS="2", PLAIT_BACKLOG_MB="1")
    assert sorted(result.stdout.split()) == sorted(names * 3)


@pytest.mark.parametrize("mode", ["threaded", "sync"])
def test_the_example_trains_as_one_process_does(mode):
    example = ROOT / "examples/data_parallel.py"
    alone = run_python(example).stdout
    assert mpiexec(2, example, PLAIT_ENGINE=mode).stdout == alone
    losses = [float(line.split()[-1]) for line in alone.splitlines()]
    assert losses[-1] < losses[0] / 4


@pytest.mark.parametrize("ending", ["", "from mpi4py import MPI; MPI.Finalize()"])
def test_queued_collectives_finish_before_mpi_does(ending):
    result = on_two_ranks(f"""
        def is_ending():
            return dist._world._is_leaving or engine._exit._state.has_shut_down

        x = nd.ones(2)
        engine.push(lambda _: until(is_ending), writes=[x])
        dist.allreduce(x)
        engine.push(lambda x: os.write(1, b"%d " % x[0]), reads=[x])
        {ending}
    """)
    assert (result.stdout, result.stderr) == ("2 2 ", "")


@pytest.mark.parametrize(
    ("ending", "status", "reason"),
    [("sys.exit()", 0, "has exited"), ("1 / 0", 1, "has exited with ZeroDivisionError")],
)
def test_a_rank_that_ends_early_fails_the_others_collectives(ending, status, reason):
    result = on_two_ranks(
        f"""
        if dist.rank() == 1:
            {ending}
        for _ in range(2):
            x = nd.ones(2)
            dist.allreduce(x)
            try:
                x.wait_to_read()
            except mx.PlaitError as error:
                print(error, x.tolist())
        """,
        status=status,
    )
    assert result.stdout.count(f"allreduce: rank 1 {reason}") == 2
    assert result.stdout.count("[1.0, 1.0]") == 2


def test_a_rank_that_raises_ends_a_job_that_goes_on_without_collectives():
    result = on_two_ranks(
        """
        dist._launch.GRACE_SECONDS = 0
        if dist.rank() == 1:
            raise OSError("no data")
        time.sleep(1000)
        """,
        status=1,
    )
    assert "OSError: no data" in result.stderr


def test_a_rank_that_never_joins_ends_the_job():
    before_import = textwrap.dedent("""
        import faulthandler, os, time
        timer = faulthandler.dump_traceback_later
        faulthandler.dump_traceback_later = lambda seconds, **options: timer(0.01, **options)
        if os.environ["PMI_RANK"] == "1":
            time.sleep(1000)
        # The launcher overlooks a rank that exits before greeting it, which MPI may be slow to do.
        launcher = int(os.environ["PMI_FD"])
        os.write(launcher, b"cmd=init pmi_version=1 pmi_subversion=1\\n")
        os.read(launcher, 1024)
    """)
    assert "_wait_for_all_ranks" in on_two_ranks("", before_import, status=1).stderr


def test_a_child_process_is_no_rank_and_leaves_the_job_alone():
    result = on_two_ranks("""
        import subprocess, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        x = nd.ones(2)
        with Gate(writes=[x]):
            dist.allreduce(x)
            if (child := os.fork()) == 0:
                for attempt in (x.wait_to_read, lambda: dist.allreduce(nd.ones(2))):
                    try:
                        attempt()
                    except mx.PlaitError as error:
                        os.write(1, f"{error}\\n".encode())
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        if dist.rank() == 0:
            started = subprocess.run([sys.executable, "-c", "import plait.dist"], stderr=-1)
            assert b"child of a rank" in started.stderr
        dist.allreduce(x)
        assert x.tolist() == [4, 4]
    """)
    assert result.stdout.count("and not a rank") == result.stdout.count("forked") == 2


def test_it_shares_an_mpi_that_the_user_started():
    on_two_ranks(
        """
        x = nd.ones(1)
        dist.allreduce(x)
        assert MPI.COMM_WORLD.allreduce(5) == 10
        assert x.item() == 2
        """,
        before_import="from mpi4py import MPI",
    )


def starting_mpi(level):
    return f"import mpi4py; mpi4py.rc.thread_level = {level!r}; from mpi4py import MPI"


def test_with_serialized_mpi_no_call_of_ours_can_meet_one_of_the_users():
    """However a collective ends, its MPI calls are over. Finalize's are on the user's thread."""
    result = on_two_ranks(
        """
        import signal
        from contextlib import suppress
        from plait.dist import _agreement

        wait, log = _agreement._wait, []

        def logged_wait(*arguments):
            log.append(threading.current_thread().name)
            before_waiting()
            wait(*arguments)
            log.append("done")

        def interrupt_the_caller():
            until(lambda: sys._current_frames()[main].f_code.co_name == "wait_if_serialized")
            # Python does not notice a signal that comes just before it blocks.
            until(lambda: interrupted or signal.pthread_kill(main, signal.SIGINT))

        def on_signal(*_):
            if not interrupted:
                interrupted.append(True)
                raise KeyboardInterrupt

        main, interrupted = threading.get_ident(), []
        signal.signal(signal.SIGINT, on_signal)
        _agreement._wait = logged_wait
        x, odd = nd.ones(2), nd.ones(1 + dist.rank())
        for call, before_waiting, error in [
            (lambda: dist.allreduce(x), int, ()),
            (lambda: dist.broadcast(x, root=9), int, ValueError),
            (lambda: dist.allreduce(odd), int, ()),
            (lambda: dist.allreduce(x), interrupt_the_caller, KeyboardInterrupt),
        ]:
            with suppress(error):
                call()
                assert not error
            assert log == ["plait-dist", "done"] and not engine.stats()["pending"], log
            assert MPI.COMM_WORLD.allreduce(1) == 2
            log.clear()

        assert x.tolist() == [4, 4]
        with suppress(ValueError):
            odd.wait_to_read()
            sys.exit("the late failure was lost")
        before_waiting = int
        MPI.Finalize()
        assert log == ["MainThread", "done"], log
        """,
        before_import=starting_mpi("serialized"),
    )
    assert result.stderr == ""


def test_too_low_a_thread_level_is_refused():
    assert "MPI_THREAD_SERIALIZED" in on_two_ranks("", starting_mpi("single"), status=1).stderr


def test_without_mpi4py_ranks_do_not_pass_for_rank_0():
    result = on_two_ranks("print('ran')", "import sys; sys.modules['mpi4py'] = None", status=1)
    assert "Install plait[mpi]" in result.stderr
    assert result.stdout == ""


def test_another_mpis_launcher_is_noticed():
    result = run_python("-c", "import plait.dist", status=1, MV2_COMM_WORLD_SIZE="4", **MPICH)
    assert "is 4, but MPI sees one rank" in result.stderr
