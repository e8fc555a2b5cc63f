"""Notices that nothing is finishing, and says what each task and thread waits for."""

import sys
import threading
import time
import traceback
from collections.abc import Callable

from plait import engine
from plait.engine._trace import unfinished
from plait.stress.messages import TASK_COUNTERS

TICK = 0.1
SHOWN_TASKS = 20
SHOWN_FRAMES = 2


def watch(patience: float, on_tick: Callable[[], None]) -> str:
    """Returns a report once no task has finished for `patience` seconds.

    It counts its own ticks and not the clock, so a process that gets no CPU is given longer.
    """
    finished, idle_ticks = -1, 0
    while idle_ticks * TICK < patience:
        time.sleep(TICK)
        on_tick()
        stats = engine.stats()
        before, finished = finished, sum(stats[key] for key in (*TASK_COUNTERS, "skipped"))
        idle_ticks = idle_ticks + 1 if finished == before else 0

    lines = [f"hang: no task finished for {patience:g} seconds"]
    lines.append(f"{engine.stats()['pending']} unfinished tasks, oldest first:")
    lines += [f"  {task}" for task in unfinished(SHOWN_TASKS)]
    return "\n".join([*lines, "Threads, innermost call last:", *_threads()])


def _threads() -> list[str]:
    lines = []
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if thread is threading.current_thread() or thread.ident not in frames:
            continue
        stack = traceback.extract_stack(frames[thread.ident])
        calls = [call for call in stack if call.filename != threading.__file__][-SHOWN_FRAMES:]
        if calls:  # a thread with none is one of Plait's, and idle
            places = (f"{call.filename}:{call.lineno}" for call in calls)
            lines.append(f"  {thread.name}: {', '.join(places)}")
    return lines
