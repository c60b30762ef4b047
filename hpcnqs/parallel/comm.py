"""Collectives. The only module that knows MPI; `Comm` itself is the one-rank version."""

import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from hpcnqs.errors import HpcnqsError, InputError, say
from hpcnqs.parallel import launcher

if TYPE_CHECKING:
    from jax import Array

T = TypeVar("T")


class Comm:
    """`sum` and `gather` act on JAX arrays, also inside jit. The rest act on host objects."""

    rank = 0
    size = 1
    local_size = 1  # ranks on this node
    threads = 1  # that each rank computes on
    pool: int | None = 1  # XLA's own threads; unknown if JAX was started before us
    library = "none"

    def sum(self, x: "Array") -> "Array":
        return x

    def gather(self, x: "Array") -> "Array":
        """Every rank's x, joined along the first axis in rank order."""
        return x

    def collect(self, value: T) -> list[T]:
        """Every rank's value."""
        return [value]

    def agree(self, work: Callable[[], T]) -> T:
        """Run `work`, which holds no collective, everywhere. One rank's error is raised on all."""
        error = None
        try:
            value = work()
        except HpcnqsError as caught:
            error = caught
        for raised in self.collect(error):
            if raised is not None:
                raise shared(raised)
        return value

    def on_root(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0. All ranks get its value or its error."""
        return self._broadcast(self.agree(lambda: work() if self.rank == 0 else None))

    def require_same(self, **values: Any) -> None:
        """Ranks that solved different problems would average them without a sign."""
        first, *others = self.collect(values)
        if differing := [name for name in first if any(o[name] != first[name] for o in others)]:
            raise shared(InputError(f"{differing[0]}: must be the same on every rank"))

    def _broadcast(self, value: Any) -> Any:
        return value

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """End the whole job if this rank alone fails, since the others would wait for ever."""
        yield


def shared(error: HpcnqsError) -> HpcnqsError:
    """Mark an error that every rank raises at the same point."""
    error.on_every_rank = True
    return error


class MpiComm(Comm):
    def __init__(self) -> None:
        from mpi4py import MPI

        self._mpi = MPI
        self.rank, self.size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        # XLA calls MPI from its own threads, so its messages get their own communicator.
        self._host, self._device = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self.local_size = self._host.Split_type(MPI.COMM_TYPE_SHARED).Get_size()
        self.library = MPI.Get_library_version().splitlines()[0].split(",")[0].strip("\0")
        usual = sys.excepthook

        def uncaught(kind: type[BaseException], error: BaseException, trace: Any) -> None:
            self._abort_if_alone(error)  # in a user's script, between our calls
            usual(kind, error, trace)

        sys.excepthook = uncaught

    def sum(self, x: "Array") -> "Array":
        import mpi4jax

        return mpi4jax.allreduce(x, op=self._mpi.SUM, comm=self._device)

    def gather(self, x: "Array") -> "Array":
        import mpi4jax

        return mpi4jax.allgather(x, comm=self._device).reshape(-1, *x.shape[1:])

    def collect(self, value: T) -> list[T]:
        return self._host.allgather(value)

    def _broadcast(self, value: Any) -> Any:
        return self._host.bcast(value)

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._abort_if_alone(error)
            raise

    def _abort_if_alone(self, error: BaseException) -> None:
        if not isinstance(error, HpcnqsError):
            say(f"error on rank {self.rank}: {''.join(traceback.format_exception(error))}")
            self._mpi.COMM_WORLD.Abort(1)
        elif not error.on_every_rank:
            say(f"error on rank {self.rank}: {error}")
            self._mpi.COMM_WORLD.Abort(error.status)


@functools.cache
def world() -> Comm:
    """Join the launcher's ranks and claim this rank's devices. Call it before JAX computes."""
    launch = launcher.detect()
    comm = Comm() if launch.tasks == 1 else _join(launch)
    comm.agree(lambda: launcher.claim_devices(launch))
    comm.pool = None if launcher.has_jax_started() else launcher.xla_threads()
    cores = launcher.usable_cores()
    comm.threads = min(comm.collect(launcher.threads(cores, comm.collect(cores))))
    return comm


def rank() -> int:
    """This process's rank, also where `world` failed after joining the others."""
    return sys.modules["mpi4py.MPI"].COMM_WORLD.rank if "mpi4py.MPI" in sys.modules else 0


def _join(launch: launcher.Launch) -> Comm:
    from importlib.util import find_spec

    if not (find_spec("mpi4py") and find_spec("mpi4jax")):
        raise InputError(
            f"{launch.launcher} started {launch.tasks} tasks, but mpi4py and mpi4jax are not "
            "installed. Install the `mpi` extra as docs/install.md describes."
        )
    os.environ.setdefault("MPI4JAX_USE_CUDA_MPI", "0")  # through host memory: works with any MPI
    try:
        comm = MpiComm()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"cannot load MPI: {error}\nLoad the module that mpi4py and mpi4jax were built with."
        ) from None
    if comm.size != launch.tasks:
        raise InputError(
            f"{launch.launcher} started {launch.tasks} tasks, but MPI sees a world of size "
            f"{comm.size}, so each task would run alone in the same folder. With srun, pass the "
            "plugin that your MPI needs (--mpi=pmix for Open MPI, --mpi=pmi2 for MPICH). With "
            f"mpirun, use the one that belongs to {comm.library}. To run alone in a shell that "
            "srun started, unset SLURM_STEP_NUM_TASKS."
        )
    return comm
