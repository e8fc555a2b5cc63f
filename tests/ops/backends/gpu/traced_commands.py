"""Compares the commands that templates make for a real GPU with those of the rules.

It runs in a process of its own, over the driver that does nothing, and compiles no kernel.
"""

import warnings
import zlib
from contextlib import suppress

import numpy
from materialise import contiguous, mapped
from on_gpu.samples import strided
from ops.dispatch.test_templates import NEVER, PUBLIC, cases_of, first_traced
from plait.nd import NDArray

import plait
from plait import _core, nd
from plait.ops.backends.gpu import fusing, loading, programs
from plait.ops.dispatch.binding import bind

made = set()


def described(value):
    if isinstance(value, list | tuple):
        return tuple(map(described, value))
    if hasattr(value, "slot"):
        # A rule keeps equal constants in one cell, but a trace cannot if one of them is a size.
        offset = None if value.slot == _core.SCALAR_SLOT else value.offset
        return value.slot, offset, value.shape, value.strides
    return None if isinstance(value, _core.gpu.Program) else value


def spy_on(owner, name, replacement=None):
    real = replacement or getattr(owner, name)
    setattr(owner, name, lambda *args: made.add((name, described(args))) or real(*args))


def needs_cupy(*_):
    raise plait.PlaitError("this driver cannot run CuPy")


def install():
    memset = _core.gpu.memset
    spy_on(_core.gpu, "gemm", lambda a, b, out: memset(out, 0, 0))
    for name in "kernel_launch", "memset", "index_check", "describe_steps", "describe_reduction":
        spy_on(_core.gpu, name)
    spy_on(_core.gpu.Program, "add_location")
    loading._load_kernel = lambda kernel, device: zlib.crc32(repr(kernel).encode())
    loading._load_cublas = fusing._start_planner = lambda: None
    programs.ProgramBuilder._call_library = programs.ProgramBuilder.call_on_host = needs_cupy


def compare(name, calls):
    """Returns the share of plans that came from templates."""
    found = []
    for runs in NEVER, 1:
        _core.forget_plans()
        made.clear()
        before = _core.plans_made()
        with first_traced(runs), warnings.catch_warnings(action="ignore"):
            for call in calls:
                with suppress(plait.PlaitError):
                    call()
        found.append((set(made), _core.plans_made() - before))
    (expected, plans), (commands, rules) = found
    assert commands == expected, (name, commands ^ expected)
    return 1 - rules / max(plans, 1)


def calls_of(operator, rng):
    function = bind(operator, NDArray)
    for _, values, layout in cases_of(operator, rng, 1, (contiguous, strided)):
        args, kwargs = mapped(values, numpy.ndarray, layout)
        yield lambda args=args, kwargs=kwargs: function(*args, **kwargs)


EVERYDAY = """
    A + A[0]; A.sum(); A.max(axis=0); A.mean(axis=1); nd.softmax(A); nd.sort(A); nd.dot(A, A.T)
    nd.topk(A, k=2); A[A[0]]; nd.zeros(A.shape); nd.random.normal(shape=A.shape)
    A.as_in_context(plait.cpu())
"""


def main(seed):
    rng = numpy.random.default_rng(seed)
    install()
    with plait.gpu():
        for operator in PUBLIC:
            compare(operator.name, list(calls_of(operator, rng)))
        for source in EVERYDAY.strip().replace("\n", ";").split(";"):
            call = eval(f"lambda A: lambda: {source}")
            # Across the thresholds that choose kernels and grids, and then within a narrow range.
            for low, high in (1, 17), (8.01, 8.9):
                shapes = (2 ** rng.uniform((1, low), (5, high), (40, 2))).astype(int)
                shapes[:, 0] = shapes[:, 0] if low == 1 else 5
                share = compare(source, [call(nd.empty(shape)) for shape in shapes.tolist()])
            print(source.strip(), share > 0.5, sep=": ")
