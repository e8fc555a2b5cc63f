"""See what the engine did: `with profile() as p`, or the calls of MXNet's profiler."""

from plait.profiler._annotations import Counter, Domain, Event, Frame, Marker, Task
from plait.profiler._global import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_state,
    start,
    stop,
)
from plait.profiler._profile import Profile, profile
from plait.profiler._summary import Summary

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Profile",
    "Summary",
    "Task",
    "dump",
    "dump_profile",
    "dumps",
    "pause",
    "profile",
    "profiler_set_config",
    "profiler_set_state",
    "resume",
    "set_config",
    "set_state",
    "start",
    "stop",
]
