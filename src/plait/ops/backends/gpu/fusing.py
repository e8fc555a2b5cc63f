"""The kernels of fused passes (engine/gpu/native/pass.h).

The core forms the passes, and asks for the program of one that it has seen twice. A thread of its
own plans and compiles that, so neither a call nor a launch waits for it.
"""

import _thread
import atexit
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import count, islice
from typing import Any, NamedTuple

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import PlaitError
from plait.engine.gpu.device import Device
from plait.ops.backends.gpu.commands import Address, Command, KernelLaunch
from plait.ops.backends.gpu.expressions import (
    Expression,
    Instruction,
    Load,
    Operation,
    Parameter,
    Reinterpret,
    Signature,
    Store,
)
from plait.ops.backends.gpu.loading import MAX_PARAMETER_BYTES, parameter_bytes
from plait.ops.backends.gpu.programs import ProgramBuilder, is_host_kernel
from plait.ops.backends.gpu.reducing import Reduction
from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.core.dtypes import DType
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import Shape, Spec

MAX_KINDS = 1024
"""A kernel is never unloaded, so beyond this many, new kinds of pass stay unfused."""

_numbers = count()
_functions: dict[int, tuple[Device, Signature]] = {}
_kinds: set[tuple[Expression, str | None]] = set()
_has_planner, _planning = threading.Lock(), threading.RLock()


class Value(NamedTuple):
    """An array or a scalar of a pass. In the scratch slot it is a register, and has no memory."""

    number: int
    slot: int
    offset: int
    strides: Shape


class Line(NamedTuple):
    signature: Signature
    inputs: list[Value]
    out: Value


class Closing(NamedTuple):
    """A reduction that closes a pass, and the register that it reduces."""

    reduction: Reduction
    value: Value


def describe(builder: ProgramBuilder, device: Device, in_place: bool) -> None:
    """Lets the program be fused, if it is element-wise or a reduction. Call it before the flush."""
    steps: Any = builder.steps[0]
    if not device.simulated:
        _describe_commands(builder, device, steps, in_place)
    elif all(map(is_host_kernel, steps.emitted)):
        if steps.opens_with_reduction and not in_place:
            builder.apply(_core.gpu.describe_simulated_reduction, device.native, steps.emitted)
            builder.split_off_first(0)
        else:
            builder.apply(_core.gpu.describe_steps, device.native, steps.emitted)


def _describe_commands(
    builder: ProgramBuilder, device: Device, steps: GpuSteps, in_place: bool
) -> None:
    if len(steps.calls) == len(steps.emitted):
        calls = [(_number_of(device, signature), operands) for signature, operands in steps.calls]
        # A trace may serve larger sizes, which are worth fusing.
        if builder.apply(_core.gpu.describe_steps, device.native, calls) is not False:
            _start_planner()
    elif steps.opening_reduction and not in_place:
        struct, data, partials, out = steps.opening_reduction
        if not any(_may_use(command, data.slot) for command in steps.emitted[1:]):
            number = _number_of(device, Signature(struct, 1, data.dtype, out.dtype))
            words = [number, partials.offset if partials else 0, out.slot, out.offset, *data.shape]
            builder.apply(_core.gpu.describe_reduction, device.native, data, words)
            builder.split_off_first(0)


def _may_use(command: Command, slot: int) -> bool:
    if not isinstance(command, KernelLaunch):
        return True
    fields = (field for argument in command.arguments for field in argument)
    return any(isinstance(field, Address) and field.array.slot == slot for field in fields)


