"""Every kernel compiles with the real NVRTC, as CuPy would compile it. That needs no GPU."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
from cupy._core.core import assemble_cupy_compiler_options
from cupy.cuda import nvrtc

from plait.ops.backends.gpu import compiling, launch

from . import catalogue

REGISTERS_PER_BLOCK = 65_536
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
TARGETS = [(arch, *debug) for arch in ("-arch=sm_80", "-arch=sm_90") for debug in ((), ("-G",))]


class Compiled(NamedTuple):
    ptx: str
    registers: int
    stack_bytes: int


def compile_file(namespace, target):
    names = [name for name in catalogue.kernels() if compiling.namespace_of(name) == namespace]
    options = (*assemble_cupy_compiler_options(compiling.OPTIONS), *ADDED_BY_CUPY, *target)
    program = nvrtc.createProgram(compiling.source(namespace), f"{namespace}.cu", (), ())
    try:
        for name in names:
            nvrtc.addNameExpression(program, name)
        try:
            nvrtc.compileProgram(program, (*options, "--ptxas-options=-v"))
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        log, ptx = nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()
        symbols = {name: nvrtc.getLoweredName(program, name) for name in names}
    finally:
        nvrtc.destroyProgram(program)
    assert "warning" not in log, log
    return {name: describe(symbol, ptx, log) for name, symbol in symbols.items()}


def describe(symbol, ptx, log):
    entry = re.search(rf"\.entry {symbol}\(.*?^}}", ptx, re.DOTALL | re.MULTILINE)
    usage = re.search(
        rf"properties for {symbol}\n\D*(\d+) bytes stack.*?Used (\d+) registers", log, re.DOTALL
    )
    return Compiled(entry[0], int(usage[2]), int(usage[1]))


@pytest.fixture(scope="module", params=TARGETS, ids=" ".join)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def compiled(target):
    # As the probe does. Threads that race to load NVRTC leave it unable to find its builtins.
    nvrtc.getVersion()
    with ThreadPoolExecutor(2) as pool:
        files = pool.map(lambda each: compile_file(each, target), catalogue.namespaces())
        return {name: kernel for file in files for name, kernel in file.items()}


def test_each_kernel_declares_our_block_size_and_has_the_registers_for_it(compiled):
    assert compiled.keys() == catalogue.kernels().keys()
    for name, kernel in compiled.items():
        assert re.search(rf"\.maxntid {launch.MOST_THREADS}\b", kernel.ptx), name
        allotted = -(-kernel.registers // 8) * 8
        assert 0 < allotted * launch.MOST_THREADS <= REGISTERS_PER_BLOCK, name


def test_parameters_are_as_wide_as_the_packed_arguments(compiled):
    for name, kernel in compiled.items():
        signature = kernel.ptx.partition(")")[0]
        found = re.findall(
            r"\.param (?:\.align 8 )?\.[a-z](\d+) [^,\[\n]+(?:\[(\d+)\])?", signature
        )
        widths = [int(bits) // 8 * int(count or 1) for bits, count in found]
        assert widths == [arg.nbytes for arg in catalogue.kernels()[name]], name


def test_no_kernel_has_an_instruction_that_flushes_subnormals(compiled):
    # Both are inside CUDA's `log`: a first guess, and a test for log(0). Its argument is >= 2^-53.
    in_log = {"rcp.approx.ftz.f64", "setp.eq.ftz.f32"}
    # Its `exp` and `log1p` pick a range by the upper half of a double, read as a float.
    in_exp = {"abs.ftz.f32", "setp.geu.ftz.f32", "setp.lt.ftz.f32"}
    # Its `tanh` finds a power of two in float, and only for arguments that are not small.
    in_tanh = {"cvt.rn.ftz.f32.f64", "mul.rn.ftz.f32", "ex2.approx.ftz.f32", "cvt.ftz.f64.f32"}
    # Its `erf` finds a power of two as `tanh` does, and its `tgamma` picks ranges as `exp` does.
    in_gamma = {f"setp.{test}.ftz.f32" for test in ("ge", "gt", "gtu", "le", "ltu")}
    allowed = {
        "Erfinv": in_exp | in_log | in_tanh,
        "Erf": in_tanh,
        "Gammaln": in_log,
        "Polygamma": in_log,
        "Gamma": in_exp | in_log | in_gamma,
        "Exponential": in_log,
        "Poisson": in_exp | in_log,
        "Normal": in_log,
        "Sigmoid": in_exp,
        "Tanh": in_exp | in_tanh | {"rcp.approx.ftz.f64"},
        "Softrelu": in_exp | in_log | {"setp.gt.ftz.f32"},
        "Softmax": in_exp | in_log,
    }
    for name, kernel in compiled.items():
        found = set(re.findall(r"\S+\.ftz\S*", kernel.ptx))
        assert found <= next((allowed[part] for part in allowed if part in name), set()), name


def test_no_multiply_and_add_in_a_uniform_draw_can_be_fused(compiled):
    # Only an instruction that names its rounding is safe from the assembler.
    for name, kernel in compiled.items():
        if "Uniform" in name:
            assert not re.findall(r"\b(?:fma\.rn|mul|add|sub)\.f64", kernel.ptx), name


def test_a_geometry_is_not_copied_to_each_threads_stack(compiled, target):
    if "-G" not in target:
        assert max(kernel.stack_bytes for kernel in compiled.values()) < 256
