"""What only a real card can show. `make gpu-check` runs these."""

import numpy as np
import pytest
from support import DEADLINE, in_thread, run_script

import plait as mx
from plait import engine, nd
from plait.engine.gpu import libraries, probe

pytestmark = pytest.mark.gpu

SPIN = """
extern "C" __global__ void spin_then_set(float* out, float value) {
  for (long long start = clock64(); clock64() - start < 200000000;) {}
  *out = value;
}
"""


@pytest.fixture(autouse=True)
def card():
    """With no usable card, each test fails here with the reason."""
    probe.check_device(0)


@pytest.fixture
def cupy():
    return libraries.cupy()


@pytest.fixture
def set_slowly(cupy):
    """Stores a value after a tenth of a second, so that a missing wait reads the old one."""
    kernel = cupy.RawKernel(SPIN, "spin_then_set")
    kernel.compile()
    return lambda array, value: kernel((1,), (1,), (array, np.float32(value)))


def test_the_probe_describes_the_cards_and_knows_the_last(cupy):
    cards = probe.cards()
    assert len(cards) == mx.context.num_gpus() == cupy.cuda.runtime.getDeviceCount()
    assert all(card.name and card.memory_bytes for card in cards)
    with pytest.raises(mx.PlaitError, match=r"cannot be used: there (is|are) only"):
        nd.ones(3, ctx=mx.gpu(len(cards)))


def test_hidden_cards_are_recognised():
    result = run_script("nd.ones(3, ctx=mx.gpu())", status=1, CUDA_VISIBLE_DEVICES="")
    assert "CUDA_VISIBLE_DEVICES='' leaves no GPU visible" in result.stderr


