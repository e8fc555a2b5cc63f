"""Every kernel compiles with the real NVRTC, and fits the launches that are laid down for it."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import pytest

from plait.ops.backends.gpu import compiling, nvrtc, sources

from . import catalogue

BATCHES = 8
REGISTERS_PER_BLOCK = 65_536
MOST_PARAMETER_BYTES = 4096
MOST_STACK_BYTES = 256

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


def check(kernels, capability, debug=False):
    assert kernels
    compiled = compile_together(kernels, capability, debug)
    for launch in (each for kernel in kernels for each in launches_by_kernel()[kernel]):
        name, kernel = launch.kernel.name, compiled[launch.kernel]
        packed = [
            sum(len(field) if isinstance(field, bytes) else 8 for field in argument)
            for argument in launch.arguments
        ]
        assert kernel.parameter_bytes == packed, name
        assert sum(-(-size // 8) * 8 for size in packed) <= MOST_PARAMETER_BYTES, name
        assert 0 < launch.threads <= kernel.most_threads, name
        # A card hands out registers in eights, to whole warps.
        allotted = -(-kernel.registers // 8) * 8 * -(-launch.threads // 32) * 32
        assert 0 < allotted <= REGISTERS_PER_BLOCK, name
        # More would mean that a geometry is copied to each thread's stack.
        assert debug or kernel.stack_bytes < MOST_STACK_BYTES, name


@cache
def launches_by_kernel():
    """In order of name, so that the kernels of one file are compiled together."""
    found = defaultdict(list)
    for launch in catalogue.launches_of_every_step(1000):
        found[launch.kernel].append(launch)
    return {kernel: found[kernel] for kernel in sorted(found, key=lambda kernel: kernel.name)}


def representatives():
    """The first and the last instance of each template, and a few of the generated kernels."""
    families = defaultdict(list)
    for kernel in launches_by_kernel():
        families[re.sub(r"generated_\w+", "", kernel.name.partition("<")[0])].append(kernel)
    return list(
        dict.fromkeys(each for family in families.values() for each in (family[0], family[-1]))
    )


@pytest.mark.parametrize("batch", range(BATCHES))
def test_every_kernel_compiles_for_hopper(batch):
    kernels = list(launches_by_kernel())
    check(kernels[len(kernels) * batch // BATCHES : len(kernels) * (batch + 1) // BATCHES], (9, 0))


@pytest.mark.parametrize(
    ("capability", "debug"), [((8, 0), False), ((9, 0), True)], ids=["ampere", "debug"]
)
def test_each_kind_of_kernel_compiles_in_other_ways(capability, debug):
    check(representatives(), capability, debug)
