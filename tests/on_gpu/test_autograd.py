"""The autograd tests again, with their arrays on a GPU."""

from autograd import test_autograd, test_autograd_function, test_autograd_writes

import plait as mx
from plait import autograd

HOST_ONLY = {
    # The graph is the same on every device, and 300,000 simulated launches take a minute.
    "test_a_deep_graph_neither_recurses_nor_leaks",
    # These share memory with NumPy.
    "test_a_write_that_another_array_would_miss_is_refused",
    "test_an_imported_array_with_gaps_is_written_only_as_a_whole",
}

for module in (test_autograd, test_autograd_function, test_autograd_writes):
    globals().update(
        (name, test)
        for name, test in vars(module).items()
        if name.startswith("test_") and name not in HOST_ONLY
    )


def test_gradients_from_every_device_add_up_on_the_variables(devices):
    contexts = [mx.cpu(), *devices]
    for home in contexts:
        x = test_autograd.variable([1, 2], ctx=home)
        with autograd.record():
            heads = [x.as_in_context(each) * x.as_in_context(each) for each in contexts]
        autograd.backward(heads)
        assert x.grad.context == home
        assert x.grad.tolist() == [2 * len(contexts), 4 * len(contexts)]
