"""Scenarios for what goes wrong around an engine: exit, fork, Ctrl-C, errors and lack of memory.

None needs a particular speed to pass. Gates force each schedule, and the watchdog reports a hang.
"""
