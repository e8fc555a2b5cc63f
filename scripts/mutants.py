"""Plants one bug at a time in a copy of the sources, and shows that `plait stress` catches it.

Name some to try only those, as in `make mutants MUTANTS="lost-failure stream-wait"`.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from typing import NamedTuple

from builds import ROOT, Build, sources, without_settings

# The suite stops at a failure, but then shrinks it for up to `--seconds`. So it gets several short
# runs, each with a new seed, and not one long one.
RUN_SECONDS = 5
MAX_RUNS = 12


class Target(NamedTuple):
    """Where the suite runs, and the scenario that must catch a bug there."""

    device: str
    scenario: str = "random-programs"
    patience: int = 10
    launcher: tuple[str, ...] = ()


CPU = Target("cpu")
SIMULATED = Target("gpu", launcher=("env", "PLAIT_SIMULATE_GPUS=2"))
# Only the stand-in driver runs the real kernel sources. It compiles them as they are called, and
# this scenario has no closure on a GPU, which would need CuPy.
STAND_IN = Target(
    "gpu", "pipeline-shapes", 300, (sys.executable, str(ROOT / "tests" / "stand_in"), "--gpus=2")
)


class Mutant(NamedTuple):
    file: str
    old: str
    new: str
    target: Target = CPU


def granted_early(condition: str) -> Mutant:
    return Mutant(
        "engine/native/variable.cpp",
        "!first_waiting_ && can_grant(access)",
        f"!first_waiting_ && (can_grant(access) || ({condition}))",
    )


def only_if(condition: str, file: str, call: str) -> Mutant:
    return Mutant(f"engine/native/{file}", call, f"({condition}) ? {call} : void()")


MUTANTS = {
    "read-after-write": granted_early("!access.writes()"),
    "write-after-read": granted_early("access.writes() && queued().writes == 0"),
    "write-after-write": granted_early(
        "access.writes() && access.task->accesses.size() == 1"
        " && queued().writes == queued().accesses"
    ),
    "rows-read-after-write": only_if("writes", "claims.cpp", "wait_for(segment.writer, task)"),
    "rows-write-after-read": only_if("false", "claims.cpp", "wait_for(reader, task)"),
    "rows-write-after-write": only_if(
        "!writes || task.accesses.size() > 1", "claims.cpp", "wait_for(segment.writer, task)"
    ),
    "inline-gate": Mutant(  # an inline write waits for queued writes, but not for queued reads
        "ops/dispatch/native/plan.cpp",
        "are_free(accesses)",
        "std::ranges::all_of(accesses, [](const Access& access) "
        "{ return access.variable->is_free_for(Mode::read); })",
    ),
    "early-reuse": Mutant(
        "engine/native/scheduler.cpp",
        "variable.orphaned = variable.views == 0;",
        "if (variable.views == 0 && variable.data() && variable.bytes() > 512) "
        "host_pool.release(variable.data(), variable.bytes());",
    ),
    "early-reuse-on-gpu": Mutant(
        "engine/gpu/native/pool.cpp",
        "block->is_free = true;",
        "block->is_free = true, block->uses = {};",
        SIMULATED,
    ),
    "stream-wait": Mutant(
        "engine/gpu/native/stream.cpp",
        "device.driver.cuStreamWaitEvent(handle, event, 0)",
        "kSuccess",
        SIMULATED,
    ),
    # A smaller grid alone is harmless, as kernels loop over the rest. This one stops at the end of
    # a grid that was sized for packs, which is too short if the rows turn out to be misaligned.
    "short-grid": Mutant(
        "ops/backends/gpu/kernels/elementwise.cuh",
        "i < geometry.size; i += item_step<Index>()",
        "i < geometry.size; i = geometry.size",
        STAND_IN,
    ),
    "bounds-check": Mutant(
        "ops/backends/cpu/native/index_loops.cpp",
        "index >= axis.size) refuse_index",
        "index > axis.size) refuse_index",
    ),
    "lost-wake-up": only_if("false", "workers.cpp", "wake_worker_.notify_one()"),
    "lost-closure-wake-up": only_if("false", "waiters.cpp", "lane.wake.notify_one()"),
    "batch-skipped-task": Mutant(
        "engine/native/workers.cpp",
        "piece.run(most_threads, faults);",
        "&piece == pieces + 1 ? void(piece.fault = nullptr) : piece.run(most_threads, faults);",
    ),
    "fused-live-temporary": Mutant(  # a temporary that a later task reads is not stored
        "engine/native/fusion.cpp",
        "variable.orphaned && variable.last()->task->sequence <= last.sequence",
        "variable.orphaned && last.sequence > 0",
    ),
    "fused-shifted-rows": Mutant(
        "engine/native/fusion.cpp", "(writes || other.is_written) &&", "false &&"
    ),
    "fused-failed-input": Mutant(
        "engine/native/fusing.cpp", "access.variable->taint != nullptr", "!access.variable"
    ),
    "fused-past-older-task": Mutant(
        "engine/native/fusing.cpp", "if (conflicts &&", "if (false && conflicts &&"
    ),
    "reused-live-input": Mutant(  # a result overwrites an input that a later task reads
        "engine/native/reuse.cpp", "->sequence <= last.sequence", "->sequence + last.sequence > 0"
    ),
    "fused-scalars-on-gpu": Mutant(  # every task of a pass gets the first task's numbers
        "engine/gpu/native/pass.cpp",
        "first_scalar + elements.offset",
        "0 * first_scalar + elements.offset",
        SIMULATED,
    ),
    "lost-failure": only_if(
        "false", "task.cpp", "ledger.record(failures.front(), std::move(original))"
    ),
    "unmarked-refusal": only_if(
        "false", "task.cpp", "taint->add_missed_write(sequence, access.range, failures)"
    ),
}


def planted(mutant: Mutant, files: Mapping[str, bytes]) -> dict[str, bytes]:
    path, old = f"src/plait/{mutant.file}", mutant.old.encode()
    if (count := files.get(path, b"").count(old)) != 1:
        raise LookupError(
            f"scripts/mutants.py needs {mutant.old!r} once in {path}, but it is there {count} times"
        )
    return {**files, path: files[path].replace(old, mutant.new.encode())}


def first_failure(build: Build, target: Target, *arguments: str) -> str | None:
    """Runs the suite, and describes the first scenario that failed, if any did."""
    command = [*target.launcher, str(build.python), "-m", "plait", "stress", "--json", *arguments]
    command += [f"--patience={target.patience}", f"--device={target.device}"]
    result = subprocess.run(command, cwd=build.home, env=without_settings(), stdout=subprocess.PIPE)
    report = json.loads(result.stdout)
    if report["errors"]:
        sys.exit(f"The suite did not run: {report['errors'][0]}")
    for scenario in report["scenarios"]:
        if not scenario["ok"]:
            lines = scenario.get("program", "").count("# line")
            shrunk = f", shrunk to {lines} lines" if lines else ""
            error = scenario["errors"][0].splitlines()[0]
            return f"{scenario['name']}, round {scenario['rounds'] - 1}{shrunk}: {error[:200]}"
    return None


def main(names: list[str]) -> int:
    if unknown := set(names) - set(MUTANTS):
        sys.exit(f"No such mutant: {', '.join(unknown)}. Choose from {', '.join(MUTANTS)}.")
    files, build = sources(), Build("mutants")
    trees = {name: planted(MUTANTS[name], files) for name in names or MUTANTS}

    print("Building the control; the first time takes a few minutes.", flush=True)
    build.make(files)
    for target in sorted({MUTANTS[name].target for name in trees}):
        scenarios = [target.scenario] if target is STAND_IN else []
        if found := first_failure(build, target, *scenarios):
            sys.exit(f"The suite fails with no bug planted, in {found}")
    print(f"{'control':24}passed", flush=True)

    survivors = []
    for name, tree in trees.items():
        build.make(tree)
        target = MUTANTS[name].target
        arguments = target.scenario, f"--seconds={RUN_SECONDS}"
        runs = (first_failure(build, target, *arguments) for _ in range(MAX_RUNS))
        found = next(filter(None, runs), None)
        print(f"{name:24}{f'caught by {found}' if found else 'SURVIVED'}", flush=True)
        survivors += [name] * (found is None)
    print(f"{len(trees) - len(survivors)} of {len(trees)} planted bugs were caught.")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
