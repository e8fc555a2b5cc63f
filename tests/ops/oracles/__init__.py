"""Independent answers for the calls that have no kernel to compare with a reference.

A view, a composition and a plan without a kernel each have only one implementation, so each needs
an oracle: a plain function on NumPy arrays that shares no code with the operator. An operator of
`plait.np` has NumPy's function of the same name, unless one is registered for it.
"""

from ops.oracles import (  # noqa: F401
    anchors,
    arithmetic,
    layers,
    numpy_face,
    sequences,
    shapes,
    vision,
)
from ops.oracles.registry import ORACLES


def oracle_of(operator):
    oracle = ORACLES.get(operator.name) or numpy_face.numpys_own(operator)
    assert oracle, f"{operator.name} has a call with no kernel: add an oracle in tests/ops/oracles"
    return oracle
