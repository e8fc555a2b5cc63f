"""The table that `Block.summary` prints."""

import math
from contextlib import ExitStack
from typing import Any

from plait._upper.gluon._nesting import leaves
from plait._upper.symbol import Symbol


def summarise(network: Any, inputs: tuple[Any, ...]) -> str:
    rows = [("Input", _shapes(inputs), 0)]
    used: list[Any] = []
    blocks: list[Any] = []

    def add_row(block: Any, inputs: Any, output: Any) -> None:
        if any(isinstance(leaf, Symbol) for leaf in leaves(output)):
            return  # it was only traced, to find deferred shapes
        own = list(block.params.values())
        used.extend(own)
        rows.append((f"{type(block).__name__}-{len(rows)}", _shapes(output), _count(own)))

    network.apply(blocks.append)
    with ExitStack() as stack:
        for block in dict.fromkeys(blocks):
            if getattr(block, "_active", False):  # a graph would not call its children's hooks
                stack.callback(setattr, block, "_active", True)
                block._active = False
            if not getattr(block, "_is_sequence", False):
                stack.enter_context(block.register_forward_hook(add_row))
        network(*inputs)

    total, unique = _count(used), _count(list(set(used)))
    trainable = _count([parameter for parameter in used if parameter.grad_req != "null"])
    line = "{:>20}  {:>42} {:>15}".format
    return "\n".join(
        [
            "-" * 80,
            line("Layer (type)", "Output Shape", "Param #"),
            "=" * 80,
            *(line(*row) for row in rows),
            "=" * 80,
            f"Parameters in the forward pass, counting each use: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * 80,
        ]
    )


def _shapes(value: Any) -> str:
    return ", ".join(str(getattr(leaf, "shape", leaf)) for leaf in leaves(value))


def _count(parameters: list[Any]) -> int:
    return sum(math.prod(parameter._shape or [0]) for parameter in parameters)
