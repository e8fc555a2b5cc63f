"""The base classes of cells."""

from collections.abc import Callable
from typing import Any

from plait import ndarray as nd
from plait._upper._host import as_current
from plait._upper.gluon.block import Block, HybridBlock
from plait._upper.gluon.parameter import ParameterDict
from plait._upper.gluon.rnn._timeline import Timeline
from plait.engine._errors import PlaitError

Creator = Callable[..., Any]
StateInfo = list[dict[str, Any]]


def new_state(func: Creator, name: str, info: dict[str, Any] | None, options: Any) -> Any:
    """Calls `func` with a state's name and shape. In np mode, an array gets the class of `np`."""
    described = {key: value for key, value in (info or {}).items() if key != "__layout__"}
    state = func(name=name, **(described | options))
    return as_current(state) if isinstance(state, nd.NDArray) else state


class RecurrentCell(Block):
    """One step of a recurrent network. `cell(input, states)` gives the output and new states."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Forget the steps so far, before a new sequence."""
        self._counter = self._init_counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape and the layout of each state."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_info")

    def begin_state(
        self, batch_size: int = 0, func: Creator = nd.zeros, **kwargs: Any
    ) -> list[Any]:
        """The states before the first step, each made by `func` with `kwargs`, such as `ctx`."""
        if self._modified:
            raise PlaitError(f"{self.name} is inside a modifier cell. Call that one instead")
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            name = f"{self.prefix}begin_state_{self._init_counter}"
            states.append(new_state(func, name, info, kwargs))
        return states

    def unroll(
        self,
        length: int | None,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        """Runs `length` steps, and returns the outputs and the last states.

        `inputs` has the axes of `layout`, or is a list of steps. `merge_outputs` chooses which the
        outputs are, and None leaves that to the cell. Beyond each sequence's `valid_length`, the
        outputs are zero and the states do not change.
        """
        self.reset()
        timeline = Timeline(length, inputs, layout, valid_length)
        states = timeline.first_states(self, begin_state)
        outputs, states = self._unroll(timeline, inputs, states, layout, merge_outputs)
        return timeline.arranged(outputs, merge_outputs), states

    def _unroll(
        self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None
    ) -> tuple[Any, Any]:
        outputs, history = [], []
        for step in timeline.arranged(inputs, False):
            output, states = self(step, states)
            outputs.append(output)
            history.append(states)
        if timeline.lengths is None:
            return outputs, states
        return timeline.masked(timeline.arranged(outputs, True)), timeline.last(history)

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Applies an activation that is given by its name, or as a block or a function."""
        if isinstance(activation, str):
            return F.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs)

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward(F, input, states, ...)`."""
