"""The real part of a complex array, which is how a gradient gets back to a real one."""

from plait.ops.core.complex_numbers import parts_of
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import COMPLEX, float32
from plait.ops.core.plans import View
from plait.ops.core.samples import Data, call
from plait.ops.core.specs import Spec


@declare(
    lambda: (call(Data((2, 3), dtype)) for dtype in (float32, *COMPLEX)),
    spellings="",
    takes_out=False,
)
def real_part(data: Spec) -> View:
    """A view of the real parts, or the array itself if it is real."""
    return View(data, parts_of(data)[0] if data.is_complex else None)
