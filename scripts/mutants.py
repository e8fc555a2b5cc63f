"""Plants one bug at a time in a copy of the sources, and shows that `plait stress` catches it.

Name some to try only those, as in `make mutants MUTANTS="lost-failure stream-wait"`.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from typing import NamedTuple

from builds import Build, sources, without_settings

# The suite stops at a failure, but then shrinks it for as long as it was to run. So it is run in
# short stretches, each with a seed of its own.
STRETCH = ["random-programs", "--seconds=5"]
MOST_STRETCHES = 12
PATIENCE = 10


class Mutant(NamedTuple):
    file: str
    old: str
    new: str
    on_gpus: bool = False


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
        "engine/gpu/blocks.py",
        "self._cached += allocation.size",
        "self._cached += allocation.size; allocation.write, allocation.reads = None, {}",
        on_gpus=True,
    ),
    "stream-wait": Mutant(
        "engine/gpu/streams.py",
        "self.driver.wait(self.handle, mark.event)",
        "pass",
        on_gpus=True,
    ),
    "bounds-check": Mutant(
        "ops/backends/cpu/native/index_loops.cpp",
        "index >= axis.size) refuse_index",
        "index > axis.size) refuse_index",
    ),
    "lost-wake-up": only_if("false", "workers.cpp", "wake_worker_.notify_one()"),
    "lost-closure-wake-up": only_if("false", "waiters.cpp", "lane.wake.notify_one()"),
    "lost-failure": only_if(
        "false", "task.cpp", "ledger.record(failures.front(), std::move(original))"
    ),
    "unmarked-refusal": only_if(
        "false", "task.cpp", "taint->miss_write(sequence, access.range, failures)"
    ),
}


def planted(mutant: Mutant, files: Mapping[str, bytes]) -> dict[str, bytes]:
    path, old = f"src/plait/{mutant.file}", mutant.old.encode()
    if (count := files.get(path, b"").count(old)) != 1:
        raise LookupError(
            f"scripts/mutants.py needs {mutant.old!r} once in {path}, but it is there {count} times"
        )
    return {**files, path: files[path].replace(old, mutant.new.encode())}


def stress(build: Build, on_gpus: bool, *arguments: str) -> str | None:
    """The first thing that the suite finds wrong."""
    command = [build.python, "-m", "plait", "stress", "--json", f"--patience={PATIENCE}"]
    command += [*arguments, f"--device={'gpu' if on_gpus else 'cpu'}"]
    environment = without_settings() | {"PLAIT_SIMULATE_GPUS": "2"}
    result = subprocess.run(command, cwd=build.home, env=environment, stdout=subprocess.PIPE)
    for scenario in json.loads(result.stdout)["scenarios"]:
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
    for on_gpus in sorted({MUTANTS[name].on_gpus for name in trees}):
        if found := stress(build, on_gpus):
            sys.exit(f"The suite fails with no bug planted, in {found}")
    print(f"{'control':24}passed", flush=True)

    survivors = []
    for name, tree in trees.items():
        build.make(tree)
        runs = (stress(build, MUTANTS[name].on_gpus, *STRETCH) for _ in range(MOST_STRETCHES))
        found = next(filter(None, runs), None)
        print(f"{name:24}{f'caught by {found}' if found else 'SURVIVED'}", flush=True)
        survivors += [name] * (found is None)
    print(f"{len(trees) - len(survivors)} of {len(trees)} planted bugs were caught.")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
