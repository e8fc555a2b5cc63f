"""The model zoo of Plait or of MXNet, hybridized or as a Module."""

import os

from network_cases import parameter_values
from peers.mxnet_style import finished, from_numpy, library, to_numpy

__all__ = ["from_numpy", "network", "to_numpy"]


def network(name, shape):
    net = library.gluon.model_zoo.vision.get_model(name)
    net.initialize("zeros")
    net(library.nd.zeros((1, *shape[1:]))).wait_to_read()  # which decides the parameters' shapes
    parameters = net.collect_params()
    values = parameter_values((key, each.shape) for key, each in parameters.items())
    for parameter, value in zip(parameters.values(), values, strict=True):
        parameter.set_data(from_numpy(value))
    if os.environ.get("RUNNER") != "module":
        net.hybridize(static_alloc=True, static_shape=True)
        return lambda x: finished(net(x))

    symbol = net(library.sym.var("data"))
    module = library.mod.Module(symbol, label_names=None)
    module.bind([("data", shape)], for_training=False)
    arguments = {key: each.data() for key, each in parameters.items()}
    states = {key: arguments.pop(key) for key in symbol.list_auxiliary_states()}
    module.set_params(arguments, states)

    def run(x):
        module.forward(library.io.DataBatch([x]), is_train=False)
        return finished(*module.get_outputs())

    return run
