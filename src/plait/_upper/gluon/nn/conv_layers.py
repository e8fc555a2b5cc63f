"""Convolution, pooling and padding layers.

A size may be one number for all spatial axes. `in_channels=0` is taken from the first input.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.nn.activations import Activation
from plait.engine._errors import ArgumentError

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "ReflectionPad2D",
]

_Sizes = int | Sequence[int]


class _Spatial(HybridBlock):
    _rank: ClassVar[int]

    def _sizes(self, name: str, sizes: Any) -> tuple[int, ...]:
        found = tuple(map(int, [sizes] * self._rank if isinstance(sizes, Integral) else sizes))
        if len(found) != self._rank:
            raise ArgumentError(
                f"{type(self).__name__}: {name} must be a number or {self._rank} of them, "
                f"not {sizes}"
            )
        return found

    def _layout(self, layout: str | None) -> str:
        axes = "DHW"[-self._rank :]
        if layout not in (None, f"NC{axes}", f"N{axes}C"):
            raise ArgumentError(
                f"{type(self).__name__}: layout must be NC{axes} or N{axes}C, not {layout!r}"
            )
        return layout or f"NC{axes}"


class _Conv(_Spatial):
    _op_name = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: _Sizes,
        strides: _Sizes = 1,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if groups < 1 or channels % groups or in_channels % groups:
            raise ArgumentError(
                f"{type(self).__name__}: {groups} groups do not divide both {in_channels} input "
                f"channels and {channels} output channels"
            )
        kernel, layout = self._sizes("kernel_size", kernel_size), self._layout(layout)
        self._channels, self._in_channels = channels, in_channels
        self._kwargs: dict[str, Any] = {
            "kernel": kernel,
            "stride": self._sizes("strides", strides),
            "dilate": self._sizes("dilation", dilation),
            "pad": self._sizes("padding", padding),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": layout,
        }
        transposed = self._op_name == "Deconvolution"
        whole, grouped = (in_channels, channels) if transposed else (channels, in_channels)
        shape = [whole, *kernel]
        shape.insert(layout.index("C"), grouped // groups)

        def get(name: str, shape: _Sizes, init: Any) -> Any:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        self.weight = get("weight", shape, weight_initializer)
        self.bias = get("bias", channels, bias_initializer) if use_bias else None
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _alias(self) -> str:
        return "conv"

    def _settings(self) -> str:
        options, shape = self._kwargs, self.weight.shape
        inputs = shape[options["layout"].index("C")] * options["num_group"]
        inputs = shape[0] if self._op_name == "Deconvolution" else inputs
        parts = [
            f"{inputs or None} -> {self._channels}",
            f"kernel_size={options['kernel']}, stride={options['stride']}",
            any(options["pad"]) and f"padding={options['pad']}",
            max(options["dilate"]) > 1 and f"dilation={options['dilate']}",
            options["num_group"] > 1 and f"groups={options['num_group']}",
            self.bias is None and "bias=False",
            self.act,
        ]
        return ", ".join(str(part) for part in parts if part)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)


class _ConvTranspose(_Conv):
    _op_name = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: _Sizes,
        strides: _Sizes = 1,
        padding: _Sizes = 0,
        output_padding: _Sizes = 0,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """The arguments after `output_padding` are those of a convolution, from `dilation` on."""
        super().__init__(channels, kernel_size, strides, padding, *args, **kwargs)
        self.outpad = self._kwargs["adj"] = self._sizes("output_padding", output_padding)


class _Pooling(_Spatial):
    _type: ClassVar[str]

    def __init__(
        self,
        pool_size: _Sizes,
        strides: _Sizes | None,
        padding: _Sizes,
        ceil_mode: bool,
        layout: str | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {
            "kernel": self._sizes("pool_size", pool_size),
            "stride": self._sizes("strides", pool_size if strides is None else strides),
            "pad": self._sizes("padding", padding),
            "global_pool": False,
            "pool_type": self._type,
            "layout": self._layout(layout),
            "pooling_convention": "full" if ceil_mode else "valid",
        }

    def _alias(self) -> str:
        return "pool"

    def _settings(self) -> str:
        return (
            "size={kernel}, stride={stride}, padding={pad}, ceil_mode={0}, "
            "global_pool={global_pool}, pool_type={pool_type}, layout={layout}"
        ).format(self._kwargs["pooling_convention"] == "full", **self._kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)


class _MaxPool(_Pooling):
    _type = "max"

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, **kwargs)


class _AvgPool(_Pooling):
    _type = "avg"

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, **kwargs)
        self._kwargs["count_include_pad"] = count_include_pad


class _GlobalPool(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, layout, **kwargs)
        self._kwargs["global_pool"] = True


class Conv1D(_Conv):
    """Convolution of (batch, channels, width)."""

    _rank = 1


class Conv2D(_Conv):
    """Convolution of (batch, channels, height, width)."""

    _rank = 2


class Conv3D(_Conv):
    """Convolution of (batch, channels, depth, height, width)."""

    _rank = 3


class Conv1DTranspose(_ConvTranspose):
    """Transposed convolution of (batch, channels, width)."""

    _rank = 1


class Conv2DTranspose(_ConvTranspose):
    """Transposed convolution of (batch, channels, height, width)."""

    _rank = 2


class Conv3DTranspose(_ConvTranspose):
    """Transposed convolution of (batch, channels, depth, height, width)."""

    _rank = 3


class MaxPool1D(_MaxPool):
    """The maximum of each window of (batch, channels, width)."""

    _rank = 1


class MaxPool2D(_MaxPool):
    """The maximum of each window of (batch, channels, height, width)."""

    _rank = 2


class MaxPool3D(_MaxPool):
    """The maximum of each window of (batch, channels, depth, height, width)."""

    _rank = 3

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class AvgPool1D(_AvgPool):
    """The mean of each window of (batch, channels, width)."""

    _rank = 1

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs
        )


class AvgPool2D(_AvgPool):
    """The mean of each window of (batch, channels, height, width)."""

    _rank = 2


class AvgPool3D(_AvgPool):
    """The mean of each window of (batch, channels, depth, height, width)."""

    _rank = 3


class GlobalMaxPool1D(_GlobalPool):
    """The maximum of each channel of (batch, channels, width)."""

    _rank, _type = 1, "max"


class GlobalMaxPool2D(_GlobalPool):
    """The maximum of each channel of (batch, channels, height, width)."""

    _rank, _type = 2, "max"


class GlobalMaxPool3D(_GlobalPool):
    """The maximum of each channel of (batch, channels, depth, height, width)."""

    _rank, _type = 3, "max"


class GlobalAvgPool1D(_GlobalPool):
    """The mean of each channel of (batch, channels, width)."""

    _rank, _type = 1, "avg"


class GlobalAvgPool2D(_GlobalPool):
    """The mean of each channel of (batch, channels, height, width)."""

    _rank, _type = 2, "avg"


class GlobalAvgPool3D(_GlobalPool):
    """The mean of each channel of (batch, channels, depth, height, width)."""

    _rank, _type = 3, "avg"


class ReflectionPad2D(HybridBlock):
    """Pads images with their mirror images. `padding` is one width, or all eight of `nd.pad`."""

    def __init__(self, padding: _Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = padding if isinstance(padding, Sequence) else (0,) * 4 + (padding,) * 4

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