def test_a_fork_is_recognised_when_other_code_started_cuda(cupy):
    script = """
        import cupy
        cupy.ones(1).get()
        if os.fork() == 0:
            try:
                nd.ones(3, ctx=mx.gpu())
            except mx.PlaitError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run_script(script).stdout


def test_kernels_need_no_cupy():
    script = """
        from plait.stress.pipeline import peaks

        with mx.gpu():
            scores, found = peaks(nd.random.uniform(0, 10, (2, 2, 5, 5)), 3)
            product = nd.dot(nd.ones((4, 4)), nd.ones((4, 4)))
        assert (scores.asnumpy() == found.asnumpy()).all() and (product.asnumpy() == 4).all()
        print("cupy" in sys.modules)
    """
    assert run_script(script).stdout == "False\n"


def test_copies_between_cards_follow_a_slow_closure_from_any_thread(set_slowly, rng):
    values = rng.random(30_000_001, np.float32)  # more than the pinned buffers hold at once
    near = nd.array(values, ctx=mx.gpu(0))
    in_thread(engine.push, lambda view: set_slowly(view, 7), (), [near[-1:]]).result(DEADLINE)
    far = near.copyto(mx.gpu(mx.context.num_gpus() - 1))
    values[-1] = 7
    np.testing.assert_array_equal(in_thread(far.asnumpy).result(DEADLINE), values)


def test_running_out_of_memory_does_no_harm():
    with pytest.raises(MemoryError):
        nd.zeros(2 * probe.cards()[0].memory_bytes, mx.gpu(), "uint8").wait_to_read()
    assert (nd.ones(3, ctx=mx.gpu()) + 1).asnumpy().tolist() == [2, 2, 2]


def test_memory_comes_back_while_small_arrays_stay():
    """It asks about addresses, since other processes change how much of the card is free."""
    script = """
        import cupy

        def address(array):
            return engine.push(lambda view: view.data.ptr, writes=[array]).result(DEADLINE)

        def is_allocated(address):
            runtime = cupy.cuda.runtime
            return runtime.pointerGetAttributes(address).type == runtime.memoryTypeDevice

        small, freed = [], []
        for megabytes in (16, 64, 512):
            freed.append(address(nd.empty(megabytes * 2**18, ctx=mx.gpu())))
            small.append(nd.ones(1000, ctx=mx.gpu()))
        kept = list(map(address, small))
        nd.waitall()
        mx.gpu().empty_cache()
        print(sum(map(is_allocated, freed)), sum(map(is_allocated, kept)))
    """
    assert run_script(script).stdout == "0 3\n"


def test_positions_beyond_32_bits():
    data = nd.ones(2**32 + 5, mx.gpu(), "uint8")
    data[-2] = 7
    data += data
    assert nd.max(data).asscalar() == 14
    assert data[-3:].asnumpy().tolist() == [2, 14, 2]


def test_subnormals_are_kept_and_nothing_is_fused(rng):
    a, b = rng.random((2, 10_000), np.float32) * np.float32(1e-20)
    x, y = nd.array(a, ctx=mx.gpu()), nd.array(b, ctx=mx.gpu())
    assert (a * b).any()
    np.testing.assert_array_equal((x * y + x * x).asnumpy(), a * b + a * a)


def test_sums_and_products_have_the_same_bits_on_every_stream(rng):
    data = nd.array(rng.standard_normal((2048, 2048), np.float32), ctx=mx.gpu())
    for function in (nd.sum, lambda x: nd.cumsum(x.reshape(-1), axis=0), lambda x: nd.dot(x, x)):
        first, *others = [function(data) for _ in range(9)]
        assert all(other.asnumpy().tobytes() == first.asnumpy().tobytes() for other in others)


def test_products_lose_no_precision_to_the_tensor_cores():
    ones = nd.ones((128, 8192), mx.gpu(), "float16")
    assert (nd.dot(ones, ones, transpose_b=True).asnumpy() == 8192).all()  # float16 stops at 2048
    fine = nd.full((256, 256), 1 + 2**-20, mx.gpu())
    assert (nd.dot(fine, nd.eye(256, ctx=mx.gpu())).asnumpy() == 1 + 2**-20).all()  # TF32 gives 1


def test_a_closure_gets_cupy_arrays_and_a_stream_of_plaits(cupy):
    def look(view):
        stream = cupy.cuda.get_current_stream()
        return type(view), cupy.cuda.runtime.getDevice(), stream.ptr != 0, stream.is_non_blocking

    last = mx.context.num_gpus() - 1
    seen = engine.push(look, reads=[nd.ones(3, ctx=mx.gpu(last))]).result(DEADLINE)
    assert seen == (cupy.ndarray, last, True, True)
    assert cupy.cuda.get_current_stream().ptr == 0


def test_work_on_other_streams_waits_for_a_slow_closure(set_slowly):
    x = nd.zeros(1, ctx=mx.gpu())
    (x + 1).wait_to_read()  # compiling later would itself outlast the slow kernel
    engine.push(lambda view: set_slowly(view, 7), writes=[x])
    results = [x + number for number in range(8)]
    x[:] = 0
    assert [result.asscalar() for result in results] == list(range(7, 15))


def test_an_illegal_access_fails_the_device_and_spares_the_cpu():
    script = """
        import cupy
        source = 'extern "C" __global__ void crash(long long at) { *(volatile int*)at = 1; }'
        crash = cupy.RawKernel(source, "crash")
        x = nd.ones(4, ctx=mx.gpu())
        engine.push(lambda view: crash((1,), (1,), (np.int64(16),)), writes=[x])
        try:
            (x + 1).asnumpy()
        except mx.PlaitError as error:
            print(error)
        print("on the CPU:", (nd.ones(1) + 1).asscalar(), flush=True)
        os._exit(0)  # CuPy's finalisers would each complain of the dead context
    """
    output = run_script(script).stdout
    assert "an illegal memory access" in output
    assert "PLAIT_ENGINE=sync" in output
    assert "on the CPU: 2.0" in output


REDUCTIONS = """
    from itertools import combinations

    SHAPES = [
        (1,), (31,), (33,), (512,), (1025,), (65_537,), (3_000_001,), (0,),
        (1, 1), (2, 100_003), (100_003, 2), (1024, 1024), (513, 1023), (70_000, 33), (0, 5),
        (7, 1, 9), (3, 1025, 5), (64, 64, 64), (2, 3, 70_001), (70_001, 3, 2), (4, 0, 3),
        (2, 80, 32, 32), (5, 4, 3, 2, 7),
    ]
    generator = np.random.default_rng(0)
    for shape in SHAPES:
        # Small whole numbers, so that every order of adding them gives the same bits.
        values = generator.integers(-3, 4, shape).astype(DTYPE)
        data = nd.array(values, dtype=DTYPE, ctx=mx.gpu())
        for count in range(1, len(shape) + 1):
            for axes in combinations(range(len(shape)), count):
                expected = values.sum(axes, np.float64, keepdims=True).astype(DTYPE)
                found = nd.sum(data, axis=axes, keepdims=True).asnumpy()
                np.testing.assert_array_equal(found, expected, f"{shape}, {axes}", strict=True)
        if values.size:
            np.testing.assert_array_equal(nd.max(data, axis=0).asnumpy(), values.max(0))
            found = nd.argmax(data, axis=-1, keepdims=True, dtype="int64").asnumpy()
            np.testing.assert_array_equal(found, values.argmax(-1, keepdims=True), str(shape))
            expected = values.cumsum(0, np.float64).astype(DTYPE)
            np.testing.assert_array_equal(nd.cumsum(data, axis=0).asnumpy(), expected, str(shape))
            found, expected = (nd.softmax(x).asnumpy() for x in (data, data.copyto(mx.cpu())))
            # The second tolerance is one step between the subnormals of float16.
            np.testing.assert_allclose(found, expected, 1e-3, 6e-8, err_msg=str(shape))
            k = min(shape[-1], 100)
            found = nd.topk(data, k=k, ret_typ="value").asnumpy()
            np.testing.assert_array_equal(found, -np.sort(-values)[..., :k], f"topk of {shape}")
"""


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_reductions_launch_with_device_debug(dtype):
    """A debug build takes more registers, so a block that usually fits may be refused."""
    run_script(REDUCTIONS, before_import=f"DTYPE = {dtype!r}", PLAIT_CUDA_DEBUG="1")
