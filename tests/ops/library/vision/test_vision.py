"""Resizing, regions, boxes and pictures: refusals, and values that the recording cannot hold."""

import numpy as np
import pytest
from checks import assert_holds, numbered, raises
from ops.library.nn.test_layers import ones, with_gradients

from plait import nd

contrib = nd.contrib


def nearest(*images, **options):
    return nd.UpSampling(*images, scale=2, sample_type="nearest", **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: nearest(x[0]), "(batch, channels, height, width)"),
        (lambda x: nearest(x, ones(1, 2, 4, 4)), "cannot be enlarged"),
        (lambda x: nearest(x, ones(1, 1, 3, 3), multi_input_mode="sum"), "cannot be enlarged"),
        (lambda x: nd.UpSampling(x, scale=2, sample_type="bilinear"), "and a weight"),
        (lambda x: contrib.BilinearResize2D(x, scale_height=0.1), "resized to (0, 1)"),
        (lambda x: contrib.BilinearResize2D(x, scale_width=np.inf), "scale_width"),
        (lambda x: contrib.BilinearResize2D(x, x), "only for mode='like'"),
        (lambda x: contrib.AdaptiveAvgPooling2D(x, (1, 2, 3)), "output_size"),
        (lambda x: nd.ROIPooling(x, ones(1, 4), (2, 2), 1), "rois must be"),
        (lambda x: nd.ROIPooling(x, ones(1, 5), (2, 0), 1), "pooled_size"),
        (lambda x: nd.ROIPooling(x, ones(1, 5), (2, 2), np.nan), "spatial_scale"),
        (lambda x: contrib.ROIAlign(x, ones(1, 5), (2, 2), 1, 10**9), "sample_ratio"),
        (lambda x: contrib.ROIAlign(x, ones(1, 5), (2, 2), 1, 2, True), "2 channels"),
        (lambda x: contrib.box_iou(ones(2, 4), x), "rhs needs a last axis of size 4"),
        (lambda x: contrib.box_nms(ones(2, 5)), "coord_start=2 needs 6 columns"),
        (lambda x: contrib.box_nms(ones(2, 6), id_index=6), "id_index=6"),
        (lambda x: nd.image.to_tensor(x[0, 0]), "(height, width, channels)"),
        (lambda x: nd.image.normalize(x, (1, 2, 3)), "mean needs 1 number or 2"),
    ],
)
def test_bad_calls_are_refused_with_the_cause(call, cause):
    with raises(ValueError, cause):
        call(ones(1, 2, 3, 3))


@pytest.mark.parametrize(
    "resize",
    [contrib.AdaptiveAvgPooling2D, lambda x, size: contrib.BilinearResize2D(x, None, *size)],
)
def test_resizing_keeps_a_nan_in_its_corner(resize):
    image = ones(1, 1, 9, 9)
    image[0, 0, 0, 0] = np.nan
    assert np.argwhere(np.isnan(resize(image, (4, 5)).asnumpy())).tolist() == [[0, 0, 0, 0]]


@pytest.mark.parametrize("pool", [nd.ROIPooling, contrib.ROIAlign])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_wild_regions_give_zeros_and_spare_the_others(pool, dtype):
    huge = np.finfo(dtype).max
    rois = [[image, 0, 0, 2, 2] for image in (-1, 2, huge, np.inf, np.nan)]
    rois += [[0, 0, 0, bad, 2] for bad in (np.nan, np.inf, -np.inf)]
    rois += [[0, -huge, 0, huge, 2], [0, 1e30, 1e30, 2e30, 2e30], [1, 0, 0, 2, 2]]

    def run(rois):
        rois = nd.array(rois, dtype=dtype)
        return with_gradients(lambda x: pool(x, rois, (2, 2), 1), numbered(2, 3, 4, 4)[0])

    (result, gradient), (alone, its_gradient) = run(rois), run(rois[-1:])
    assert not result[:-1].asnumpy().any()
    assert_holds(result[-1:], alone.asnumpy())
    assert_holds(gradient, its_gradient.asnumpy())


@pytest.mark.parametrize("side", [1e9, 1e18, 1e38])
def test_a_vast_region_costs_no_more_than_its_image(side):
    image, rois = numbered(1, 1, 4, 4)[0], nd.array([[0, 0, 0, side, side]])
    assert_holds(nd.ROIPooling(image, rois, (2, 2), 1), [[[[15, 0], [0, 0]]]])
    # Of side**2 samples, 16 meet the image: at 0.5, 1.5, 2.5 and 3 along each axis.
    mean = contrib.ROIAlign(image, rois, (1, 1), 1).item()
    assert mean == pytest.approx(150 / side**2, rel=1e-5, abs=1e-44)


def test_roi_pooling_finds_the_maximum_of_bins_of_many_pixels(rng):
    image = rng.permutation(2 * 20 * 30).reshape(1, 2, 20, 30).astype("float32")
    rois = [[0, 0, 0, 29, 19], [0, 3, 2, 9, 4]]
    expected = [
        image[0, :, y1 : y2 + 1, x1 : x2 + 1].max((1, 2), keepdims=True)
        for _, x1, y1, x2, y2 in rois
    ]
    assert_holds(nd.ROIPooling(nd.array(image), nd.array(rois), (1, 1), 1), expected)


def test_box_nms_drops_a_nan_score_and_lets_a_nan_box_suppress_nothing():
    rows = [[0, np.nan, 0, 0, 1, 1], [0, 0.5, 0, 0, 1, 1], [0, 0.9, np.nan, 0, np.inf, 1]]
    assert_holds(contrib.box_nms(nd.array(rows)), [rows[2], rows[1], [-1] * 6])


def test_box_nms_converts_boxes_that_start_outside_the_image():
    rows = nd.array([[0, 0.5, -1, 2, 3, 4]])
    assert_holds(contrib.box_nms(rows, out_format="center"), [[0, 0.5, 1, 3, 4, 2]])
