"""Checks of the arrays that a network's layers take."""

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.dtypes import FLOATS, DType
from plait.ops.core.specs import Shape, Spec


def float_dtype(*arrays: Spec) -> DType:
    dtype = attributes.common_dtype(arrays)
    attributes.check_dtype("data", dtype, FLOATS)
    return dtype


def check_shape(name: str, parameter: Spec, shape: Shape, data: Spec) -> None:
    if parameter.shape != shape:
        raise ArgumentError(
            f"{name} must have shape {shape} for data of shape {data.shape}, not {parameter.shape}"
        )


def biases(bias: object, no_bias: object, size: int, data: Spec) -> list[Spec]:
    """The bias, or nothing with `no_bias`."""
    if attributes.flag("no_bias", no_bias):
        if bias is not None:
            raise ArgumentError("a bias is given, but no_bias is True")
        return []
    if bias is None:
        raise ArgumentError("give a bias, or pass no_bias=True")
    vector = attributes.array("bias", bias)
    check_shape("bias", vector, (size,), data)
    return [vector]
