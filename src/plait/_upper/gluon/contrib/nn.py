"""Parallel branches, pixel shuffles, and variants of the usual layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from plait import autograd
from plait import ndarray as nd
from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.nn import BatchNorm, Embedding, HybridSequential, Sequential
from plait._upper.gluon.parameter import ParameterDict
from plait.engine._errors import ArgumentError, UnsupportedError

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Sequential):
    """Gives the input to each of its blocks, and joins their outputs along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty(self) -> "Concurrent":
        return Concurrent(self.axis, self.prefix)

    def forward(self, x: Any, *args: Any) -> Any:
        joined = nd.concat(*(block(x, *args) for block in self), dim=self.axis)
        return joined if isinstance(x, nd.NDArray) else joined.as_np_ndarray()


class HybridConcurrent(HybridSequential):
    """`Concurrent`, for hybrid blocks."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty(self) -> "HybridConcurrent":
        return HybridConcurrent(self.axis, self.prefix)

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return F.concat(*(block(x, *args) for block in self), dim=self.axis)


class Identity(HybridBlock):
    """Returns its input."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SparseEmbedding(Embedding):
    """`nn.Embedding`. Its weight and gradient are dense."""


class SyncBatchNorm(BatchNorm):
    """`nn.BatchNorm`. Training on several devices is refused, since it would not join them."""

    def __init__(
        self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """The arguments after `num_devices` are those of `BatchNorm`, from `momentum` on."""
        super().__init__(1, *args, in_channels=in_channels, **kwargs)  # type: ignore[misc]

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        uses_batch = autograd.is_training() and not self._kwargs["use_global_stats"]
        if uses_batch and len(self.gamma._ctx_list) > 1:
            raise UnsupportedError(
                f"{self.name}: Plait does not join statistics across devices. Train on one "
                "device, or use nn.BatchNorm, which normalises each device's part of the batch"
            )
        return super().hybrid_forward(F, x, *args, **kwargs)


class _PixelShuffle(HybridBlock):
    _rank: ClassVar[int]

    def __init__(self, factor: int | Sequence[int]) -> None:
        super().__init__()
        self._factors = tuple(factor) if isinstance(factor, Sequence) else (factor,) * self._rank
        if len(self._factors) != self._rank:
            raise ArgumentError(f"{type(self).__name__} takes {self._rank} factors, not {factor}")

    def _settings(self) -> str:
        return str(self._factors)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """Splits each factor off the channels, last first, and merges it into its own axis."""
        rank = self._rank
        for axis, factor in reversed(list(enumerate(self._factors))):
            x = F.reshape(x, shape=(0, -4, -1, factor, -2))
            x = F.transpose(x, axes=(0, 1, *range(3, axis + 4), 2, *range(axis + 4, rank + 3)))
            x = F.reshape(x, shape=(0,) * (axis + 2) + (-3,) + (0,) * (rank - axis - 1))
        return x


class PixelShuffle1D(_PixelShuffle):
    """Rearranges (N, C * f, W) into (N, C, W * f)."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Rearranges (N, C * f1 * f2, H, W) into (N, C, H * f1, W * f2)."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Rearranges (N, C * f1 * f2 * f3, D, H, W) into (N, C, D * f1, H * f2, W * f3)."""

    _rank = 3
