"""Every kernel compiles with the real NVRTC, and fits the launches that are emitted for it."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import pytest
from stand_in import sampled

from plait.ops.backends.gpu import compiling, nvrtc, sources

from . import catalogue

BATCHES = 24
AMPERE, HOPPER = (8, 0), (9, 0)
REGISTERS_PER_BLOCK = 65_536
MAX_PARAMETER_BYTES = 4096
MOST_STACK_BYTES = 256

TEMPLATE, RANK = r"^[^<]+", r"\d+, int\d+>"
ENTRY = re.compile(r"\.entry (\w+)\((.*?)\)(.*?)\{", re.DOTALL)
PARAMETER = re.compile(r"\.param (?:\.align \d+ )?\.[a-z](\d+) [^,\[\n]+(?:\[(\d+)\])?")
USAGE = re.compile(
    r"Compiling entry function '(\w+)'.*?(\d+) bytes stack frame.*?Used (\d+) registers", re.DOTALL
)


class Compiled(NamedTuple):
    parameter_bytes: list[int]
    most_threads: int
    registers: int
    stack_bytes: int


def compile_together(kernels, capability, debug):
    options = (*compiling.options_for(capability, debug=debug), "--ptxas-options=-v")
    program = nvrtc.compile_program(sources.joined(kernels), [k.name for k in kernels], options)
    assert "warning" not in program.log, program.log
    entries = {symbol: rest for symbol, *rest in ENTRY.findall(program.ptx.decode())}
    usage = {symbol: rest for symbol, *rest in USAGE.findall(program.log)}

    def describe(symbol):
        (parameters, directives), (stack, registers) = entries[symbol], usage[symbol]
        widths = [int(bits) // 8 * int(n or 1) for bits, n in PARAMETER.findall(parameters)]
        bound = re.search(r"\.maxntid (\d+)", directives)
        return Compiled(widths, int(bound[1]) if bound else 0, int(registers), int(stack))

    return dict(zip(kernels, map(describe, program.symbols), strict=True))


def check(launches, capability, debug=False):
    assert launches
    compiled = compile_together(list(by_kernel(launches)), capability, debug)
    for launch in launches:
        name, kernel = launch.kernel.name, compiled[launch.kernel]
        packed = [
            sum(len(field) if isinstance(field, bytes) else 8 for field in argument)
            for argument in launch.arguments
        ]
        assert kernel.parameter_bytes == packed, name
        assert sum(-(-size // 8) * 8 for size in packed) <= MAX_PARAMETER_BYTES, name
        assert 0 < launch.threads <= kernel.most_threads, name
        # A card hands out registers in eights, to whole warps.
        allotted = -(-kernel.registers // 8) * 8 * -(-launch.threads // 32) * 32
        assert 0 < allotted <= REGISTERS_PER_BLOCK, name
        # More would mean that a geometry is copied to each thread's stack.
        assert debug or kernel.stack_bytes < MOST_STACK_BYTES, name


def by_kernel(launches):
    """In order of name, which is the same in every process."""
    found = defaultdict(list)
    for launch in sorted(launches, key=lambda launch: launch.kernel.name):
        found[launch.kernel].append(launch)
    return found


@cache
def every_launch():
    """Those that the operators' samples plan, and those of every step with every dtype."""
    return [*sampled.collected().launches, *catalogue.launches_of_every_step(1000)]


def one_of_each(launches, kind):
    """One launch for each part of a kernel's name that the pattern `kind` finds."""
    found = {tuple(re.findall(kind, each.kernel.name)): each for each in launches}
    return list(found.values())


@pytest.mark.parametrize("batch", range(BATCHES))
def test_every_kernel_compiles_for_hopper(batch):
    groups = list(by_kernel(every_launch()).values())[batch::BATCHES]
    check([launch for group in groups for launch in group], HOPPER)


def test_each_template_compiles_for_arrays_that_need_64_bit_indices():
    launches = catalogue.launches_of_every_step(2**32 + 1)
    check(one_of_each(launches, TEMPLATE), HOPPER)


def test_each_template_compiles_for_ampere():
    check(one_of_each(every_launch(), TEMPLATE), AMPERE)


def test_each_template_compiles_with_device_debug_for_each_rank():
    check(one_of_each(every_launch(), f"{TEMPLATE}|{RANK}"), HOPPER, debug=True)
