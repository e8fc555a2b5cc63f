"""What only a real card can show. `make gpu-check` runs these."""

import numpy as np
import pytest
from support import DEADLINE, in_thread, run_script

import plait as mx
from plait import engine, nd
from plait.engine.gpu import probe
from plait.engine.gpu.cuda import CudaDriver

pytestmark = pytest.mark.gpu

SPIN = """
extern "C" __global__ void spin_then_set(float* out, float value) {
  for (long long start = clock64(); clock64() - start < 200000000;) {}
  *out = value;
}
"""


@pytest.fixture(autouse=True)
def cupy():
    """With no usable card, each test fails here with the reason."""
    return probe.open_cupy(0)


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


def test_a_fork_is_recognised_when_other_code_started_cuda():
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


def test_the_driver_orders_streams_and_copies_from_any_thread(cupy, set_slowly):
    near, far = CudaDriver(cupy, 0), CudaDriver(cupy, probe.count_devices() - 1)
    first, second = near.new_stream(), far.new_stream()
    here, there = near.allocate(8), far.allocate(8)
    source, out = near.allocate_pinned(8), far.allocate_pinned(8)
    source.view(np.float32)[:] = 1, 2
    last = near.view(here, 4, (2,), (-4,), np.dtype(np.float32))

    near.upload(first, source, here, 0)
    in_thread(near.launch, first, lambda: set_slowly(last, 7), [], [here]).result(DEADLINE)
    far.wait(second, near.record(first))
    far.copy_from_peer(second, here, 0, there, 8)
    far.download(second, there, 0, out)
    in_thread(far.synchronize, far.record(second)).result(DEADLINE)
    assert out.view(np.float32).tolist() == [1, 7]


def test_running_out_of_memory_does_no_harm(cupy):
    driver = CudaDriver(cupy, 0)
    with pytest.raises(MemoryError):
        driver.allocate(2 * probe.cards()[0].memory_bytes)
    assert (nd.ones(3, ctx=mx.gpu()) + 1).asnumpy().tolist() == [2, 2, 2]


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
            k = min(shape[-1], 100)
            found = nd.topk(data, k=k, ret_typ="value").asnumpy()
            np.testing.assert_array_equal(found, -np.sort(-values)[..., :k], f"topk of {shape}")
"""


@pytest.mark.parametrize("accelerators", ["cub", ""], ids=["cub", "generic"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_reductions_launch_with_device_debug(dtype, accelerators):
    """A debug build takes more registers, so a block that usually fits may be refused."""
    run_script(
        REDUCTIONS,
        before_import=f"DTYPE = {dtype!r}",
        CUPY_CUDA_COMPILE_WITH_DEBUG="1",
        CUPY_ACCELERATORS=accelerators,
    )
