"""PyTorch on the CPU."""

import torch
from workloads import ADDS, BEST, HEAT, LINKS, PASSES, PEAKS, RATE, STEPS

from_numpy = torch.tensor


def to_numpy(tensor):
    return tensor.detach().numpy()


def adds(a, b):
    for _ in range(ADDS):
        a = a + b
    return [a]


def peaks(heat, k):
    batch, classes, _, width = heat.shape
    scores, at = heat.flatten(2).topk(k)
    b = torch.arange(batch).repeat_interleave(classes * k)
    c = torch.arange(classes).repeat_interleave(k).repeat(batch)
    index = torch.cat([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
    return scores, heat[tuple(index)].reshape(batch, classes, k)


def pipeline(last):
    for _ in range(PASSES - 1):
        peaks(torch.empty(HEAT).uniform_(0, 10), PEAKS)
    return peaks(last, PEAKS)


def chains(*xs):
    results = []
    for x in xs:
        y = x
        for _ in range(LINKS):
            y = torch.tanh(y * 0.9 + x)
        results.append(y)
    return results


def sgd(x, target, *initial):
    w1, b1, w2, b2 = weights = [each.clone().requires_grad_() for each in initial]
    for _ in range(STEPS):
        error = torch.tanh(x @ w1 + b1) @ w2 + b2 - target
        error.square().mean().backward()
        with torch.no_grad():
            for weight in weights:
                weight.sub_(weight.grad, alpha=RATE)
                weight.grad = None
    return weights


def topk(x):
    return x.topk(BEST)[:1]


def gather_nd(x, indices):
    return [x[indices[0], indices[1]]]


def softmax(x):
    return [x.softmax(1)]


def softrelu(x):
    return [torch.nn.functional.softplus(x)]


def sigmoid(x):
    return [x.sigmoid()]


def tanh(x):
    return [x.tanh()]


def add(a, b):
    return [a + b]


def sum_columns(x):
    return [x.sum(0)]


def sum_rows(x):
    return [x.sum(1)]


def dot(a, b):
    return [a @ b]
