"""Image classifiers. With `pretrained=True`, each loads its weights from the folder `root`."""

import re as _re
import typing as _typing

from plait._upper.gluon.model_zoo.vision import (
    _alexnet,
    _common,
    densenet,
    inception,
    mobilenet,
    resnet,
    squeezenet,
    vgg,
)
from plait._upper.gluon.model_zoo.vision._alexnet import *
from plait._upper.gluon.model_zoo.vision.densenet import *
from plait._upper.gluon.model_zoo.vision.inception import *
from plait._upper.gluon.model_zoo.vision.mobilenet import *
from plait._upper.gluon.model_zoo.vision.resnet import *
from plait._upper.gluon.model_zoo.vision.squeezenet import *
from plait._upper.gluon.model_zoo.vision.vgg import *

__all__ = ["get_model"]
__all__ += _alexnet.__all__
__all__ += densenet.__all__
__all__ += inception.__all__
__all__ += mobilenet.__all__
__all__ += resnet.__all__
__all__ += squeezenet.__all__
__all__ += vgg.__all__

_MODELS = {
    _re.sub(r"([01])_(\d)", r"\1.\2", name).replace("net_v2", "netv2").replace("n_v3", "nv3"): name
    for name in __all__
    if name.islower() and not name.startswith("get_")
}


def get_model(name: str, **kwargs: _typing.Any) -> _typing.Any:
    """The network with a name such as "resnet18_v1", "squeezenet1.1" or "mobilenetv2_0.5"."""
    return globals()[_common.chosen("The model's name", name.lower(), _MODELS)](**kwargs)
