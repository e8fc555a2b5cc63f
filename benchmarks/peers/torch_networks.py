"""The architectures of Gluon's model zoo in PyTorch, with their parameters in the same order."""

import torch
from network_cases import parameter_values
from peers.with_torch import from_numpy, to_numpy
from torch import nn

__all__ = ["from_numpy", "network", "to_numpy"]


class Sum(nn.ModuleList):
    def forward(self, x):
        return self[0](x).add_(self[1](x))


class Concatenation(nn.ModuleList):
    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


def normalised(inputs, outputs, size=1, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def rectified(inputs, outputs, size=1, **options):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, **options), nn.ReLU(True))


def resnet18():
    yield from (normalised(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    inputs = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // inputs
        first, second = normalised(inputs, width, 3, stride), normalised(width, width, 3)
        shortcut = nn.Identity() if stride == 1 else normalised(inputs, width, 1, stride)
        yield from (Sum([nn.Sequential(first, nn.ReLU(True), second), shortcut]), nn.ReLU(True))
        inputs = width
    yield from (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def mobilenet_v2():
    yield from (normalised(3, 32, 3, 2), nn.ReLU6(True))
    inputs = 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for width, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            wide = inputs * (1 if width == 16 else 6)
            body = nn.Sequential(
                normalised(inputs, wide),
                nn.ReLU6(True),
                normalised(wide, wide, 3, stride, wide),
                nn.ReLU6(True),
                normalised(wide, width),
            )
            yield Sum([body, nn.Identity()]) if inputs == width else body
            inputs = width
    yield from (normalised(320, 1280), nn.ReLU6(True), nn.AdaptiveAvgPool2d(1))
    yield from (nn.Conv2d(1280, 1000, 1, bias=False), nn.Flatten())


def squeezenet():
    yield rectified(3, 64, 3, stride=2)
    inputs = 64
    for widths in (16, 16), (32, 32), (48, 48, 64, 64):
        yield nn.MaxPool2d(3, 2, ceil_mode=True)
        for width in widths:
            yield rectified(inputs, width)
            yield Concatenation(rectified(width, 4 * width, n, padding=n // 2) for n in (1, 3))
            inputs = 8 * width
    yield from (rectified(512, 1000), nn.AvgPool2d(13), nn.Flatten())


LAYERS = {"resnet18_v1": resnet18, "mobilenetv2_1.0": mobilenet_v2, "squeezenet1.1": squeezenet}


def network(name, shape):
    net = nn.Sequential(*LAYERS[name]()).eval()
    state = {key: each for key, each in net.state_dict().items() if each.is_floating_point()}
    values = parameter_values((key, tuple(each.shape)) for key, each in state.items())
    for tensor, value in zip(state.values(), values, strict=True):
        tensor.copy_(from_numpy(value))

    @torch.inference_mode()
    def run(x):
        return [net(x)]

    return run
