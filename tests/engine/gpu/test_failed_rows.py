"""Writes to the rows of an array whose index check fails after it was launched."""

import asyncio
import threading

import pytest
from support import DEADLINE, Gate

import plait as mx
from plait import _core, nd


def first_failures(context):
    """What a read raises, for each row of such an array and then for a copy of that row."""
    older = nd.ones((2, 3), context)[nd.array([7], context)]
    array = nd.ones((2, 3), context)[nd.array([0, 0, 9], context)]
    array[2:3] -= older
    array[0:1] -= 1
    messages = []
    for row in [*array, *(row + 1 for row in array)]:
        with pytest.raises(IndexError) as caught:
            row.asnumpy()
        messages.append(str(caught.value))
    array[:] = 1
    array[0:1] += 1
    assert array.asnumpy().sum() == 12
    return messages


def test_a_write_to_one_row_keeps_the_older_failure_of_another(gpu):
    messages = first_failures(mx.gpu(0))
    assert messages == first_failures(mx.cpu())
    assert ["index 7" in message for message in messages] == [False, False, True] * 2


def test_awaiting_one_row_raises_after_a_write_to_another_has_taken_the_failure(gpu, monkeypatch):
    def after_the_write(*args):
        assert written.wait(DEADLINE)
        when_written(*args)

    async def main():
        with Gate(writes=[index]):
            array = nd.ones((2, 3))[index]
            array[0:1] += 1
            waiting = asyncio.ensure_future(array[1:2].ready())
            await asyncio.sleep(0)  # lets it submit its watcher
        with pytest.raises(IndexError):
            array[0:1].wait_to_read()
        written.set()
        await waiting

    index, written, when_written = nd.array([0, 9]), threading.Event(), _core.gpu.when_written
    monkeypatch.setattr(_core.gpu, "when_written", after_the_write)
    with pytest.raises(IndexError, match="index 9"):
        asyncio.run(main())
