"""Delivers Ctrl-C at each point of a call in turn.

    for interrupt in every_interrupt():
        x = nd.zeros(3)                                 # set up afresh
        was_interrupted = interrupt(lambda: work(x))    # False in the last round only
        assert ...                                      # what must hold wherever it was stopped

A trace function counts the points at which CPython looks for signals: the start of a function, a
call, and the end of a loop's body. At the chosen point it marks SIGINT as pending, and the
interpreter itself raises KeyboardInterrupt. So the interrupt lands only where a real one can.
"""

import _thread
import dis
import gc
import signal
import sys
from collections import defaultdict
from itertools import count

import numpy as np

CHECKING_OPCODES = {
    code
    for name, code in dis.opmap.items()
    if name in ("PRECALL", "CALL", "CALL_KW", "CALL_FUNCTION_EX") or "JUMP_BACKWARD" in name
}


class Interrupt:
    """Runs a function on the main thread, and interrupts it at the point with this number."""

    def __init__(self, point):
        self.point, self.was_sent = point, False
        self._points_left = point

    def __call__(self, function):
        """Returns whether the point was reached. If so, KeyboardInterrupt must have come out."""
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        tracer, collects, float_errors = sys.gettrace(), gc.isenabled(), np.geterr()
        gc.disable()  # Python discards an interrupt that lands in a stranger's finaliser
        sys._getframe().f_trace_opcodes = True  # Python 3.12 needs this before settrace
        try:
            sys.settrace(self._trace)
            function()
            sys.settrace(tracer)  # a signal that is still pending is raised here
        except KeyboardInterrupt:
            if not self.was_sent:
                raise
        else:
            assert not self.was_sent, f"the interrupt at point {self.point} was swallowed"
        finally:
            sys.settrace(tracer)
            signal.signal(signal.SIGINT, handler)
            np.seterr(**float_errors)  # an interrupt can leave an `np.errstate` block open
            if collects:
                gc.enable()
        return self.was_sent

    def _trace(self, frame, event, argument):
        if "repr_running" in frame.f_code.co_freevars:
            return None  # if NumPy's guard is interrupted, any array at that address prints as ...
        frame.f_trace = self._trace  # Python 3.13 needs this before the next line
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        is_point = event == "call" or (
            event == "opcode" and frame.f_code.co_code[frame.f_lasti] in CHECKING_OPCODES
        )
        self._points_left -= is_point
        if self._points_left >= 0 or self.was_sent:
            return self._trace
        self.was_sent = True
        sys.settrace(None)
        # After a call the interpreter would raise it here. After a subscript it does not look.
        return defaultdict(_thread.interrupt_main)["send"]


def every_interrupt():
    """Yields an `Interrupt` for each point in turn, until the call ends before reaching one."""
    for point in count():
        interrupt = Interrupt(point)
        yield interrupt
        if not interrupt.was_sent:
            assert point > 0, "nothing was interrupted"
            return