def fuse(
    lines: list[Line], closing: Closing | None, shape: Shape, context: Context
) -> tuple[Expression, list[Spec], list[Spec]]:
    """The arguments of `map`, or of `reduce_mapped`, that do the work of all the lines."""
    instructions: list[Instruction] = []
    registers: dict[Value, int] = {}
    stored = {closing.value: closing.reduction.data.dtype} if closing else {}
    stored |= {out: sign.result for sign, _, out in lines if out.slot != _core.SCRATCH_SLOT}
    arrays = dict(stored)
    parameters: list[Spec] = []

    def emit(instruction: Instruction) -> int:
        instructions.append(instruction)
        return len(instructions) - 1

    def read(value: Value, dtype: DType) -> int:
        if value.slot == _core.SCALAR_SLOT:
            parameters.append(Spec((), (), dtype, context, value.slot, value.offset))
            return emit(Parameter(len(parameters) - 1, dtype))
        if value not in registers:
            assert value.slot != _core.SCRATCH_SLOT
            arrays.setdefault(value, dtype)
            registers[value] = emit(Load(list(arrays).index(value), dtype))
        register = registers[value]
        is_same = instructions[register].dtype == dtype
        return register if is_same else emit(Reinterpret(register, dtype))

    for (function, _, dtype, result), inputs, out in lines:
        arguments = tuple(read(value, dtype) for value in inputs)
        registers[out] = emit(Operation(function, arguments, result))
    stores = tuple(Store(read(*each), array) for array, each in enumerate(stored.items()))
    specs = [
        Spec(shape, v.strides, dtype, context, v.slot, v.offset) for v, dtype in arrays.items()
    ]
    return Expression(tuple(instructions), stores), specs, parameters


def _plan(key: list[int]) -> _core.gpu.Program | None:
    device, shape, lines, closing = _read_key(key)
    expression, arrays, parameters = fuse(lines, closing, shape, device.context)
    kind = expression, closing.reduction.struct if closing else None
    if len(_kinds) == MAX_KINDS and kind not in _kinds:
        return None
    _kinds.add(kind)

    cells = ScalarArguments(_core.Plan(), device.context)
    builder = ProgramBuilder(cells, (device, _core.gpu.StreamKind.compute))
    (steps,) = builder.steps
    if expression.stores:  # or else every result has been dropped
        assert isinstance(steps, GpuSteps)
        if closing:
            steps.reduce_mapped(closing.reduction, expression, arrays, parameters)
        else:
            steps.map(expression, arrays, parameters)
        (launch,) = steps.emitted
        assert isinstance(launch, KernelLaunch)
        if parameter_bytes(launch) > MAX_PARAMETER_BYTES:
            return None
    builder.flush(0)
    program: _core.gpu.Program = builder.finish(0)
    return program


def _read_key(key: list[int]) -> tuple[Device, Shape, list[Line], Closing | None]:
    """Reads what `key_of` in native/fused.cpp wrote."""
    words = iter(key)
    _, rank, value_count = islice(words, 3)
    shape = tuple(islice(words, rank))
    values = [
        Value(number, next(words), next(words), tuple(islice(words, rank)))
        for number in range(value_count)
    ]
    reduced = next(words)
    closing = Closing(_read_reduction(words), values[reduced]) if reduced >= 0 else None
    lines = []
    for number in words:
        device, signature = _functions[number]
        *inputs, out = (values[i] for i in islice(words, signature.arity + 1))
        lines.append(Line(signature, inputs, out))
    return device, shape, lines, closing


def _read_reduction(words: Iterator[int]) -> Reduction:
    """Reads what `_describe_commands` wrote. Of the partials and results, it needs the start."""
    number, partials_offset, out_slot, out_offset, *shape = islice(words, 7)
    device, (struct, _, dtype, result) = _functions[number]
    data = Spec(tuple(shape), (0, 0, 0), dtype, device.context, _core.SCRATCH_SLOT)
    partials = Spec((), (), result, device.context, _core.SCRATCH_SLOT, partials_offset)
    return Reduction(
        struct, data, partials, Spec((), (), result, device.context, out_slot, out_offset)
    )


@cache
def _number_of(device: Device, signature: Signature) -> int:
    _functions[number := next(_numbers)] = device, signature
    return number


def _serve() -> None:
    if not _has_planner.acquire(blocking=False):  # two threads have each started one
        return
    while True:
        key, program = _core.gpu.await_wanted_pass(), None
        try:
            # If a kernel cannot be compiled or loaded, its tasks go on running one by one.
            with _planning, suppress(PlaitError, MemoryError, OSError):
                program = _plan(key)
        except Exception as error:  # it is a bug, but other passes still need this thread
            error.add_note("Plait could not fuse a GPU pass, and runs its operators one by one")
            traceback.print_exception(error)
        _core.gpu.answer_wanted_pass(program)


@cache
def _start_planner() -> None:
    """The process must not end while NVRTC is at work. A forked child has no planner."""
    process = os.getpid()
    with suppress(RuntimeError):  # the system has no thread to give
        _thread.start_new_thread(_serve, ())
        atexit.register(lambda: os.getpid() == process and _planning.acquire())
