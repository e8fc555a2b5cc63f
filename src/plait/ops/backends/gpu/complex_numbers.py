"""Indexing of complex arrays, as indexing of their real and imaginary parts."""

from plait import _core
from plait.ops.backends.gpu.indexing import IndexingSteps
from plait.ops.core.complex_numbers import pairs_of
from plait.ops.core.dtypes import complex64
from plait.ops.core.specs import Spec


class ComplexSteps(IndexingSteps):
    def gather(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.is_complex:
            offsets = offsets.view((*offsets.shape, 1), (*offsets.strides, 0))
            source, out = pairs_of(source), pairs_of(out)
        super().gather(source, offsets, out)

    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        for values, target in self.by_parts(self._separable(source), out):
            super().scatter(values, offsets, target)

    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        for values, target in self.by_parts(source, out):
            super().scatter_add(values, offsets, target)

    def _separable(self, data: Spec) -> Spec:
        """A kernel takes a scalar by its cell, and both parts of a complex64 are in one."""
        if data.slot != _core.SCALAR_SLOT or data.dtype != complex64:
            return data
        stored = self.scratch((), complex64)
        self.copy(data.view((), ()), stored)
        return stored.broadcast_to(data.shape)
