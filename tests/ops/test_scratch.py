"""Every kernel's scratch is bounded or in proportion to its result, and its plan is small.

Each operator's samples are enlarged and planned, but not run. A composition has no scratch of its
own, since it calls other operators.
"""

import inspect
import math
from contextlib import suppress
from itertools import chain, count
from numbers import Real

import pytest
from materialise import mapped
from ops.test_conformance import each

import plait
from plait import _core
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.dtypes import float16, float32, float64, int64
from plait.ops.core.plans import Plan, Scalar
from plait.ops.core.samples import Data, Indices, call
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import Number, Output, Spec
from plait.ops.core.windows import Window

# The limits that docs/limits.md states.
TILE = CpuSteps.min_tile_size
FIXED_BYTES = 32 * TILE
FIXED_BYTES_FOR_BLAS = 8 * FIXED_BYTES
BYTES_PER_ELEMENT = 40
MAX_STEPS = 16_000

LARGE = 64 * TILE  # elements, so that a copy of even an array of bytes is over the limit

# For these operators, the elements of some inputs count as well as those of the results.
FIRST, LATER, ALL = slice(1), slice(1, None), slice(None)
EXCEPTIONS = [
    (["topk"], FIRST, "A sort works on a copy of each row"),
    (["topk_backward"], ALL, "It sorts again"),
    (["det", "slogdet", "trsm"], FIRST, "LAPACK works on a copy of the matrix"),
    (["np.linalg.det", "np.linalg.slogdet", "np.linalg.solve"], FIRST, "So it does here"),
    (
        ["index assignment", "scatter_nd", "add_points", "read_points"],
        ALL,
        "Every index is checked, and its offset kept, before any element is written",
    ),
    (["softmax_cross_entropy"], ALL, "It keeps an offset for each label, and a whole row"),
    (["fold_borders"], FIRST, "It adds up the borders in a copy of the padded gradient"),
    (["Convolution", "Deconvolution"], LATER, "The weights are prepared once for all tiles"),
    (["recur", "recur_backward"], ALL, "So is any operand that is not contiguous, for all times"),
    (["np.fourier_transform"], FIRST, "An input that is real or has gaps is converted whole"),
    (["np.matmul"], ALL, "An operand that is promoted to another dtype is converted whole"),
]
COUNTED_INPUTS = {name: inputs for names, inputs, _ in EXCEPTIONS for name in names}


def plan_kernel(operator, sample, gap=1):
    """The steps, inputs and outputs of the call, or None if it has no kernel.

    With a `gap` above 1, no array is contiguous.
    """
    cpu, slots = plait.cpu(), count(_core.FIRST_ARRAY_SLOT)

    def spec_of(array):
        spec = Output(array.shape, array.dtype).as_spec(cpu, next(slots))
        return spec.view(spec.shape, tuple(gap * stride for stride in spec.strides))

    args, kwargs = mapped(sample, Data | Indices, spec_of)
    bound = inspect.signature(operator.rule).bind(*args, **kwargs)
    for name, value in bound.arguments.items():
        roles = getattr(bound.signature.parameters[name].annotation, "__metadata__", ())
        if _core.Role.operand in roles and isinstance(value, Real):
            bound.arguments[name] = Number(0, isinstance(value, float), type(value))
    plan = operator.rule(*bound.args, **bound.kwargs)
    if not isinstance(plan, Plan) or not plan.kernel:
        return None
    steps = CpuSteps(ScalarArguments(_core.Plan(), cpu))

    def place(item):
        if isinstance(item, Spec):
            return item
        return steps.constant(*item) if isinstance(item, Scalar) else steps.scratch((2,), int64)

    results = [plan.into] if plan.into else [o.as_spec(cpu, next(slots)) for o in plan.outputs]
    inputs, outputs = [*map(place, plan.inputs)], [*results, *plan.updates]
    steps.emit(plan.kernel, plan.writes, inputs, outputs)
    return steps, inputs, outputs


def check_limits(operator, sample, steps, inputs, outputs):
    counted = outputs + inputs[COUNTED_INPUTS.get(operator.name, slice(0))]
    module = inspect.unwrap(operator.rule).__module__
    uses_blas = module.endswith(("products", "dense", "convolution", "resizing"))
    limit = FIXED_BYTES_FOR_BLAS if uses_blas else FIXED_BYTES
    limit += BYTES_PER_ELEMENT * sum(spec.size for spec in counted)
    assert steps.scratch_bytes <= limit, f"too much scratch for {sample}"
    assert len(steps.emitted) <= MAX_STEPS, f"too many steps for {sample}"


