"""The steps of neural network layers. `Steps` includes them, and `layers.py` has default bodies."""

from abc import ABC, abstractmethod

from plait.ops.core.cells import Recurrence, RecurrenceGradients
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.windows import Convolution, Epilogue, Window


class AbstractLayerSteps(ABC):
    # The arrays of these three are (batch, channels, ...), of one floating dtype, and may be empty.
    # The inputs have any strides, and `out` is contiguous and overlaps none of them. The window is
    # not dilated. `pooling.py` has default bodies to inherit.

    @abstractmethod
    def max_pool(self, window: Window, data: Spec, out: Spec) -> None:
        """The maximum of each window and of the dtype's lowest finite number, leaving out NaN."""

    @abstractmethod
    def pool(
        self, window: Window, kind: str, values: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        """The "sum" or "avg" of each window, or its "avg_inside", which does not count padding.

        With "max" it takes the value at the *winner*: the window's first maximum in `maxima_of`,
        leaving out NaN and minus infinity. It gives 0 if there is none.
        """

    @abstractmethod
    def unpool(
        self, window: Window, kind: str, head: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        """The transpose of `pool`."""

    # The arrays of these three are contiguous, not empty, and all float32 or all float64. `data`,
    # `head` and `out` are (outer, channels, inner), and a vector has an element for each channel.
    # No output overlaps an input. `normalising.py` has default bodies to inherit.

    @abstractmethod
    def normalise(
        self,
        data: Spec,
        axes: Shape,
        eps: float,
        gamma: Spec,
        beta: Spec,
        out: Spec,
        statistics: Spec,
    ) -> None:
        """`(data - mean) / sqrt(var + eps) * gamma + beta`, over the `axes` (0, 2), (1,) or (2,).

        `statistics` is four arrays with those axes collapsed: the mean, the mean of `data - mean`,
        which makes up for its rounding, `1 / sqrt(var + eps)` and `var`. Constant data gives
        exactly `beta`, and squares are added up in float64.
        """

    @abstractmethod
    def normalise_backward(
        self,
        head: Spec,
        data: Spec,
        axes: Shape,
        gamma: Spec,
        statistics: Spec,
        out: Spec,
        of_gamma: Spec,
        of_beta: Spec,
    ) -> None:
        """The gradients of `normalise`. That of the data goes to `out`."""

    @abstractmethod
    def rescale(self, data: Spec, mean: Spec, scale: Spec, shift: Spec, out: Spec) -> None:
        """`(data - mean) * scale + shift`, for three vectors."""

    # `cells.py` has the arrays and the equations of these four. The first two have default bodies
    # in `recurring.py`, which emit a matrix product and one of the others for each time.

    @abstractmethod
    def recur(self, run: Recurrence, fed: Spec, bias: Spec) -> None:
        """Writes `run.states` and `run.kept`.

        `fed` is the input's share of the gates, (time, batch, gates * size). The state's share is
        `state @ run.weight.T + bias`.
        """

    @abstractmethod
    def recur_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        """Writes all of `gradients` but the head."""

    @abstractmethod
    def recurrent_cell(self, run: Recurrence, fed: Spec, own: Spec, bias: Spec) -> None:
        """`recur` for one time, given `state @ run.weight.T` in `own`, which it may overwrite."""

    @abstractmethod
    def recurrent_cell_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        """`recur_backward` for one time, except for the product `gradients.own @ run.weight`.

        That is all of the state's gradient, but for a GRU. Only a GRU writes `gradients.state`.
        """

    # The arrays of these three have the shapes that `layer` gives, which may be empty, and one
    # floating dtype. The inputs have any strides, and `out` is contiguous and overlaps none of
    # them. Sums of float16 are made in float32. `convolving.py` has default bodies to inherit.

    @abstractmethod
    def convolve(
        self, layer: Convolution, data: Spec, weight: Spec, epilogue: Epilogue, out: Spec
    ) -> None:
        """Slides the filters over `data`, which is padded with zeros, and applies `epilogue`."""

    @abstractmethod
    def convolve_backward_data(
        self, layer: Convolution, head: Spec, weight: Spec, bias: Spec | None, out: Spec
    ) -> None:
        """The gradient of the data. `Deconvolution` adds a `bias` to each of its channels."""

    @abstractmethod
    def convolve_backward_weight(
        self, layer: Convolution, data: Spec, head: Spec, out: Spec
    ) -> None:
        """The gradient of the weight."""
