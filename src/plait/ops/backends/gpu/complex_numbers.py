"""Steps on complex arrays, as steps on their real and imaginary parts. No kernel knows complex."""

from plait import _core
from plait.ops.backends.gpu.indexing import IndexingSteps
from plait.ops.backends.gpu.mapping import MappingSteps
from plait.ops.core.complex_numbers import pairs_of, parts_of
from plait.ops.core.dtypes import complex64
from plait.ops.core.specs import Spec


class ComplexSteps(MappingSteps, IndexingSteps):
    def copy(self, source: Spec, out: Spec) -> None:
        source = self._separable(source)
        if source.is_complex and out.is_complex:
            for views in _real_views(source, out):
                super().copy(*views)
        elif out.is_complex:
            real, imaginary = parts_of(out)
            super().copy(source, real)
            self.clear(imaginary)
        elif source.is_complex:
            self.copy_truth(source, out)
        else:
            super().copy(source, out)

    def elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if not out.is_complex:
            super().elementwise(function, inputs, out)
        else:
            assert function == "add"
            for *views, part in _real_views(*map(self._separable, inputs), out):
                super().elementwise(function, tuple(views), part)

    def select(self, mask: Spec, x: Spec, y: Spec, out: Spec) -> None:
        if not out.is_complex:
            super().select(mask, x, y, out)
            return
        mask = self.copy_of(mask, parts_of(out)[0].dtype)
        x, y = self._separable(x), self._separable(y)
        for *branches, part in zip(*map(parts_of, (x, y, out)), strict=True):
            self.elementwise("where", (mask, *branches), part)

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
        super().copy(data.view((), ()), stored)
        return stored.broadcast_to(data.shape)


def _real_views(*arrays: Spec) -> list[tuple[Spec, ...]]:
    """The operands of one launch, or of two if there is a scalar, since a kernel takes one real."""
    if any(each.slot == _core.SCALAR_SLOT for each in arrays):
        return list(zip(*map(parts_of, arrays), strict=True))
    return [tuple(map(pairs_of, arrays))]
