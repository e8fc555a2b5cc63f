"""The engine's promise tests again, with their arrays on a GPU."""

from engine import (
    test_backlog,
    test_closures,
    test_exit,
    test_failures,
    test_interrupts,
    test_modes,
    test_order,
)

# What these check exists only on the host. The GPU's side of each is in tests/devices.
HOST_ONLY = set()

for module in (
    test_order,
    test_closures,
    test_failures,
    test_backlog,
    test_modes,
    test_exit,
    test_interrupts,
):
    for name, test in vars(module).items():
        if name.startswith("test_") and name not in HOST_ONLY:
            assert name not in globals()
            globals()[name] = test
