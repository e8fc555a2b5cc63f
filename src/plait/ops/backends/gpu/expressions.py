"""Element-wise maps as data, and the CUDA source that is generated from them.

An expression is a short program. Instruction i sets register i, from earlier registers, and every
register is rounded to its own dtype. So a map of several operations has the bits that they would
have one by one. Operands are numbered, and the same one may be both loaded and stored.
"""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

from plait.ops.backends.gpu import sources
from plait.ops.backends.gpu.functions import COMPLEX_FUNCTIONS, FUNCTIONS, HEADERS, Function
from plait.ops.backends.gpu.sources import type_name
from plait.ops.core.dtypes import DType, int64

PACK_BYTES = 16
"""The most that a thread can move with one instruction."""

QUAD = 4
"""The neighbouring elements that a thread of a reduction takes: `teams::kQuad`."""


@dataclass(frozen=True)
class Load:
    """An element of one of the arrays. A scalar may be passed in place of the array."""

    array: int
    dtype: DType


@dataclass(frozen=True)
class Parameter:
    """A value that is the same for all the elements. Unlike an array, it costs no strides."""

    index: int
    dtype: DType


@dataclass(frozen=True)
class ElementIndex:
    """The element's index in row-major order."""

    dtype: ClassVar[DType] = int64


@dataclass(frozen=True)
class Operation:
    function: str
    """One of FUNCTIONS, or for complex arguments, of COMPLEX_FUNCTIONS."""
    registers: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Reinterpret:
    """The bits of a register, as another dtype of the same size."""

    register: int
    dtype: DType


Instruction = Load | Parameter | ElementIndex | Operation | Reinterpret


class Store(NamedTuple):
    register: int
    array: int
    """It has the register's dtype."""


class Expression(NamedTuple):
    instructions: tuple[Instruction, ...]
    stores: tuple[Store, ...]
    """The stores happen after all the loads."""
    is_reduced: bool = False
    """Whether array 0 is returned to a reduction, instead of being stored."""


class GeneratedCode(NamedTuple):
    """The CUDA source of an expression, as a struct to instantiate `elementwise::map` with."""

    source: str
    struct: str
    width: int
    """How many elements make a pack."""


class Signature(NamedTuple):
    """The arguments of `call_expression`."""

    function: str
    arity: int
    dtype: DType
    result: DType


def call_expression(function: str, arity: int, dtype: DType, result: DType) -> Expression:
    """The expression that stores `function` of the other arrays in array 0."""
    loads = [Load(1 + i, dtype) for i in range(arity)]
    return Expression(
        (*loads, Operation(function, tuple(range(arity)), result)), (Store(arity, 0),)
    )


@cache
def generate_code(expression: Expression) -> GeneratedCode:
    instructions, stores, is_reduced = expression
    loaded = {each.array: each.dtype for each in instructions if isinstance(each, Load)}
    stored = {array: instructions[register].dtype for register, array in stores}
    arrays = len(loaded | stored)
    parameters = len({each.index for each in instructions if isinstance(each, Parameter)})
    values = [_value(each, instructions[:i], arrays) for i, each in enumerate(instructions)]

    widest = max(dtype.itemsize for dtype in (loaded | stored).values())
    width = QUAD if is_reduced else PACK_BYTES // widest
    operations = (each for each in instructions if isinstance(each, Operation))
    if any(_function_of(each, instructions).is_compute_bound for each in operations):
        width = 1
    endings = {i: f"elementwise::store(operands[{i}], at[{i}], out{i});" for i in stored}
    if is_reduced:
        del endings[0]
        endings[0] = "return out0;"

    lines = [
        "struct Expression {",
        f"  static constexpr int kOperands = {arrays + parameters}, kWidth = {width};",
        "  template <int kCount, class Index>",
        "  __device__ __forceinline__ static auto run(",
        "      [[maybe_unused]] const elementwise::Operand* operands,",
        "      [[maybe_unused]] const Index* at,",
        "      [[maybe_unused]] int64 position) {",
        *(
            f"    const auto in{i} = "
            f"elementwise::load<{type_name(dtype)}, kCount>(operands[{i}], at[{i}]);"
            for i, dtype in loaded.items()
        ),
        *(f"    Pack<{type_name(dtype)}, kCount> out{i};" for i, dtype in stored.items()),
        "#pragma unroll",
        "    for (int lane = 0; lane < kCount; ++lane) {",
        *(
            f"      const {type_name(instruction.dtype)} r{i} = {values[i]};"
            for i, instruction in enumerate(instructions)
        ),
        *(f"      out{array}.elements[lane] = r{register};" for register, array in stores),
        "    }",
        *(f"    {statement}" for statement in endings.values()),
        "  }",
        "};",
    ]
    text = "".join(f"{line}\n" for line in lines)
    headers = [file for namespace, file in HEADERS.items() if f"{namespace}::" in text]
    source, namespace = sources.generated(text, "elementwise.cuh", *headers)
    return GeneratedCode(source, f"{namespace}::Expression", width)


def _value(instruction: Instruction, earlier: tuple[Instruction, ...], arrays: int) -> str:
    result = type_name(instruction.dtype)
    match instruction:
        case Load(array):
            return f"in{array}.elements[lane]"
        case Parameter(index):
            return f"operands[{arrays + index}].input.load<{result}>()"
        case ElementIndex():
            return "position + lane"
        case Reinterpret(register):
            return f"from_bytes<{result}>(r{register})"
        case Operation(_, registers):
            given = type_name(earlier[registers[0]].dtype)
            arguments = [f"value_of(r{register})" for register in registers]
            function = _function_of(instruction, earlier)
            code = function.code.format(*arguments, T=given, V=f"Arithmetic<{given}>")
            return f"convert<{result}>({code})"


def _function_of(operation: Operation, instructions: tuple[Instruction, ...]) -> Function:
    name = operation.function
    dtypes = [instructions[register].dtype for register in operation.registers]
    function = (COMPLEX_FUNCTIONS if dtypes[0].kind == "c" else FUNCTIONS).get(name)
    if not function or not any(dtypes == [dtype] * function.arity for dtype in function.dtypes):
        raise ValueError(
            f"a GPU has no function {name}({', '.join(map(str, dtypes))}) in FUNCTIONS of "
            "ops/backends/gpu/functions.py"
        )
    return function
