"""The device that this rank computes on."""

import os
import platform
import resource
import socket
import sys
import time
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp
import scipy.linalg  # noqa: F401  (JAX solves with its BLAS, which must be loaded to be limited)
import threadpoolctl

from hpcnqs.errors import InputError, transient
from hpcnqs.parallel import device, launcher
from hpcnqs.parallel.comm import Comm, shared

_PULLBACK_BYTES = 2 * 12 * 8  # of an activation: two chunks, a dozen arrays, at most float64
_XLA_THREADS_A_CALL = 4  # the most that work on one call of a compiled function
_LEAST_CHUNK = 16  # the widest vector instructions
_PACKAGES = ("hpcnqs", "jax", "jaxlib", "flax", "optax", "netket", "numpy", "h5py")


def prepare(comm: Comm) -> None:
    jax.config.update("jax_enable_x64", True)  # sums, statistics and the solve
    jax.config.update("jax_default_matmul_precision", "highest")  # no TF32, in any module
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # each thread runs its own calls
    threadpoolctl.threadpool_limits(1, "blas")
    if len(kinds := set(comm.collect(jax.default_backend()))) > 1:
        mixed = f"the ranks run on {' and '.join(sorted(kinds))}; start one task a GPU"
        raise shared(transient(InputError(mixed)))  # one node's GPU may be dead


def make_room_for_lapack(comm: Comm) -> None:
    """Call it before `prepare`.

    XLA hands a program with LAPACK calls to its own threads, so with one of those ours would only
    queue. With a few, all may end up waiting inside LAPACK for each other, for ever.
    """
    enough = _XLA_THREADS_A_CALL * comm.threads + 1
    if comm.threads > 1 and comm.pool == 1 and not launcher.has_jax_started():
        comm.pool, os.environ["PJRT_NPROC"] = enough, str(enough)
        jax.default_backend()
        os.environ["PJRT_NPROC"] = "1"  # for the processes that this one starts
    is_safe = comm.pool is not None and (comm.pool == 1 or comm.pool >= enough)
    if not all(comm.collect(is_safe)):
        comm.threads = 1


def cores(comm: Comm) -> int:
    """Of one rank. A GPU counts as 0."""
    return comm.threads if device.on_cpu() else 0


def memory_per_rank(comm: Comm) -> int:
    beside_chunks = device.memory() * 3 // 4
    return min(comm.collect(beside_chunks or launcher.node_memory() // comm.local_size))


def peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return device.memory("peak_bytes_in_use") or on_host


def chunk(activations: int, layers: int) -> int:
    """Configurations for one pass of a network with this many activations a layer.

    On a CPU the chunk stays within the cache, but is wide enough for vector instructions. On a GPU
    all that its pullback keeps takes a quarter of the memory at most.
    """
    if device.on_cpu():
        budget, most = 2**15, 256
    else:
        budget, most = device.memory_for_chunks() // (4 * _PULLBACK_BYTES * layers), 2**16
    return min(max(2 ** (budget // activations).bit_length() // 2, _LEAST_CHUNK), most)


def versions(comm: Comm) -> dict[str, Any]:
    packages = _PACKAGES + (("mpi4py", "mpi4jax") if comm.size > 1 else ())
    return {name: metadata.version(name) for name in packages} | {
        "python": platform.python_version(),
        "mpi": comm.library,
        "ranks": comm.size,
        "device": jax.local_devices()[0].device_kind,
        "gpus": comm.collect(launcher.gpu_name()),
    }


def examine(comm: Comm) -> dict[str, Any]:
    """What `doctor` prints: who is where, and whether a compiled collective is right and fast."""
    prepare(comm)
    reduce, block = jax.jit(comm.sum), jnp.full(2**17, comm.rank + 1.0)
    correct = bool((reduce(block) == comm.size * (comm.size + 1) / 2).all())
    start = time.perf_counter()
    for _ in range(10):
        reduce(block).block_until_ready()
    seconds = (time.perf_counter() - start) / 10
    here = {
        "rank": comm.rank,
        "host": socket.gethostname(),
        "local_rank": launcher.detect().local_rank,
        "device": jax.local_devices()[0].device_kind,
        "cuda_visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "cores": comm.threads,
    }
    return {
        "launcher": launcher.detect().launcher,
        "size": comm.size,
        "ranks": comm.collect(here),
        "memory_per_rank": memory_per_rank(comm),
        "cuda_aware_mpi": os.environ.get("MPI4JAX_USE_CUDA_MPI", "0").lower()
        in ("1", "true", "on"),
        "allreduce": {
            "bytes": block.nbytes,
            "seconds": max(comm.collect(seconds)),
            "correct": all(comm.collect(correct)),
        },
        "versions": versions(comm),
    }
