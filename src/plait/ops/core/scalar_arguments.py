"""The numbers that a task carries beside its arrays."""

import operator
from collections.abc import Callable
from typing import Any

from plait import _core
from plait.engine._context import Context
from plait.ops.core.plans import Scalar
from plait.ops.core.sizes import Deferred
from plait.ops.core.specs import Number, Spec

SCALAR_BYTES = 8


class ScalarArguments:
    """The scalars that a task carries, each in a cell of `SCALAR_BYTES`, or a complex128 in two."""

    def __init__(self, plan: _core.Plan, context: Context) -> None:
        self.context = context
        self.is_traced = isinstance(plan, _core.Template)
        self.make: Callable[..., Any] = Deferred if self.is_traced else operator.call
        """`make(function, *args)` calls a native function. In a trace, the template will."""
        self._plan = plan
        self._count = 0

    def add(self, scalar: Scalar) -> int:
        """Adds a cell for `scalar`, and returns its index."""
        source, dtype = scalar
        if isinstance(source, Number):
            self._plan.add_cell(source.position, dtype, 0)
        else:
            self._plan.add_cell(-1, dtype, source)
        index = self._count
        self._count += 2 if dtype.itemsize > SCALAR_BYTES else 1
        return index

    def spec(self, scalar: Scalar) -> Spec:
        """Adds a cell for `scalar`, and returns it as an array with no axes."""
        offset = self.add(scalar) * SCALAR_BYTES
        return Spec((), (), scalar.dtype, self.context, _core.SCALAR_SLOT, offset)
