"""The face that the rules of `plait.np` are declared in."""

from plait.np._array import ndarray
from plait.np.rules.adapting import with_real_inputs
from plait.ops.core.declaration import Face

# A rule writes to `out` itself, since NumPy casts and broadcasts the result on the way.
NP = Face(prefix="np.", adds_out=False, array_class=ndarray, finish_plan=with_real_inputs)
