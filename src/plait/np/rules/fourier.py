"""The Fourier transform along one axis, of which the functions of `np.fft` are made."""

import operator
import re
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.np.rules.adapting import stand_in_for
from plait.np.rules.complex_plans import np_gradient
from plait.np.rules.face import NP
from plait.np.rules.views import slice_along
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import COMPLEX, complex64, complex128, float64, int8, part_dtype
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.sizes import computed
from plait.ops.core.specs import Output, Sizes, Spec, merge_around_axis, replace_at
from plait.ops.core.steps import Steps

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}

_KINDS = ("fft", "ifft", "rfft", "irfft")


@cache
def _has_fourier_loops() -> bool:
    """They are private to NumPy. If a release changes them, its public functions run instead."""
    module = getattr(np.fft, "_pocketfft_umath", None)
    return all(
        re.fullmatch(r"\(\w\),\(\)->\(\w\)", getattr(getattr(module, name, None), "signature", ""))
        for name in ("fft", "ifft", "rfft_n_even", "rfft_n_odd", "irfft")
    )


def _samples() -> Iterator[Call]:
    for kind in _KINDS:
        dtypes = (float64, int8) if kind == "rfft" else (float64, *COMPLEX)
        yield from (call(Data((3, 6), dtype, tame=True), kind) for dtype in dtypes)
        data = Data((2, 5, 3), tame=True)
        yield from (call(data, kind, n, 1, "ortho") for n in (4, 11))
        yield call(Data((0, 4)), kind, norm="forward")


@declare(_samples, face=NP, spellings="", epsilons=16, cancels=True)
def fourier_transform(
    a: Spec, kind: Any, n: Sizes = None, axis: Any = -1, norm: Any = "backward"
) -> Plan:
    """NumPy's `fft`, `ifft`, `rfft` or `irfft`, as `kind` says."""
    kind = attributes.choice("kind", kind, _KINDS)
    norm = attributes.choice("norm", norm, [*OPPOSITE_NORM])
    axis = attributes.axis_of(a.shape, axis)
    given = a.shape[axis]
    if n is None:
        n = 2 * (given - 1) if kind == "irfft" else given
    if (n := attributes.integer("n", n)) < 1:
        raise ArgumentError(f"a transform needs at least one point, not {n}")
    if kind == "rfft" and a.is_complex:
        raise ArgumentTypeError(f"the input must be real, not {a.dtype}. Use fft, or take .real")

    spectrum = complex64 if a.dtype.char in "efF" else complex128
    real, half = part_dtype(spectrum), n // 2 + 1
    data = stand_in_for(a, real if kind == "rfft" else spectrum)
    shape = replace_at(a.shape, axis, half if kind == "rfft" else n)
    used = min(given, half if kind == "irfft" else n)
    dtype = real if kind == "irfft" else spectrum

    def reference(xp: ModuleType, a: Any) -> Any:
        if 0 in (used, *shape):
            return xp.zeros(shape, dtype)
        if kind == "irfft":  # NumPy ignores these imaginary parts, and cuFFT needs them to be 0
            a = a.copy()
            xp.moveaxis(a, axis, 0).imag[:: half if n % 2 else half - 1][: 2 - n % 2] = 0
        elif kind == "rfft" and xp is not np:
            a = (
                a.copy()
            )  # cuFFT needs reals to be aligned as complex numbers, and a view may not be
        result = getattr(xp.fft, kind)(a, n, axis, norm)
        if xp is not np:  # a cached plan would share its work area between tasks on any stream
            xp.fft.config.clear_plan_cache()
        return result.astype(dtype, copy=False)

    def kernel(steps: Steps, a: Spec, out: Spec) -> None:
        if 0 in (used, out.size):
            steps.clear(out)
            return
        is_scaled = norm == ("backward" if kind.startswith("i") else "forward")
        scale = computed(operator.truediv, 1, n) if is_scaled else 1
        if norm == "ortho":
            scale = 1 / np.sqrt(real.type(int(n)))
        lines = steps.contiguous(a).reshape(*merge_around_axis(a.shape, axis))
        results = out.reshape(*merge_around_axis(shape, axis))
        steps.fourier(kind, n, lines, steps.constant(scale, real), results)

    def gradient(F: Any, head: Any) -> Any:
        """The adjoint is the inverse with the opposite scaling. Half a spectrum needs weights."""
        if kind == "irfft":
            result = F.fourier_transform(head, "rfft", n, axis, OPPOSITE_NORM[norm])
            places = F.arange(half, device=head.device).reshape(-1, *[1] * (head.ndim - 1 - axis))
            result = F.where((places > 0) & (2 * places < n), 2 * result, result)
        else:
            inverse = "fft" if kind == "ifft" else "ifft"
            result = F.fourier_transform(head, inverse, n, axis, OPPOSITE_NORM[norm])
        result = slice_along(result, axis, None, used)
        if used == given:
            return result
        ignored = F.zeros_like(result, shape=replace_at(result.shape, axis, given - used))
        return F.concatenate([result, ignored], axis)

    return Plan(
        [data],
        [Output(shape, dtype)],
        reference,
        kernel if a.context.device_type != "gpu" and _has_fourier_loops() else None,
        gradients=[np_gradient(data, gradient)],
        reference_blocks=True,  # making and destroying a plan of cuFFT's can wait for the device
    )
