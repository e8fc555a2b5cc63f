"""Runs a rule once more with Sizes, to get a template that makes its plan for other sizes."""

from collections.abc import Callable, Sequence
from typing import Any

from plait import _core
from plait.engine._errors import PlaitError
from plait.ops.core.sizes import Trace


def trace_rule(
    plan: Callable[[_core.Template, list[Any]], object], sizes: Sequence[int]
) -> _core.Template | None:
    """`plan` runs the planner on a call that has just been planned. Returns a template, or None."""
    template = _core.Template()
    trace = Trace(template)
    try:
        if plan(template, trace.inputs(sizes)) is not template:
            return None
    except (PlaitError, TypeError, ValueError, AttributeError):  # it needs a real int somewhere
        return None
    # A composition is Python code, which serves other sizes only if it has kept none of these.
    return None if template.is_composition and trace.is_remembered() else template
