"""`jax.jit`, on source that was written for NumPy. The first call compiles, and is not timed."""

import jax
import jax.numpy as jnp
import numpy as np
from porting import ported

jax.config.update("jax_enable_x64", True)

from_numpy, to_numpy = jnp.asarray, np.asarray


def port(path, name):
    function = jax.jit(ported(path, name, "jax.numpy"))
    return lambda *inputs: jax.block_until_ready(function(*inputs))
