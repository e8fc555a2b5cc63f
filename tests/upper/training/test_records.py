"""Record files and their iterator, where MXNet cannot be the oracle."""

import gzip
import pickle
import random
import threading

import numpy as np
import pytest
from upper.training.cases import RECORDED, write_pictures

import plait as mx
from plait import recordio


@pytest.fixture
def pictures(tmp_path):
    return write_pictures(mx, tmp_path)


def iterator(pictures, **options):
    options = {"data_shape": (3, 2, 3), "batch_size": 5, **options}
    return mx.io.ImageRecordIter(path_imgrec=pictures[1], **options)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3), (2, 3, 4)])
def test_a_packed_png_comes_back_and_is_bgr(shape):
    pixels = np.arange(np.prod(shape), dtype="uint8").reshape(shape)
    record = recordio.pack_img((0, 1, 2, 3), pixels, img_fmt=".png")
    header, found = recordio.unpack_img(record)
    assert (header, found.tolist()) == ((0, 1, 2, 3), pixels.tolist())
    red = np.atleast_3d(pixels)[..., :3][..., -1]
    assert mx.image.imdecode(recordio.unpack(record)[1])[..., 0].tolist() == red.tolist()


def test_a_packed_jpeg_keeps_its_colour():
    pixels = np.full((8, 8, 3), [200, 100, 0], "uint8")
    found = recordio.unpack_img(recordio.pack_img((0, 1, 2, 3), pixels))[1]
    np.testing.assert_allclose(found, pixels, atol=3)


def test_threads_and_copies_share_a_reader(pictures, monkeypatch):
    reader = pickle.loads(pickle.dumps(recordio.MXIndexedRecordIO(*pictures, "r")))
    meeting, read_at, found = threading.Barrier(2, timeout=30), recordio._records.read_at, {}

    def read_together(*place):
        meeting.wait()
        return read_at(*place)

    def read(key):
        found[key] = recordio.unpack(reader.read_idx(key))[0].label

    monkeypatch.setattr(recordio._records, "read_at", read_together)
    other = threading.Thread(target=read, args=[11])
    other.start()
    read(13)
    other.join()
    assert found == {11: 1, 13: 3}


def test_a_writer_that_is_never_closed_finishes_its_file(tmp_path):
    recordio.MXRecordIO(tmp_path / "a.rec", "w").write(b"only")
    reader = recordio.MXRecordIO(tmp_path / "a.rec", "r")
    assert [reader.read(), reader.read()] == [b"only", None]
    with pytest.raises(mx.MXNetError, match="not open with the flag 'w'"):
        reader.write(b"more")


def test_a_truncated_record_is_refused(tmp_path):
    (tmp_path / "a.rec").write_bytes((RECORDED / "pictures.rec").read_bytes()[:60])
    with pytest.raises(ValueError, match="no whole record at offset"):
        recordio.MXRecordIO(tmp_path / "a.rec", "r").read()


@pytest.mark.parametrize("option", ["path_imgidx", "path_imglist"])
def test_an_empty_index_or_list_is_refused(pictures, tmp_path, option):
    (tmp_path / "empty").touch()
    with pytest.raises(ValueError, match="empty lists no"):
        mx.image.ImageIter(1, (3, 2, 2), path_imgrec=pictures[1], **{option: tmp_path / "empty"})


def test_shuffled_epochs_follow_the_seed_and_have_each_image_once(pictures):
    def labels(seed):
        batches, found = iterator(pictures, batch_size=3, shuffle=True, seed=seed), []
        for _ in range(3):
            found += [label for batch in batches for label in batch.label[0].tolist()]
            batches.reset()
        return found

    assert np.sort(np.reshape(labels(1), (3, 5))).tolist() == [[0, 1, 2, 3, 4]] * 3
    assert labels(1) == labels(1) != labels(2)


def test_a_missing_mean_image_is_computed_and_saved(pictures, tmp_path):
    plain = iterator(pictures).next().data[0].asnumpy()
    centred = iterator(pictures, mean_img=tmp_path / "mean").next().data[0].asnumpy()
    np.testing.assert_allclose(centred, plain - plain.mean(0), atol=1e-4)
    assert mx.nd.load(tmp_path / "mean")["mean_img"].shape == (3, 2, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"rand_crop": True},
        {"rand_mirror": True},
        {"random_resized_crop": True, "min_random_area": 0.3, "max_aspect_ratio": 0.3},
        {"brightness": 0.9, "contrast": 0.9, "saturation": 0.9},
        {"pca_noise": 2},
    ],
)
def test_a_random_augmentation_changes_images_within_their_range(pictures, options):
    random.seed(1)
    batches = iterator(pictures, batch_size=20, **options)
    images = batches.next().data[0].asnumpy()
    assert (images[:5] != images[5:].reshape(3, 5, 3, 2, 3)).any()
    assert 0 <= images.min() < images.max() <= 255


def test_an_option_is_refused_unless_it_has_no_effect(pictures):
    iterator(pictures, max_rotate_angle=0, max_random_scale=1.0, preprocess_threads=4)
    with pytest.raises(TypeError, match="Plait lacks max_rotate_angle"):
        iterator(pictures, max_rotate_angle=10)
    with pytest.raises(ValueError, match="uint8 cannot be normalised"):
        iterator(pictures, dtype="uint8", mean_r=1)
    with pytest.warns(UserWarning, match="ignores rand_crops"):
        iterator(pictures, rand_crops=True)


def test_text_files_may_start_with_a_byte_order_mark(pictures, tmp_path):
    files = {"b.idx": "7\t0\r\n", "b.lst": "7\t2.5\tunused.png\r\n", "b.csv": "1,2\r\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8-sig")
    paths = {"path_imgidx": tmp_path / "b.idx", "path_imglist": tmp_path / "b.lst"}
    images = mx.image.ImageIter(1, (3, 2, 2), path_imgrec=pictures[1], **paths)
    assert images.next().label[0].tolist() == [2.5]
    rows = mx.io.CSVIter(data_csv=tmp_path / "b.csv", data_shape=2, batch_size=1)
    assert rows.next().data[0].tolist() == [[1, 2]]


def test_the_tutorials_find_mnist_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="downloads nothing"):
        mx.test_utils.get_mnist()
    for part in ("train", "t10k"):
        for source, name in ("images.idx", "images-idx3"), ("labels.idx", "labels-idx1"):
            data = gzip.compress((RECORDED / source).read_bytes())
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(data)
    found = mx.test_utils.get_mnist()
    pixels = np.fromfile(RECORDED / "images.idx", "uint8", offset=16).reshape(5, 1, 2, 2)
    np.testing.assert_array_equal(found["train_data"], pixels / np.float32(255), strict=True)
    assert found["test_label"].tolist() == [0, 1, 2, 3, 4]
    name = "t10k-labels-idx1-ubyte.gz"
    assert mx.test_utils.download(f"mirror/{name}", dirname=".") == f"./{name}"
