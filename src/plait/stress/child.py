"""The process in which scenarios run. It may crash or hang, and its supervisor will say so."""

import os
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from plait import _core, engine
from plait.engine._context import cpu, set_default_context
from plait.engine._settings import settings
from plait.stress.checks import describe
from plait.stress.concurrency import counting_overlaps, shortfall
from plait.stress.messages import (
    TASK_COUNTERS,
    Candidate,
    Exiting,
    Hang,
    Job,
    MemorySample,
    Message,
    Outcome,
)
from plait.stress.programs.language import Program
from plait.stress.programs.runner import Script
from plait.stress.programs.shrinker import shrink
from plait.stress.rounds import Round, resident_bytes, rng_for
from plait.stress.scenarios import SCENARIOS
from plait.stress.watchdog import watch

MAX_OVERTIME_ROUNDS = 40


def serve(descriptor: int, late_hooks: list[Callable[[], None]]) -> None:
    """`late_hooks` are run at exit, after Plait's own hook."""
    connection, sending, pid = Connection(descriptor), threading.Lock(), os.getpid()

    def send(message: Message) -> None:
        if os.getpid() != pid:  # a fork may have caught the watchdog with the lock
            return
        try:
            with sending:
                connection.send(message)
        except OSError:  # the supervisor was killed, so nobody else will end this process
            os.killpg(0, signal.SIGKILL)

    job: Job = connection.recv()
    runner = Runner(job, send)

    def report_hang() -> None:
        send(Hang(watch(job.patience, lambda: send(None))))

    def finish() -> None:
        if os.getpid() == pid:  # and not in a child that a scenario has forked
            runner.finish()

    late_hooks.append(finish)
    threading.Thread(target=report_hang, name="watchdog", daemon=True).start()
    if job.to_shrink is None:
        runner.run()
    else:
        runner.shrink(job.to_shrink)


class Runner:
    def __init__(self, job: Job, send: Callable[[Message], None]) -> None:
        self.job, self.send = job, send
        self.outcomes = [Outcome(name) for name in job.seconds]
        self.outcome = self.outcomes[0]
        self.round = self._new_round(0, 0, 0)

    def run(self) -> None:
        start = time.monotonic()
        while True:
            for outcome in self.outcomes:
                self.outcome = outcome
                self._take_turn()
                if self.outcome.errors or not self.job.operations:
                    return
                operators = sum(outcome.operators for outcome in self.outcomes)
                cached = engine.stats()["bytes_cached"]
                self.send(
                    MemorySample(operators, time.monotonic() - start, resident_bytes(), cached)
                )
                if operators >= self.job.operations:
                    return

    def shrink(self, program: Program) -> None:
        deadline = time.monotonic() + self.job.seconds[self.outcome.name]

        def fails(candidate: Program, tries: int) -> bool:
            self.send(Candidate(candidate))
            script = Script(candidate)
            for _ in range(tries):
                if time.monotonic() > deadline:
                    raise TimeoutError
                error = script.find_mismatch(self.round)
                engine.push(int).result()  # a program with no task must not look like a hang
                if error:
                    self.send(Candidate(candidate, error))
                    return True
            return False

        with suppress(TimeoutError):
            shrink(program, fails)

    def finish(self) -> None:
        with self._measured():
            for check in self.round.exit_checks:
                check()
        self.send(Exiting(self.round.expected_exit))

    def _take_turn(self) -> None:
        """Runs rounds until time is up, and then until the scenario has shown its concurrency."""
        job, outcome, scenario = self.job, self.outcome, SCENARIOS[self.outcome.name]
        deadline = time.monotonic() + job.seconds[outcome.name]
        self._run_round(deadline)
        while scenario.time_weight and not outcome.errors and time.monotonic() < deadline:
            self._run_round(deadline)
        if not scenario.time_weight or job.only_round is not None:
            return  # a replay is not judged either, since a single program may be serial
        overtime = 0
        while not outcome.errors and (
            unmet := shortfall(outcome, scenario.min_queued_share, job.on_gpus)
        ):
            if (overtime := overtime + 1) <= MAX_OVERTIME_ROUNDS:
                self._run_round(deadline, overtime)
            else:
                outcome.round = -1
                outcome.errors.append(f"too little ran concurrently to test the engine: {unmet}")
                self.send(outcome)

    def _run_round(self, deadline: float, overtime: int = 0) -> None:
        job, outcome, scenario = self.job, self.outcome, SCENARIOS[self.outcome.name]
        rounds = outcome.counts["rounds"]
        outcome.round = rounds if job.only_round is None else job.only_round
        self.round = self._new_round(outcome.round, rounds, deadline, overtime)
        outcome.counts.update(rounds=1, overtime_rounds=int(overtime > 0))
        self.send(outcome)
        with self._measured():
            if scenario.time_weight:
                with counting_overlaps(outcome, job.on_gpus):
                    scenario.run(self.round)
            else:
                set_default_context(self.round.contexts[0])
                scenario.run(self.round)

    def _new_round(
        self, round_number: int, rounds_before: int, deadline: float, overtime: int = 0
    ) -> Round:
        """A replayed round has its original noise the first time, and new noise after that."""
        job, name = self.job, self.outcome.name
        repeats = 0 if job.only_round is None else rounds_before
        noise = random.Random(f"{job.seed} {name} {round_number} {repeats}")
        if settings.simulated_gpus:
            _core.simulator.seed(noise.getrandbits(64))
        contexts = (cpu(),) if SCENARIOS[name].is_cpu_only else job.contexts
        rng = rng_for(job.seed, name, round_number)
        return Round(rng, contexts, noise, deadline, self.outcome.counts, overtime)

    @contextmanager
    def _measured(self) -> Iterator[None]:
        """Adds the block's tasks, time and error to the outcome, and sends that."""
        before, start = engine.stats(), time.monotonic()
        try:
            yield
        except Exception as error:
            self.outcome.errors.append(describe(error))
        finally:  # one scenario ends its process by KeyboardInterrupt
            after, counters = engine.stats(), (*TASK_COUNTERS, "failed", "fused")
            self.outcome.counts.update({key: after[key] - before[key] for key in counters})
            self.outcome.seconds += time.monotonic() - start
            self.send(self.outcome)