def collect(sample, kind):
    found = []
    mapped(sample, kind, found.append)
    return found


def enlarged(sample):
    """For each size in the sample's shapes, the sample with a far larger size in its place.

    In a sample with no array, the sizes are its integers.
    """
    shapes = [array.shape for array in collect(sample, Data | Indices)]
    if collect(sample, Window) or any(0 in shape for shape in shapes):
        return
    if not shapes:
        for size in set(collect(sample, int)):
            yield mapped(sample, int, lambda n, size=size: LARGE if n == size else n)
    for size in set(chain(*shapes)):
        growths = ((LARGE / math.prod(s)) ** (1 / s.count(size)) for s in shapes if size in s)
        large = math.ceil(size * min(growths))

        def grow(array, size=size, large=large):
            return array._replace(shape=tuple(large if n == size else n for n in array.shape))

        yield mapped(sample, Data | Indices, grow)


def check_enlarged_samples(operator):
    # The sizes may no longer fit the attributes, which an internal operator only asserts.
    refusals = (plait.PlaitError,) if operator.spellings else (plait.PlaitError, AssertionError)
    for sample in chain.from_iterable(map(enlarged, operator.samples())):
        for gap in (1, 2):
            found = None
            with suppress(*refusals):
                found = plan_kernel(operator, sample, gap)
            if found:
                check_limits(operator, sample, *found)


@each(OPERATORS.values())
def test_enlarged_samples(operator):
    check_enlarged_samples(operator)


def test_a_kernel_that_copies_its_input_is_caught():
    mean = OPERATORS["mean"]

    def rule(data):
        plan = mean.rule(data)
        return plan._replace(kernel=lambda steps, x, out: plan.kernel(steps, steps.copy_of(x), out))

    with pytest.raises(AssertionError, match="too much scratch"):
        check_enlarged_samples(mean._replace(rule=rule, samples=lambda: [call(Data((3,)))]))


def window_of(size, kernel, stride=1):
    rank = len(size)
    outputs = tuple((n - 1) // stride + 1 for n in size)
    return Window(
        size, (kernel,) * rank, (stride,) * rank, (1,) * rank, (kernel // 2,) * rank, outputs
    )


@pytest.mark.parametrize(
    ("batch", "channels", "groups", "window", "dtype"),
    [
        (1, 3, 3, window_of((512, 512), 15), float32),
        (1, 3, 1, window_of((4000, 6000), 7, stride=4), float16),
        (1, 1, 1, window_of((10**7,), 101), float64),
        (1, 4, 2, window_of((100, 100, 100), 5), float32),
        (4096, 16, 1, window_of((32, 32), 3), float32),
    ],
)
def test_sliding_windows(batch, channels, groups, window, dtype):
    data, head = (Data((batch, channels, *size), dtype) for size in (window[0], window[-1]))
    weight = Data((channels, channels // groups, *window.kernel), dtype)
    shape = {"kernel": window.kernel, "stride": window.stride, "pad": window.pad}
    for name, sample in [
        ("convolution_forward", call(data, weight, window, groups)),
        ("convolution_backward_data", call(head, weight, window, groups)),
        ("convolution_backward_weight", call(data, head, window, groups)),
        ("Pooling", call(data, **shape)),
        ("Pooling", call(data, **shape, pool_type="avg", count_include_pad=False)),
        ("Pooling", call(data, global_pool=True)),
        ("pool", call(data, window, "max", data)),
        ("unpool", call(head, window, "max", data)),
        ("unpool", call(head, window, "avg_inside")),
    ]:
        check_limits(OPERATORS[name], sample, *plan_kernel(OPERATORS[name], sample, gap=2))


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("sum", call(Data((2,) * 27), tuple(range(0, 27, 2)))),
        ("sum", call(Data((2**20, 2**12), int64), 0)),
        ("matmul", call(Data((64, 1, 8, 2**16)), Data((1, 64, 2**16, 8)))),
        ("dot", call(Data((2**15, 2**15), float16), Data((2**15,), float16))),
        ("dot", call(Data((128, 2**27)), Data((2**27, 128)))),
    ],
)
def test_intermediate_results_and_broadcast_operands(name, sample):
    check_limits(OPERATORS[name], sample, *plan_kernel(OPERATORS[name], sample))


def test_cross_entropy_takes_a_few_rows_at_a_time():
    sample = call(Data((4096, 50_000), float16), Indices((4096,), 50_000))
    steps, *_ = plan_kernel(OPERATORS["softmax_cross_entropy"], sample)
    assert steps.scratch_bytes <= FIXED_BYTES
