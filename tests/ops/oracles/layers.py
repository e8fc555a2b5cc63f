"""The layers of neural networks, in training mode."""

import math

import numpy as np
from ops.oracles.registry import oracle, shaped_as_mxnet, wide

from plait import nd


def uniform_for(data, low, high, shape):
    """The generator has the seed that the operator had, so these are the numbers that it drew."""
    dtype = np.promote_types(data.dtype, np.float32)
    return nd.random.uniform(low, high, shape, dtype).asnumpy()


@oracle("Dropout", epsilons=1)
def dropout(data, p, axes):
    shape = np.array(data.shape, int)
    shape[list(axes)] = 1
    draws = uniform_for(data, 0, 1, tuple(shape))
    return (wide(data) * np.where(draws >= p, np.divide(1, 1 - p), 0)).astype(data.dtype)


@oracle("LeakyReLU")
def leaky_relu(data, gamma, act_type, slope, lower_bound, upper_bound):
    x, extra = wide(data), []
    if act_type == "prelu":
        slope = gamma[:, None]
    elif act_type == "rrelu":
        slope = uniform_for(data, lower_bound, upper_bound, data.shape)
        extra = [slope]
    if act_type == "gelu":
        result = x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2
    elif act_type == "selu":
        result = 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x))
    else:
        result = np.where(x > 0, x, slope * (np.expm1(x) if act_type == "elu" else x))
    return [each.astype(data.dtype) for each in (result, *extra)]


def statistics(x, axes):
    """The mean and the variance. Unlike NumPy's, those of no elements raise no warning."""
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.sum(axes, keepdims=True) / count
    return mean, np.square(x - mean).sum(axes, keepdims=True) / count


def along(axis, data, *vectors):
    return [np.moveaxis(wide(v).reshape(-1, *[1] * (data.ndim - 1)), 0, axis) for v in vectors]


@oracle("BatchNorm")
def batch_norm(
    data, gamma, beta, moving_mean, moving_var, eps, momentum, fix_gamma, use_global_stats,
    output_mean_var, axis,
):  # fmt: skip
    scale, shift, *moving = along(axis, data, gamma, beta, moving_mean, moving_var)
    learns = data.size and not use_global_stats
    others = tuple(at for at in range(data.ndim) if at != axis % data.ndim)
    mean, var = statistics(wide(data), others) if learns else moving
    result = (data - mean) / np.sqrt(var + eps) * (1 if fix_gamma else scale) + shift
    vectors = [mean, 1 / np.sqrt(var + eps)] * output_mean_var
    if learns:
        pairs = zip(moving, (mean, var), strict=True)
        vectors += [momentum * old + (1 - momentum) * new for old, new in pairs]
    return [result.astype(data.dtype), *(each.ravel().astype(gamma.dtype) for each in vectors)]


@oracle("LayerNorm")
def layer_norm(data, gamma, beta, axis, eps, output_mean_var):
    (mean, var), (scale, shift) = statistics(wide(data), (axis,)), along(axis, data, gamma, beta)
    deviation = np.sqrt(var + eps)
    results = [(data - mean) / deviation * scale + shift, *[mean, deviation] * output_mean_var]
    return [each.astype(data.dtype) for each in results]


@oracle("InstanceNorm")
def instance_norm(data, gamma, beta, eps):
    mean, var = statistics(wide(data), tuple(range(2, data.ndim)))
    scale, shift = along(1, data, gamma, beta)
    return ((data - mean) / np.sqrt(var + eps) * scale + shift).astype(data.dtype)


@oracle("L2Normalization")
def l2_normalization(data, eps, mode):
    first = 2 if mode == "spatial" else 1
    axes = 1 if mode == "channel" else tuple(range(first, data.ndim))
    return (data / np.sqrt(np.square(wide(data)).sum(axes, keepdims=True) + eps)).astype(data.dtype)


@oracle("interleaved_matmul_selfatt_qk", epsilons=8, cancels=True)
def attention_scores(queries_keys_values, heads):
    queries, keys, _ = projections(queries_keys_values, heads)
    scores = np.einsum("thc,shc->hts", queries, keys) / math.sqrt(keys.shape[-1])
    return scores.astype(queries_keys_values.dtype)


@oracle("interleaved_matmul_selfatt_valatt", epsilons=8, cancels=True)
def attended_values(queries_keys_values, attention, heads):
    values = np.einsum("hts,shc->thc", wide(attention), projections(queries_keys_values, heads)[2])
    return values.reshape(*queries_keys_values.shape[:2], -1).astype(attention.dtype)


def projections(data, heads):
    return np.moveaxis(wide(data).reshape(len(data), data.shape[1] * heads, 3, -1), 2, 0)


@oracle("div_sqrt_dim", epsilons=1)
def div_sqrt_dim(data):
    return (wide(data) / math.sqrt(data.shape[-1])).astype(data.dtype)


@oracle("Pooling")
def pooling(data, kernel, pool_type, pad, p_value, layout):
    """For the samples that are compositions: images, a stride of 1, and no padding counted."""
    images = wide(np.moveaxis(data, -1, 1) if layout == "NHWC" else data)
    padding = [(0, 0), (0, 0), *((each, each) for each in pad or (0, 0))]
    padded = np.pad(images, padding, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (2, 3))
    if pool_type == "avg":
        result = np.nanmean(windows, (-2, -1))
    else:
        result = np.nansum(windows**p_value, (-2, -1)) ** (1 / p_value)
    return (np.moveaxis(result, 1, -1) if layout == "NHWC" else result).astype(data.dtype)


@oracle("moments")
def moments(data, axes, keepdims):
    both = (each(wide(data), axes, keepdims=keepdims) for each in (np.mean, np.var))
    return [shaped_as_mxnet(each, data.dtype) for each in both]
