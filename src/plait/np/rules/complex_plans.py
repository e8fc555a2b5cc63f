"""The plans that rules use for complex operands.

On the CPU, element-wise functions run NumPy's loops. On a GPU, the rarer ones run in CuPy.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from plait import _core
from plait.arrays._array import NDArray
from plait.np._array import ndarray
from plait.np.rules.face import NP
from plait.ops.core import attributes
from plait.ops.core.axes import AxisOf
from plait.ops.core.complex_numbers import UFUNCS_ON_GPUS, pairs_of, parts_of
from plait.ops.core.dtypes import DType, int64
from plait.ops.core.gradients import (
    RESULT,
    Gradient,
    as_class,
    identity_gradient,
    not_differentiable,
)
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.specs import Output, Spec, broadcast_shapes
from plait.ops.core.steps import Steps
from plait.ops.library.linalg.kernels import emit_matmul
from plait.ops.library.linalg.products import LONGEST_BLAS_SIDE

Function = Callable[..., Any]


def with_np_functions(compute: Function) -> Function:
    """Gives a gradient the `F` and the arrays of `plait.np`, since `nd` has no complex algebra."""

    def adapted(F: Any, *values: Any) -> Any:
        given = (as_class(x, ndarray) if isinstance(x, _core.Array) else x for x in values)
        return as_class(compute(F.for_face(NP), *given), NDArray)

    return adapted


def np_gradient(of: object, compute: Function, *needs: object) -> Gradient:
    return Gradient(of, with_np_functions(compute), *needs)


# The derivatives of the holomorphic functions, from the argument or else from the result.
_FROM_INPUT: dict[str, Function] = {
    "square": lambda F, x: 2 * x,
    "log": lambda F, x: 1 / x,
    "log2": lambda F, x: 1 / (x * math.log(2)),
    "log10": lambda F, x: 1 / (x * math.log(10)),
    "log1p": lambda F, x: 1 / (1 + x),
    "expm1": lambda F, x: F.exp(x),
    "sin": lambda F, x: F.cos(x),
    "cos": lambda F, x: -F.sin(x),
    "sinh": lambda F, x: F.cosh(x),
    "cosh": lambda F, x: F.sinh(x),
    "arctan": lambda F, x: 1 / (1 + x * x),
    "arctanh": lambda F, x: 1 / (1 - x * x),
}
_FROM_RESULT: dict[str, Function] = {
    "reciprocal": lambda F, y: -(y * y),
    "sqrt": lambda F, y: 0.5 / y,
    "exp": lambda F, y: y,
    "exp2": lambda F, y: y * math.log(2),
    "tan": lambda F, y: 1 + y * y,
    "tanh": lambda F, y: 1 - y * y,
    # The result says on which side of a branch cut the argument was.
    "arcsin": lambda F, y: 1 / F.cos(y),
    "arccos": lambda F, y: -1 / F.sin(y),
    "arcsinh": lambda F, y: 1 / F.cosh(y),
    "arccosh": lambda F, y: 1 / F.sinh(y),
}


def _holomorphic(of: object, derivative: Function, *needs: object) -> Gradient:
    def compute(F: Any, head: Any, *saved: Any) -> Any:
        arrays = (
            x if isinstance(x, ndarray) else F.full((), x, head.dtype, device=head.device)
            for x in saved
        )
        return head * F.conjugate(derivative(F, *arrays))

    return np_gradient(of, compute, *needs)


def _absolute_gradient(F: Any, head: Any, x: Any, size: Any) -> Any:
    return x * (head / (size + (size == 0)))


def _sign_gradient(F: Any, head: Any, x: Any, y: Any) -> Any:
    """Only the part of `head` along the unit circle counts. At 0 it is 0."""
    size = abs(x)
    return y * 1j * (F.imag(F.conjugate(y) * head) / (size + (size == 0)))


def _ufunc_gradients(name: str, a: object, b: object = None) -> list[Gradient]:
    if name in _FROM_INPUT:
        return [_holomorphic(a, _FROM_INPUT[name], a)]
    if name in _FROM_RESULT:
        return [_holomorphic(a, _FROM_RESULT[name], RESULT)]
    match name:
        case "add" | "positive":
            return [Gradient(a, identity_gradient), Gradient(b, identity_gradient)]
        case "subtract":
            return [Gradient(a, identity_gradient), np_gradient(b, lambda F, head: -head)]
        case "negative" | "conjugate":
            return [np_gradient(a, lambda F, head: getattr(F, name)(head))]
        case "multiply":
            return [_holomorphic(a, lambda F, b: b, b), _holomorphic(b, lambda F, a: a, a)]
        case "divide":
            return [
                _holomorphic(a, lambda F, b: 1 / b, b),
                _holomorphic(b, lambda F, b, y: -y / b, b, RESULT),
            ]
        case "power":  # where the formulas multiply zero by infinity, these give 0
            return [
                _holomorphic(a, lambda F, a, b: b * a ** (b - 1 + ((a == 0) & (b == 0))), a, b),
                _holomorphic(b, lambda F, a, y: y * F.log(a + (a == 0)), a, RESULT),
            ]
        case "absolute":
            return [np_gradient(a, _absolute_gradient, a, RESULT)]
        case "sign":
            return [np_gradient(a, _sign_gradient, a, RESULT)]
    return []  # the others are piecewise constant


def ufunc_plan(name: str, *operands: Any) -> Plan:
    """NumPy's ufunc of that name. The arrays among the operands have one complex dtype."""
    arrays = [each for each in operands if isinstance(each, Spec)]
    dtype = arrays[0].dtype
    result = getattr(np, name).resolve_dtypes((*[dtype] * len(operands), None))[-1]

    def kernel(steps: Steps, *specs: Spec) -> None:
        steps.ufunc(name, specs[:-1], specs[-1])

    return Plan(
        [attributes.operand("an operand", each, dtype) for each in operands],
        [Output(broadcast_shapes([each.shape for each in arrays]), result)],
        lambda xp, *values: getattr(xp, name)(*values),
        kernel if name in UFUNCS_ON_GPUS or arrays[0].context.device_type != "gpu" else None,
        Writes.ELEMENTWISE,
        gradients=_ufunc_gradients(name, *operands),
    )


