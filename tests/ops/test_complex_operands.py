"""Every operator's samples, made complex. It refuses them by name, or else it is right."""

import inspect
import math
import warnings

import numpy
import pytest
from materialise import contiguous, mapped, strided, with_values
from ops.oracles import oracle_of
from ops.test_conformance import as_list, each, run
from ops.test_gradients import check_gradients

from plait import PlaitError, nd, np
from plait.engine._errors import UnsupportedError
from plait.ops.core.complex_numbers import TAKES_COMPLEX
from plait.ops.core.declaration import ND, OPERATORS
from plait.ops.core.dtypes import complex64, complex128
from plait.ops.core.samples import Call, Data, Indices
from plait.ops.dispatch.binding import bind

# Factorisations need special matrices, which tests/np/test_linalg.py makes complex.
# `numpy_call` is told its dtypes by its callers, which tests/np/test_complex_sweep.py checks.
ELSEWHERE = ("np.linalg.", "np.numpy_call")
TAKERS = [OPERATORS[name] for name in sorted(TAKES_COMPLEX) if not name.startswith(ELSEWHERE)]
OTHERS = [operator for operator in OPERATORS.values() if operator.name not in TAKES_COMPLEX]
WITHOUT_GRADIENT = ("np.prod", "np.cumprod", "np.cumulative_prod", "np.sort")


def arrays_of(sample, kind=Data):
    found = []
    mapped(sample, kind, found.append)
    return found


def small_samples(operator):
    return [
        sample
        for sample in operator.samples()
        if all(math.prod(data.shape) <= 400 for data in arrays_of(sample, Data | Indices))
    ]


def with_complex_array(sample, chosen, dtype=complex128):
    positions = iter(range(1000))

    def convert(data):
        return Data(data.shape, dtype) if next(positions) == chosen else data

    return mapped(sample, Data | Indices, convert)


def with_complex_floats(operator, dtype):
    """The samples that have floats, each once, with those complex."""

    def convert(data):
        if data.dtype.kind == "f":
            return Data(data.shape, dtype, tame=True)
        return data._replace(prepare=lambda x: x + (x == 0)) if is_ratio else data

    is_ratio = operator.name in ("np.divide", "np.power")
    samples = (mapped(sample, Data, convert) for sample in small_samples(operator))
    found = {
        repr(sample): sample
        for sample in samples
        if any(data.dtype == dtype for data in arrays_of(sample))
        and not needs_a_real(operator, sample)
    }
    return list(found.values())


def needs_a_real(operator, sample):
    """Whether it names a real dtype, writes to a real array, or has complex where reals go."""
    given = inspect.signature(operator.rule).bind(*sample.args, **sample.kwargs).arguments
    targets = [given[name] for name in ("target", "other") if isinstance(given.get(name), Data)]
    if operator.name == "np.full_like":
        targets.append(given["a"])
    needs_reals = given.get("kind") == "rfft" or (
        isinstance(given.get("indices"), Data) and given["indices"].dtype.kind == "c"
    )
    return (
        needs_reals or given.get("dtype") is not None or any(t.dtype.kind != "c" for t in targets)
    )


def test_only_operators_are_listed():
    assert OPERATORS.keys() >= TAKES_COMPLEX


@each(OTHERS)
def test_an_operator_that_is_not_listed_refuses_each_complex_argument(operator):
    function, sample = bind(operator, nd.NDArray), next(iter(operator.samples()))
    count = len(arrays_of(sample, Data | Indices))
    calls = [with_complex_array(sample, at) for at in range(count)]
    given = inspect.signature(operator.rule).bind(*sample.args, **sample.kwargs)
    if "dtype" in given.signature.parameters:
        given.arguments["dtype"] = "complex64"
        calls.append(Call(given.args, given.kwargs))
    for call in calls:
        args, kwargs = mapped(call, Data | Indices, lambda x: nd.empty(x.shape, dtype=x.dtype))
        with pytest.raises(UnsupportedError, match=r"it does not (take|give) complex numbers"):
            function(*args, **kwargs)


def expected_of(operator, values):
    """NumPy's own function if there is one, and otherwise the reference."""
    if operator.face is ND or operator.name in ("np.index", "np.assign"):
        reference = bind(operator, nd.NDArray, use_reference=True)
        return [result.asnumpy() for result in run(reference, values, contiguous)]
    values = mapped(values, numpy.ndarray, numpy.copy)
    with warnings.catch_warnings(action="ignore"):
        if operator.name == "np.power":  # its oracle is for integers
            return [numpy.power(*values.args)]
        return as_list(oracle_of(operator).evaluate(operator, values))


@each(TAKERS)
def test_a_listed_operator_agrees_with_numpy(operator, rng):
    function = bind(operator, nd.NDArray)
    for dtype, layout in (complex128, contiguous), (complex64, strided):
        for sample in with_complex_floats(operator, dtype):
            if "descending" in sample.kwargs:  # which NumPy lacks
                continue
            values = with_values(sample, rng)
            results = run(function, values, layout)
            for found, expected in zip(results, expected_of(operator, values), strict=True):
                found, expected = found.asnumpy(), numpy.asarray(expected)
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype), sample
                error = 16 * numpy.finfo(dtype).eps
                scale = numpy.abs(expected[numpy.isfinite(expected)]).max(initial=0)
                numpy.testing.assert_allclose(found, expected, 0, error * scale, err_msg=sample)


@each(TAKERS)
def test_one_complex_argument_keeps_its_imaginary_part_or_is_refused(operator, rng):
    function, sample = bind(operator, nd.NDArray), small_samples(operator)[0]
    for at in range(len(arrays_of(sample, Data | Indices))):
        values = with_values(with_complex_array(sample, at), rng)
        try:
            with warnings.catch_warnings(action="error"):
                results = run(function, values, contiguous)
        except (PlaitError, numpy.exceptions.ComplexWarning):
            continue
        assert [x.dtype for x in results] == [
            numpy.result_type(x) for x in expected_of(operator, values)
        ]


@each(TAKERS)
def test_the_gradient_of_a_listed_operator_matches_finite_differences(operator, rng):
    bound = bind(operator, nd.NDArray)
    for sample in with_complex_floats(operator, complex128):
        values = with_values(sample, rng)
        hosts = [host for host in arrays_of(values, numpy.ndarray) if host.dtype.kind == "c"]

        def function(*parts, values=values):
            remaining = (part.as_np_ndarray() for part in parts)

            def place(item):
                if item.dtype.kind != "c":
                    return contiguous(item)
                return (next(remaining) + 1j * next(remaining)).as_nd_ndarray()

            args, kwargs = mapped(values, numpy.ndarray, place)
            results = [x.as_np_ndarray() for x in as_list(bound(*args, **kwargs))]
            parts = [part for x in results if x.dtype.kind in "fc" for part in (x.real, x.imag)]
            return [np.copy(part).as_nd_ndarray() for part in parts]

        parts = [rng.uniform(-0.9, 0.9, host.shape) for host in hosts for _ in "ri"]
        if operator.name in WITHOUT_GRADIENT:
            with pytest.raises(PlaitError, match="cannot be differentiated"):
                check_gradients(function, parts, rng, sample)
        else:
            assert check_gradients(function, parts, rng, sample)
