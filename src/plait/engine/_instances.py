"""Asks whether the program has an object of some class."""

import gc


def has_instance(kind: type) -> bool:
    """For a class written in Python, whose instances refer to it.

    `gc.get_objects` would also hold the tuples that other threads are building, which breaks them.
    """
    found = any(type(item) is kind for item in gc.get_referrers(kind))
    return found or any(map(has_instance, type.__subclasses__(kind)))
