"""The simulator's own checks and refusals. test_stand_in.py runs these, on the stand-in."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from .bare_driver import (
    FAULT,
    INVALID_CONTEXT,
    INVALID_HANDLE,
    INVALID_VALUE,
    NOT_READY,
    OUT_OF_MEMORY,
    Card,
    allocate,
    allocate_pinned,
    call,
    copy,
    create,
    cuda,
    fill,
    record,
    refused,
    view,
    wait,
)


@pytest.fixture
def card():
    return Card()


def test_nothing_runs_until_a_wait_and_a_copy_reads_at_its_turn(card):
    memory, pinned = allocate(8), allocate_pinned(8)
    view(pinned, 8)[:] = 1
    copy(card.first, memory, pinned, 8)
    view(pinned, 8)[:] = 2
    assert card.queued() == 1
    assert (view(memory, 8) == 0xFF).all()
    card.finish()
    assert card.queued() == 0
    assert (view(memory, 8) == 2).all()


def newer_stream_overtakes(card, seed):
    cuda.stand_in_seed(seed)
    older, newer = allocate(1), allocate(1)
    fill(card.first, older, 1)
    event = record(card.first)
    fill(card.second, newer, 1)
    call("cuEventSynchronize", event)
    has_overtaken = view(newer, 1)[0] == 1
    card.finish()
    return has_overtaken


def test_the_order_is_seeded_and_prefers_the_newest_work(card):
    outcomes = [newer_stream_overtakes(card, seed) for seed in range(100)]
    assert 60 < sum(outcomes) < 100
    assert outcomes == [newer_stream_overtakes(card, seed) for seed in range(100)]


def test_polling_alone_finishes_the_work(card):
    memory = allocate(1)
    for _ in range(50):
        fill(card.first, memory, 1)
    event = ctypes.c_void_p(record(card.first))
    assert cuda.cuEventQuery(event) == NOT_READY
    assert 0 in (cuda.cuEventQuery(event) for _ in range(10_000))
    assert card.queued() == 0


def test_a_wait_binds_to_the_latest_record_at_that_moment(card):
    memory, event = allocate(1), create("cuEventCreate", 2)
    call("cuEventQuery", event)
    wait(card.second, record(card.first, event))
    fill(card.first, memory, 1)
    record(card.first, event)
    fill(card.second, memory, 1)
    with refused(FAULT, "race"):
        card.finish()


@pytest.mark.parametrize("kind", [allocate, allocate_pinned])
@pytest.mark.parametrize("seed", range(4))
def test_a_race_is_found_in_either_order_and_names_both_accesses(card, kind, seed):
    cuda.stand_in_seed(seed)
    memory, other = kind(64), allocate(64)
    fill(card.first, memory + 8, 8)
    copy(card.second, other, memory + 15, 8)
    with refused(FAULT, "race on byte 15 of allocation") as caught:
        card.finish()
    assert "the write by a fill (operation 1 of stream" in str(caught.value)
    assert "the read by a copy (operation 1 of stream" in str(caught.value)


@pytest.mark.parametrize("ordering", ["event", "host", "third stream", "default stream"])
def test_ordered_accesses_are_no_race(card, ordering):
    memory, later = allocate(8), card.second
    first = create("cuStreamCreate", 0) if ordering == "default stream" else card.first
    fill(first, memory, 8, 1)
    if ordering == "event":
        wait(later, record(first))
    elif ordering == "host":
        call("cuEventSynchronize", record(first))
    elif ordering == "third stream":
        third = create("cuStreamCreate", 1)
        wait(third, record(first))
        wait(later, record(third))
    else:
        later = 0
    fill(later, memory, 8, 2)
    call("cuEventSynchronize", record(later))
    assert (view(memory, 8) == 2).all()


def test_races_agree_with_a_comparison_of_every_pair(rng):
    found = 0
    for _ in range(150):
        card = Card()
        streams = [card.first, card.second]
        memory, spare = allocate(64), allocate(128)
        accesses, known, is_racy = [], [set(), set()], False
        for _ in range(8):
            own, start, size = (int(rng.integers(*each)) for each in [(2,), (48,), (1, 16)])
            if rng.random() < 0.4:
                wait(streams[own], record(streams[1 - own]))
                known[own] |= known[1 - own]
            writes, touched = rng.random() < 0.4, set(range(start, start + size))
            if writes:
                fill(streams[own], memory + start, size)
            else:
                copy(streams[own], spare + 64 * own, memory + start, size)
            for number, (wrote, earlier) in enumerate(accesses):
                is_racy |= (
                    number not in known[own] and (writes or wrote) and bool(touched & earlier)
                )
            known[own].add(len(accesses))
            accesses.append((writes, touched))
        found += is_racy
        if is_racy:
            with refused(FAULT, "race"):
                card.finish()
        else:
            card.finish()
    assert 0 < found < 150


def test_a_full_history_keeps_its_recent_accesses(card):
    count = 20_000
    memory = allocate(2 * count)
    for i in range(count):
        fill(card.first, memory + 2 * i, 1)
    fill(card.second, memory + 2 * count - 2, 1)
    with refused(FAULT, "race"):
        card.finish()


def test_memory_is_poisoned_when_allocated_and_when_freed(card):
    size = 6 * 2**30
    memory = allocate(size)
    ends = [view(memory, 9), view(memory + size - 9, 9)]
    assert (np.concatenate(ends) == 0xFF).all()
    with refused(OUT_OF_MEMORY):
        allocate(size)
    fill(card.first, memory + size - 9, 9)
    card.finish()
    call("cuMemFree_v2", memory)
    assert (np.concatenate(ends) == 0xFF).all()
    call("cuMemFree_v2", allocate(size))


@pytest.mark.parametrize(
    ("kind", "free"), [(allocate, "cuMemFree_v2"), (allocate_pinned, "cuMemFreeHost")]
)
def test_freeing_memory_that_queued_work_uses_is_a_fault(card, kind, free):
    memory = kind(8)
    fill(card.first, memory, 8)
    call(free, memory)
    for _ in range(100):
        call(free, kind(8))
    with refused(FAULT, "use after free"):
        card.finish()


def test_freeing_memory_after_work_that_only_happens_to_be_over_is_a_fault(card):
    memory, spare = allocate(8), allocate(8)
    fill(card.first, memory, 8)
    while view(memory, 8)[0] != 1:
        fill(card.second, spare, 8)
        call("cuEventSynchronize", record(card.second))
    with refused(FAULT, "nothing orders freeing it and the write"):
        call("cuMemFree_v2", memory)


def test_a_fault_is_sticky_and_other_devices_go_on(card):
    lost = allocate(1)
    call("stand_in_crash", card.first)
    fill(card.first, lost, 1)
    event = record(card.first)
    other = Card()
    memory = allocate(1)
    wait(other.first, event)
    fill(other.first, memory, 1)
    other.finish()
    assert (view(memory, 1)[0], view(lost, 1)[0]) == (1, 0xFF)
    card.make_current()
    for attempt in (card.finish, lambda: allocate(1), lambda: fill(card.second, lost, 1)):
        with refused(FAULT, "illegal memory access"):
            attempt()


def test_only_a_copy_may_touch_another_device(card):
    foreign = allocate(8)
    other = Card()
    copy(other.first, allocate(8), foreign, 8)
    other.finish()
    fill(other.first, foreign, 8)
    with refused(FAULT, "wrong device"):
        other.finish()


def test_refusals(card):
    memory, pageable = allocate(8), np.zeros(8, "u1")
    with refused(INVALID_VALUE, "empty"):
        allocate(0)
    with refused(INVALID_VALUE, "nor pinned"):
        copy(card.first, memory, pageable.ctypes.data, 8)
    with refused(INVALID_VALUE, "past the end"):
        fill(card.first, memory + 1, 8)
    with refused(INVALID_VALUE, "live allocation"):
        call("cuMemFreeHost", memory)
    event = record(card.first)
    other = Card()
    with refused(INVALID_HANDLE, "different contexts"):
        record(other.first, event)
    with refused(INVALID_HANDLE, "current context"):
        fill(card.first, memory, 8)
    with ThreadPoolExecutor() as fresh_thread, refused(INVALID_CONTEXT):
        fresh_thread.submit(allocate, 8).result()
    card.finish()


def test_an_injected_failure_strikes_one_call(card):
    cuda.stand_in_fail(b"cuMemAlloc_v2", OUT_OF_MEMORY, ctypes.c_size_t(1))
    allocate(8)
    with refused(OUT_OF_MEMORY, "injected"):
        allocate(8)
    allocate(8)


def test_a_stalled_device_takes_work_and_does_none(card):
    memory = allocate(1)
    cuda.stand_in_stall()
    cuda.stand_in_stall()
    fill(card.first, memory, 1)
    event = ctypes.c_void_p(record(card.first))
    waiter = threading.Thread(target=card.finish)
    waiter.start()
    cuda.stand_in_resume()
    assert {cuda.cuEventQuery(event) for _ in range(1000)} == {NOT_READY}
    cuda.stand_in_resume()
    waiter.join()
    assert view(memory, 1)[0] == 1