def as_complex_matmul(plan: Plan, a: Spec, b: Spec) -> Plan:
    """Gives the plan of `a @ b` the kernel and the gradients for complex operands.

    The kernel is one real product with as many operations. Each row of `a`, read as reals, meets a
    matrix that has the rows of `b` and of `1j * b` in turn.
    """
    left = a.shape if a.ndim > 1 else (1, *a.shape)
    right = b.shape if b.ndim > 1 else (*b.shape, 1)
    batch, (m, k), n = broadcast_shapes([left[:-2], right[:-2]]), left[-2:], right[-1]

    def kernel(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
        if 0 in (k, out.size):
            steps.clear(out)
            return
        b = b if b.ndim > 1 else b.view(right, (*b.strides, 0))
        both = steps.scratch((*right[:-1], 2 * n), b.dtype)
        plain, turned = (both.narrow(both.ndim - 1, start, n) for start in (0, n))
        (real, imaginary), (turned_real, turned_imaginary) = parts_of(b), parts_of(turned)
        steps.copy(b, plain)
        steps.elementwise("negative", (imaginary,), turned_real)
        steps.copy(real, turned_imaginary)
        emit_matmul(
            steps,
            pairs_of(steps.contiguous(a)).reshape(*left[:-1], 2 * k),
            pairs_of(both).reshape(*right[:-2], 2 * k, 2 * n),
            pairs_of(out).reshape(*batch, m, 2 * n),
        )

    def for_left(F: Any, head: Any, b: Any) -> Any:
        return head.reshape(*batch, m, n) @ F.conjugate(b.reshape(right)).mT

    def for_right(F: Any, head: Any, a: Any) -> Any:
        gradient = F.conjugate(a.reshape(left)).mT @ head.reshape(*batch, m, n)
        return gradient if b.ndim > 1 else gradient.reshape(*batch, k)

    return plan._replace(
        kernel=kernel if 2 * max(m, n, k) <= LONGEST_BLAS_SIDE else None,
        gradients=[np_gradient(a, for_left, b), np_gradient(b, for_right, a)],
    )


def running_plan(name: str, a: Spec, along: AxisOf, dtype: DType) -> Plan:
    """`cumsum` or `cumprod`."""
    axis = along.axis

    def reference(xp: ModuleType, a: Any) -> Any:
        return getattr(xp, name)(a.astype(dtype).reshape(along.shape), axis)

    sums = np_gradient(a, lambda F, head: F.flip(F.cumsum(F.flip(head, axis), axis), axis))
    gradients = [sums] if name == "cumsum" else not_differentiable(a)
    return Plan([a], [Output(along.shape, dtype)], reference, gradients=gradients)


def sorting_plan(name: str, a: Spec, axis: Any, ascending: bool) -> Plan:
    """`sort` or `argsort`, by the real and then by the imaginary part."""
    along = AxisOf.of(a, axis)
    axis = along.axis

    def reference(xp: ModuleType, a: Any) -> Any:
        a = a.reshape(along.shape)
        if ascending:
            order = xp.argsort(a, axis, kind="stable")
        else:  # equal elements still keep their order
            backwards = xp.argsort(xp.flip(a, axis), axis, kind="stable")
            order = along.shape[axis] - 1 - xp.flip(backwards, axis)
        return xp.take_along_axis(a, order, axis) if name == "sort" else order

    return Plan(
        [a],
        [Output(along.shape, a.dtype if name == "sort" else int64)],
        reference,
        reference_needs_host=True,
        gradients=not_differentiable(a) if name == "sort" else [],
    )


def by_parts(function: Function) -> Function:
    """For a Composition: applies `function(F, x)` to the real and to the imaginary parts."""

    def compute(F: Any, z: Any, out: Any = None) -> Any:
        result = F.astype(function(F, F.real(z)), z.dtype)
        F.assign(F.imag(result), function(F, F.imag(z)))
        return result if out is None else F.positive(result, out)

    return compute
