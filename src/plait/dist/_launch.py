"""Joining the other ranks, and leaving them."""

import faulthandler
import os
import sys
from functools import partial
from typing import Any

from plait.dist._world import World
from plait.engine._errors import RankError
from plait.engine._exit import after_shut_down
from plait.engine._failures import summarize

SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
OTHER_VARIABLES = ("PMI_RANK", "PMI_PORT", "PMIX_RANK", "PALS_RANKID")
"""Launchers set one of these, or of SIZE_VARIABLES, which also give the number of ranks."""

RANK_PROCESS = "_PLAIT_RANK_PROCESS"
"""Holds the rank's process id. Its children inherit the launcher's variables, but are no ranks."""

JOIN_SECONDS = 600.0
"""How long to wait for a rank that may have ended without starting MPI, which MPICH overlooks."""

GRACE_SECONDS = 10.0
"""How long a rank that has raised waits for the others to finish, before it ends the whole job."""


def join() -> World | None:
    """Starts MPI if a launcher asks for it. Returns None if this is the only rank."""
    variable = next((v for v in SIZE_VARIABLES + OTHER_VARIABLES if v in os.environ), None)
    size = os.environ[variable] if variable in SIZE_VARIABLES else None
    started_by_user = "mpi4py.MPI" in sys.modules
    if not started_by_user and (variable is None or size == "1"):
        return None
    if os.environ.setdefault(RANK_PROCESS, str(os.getpid())) != str(os.getpid()):
        raise RankError(
            "plait.dist: this process is a child of a rank, and not a rank. If multiprocessing "
            'started it, import plait.dist under `if __name__ == "__main__":`'
        )
    mpi = _load_mpi(variable, started_by_user)
    if not mpi.Is_initialized():
        _wait_for_all_ranks_to_import_plait_dist(mpi)
    if mpi.COMM_WORLD.size == 1:
        if size in (None, "1"):
            return None
        raise RankError(
            f"plait.dist: {variable} is {size}, but MPI sees one rank. The launcher probably "
            "belongs to another MPI than the one that mpi4py has loaded"
        )
    if mpi.Query_thread() < mpi.THREAD_SERIALIZED:
        raise RankError(
            "plait.dist: collectives run on a thread of their own, so MPI must be started with "
            "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE. See mpi4py.rc.thread_level"
        )
    world = World(mpi)
    after_shut_down.append(partial(_at_exit, mpi, world, finalize=not started_by_user))
    # MPI_Finalize begins by deleting this attribute, whoever calls it.
    key = mpi.Comm.Create_keyval(delete_fn=lambda *_: _at_finalize(mpi, world))
    mpi.COMM_SELF.Set_attr(key, None)
    return world


def _load_mpi(variable: str | None, started_by_user: bool) -> Any:
    try:
        import mpi4py

        if not started_by_user:
            mpi4py.rc.initialize = mpi4py.rc.finalize = False  # or a forked child would finalize
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise RankError(
            f"plait.dist: {variable} says that this process is one of several ranks, but MPI "
            f"cannot be used: {error}. Install plait[mpi], and an MPI library"
        ) from error
    if MPI.Is_finalized():
        raise RankError("plait.dist: MPI has been finalized")
    return MPI


def _wait_for_all_ranks_to_import_plait_dist(mpi: Any) -> None:
    """MPI_Init holds the GIL, so only faulthandler's timer can end it.

    That prints nothing but a traceback, so this function's name serves as the error message.
    """
    faulthandler.dump_traceback_later(JOIN_SECONDS, file=2, exit=True)
    try:
        mpi.Init_thread()
    finally:
        faulthandler.cancel_dump_traceback_later()


def _at_finalize(mpi: Any, world: World) -> None:
    if os.getpid() == world.pid and not world.leave("has finalized MPI"):
        mpi.COMM_WORLD.Abort(1)  # the exit hook has given up on the other ranks already


def _at_exit(mpi: Any, world: World, finalize: bool) -> None:
    if os.getpid() != world.pid or mpi.Is_finalized():
        return
    error = getattr(sys, "last_value", None)
    has_left = False
    try:
        if error is None:
            has_left = world.leave("has exited")
        else:
            has_left = world.leave(f"has exited with {summarize(error)}", GRACE_SECONDS)
    finally:
        if not has_left:
            from mpi4py.run import set_abort_status

            set_abort_status(1)  # aborts later, after Python has flushed its files
    if has_left and finalize:
        mpi.Finalize()
