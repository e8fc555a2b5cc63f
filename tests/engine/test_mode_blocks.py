"""Every mode, as a block or a decorator, covers exactly the code that it encloses."""

import asyncio
import inspect
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pytest
from interrupting import every_interrupt
from support import DEADLINE, in_thread

import plait as mx
from plait import _core, autograd, engine, nd, test_utils

MODES = {
    "record": (autograd.record, autograd.is_recording),
    "train": (autograd.train_mode, lambda: nd.Dropout(nd.ones(64), 0.5).max().item() == 2),
    "device": (lambda: mx.cpu(1), lambda: nd.ones(1).context == mx.cpu(1)),
    "sync": (engine.sync, _core.is_sync),
    "debug": (engine.debug, lambda: _core.checks() == _core.Checks.debug),
}
each_mode = pytest.mark.parametrize(("mode", "is_on"), MODES.values(), ids=MODES)


@each_mode
def test_a_block_or_a_plain_function(mode, is_on):
    block = mode()
    with block, block:
        assert is_on()
    assert (block(is_on)(), is_on()) == (True, False)


@each_mode
def test_interleaved_coroutines(mode, is_on):
    async def look(times):
        seen = set()
        for _ in range(times):
            await asyncio.sleep(0)
            seen.add(is_on())
        return seen

    async def in_block(times):
        with mode():
            return await look(times) | await asyncio.create_task(look(1))

    async def main():
        return await asyncio.gather(in_block(1), look(5), mode()(look)(2), in_block(3))

    assert inspect.iscoroutinefunction(mode()(look))
    assert asyncio.run(main()) == [{True}, {False}, {True}, {True}]
    assert not is_on()


@each_mode
@pytest.mark.parametrize("how", ["block", "decorator", "ExitStack", "contextmanager"])
def test_interleaved_generators(mode, is_on, how):
    last_seen = []

    def look():
        try:
            while True:
                yield is_on()
        finally:
            last_seen.append(is_on())

    @contextmanager
    def wrapped():
        with mode():
            yield

    def in_block():
        with wrapped() if how == "contextmanager" else mode():
            try:
                yield from iter(is_on, None)
            finally:
                last_seen.append(is_on())

    def in_stack():
        with ExitStack() as stack:
            stack.enter_context(mode())
            stack.callback(lambda: last_seen.append(is_on()))
            yield from iter(is_on, None)

    start = {"decorator": mode()(look), "ExitStack": in_stack}.get(how, in_block)
    first, second, plain = start(), start(), look()
    assert [next(first), is_on(), next(second), next(plain)] == [True, False, True, False]
    with mode():
        first.close()
        assert next(plain)
    assert in_thread(lambda: (next(second), is_on())).result(DEADLINE) == (True, False)
    second = None
    assert (last_seen, is_on()) == ([True, True], False)


@each_mode
def test_async_generators(mode, is_on):
    seen = []

    @mode()
    async def echo():
        try:
            sent = yield is_on()
            await asyncio.sleep(0)
            yield sent, is_on()
        except KeyError:
            yield "caught", is_on()
        finally:
            seen.append(is_on())

    async def main():
        closed, exhausted = echo(), echo()
        assert (await anext(closed), is_on()) == (True, False)
        assert await closed.asend(3) == (3, True)
        assert await closed.athrow(KeyError()) == ("caught", True)
        await closed.aclose()
        assert [is_on() async for _ in exhausted] == [False, False]

    asyncio.run(main())
    assert seen == [True, True]


@each_mode
def test_a_generator_that_is_a_context_manager_covers_its_user(mode, is_on):
    def delegate():
        with mode():
            yield

    @contextmanager
    def block():
        yield from delegate()

    @asynccontextmanager
    async def async_block():
        with block():
            yield

    async def main():
        async with async_block():
            inside = is_on()
        return inside, is_on()

    assert asyncio.run(main()) == (True, False)


@pytest.fixture
def on_second_cpu():
    with mx.cpu(1):
        yield


def test_a_fixture_covers_its_test(on_second_cpu):
    assert mx.current_context() == mx.cpu(1)


def test_the_innermost_block_wins_through_generators_and_event_loops():
    async def task(device):
        with mx.cpu(device):
            await asyncio.sleep(0)
            return mx.current_context().device_id, next(generator(device + 10))

    async def main():
        return await asyncio.gather(task(3), task(4))

    def generator(device):
        with mx.cpu(device):
            yield mx.current_context().device_id
            yield asyncio.run(main())

    outer = generator(2)
    assert next(outer) == 2
    with mx.cpu(1):
        assert next(outer) == [(3, 13), (4, 14)]
        assert mx.current_context() == mx.cpu(1)


def test_a_setter_lasts_until_the_end_of_a_block_of_the_same_mode():
    def work():
        with mx.cpu(1):
            autograd.set_recording(True)
            test_utils.set_default_context(mx.cpu(2))
            with autograd.predict_mode():
                autograd.set_training(True)
            inside = mx.current_context()
        return inside, mx.current_context(), autograd.is_recording(), autograd.is_training()

    assert in_thread(work).result(DEADLINE) == (mx.cpu(2), mx.cpu(0), True, False)
    assert not autograd.is_recording()


def test_collecting_an_abandoned_coroutine_closes_no_other_block():
    async def abandoned():
        with mx.cpu(1):
            await asyncio.sleep(0)

    coroutine = abandoned()
    in_thread(coroutine.send, None).result(DEADLINE)
    with mx.cpu(1):
        coroutine.close()  # as the collector does
        assert mx.current_context() == mx.cpu(1)


@each_mode
def test_an_interrupt_leaves_no_block_open(mode, is_on):
    decorated = mode()(autograd.is_training)

    def work():
        with mode():
            decorated()
        decorated()

    for interrupt in every_interrupt():
        interrupt(work)
        assert not is_on()


def test_a_decorator_covers_a_coroutine_that_a_plain_callable_returns():
    class Handler:
        async def __call__(self):
            await asyncio.sleep(0)
            return autograd.is_recording()

    assert asyncio.run(autograd.record()(Handler())())
    assert asyncio.run(autograd.record()(lambda: Handler()())())
