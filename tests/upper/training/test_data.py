import gzip
import io
import pickle
import sys
import threading

import numpy as np
import pytest
from gpus import simulated_gpus
from PIL import Image
from plait.gluon import data
from plait.gluon.data.vision import transforms
from upper.training.cases import RECORDED

import plait as mx
from plait import engine, nd, npx

NUMBERS = data.SimpleDataset(range(7))


@pytest.mark.parametrize("workers", [0, 3])
def test_batches_keep_their_order_and_an_error_its_place(workers):
    loader = data.DataLoader(NUMBERS.transform(lambda i: 60 // (5 - i)), 2, num_workers=workers)
    batches = iter(loader)
    assert [next(batches).tolist(), next(batches).tolist()] == [[12, 15], [20, 30]]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_the_engine_prepares_the_next_batch_meanwhile():
    gate, prepared = threading.Event(), []

    def example(i):
        array = nd.zeros(1)
        prepared.append(engine.push(lambda _: gate.wait(60), writes=[array]))
        return array

    next(iter(data.DataLoader(NUMBERS.transform(example), 2, prefetch=2)))
    gate.set()
    assert [each.result() for each in prepared] == [True] * 6


def test_workers_read_at_once():
    meeting = threading.Barrier(2, timeout=60)
    loader = data.DataLoader(NUMBERS.take(2).transform(lambda _: meeting.wait()), 1, num_workers=2)
    assert sorted(batch.item() for batch in loader) == [0, 1]


def test_a_stuck_worker_times_out():
    gate = threading.Event()
    loader = data.DataLoader(
        NUMBERS.transform(lambda _: gate.wait(60)), 7, num_workers=1, timeout=0
    )
    with pytest.raises(TimeoutError):
        list(loader)
    gate.set()


def test_pinned_batches():
    [batch] = data.DataLoader(data.ArrayDataset(nd.ones((2, 1)), [1, 2]), 2, pin_memory=True)
    assert [each.context for each in batch] == [mx.cpu_pinned()] * 2


def test_prefetching_joins_iterators():
    parts = [mx.io.NDArrayIter(np.arange(3) + start, batch_size=2) for start in (0, 5)]
    joined = mx.io.PrefetchingIter(parts, [{"data": "a"}, {"data": "b"}])
    assert joined.provide_data == [("a", (2,)), ("b", (2,))]
    for _ in range(2):
        found = [([x.tolist() for x in batch.data], batch.pad) for batch in joined]
        assert found == [([[0, 1], [5, 6]], 0), ([[2, 0], [7, 5]], 1)]
        joined.reset()


@pytest.fixture
def mnist(tmp_path):
    images = gzip.compress((RECORDED / "images.idx").read_bytes())
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(images)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes((RECORDED / "labels.idx").read_bytes())
    return tmp_path


@pytest.mark.parametrize("is_np", [False, True])
def test_mnist_through_transforms(mnist, is_np):
    chain = transforms.Compose(
        [transforms.Resize(2), transforms.ToTensor(), transforms.Normalize(1)]
    )
    chain.hybridize()
    npx.set_np(is_np, is_np)
    try:
        digits = data.vision.MNIST(mnist, train=False).transform_first(chain)
        [(images, labels)] = data.DataLoader(digits, 5, num_workers=2)
    finally:
        npx.reset_np()
    assert isinstance(images, nd.NDArray) == isinstance(labels, nd.NDArray) == (not is_np)
    pixels = np.fromfile(RECORDED / "images.idx", np.uint8, offset=16).reshape(5, 1, 2, 2)
    np.testing.assert_allclose(images.asnumpy(), pixels / 255 - 1, atol=1e-6)
    assert (labels.dtype, labels.tolist()) == (np.int32, [0, 1, 2, 3, 4])


def test_missing_and_damaged_data_sets(mnist):
    with pytest.raises(FileNotFoundError, match=r"downloads nothing.*train-images"):
        data.vision.FashionMNIST(mnist)
    (mnist / "t10k-labels-idx1-ubyte").write_bytes((RECORDED / "labels.idx").read_bytes()[:-1])
    with pytest.raises(ValueError, match="claims the shape"):
        data.vision.MNIST(mnist, train=False)
    (mnist / "cut.rec").write_bytes((RECORDED / "pictures.rec").read_bytes()[:-9])
    with pytest.raises(ValueError, match="no whole record"):
        data.RecordFileDataset(mnist / "cut.rec")


def test_cifar(tmp_path, rng):
    rows = rng.integers(256, size=(2, 3074), dtype=np.uint8)
    rows.tofile(tmp_path / "train.bin")
    rows[:, 1:].tofile(tmp_path / "test_batch.bin")
    for dataset, column in [
        (data.vision.CIFAR10(tmp_path, train=False), 1),
        (data.vision.CIFAR100(tmp_path), 0),
        (data.vision.CIFAR100(tmp_path, fine_label=True), 1),
    ]:
        image, label = dataset[1]
        assert label == rows[1, column]
        assert image.transpose((2, 0, 1)).reshape(-1).tolist() == rows[1, 2:].tolist()


def test_folders_and_lists_of_images(tmp_path):
    for name, shade in ("dog/a.JPG", 200), ("cat/b.png", 100):
        (tmp_path / name).parent.mkdir()
        Image.new("L", (3, 2), shade).save(tmp_path / name)
    (tmp_path / "all.lst").write_text("4\t1\tdog/a.JPG\n2\t0\tcat/b.png\n")
    with pytest.warns(UserWarning, match=r"all\.lst"):
        folder = pickle.loads(pickle.dumps(data.vision.ImageFolderDataset(tmp_path, flag=0)))
    assert folder.synsets == ["cat", "dog"]
    assert [(x.shape, x.max().item(), y) for x, y in folder] == [
        ((2, 3, 1), 100, 0),
        ((2, 3, 1), 200, 1),
    ]
    entries = [[1, "dog/a.JPG"], [0, "cat/b.png"]]
    for source in {"path_imglist": tmp_path / "all.lst"}, {"imglist": entries}:
        [batch] = mx.image.ImageIter(3, (3, 2, 2), path_root=tmp_path, **source)
        assert batch.data[0].mean(axis=(1, 2, 3)).tolist() == [200, 100, 200]
        assert (batch.label[0].tolist(), batch.pad) == ([1, 0, 1], 1)


def encoded(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_deep_and_transparent_images_become_bytes():
    assert mx.image.imdecode(encoded(np.array([[0x1234]], np.uint16))).tolist() == [[[0x12] * 3]]
    assert mx.image.imdecode(encoded(np.array([[[1, 2, 3, 4]]], np.uint8))).tolist() == [
        [[1, 2, 3]]
    ]


def test_damaged_images(rng):
    with pytest.raises(mx.MXNetError, match="not an image"):
        mx.image.imdecode(b"text")
    with pytest.raises(mx.MXNetError, match="damaged image"):
        mx.image.imdecode(encoded(rng.integers(256, size=(30, 30), dtype=np.uint8))[:300]).asnumpy()


def test_without_pillow_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match="pip install pillow"):
        mx.image.imread(RECORDED / "picture.png")


PIXELS = np.array([[[200, 30, 90], [10, 60, 20]], [[0, 0, 0], [90, 90, 250]]], "float32")
GREYS = PIXELS @ np.array([[0.299], [0.587], [0.114]])


@pytest.mark.parametrize(
    ("transform", "centre"),
    [
        (transforms.RandomBrightness(0.5), 0),
        (transforms.RandomContrast(0.5), GREYS.mean()),
        (transforms.RandomSaturation(0.5), GREYS),
        (transforms.RandomColorJitter(saturation=0.5), GREYS),
    ],
)
def test_jitters_scale_by_a_new_factor_each_time(transform, centre):
    transform.hybridize()
    factors = []
    for _ in range(40):
        result = transform(nd.array(PIXELS)).asnumpy()
        factors.append(((result - centre)[0, 0, 0] / (PIXELS - centre)[0, 0, 0]).item())
        np.testing.assert_allclose(result, centre + factors[-1] * (PIXELS - centre), atol=1e-3)
    assert 0.499 < min(factors) < 1 < max(factors) < 1.501


@pytest.mark.parametrize(
    ("transform", "changed"),
    [
        (transforms.RandomFlipLeftRight(), PIXELS[:, ::-1]),
        (transforms.RandomFlipTopBottom(), PIXELS[::-1]),
        (transforms.RandomApply(transforms.CenterCrop(1)), PIXELS[:1, :1]),
    ],
)
def test_some_images_change_and_others_do_not(transform, changed):
    results = {transform(nd.array(PIXELS)).asnumpy().tobytes() for _ in range(40)}
    assert results == {PIXELS.tobytes(), changed.tobytes()}


def test_transforms_keep_the_device_and_bytes():
    jitter, lighting = transforms.RandomColorJitter(1, 1, 1, 0.5), transforms.RandomLighting(0.1)
    chain = transforms.Compose([transforms.Resize(3), jitter, lighting])
    with simulated_gpus():
        result = chain(nd.array(PIXELS, mx.gpu(1), "uint8"))
        assert (result.context, result.dtype, result.shape) == (mx.gpu(1), np.uint8, (3, 3, 3))
    white = nd.full((1, 1, 3), 255, dtype="uint8")
    assert min(transforms.RandomBrightness(0.2)(white).min().item() for _ in range(20)) > 200


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.DataLoader(NUMBERS), "needs batch_size"),
        (lambda: data.DataLoader(NUMBERS, 2, True, [0]), "exclude"),
        (lambda: data.DataLoader(NUMBERS, 2, last_batch="pad"), "last_batch"),
        (lambda: type("Own", (data.dataloader._MultiWorkerIter,), {})(), "worker processes"),
        (lambda: data.ArrayDataset([1], [1, 2]), "one length"),
        (lambda: mx.io.NDArrayIter(nd.ones(2), nd.ones(3)), "numbers of examples"),
        (lambda: mx.io.DataBatch(nd.ones(2)), "list of arrays"),
        (lambda: mx.image.fixed_crop(nd.array(PIXELS), 1, 0, 2, 2), "not inside"),
        (lambda: mx.image.imresize(nd.array(PIXELS), 2, 2, 7), "interp"),
        (lambda: mx.image.imresize(nd.ones((2, 2)), 2, 2), "channels"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(mx.PlaitError, match=message):
        call()
