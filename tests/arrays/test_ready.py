"""`await x.ready()`."""

import asyncio
import threading

import pytest
from checks import assert_holds, raises
from gpus import simulated_gpus
from support import DEADLINE, Gate, failing, run_script

import plait as mx
from plait import engine, nd
from plait.engine.gpu.simulator import stalled


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, DEADLINE))


async def started(array):
    """A task that has begun to wait for `array`, and has given the loop back."""
    task = asyncio.create_task(array.ready())
    await asyncio.sleep(0)
    assert not task.done()
    return task


def is_written(array):
    """`engine.wait` would also wait for readers, and on a GPU `ready` may still be one."""
    return mx._core.wait_for((array,), False, 0.0)


def test_the_loop_runs_until_the_values_exist(context):
    async def main():
        x = nd.ones(2)
        with Gate(writes=[x]):
            y = x + 1
            waiting = await started(y)
        assert await waiting is y
        assert is_written(y)
        assert_holds(await y.ready(), [2, 2])

    run(main())


def test_it_waits_for_neither_readers_nor_later_writes(context):
    async def main():
        x = nd.ones(2)
        with Gate(writes=[x]) as first, Gate(reads=[x]):
            waiting = await started(x)
            x += 1
            first.open()
            await waiting

    run(main())


def test_many_waits_need_no_thread_each():
    async def main():
        x = nd.ones(2)
        with Gate(writes=[x]).wait_until_entered():
            before = threading.active_count()
            waits = [await started(x + n) for n in range(100)]
            assert threading.active_count() <= before + 1
        return [array[0].item() for array in await asyncio.gather(*waits)]

    assert run(main()) == list(range(1, 101))


@pytest.mark.parametrize("finished", [False, True])
def test_it_raises_the_failure_which_then_counts_as_raised(context, finished):
    async def main():
        x = nd.ones(1)
        with Gate(writes=[x]):
            y = x + failing(41)
            waiting = y.ready() if finished else await started(y)
        if finished:
            mx._core.drain()
        with raises(IndexError, "gather_nd", "41"):
            await waiting

    run(main())
    nd.waitall()


@pytest.mark.parametrize("raised_before", [False, True])
def test_cancelling_neither_loses_a_failure_nor_adds_one(context, raised_before):
    async def main():
        x, bad = nd.ones(1), failing(41)
        if raised_before:
            with pytest.raises(IndexError):
                bad.wait_to_read()
        with Gate(writes=[x]):
            waiting = await started(x + bad)
            waiting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await waiting

    run(main())
    if not raised_before:
        with pytest.raises(IndexError):
            nd.waitall()
    nd.waitall()


def test_the_array_may_finish_after_a_timeout_has_closed_the_loop(caplog):
    x = nd.ones(2)
    with Gate(writes=[x]), pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(x.ready(), 0.01))
    assert_holds(run(x.ready()), [1, 1])
    assert caplog.records == []


def test_on_a_gpu_launched_is_not_ready():
    async def main():
        with stalled():
            x = nd.ones(2, mx.gpu()) + 1
            waiting = await started(x)
            await engine.push(lambda _: None, writes=[nd.ones(1)])
            assert not waiting.done()
        await waiting
        assert is_written(x)

    with simulated_gpus():
        run(main())


@pytest.mark.parametrize("mode", ["threaded", "sync"])
def test_neither_a_full_backlog_nor_sync_mode_blocks_the_loop(mode):
    run_script(
        """
        import asyncio

        x, release = nd.ones(2), threading.Event()
        in_thread(lambda: engine.push(lambda *_: release.wait(), [nd.ones(2**20)], [x]))
        until(lambda: x._version == 1)
        if os.environ["PLAIT_ENGINE"] == "threaded":
            until(lambda: engine.stats()["backlog_bytes"] > 2**20)

        async def main():
            asyncio.get_running_loop().call_soon(release.set)
            await x.ready()
            assert release.is_set()

        asyncio.run(main())
        """,
        PLAIT_BACKLOG_MB="1",
        PLAIT_ENGINE=mode,
    )
